#include "sim/waits.h"

#include <algorithm>

#include "base/error.h"
#include "dialect/core/fields.h"
#include "dialect/jobset/children.h"
#include "dialect/kueue/ownership.h"
#include "dialect/kueue/slice.h"
#include "sim/job_state.h"
#include "sim/loader.h"
#include "sim/workload_specs.h"

namespace muster::sim {
namespace {

Time createdAt(const StoredObject& object) {
  return parseTimestamp(object.value()["metadata"]["creationTimestamp"].text()).value_or(0);
}

bool isJobSet(const StoredObject& object) { return object.kind->name == "JobSet"; }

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

void namePods(Withheld& job, int64_t count) {
  constexpr int64_t kMostNamed = 100'000;
  for (int64_t index = 0; index < std::min(count, kMostNamed); ++index)
    job.pods.push_back(fmt::format("{}-{}", job.name.view(), nameSuffix(job.name.view(), index)));
  job.unnamedPods = std::max<int64_t>(0, count - kMostNamed);
}

// For a Job or a JobSet, whose pods a simulation makes.
Withheld withheldPodsOf(Simulation& simulation, const StoredObject& object) {
  static const control::Kind& jobSetKind = *control::findKind(dialect::jobset::kApiVersion, "JobSet");
  const bool suspended = isSuspended(object);
  if (!suspended && !isJobSet(object)) return {};
  if (simulation.store().ownerOf(object, jobSetKind) != nullptr) return {};
  // The Workload of the TrainJob that owns it tells why it waits.
  if (isJobSet(object) && withOwners(simulation.store(), object).size() > 1 && suspended) return {};
  Withheld job{object.namespaceName, object.name, suspended ? waitOf(simulation, object) : Wait()};
  if (!isJobSet(object)) {
    const Workload* workload = simulation.findWorkload(object.key);
    if (workload != nullptr && !job.wait.message.empty()) job.pods = workload->withheldNames();
    return job;
  }
  if (endOfJob(simulation, {object.kind, object.namespaceName, object.name})) return {};
  try {
    const dialect::jobset::JobSet set = dialect::jobset::decode(object.value());
    if (!set.unsupported.empty() && set.foreignManager.empty()) job.wait.message = set.unsupported;
    if (!job.wait.message.empty()) job.pods = withheldByJobSet(simulation, object, set);
  } catch (const InputError&) {
    // It is a cluster's object, and the loader has warned of it.
    return {};
  }
  return job;
}

bool hasStandIn(const StoredObject& object) { return object.kind->group == "batch" || isJobSet(object); }

// For a Workload of any other kind of job, or of none.
Withheld withheldPodsOfWorkload(Simulation& simulation, const StoredObject& workload) {
  const std::vector<const StoredObject*> chain = withOwners(simulation.store(), workload);
  const StoredObject& subject = chain.size() > 1 ? *chain[1] : workload;
  if (hasStandIn(subject) || subject.kind->role == control::Role::Pod) return {};
  // Their pods exist, and wait behind gates.
  if (dialect::kueue::isOfService(workload.value()) || dialect::kueue::hasGrown(workload.value())) return {};
  const auto place = simulation.controller().queueing(*workload.kind, workload.namespaceName, workload.name);
  if (!place || place->stage >= control::Queueing::Stage::Admitted) return {};
  Withheld job{subject.namespaceName, subject.name, waitOf(simulation, subject)};
  if (job.wait.message.empty()) job.wait = waitOf(simulation, workload);
  namePods(job, place->pods);
  return job;
}

Withheld withheldPodsOfGroup(Simulation& simulation, const StoredObject& object) {
  const std::optional<control::UnacceptedGroup> group = unacceptedGroup(simulation, object);
  if (!group) return {};
  Withheld job{object.namespaceName, object.name, {group->membership.queue, group->reason}};
  namePods(job, group->pods);
  return job;
}

Withheld refusedPodsOf(Simulation& simulation, const RefusedJob& refused) {
  const StoredObject& top = *withOwners(simulation.store(), *refused.object).back();
  Withheld job{top.namespaceName, top.name};
  job.wait.message = fmt::format("{}: {}", refused.object->title(), refused.message);
  if (const auto place = simulation.controller().queueing(*top.kind, top.namespaceName, top.name))
    job.wait.queue = place->clusterQueue;
  namePods(job, refused.missing);
  return job;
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
  std::vector<Withheld> jobs;
  for (const StoredObject& object : simulation.store().objects()) {
    if (object.gone || object.packed()) continue;
    Withheld job;
    if (hasStandIn(object)) job = withheldPodsOf(simulation, object);
    if (object.kind == &workloadKind()) job = withheldPodsOfWorkload(simulation, object);
    if (object.kind->role == control::Role::PodGroup) job = withheldPodsOfGroup(simulation, object);
    if (job.pods.empty()) continue;
    job.since = createdAt(object);
    jobs.push_back(std::move(job));
  }
  for (const Workload* workload : simulation.refusedWorkloads()) {
    const dialect::Pod& pod = workload->plan().set.pod.pod;
    const std::string_view jobSet = dialect::labelOf(pod, dialect::jobset::kNameLabel);
    const std::string message =
        fmt::format("{}: the API server refuses its pods: {}", workload->plan().title, workload->refusal());
    jobs.push_back({pod.namespaceName, jobSet.empty() ? pod.owner.name : Symbol(jobSet), {.message = message}});
    jobs.back().pods = workload->withheldNames();
    jobs.back().since = workload->waitingSince();
  }
  for (const RefusedJob& refused : refusedJobs(simulation)) {
    jobs.push_back(refusedPodsOf(simulation, refused));
    jobs.back().since = createdAt(*refused.object);
  }
  return jobs;
}

}  // namespace muster::sim
