#pragma once

#include "engine/explain/explainer.h"

namespace muster::engine {

// Looks for small changes that would start a gang. Each is made, tried and undone.
class Adviser {
 public:
  Adviser(Cluster& cluster, GangSearch& search, Scheduler& scheduler, GangId gang);

  model::Advice advise(const model::Explanation& explanation);

 private:
  bool fits(const Demand& demand);
  bool startsByClaim();
  void listAhead(model::Advice& advice);
  std::string raiseLimits();
  std::string raiseQuota();
  std::string raisePriority();
  std::string freeRoom();
  std::string addNodes();
  std::string lowerMinimum(int podsThatFit);
  std::string widenTopology();
  std::vector<std::string> relaxNeeds();
  bool fitsWith(const std::function<void(model::Needs&)>& change);

  Cluster& cluster_;
  GangSearch& search_;
  Scheduler& scheduler_;
  GangId id_;
  GangRecord& gang_;
  Demand demand_;
  Goal goal_;
  Charge charge_;
};

}  // namespace muster::engine
