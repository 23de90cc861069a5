#pragma once

#include "engine/schedule/scheduler.h"

namespace muster::engine {

// "24 nvidia.com/gpu", from the units of a Charge.
std::string describeCharge(const Cluster& cluster, Dim dim, double charge);

// Says why a gang waits, by trying it again and looking at where that stops.
class Explainer {
 public:
  Explainer(Cluster& cluster, GangSearch& search, const Holds& holds)
      : cluster_(cluster), search_(search), holds_(holds) {}

  model::Explanation explain(GangId id);

 private:
  struct Obstacles {
    std::string text;
    // Nodes that only lack room, and the resource that most of them lack.
    int full = 0;
    int tooSmall = 0;
    Dim scarcest = kCpuDim;
  };

  model::Explanation explainHold(GangId id) const;
  model::Explanation explainSearch(GangId id, const Demand& demand);
  model::Explanation explainMissing(const GangRecord& gang, const Demand& demand, const Goal& goal) const;
  std::string describeBreach(const Breach& breach, const Charge& charge) const;
  std::string describeTopology(const GangRecord& gang) const;
  std::string describeOverShare(const GangRecord& gang, const Charge& charge, Dim dim);
  Obstacles obstaclesFor(PodId pod);
  bool enoughFreeInTotal(const Shape& shape, Dim dim, const Charge& charge);

  Cluster& cluster_;
  GangSearch& search_;
  const Holds& holds_;
  uint64_t cachedAtVersion_ = 0;
  HashMap<uint64_t, model::Explanation> bySignature_;
};

}  // namespace muster::engine
