#include "sim/operators.h"

#include <algorithm>

#include "base/error.h"
#include "dialect/jobs/job.h"
#include "dialect/kueue/enqueue.h"
#include "dialect/kueue/ownership.h"
#include "dialect/kueue/workload_status.h"

namespace muster::sim {

namespace kueue = dialect::kueue;

Operators::Operators(Cluster& cluster, Store& store, const control::Options& options,
                     const std::set<std::string>& expanded)
    : cluster_(cluster),
      store_(store),
      config_(options.kueue ? *options.kueue : kueue::Config()),
      expanded_(expanded) {}

void Operators::observe(StoredObject& object) {
  const bool isWorkload = object.kind->name == "Workload";
  const bool isCustomJob = object.kind->role == control::Role::Owner && object.kind->custom;
  if (object.gone || !(isWorkload || isCustomJob) || expanded_.contains(object.key)) return;
  if (isWorkload && (isQueuedByMuster(object.value()) || kueue::isGroupWorkload(object.value()))) return;
  // Whether a job of the input is ready is for the input to say, until the run changes it.
  const bool changedInRun = &object.value() != object.applied();
  if (changedInRun || dialect::isTrue(object.value(), kueue::kEvicted)) changed_[object.key] = &object;
}

void Operators::settle() {
  while (!changed_.empty()) {
    StoredObject& object = *changed_.extract(changed_.begin()).mapped();
    if (object.gone) continue;
    try {
      object.kind->name == "Workload" ? tend(object) : showReadiness(object);
    } catch (const InputError&) {
      // The user has heard of the malformed object from muster's own reading of it.
      continue;
    }
  }
}

void Operators::showReadiness(StoredObject& job) {
  const dialect::JobKind* kind = dialect::findJobKind(job.kind->group, job.kind->name);
  if (kind == nullptr || !kind->canQueue() || kind->ready.value.empty()) return;
  const bool ready = !dialect::isSuspended(*kind, job.value());
  if (dialect::holds(kind->ready, job.value()) == ready) return;
  if (kind->ready.field.empty()) {
    kueue::setCondition(job.edit(), kind->ready.value, ready, {"Simulated"}, cluster_.now());
  } else {
    dialect::editAt(job.edit(), kind->ready.field) = ready ? kind->ready.value : "suspended";
  }
  store_.commit(job);
}

bool Operators::isQueuedByMuster(const manifest::Value& workload) const {
  return std::ranges::any_of(workload["metadata"]["ownerReferences"].items(), [&](const manifest::Value& owner) {
    if (owner["kind"].text() == "Pod") return config_.manages("pod");
    const dialect::JobKind* kind = dialect::findJobKind(owner["apiVersion"].text(), owner["kind"].text());
    return kind != nullptr && kind->canQueue() && config_.manages(kueue::frameworkOf(*kind));
  });
}

void Operators::tend(StoredObject& workload) {
  const manifest::Value& before = workload.value();
  const bool evicted = dialect::isTrue(before, kueue::kEvicted);
  const bool stops = evicted && kueue::holdsQuota(before);
  const bool starts = !evicted && config_.waitForPodsReady && dialect::isTrue(before, kueue::kAdmitted) &&
                      !dialect::isTrue(before, kueue::kPodsReady);
  if (!stops && !starts) return;
  const Time now = cluster_.now();
  manifest::Value& after = workload.edit();
  if (stops) {
    const kueue::Cause cause = kueue::causeOf(after, kueue::kEvicted);
    kueue::setCondition(after, kueue::kRequeued, cause.reason == "Preempted" || cause.reason == "NodeFailures", cause,
                        now);
    kueue::releaseQuota(after, {"PendingEvaluation", cause.message}, now);
  }
  if (config_.waitForPodsReady) kueue::syncPodsReady(after, starts, now);
  store_.commit(workload);
}

}  // namespace muster::sim
