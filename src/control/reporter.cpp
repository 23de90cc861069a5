#include "control/reporter.h"

#include <algorithm>

namespace muster::control {
namespace {

using manifest::Value;
using model::Blocker;

// This is long enough for the rest of a gang to arrive, so that its first message is the real one.
constexpr Duration kFirstReportDelay = 300;
constexpr Duration kLongestReportPause = 8 * kSecond;
// With many groups waiting, each is looked at less often.
constexpr Duration kPausePerGroup = 5;
constexpr Duration kQueueStatusDelay = kSecond;

constexpr std::string_view kUnschedulable = "Unschedulable";

// Autoscalers add nodes for Unschedulable pods, so a pod that no node could help has another reason.
std::string_view conditionReason(Blocker blocker, bool hasObstacle) {
  if (blocker == Blocker::Paused) return "SchedulerPaused";
  if (blocker == Blocker::MissingMembers) return "WaitingForGroup";
  if (blocker == Blocker::Quota) return "WaitingForQuota";
  return hasObstacle || blocker == Blocker::Queue ? "Blocked" : kUnschedulable;
}

dialect::GroupFacts countMembers(const Group& group) {
  dialect::GroupFacts facts{.preemptible = group.preemptible};
  for (const PodHandle& member : group.members) {
    const Whereabouts whereabouts = member->currentWhereabouts();
    const dialect::Pod& pod = member->pod;
    facts.succeeded += member->succeeded() ? 1 : 0;
    facts.failed += whereabouts == Whereabouts::Finished && pod.phase == dialect::PodPhase::Failed ? 1 : 0;
    if (whereabouts != Whereabouts::Waiting && whereabouts != Whereabouts::Placed) continue;
    dialect::addRequests(*pod.spec->needs, facts.requested);
    if (whereabouts == Whereabouts::Placed) {
      dialect::addRequests(*pod.spec->needs, facts.allocated);
      ++facts.placed;
      facts.running += pod.phase == dialect::PodPhase::Running ? 1 : 0;
    } else if (!member->setAside) {
      ++facts.waiting;
    }
  }
  return facts;
}

}  // namespace

void Reporter::noteChange(Time now) {
  now_ = now;
  ++epoch_;
  if (outbox_.keepsReports() && !queues_.objects().empty()) queuesDue_ = std::min(queuesDue_, now + kQueueStatusDelay);
}

void Reporter::noteGroup(Group& group, Time now) {
  if (!outbox_.keepsReports()) return;
  if (group.waiting == 0 && !group.object) return schedule(group, kNever);
  group.reportPause = 0;
  group.reportedEpoch = 0;
  const Duration delay = kFirstReportDelay + static_cast<Duration>(group.members.size());
  schedule(group, std::min(group.reportAt, now + std::min(delay, kLongestReportPause)));
}

void Reporter::schedule(Group& group, Time time) {
  if (group.reportAt == time) return;
  due_.erase({std::exchange(group.reportAt, time), group.serial});
  if (time != kNever) due_.emplace(std::pair(time, group.serial), group.weak_from_this());
}

Time Reporter::next() const {
  if (!ready_.empty() || outbox_.hasEvents()) return 0;
  return std::min(queuesDue_, due_.empty() ? kNever : due_.begin()->first.first);
}

std::vector<Report> Reporter::take(Time now, size_t limit) {
  now_ = now;
  if (queuesDue_ <= now) reportQueues();
  for (size_t looked = 0; looked < limit && ready_.size() < limit && !due_.empty(); ++looked) {
    if (due_.begin()->first.first > now) break;
    const GroupHandle group = due_.begin()->second.lock();
    due_.erase(due_.begin());
    if (!group) continue;
    group->reportAt = kNever;
    reportGroup(*group);
  }
  // The two alternate, so that neither a burst of events nor a long backlog holds up the other.
  std::vector<Report> reports;
  while (reports.size() < limit && (!ready_.empty() || outbox_.hasEvents())) {
    if (!ready_.empty()) {
      reports.push_back(std::move(ready_.front()));
      ready_.pop_front();
    }
    if (outbox_.hasEvents()) reports.emplace_back(outbox_.takeEvent());
  }
  return reports;
}

void Reporter::reportGroup(Group& group) {
  bool lookAgain = true;
  if (group.reportedEpoch != epoch_) {
    group.reportedEpoch = epoch_;
    const model::Explanation explanation = group.waiting > 0 ? groups_.explain(group) : model::Explanation();
    const bool awaitsAdmission = group.object && reportStatus(group, explanation);
    for (const PodHandle& member : group.members) {
      if (member->ours && member->currentWhereabouts() == Whereabouts::Waiting) reportPod(*member, explanation);
    }
    lookAgain = awaitsAdmission || group.waiting > 0;
  }
  if (!lookAgain) return;
  group.reportPause = std::clamp(group.reportPause * 2, kSecond, kLongestReportPause);
  schedule(group, now_ + group.reportPause + kPausePerGroup * static_cast<Duration>(due_.size()));
}

void Reporter::reportPod(TrackedPod& record, const model::Explanation& ofGroup) {
  // The API server has marked a pod with scheduling gates.
  if (record.pod.spec->gated) return;
  const model::Explanation own = Pods::ownObstacle(record);
  const model::Explanation& explanation = own.message.empty() ? ofGroup : own;
  if (explanation.blocker == Blocker::None || explanation.message.empty()) return;
  std::string_view reason =
      conditionReason(explanation.blocker, !own.message.empty() || !record.group->obstacle.empty());
  std::string text = explanation.message;
  const NodeRequest request = reason == kUnschedulable ? requestOf_(record, now_) : NodeRequest::Own;
  if (request == NodeRequest::OverLimit) {
    reason = "WaitingForQuota";
    text += "; it asks for no more nodes, since they would take its queue past its limit";
  } else if (request == NodeRequest::ByPlaceholder) {
    reason = "WaitingForNodes";
    text += "; placeholder pods ask the autoscaler for its nodes";
  }
  const Symbol message = text;
  if (record.group->spec->markUnschedulable && record.marked != message) {
    record.marked = message;
    ready_.emplace_back(MarkUnschedulable{record.ref(), record.pod.resourceVersion, reason, text,
                                          record.pod.unschedulableMessage.empty()});
  }
  if (record.announced != message) {
    record.announced = message;
    ready_.emplace_back(Event{record.ref(), /*warning=*/true, "FailedScheduling", text});
  }
}

bool Reporter::reportStatus(Group& group, const model::Explanation& explanation) {
  // Another scheduler's group is its own to report on.
  if (!group.members.empty() && std::ranges::none_of(group.members, &TrackedPod::ours)) return false;
  dialect::GroupFacts facts = countMembers(group);
  facts.explanation = explanation;
  facts.queueExists = group.queue.empty() || queues_.directory().find(group.queue) != nullptr;
  facts.admitted = group.malformed.empty() && queues_.directory().admits(group.queue, group.spec->minResources);

  StatusHolder& object = *group.object;
  const dialect::Translator& translator = object.ref.kind->translator();
  sendStatus(object, translator.podGroupStatus(object.seen, *group.spec, facts, now_));
  return translator.podsWaitForPhase && !facts.admitted;
}

void Reporter::reportQueues() {
  queuesDue_ = kNever;
  const std::vector<model::QueueState> states = engine_.untimed().queues();
  const HashMap<Symbol, dialect::QueueFacts> facts = queues_.directory().facts(states);
  for (auto& [id, object] : queues_.objects()) {
    Value status = object.ref.kind->translator().queueStatus(object.seen, facts.at(id), now_);
    // Saying each thing once avoids a fight with an upstream controller that is still running.
    if (object.sent != status) sendStatus(object, std::move(status));
  }
}

void Reporter::sendStatus(StatusHolder& object, Value status) {
  Value patch = dialect::patchTowards(status, object.seen, object.sent ? *object.sent : object.seen);
  if (patch.members().empty()) return;
  object.sent = std::move(status);
  ready_.emplace_back(PatchStatus{
      .object = object.ref,
      .patch = Value::object({{"metadata", Value::object({{"uid", object.ref.uid}})}, {"status", std::move(patch)}}),
      .subresource =
          object.ref.kind->role == Role::Queue || object.ref.kind->translator().podGroupHasStatusSubresource});
}

void Reporter::retry(const Report& report) {
  if (const auto* event = std::get_if<Event>(&report)) return outbox_.event(*event);
  Group* group = nullptr;
  if (const auto* mark = std::get_if<MarkUnschedulable>(&report)) {
    TrackedPod* record = pods_.find(mark->pod.namespaceName, mark->pod.name);
    if (record == nullptr) return;
    record->marked = record->pod.unschedulableMessage;
    group = record->group;
  } else if (const auto* status = std::get_if<PatchStatus>(&report)) {
    const ObjectRef& ref = status->object;
    if (ref.kind->role == Role::PodGroup) {
      group = groups_.find(podGroupKey(ref));
    } else if (const auto queue = queues_.objects().find(dialect::queueId(ref.kind->dialect, ref.name));
               ref.kind->role == Role::Queue && queue != queues_.objects().end()) {
      queue->second.sent.reset();
      queuesDue_ = std::min(queuesDue_, now_ + kLongestReportPause);
    }
  }
  if (group == nullptr) return;
  group->reportedEpoch = 0;
  group->reportPause = std::clamp(group->reportPause * 2, kSecond, kLongestReportPause);
  schedule(*group, std::min(group->reportAt, now_ + group->reportPause));
}

}  // namespace muster::control
