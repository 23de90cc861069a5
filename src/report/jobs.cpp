#include "report/jobs.h"

#include <fmt/core.h>

#include <array>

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

}  // namespace

JobListing::JobListing(std::vector<JobSummary> jobs, bool withEnded) : jobs_(std::move(jobs)) {
  if (!withEnded) leftOut_ = std::erase_if(jobs_, [](const JobSummary& job) { return job.hasEnded(); });
}

std::set<model::GangId> JobListing::waitingGangs() const {
  std::set<model::GangId> gangs;
  for (const JobSummary& job : jobs_) gangs.insert(job.gang);
  return gangs;
}

Value JobListing::value(const control::StartForecast& forecast) const {
  Value jobs = Value::array();
  for (const JobSummary& job : jobs_) jobs.push(summaryValue(job, forecast));
  return Value::object({{"jobs", std::move(jobs)}, {"ended", leftOut_}});
}

void addExpectedStart(Value& value, const control::StartForecast& forecast, model::GangId gang,
                      model::Blocker blocker) {
  const auto start = forecast.starts.find(gang);
  const bool known = start != forecast.starts.end() && !forecast.checked.contains(gang);
  value.add("expectedStartSeconds", known ? Value(wholeSeconds(start->second - forecast.from)) : Value());
  if (!known) value.add("forecast", whyNoStart(forecast, gang, blocker));
}

Value summaryValue(const JobSummary& job, const control::StartForecast& forecast) {
  static constexpr std::array kStates{"Waiting", "Starting", "Running", "Suspended", "Stopping", "Succeeded", "Failed"};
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

}  // namespace muster::report
