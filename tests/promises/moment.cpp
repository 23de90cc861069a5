#include "promises/moment.h"

#include <algorithm>

namespace muster::promises {
namespace {

// A job may reserve after 30 minutes. The margin covers the longest time for which a check watches a job.
constexpr Duration kMayReserveAfter = 24 * kMinute;
// A gang that restarts keeps its room for three minutes at most.
constexpr Duration kRoomKeptFor = 3 * kMinute + 30 * kSecond;

}  // namespace

int gpusOf(const PodList& pods) {
  int total = 0;
  for (const PodLife* pod : pods) total += pod->gpus;
  return total;
}

int JobState::runningOf(int role) const { return static_cast<int>(std::ranges::count(running, role, &PodLife::role)); }

Moment::Moment(const World& played, const History& history, size_t index)
    : world(played),
      frame(history.frames[index]),
      at(frame.at),
      until(index + 1 < history.frames.size() ? history.frames[index + 1].at : played.ends),
      jobs(played.jobs.size()),
      used(played.queues.size()),
      charged(played.queues.size()),
      room_(played.nodes.size()) {
  for (int node = 0; node < std::ssize(room_); ++node) {
    if (isUsable(node)) room_[node] = {world.nodes[node].gpus, kNodeCpus};
  }
  for (const auto& [job, status] : frame.workloads) {
    jobs[job].workload = status;
    chargeGrant(job);
  }
  for (const PodLife& pod : history.pods) {
    if (pod.created <= at) add(pod);
  }
}

bool Moment::isUsable(int node) const { return world.nodes[node].openAt(at) && world.nodes[node].failsAfter == kNever; }

void Moment::add(const PodLife& pod) {
  JobState& job = jobs[pod.job];
  const JobSpec& spec = world.jobs[pod.job];
  if (pod.bound > at) {
    if (pod.stopped > at) job.pending.push_back(&pod);
    return;
  }
  if (pod.bound == at && spec.form != JobSpec::Form::DaemonPod) job.bound.push_back(&pod);
  if (pod.stopped == at && pod.evicted()) job.evicted.push_back(&pod);
  if (pod.stopped <= at && pod.end == PodLife::End::Succeeded) {
    ++job.succeeded[pod.role];
  } else if (pod.stopped <= at && pod.end != PodLife::End::Displaced) {
    job.setBack = std::max(job.setBack, pod.stopped);
  }
  if (pod.left <= at) return;
  (pod.stopped > at ? job.running : job.terminating).push_back(&pod);
  const int flavor = flavorOf(pod);
  const bool granted = !job.workload.flavors.empty();
  // A stray that outlives its Workload's quota names no queue either.
  if (pod.stopped > at && !pod.unqueued && (granted || !pod.stray)) used[spec.queue][flavor] += pod.gpus;
  if (pod.stray) charged[kDefaultQueue][0] += pod.gpus;
  // A terminating pod may be left from an earlier grant.
  const bool leftOver = pod.stopped <= at && (spec.resizes() || job.workload.stage == WorkloadStatus::Stage::Admitted);
  if (pod.stray || !granted || leftOver) charged[spec.queue][flavor] += pod.gpus;
  room_[pod.node].gpus -= pod.gpus;
  room_[pod.node].cpus -= spec.roles[pod.role].cpus;
}

void Moment::chargeGrant(int job) {
  const JobSpec& spec = world.jobs[job];
  if (spec.resizes()) {
    for (const int flavor : {0, 1})
      charged[spec.queue][flavor] += jobs[job].workload.podsGranted[flavor] * spec.roles[0].gpus;
    return;
  }
  const std::vector<int>& flavors = jobs[job].workload.flavors;
  for (size_t role = 0; role < flavors.size(); ++role)
    charged[spec.queue][flavors[role]] += spec.roles[role].count * spec.roles[role].gpus;
}

int Moment::flavorOf(const PodLife& pod) const {
  const std::vector<int>& granted = jobs[pod.job].workload.flavors;
  return pod.stray && !granted.empty() ? granted[0] : flavorOn(world, world.jobs[pod.job].queue, pod.node);
}

bool Moment::wants(int job) const { return !jobs[job].pending.empty() || jobs[job].workload.wantsQuota(); }

bool Moment::lacksMinimum(int job) const {
  const JobSpec& spec = world.jobs[job];
  if (!wants(job)) return false;
  if (spec.strays > 0 || spec.resizes()) return true;
  if (!spec.couldEverStart) return false;
  for (int role = 0; role < std::ssize(spec.roles); ++role) {
    if (jobs[job].runningOf(role) < spec.roles[role].minimum) return true;
  }
  return false;
}

bool Moment::waitsWhole(int job) const {
  const JobState& state = jobs[job];
  if (!wants(job) || !state.running.empty() || !state.terminating.empty() || state.hasSucceeded()) return false;
  const JobSpec& spec = world.jobs[job];
  // It starts at the size that it has then, and not at its minimum.
  if (spec.resizes()) return false;
  if (world.queueOf(job).family == Family::Kueue) return state.workload.stage == WorkloadStatus::Stage::Waiting;
  for (int role = 0; role < std::ssize(spec.roles); ++role) {
    if (std::ranges::count(state.pending, role, &PodLife::role) < spec.roles[role].minimum) return false;
  }
  return true;
}

// On a busy cluster an urgent claimant reserves early. Only muster knows that it could evict, so its word counts.
bool Moment::saysItReserves(int job) const {
  const auto answer = frame.answers.find(job);
  return answer != frame.answers.end() &&
         (answer->second.message.contains("room is reserved") || answer->second.message.contains("is kept for it"));
}

std::vector<int> Moment::mayReserve(int except) const {
  std::vector<int> found;
  for (int job = 0; job < std::ssize(jobs); ++job) {
    const Duration waited = at - world.jobs[job].arrives;
    const bool isDue = waited >= kMayReserveAfter || (world.jobs[job].priority > kPriorities[0] && saysItReserves(job));
    if (job != except && isDue && lacksMinimum(job)) found.push_back(job);
  }
  return found;
}

bool Moment::holdsRoomOtherwise(int except, Time stoppedBefore) const {
  for (int job = 0; job < std::ssize(jobs); ++job) {
    const JobState& state = jobs[job];
    // Any waiting job may have been given the room that a terminating pod is freeing, and free room beside it.
    for (const PodLife* pod : state.terminating) {
      if (pod->stopped < stoppedBefore) return true;
    }
    // A stray that outlives its Workload's quota is about to terminate.
    const auto isLeftOver = [](const PodLife* pod) { return pod->stray && !pod->unqueued; };
    if (state.workload.flavors.empty() && std::ranges::any_of(state.running, isLeftOver)) return true;
    if (job == except) continue;
    if (at - state.setBack <= kRoomKeptFor) return true;
    if (state.workload.stage == WorkloadStatus::Stage::Evicting && state.evicted.empty()) return true;
    const bool admitted = state.workload.stage == WorkloadStatus::Stage::Admitted;
    if (admitted && std::ssize(state.running) < state.podsGranted()) return true;
    // A stray that is smaller or larger than its template may leave a part of the held room unused.
    if (admitted && std::ranges::any_of(state.running, &PodLife::stray)) return true;
  }
  return false;
}

bool Moment::keepsRoomForFailedPods(int queue) const {
  for (int job = 0; job < std::ssize(jobs); ++job) {
    if (world.jobs[job].queue == queue && at - jobs[job].setBack <= kRoomKeptFor) return true;
  }
  return false;
}

bool Moment::mayHoldRoom(int except) const { return holdsRoomOtherwise(except, kNever); }

bool Moment::heldRoomBefore(int except) const { return holdsRoomOtherwise(except, at); }

bool Moment::mayWaitInOrder(int job) const {
  const QueueSpec& own = world.queueOf(job);
  if (own.family != Family::Kueue) return false;
  return std::ranges::any_of(frame.workloads, [&](const auto& entry) {
    const QueueSpec& queue = world.queueOf(entry.first);
    return entry.first != job && entry.second.wantsQuota() && queue.strict && queue.group == own.group;
  });
}

void Moment::takeOutGpus(const PodLife& pod, Trial& trial) const {
  const int queue = world.jobs[pod.job].queue;
  trial.load[queue][flavorOf(pod)] -= pod.gpus;
  if (isUsable(pod.node)) trial.room[pod.node].gpus += pod.gpus;
}

void Moment::takeOut(const PodLife& pod, Trial& trial) const {
  takeOutGpus(pod, trial);
  if (isUsable(pod.node)) trial.room[pod.node].cpus += world.jobs[pod.job].roles[pod.role].cpus;
}

}  // namespace muster::promises
