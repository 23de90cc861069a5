#include "sim/job_state.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "dialect/core/fields.h"
#include "dialect/jobs/job.h"
#include "dialect/kueue/names.h"
#include "dialect/kueue/workload_status.h"
#include "sim/workload_specs.h"

namespace muster::sim {
namespace {

using manifest::Value;

const StoredObject* findOwner(const Store& store, std::string_view namespaceName, const Value& reference) {
  const control::Kind* kind = control::findKind(reference["apiVersion"].text(), reference["kind"].text());
  return kind == nullptr ? nullptr : store.find(*kind, namespaceName, reference["name"].text());
}

// Throws InputError.
std::optional<int64_t> wantedPods(const StoredObject& object, int64_t succeeded) {
  if (const std::optional<WorkloadPlan> plan = decodeWorkload(object.value())) {
    const PodSetPlan& set = plan->set;
    const int64_t done = std::max<int64_t>(succeeded, set.progress.succeeded);
    if (!set.isJob()) return set.parallelism - done;
    if (set.completions) return std::min<int64_t>(set.parallelism, *set.completions - done);
    return done > 0 ? 0 : set.parallelism;
  }
  const dialect::JobKind* kind = object.kind->job;
  if (kind == nullptr || kind->podSets.empty()) return std::nullopt;
  int64_t pods = 0;
  for (const dialect::JobPodSet& podSet : dialect::podSetsOf(*kind, object.value())) pods += podSet.count;
  return pods - succeeded;
}

// An event outlasts what it reports by an hour.
std::optional<RefusedJob> stillRefused(Simulation& simulation, const Refusal& refusal) {
  const control::Kind* kind = control::findKind(refusal.owner.apiVersion.view(), refusal.owner.kind.view());
  if (kind == nullptr || kind->role != control::Role::Owner) return std::nullopt;
  const StoredObject* object = simulation.store().find(*kind, refusal.namespaceName.view(), refusal.owner.name.view());
  if (object == nullptr || object->value()["metadata"]["uid"].text() != refusal.owner.uid.view()) return std::nullopt;
  if (isSuspended(*object) || endOfJob(simulation, {kind, object->namespaceName, object->name})) return std::nullopt;
  for (const SimPod* pod : podsBeneath(simulation, *kind, object->namespaceName, object->name)) {
    if (pod->pod.created > refusal.at) return std::nullopt;
  }
  const int64_t missing = missingPods(simulation, *object).value_or(1);
  if (missing == 0) return std::nullopt;
  std::string message = fmt::format("the API server refuses {}", kind->name == "JobSet" ? "its Jobs" : "its pods");
  if (!refusal.cause.empty()) message += ": " + refusal.cause;
  return RefusedJob{object, missing, std::move(message)};
}

std::optional<Ending> endInStatus(const StoredObject& object) {
  using enum Ending::Result;
  const Value& value = object.value();
  if (object.kind == &workloadKind()) {
    const Value& finished = dialect::conditionOf(value, dialect::kueue::kFinished);
    if (finished["status"].text() != "True") return std::nullopt;
    const std::string_view reason = finished["reason"].text();
    if (reason == "Succeeded") return Ending{Succeeded};
    return reason == "Failed" ? Ending{Failed} : Ending{Other, fmt::format("its Workload finished as {}", reason)};
  }
  if (object.kind->job == nullptr) return std::nullopt;
  const std::optional<dialect::JobEnd> end = dialect::certainEndOf(*object.kind->job, value);
  if (!end) return std::nullopt;
  if (end->succeeded) return Ending{Succeeded};
  // A JobSet's message names the Job that failed. Other kinds' can quote a log, so a snapshot lacks them.
  return Ending{Failed, object.kind->name == "JobSet" ? end->message : end->reason};
}

std::optional<Ending> endOfStandIn(const Workload& workload) {
  constexpr std::string_view kFailed = "it failed: ";
  const std::string& outcome = workload.outcome();
  if (outcome.empty()) return std::nullopt;
  if (outcome.starts_with(kFailed)) return Ending{Ending::Result::Failed, outcome.substr(kFailed.size())};
  if (outcome == "it has completed") return Ending{Ending::Result::Succeeded};
  return Ending{Ending::Result::Other, outcome};
}

}  // namespace

const control::Kind& workloadKind() {
  static const control::Kind& kind = *control::findKind(dialect::kueue::kApiVersion, "Workload");
  return kind;
}

std::vector<const StoredObject*> withOwners(const Store& store, const StoredObject& object) {
  std::vector<const StoredObject*> chain{&object};
  for (size_t next = 0; next < chain.size(); ++next) {
    for (const Value& reference : chain[next]->value()["metadata"]["ownerReferences"].items()) {
      const StoredObject* owner = findOwner(store, object.namespaceName.view(), reference);
      if (owner != nullptr && std::ranges::count(chain, owner) == 0) chain.push_back(owner);
    }
  }
  return chain;
}

control::ObjectRef jobOfWorkload(const StoredObject& workload) {
  const auto owners = workload.value()["metadata"]["ownerReferences"].items();
  if (owners.size() != 1) return {};
  return {control::findKind(owners[0]["apiVersion"].text(), owners[0]["kind"].text()), workload.namespaceName,
          std::string(owners[0]["name"].text())};
}

Time inLineSince(const Store& store, const Value& workload) {
  const auto timeAt = [](const Value& stamp) { return parseTimestamp(stamp.text()).value_or(0); };
  const Value& metadata = workload["metadata"];
  Time since = timeAt(metadata["creationTimestamp"]);
  for (const Value& reference : metadata["ownerReferences"].items()) {
    if (const StoredObject* job = findOwner(store, metadata["namespace"].text(), reference))
      since = std::min(since, timeAt(job->value()["metadata"]["creationTimestamp"]));
  }
  return std::max(since, dialect::kueue::backInLineAt(workload));
}

std::vector<const SimPod*> podsBeneath(Simulation& simulation, const control::Kind& kind, const Symbol& namespaceName,
                                       std::string_view name) {
  std::vector<const SimPod*> pods;
  for (const std::string& podName : simulation.controller().podsOf(kind, namespaceName, name)) {
    if (const SimPod* pod = simulation.cluster().find(namespaceName, podName)) pods.push_back(pod);
  }
  std::ranges::sort(pods, {}, [](const SimPod* pod) { return std::pair(pod->pod.created, pod->serial); });
  return pods;
}

std::optional<int64_t> missingPods(Simulation& simulation, const StoredObject& object) try {
  int64_t active = 0;
  int64_t succeeded = 0;
  for (const SimPod* pod : podsBeneath(simulation, *object.kind, object.namespaceName, object.name)) {
    if (pod->live() && !pod->pod.terminating()) ++active;
    if (pod->pod.phase == dialect::PodPhase::Succeeded) ++succeeded;
  }
  const std::optional<int64_t> wanted = wantedPods(object, succeeded);
  if (!wanted) return std::nullopt;
  return std::max<int64_t>(0, *wanted - active);
} catch (const InputError&) {
  // It is a cluster's object, and the loader has warned of it.
  return std::nullopt;
}

std::optional<control::UnacceptedGroup> unacceptedGroup(Simulation& simulation, const StoredObject& object) {
  auto group = simulation.controller().unacceptedGroup(*object.kind, object.namespaceName, object.name);
  if (!group) return std::nullopt;
  // A group that was accepted once stays so.
  const Value& phase = object.value()["status"]["phase"];
  return phase.isNull() || phase == "Pending" ? group : std::nullopt;
}

std::vector<RefusedJob> refusedJobs(Simulation& simulation) {
  std::vector<RefusedJob> jobs;
  for (const Refusal& refusal : simulation.observations().refusals()) {
    if (std::optional<RefusedJob> job = stillRefused(simulation, refusal)) jobs.push_back(std::move(*job));
  }
  return jobs;
}

std::optional<Ending> endOfJob(Simulation& simulation, const control::ObjectRef& job) {
  const StoredObject* object = simulation.store().find(*job.kind, job.namespaceName.view(), job.name);
  if (object != nullptr) {
    if (std::optional<Ending> end = endInStatus(*object)) return end;
  }
  if (const Workload* workload = simulation.findWorkload(objectKey(job.kind->name, job.namespaceName.view(), job.name)))
    return endOfStandIn(*workload);
  if (object == nullptr && job.kind->name == "JobSet")
    return Ending{Ending::Result::Other, "it was deleted after ttlSecondsAfterFinished"};
  if (object != nullptr && job.kind->role == control::Role::Owner && object->deleting())
    return Ending{Ending::Result::Other, "it is being deleted"};
  return std::nullopt;
}

bool isSuspended(const StoredObject& object) {
  const dialect::JobKind* kind = object.kind->job;
  return kind != nullptr && kind->canQueue() && dialect::valueAt(object.value(), kind->suspend) == Value(true);
}

}  // namespace muster::sim
