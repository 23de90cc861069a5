#include "control/setbacks.h"

#include <fmt/core.h>

#include <algorithm>

#include "dialect/core/pod_end.h"
#include "dialect/jobs/job.h"

namespace muster::control {
namespace {

// This is longer than a Job's longest pause before it replaces a pod.
constexpr Duration kGroupKeptFor = 10 * kMinute;
// Kubelets give times in whole seconds, each by its own clock.
constexpr Duration kSameMoment = 2 * kSecond;

Time endOf(const TrackedPod& record, Time now) {
  return record.pod.end && record.pod.end->at > 0 ? record.pod.end->at : now;
}

// The name is the same for every attempt, and for every run of a CronJob.
Symbol jobNameOf(const TrackedPod& record) {
  const std::string_view name = record.owners.empty() ? record.group->key.name : record.owners.back()->key.name.view();
  return fmt::format("{}/{}", record.pod.namespaceName.view(), name);
}

// This owner's end is the gang's.
const OwnerKey& finishingOwnerOf(const TrackedPod& record) {
  const OwnerKey& top = record.owners.back()->key;
  const dialect::JobKind* kind = dialect::findJobKind(top.apiGroup.view(), top.kind.view());
  const bool periodic = record.owners.size() > 1 && kind != nullptr && kind->grouping == dialect::Grouping::Periodic;
  return record.owners[record.owners.size() - (periodic ? 2 : 1)]->key;
}

bool replacesNoPods(const dialect::JobKind& kind, const manifest::Value& owner) {
  if (owner.isNull() || !owner["metadata"]["deletionTimestamp"].isNull()) return true;
  if (dialect::isSuspended(kind, owner) && owner["metadata"]["annotations"][kSuspendedAnnotation].isNull()) return true;
  return dialect::certainEndOf(kind, owner).has_value();
}

}  // namespace

void Setbacks::note(std::vector<TrackedPod*> stopped, Time now) {
  std::ranges::stable_sort(stopped, {}, [&](const TrackedPod* record) { return endOf(*record, now); });
  for (TrackedPod* record : stopped) {
    const dialect::Pod& pod = record->pod;
    if (record->succeeded()) {
      blame.noteSuccess(pod.node, pod.started);
    } else if (record->id == model::kNone || record->setAside) {
      continue;
    } else if (record->exit == Exit::Failed) {
      noteFailure(*record, now);
    } else if (followsEarlierLoss(*record, now)) {
      reconsiderCause(*record, now);
    } else if (record->whereabouts == Whereabouts::Placed && record->group->minimumPods > 1 &&
               lostWithNode(*record, now)) {
      beginSetback(*record, now);
    }
  }
}

bool Setbacks::lostWithNode(const TrackedPod& record, Time now) const {
  const model::Node* node = topologies_.findNode(record.pod.node);
  if (node == nullptr || !record.lostBecause.empty()) return true;
  // The room of a preempted gang is its claimant's.
  return record.evictionAssumed ? node->drainBy <= now : node->cordoned || !node->ready;
}

// Once one member is lost, the others of that attempt fail for want of it.
bool Setbacks::followsEarlierLoss(const TrackedPod& record, Time now) const {
  const Group& group = *record.group;
  if (group.minimumPods <= 1 || !group.setback) return false;
  return group.setback->at == now || (record.pod.started < group.setback->at && group.placed < group.setback->placed);
}

void Setbacks::beginSetback(TrackedPod& record, Time now) {
  Group& group = *record.group;
  const bool nodeFailed = dialect::wentDownWithNode(record.pod, topologies_.findNode(record.pod.node));
  group.setback =
      std::make_unique<Setback>(Setback{now, endOf(record, now), record.pod.node, group.placed, nodeFailed});
  if (record.owners.empty()) return;
  if (group.minimumPods > 1) engine_->keepNodesOf(record.id, now);
  if (group.key.ofWorkload() || group.key.ofLonePod()) return;
  group.keptUntil = now + kGroupKeptFor;
  kept_.push_back({group.keptUntil, group.shared_from_this(), finishingOwnerOf(record)});
  byJob_[kept_.back().job] = kept_.back().group;
}

// Kubelets report in any order, and a rebooted one reports last.
void Setbacks::reconsiderCause(TrackedPod& record, Time now) {
  const dialect::Pod& pod = record.pod;
  Setback& first = *record.group->setback;
  const bool nodeFailed = dialect::wentDownWithNode(pod, topologies_.findNode(pod.node));
  if (pod.node == first.node) {
    first.nodeFailed |= nodeFailed;
    return;
  }
  const Time ended = endOf(record, now);
  if (nodeFailed) {
    if (!first.nodeFailed) blame.retract(jobNameOf(record), now);
    if (!pod.end || !pod.end->disrupted) blame.noteFailure(pod.node, jobNameOf(record), /*rejected=*/false, now);
  } else {
    if (first.nodeFailed || !pod.end || pod.phase != dialect::PodPhase::Failed) return;
    const bool earlier = dialect::latestMomentOf(ended) < first.ended;
    if (earlier || (record.exit == Exit::Failed && ended <= first.ended + kSameMoment))
      blame.excuse(jobNameOf(record), now);
    if (!earlier) return;
    firstToFail_.push_back(record.shared_from_this());
  }
  if (!first.nodeFailed) engine_->stopAvoiding(record.id, first.node);
  if (!pod.end || pod.end->reason.view() != "OOMKilled") engine_->avoidNodeOf(record.id, now);
  first.node = pod.node;
  first.ended = ended;
  first.nodeFailed = nodeFailed;
}

void Setbacks::noteFailure(TrackedPod& record, Time now) {
  const dialect::Pod& pod = record.pod;
  if (!pod.end || pod.end->reason.view() == "DeadlineExceeded") return;
  record.group->failedAt = now;
  const bool ownFault = pod.end->reason.view() == "OOMKilled";
  if (followsEarlierLoss(record, now)) {
    reconsiderCause(record, now);
    if (!pod.end->rejected) return;
  } else {
    beginSetback(record, now);
    firstToFail_.push_back(record.shared_from_this());
  }
  if (ownFault) return;
  engine_->avoidNodeOf(record.id, now);
  if (!pod.end->disrupted) blame.noteFailure(pod.node, jobNameOf(record), pod.end->rejected, now);
}

void Setbacks::observeOwner(const ObjectRef& ref, const manifest::Value& object) {
  if (byJob_.empty() || ref.kind->job == nullptr) return;
  const auto found = byJob_.find(OwnerKey{ref.namespaceName, ref.kind->group, ref.kind->name, ref.name});
  if (found == byJob_.end() || !replacesNoPods(*ref.kind->job, object)) return;
  if (found->second->id != model::kNone) engine_->stopKeeping(found->second->id);
  byJob_.erase(found);
}

std::vector<GroupHandle> Setbacks::takeExpired(Time now) {
  std::vector<GroupHandle> expired;
  for (; !kept_.empty() && kept_.front().until <= now; kept_.pop_front()) {
    const KeptGroup& kept = kept_.front();
    if (kept.group->keptUntil > now) continue;
    if (const auto found = byJob_.find(kept.job); found != byJob_.end() && found->second == kept.group)
      byJob_.erase(found);
    expired.push_back(kept.group);
  }
  return expired;
}

}  // namespace muster::control
