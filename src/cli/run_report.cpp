#include "cli/run_report.h"

#include "base/signals.h"
#include "cli/ask.h"
#include "dialect/kueue/names.h"
#include "launch/cloud/objects.h"
#include "launch/ranks/follow.h"

namespace muster::cli {

using manifest::Value;

launch::ClusterOffer offerOfScheduler(launch::Session& session, const std::string& space) {
  kube::Client* client = session.reader();
  if (client == nullptr) return {};
  const std::optional<Value> answer = askScheduler(*client, launch::namespaceOf(session, space), "offers");
  if (!answer) return {};
  std::vector<launch::GpuModel> models;
  for (const Value& model : (*answer)["models"].items()) {
    models.push_back({std::string(model["label"].text()), std::string(model["model"].text()),
                      std::string(model["resource"].text()), model["mostPerNode"].integer()});
  }
  return {.hasMuster = true,
          .models = models,
          .nodeLabels = textsOfAnswer((*answer)["nodeLabels"]),
          .priorityClasses = textsOfAnswer((*answer)["priorityClasses"]),
          .workloadPriorityClasses = textsOfAnswer((*answer)["workloadPriorityClasses"]),
          .rationedClasses = textsOfAnswer((*answer)["rationedClasses"])};
}

void reportSubmission(kube::Client& client, const launch::FoundJob& job, FILE* file) {
  fmt::print(file, "{}\n", job.name());
  std::fflush(file);
  const std::string prospects = describeProspects(client, job.space(), job.resource.kind, job.name());
  const std::string_view queue = job.object["metadata"]["labels"][dialect::kueue::kQueueLabel].text();
  if (!prospects.empty()) return launch::tell(prospects);
  launch::tell(queue.empty() ? "It is submitted." : fmt::format("It is submitted to queue {}.", queue));
}

int followToTheEnd(kube::Client& client, const launch::FoundJob& job) try {
  using How = launch::JobEnding::How;
  catchStopSignals();
  const launch::Followed followed = launch::followLogs(client, job, {.bareIfAlone = true}, {});
  for (const std::string& line : launch::linesOf(launch::describeFailures(followed.failures)))
    launch::tell("warning: no log from " + line);
  // A group of pods has no end of its own.
  const bool succeeded =
      followed.ending ? followed.ending->how == How::Succeeded : launch::exitsOf(followed.ranked).empty();
  if (succeeded) return 0;
  launch::reportBadEnd(job.name(), followed);
  const bool failed = !followed.ending || followed.ending->how == How::Failed;
  return failed ? launch::exitCodeOfFailure(followed.ranked.pods) : 1;
} catch (const Interrupted&) {
  launch::tell(
      fmt::format("{0} goes on. `muster logs -f {0}` follows it, and `muster cancel {0}` ends it.", job.name()));
  return 128 + stopSignal();
}

}  // namespace muster::cli
