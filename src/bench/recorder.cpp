#include "bench/recorder.h"

#include <algorithm>

#include "base/error.h"
#include "dialect/core/fields.h"

namespace muster::bench {
namespace {

using manifest::Value;

// True the first time only.
bool mark(Time& slot, Time now) {
  if (slot != kNever) return false;
  slot = now;
  return true;
}

struct Intervals {
  Time origin = 0;
  int64_t unfinished = 0;
  std::vector<Duration> finished;

  void add(Time from, Time to) {
    if (to == kNever) {
      ++unfinished;
    } else {
      // Two watches can deliver out of order.
      finished.push_back(std::max<Duration>(0, to - std::max(from, origin)));
    }
  }
};

}  // namespace

Recorder::Recorder(const Workload& workload) : workload_(workload), jobs_(workload.scenario().jobCount) {}

std::optional<int> Recorder::jobOf(const Value& object) const {
  const auto job = jobOfName(object["metadata"]["name"].text());
  return job && *job < std::ssize(jobs_) && jobs_[*job].state != State::Unsubmitted ? job : std::nullopt;
}

void Recorder::settle(Job& job, State state) {
  if (job.state != State::Open) return;
  job.state = state;
  ++settled_;
}

void Recorder::submitted(int job, Time due) {
  jobs_[job].state = State::Open;
  jobs_[job].due = due;
}

void Recorder::rejected(int job, const std::string& why) {
  if (firstRejection_.empty()) firstRejection_ = why;
  settle(jobs_[job], State::Rejected);
}

void Recorder::seeJob(const Value& object, bool deleted, Time now) {
  const auto index = jobOf(object);
  if (!index) return;
  Job& job = jobs_[*index];
  mark(job.created, now);
  if (!object["status"]["startTime"].isNull()) mark(job.started, now);
  if (dialect::isTrue(object, "Complete")) {
    mark(job.completed, now);
    settle(job, State::Done);
  } else if (deleted || dialect::isTrue(object, "Failed")) {
    settle(job, State::Failed);
  }
}

void Recorder::seePod(const Value& object, bool deleted, Time now) {
  const auto index = jobOf(object);
  if (!index) return;
  Job& job = jobs_[*index];
  Pod& pod = pods_[std::string(object["metadata"]["uid"].text())];
  const int width = workload_.widthOf(*index);
  const bool bare = !workload_.usesJobs();
  const std::string_view phase = object["status"]["phase"].text();

  if (mark(pod.created, now)) {
    ++podsCreated_;
    ++job.podsCreated;
    if (bare) mark(job.created, now);
  }
  if (!object["spec"]["nodeName"].text().empty() && mark(pod.scheduled, now)) {
    ++podsScheduled_;
    if (pod.event != kNever) ++podsWithEvent_;
    if (++job.podsScheduled == width) job.whole = now;
  }
  if ((phase == "Running" || phase == "Succeeded") && mark(pod.running, now)) ++job.podsRunning;
  if (phase == "Succeeded" && mark(pod.succeeded, now)) ++job.podsSucceeded;

  int reached = bare ? job.podsSucceeded : 0;
  if (workload_.goal() == Goal::Scheduled) reached = job.podsScheduled;
  if (workload_.goal() == Goal::Running) reached = job.podsRunning;
  if (reached >= width) {
    settle(job, State::Done);
  } else if (bare && pod.succeeded == kNever && (deleted || phase == "Failed")) {
    settle(job, State::Failed);
  }
}

void Recorder::seeScheduledEvent(std::string_view podUid, Time now) {
  Pod& pod = pods_[std::string(podUid)];
  if (mark(pod.event, now) && pod.scheduled != kNever) ++podsWithEvent_;
}

bool Recorder::watchesLag() const {
  for (int index = 0; index < std::ssize(jobs_); ++index) {
    const Job& job = jobs_[index];
    if (job.completed != kNever && job.podsRunning < workload_.widthOf(index)) return true;
    if (job.state == State::Done && workload_.usesJobs() && job.started == kNever) return true;
  }
  return false;
}

void Recorder::countJobs(Result& result) const {
  const auto count = [&](State state) { return std::ranges::count(jobs_, state, &Job::state); };
  result.jobs = {std::ssize(jobs_),      count(State::Done), count(State::Failed),
                 count(State::Rejected), count(State::Open), count(State::Unsubmitted)};
  const auto complain = [&](State state, std::string_view what, std::string_view detail = {}) {
    const auto first = std::ranges::find(jobs_, state, &Job::state);
    if (first == jobs_.end()) return;
    result.failures.push_back(fmt::format("{} of {} jobs {}, first test-{}{}", count(state), jobs_.size(), what,
                                          first - jobs_.begin(), detail));
  };
  complain(State::Rejected, "could not be created", ": " + firstRejection_);
  complain(State::Failed, "failed or were deleted");
  complain(State::Open, fmt::format("were not {} when the run ended", workload_.scenario().waitFor));
  complain(State::Unsubmitted, "were never submitted");
}

void Recorder::addLatencies(Result& result, Time origin) const {
  Intervals submission;
  Intervals toStart;
  Intervals toComplete{origin};
  Intervals toWhole{origin};
  int64_t missingPods = 0;
  for (int index = 0; index < std::ssize(jobs_); ++index) {
    const Job& job = jobs_[index];
    if (job.state == State::Unsubmitted) continue;
    submission.add(job.due, job.created);
    toStart.add(job.created, job.started);
    toComplete.add(job.started, job.completed);
    if (workload_.widthOf(index) > 1) toWhole.add(job.created, job.whole);
    missingPods += std::max(0, workload_.widthOf(index) - job.podsCreated);
  }
  Intervals toSchedule{origin, missingPods};
  Intervals toRun{origin, missingPods};
  Intervals startup{origin, missingPods};
  for (const auto& [uid, pod] : pods_) {
    if (pod.created == kNever) continue;
    toSchedule.add(pod.created, pod.scheduled);
    toRun.add(pod.scheduled, pod.running);
    startup.add(pod.created, pod.running);
  }

  const auto add = [&](bool wanted, const char* measurement, const char* metric, Intervals& intervals) {
    if (!wanted || (intervals.finished.empty() && intervals.unfinished == 0)) return;
    result.latencies.push_back(
        {measurement, metric, distributionOf(std::move(intervals.finished), intervals.unfinished)});
  };
  const bool jobs = workload_.usesJobs();
  const Goal goal = workload_.goal();
  add(true, "PodStartupLatency", "create_to_schedule", toSchedule);
  add(goal != Goal::Scheduled, "PodStartupLatency", "schedule_to_run", toRun);
  add(goal != Goal::Scheduled, "PodStartupLatency", "pod_startup", startup);
  add(true, "GangLatency", "create_to_whole", toWhole);
  add(jobs, "JobLifecycleLatency", "create_to_start", toStart);
  add(jobs && goal == Goal::Finished, "JobLifecycleLatency", "start_to_complete", toComplete);
  add(!workload_.scenario().backlog, "SubmissionLatency", "due_to_create", submission);
}

void Recorder::summarise(Result& result, Time origin, Time end) const {
  result.elapsed = end - origin;
  result.podsCreated = podsCreated_;
  result.podsScheduled = podsScheduled_;
  countJobs(result);
  addLatencies(result, origin);

  std::vector<Time> creations;
  for (const Job& job : jobs_) {
    if (job.created != kNever) creations.push_back(job.created);
  }
  result.jobsPerSecond = rateOf(creations);

  std::vector<Time> binds;
  result.bindsEachSecond.assign(result.elapsed / kSecond + 1, 0);
  for (const auto& [uid, pod] : pods_) {
    if (pod.scheduled == kNever) continue;
    binds.push_back(pod.scheduled);
    ++result.bindsEachSecond[(std::clamp(pod.scheduled, origin, end) - origin) / kSecond];
  }
  result.podsPerSecond = rateOf(binds);
  if (!binds.empty()) result.lastBindSeconds = toSeconds(std::ranges::max(binds) - origin);

  const Duration threshold = workload_.scenario().podStartupThreshold;
  const Distribution* startup = result.latency("pod_startup");
  if (threshold > 0 && startup != nullptr && startup->at(99).value_or(kNever) > threshold) {
    result.failures.push_back(fmt::format("pod_startup's p99 is above the threshold of {}", formatDuration(threshold)));
  }
}

void Recorder::summariseEvents(Result& result, Time origin) const {
  result.podsWithEvent = static_cast<double>(podsWithEvent_);
  for (const auto& [uid, pod] : pods_) {
    if (pod.scheduled == kNever || pod.event == kNever) continue;
    result.lastEventSeconds = std::max(result.lastEventSeconds.value_or(0), toSeconds(pod.event - origin));
  }
}

}  // namespace muster::bench
