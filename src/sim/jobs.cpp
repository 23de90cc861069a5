#include "sim/jobs.h"

#include <algorithm>
#include <array>

#include "dialect/kueue/names.h"
#include "sim/earlier_waits.h"
#include "sim/waits.h"

namespace muster::sim {
namespace {

using JobKey = std::pair<Symbol, Symbol>;

std::string_view labelIn(const SlimPod& pod, std::string_view key) {
  return pod.labels ? dialect::valueOf(*pod.labels, key) : std::string_view();
}

// A queued pod's group changes when it is admitted, so the name comes from the pod itself wherever it can.
Symbol jobNameOf(const SimPod& pod, const Symbol& group) {
  if (const std::string_view set = labelIn(pod.pod, "jobset.sigs.k8s.io/jobset-name"); !set.empty()) return set;
  if (const Symbol& owner = pod.pod.rest().owner.name; !owner.empty()) return owner;
  if (const std::string_view named = labelIn(pod.pod, dialect::kueue::kGroupNameLabel); !named.empty()) return named;
  return pod.object != nullptr || group.empty() ? Symbol(pod.pod.name) : group;
}

class JobList {
 public:
  explicit JobList(Simulation& simulation)
      : simulation_(simulation), origin_(simulation.origin()), end_(origin_ + simulation.length()) {}

  std::vector<JobResult> take() && {
    jobOfPod_.reserve(simulation_.cluster().pods().size());
    for (const SimPod& pod : simulation_.cluster().pods()) add(pod);
    EarlierWaits earlierWaits(simulation_);
    for (const Event& event : simulation_.cluster().events()) {
      if (event.type == Event::Type::Evict) addEviction(event);
      if (event.type == Event::Type::Bind) addBind(event, earlierWaits.of(*event.pod));
    }
    for (const Withheld& job : withheldJobs(simulation_)) {
      const size_t index = indexOf({job.namespaceName, job.name});
      if (!job.wait.queue.empty()) jobs_[index].queue = job.wait.queue;
      addWaiting(index, job.since);
    }
    for (size_t index = 0; index < jobs_.size(); ++index) {
      JobResult& job = jobs_[index];
      const Progress& progress = progress_[index];
      if (!job.startedAt && !progress.ranBefore && job.state == JobResult::State::Waiting)
        job.wait = std::max<Duration>(end_ - progress.waitingSince, 0);
    }
    return std::move(jobs_);
  }

 private:
  struct Progress {
    bool ranBefore = false;
    Time waitingSince = kNever;
    Time lastEvicted = -kNever;
  };

  size_t indexOf(const JobKey& key) {
    const auto [entry, added] = indices_.try_emplace(key, jobs_.size());
    if (added) {
      jobs_.push_back({key.first, key.second});
      progress_.emplace_back();
    }
    return entry->second;
  }

  double hoursOf(int32_t thousandths, Time from, Time to) const {
    return toSeconds(std::max<Duration>(to - from, 0)) / 3600 * thousandths / model::kWholeDevice;
  }

  void addWaiting(size_t index, Time since) {
    if (jobs_[index].state == JobResult::State::Ended) jobs_[index].state = JobResult::State::Waiting;
    progress_[index].waitingSince = std::min(progress_[index].waitingSince, since);
  }

  void add(const SimPod& pod) {
    control::Membership membership;
    if (pod.group.empty() && !pod.gone)
      membership = simulation_.controller().membership(pod.pod.namespaceName, pod.pod.name);
    const size_t index =
        indexOf({pod.pod.namespaceName, jobNameOf(pod, pod.group.empty() ? membership.group : pod.group)});
    jobOfPod_.push_back(static_cast<uint32_t>(index));
    JobResult& job = jobs_[index];
    if (!pod.queue.empty() || job.queue.empty()) job.queue = pod.queue.empty() ? membership.queue : pod.queue;
    if (pod.holdsNode() && !pod.pod.terminating()) job.state = JobResult::State::Running;
    if (pod.live() && pod.pod.node.empty()) {
      addWaiting(index, pod.pod.created - pod.queuedFor);
      const Wait wait = pod.object != nullptr ? waitOf(simulation_, *pod.object) : Wait();
      if (!wait.queue.empty()) job.queue = wait.queue;
    }
    if (pod.leftAt == 0) return;
    progress_[index].ranBefore |= !pod.boundInRun;
    const Time from = std::max(pod.pod.started, origin_);
    job.gpus.used += hoursOf(pod.gpus.thousandths, from, std::min(pod.leftAt, end_));
    job.tpus.used += hoursOf(pod.gpus.tpus, from, std::min(pod.leftAt, end_));
    if (!pod.work) return;
    // A pod that saves its work loses only the rest of its time, however it was stopped.
    const Time until = std::min(pod.leftAt, end_);
    addLoss(job, pod, pod.pod.started + pod.work->keptBy(until), until);
  }

