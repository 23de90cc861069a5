#include "control/admission/bulletin.h"

#include <algorithm>

#include "base/error.h"
#include "control/brakes.h"
#include "dialect/group.h"
#include "dialect/kueue/names.h"

namespace muster::control::admission {
namespace {

using kueue::Cause;
using manifest::Value;
using Stage = Queueing::Stage;

// A Workload that is admitted sooner is never said to wait.
constexpr Duration kFirstWaitingReport = 300;
constexpr Duration kCounterPause = kSecond;
constexpr Duration kUnconfirmedPause = 5 * kSecond;

std::string_view reasonFor(model::WaitReason reason) {
  using enum model::WaitReason;
  switch (reason) {
    case None:
      break;
    case Queue:
      return "Misconfigured";
    case NoMatchingFlavor:
      return "NoMatchingFlavor";
    case ExceedsMaxQuota:
      return "ExceedsMaxQuota";
    case Quota:
      return "WaitingForQuota";
    case Placement:
      return "TopologyPlacementFailed";
    case Victims:
      return "WaitingForPreemptedWorkloads";
    case Order:
      return "PendingEvaluation";
    case Blocked:
      return "WaitingForPodsReady";
  }
  return {};
}

}  // namespace

WaitingReason waitingReasonOf(Desk& desk, const Entry& entry) {
  if (!entry.hold.reason.empty()) return {entry.hold, model::Blocker::Queue};
  if (entry.id == model::kNone || entry.grant || entry.stage != Stage::Waiting) return {};
  const model::Explanation braked = desk.context.brakes.explainGang(entry.id);
  if (!braked.message.empty()) {
    return {{braked.blocker == model::Blocker::Paused ? "SchedulerPaused" : "EvictionBrake", braked.message},
            braked.blocker};
  }
  const model::Explanation wait = desk.context.engine.untimed().explain(entry.id);
  WaitingReason words{{std::string(reasonFor(wait.reason)), wait.message}, wait.blocker};
  if (wait.reason == model::WaitReason::Placement && desk.context.peers.autoscaler && !wait.flavors.empty()) {
    words.cause.message += fmt::format("; if ResourceFlavor {} autoscales, annotate it with {}: \"true\"",
                                       wait.flavors[0].view(), kueue::kAutoscaledAnnotation);
  }
  return words;
}

struct Bulletin::Tally {
  int pending = 0;
  int reserving = 0;
  int admitted = 0;
  // By flavor and resource.
  std::map<std::pair<Symbol, Symbol>, int64_t> reserved;
  std::map<std::pair<Symbol, Symbol>, int64_t> used;

  void add(const Entry& entry, const model::Workload& workload) {
    if (entry.stage == Stage::Waiting) pending += entry.active ? 1 : 0;
    if (entry.stage == Stage::Waiting || !workload.grant) return;
    ++reserving;
    admitted += entry.stage == Stage::Admitted ? 1 : 0;
    for (size_t index = 0; index < workload.podSets.size(); ++index) {
      const model::PodSetGrant& granted = workload.grant->podSets[index];
      const int left = std::max(0, granted.count - workload.podSets[index].reclaimable);
      for (const auto& [resource, flavor, amount] : granted.charges) {
        const int64_t held = left < granted.count ? amount / granted.count * left : amount;
        reserved[{flavor, resource}] += held;
        if (entry.stage == Stage::Admitted) used[{flavor, resource}] += held;
      }
    }
  }

