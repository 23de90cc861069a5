#pragma once

#include "control/admission/namespace_limits.h"
#include "control/admission/workload_index.h"
#include "control/pod_forecasts.h"
#include "control/timed_engine.h"
#include "dialect/owners/recovery.h"

namespace muster::control::admission {

// Tells the engine of a Workload: what its status says, and the decisions that the status has yet to show. It lasts for
// one look, in which describe() comes before the lifecycle and submit() after it. Both throw InputError.
class WorkloadOffer {
 public:
  WorkloadOffer(Context& context, WorkloadIndex& index, NamespaceLimits& limits, TrackedWorkload& tracked,
                const LifecycleInput& input)
      : context_(context),
        index_(index),
        limits_(limits),
        tracked_(tracked),
        in_(input),
        workload_(input.workload),
        job_(input.job) {}

  // This also fills in the facts that come from the engine.
  void describe();
  void submit(const WorkloadMoves& moves);

 private:
  const model::Workload* known() const;
  bool willBindPods(const kueue::DecodedPodSets& decoded) const;
  void addPodTraits(const kueue::DecodedPodSets& decoded);
  // The result says why what its devices cost cannot be told, or is empty.
  std::string addDeviceCharges(const kueue::DecodedPodSets& decoded);
  void readRecovery(const kueue::DecodedPodSets& decoded);
  void settleReclaimablePods();
  void settleSizes();
  void describeGrowth();
  std::string lineage() const;
  void stayBeside(const TrackedWorkload& base);
  kueue::DecodedPodSets decodePodSets();
  void dropInjectedCharges(const model::AdmissionRules& rules);
  void checkAdmissible(const kueue::DecodedPodSets& decoded) const;
  void checkPodsCanBeMade(const kueue::DecodedPodSets& decoded);
  void chargeToNamespace(const kueue::DecodedPodSets& decoded);
  void addGrant(const WorkloadMoves& moves);
  void link();
  void unlink();

  Context& context_;
  WorkloadIndex& index_;
  NamespaceLimits& limits_;
  TrackedWorkload& tracked_;
  const LifecycleInput& in_;
  const manifest::Value& workload_;
  const kueue::QueuedJob* job_;
  model::Workload described_;
  dialect::RecoveryReader recovery_;
  // There is one for each pod set.
  std::vector<PodForecasts::Forecast> forecasts_;
  // These pod sets name a claim that does not exist.
  std::vector<std::pair<size_t, std::string>> missingClaims_;
};

// The result is what the Workload's annotation should say of those that evicted it.
std::string evictedByText(const engine::Engine& engine, model::GangId id);

}  // namespace muster::control::admission
