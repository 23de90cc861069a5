#include "dialect/kueue/queue_status.h"

#include <fmt/core.h>

#include <algorithm>

#include "dialect/group.h"
#include "dialect/kueue/names.h"
#include "dialect/kueue/pod_additions.h"

namespace muster::dialect::kueue {

using manifest::Value;

void QueueCounts::addCharges(Totals& totals, const model::Workload& workload) {
  for (size_t index = 0; index < workload.podSets.size(); ++index) {
    const model::PodSetGrant& granted = workload.grant->podSets[index];
    const int left = std::max(0, granted.count - workload.podSets[index].reclaimable);
    for (const auto& [resource, flavor, amount] : granted.charges) {
      totals[{flavor, resource}] += left < granted.count ? amount / granted.count * left : amount;
    }
  }
}

void QueueCounts::addReserving(const model::Workload& workload) {
  ++reserving_;
  addCharges(reserved_, workload);
}

void QueueCounts::addAdmitted(const model::Workload& workload) {
  addReserving(workload);
  ++admitted_;
  addCharges(used_, workload);
}

void QueueCounts::writeTo(Value& status, const std::vector<model::FlavorQuota>& quotas, bool withBorrowed) const {
  status.at("pendingWorkloads") = pending_;
  status.at("reservingWorkloads") = reserving_;
  status.at("admittedWorkloads") = admitted_;
  for (const auto& [field, totals] : {std::pair("flavorsReservation", &reserved_), std::pair("flavorsUsage", &used_)}) {
    std::vector<int64_t> amounts;
    for (const model::FlavorQuota& quota : quotas) {
      const auto found = totals->find({quota.flavor, quota.resource});
      amounts.push_back(found == totals->end() ? 0 : found->second);
    }
    setOrErase(status, field, encodeFlavorUses(quotas, amounts, withBorrowed));
  }
}

Value QueueCounts::applyTo(const ListedQueue& clusterQueue, std::optional<int64_t> weightedShare, Time now) const {
  Value after = clusterQueue.object;
  const bool active = clusterQueue.inactive.reason.empty();
  setCondition(after, "Active", active, active ? Cause{"Ready", "Can admit new workloads"} : clusterQueue.inactive,
               now);
  writeTo(after.at("status"), clusterQueue.spec.rules.quotas, /*withBorrowed=*/true);
  if (weightedShare) return withWeightedShare(std::move(after), *weightedShare);
  return after;
}

Value QueueCounts::applyTo(const ListedLocalQueue& localQueue, const Catalog& catalog, Time now) const {
  const std::string& name = localQueue.spec.clusterQueue;
  const ListedQueue* queue = findByName(catalog.clusterQueues, name);
  Cause cause{"Ready", "Can submit new workloads to localQueue"};
  if (!localQueue.problem.empty()) {
    cause = {"Invalid", localQueue.problem};
  } else if (localQueue.spec.stop != StopPolicy::None) {
    cause = {"Stopped", "LocalQueue is stopped"};
  } else if (queue == nullptr || !queue->inactive.reason.empty()) {
    cause = {queue == nullptr ? "ClusterQueueDoesNotExist" : "ClusterQueueIsInactive",
             "Can't submit new workloads to clusterQueue"};
  }
  Value after = localQueue.object;
  setCondition(after, "Active", cause.reason == "Ready", cause, now);
  if (queue != nullptr) {
    writeTo(after.at("status"), queue->spec.rules.quotas, /*withBorrowed=*/false);
  } else {
    // Nothing holds quota in a ClusterQueue that is gone.
    QueueCounts waiting;
    waiting.pending_ = pending_;
    waiting.writeTo(after.at("status"), {}, /*withBorrowed=*/false);
  }
  return after;
}

Value withWeightedShare(Value object, int64_t weightedShare) {
  object.at("status").at("fairSharing").at("weightedShare") = weightedShare;
  return object;
}

std::vector<FinalizerChange> finalizerChanges(const Catalog& catalog, const std::set<std::string>& queuesInUse) {
  std::vector<FinalizerChange> changes;
  const auto keepWhileUsed = [&](const Listed& listed, bool inUse) {
    const bool kept = hasFinalizer(listed.object, kInUseFinalizer);
    if (kept && !inUse && isDeleted(listed.object))
      removeFinalizer(changes.emplace_back(FinalizerChange{&listed, listed.object}).after, kInUseFinalizer);
    if (kept || listed.object.isNull() || isDeleted(listed.object)) return;
    Value& after = changes.emplace_back(FinalizerChange{&listed, listed.object}).after;
    after.at("metadata").at("finalizers").push(kInUseFinalizer);
  };
  std::set<std::string> flavors;
  std::set<std::string> checks;
  std::set<std::string, std::less<>> topologies;
  for (const auto& [name, queue] : catalog.clusterQueues) {
    keepWhileUsed(queue, queuesInUse.contains(name));
    for (const model::FlavorQuota& quota : queue.spec.rules.quotas) flavors.insert(quota.flavor.str());
    for (const CheckRule& rule : queue.spec.checks) checks.insert(rule.name);
  }
  for (const auto& [name, flavor] : catalog.flavors) {
    keepWhileUsed(flavor, flavors.contains(name));
    if (flavor.problem.empty()) topologies.emplace(flavor.object["spec"]["topologyName"].text());
  }
  for (const auto& [name, check] : catalog.checks) keepWhileUsed(check, checks.contains(name));
  for (const auto& [name, topology] : catalog.topologies) keepWhileUsed(topology, topologies.contains(name));
  return changes;
}

}  // namespace muster::dialect::kueue