  void writeTo(Value& status, const std::vector<model::FlavorQuota>& quotas, bool withBorrowed) const {
    status.at("pendingWorkloads") = pending;
    status.at("reservingWorkloads") = reserving;
    status.at("admittedWorkloads") = admitted;
    for (const auto& [field, totals] : {std::pair("flavorsReservation", &reserved), std::pair("flavorsUsage", &used)}) {
      std::vector<int64_t> amounts;
      for (const model::FlavorQuota& quota : quotas) {
        const auto found = totals->find({quota.flavor, quota.resource});
        amounts.push_back(found == totals->end() ? 0 : found->second);
      }
      dialect::setOrErase(status, field, kueue::encodeFlavorUses(quotas, amounts, withBorrowed));
    }
  }
};

void Bulletin::schedule(Entry& entry, Time time) {
  if (entry.reportAt == time) return;
  due_.erase({std::exchange(entry.reportAt, time), entry.serial});
  if (time != kNever) due_.emplace(std::pair(time, entry.serial), Entries::Key(entry.namespaceName, entry.name));
}

void Bulletin::noteTurn(Entry& entry, Time now) {
  if (!desk_.context.outbox.keepsReports()) return;
  const bool waits = entry.workload && entry.stage == Stage::Waiting && !entry.grant;
  schedule(entry, waits ? std::min(entry.reportAt, now + kFirstWaitingReport) : kNever);
  noteChange(now);
}

void Bulletin::noteChange(Time now) {
  if (!desk_.context.outbox.keepsReports()) return;
  queuesDue_ = std::min(queuesDue_, std::max(now + kFirstWaitingReport / 3, queuesReportedAt_ + kCounterPause));
}

Time Bulletin::next() const {
  if (!desk_.acts()) return kNever;
  return !ready_.empty() ? 0 : std::min(queuesDue_, due_.empty() ? kNever : due_.begin()->first.first);
}

void Bulletin::addReports(Time now, size_t limit, std::vector<Report>& reports) {
  if (!desk_.acts() || reports.size() >= limit) return;
  if (queuesDue_ <= now && ready_.empty()) reportQueues(now);
  for (size_t looked = 0; looked < limit && ready_.size() < limit && !due_.empty() && due_.begin()->first.first <= now;
       ++looked) {
    Entry* entry = desk_.entries.find(due_.begin()->second);
    const bool same = entry != nullptr && entry->serial == due_.begin()->first.second;
    due_.erase(due_.begin());
    if (!same) continue;
    entry->reportAt = kNever;
    if (entry->workload) reportWaiting(*entry, now);
  }
  for (; reports.size() < limit && !ready_.empty(); ready_.pop_front()) reports.push_back(std::move(ready_.front()));
}

// With many waiting, each is looked at less often, and a message whose figures move is rewritten only rarely.
void Bulletin::reportWaiting(Entry& entry, Time now) {
  const auto backlog = static_cast<Duration>(due_.size());
  const Duration pause = kSecond + 5 * backlog;
  schedule(entry, now + pause);
  if (entry.writes > 0 || entry.grant) return;
  const Cause cause = waitingReasonOf(desk_, entry).cause;
  const bool newReason = cause.reason != entry.shown.reason;
  if (cause.reason.empty() || cause == entry.shown || now - entry.reportedAt < (newReason ? pause : 5 * pause)) return;
  entry.reportedAt = now;
  const Value before = entry.workload->value();
  Value after = before;
  try {
    if (kueue::holdsQuota(before)) return;
    kueue::setCondition(after, kueue::kQuotaReserved, false, cause, now);
  } catch (const InputError&) {
    return;
  }
  if (entry.id != model::kNone) {
    after.at("status").at("resourceRequests") =
        kueue::encodeRequests(desk_.context.engine.untimed().workload(entry.id).podSets);
  }
  ready_.emplace_back(PatchStatus{entry.workload->ref(), guardedPatch(before, after)});
  if (newReason) ready_.emplace_back(Event{entry.workload->ref(), true, "Pending", cause.message});
}

void Bulletin::reportQueues(Time now) {
  std::map<std::string, Tally> byCluster;
  std::map<Entries::Key, Tally> byLocal;
  for (const auto& [key, entry] : desk_.entries.all()) {
    if (entry.id == model::kNone) continue;
    const model::Workload& workload = desk_.context.engine.untimed().workload(entry.id);
    byCluster[entry.clusterQueue.str()].add(entry, workload);
    byLocal[{entry.namespaceName, entry.localQueue.str()}].add(entry, workload);
  }
  const Catalogue& catalogue = desk_.catalogue;
  std::set<std::string> inUse;
  for (const auto& [name, queue] : catalogue.clusterQueues) {
    reportClusterQueue(queue, byCluster[name], now);
    if (byCluster[name].reserving > 0) inUse.insert(name);
  }
  for (const auto& [space, contents] : catalogue.spaces) {
    for (const auto& [name, local] : contents.localQueues) reportLocalQueue(local, byLocal[{space, name}], now);
  }
  for (const auto& [name, cohort] : catalogue.cohorts) {
    if (!catalogue.config().fairSharing || !cohort.inactive.message.empty()) continue;
    Value after = cohort.object;
    after.at("status").at("fairSharing").at("weightedShare") =
        desk_.context.engine.untimed().quotaState(kueue::cohortId(name)).weightedShare;
    reportStatus(cohort, after);
  }
  keepFinalizers(inUse);
  queuesReportedAt_ = now;
  queuesDue_ = ready_.empty() ? kNever : now + kUnconfirmedPause;
}

void Bulletin::reportClusterQueue(const ListedQueue& queue, const Tally& tally, Time now) {
  Value after = queue.object;
  const bool active = queue.inactive.reason.empty();
  kueue::setCondition(after, "Active", active, active ? Cause{"Ready", "Can admit new workloads"} : queue.inactive,
                      now);
  tally.writeTo(after.at("status"), queue.spec.rules.quotas, true);
  if (desk_.catalogue.config().fairSharing) {
    after.at("status").at("fairSharing").at("weightedShare") =
        desk_.context.engine.untimed().quotaState(kueue::clusterQueueId(queue.ref.name)).weightedShare;
  }
  reportStatus(queue, after);
}

void Bulletin::reportLocalQueue(const ListedLocalQueue& local, const Tally& tally, Time now) {
  const std::string& name = local.spec.clusterQueue;
  const ListedQueue* queue = findByName(desk_.catalogue.clusterQueues, name);
  Cause cause{"Ready", "Can submit new workloads to localQueue"};
  if (!local.problem.empty()) {
    cause = {"Invalid", local.problem};
  } else if (local.spec.stop != kueue::StopPolicy::None) {
    cause = {"Stopped", "LocalQueue is stopped"};
  } else if (queue == nullptr || !queue->inactive.reason.empty()) {
    cause = {queue == nullptr ? "ClusterQueueDoesNotExist" : "ClusterQueueIsInactive",
             fmt::format("Can't submit new workloads to clusterQueue {}", name)};
  }
  Value after = local.object;
  kueue::setCondition(after, "Active", cause.reason == "Ready", cause, now);
  tally.writeTo(after.at("status"), queue == nullptr ? std::vector<model::FlavorQuota>() : queue->spec.rules.quotas,
                false);
  if (Value use = pastUse_.statusOf({local.ref.namespaceName, local.ref.name}); !use.isNull()) {
    after.at("status").at("fairSharing") = std::move(use);
  }
  reportStatus(local, after);
}

void Bulletin::reportStatus(const Listed& listed, const Value& after) {
  if (after == listed.object) return;
  Value patch = guardedPatch(listed.object, after);
  // Nobody else writes this status, so it need only be the same object.
  patch.at("metadata") = Value::object({{"uid", listed.ref.uid}});
  ready_.emplace_back(PatchStatus{listed.ref, std::move(patch)});
}

// A ClusterQueue outlives the Workloads that hold its quota, and a flavor the queues that name it. On the other two
// kinds the finalizer is one that Kueue left.
void Bulletin::keepFinalizers(const std::set<std::string>& queuesInUse) {
  const Catalogue& catalogue = desk_.catalogue;
  std::set<std::string> flavors;
  std::set<std::string> checks;
  std::set<std::string, std::less<>> topologies;
  for (const auto& [name, queue] : catalogue.clusterQueues) {
    keepFinalizer(queue, queuesInUse.contains(name), true);
    for (const model::FlavorQuota& quota : queue.spec.rules.quotas) flavors.insert(quota.flavor.str());
    for (const kueue::CheckRule& rule : queue.spec.checks) checks.insert(rule.name);
  }
  for (const auto& [name, flavor] : catalogue.flavors) {
    keepFinalizer(flavor, flavors.contains(name), true);
    if (flavor.problem.empty()) topologies.emplace(flavor.object["spec"]["topologyName"].text());
  }
  for (const auto& [name, check] : catalogue.checks) keepFinalizer(check, checks.contains(name), false);
  for (const auto& [name, topology] : catalogue.topologies) keepFinalizer(topology, topologies.contains(name), false);
}

void Bulletin::keepFinalizer(const Listed& listed, bool inUse, bool add) {
  const bool has = kueue::hasFinalizer(listed.object, kueue::kInUseFinalizer);
  const bool wanted = isDeleted(listed.object) ? has && inUse : has || add;
  if (has == wanted || listed.object.isNull()) return;
  Value after = listed.object;
  if (wanted) {
    after.at("metadata").at("finalizers").push(kueue::kInUseFinalizer);
  } else {
    kueue::removeFinalizer(after, kueue::kInUseFinalizer);
  }
  // Ahead of its status, which would change the version that this depends on.
  ready_.emplace_front(PatchStatus{listed.ref, guardedPatch(listed.object, after), false});
}

}  // namespace muster::control::admission
