#pragma once

#include "control/overview/job_summary.h"
#include "control/overview/start_forecast.h"
#include "dialect/history/past_job.h"

// What `muster jobs` prints. The scheduler sends the JSON form, so the text is made from that.
namespace muster::report {

inline constexpr std::string_view kUpToChecks = "that is up to its admission checks";

class JobListing {
 public:
  JobListing(std::vector<control::JobSummary> jobs, bool withEnded);

  std::set<model::GangId> waitingGangs() const;
  // This gives {"jobs": [...], "ended": N}, where N counts the jobs that were left out.
  manifest::Value value(const control::StartForecast& forecast) const;

 private:
  std::vector<control::JobSummary> jobs_;
  bool withEnded_;
  size_t leftOut_ = 0;
};

// This adds the jobs that no longer exist to a listing that has the ended ones. An empty user stands for all.
void addDeletedJobs(manifest::Value& listing, const std::vector<dialect::PastJob>& history, std::string_view user);
// This adds expectedStartSeconds. Where that is null, `forecast` says why.
void addExpectedStart(manifest::Value& value, const control::StartForecast& forecast, model::GangId gang,
                      model::Blocker blocker);

// The table fits 120 columns. Only the names of jobs and namespaces are never cut.
std::string jobTable(std::span<const manifest::Value> jobs, bool withNamespace);
// Says whether the scheduler has looked at a new job, so that there is something to tell.
bool isSettled(const manifest::Value& job);
std::string prospectsText(const manifest::Value& job);

}  // namespace muster::report
