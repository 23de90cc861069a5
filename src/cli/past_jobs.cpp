#include "cli/past_jobs.h"

#include "cli/history_source.h"

namespace muster::cli {

std::vector<dialect::PastJob> pastJobs(kube::Client& client, std::string_view namespaceName, std::string_view name) {
  std::optional<serve::PastAttempts> past =
      HistorySource(client).latestAttempts({std::string(namespaceName), std::string(name)});
  return past ? dialect::jobsOf(std::move(past->attempts)) : std::vector<dialect::PastJob>();
}

}  // namespace muster::cli
