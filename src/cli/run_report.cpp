#include "cli/run_report.h"

#include <algorithm>

#include "base/signals.h"
#include "dialect/kueue/names.h"
#include "launch/cloud/objects.h"
#include "launch/ranks/follow.h"

namespace muster::cli {

launch::ClusterOffer offerOfScheduler(launch::Session& /*session*/, const std::string& /*space*/) { return {}; }

void reportSubmission(kube::Client& /*client*/, const launch::FoundJob& job, FILE* file) {
  fmt::print(file, "{}\n", job.name());
  std::fflush(file);
  const std::string_view queue = job.object["metadata"]["labels"][dialect::kueue::kQueueLabel].text();
  launch::tell(queue.empty() ? "Submitted." : fmt::format("Submitted to the queue {}.", queue));
}

int followToTheEnd(kube::Client& client, const launch::FoundJob& job) try {
  using How = launch::JobEnding::How;
  catchStopSignals();
  const launch::Followed followed = launch::followLogs(client, job, {.bareIfAlone = true}, {});
  for (const std::string& line : launch::linesOf(launch::describeFailures(followed.failures)))
    launch::tell("warning: no log from " + line);
  // A group of pods has no end of its own.
  const bool anyFailed = std::ranges::any_of(
      followed.ranked.pods, [](const manifest::Value& pod) { return pod["status"]["phase"] == "Failed"; });
  const launch::JobEnding ending =
      followed.ending.value_or(launch::JobEnding{anyFailed ? How::Failed : How::Succeeded, "failed"});
  if (ending.how == How::Succeeded) return 0;
  launch::tell(fmt::format("muster: {} {}", job.name(), ending.phrase));
  return ending.how == How::Failed ? launch::exitCodeOfFailure(followed.ranked.pods) : 1;
} catch (const Interrupted&) {
  launch::tell(
      fmt::format("{0} goes on. `muster logs -f {0}` follows it, and `muster cancel {0}` ends it.", job.name()));
  return 128 + stopSignal();
}

}  // namespace muster::cli
