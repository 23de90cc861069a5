#include "report/jobs.h"

#include <fmt/core.h>

#include <array>

#include "base/strings.h"
#include "report/answers.h"
#include "report/simulation.h"

namespace muster::report {
namespace {

using control::JobSummary;
using manifest::Value;

int64_t wholeSeconds(Duration duration) { return std::max<Duration>(duration, 0) / kSecond; }

// Where the blocker is too general to help, the message takes its place.
std::string shortReason(const JobSummary& job) {
  using enum model::Blocker;
  if (!job.after.empty()) return "after " + job.after;
  if (job.blocker == None || job.blocker == Queue || job.blocker == Constraint) return job.message;
  return std::string(job.blocker == HeldRoom ? "room is being cleared" : blockerWords(job.blocker));
}

std::string whyNoStart(const control::StartForecast& forecast, model::GangId gang, model::Blocker blocker) {
  if (blocker == model::Blocker::Paused) return "not before `muster resume`";
  if (gang == model::kNone) return "it is not in line yet";
  if (forecast.checked.contains(gang)) return std::string(kUpToChecks);
  if (const auto expiry = forecast.expiries.find(gang); expiry != forecast.expiries.end()) {
    return fmt::format("in {}, and before any declared time limit makes room, it reaches its own deadline",
                       roughDuration(expiry->second - forecast.from));
  }
  if (forecast.cutAt)
    return fmt::format("not within {}, where the forecast ends", roughDuration(*forecast.cutAt - forecast.from));
  return "no declared time limit (activeDeadlineSeconds, max-exec-time-seconds) of running work would let it start";
}

Value summaryValue(const JobSummary& job, const control::StartForecast& forecast) {
  static constexpr std::array kStates{"Waiting",  "Starting",  "Running", "Suspended",
                                      "Stopping", "Succeeded", "Failed",  "Deleted"};
  const auto wholeGpus = static_cast<int64_t>(job.gpus);
  Value value = Value::object({{"namespace", job.namespaceName.view()},
                               {"name", job.name},
                               {"kind", job.kind.view()},
                               {"user", job.user.view()},
                               {"queue", job.queue.view()},
                               {"gpus", job.gpus > static_cast<double>(wholeGpus) ? Value(job.gpus) : Value(wholeGpus)},
                               {"model", job.model.view()},
                               {"state", kStates[static_cast<size_t>(job.state)]},
                               {"created", formatTimestamp(job.created)},
                               {"reason", shortReason(job)},
                               {"message", job.message}});
  if (job.state == JobSummary::State::Waiting) {
    value.add("place", job.place > 0 ? Value(job.place) : Value());
    addExpectedStart(value, forecast, job.gang, job.blocker);
    // Thousands of jobs would repeat it, and `explain` has it.
    value.erase("forecast");
    if (job.place > 0 && value["expectedStartSeconds"].isNull() && forecast.cutAt &&
        !forecast.expiries.contains(job.gang) && !forecast.checked.contains(job.gang))
      value.add("notBeforeSeconds", wholeSeconds(*forecast.cutAt - forecast.from));
  } else if (job.started != kNever && (job.ended != kNever || !job.hasEnded())) {
    value.add("runSeconds", wholeSeconds(std::min(job.ended, forecast.from) - job.started));
  }
  return value;
}

}  // namespace

JobListing::JobListing(std::vector<JobSummary> jobs, bool withEnded) : jobs_(std::move(jobs)), withEnded_(withEnded) {
  if (!withEnded) leftOut_ = std::erase_if(jobs_, [](const JobSummary& job) { return job.hasEnded(); });
}

std::set<model::GangId> JobListing::waitingGangs() const {
  std::set<model::GangId> gangs;
  for (const JobSummary& job : jobs_) gangs.insert(job.gang);
  return gangs;
}

Value JobListing::value(const control::StartForecast& forecast) const {
  Value jobs = Value::array();
  for (const JobSummary& job : jobs_) {
    Value& listed = jobs.push(summaryValue(job, forecast));
    // Only then may two jobs share a name.
    if (withEnded_) listed.add("uid", job.uid);
  }
  return Value::object({{"jobs", std::move(jobs)}, {"ended", leftOut_}});
}

void addExpectedStart(Value& value, const control::StartForecast& forecast, model::GangId gang,
                      model::Blocker blocker) {
  const auto start = forecast.starts.find(gang);
  const bool known = start != forecast.starts.end() && !forecast.checked.contains(gang);
  value.add("expectedStartSeconds",
            known ? Value(wholeSeconds(start->second - forecast.from + (kSecond / 2))) : Value());
  if (!known) value.add("forecast", whyNoStart(forecast, gang, blocker));
}

void addDeletedJobs(Value& listing, const std::vector<dialect::PastJob>& history, std::string_view user) {
  using Outcome = dialect::Attempt::Ending;
  using State = JobSummary::State;
  std::vector<Value> jobs(listing["jobs"].items().begin(), listing["jobs"].items().end());
  std::set<std::string> existing;
  for (const Value& job : jobs) {
    existing.emplace(job["uid"].text());
    existing.insert(titleOf(job["kind"].text(), job["namespace"].text(), job["name"].text()));
  }
  for (const dialect::PastJob& past : history) {
    const bool exists =
        existing.contains(past.uid.empty() ? titleOf(past.kind, past.namespaceName, past.name) : past.uid);
    if (exists || past.outcome == Outcome::Running || (!user.empty() && past.user != user)) continue;
    const State ended = past.outcome == Outcome::Failed ? State::Failed : State::Deleted;
    Value& job = jobs.emplace_back(summaryValue({.namespaceName = past.namespaceName,
                                                 .name = past.name,
                                                 .kind = past.kind,
                                                 .user = past.user,
                                                 .queue = past.queue,
                                                 .gpus = past.gpus + past.tpus,
                                                 .model = past.model,
                                                 .state = past.outcome == Outcome::Succeeded ? State::Succeeded : ended,
                                                 .created = past.submitted,
                                                 .message = past.reason},
                                                {}));
    job.add("runSeconds", wholeSeconds(past.timeRun));
    job.add("uid", past.uid);
    job.add("deleted", true);
  }
  std::ranges::stable_sort(jobs, {}, [](const Value& job) { return job["created"].text(); });
  listing.at("jobs") = Value::fromItems(std::move(jobs));
}

}  // namespace muster::report
