#pragma once

#include "engine/schedule/policies.h"

namespace muster::engine {

// Advice names no more gangs than this.
inline constexpr size_t kMostNamed = 5;

// Returns a text like "24 nvidia.com/gpu", from the units of a Charge.
std::string describeCharge(const Cluster& cluster, Dim dim, double charge);

// Says why a gang waits, by trying it again and looking at where that stops.
class Explainer {
 public:
  Explainer(const Mechanism& mechanism, const Policies& policies)
      : policies_(policies),
        cluster_(mechanism.cluster),
        search_(mechanism.search),
        holds_(mechanism.holds),
        starter_(mechanism.starter) {}

  model::Explanation explain(GangId id);
  // This is the part about room and limits. The gang may be a candidate's.
  model::Explanation explainSearch(GangId id, const Demand& demand);

 private:
  struct Obstacles {
    std::string text;
    // These count the nodes that only lack room and those that are too small. Most lack the scarcest resource.
    int full = 0;
    int tooSmall = 0;
    Dim scarcest = kCpuDim;
  };

  model::Explanation explainHold(GangId id) const;
  model::Explanation explainMissing(const GangRecord& gang, const Demand& demand, const Goal& goal) const;
  std::string describeBreach(const Breach& breach, const Charge& charge) const;
  std::string describeTopology(const GangRecord& gang) const;
  std::string describeOverShare(const GangRecord& gang, const Charge& charge, Dim dim);
  Obstacles obstaclesFor(PodId pod);
  bool enoughFreeInTotal(const Shape& shape, Dim dim, const Charge& charge);

  bool couldEvict(GangId id, const Demand& demand);

  Policies policies_;
  Cluster& cluster_;
  GangSearch& search_;
  const Holds& holds_;
  Starter& starter_;
  uint64_t cachedAtVersion_ = 0;
  HashMap<uint64_t, model::Explanation> bySignature_;
};

// This is said of a gang that has victims, and is patient.
inline constexpr std::string_view kWaitsPatiently =
    "it could evict other work, and waits while room comes free without that";

}  // namespace muster::engine
