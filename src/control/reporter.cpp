#include "control/reporter.h"

#include <algorithm>

#include "dialect/coscheduling/pod_group.h"
#include "dialect/kai/kai.h"
#include "dialect/volcano/volcano.h"

namespace muster::control {
namespace {

using dialect::Dialect;
using manifest::Value;
using model::Blocker;

// Long enough for the rest of a gang to arrive, so that its first message is the real one.
constexpr Duration kFirstReportDelay = 300;
constexpr Duration kLongestReportPause = 8 * kSecond;
// With many groups waiting, each is looked at less often.
constexpr Duration kPausePerGroup = 5;
constexpr Duration kQueueStatusDelay = kSecond;

// The merge patch that gives `wanted`, whichever of the two the server holds.
Value patchTowards(const Value& wanted, const Value& seen, const Value& sent) {
  static const Value kNothing;
  const auto membersOf = [](const Value& value) -> const Value& { return value.isObject() ? value : kNothing; };
  Value patch = Value::object();
  for (const auto& [key, value] : wanted.members()) {
    if (value == seen[key] && value == sent[key]) continue;
    patch.add(key, value.isObject() ? patchTowards(value, membersOf(seen[key]), membersOf(sent[key])) : value);
  }
  for (const Value* before : {&seen, &sent}) {
    for (const auto& [key, value] : before->members()) {
      if (!value.isNull() && wanted[key].isNull()) patch.at(key) = {};
    }
  }
  return patch;
}

// Autoscalers add nodes for Unschedulable pods, which cannot help a gang that is not all there, or during a pause.
std::string_view conditionReason(Blocker blocker) {
  if (blocker == Blocker::Paused) return "SchedulerPaused";
  return blocker == Blocker::MissingMembers ? "WaitingForGroup" : "Unschedulable";
}

void addRequests(const model::Needs& needs, std::vector<dialect::ResourceTotal>& totals) {
  const auto add = [&](const Symbol& resource, double amount) {
    const auto found = std::ranges::find(totals, resource, &dialect::ResourceTotal::resource);
    (found != totals.end() ? *found : totals.emplace_back(resource)).amount += amount;
  };
  for (const auto& [resource, value] : needs.requests) add(resource, static_cast<double>(value));
  const model::GpuShare& share = needs.gpuShare;
  if (share.thousandths > 0)
    add(model::kGpu, static_cast<double>(share.devices) * share.thousandths / model::kWholeDevice);
}

dialect::GroupFacts countMembers(const Group& group) {
  dialect::GroupFacts facts{.preemptible = group.preemptible};
  for (const PodHandle& member : group.members) {
    const Presence presence = member->currentPresence();
    const dialect::Pod& pod = member->pod;
    facts.succeeded += member->completed ? 1 : 0;
    facts.failed += presence == Presence::Finished && pod.phase == dialect::PodPhase::Failed ? 1 : 0;
    if (presence != Presence::Waiting && presence != Presence::Placed) continue;
    addRequests(*pod.spec->needs, facts.requested);
    if (presence == Presence::Placed) {
      addRequests(*pod.spec->needs, facts.allocated);
      ++facts.placed;
      facts.running += pod.phase == dialect::PodPhase::Running ? 1 : 0;
    } else if (!member->setAside) {
      ++facts.waiting;
    }
  }
  return facts;
}

}  // namespace

Dialect dialectOf(Role role) {
  if (role == Role::VolcanoPodGroup || role == Role::VolcanoQueue) return Dialect::Volcano;
  if (role == Role::CoschedulingPodGroup) return Dialect::Coscheduling;
  return role == Role::KueueTopology ? Dialect::Kueue : Dialect::Kai;
}

void Reporter::noteChange(Time now) {
  now_ = now;
  ++epoch_;
  if (outbox_.keepsReports() && !queues_.entries().empty()) queuesDue_ = std::min(queuesDue_, now + kQueueStatusDelay);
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
  // Turn about, so that neither a burst of events nor a long backlog holds up the other.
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
  if (std::exchange(group.reportedEpoch, epoch_) != epoch_) {
    const model::Explanation explanation = group.waiting > 0 ? pods_.explainGroup(group) : model::Explanation();
    const bool awaitsAdmission = group.object && reportStatus(group, explanation);
    for (const PodHandle& member : group.members) {
      if (member->ours && member->currentPresence() == Presence::Waiting) reportPod(*member, explanation);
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
  const Symbol message = explanation.message;
  if (record.group->spec->markUnschedulable && std::exchange(record.marked, message) != message) {
    const std::string_view reason = conditionReason(explanation.blocker);
    ready_.emplace_back(MarkUnschedulable{record.ref(), record.pod.resourceVersion, reason, explanation.message,
                                          record.pod.unschedulableMessage.empty()});
  }
  if (std::exchange(record.announced, message) != message) {
    ready_.emplace_back(Event{record.ref(), true, "FailedScheduling", explanation.message});
  }
}

bool Reporter::reportStatus(Group& group, const model::Explanation& explanation) {
  // Another scheduler's group is its own to report on.
  if (!group.members.empty() && std::ranges::none_of(group.members, &TrackedPod::ours)) return false;
  dialect::GroupFacts facts = countMembers(group);
  facts.explanation = explanation;
  facts.queueExists = group.queue.empty() || queues_.find(group.queue) != nullptr;
  facts.admitted = group.malformed.empty() && queues_.admits(group.queue, group.spec->minResources);

  StatusHolder& object = *group.object;
  const Dialect dialect = group.key.dialect;
  auto* statusOf = dialect::kai::podGroupStatus;
  if (dialect == Dialect::Volcano) statusOf = dialect::volcano::podGroupStatus;
  if (dialect == Dialect::Coscheduling) statusOf = dialect::coscheduling::podGroupStatus;
  sendStatus(object, statusOf(object.seen, *group.spec, facts, now_));
  return dialect == Dialect::Volcano && !facts.admitted;
}

void Reporter::reportQueues() {
  queuesDue_ = kNever;
  const std::vector<model::QueueState> states = engine_.untimed().queues();
  HashMap<Symbol, dialect::QueueFacts> facts;
  for (const model::QueueState& state : states) facts[state.id].state = &state;
  for (const auto& [id, entry] : queues_.entries())
    facts[entry.spec.queue.parent].children.push_back(entry.spec.queue.name);
  for (auto& [id, entry] : queues_.entries()) {
    facts[id].problem = entry.problem;
    auto* statusOf =
        entry.object.ref.kind->role == Role::KaiQueue ? dialect::kai::queueStatus : dialect::volcano::queueStatus;
    Value status = statusOf(entry.object.seen, facts[id], now_);
    // Saying each thing once avoids a fight with an upstream controller that is still running.
    if (entry.object.sent != status) sendStatus(entry.object, std::move(status));
  }
}

void Reporter::sendStatus(StatusHolder& object, Value status) {
  Value patch = patchTowards(status, object.seen, object.sent ? *object.sent : object.seen);
  if (patch.members().empty()) return;
  object.sent = std::move(status);
  ready_.emplace_back(PatchStatus{
      .object = object.ref,
      .patch = Value::object({{"metadata", Value::object({{"uid", object.ref.uid}})}, {"status", std::move(patch)}}),
      .subresource = object.ref.kind->role != Role::VolcanoPodGroup});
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
    if (ref.kind->namespaced) {
      group = groups_.find({dialectOf(ref.kind->role), ref.namespaceName, ref.name});
    } else if (const auto queue = queues_.entries().find(dialect::queueId(dialectOf(ref.kind->role), ref.name));
               queue != queues_.entries().end()) {
      queue->second.object.sent.reset();
      queuesDue_ = std::min(queuesDue_, now_ + kLongestReportPause);
    }
  }
  if (group == nullptr) return;
  group->reportedEpoch = 0;
  group->reportPause = std::clamp(group->reportPause * 2, kSecond, kLongestReportPause);
  schedule(*group, std::min(group->reportAt, now_ + group->reportPause));
}

}  // namespace muster::control
