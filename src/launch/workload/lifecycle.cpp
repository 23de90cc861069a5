#include "launch/workload/lifecycle.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "dialect/kueue/names.h"
#include "kube/watch.h"
#include "launch/cloud/names.h"
#include "launch/cloud/objects.h"
#include "launch/cloud/plan.h"
#include "manifest/json.h"
#include "report/table.h"

namespace muster::launch {
namespace {

using manifest::Value;

Value requireJobSet(kube::Client& client, const std::string& space, const std::string& name) {
  std::optional<Value> jobSet = name.empty() ? std::nullopt : client.find(jobSets().path(space, name));
  if (!jobSet)
    fail("there is no workload {} in namespace {}; `muster workload list` shows them", report::printable(name), space);
  return std::move(*jobSet);
}

std::string selectorOfWorkload(const Value& jobSet) {
  return fmt::format("{}={}", dialect::kueue::kJobUidLabel, jobSet["metadata"]["uid"].text());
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

// The controller makes it a moment after the JobSet.
Value awaitQueuedWorkload(kube::Client& client, const kube::Resource& workloads, const Value& jobSet) {
  const std::string path = kube::withQuery(workloads.path(jobSet["metadata"]["namespace"].text()), "labelSelector",
                                           selectorOfWorkload(jobSet));
  for (const Time deadline = steadyClock() + 15 * kSecond; steadyClock() < deadline; client.loop().runFor(200)) {
    for (Value& workload : client.list(path)) {
      if (trueCondition(workload, "Finished").isNull()) return std::move(workload);
    }
  }
  fail("no Workload has been made for {}; is muster or Kueue running?", objectName(jobSet));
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
  const Value jobSet = client == nullptr ? assumedJobSet(space, name) : requireJobSet(*client, space, name);
  const WorkloadRow row = rowOfJobSet(jobSet);
  if (row.status == "Finished") fail("workload {} has finished", name);

  // A queue's controller owns spec.suspend, and would undo a change to it.
  std::optional<kube::Resource> workloads =
      kube::Resource{std::string(dialect::kueue::kApiVersion), "Workload", "workloads"};
  if (client != nullptr) workloads = row.queue.empty() ? std::nullopt : kueueResource(*client, "Workload");
  const kube::Resource kind = workloads.value_or(jobSets());
  std::string target = name;
  if (workloads)
    target = client == nullptr ? "jobset-" + name + "-HASH" : objectName(awaitQueuedWorkload(*client, kind, jobSet));
  Value patch;
  patch.at("spec").at(workloads ? "active" : "suspend") = workloads ? !stopped : stopped;

  Plan plan(session);
  plan.add({.title = fmt::format("{} workload {}", stopped ? "Stop" : "Resume", name),
            .action =
                [&] {
                  client->call(kube::Request::patch(kind.path(space, target), patch)).check();
                  fmt::print("workload {} {}\n", name, stopped ? "stopped" : "resumed");
                },
            .equivalent = {"kubectl", "patch", lowerCase(kind.kind), target, "--namespace=" + space, "--type=merge",
                           "--patch=" + manifest::toJson(patch)}});
  plan.carryOut();
}

Ending awaitWorkload(kube::Client& client, const std::string& space, const std::string& name, Duration timeout) {
  const Value jobSet = requireJobSet(client, space, name);
  std::optional<Ending> ending;
  const auto end = [&](Ending how, std::string_view why) {
    if (ending) return;
    ending = how;
    if (how != Ending::Completed) tell(fmt::format("workload {} {}", name, why));
  };
  bool listed = false;
  const auto onJobSet = [&](const Value& now) {
    if (now["metadata"]["uid"] != jobSet["metadata"]["uid"]) return;
    listed = true;
    const WorkloadRow row = rowOfJobSet(now);
    if (row.status == "Finished")
      end(row.state == "SUCCESSFUL" ? Ending::Completed : Ending::Failed, "failed: " + row.message);
  };
  onJobSet(jobSet);
  const kube::Watch setWatch(client, {.resource = jobSets(), .space = space, .fieldSelector = "metadata.name=" + name},
                             {.onListStart = [&] { listed = false; },
                              .onListEnd =
                                  [&] {
                                    if (!listed) end(Ending::Failed, "was deleted");
                                  },
                              .onChanged = onJobSet,
                              .onDeleted =
                                  [&](const Value& last) {
                                    onJobSet(last);
                                    end(Ending::Failed, "was deleted");
                                  }});

  // Past its time limit, or rejected by a check, a JobSet stays suspended and never fails.
  const auto onWorkload = [&](const Value& workload) {
    const Value& eviction = trueCondition(workload, "Evicted");
    if (!workload["spec"]["active"].boolean(true) && eviction["reason"].text().starts_with("DeactivatedDueTo"))
      end(Ending::Failed, fmt::format("was stopped: {}", eviction["message"].text()));
  };
  std::optional<kube::Watch> workloadWatch;
  if (const std::optional<kube::Resource> workloads = kueueResource(client, "Workload")) {
    workloadWatch.emplace(
        client, kube::WatchOptions{.resource = *workloads, .space = space, .labelSelector = selectorOfWorkload(jobSet)},
        kube::WatchHandlers{.onChanged = onWorkload});
  }
  client.loop().runUntil([&] { return ending.has_value(); }, timeout);
  end(Ending::TimedOut, fmt::format("has not finished after {}", formatDuration(timeout)));
  return *ending;
}

}  // namespace muster::launch
