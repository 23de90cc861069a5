#pragma once

#include "base/supposing.h"
#include "engine/explain/explainer.h"

namespace muster::engine {

// Looks for small changes that would start a gang. Each is made, tried and undone.
class Adviser {
 public:
  // The proposal must have a demand.
  Adviser(const Mechanism& mechanism, QueuePolicy& policy, Proposal proposal);

  model::Advice advise(const model::Explanation& explanation);
  // These are the changes to the nodes, and to what the pods ask of them.
  std::vector<std::string> makeRoom();

 private:
  bool fits(const Demand& demand);
  bool startsByEviction();

  std::string raiseLimits();
  std::string raiseQuota();
  std::string raisePriority();
  std::string backfill();
  std::string freeRoom();
  std::string addNodes();
  std::string lowerMinimum(int podsThatFit);
  std::string widenTopology();
  std::vector<std::string> relaxNeeds();
  bool fitsWith(const std::function<void(model::Needs&)>& change);

  Mechanism parts_;
  Cluster& cluster_;
  GangSearch& search_;
  QueuePolicy& policy_;
  Demand demand_;
  Proposal proposal_;
  GangId id_;
  GangRecord& gang_;
};

// Names the waiting gangs that come before this one in its queue.
void listAhead(const Cluster& cluster, GangId id, model::Advice& advice);
// By gang, gives the place among those of its queue that wait for the same thing, or 0.
std::vector<int> placesInLine(const Cluster& cluster);
// Suggests the time limit that would end before any of these reservations can be used. It is empty if there is none.
std::string suggestBackfill(const Cluster& cluster, const Holds& holds, std::span<const GangId> reservers);

}  // namespace muster::engine
