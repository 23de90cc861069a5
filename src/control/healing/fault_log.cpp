#include "control/healing/fault_log.h"

#include <fmt/core.h>

#include <algorithm>

#include "dialect/core/pod_end.h"
#include "manifest/json.h"

namespace muster::control {
namespace {

using manifest::Value;

constexpr size_t kMostFaultsKept = 10;
// A gang that fails again this soon was never whole, so the first failure's log stays.
constexpr Duration kEvidenceKeptFor = kMinute;

}  // namespace

void FaultLog::observe(const ObjectRef& ref, const Value& object) {
  if (!context_.options.onAttempt || (ref.kind->role != Role::Owner && ref.kind->role != Role::PodGroup)) return;
  const bool hasNote = !object["metadata"]["annotations"][dialect::kFaultsAnnotation].isNull();
  if (!hasNote && (jobs_.empty() || !jobs_.contains(keyOf(ref)))) return;
  JobFaults& job = jobs_[keyOf(ref)];
  if (job.holder.uid != ref.uid || job.holder.kind == nullptr) job = {.holder = ref};
  // muster's own notes are ahead of the object's while they are being written.
  if (!job.unsent && !job.writing) job.faults = dialect::storedFaults(object["metadata"]);
  const bool ended = ref.kind->job != nullptr && dialect::endOf(*ref.kind->job, object);
  if (job.lasts() && !ended) open_.insert(keyOf(ref));
  if (ended && !job.unsent) open_.erase(keyOf(ref));
}

void FaultLog::forget(const ObjectRef& ref) {
  if (jobs_.empty()) return;
  jobs_.erase(keyOf(ref));
  open_.erase(keyOf(ref));
}

FaultLog::JobFaults* FaultLog::entryFor(const TrackedPod& record) {
  if (!context_.options.onAttempt || record.group == nullptr) return nullptr;
  std::optional<ObjectRef> holder;
  if (record.group->object) holder = record.group->object->ref;
  // muster may patch the kinds that can queue.
  for (const OwnerEntry* entry : record.owners) {
    if (entry->owner && entry->owner->kind->canQueue() && !entry->deleted && entry->ref().kind != nullptr)
      holder = entry->ref();
  }
  return holder ? &jobs_.try_emplace(keyOf(*holder), JobFaults{.holder = *holder}).first->second : nullptr;
}

void FaultLog::begin(const Casualties& casualties, Time now) {
  const TrackedPod& first = *casualties.pods.front();
  JobFaults* job = entryFor(first);
  if (job == nullptr) return;
  job->notedAt = now;
  // A container may be running again already, and then no more news comes.
  next_ = std::min(next_, now + kSecond);
  // The peers of a pod that is lost with its node often fail before that is known.
  const bool explainsMore =
      job->lasts() && silent_.isSilent(first.pod.node) && !silent_.isSilent(job->faults.back().node);
  if (job->lasts() && !explainsMore) return;
  dialect::Fault fault{casualties.since, kNever, first.pod.name, first.pod.node.str(), casualties.cause};
  const model::Recovery recovery = casualties.group->recovery();
  if (recovery.checkpointEvery != kNever || recovery.checkpointedAt > 0) {
    // The gang has worked since its last member started, or since it last was whole again.
    Time started = job->faults.empty() || explainsMore ? 0 : job->faults.back().ended;
    for (const PodHandle& member : casualties.group->members)
      started = std::max(started, member->pod.started <= fault.began ? member->pod.started : 0);
    fault.redone = recovery.lossAt(started, fault.began);
  }
  if (explainsMore) {
    fault.began = std::min(fault.began, job->faults.back().began);
    fault.redone = job->faults.back().redone;
    job->faults.pop_back();
  }
  if (job->faults.size() >= kMostFaultsKept) job->faults.erase(job->faults.begin());
  job->faults.push_back(std::move(fault));
  job->unsent = true;
  open_.insert(keyOf(job->holder));
}

void FaultLog::noteFailure(TrackedPod& record, bool isFirst, Time now) {
  const dialect::Pod& pod = record.pod;
  if (!record.ours || record.group == nullptr || !pod.health) return;
  // Any other pod that fails stays, with its log.
  const auto isJobSet = [](const OwnerEntry* it) {
    return it->owner && it->owner->kind->grouping == dialect::Grouping::JobSet;
  };
  if (record.group->minimumPods <= 1 && std::ranges::none_of(record.owners, isJobSet)) return;
  JobFaults* job = entryFor(record);
  if (job == nullptr) return;
  const bool isNew = !job->lasts() && now >= job->evidenceAt + kEvidenceKeptFor;
  if (pod.health->hasLog && context_.options.readsPods &&
      (isNew || (isFirst && !silent_.isSilent(job->lasts() ? job->faults.back().node : "")))) {
    std::vector<const dialect::Pod*> members;
    members.reserve(record.group->members.size());
    for (const PodHandle& member : record.group->members) members.push_back(&member->pod);
    context_.outbox.wantLog({job->holder, record.ref(), pod.node, dialect::rankInGang(pod, members), *pod.health});
    job->evidenceAt = now;
  }
  if (!isFirst && !isNew) return;
  const bool withNode = pod.finished() && dialect::wentDownWithNode(pod, context_.topologies.findNode(pod.node));
  const Time at = pod.health->failedAt > 0 ? std::clamp(pod.health->failedAt, std::min(pod.started, now), now) : now;
  begin({record.group->shared_from_this(),
         {record.shared_from_this()},
         withNode ? "went down with that node" : fmt::format("failed with exit code {}", pod.health->exitCode),
         at},
        now);
}

const Group* FaultLog::groupOf(const ObjectRef& holder) const {
  if (holder.kind->role == Role::PodGroup) return context_.groups.find(podGroupKey(holder));
  const OwnerEntry* entry =
      context_.owners.find({holder.namespaceName, holder.kind->group, holder.kind->name, holder.name});
  if (entry == nullptr) return nullptr;
  const auto runs = [](const TrackedPod* it) { return it->whereabouts == Whereabouts::Placed; };
  const auto found = std::ranges::find_if(entry->pods, runs);
  return found == entry->pods.end() ? nullptr : (*found)->group;
}

bool FaultLog::isWhole(const JobFaults& job, Time now) const {
  const Group* group = job.notedAt < now ? groupOf(job.holder) : nullptr;
  if (group == nullptr) return false;
  int serving = 0;
  for (const PodHandle& member : group->members) {
    const dialect::Pod& pod = member->pod;
    const bool runs = member->whereabouts == Whereabouts::Placed && pod.phase == dialect::PodPhase::Running &&
                      (!pod.health || pod.health->trouble == dialect::Trouble::None) && !silent_.isSilent(pod.node);
    serving += static_cast<int>(runs || member->succeeded());
  }
  return serving >= group->minimumPods;
}

void FaultLog::write(JobFaults& job) {
  Value list;
  for (const dialect::Fault& fault : job.faults) list.push(dialect::encodeFault(fault));
  Value patch;
  patch.at("metadata").at("annotations").at(dialect::kFaultsAnnotation) = manifest::toJson(list);
  job.unsent = false;
  job.writing = true;
  context_.outbox.send(Patch{job.holder, std::move(patch)},
                       [this, key = keyOf(job.holder)](WriteOutcome /*outcome*/, std::string_view /*detail*/) {
                         const auto found = jobs_.find(key);
                         if (found == jobs_.end()) return;
                         found->second.writing = false;
                         if (found->second.unsent) write(found->second);
                       });
}

void FaultLog::advance(Time now) {
  if (next_ <= now) next_ = kNever;
  for (auto key = open_.begin(); key != open_.end();) {
    JobFaults& job = jobs_.at(*key);
    if (job.lasts() && isWhole(job, now)) {
      job.faults.back().ended = now;
      job.unsent = true;
    }
    if (job.unsent && !job.writing) write(job);
    key = job.lasts() ? std::next(key) : open_.erase(key);
  }
}

}  // namespace muster::control
