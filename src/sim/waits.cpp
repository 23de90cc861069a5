#include "sim/waits.h"

#include "base/error.h"
#include "dialect/core/fields.h"
#include "dialect/jobset/children.h"
#include "sim/workload_specs.h"

namespace muster::sim {
namespace {

bool isJobSet(const StoredObject& object) { return object.kind->name == "JobSet"; }

std::string outcomeOfJobSet(const manifest::Value& object) {
  if (dialect::isTrue(object, "Completed")) return "it has completed";
  const manifest::Value& failed = dialect::conditionOf(object, "Failed");
  return failed["status"].text() == "True" ? fmt::format("it failed: {}", failed["message"].text()) : "";
}

// Some of its Jobs are made only when others run.
std::vector<std::string> withheldByJobSet(Simulation& simulation, const StoredObject& object,
                                          const dialect::jobset::JobSet& set) {
  std::vector<std::string> names;
  for (int role = 0; role < std::ssize(set.roles); ++role) {
    for (int index = 0; index < set.roles[role].replicas; ++index) {
      const Workload* job =
          simulation.findWorkload(objectKey("Job", object.namespaceName.view(), set.jobName(role, index)));
      std::optional<Workload> unmade;
      if (job == nullptr) {
        job = &unmade.emplace(*decodeWorkload(dialect::jobset::childJob(object.value(), set, role, index, 0)),
                              simulation.cluster());
      }
      for (std::string& name : job->withheldNames()) names.push_back(std::move(name));
    }
  }
  return names;
}

}  // namespace

Wait waitOf(Simulation& simulation, const StoredObject& object) {
  const manifest::Value& metadata = object.value()["metadata"];
  const std::string title = object.title();
  if (const manifest::Value& why = metadata["annotations"][control::kSuspendedAnnotation]; !why.isNull())
    return {.message = fmt::format("{} is suspended: {}", title, why.text())};
  const auto place = simulation.controller().queueing(*object.kind, object.namespaceName, object.name);
  if (!place || place->stage == control::Queueing::Stage::Admitted) return {};
  const std::string& why = place->advice.explanation.message;
  const bool finished = place->stage == control::Queueing::Stage::Finished;
  return {.queue = place->clusterQueue,
          .message = fmt::format("{} {}{}{}", title, finished ? "will not be admitted" : "awaits admission",
                                 why.empty() ? "" : ": ", why)};
}

std::vector<Withheld> withheldJobs(Simulation& simulation) {
  const control::Kind& jobSetKind = *control::findKind(dialect::jobset::kApiVersion, "JobSet");
  std::vector<Withheld> jobs;
  for (const StoredObject& object : simulation.store().objects()) {
    if (object.gone || object.packed() || (object.kind->group != "batch" && !isJobSet(object))) continue;
    const bool suspended = object.value()["spec"]["suspend"] == manifest::Value(true);
    if (!suspended && !isJobSet(object)) continue;
    if (simulation.store().ownerOf(object, jobSetKind) != nullptr) continue;
    Withheld job{object.namespaceName, object.name, suspended ? waitOf(simulation, object) : Wait()};
    if (!isJobSet(object)) {
      const Workload* workload = simulation.findWorkload(object.key);
      if (workload != nullptr && !job.wait.message.empty()) job.pods = workload->withheldNames();
    } else if (outcomeOfJobSet(object.value()).empty()) {
      try {
        const dialect::jobset::JobSet set = dialect::jobset::decode(object.value());
        if (!set.unsupported.empty() && set.foreignManager.empty()) job.wait.message = set.unsupported;
        if (!job.wait.message.empty()) job.pods = withheldByJobSet(simulation, object, set);
      } catch (const InputError&) {
        // One of a live cluster, which has had its warning.
        continue;
      }
    }
    if (!job.pods.empty()) jobs.push_back(std::move(job));
  }
  return jobs;
}

JobState stateOf(Simulation& simulation, const control::Kind& kind, std::string_view namespaceName,
                 std::string_view name) {
  JobState state;
  const StoredObject* object = simulation.store().find(kind, namespaceName, name);
  if (const Workload* workload = simulation.findWorkload(objectKey(kind.name, namespaceName, name))) {
    state = {workload->outcome(), workload->plan().suspended};
  } else if (kind.name == "JobSet") {
    if (object == nullptr) return {.outcome = "it was deleted after ttlSecondsAfterFinished"};
    state = {outcomeOfJobSet(object->value()), object->value()["spec"]["suspend"] == manifest::Value(true)};
  }
  if (!state.suspended || object == nullptr) return state;
  // Whoever asks has named the job already.
  state.wait = waitOf(simulation, *object);
  const manifest::Value& evicted = object->value()["metadata"]["annotations"][control::kSuspendedAnnotation];
  if (!evicted.isNull()) {
    state.wait.message = evicted.text();
  } else if (!state.wait.message.empty()) {
    state.wait.message.replace(0, object->title().size(), "it");
  }
  return state;
}

}  // namespace muster::sim
