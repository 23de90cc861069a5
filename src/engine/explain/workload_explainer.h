#pragma once

#include "engine/explain/explainer.h"
#include "engine/flavor/flavor_policy.h"

namespace muster::engine {

// The part of an explanation that is about quota by flavor. Room is left to the Explainer and the Adviser.
class WorkloadExplainer {
 public:
  WorkloadExplainer(const Mechanism& mechanism, FlavorPolicy& policy, Explainer& explainer)
      : parts_(mechanism), cluster_(mechanism.cluster), policy_(policy), explainer_(explainer) {}

  // These are for a workload that has no grant. Like workloads share an explanation until something changes.
  model::Explanation explain(GangId id);
  model::Advice advise(GangId id);

 private:
  model::Explanation diagnose(GangId id);
  model::Explanation explainRoom(const Proposal& proposal);
  std::vector<std::string> shortages(GangId id);
  Assignment likeliest(GangId id);
  std::string raiseQuota(GangId id, const Usage& usage) const;
  std::string raisePriority(GangId id);

  Mechanism parts_;
  Cluster& cluster_;
  FlavorPolicy& policy_;
  Explainer& explainer_;
  uint64_t cachedAtVersion_ = 0;
  HashMap<uint64_t, model::Explanation> bySignature_;
};

}  // namespace muster::engine
