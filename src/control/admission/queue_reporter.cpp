#include "control/admission/queue_reporter.h"

#include <algorithm>

#include "base/error.h"
#include "control/brakes.h"
#include "dialect/kueue/names.h"
#include "dialect/kueue/queue_status.h"
#include "manifest/guarded_patch.h"

namespace muster::control::admission {
namespace {

using manifest::Value;

// A Workload that is admitted sooner is never said to wait.
constexpr Duration kFirstWaitingReport = 300;
constexpr Duration kCounterPause = kSecond;
constexpr Duration kUnconfirmedPause = 5 * kSecond;

void countIn(kueue::QueueCounts& counts, const TrackedWorkload& tracked, const model::Workload& workload) {
  if (tracked.stage == Queueing::Stage::Waiting) {
    if (tracked.state != WorkloadState::Inactive) counts.addPending();
  } else if (workload.grant && tracked.stage == Queueing::Stage::Admitted) {
    counts.addAdmitted(workload);
  } else if (workload.grant) {
    counts.addReserving(workload);
  }
}

}  // namespace

ObjectRef refOf(const kueue::Listed& listed) {
  return {findKind(kueue::kApiVersion, listed.id.kind), listed.id.namespaceName, listed.id.name, listed.id.uid};
}

WaitingReason waitingReasonOf(Context& context, const TrackedWorkload& tracked) {
  if (!tracked.obstacle.reason.empty()) return {tracked.obstacle, model::Blocker::Queue};
  if (tracked.id == model::kNone || tracked.grant || tracked.stage != Queueing::Stage::Waiting) return {};
  const model::Explanation braked = context.brakes.explainGang(tracked.id);
  if (!braked.message.empty()) {
    return {{braked.blocker == model::Blocker::Paused ? "SchedulerPaused" : "EvictionBrake", braked.message},
            braked.blocker};
  }
  const model::Explanation wait = context.engine.untimed().explain(tracked.id);
  const bool restrained = !wait.message.empty() && !tracked.restraint.empty();
  return {
      {std::string(kueue::reasonFor(wait.reason)), restrained ? wait.message + "; " + tracked.restraint : wait.message},
      wait.blocker};
}

void QueueReporter::schedule(TrackedWorkload& tracked, Time time) {
  if (tracked.reportAt == time) return;
  due_.erase({tracked.reportAt, tracked.serial});
  tracked.reportAt = time;
  if (time != kNever) due_.emplace(std::pair(time, tracked.serial), tracked.key());
}

void QueueReporter::noteLook(TrackedWorkload& tracked, Time now) {
  if (!context_.outbox.keepsReports()) return;
  const bool waits = tracked.workload && tracked.stage == Queueing::Stage::Waiting && !tracked.grant;
  schedule(tracked, waits ? std::min(tracked.reportAt, now + kFirstWaitingReport) : kNever);
}

void QueueReporter::noteChange(Time now) {
  if (!context_.outbox.keepsReports()) return;
  queuesDue_ = std::min(queuesDue_, std::max(now + kFirstWaitingReport / 3, queuesReportedAt_ + kCounterPause));
}

Time QueueReporter::next() const {
  if (!admitsWorkloads(context_)) return kNever;
  if (!ready_.empty()) return 0;
  return due_.empty() ? queuesDue_ : std::min(queuesDue_, due_.begin()->first.first);
}

void QueueReporter::addReports(Time now, size_t limit, std::vector<Report>& reports) {
  if (!admitsWorkloads(context_) || reports.size() >= limit) return;
  if (queuesDue_ <= now && ready_.empty()) reportQueues(now);
  for (size_t looked = 0; looked < limit && ready_.size() < limit; ++looked) {
    if (due_.empty() || due_.begin()->first.first > now) break;
    TrackedWorkload* tracked = index_.find(due_.begin()->second);
    const bool same = tracked != nullptr && tracked->serial == due_.begin()->first.second;
    due_.erase(due_.begin());
    if (!same) continue;
    tracked->reportAt = kNever;
    if (tracked->workload) reportWaiting(*tracked, now);
  }
  for (; reports.size() < limit && !ready_.empty(); ready_.pop_front()) reports.push_back(std::move(ready_.front()));
}

// With many waiting, each is looked at less often, and a message whose figures move is rewritten only rarely.
void QueueReporter::reportWaiting(TrackedWorkload& tracked, Time now) {
  const Duration pause = kSecond + 5 * static_cast<Duration>(due_.size());
  schedule(tracked, now + pause);
  if (tracked.writes.underWay > 0 || tracked.grant) return;
  kueue::Cause cause = waitingReasonOf(context_, tracked).cause;
  if (tracked.id != model::kNone) cause = kueue::inKueuesWords(cause, context_.engine.untimed().workload(tracked.id));
  const bool newReason = cause.reason != tracked.shown.reason;
  if (cause.reason.empty() || cause == tracked.shown || now - tracked.reportedAt < (newReason ? pause : 5 * pause))
    return;
  tracked.reportedAt = now;
  const Value before = tracked.workload->value();
  Value after = before;
  try {
    if (kueue::holdsQuota(before)) return;
    kueue::setCondition(after, kueue::kQuotaReserved, false, cause, now);
    kueue::syncAdmitted(after, now);
    if (catalog_.config().waitForPodsReady && !tracked.members.empty()) kueue::syncPodsReady(after, false, now);
  } catch (const InputError&) {
    return;
  }
  if (tracked.id != model::kNone) {
    after.at("status").at("resourceRequests") =
        kueue::encodeRequests(context_.engine.untimed().workload(tracked.id).podSets);
  }
  const ObjectRef& ref = tracked.workload->ref();
  ready_.emplace_back(PatchStatus{ref, manifest::guardedPatch(before, after)});
  if (newReason)
    ready_.emplace_back(Event{.object = ref, .warning = true, .reason = "Pending", .message = cause.message});
}

void QueueReporter::reportQueues(Time now) {
  engine::Engine& engine = context_.engine.untimed();
  std::map<std::string, kueue::QueueCounts> byCluster;
  std::map<WorkloadKey, kueue::QueueCounts> byLocal;
  for (const auto& [key, tracked] : index_.all()) {
    if (tracked.id == model::kNone) continue;
    countIn(byCluster[tracked.clusterQueue.str()], tracked, engine.workload(tracked.id));
    countIn(byLocal[{tracked.namespaceName, tracked.localQueue.str()}], tracked, engine.workload(tracked.id));
  }
  const bool fairSharing = catalog_.config().fairSharing.has_value();
  std::set<std::string> inUse;
  for (const auto& [name, queue] : catalog_.clusterQueues) {
    std::optional<int64_t> share;
    if (fairSharing) share = engine.quotaState(kueue::clusterQueueId(name)).weightedShare;
    reportStatus(queue, byCluster[name].applyTo(queue, share, now));
    if (byCluster[name].holdsQuota()) inUse.insert(name);
  }
  for (const auto& [space, contents] : catalog_.namespaces) {
    for (const auto& [name, local] : contents.localQueues) {
      Value after = byLocal[{space, name}].applyTo(local, catalog_, now);
      if (Value use = usage_.statusOf({space, name}); !use.isNull())
        after.at("status").at("fairSharing") = std::move(use);
      reportStatus(local, after);
    }
  }
  for (const auto& [name, cohort] : catalog_.cohorts) {
    if (!fairSharing || !cohort.inactive.reason.empty()) continue;
    reportStatus(cohort,
                 kueue::withWeightedShare(cohort.object, engine.quotaState(kueue::cohortId(name)).weightedShare));
  }
  // These go ahead of the status, which would change the version that they depend on.
  for (const auto& [listed, after] : kueue::finalizerChanges(catalog_, inUse)) {
    ready_.emplace_front(PatchStatus{
        .object = refOf(*listed), .patch = manifest::guardedPatch(listed->object, after), .subresource = false});
  }
  queuesReportedAt_ = now;
  queuesDue_ = ready_.empty() ? kNever : now + kUnconfirmedPause;
}

void QueueReporter::reportStatus(const kueue::Listed& listed, const Value& after) {
  if (after == listed.object) return;
  Value patch = manifest::guardedPatch(listed.object, after);
  // Nobody else writes this status, so it need only be the same object.
  patch.at("metadata") = Value::object({{"uid", listed.id.uid}});
  ready_.emplace_back(PatchStatus{refOf(listed), std::move(patch)});
}

}  // namespace muster::control::admission
