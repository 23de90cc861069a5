#include "control/overview/start_forecast.h"

#include <algorithm>

#include "control/pods.h"
#include "dialect/kueue/catalog.h"

namespace muster::control {
namespace {

using model::GangId;
using model::PodId;
using model::PodState;

// Some of the engine's timers go on for ever.
constexpr int kMostIdleDecisions = 50;

// Each id has at most one time.
template <typename Id>
class Timetable {
 public:
  void set(Id id, Time time) {
    if (const auto known = times_.extract(id)) order_.erase({known.mapped(), id});
    if (time >= kNever) return;
    times_.emplace(id, time);
    order_.emplace(time, id);
  }
  Time next() const { return order_.empty() ? kNever : order_.begin()->first; }
  Id take() {
    const Id id = order_.begin()->second;
    set(id, kNever);
    return id;
  }

 private:
  std::map<Id, Time> times_;
  std::set<std::pair<Time, Id>> order_;
};

// This stands in for kubelets and job controllers, as far as the engine sees them.
class Foresight {
 public:
  Foresight(Context& context, QueuedJobs& admission, Time now, std::set<GangId> awaited)
      : context_(context), engine_(context.engine.untimed()), awaited_(std::move(awaited)), now_(now) {
    forecast_.from = now;
    for (const auto& [name, queue] : admission.catalog().clusterQueues) {
      if (!queue.spec.checks.empty()) checkedQueues_.insert(dialect::kueue::clusterQueueId(name));
    }
    context.pods.forEach([this](const TrackedPod& record) { notePod(record); });
    for (const GangId id : admission.workloadIds()) planEnd(id);
  }

  StartForecast run(const std::function<bool()>& outOfTime) && {
    // The eviction brake lets go within minutes.
    engine_.setBrakes({.evictionsPaused = context_.brakes.pause() != Pause::None});
    for (int idle = 0; idle < kMostIdleDecisions;) {
      while (workloadEnds_.next() <= now_) endWorkload(workloadEnds_.take());
      while (podEnds_.next() <= now_) endPod(podEnds_.take());
      follow(engine_.decide(now_));
      const Time nextEnd = std::min(workloadEnds_.next(), podEnds_.next());
      const Time nextDecision = engine_.nextDecision();
      if (awaited_.empty() || std::min(nextEnd, nextDecision) >= kNever) break;
      idle = nextEnd == kNever ? idle + 1 : 0;
      now_ = std::max(now_ + 1, std::min(nextEnd, nextDecision));
      if (!outOfTime || !outOfTime()) continue;
      if (nextEnd != kNever) forecast_.cutAt = now_;
      break;
    }
    return std::move(forecast_);
  }

 private:
  bool isOfWorkload(const model::Pod& pod) const { return pod.gang != model::kNone && engine_.isWorkload(pod.gang); }

  void notePod(const TrackedPod& record) {
    if (record.id == model::kNone) return;
    const model::Pod& pod = engine_.pod(record.id);
    if (isOfWorkload(pod)) podsOf_[pod.gang].insert(record.id);
    // A job's deadline runs while its pods wait, too.
    for (const OwnerEntry* entry : record.owners) {
      if (!entry->owner || entry->owner->timeLimit == kNever) continue;
      Time& deadline = deadlines_.try_emplace(record.id, kNever).first->second;
      deadline = std::min(deadline, pod.created + entry->owner->timeLimit);
    }
    if (!record.owners.empty() && record.owners.front()->owner) noteJobOf(record);
    // The engine may be stopping it, although nothing has deleted it yet.
    if (pod.state == PodState::Terminating && !record.pod.terminating()) leaving_.insert(record.id);
    planEnd(record.id);
  }

  void noteJobOf(const TrackedPod& record) {
    const OwnerEntry* job = record.owners.front();
    const auto counts = [](const TrackedPod* it) { return it->succeeded() || !(it->pod.finished() || it->removed()); };
    if (!podsToCome_.contains(job))
      podsToCome_[job] = job->owner->completions - std::ranges::count_if(job->pods, counts);
    jobOf_[record.id] = job;
  }

  // Returns whether its Job makes another pod once this one has used up its own time.
  bool isFollowed(PodId id) {
    const auto job = jobOf_.find(id);
    const bool ends = engine_.pod(id).state == PodState::Bound && now_ < deadlineOf(id);
    return ends && job != jobOf_.end() && podsToCome_[job->second]-- > 0;
  }

  Time deadlineOf(PodId id) const {
    const auto found = deadlines_.find(id);
    return found == deadlines_.end() ? kNever : found->second;
  }