  void addLoss(JobResult& job, const SimPod& pod, Time since, Time until) const {
    const Time from = std::max(since, origin_);
    for (const auto& [hours, thousandths] : {std::pair(&job.gpus, pod.gpus.thousandths), {&job.tpus, pod.gpus.tpus}}) {
      hours->lost += hoursOf(thousandths, from, until);
      hours->lostFromEarlier += hoursOf(thousandths, since, from);
    }
  }

  void addBind(const Event& event, Duration earlierWait) {
    const size_t index = jobOfPod_[event.pod->serial];
    JobResult& job = jobs_[index];
    if (job.startedAt || progress_[index].ranBefore) return;
    job.startedAt = event.at - origin_;
    job.wait = event.at - event.pod->pod.created + event.pod->queuedFor + earlierWait;
  }

  void addEviction(const Event& event) {
    // The other pods of a JobSet that has succeeded have done their work.
    if (event.reason.view() == "WorkloadCompleted") return;
    const SimPod& pod = *event.pod;
    const size_t index = jobOfPod_[pod.serial];
    JobResult& job = jobs_[index];
    job.evictions += progress_[index].lastEvicted == event.at ? 0 : 1;
    progress_[index].lastEvicted = event.at;
    if (!pod.work) addLoss(job, pod, pod.pod.started, std::min(pod.leftAt, end_));
  }

  Simulation& simulation_;
  Time origin_;
  Time end_;
  std::vector<JobResult> jobs_;
  std::vector<Progress> progress_;
  HashMap<JobKey, size_t> indices_;
  // The index is the pod's serial.
  std::vector<uint32_t> jobOfPod_;
};

}  // namespace

DeviceHours& DeviceHours::operator+=(const DeviceHours& other) {
  used += other.used;
  lost += other.lost;
  lostFromEarlier += other.lostFromEarlier;
  return *this;
}

std::string_view nameOf(JobResult::State state) {
  return std::array{"Waiting", "Running", "Ended"}[static_cast<size_t>(state)];
}

std::vector<JobResult> listJobs(Simulation& simulation) { return JobList(simulation).take(); }

std::vector<QueueResult> sumByQueue(const std::vector<JobResult>& jobs) {
  std::map<std::string_view, QueueResult> byName;
  for (const JobResult& job : jobs) {
    // Another scheduler's pods are in no queue.
    if (job.queue.empty()) continue;
    QueueResult& queue = byName[job.queue.view()];
    queue.name = job.queue;
    ++queue.jobs;
    queue.waiting += job.state == JobResult::State::Waiting ? 1 : 0;
    queue.evictions += job.evictions;
    queue.gpus += job.gpus;
    if (job.wait) queue.waits.push_back(*job.wait);
  }
  std::vector<QueueResult> queues;
  for (auto& [name, queue] : byName) {
    std::ranges::sort(queue.waits);
    queues.push_back(std::move(queue));
  }
  std::ranges::sort(queues, ranksBefore, [](const QueueResult& queue) { return queue.name.view(); });
  return queues;
}

std::vector<JobChange> changedJobs(const std::vector<JobResult>& before, const std::vector<JobResult>& after) {
  std::vector<JobChange> changes;
  HashMap<JobKey, size_t> indices;
  for (const JobResult& job : before) {
    indices[{job.namespaceName, job.name}] = changes.size();
    changes.push_back({.before = job});
  }
  for (const JobResult& job : after) {
    const auto known = indices.find({job.namespaceName, job.name});
    (known != indices.end() ? changes[known->second] : changes.emplace_back()).after = job;
  }
  const auto outcome = [](const JobResult& job) { return std::tuple(job.state, job.startedAt, job.evictions); };
  std::erase_if(
      changes, [&](const JobChange& it) { return it.before && it.after && outcome(*it.before) == outcome(*it.after); });
  std::ranges::stable_sort(changes, std::greater(), [](const JobChange& it) {
    const JobResult one = it.before.value_or(JobResult());
    const JobResult other = it.after.value_or(JobResult());
    return std::pair(other.evictions > one.evictions,
                     std::abs(other.startedAt.value_or(kNever) - one.startedAt.value_or(kNever)));
  });
  return changes;
}

}  // namespace muster::sim
