#include "control/admission/local_queue_usage.h"

#include <algorithm>
#include <cmath>

#include "control/timed_engine.h"

namespace muster::control::admission {

void LocalQueueUsage::noteAdmission(const TrackedWorkload& tracked) {
  const auto found = uses_.find({tracked.namespaceName, tracked.localQueue.str()});
  if (found != uses_.end()) found->second.addPenalty(engine_.untimed().workload(tracked.id));
}

void LocalQueueUsage::update(Time now) {
  const auto& config = catalog_.config().admissionFairSharing;
  if (!config) return;
  std::map<const kueue::FadingUse*, std::vector<TrackedWorkload*>> members;
  for (auto& [key, tracked] : index_.all()) {
    const kueue::ListedQueue* queue = kueue::findByName(catalog_.clusterQueues, tracked.clusterQueue.view());
    const kueue::ListedLocalQueue* local = catalog_.localQueue(tracked.namespaceName, tracked.localQueue.view());
    if (tracked.id == model::kNone || queue == nullptr || local == nullptr) continue;
    const auto use = uses_.try_emplace({tracked.namespaceName, local->id.name}, *config, local->object, now).first;
    members[&use->second].push_back(&tracked);
  }
  std::erase_if(uses_, [&](const auto& it) { return catalog_.localQueue(it.first.first, it.first.second) == nullptr; });
  next_ = kNever;
  for (auto& [key, use] : uses_) {
    use.advance(now);
    for (const TrackedWorkload* tracked : members[&use]) {
      if (tracked->stage == Queueing::Stage::Admitted) use.addHeld(engine_.untimed().workload(tracked->id));
    }
    next_ = std::min(next_, use.nextSample());
    const kueue::ListedQueue* queue =
        kueue::findByName(catalog_.clusterQueues, catalog_.clusterQueueBehind(key.first, key.second));
    if (queue != nullptr && queue->spec.ordersByUsage) rank(key, use, members[&use]);
  }
}

// Each waiting Workload also bears the penalties of those before it, so that queues take turns within one decision.
void LocalQueueUsage::rank(const WorkloadKey& key, const kueue::FadingUse& use,
                           std::vector<TrackedWorkload*>& workloads) {
  std::ranges::sort(workloads, {}, [&](const TrackedWorkload* tracked) {
    const model::Workload& workload = engine_.untimed().workload(tracked->id);
    return std::tuple(workload.waiting && !workload.grant, -int64_t{workload.priority}, workload.queued,
                      tracked->serial);
  });
  const double weight = std::max(catalog_.localQueue(key.first, key.second)->spec.weight, 1e-9);
  double usage = use.weight();
  for (TrackedWorkload* tracked : workloads) {
    const model::Workload& known = engine_.untimed().workload(tracked->id);
    const double precedence = usage / weight;
    if (known.waiting && !known.grant) usage += use.penaltyFor(known);
    if (std::abs(precedence - known.precedence) <= 1e-9 * precedence) continue;
    model::Workload changed = known;
    changed.precedence = tracked->precedence = precedence;
    engine_->updateWorkload(tracked->id, std::move(changed));
  }
}

manifest::Value LocalQueueUsage::statusOf(const WorkloadKey& localQueue) const {
  const auto found = uses_.find(localQueue);
  if (found == uses_.end()) return {};
  manifest::Value status = found->second.status();
  const kueue::ListedQueue* queue =
      kueue::findByName(catalog_.clusterQueues, catalog_.clusterQueueBehind(localQueue.first, localQueue.second));
  if (queue == nullptr) return status;
  // Kueue lists every resource of the ClusterQueue, used or not.
  manifest::Value& consumed = status.at("admissionFairSharingStatus").at("consumedResources");
  for (const model::FlavorQuota& quota : queue->spec.rules.quotas) {
    if (consumed[quota.resource.view()].isNull()) consumed.at(quota.resource.view()) = "0";
  }
  return status;
}

}  // namespace muster::control::admission
