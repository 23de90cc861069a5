#include "sim/checkpoints.h"

#include <fmt/core.h>

#include <algorithm>

#include "dialect/core/fields.h"
#include "dialect/jobset/job_set.h"

namespace muster::sim {
namespace {

bool isAtWork(const SimPod& pod) { return pod.holdsNode() && !pod.pod.terminating(); }

// A bare pod, a replica and a pod of a sweep each work alone.
std::string runOf(const SimPod& pod) {
  const PodSetPlan* set = pod.seat.workload != nullptr ? &pod.seat.workload->plan().set : nullptr;
  const bool alone = set == nullptr || set->backoffLimitPerIndex || set->completions > set->parallelism ||
                     (!set->isJob() && !set->indexLabel);
  if (alone) return std::to_string(pod.serial);
  const std::string_view jobSet = pod.pod.labels ? dialect::valueOf(*pod.pod.labels, dialect::jobset::kNameLabel) : "";
  const std::string_view space = pod.pod.namespaceName.view();
  return jobSet.empty() ? pod.seat.workload->plan().title : objectKey("JobSet", space, jobSet);
}

}  // namespace

void Checkpoints::nodeChanged(const Symbol& name, const model::Node* node) {
  const auto pods = byNode_.find(name);
  if (pods == byNode_.end() || (node != nullptr && node->ready)) return;
  for (const size_t serial : pods->second) halt(members_.at(serial).run);
}

void Checkpoints::podChanged(const SimPod& pod) {
  if (!pod.work) return;
  const bool known = members_.contains(pod.serial);
  // It gets its seat in its workload after this.
  if (isAtWork(pod) && !known) started_.insert(pod.serial);
  if (!isAtWork(pod) && known) leave(pod);
}

void Checkpoints::join(const SimPod& pod) {
  Member& member = members_[pod.serial] = {runOf(pod)};
  Run& run = runs_[member.run];
  run.members.insert(pod.serial);
  byNode_[pod.pod.node].insert(pod.serial);
  if (pod.seat.workload != nullptr) {
    if (member.run != std::to_string(pod.serial)) run.workloads.insert(pod.seat.workload);
    if (auto earlier = saved_.extract({pod.seat.workload->plan().key, pod.seat.index})) member.saved = earlier.mapped();
  }
  if (cluster_.isSilent(pod.pod.node)) halt(member.run);
  if (!run.halted) work(pod, pod.pod.started);
}

void Checkpoints::leave(const SimPod& pod) {
  const Member& member = members_.at(pod.serial);
  const std::string name = member.run;
  if (pod.pod.phase == dialect::PodPhase::Succeeded) {
    pod.work->kept = pod.work->keptBy(cluster_.now());
    pod.work->since = kNever;
  } else {
    halt(name);
    if (pod.seat.workload != nullptr)
      saved_.emplace(Place(pod.seat.workload->plan().key, pod.seat.index), member.saved);
  }
  byNode_[pod.pod.node].erase(pod.serial);
  members_.erase(pod.serial);
  runs_.at(name).members.erase(pod.serial);
  if (!runs_.at(name).members.empty()) return;
  runs_.erase(name);
  halted_.erase(name);
}

void Checkpoints::work(const SimPod& pod, Time since) {
  Member& member = members_.at(pod.serial);
  pod.work->since = since;
  if (pod.runFor == kNever) return;
  member.doneAt = since + pod.work->recovery.startUp + std::max<Duration>(pod.runFor - member.saved, 0);
  done_.add(member.doneAt, pod.serial);
}

void Checkpoints::halt(const std::string& name) {
  Run& run = runs_.at(name);
  if (std::exchange(run.halted, true)) return;
  halted_.insert(name);
  for (const size_t serial : run.members) {
    PodWork& work = *cluster_.pods()[serial].work;
    Member& member = members_.at(serial);
    const Duration saved = work.since == kNever ? 0 : work.recovery.savedIn(cluster_.now() - work.since);
    work.since = kNever;
    work.kept += saved;
    member.saved += saved;
    done_.cancel(std::exchange(member.doneAt, kNever), serial);
  }
}

bool Checkpoints::isWhole(const Run& run) const {
  const auto isSilent = [&](size_t serial) { return cluster_.isSilent(cluster_.pods()[serial].pod.node); };
  return std::ranges::none_of(run.workloads, &Workload::lacksPods) && std::ranges::none_of(run.members, isSilent);
}

void Checkpoints::settle() {
  for (const size_t serial : std::exchange(started_, {})) {
    if (isAtWork(cluster_.pods()[serial])) join(cluster_.pods()[serial]);
  }
  std::erase_if(halted_, [&](const std::string& name) {
    Run& run = runs_.at(name);
    if (!isWhole(run)) return false;
    run.halted = false;
    for (const size_t serial : run.members) work(cluster_.pods()[serial], cluster_.now());
    return true;
  });
  while (nextWake() <= cluster_.now()) cluster_.complete(done_.takeNext());
}

}  // namespace muster::sim