  void planEnd(PodId id) {
    const model::Pod& pod = engine_.pod(id);
    if (pod.state == PodState::Terminating)
      return podEnds_.set(id, leaving_.contains(id) ? now_ + pod.gracePeriod : pod.goneBy);
    if (isOfWorkload(pod) || pod.state == PodState::Succeeded) return;
    podEnds_.set(id, std::min(deadlineOf(id), pod.state == PodState::Bound ? pod.started + pod.timeLimit : kNever));
  }

  void planEnd(GangId gang) {
    const model::Workload& workload = engine_.workload(gang);
    if (!workload.grant) return;
    Time end = workload.grant->since + workload.timeLimit;
    // The limit of its pods counts from their start, which may be long after its admission.
    const bool overdue = end < now_;
    for (const PodId id : podsOf_[gang]) {
      const model::Pod& pod = engine_.pod(id);
      if (pod.state != PodState::Bound || pod.timeLimit == kNever) continue;
      if (overdue || pod.timeLimit == workload.timeLimit)
        end = std::max(end, std::min(pod.started + pod.timeLimit, deadlineOf(id)));
    }
    if (workload.evicting) {
      end = now_;
      for (const PodId id : podsOf_[gang]) end = std::max(end, now_ + engine_.pod(id).gracePeriod);
    }
    workloadEnds_.set(gang, end);
  }

  void removePod(PodId id) {
    const GangId gang = engine_.pod(id).gang;
    if (const auto pods = podsOf_.find(gang); pods != podsOf_.end()) pods->second.erase(id);
    podEnds_.set(id, kNever);
    engine_.removePod(id);
  }

  void endPod(PodId id) {
    model::Pod pod = engine_.pod(id);
    if (pod.state == PodState::Pending && awaited_.erase(pod.gang) > 0) forecast_.expiries.emplace(pod.gang, now_);
    const bool isReplaced = leaving_.erase(id) > 0 ? pod.recreated : isFollowed(id);
    if (!isReplaced || isOfWorkload(pod)) return removePod(id);
    pod.state = PodState::Pending;
    pod.node = {};
    pod.gpus.clear();
    pod.devices.clear();
    pod.boundByMuster = false;
    pod.created = now_;
    engine_.updatePod(id, std::move(pod));
    planEnd(id);
  }

  void endWorkload(GangId id) {
    for (const PodId pod : std::exchange(podsOf_[id], {})) removePod(pod);
    model::Workload workload = engine_.workload(id);
    // One that is over stays known, so that no other gang gets its id.
    workload.waiting = std::exchange(workload.evicting, false);
    workload.grant.reset();
    workload.started = workload.blocksOthers = false;
    engine_.updateWorkload(id, std::move(workload));
  }

  void noteStart(GangId id) {
    if (awaited_.erase(id) > 0) forecast_.starts.emplace(id, now_);
  }

  void follow(const model::Decisions& decisions) {
    for (const model::Admission& admission : decisions.admissions) {
      model::Workload workload = engine_.workload(admission.workload);
      if (checkedQueues_.contains(workload.queue)) forecast_.checked.insert(admission.workload);
      workload.started = true;
      workload.blocksOthers = false;
      engine_.updateWorkload(admission.workload, std::move(workload));
      noteStart(admission.workload);
      planEnd(admission.workload);
    }
    for (const model::Binding& binding : decisions.bindings) {
      noteStart(engine_.pod(binding.pod).gang);
      planEnd(binding.pod);
    }
    for (const model::Eviction& eviction : decisions.evictions) {
      if (eviction.ofWorkload) planEnd(eviction.gang);
      for (const PodId id : eviction.pods) {
        leaving_.insert(id);
        planEnd(id);
      }
    }
  }

  Context& context_;
  engine::Engine& engine_;
  std::set<GangId> awaited_;
  Time now_;
  StartForecast forecast_;
  std::set<Symbol> checkedQueues_;
  // This has the pods of workloads only.
  std::map<GangId, std::set<PodId>> podsOf_;
  HashMap<PodId, Time> deadlines_;
  HashMap<PodId, const OwnerEntry*> jobOf_;
  HashMap<const OwnerEntry*, int64_t> podsToCome_;
  // muster evicts these pods.
  std::set<PodId> leaving_;
  Timetable<PodId> podEnds_;
  Timetable<GangId> workloadEnds_;
};

}  // namespace

StartForecast forecastStarts(Context& context, QueuedJobs& admission, Time now, std::set<GangId> awaited,
                             const std::function<bool()>& outOfTime) {
  awaited.erase(model::kNone);
  if (awaited.empty() || context.brakes.pause() == Pause::All) return {.from = now};
  return Foresight(context, admission, now, std::move(awaited)).run(outOfTime);
}

}  // namespace muster::control
