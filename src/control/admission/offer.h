#pragma once

#include "control/admission/workload_index.h"
#include "control/timed_engine.h"

namespace muster::control::admission {

// Tells the engine of a Workload: what its status says, and the decisions that the status has yet to show. It lasts for
// one look, in which describe() comes before the lifecycle and submit() after it. Both throw InputError.
class WorkloadOffer {
 public:
  WorkloadOffer(Context& context, TrackedWorkload& tracked, const LifecycleInput& input)
      : context_(context), tracked_(tracked), in_(input), workload_(input.workload), job_(input.job) {}

  // This also fills in the facts that come from the engine.
  void describe();
  void submit(const WorkloadMoves& moves);

 private:
  const model::Workload* known() const;
  bool willBindPods(const kueue::DecodedPodSets& decoded) const;
  void addPodTraits(const kueue::DecodedPodSets& decoded);
  void settleReclaimablePods();
  void checkAdmissible(const kueue::DecodedPodSets& decoded) const;
  void addGrant(const WorkloadMoves& moves);
  void unlink();

  Context& context_;
  TrackedWorkload& tracked_;
  const LifecycleInput& in_;
  const manifest::Value& workload_;
  const kueue::QueuedJob* job_;
  model::Workload described_;
};

// The result is what the Workload's annotation should say of those that evicted it.
std::string evictedByText(const engine::Engine& engine, model::GangId id);

}  // namespace muster::control::admission
