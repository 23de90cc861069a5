#include "launch/workload/lifecycle.h"

#include <algorithm>
#include <functional>

#include "base/error.h"
#include "base/text.h"
#include "dialect/jobs/job.h"
#include "dialect/kueue/names.h"
#include "launch/cloud/names.h"
#include "launch/cloud/objects.h"
#include "launch/cloud/plan.h"
#include "launch/jobs/job_watch.h"
#include "manifest/json.h"
#include "report/table.h"

namespace muster::launch {
namespace {

using manifest::Value;

[[noreturn]] void failForNoWorkload(const std::string& space, const std::string& name) {
  fail("there is no workload {} in namespace {}; `muster workload list` shows them", report::printable(name), space);
}

Value requireJobSet(kube::Client& client, const std::string& space, const std::string& name) {
  std::optional<Value> jobSet = name.empty() ? std::nullopt : client.find(jobSets().path(space, name));
  if (!jobSet) failForNoWorkload(space, name);
  return std::move(*jobSet);
}

// By UID, so that a workload made again under the same name while the question was open is spared.
Step deletion(Session& session, const Value& jobSet) {
  kube::Resource kind = jobSets();
  const Value* target = &jobSet["metadata"];
  // An xpk of 0.10 makes a PathwaysJob, which would make its JobSet again.
  for (const Value& owner : jobSet["metadata"]["ownerReferences"].items()) {
    if (owner["kind"].text() != "PathwaysJob") continue;
    kind = {std::string(owner["apiVersion"].text()), "PathwaysJob", "pathwaysjobs"};
    target = &owner;
  }
  const std::string space(jobSet["metadata"]["namespace"].text());
  const std::string name((*target)["name"].text());
  const Value options = Value::object(
      {{"propagationPolicy", "Background"}, {"preconditions", Value::object({{"uid", (*target)["uid"]}})}});
  return {.title = "Delete workload " + name,
          .action =
              [&session, options, name, path = kind.path(space, name)] {
                session.client().remove(path, options);
                fmt::print("workload {} deleted\n", name);
              },
          .equivalent = {"kubectl", "delete", lowerCase(kind.kind), name, "--namespace=" + space}};
}

Value assumedJobSet(const std::string& space, const std::string& name) {
  checkName("workload", name, 63);
  return Value::object({{"metadata", Value::object({{"name", name}, {"namespace", space}})}});
}

// The controller makes it a moment after the job.
std::vector<Value> awaitQueuedWorkloads(kube::Client& client, const FoundJob& job) {
  for (const Time deadline = steadyClock() + 15 * kSecond; steadyClock() < deadline; client.loop().runFor(200)) {
    std::vector<Value> workloads = listWorkloadsOf(client, job);
    std::erase_if(workloads, [](const Value& workload) { return !trueCondition(workload, "Finished").isNull(); });
    if (!workloads.empty()) return workloads;
  }
  fail("no Workload has been made for {}; is muster or Kueue running?", job.name());
}

// `workload list` names a Workload after its owner, which may be a service's pod or of a kind that muster does not
// know.
std::vector<Value> workloadsListedAs(kube::Client& client, const std::string& space, const std::string& reference) {
  std::vector<Value> workloads = listKueue(client, "Workload", space);
  std::erase_if(workloads, [&](const Value& workload) {
    const WorkloadRow row = rowOfWorkload(workload);
    return row.status == "Finished" || (row.name != reference && lowerCase(row.kind) + "/" + row.name != reference);
  });
  return workloads;
}

// A queue's controller owns a job's `suspend`, and would undo a change to it. So in a queue these are its Workloads.
std::vector<FoundJob> objectsThatStop(kube::Client& client, const std::string& space, const std::string& reference) {
  JobSearch search = searchJobs(client, space, reference);
  // A JobSet of that name is what `workload create` made.
  const auto isJobSet = [](const FoundJob& job) { return job.resource.kind == "JobSet"; };
  if (std::ranges::any_of(search.jobs, isJobSet)) std::erase_if(search.jobs, std::not_fn(isJobSet));
  const std::optional<kube::Resource> resource = kueueResource(client, "Workload");
  std::vector<Value> workloads;
  if (!search.jobs.empty()) {
    const FoundJob job = onlyJobOf(client, search, space, reference);
    if (endingOf(job)) fail("workload {} has finished", reference);
    if (dialect::findQueueableKind(job.resource.apiVersion, job.resource.kind) != nullptr) {
      if (!resource || job.object["metadata"]["labels"][dialect::kueue::kQueueLabel].isNull()) return {job};
      workloads = awaitQueuedWorkloads(client, job);
    }
  }
  if (workloads.empty()) workloads = workloadsListedAs(client, space, reference);
  if (workloads.empty()) failForNoWorkload(space, reference);
  std::vector<FoundJob> objects;
  objects.reserve(workloads.size());
  for (Value& workload : workloads) objects.push_back({*resource, std::move(workload)});
  return objects;
}

}  // namespace

void deleteWorkloads(Session& session, const std::string& space, const std::string& name,
                     const WorkloadFilter& filter) {
  checkFilter(filter);
  Plan plan(session);
  kube::Client* client = name.empty() ? readerOf(session, "workloads,jobsets") : session.reader();
  const bool filters = filter.status != "EVERYTHING" || !filter.pattern.empty();
  if (!name.empty()) {
    Step step = deletion(session, client == nullptr ? assumedJobSet(space, name) : requireJobSet(*client, space, name));
    if (client == nullptr || !filters ||
        std::ranges::count(filtered(listWorkloads(*client, space), filter), name, &WorkloadRow::name) > 0)
      plan.add(std::move(step));
  } else if (client != nullptr) {
    const std::vector<Value> sets = listServed(*client, jobSets().path(space));
    for (const WorkloadRow& row : filtered(listWorkloads(*client, space), filter)) {
      if (row.kind != "JobSet")
        tell(fmt::format("note: leaving {} {} alone, since it is no JobSet", row.kind, row.name));
      const auto set =
          std::ranges::find(sets, row.uid, [](const Value& object) { return object["metadata"]["uid"].text(); });
      if (set == sets.end()) continue;
      Step step = deletion(session, *set);
      step.destroys = fmt::format("workload {} ({})", row.name, lowerCase(row.state));
      plan.add(std::move(step));
    }
  }
  if (plan.empty() && client != nullptr) tell("No workload matches.");
  plan.carryOut();
}

void setWorkloadStopped(Session& session, const std::string& space, const std::string& name, bool stopped) {
  kube::Client* client = session.reader();
  if (client == nullptr) checkName("workload", name, 63);
  const FoundJob assumed{{std::string(dialect::kueue::kApiVersion), "Workload", "workloads"},
                         Value::object({{"metadata", Value::object({{"name", "jobset-" + name + "-HASH"}})}})};
  Plan plan(session);
  for (const FoundJob& target : client == nullptr ? std::vector{assumed} : objectsThatStop(*client, space, name)) {
    const dialect::JobKind* kind = dialect::findJobKind(target.resource.apiVersion, target.resource.kind);
    Value patch;
    dialect::editAt(patch, kind == nullptr ? "spec.active" : kind->suspend) = kind == nullptr ? !stopped : stopped;
    plan.add({.title = fmt::format("{} workload {}", stopped ? "Stop" : "Resume", name),
              .action = [=] { client->call(kube::Request::patch(target.path(), patch)).check(); },
              .equivalent = {"kubectl", "patch", lowerCase(target.resource.kind), target.name(), "--namespace=" + space,
                             "--type=merge", "--patch=" + manifest::toJson(patch)}});
  }
  plan.carryOut();
  if (!session.dryRun()) fmt::print("workload {} {}\n", name, stopped ? "stopped" : "resumed");
}

Ending awaitWorkload(kube::Client& client, const std::string& space, const std::string& name, Duration timeout) {
  JobWatch watch(client, {jobSets(), requireJobSet(client, space, name)});
  client.loop().runUntil([&] { return watch.ending().has_value(); }, timeout);
  const std::optional<JobEnding>& ending = watch.ending();
  if (ending && ending->how == JobEnding::How::Succeeded) return Ending::Completed;
  tell(fmt::format("workload {} {}", name,
                   ending ? ending->phrase : "has not finished after " + formatDuration(timeout)));
  return ending ? Ending::Failed : Ending::TimedOut;
}

}  // namespace muster::launch
