#include "launch/workload/listing.h"

#include <re2/re2.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "dialect/core/fields.h"
#include "dialect/jobs/job.h"
#include "dialect/jobset/job_set.h"
#include "dialect/kueue/names.h"
#include "launch/cloud/objects.h"
#include "report/table.h"
#include "sim/snapshot.h"

namespace muster::launch {
namespace {

using manifest::Value;

WorkloadRow rowNamedAfter(const Value& object) {
  const Value& metadata = object["metadata"];
  return {.space = std::string(metadata["namespace"].text()),
          .name = objectName(object),
          .kind = std::string(object["kind"].text()),
          .uid = std::string(metadata["uid"].text()),
          .created = std::string(metadata["creationTimestamp"].text())};
}

void setStatus(WorkloadRow& row, std::string_view status, std::string_view state, const Value& condition,
               std::string_view otherwise = "") {
  row.status = status;
  row.state = state;
  row.message = condition["message"].text(otherwise);
  row.changed = condition["lastTransitionTime"].text(row.created);
}

bool usesAccelerators(const Value& pod) {
  return std::ranges::any_of(pod["spec"]["containers"].items(), [](const Value& container) {
    const Value& resources = container["resources"];
    const auto isChip = [](const manifest::Member& amount) {
      return amount.key.ends_with("/tpu") || amount.key.ends_with("/gpu");
    };
    return std::ranges::any_of(resources["limits"].members(), isChip) ||
           std::ranges::any_of(resources["requests"].members(), isChip);
  });
}

// The pod sets that the VM columns are about, with their sizes.
class CountedSets {
 public:
  void add(std::string_view name, const Value& pod, int64_t count) {
    all_[std::string(name)] = count;
    if (usesAccelerators(pod)) accelerated_[std::string(name)] = count;
  }

  int64_t total() const {
    int64_t sum = 0;
    for (const auto& [name, count] : chosen()) sum += count;
    return sum;
  }

  // Over a list of {name, count}, where a missing count is the set's own.
  std::optional<int64_t> sumOf(const Value& entries) const {
    if (entries.items().empty()) return std::nullopt;
    int64_t sum = 0;
    for (const Value& entry : entries.items()) {
      const auto set = chosen().find(std::string(entry["name"].text("main")));
      if (set != chosen().end()) sum += entry["count"].integer(set->second);
    }
    return sum;
  }

 private:
  const std::map<std::string, int64_t>& chosen() const { return accelerated_.empty() ? all_ : accelerated_; }

  std::map<std::string, int64_t> all_;
  std::map<std::string, int64_t> accelerated_;
};

void appendReason(WorkloadRow& row, std::string_view reason) {
  if (!reason.empty() && !row.message.contains(reason))
    row.message += fmt::format("{}{}", row.message.empty() ? "" : "; ", reason);
}

// By what holds now, not by the newest condition, which may be false or beside the point.
void readWorkloadStatus(WorkloadRow& row, const Value& workload) {
  const Value& status = workload["status"];
  const Value& reservation = dialect::findCondition(status["conditions"], "QuotaReserved");
  const Value& finished = trueCondition(workload, "Finished");
  const Value& evicted = trueCondition(workload, "Evicted");
  const Value& admitted = trueCondition(workload, "Admitted");
  if (!finished.isNull()) {
    // Early versions of Kueue give one reason for both ends.
    const std::string_view reason = finished["reason"].text();
    const bool succeeded =
        reason == "Succeeded" || (reason == "JobFinished" && !finished["message"].text().contains("failed"));
    setStatus(row, "Finished", succeeded ? "SUCCESSFUL" : "FAILED", finished);
    if (succeeded) row.done = row.running = row.running.value_or(row.needed);
  } else if (!workload["spec"]["active"].boolean(true)) {
    setStatus(row, "Stopped", "STOPPED", evicted, "it waits to be resumed");
  } else if (!evicted.isNull()) {
    setStatus(row, "Evicted", status["admission"].isNull() ? "QUEUED" : "RUNNING", evicted);
    if (status["admission"].isNull()) appendReason(row, reservation["message"].text());
  } else if (!admitted.isNull()) {
    setStatus(row, "Admitted", "RUNNING", admitted);
  } else if (reservation["status"].text() == "True") {
    setStatus(row, "QuotaReserved", "QUEUED", reservation);
    row.running.reset();
    for (const Value& check : status["admissionChecks"].items()) {
      if (check["state"].text() == "Ready") continue;
      const std::string_view detail = check["message"].text();
      appendReason(row, fmt::format("check {} is {}{}{}", check["name"].text(), check["state"].text(),
                                    detail.empty() ? "" : ": ", detail));
    }
  } else {
    setStatus(row, "Pending", "QUEUED", reservation, "it has not been considered yet");
  }
}

// An admitted workload may still wait: for nodes, or for an image.
void explainPendingPods(kube::Client& client, const std::string& space, std::vector<WorkloadRow>& rows) {
  if (std::ranges::count(rows, "RUNNING", &WorkloadRow::state) == 0) return;
  const std::string path = kube::withQuery(
      kube::withQuery(kube::resources::pods().path(space), "labelSelector", dialect::jobset::kNameLabel),
      "fieldSelector", "status.phase=Pending");
  std::map<std::pair<std::string, std::string>, std::pair<int, std::string>> waiting;
  for (const Value& pod : listIfAllowed(client, path).value_or(std::vector<Value>())) {
    const Value& metadata = pod["metadata"];
    auto& [count, reason] = waiting[{std::string(metadata["namespace"].text()),
                                     std::string(metadata["labels"][dialect::jobset::kNameLabel].text())}];
    ++count;
    if (reason.empty()) reason = dialect::conditionOf(pod, "PodScheduled")["message"].text();
    for (const std::string_view list : {"initContainerStatuses", "containerStatuses"}) {
      for (const Value& container : pod["status"][list].items()) {
        const Value& state = container["state"]["waiting"];
        if (reason.empty()) reason = state["message"].text(state["reason"].text());
      }
    }
  }
  for (WorkloadRow& row : rows) {
    const auto found = waiting.find({row.space, row.name});
    if (found == waiting.end() || row.state != "RUNNING" || row.kind != "JobSet") continue;
    const auto& [count, reason] = found->second;
    appendReason(row, fmt::format("{} pending{}{}", counted(count, "pod"), reason.empty() ? "" : ": ", reason));
  }
}

// An event outlasts its cause, so it counts only while the Job lacks pods.
void explainRefusedPods(kube::Client& client, const std::string& space, std::vector<WorkloadRow>& rows) {
  if (std::ranges::count(rows, "RUNNING", &WorkloadRow::state) == 0) return;
  for (const Value& event : sim::listRefusals(client, space)) {
    const Value& about = event["involvedObject"];
    if (about["apiVersion"].text() != "batch/v1" || about["kind"].text() != "Job") continue;
    const kube::Response response = client.call(kube::Request::get(
        kube::Resource{"batch/v1", "Job", "jobs"}.path(about["namespace"].text(), about["name"].text())));
    if (!response.ok()) continue;
    const Value job = response.value();
    const int64_t made = job["status"]["active"].integer() + job["status"]["succeeded"].integer();
    if (job["metadata"]["uid"] != about["uid"] || made >= dialect::jobWidth(job["spec"])) continue;
    const Symbol owner = dialect::decodeController(job["metadata"]).uid;
    const std::string_view cause = event["message"].text();
    for (WorkloadRow& row : rows) {
      if (row.state != "RUNNING" || (row.uid != about["uid"].text() && row.uid != owner.view())) continue;
      appendReason(row, fmt::format("the API server refuses its pods{}{}", cause.empty() ? "" : ": ", cause));
    }
  }
}

}  // namespace

WorkloadRow rowOfWorkload(const Value& workload) {
  WorkloadRow row = rowNamedAfter(workload);
  for (const Value& owner : workload["metadata"]["ownerReferences"].items()) {
    if (!owner["controller"].boolean() && row.kind != "Workload") continue;
    row.name = owner["name"].text();
    row.kind = owner["kind"].text();
    row.uid = owner["uid"].text();
  }
  const Value& spec = workload["spec"];
  row.queue = spec["queueName"].text();
  row.priority = spec["priorityClassRef"]["name"].text(spec["priorityClassName"].text());
  CountedSets sets;
  for (const Value& set : spec["podSets"].items()) {
    sets.add(set["name"].text("main"), set["template"], set["count"].integer(1));
    if (row.priority.empty()) row.priority = set["template"]["spec"]["priorityClassName"].text();
  }
  row.needed = sets.total();
  row.running = sets.sumOf(workload["status"]["admission"]["podSetAssignments"]);
  row.done = sets.sumOf(workload["status"]["reclaimablePods"]);
  readWorkloadStatus(row, workload);
  return row;
}

WorkloadRow rowOfJobSet(const Value& jobSet) {
  WorkloadRow row = rowNamedAfter(jobSet);
  row.queue = jobSet["metadata"]["labels"][dialect::kueue::kQueueLabel].text();
  CountedSets sets;
  for (const Value& job : jobSet["spec"]["replicatedJobs"].items()) {
    const Value& spec = job["template"]["spec"];
    sets.add(job["name"].text(), spec["template"], job["replicas"].integer(1) * spec["parallelism"].integer(1));
    if (row.priority.empty()) row.priority = spec["template"]["spec"]["priorityClassName"].text();
  }
  row.needed = sets.total();
  const Value& suspension = dialect::conditionOf(jobSet, "Suspended");
  if (const Value& completed = trueCondition(jobSet, "Completed"); !completed.isNull()) {
    setStatus(row, "Finished", "SUCCESSFUL", completed);
    row.done = row.running = row.needed;
  } else if (const Value& failed = trueCondition(jobSet, "Failed"); !failed.isNull()) {
    setStatus(row, "Finished", "FAILED", failed);
  } else if (!jobSet["spec"]["suspend"].boolean()) {
    setStatus(row, "Started", "RUNNING", {}, "it is in no queue");
    row.running = row.needed;
  } else if (row.queue.empty()) {
    setStatus(row, "Stopped", "STOPPED", suspension, "it waits to be resumed");
  } else {
    setStatus(row, "Pending", "QUEUED", {}, "no Workload has been made for it yet; is muster or Kueue running?");
  }
  return row;
}

std::vector<WorkloadRow> listWorkloads(kube::Client& client, const std::string& space) {
  std::vector<WorkloadRow> rows;
  const auto readEach = [](const std::vector<Value>& objects, const std::function<void(const Value&)>& read) {
    for (const Value& object : objects) {
      try {
        read(object);
      } catch (const InputError& error) {
        tell(fmt::format("warning: {} {}: {}", object["kind"].text(), objectName(object), error.what()));
      }
    }
  };
  std::map<std::string, size_t> rowOfJob;
  readEach(listKueue(client, "Workload", space), [&](const Value& workload) {
    rows.push_back(rowOfWorkload(workload));
    rowOfJob[rows.back().uid] = rows.size() - 1;
  });
  readEach(listServed(client, jobSets().path(space)), [&](const Value& jobSet) {
    WorkloadRow row = rowOfJobSet(jobSet);
    const auto queued = rowOfJob.find(row.uid);
    if (queued == rowOfJob.end()) {
      rows.push_back(std::move(row));
    } else if (row.status == "Finished" && rows[queued->second].status != "Finished") {
      // Its Workload hears of the end a moment later.
      rows[queued->second] = std::move(row);
    }
  });
  explainPendingPods(client, space, rows);
  explainRefusedPods(client, space, rows);
  std::ranges::sort(rows, {}, [](const WorkloadRow& row) { return std::tie(row.created, row.space, row.name); });
  return rows;
}

void checkFilter(const WorkloadFilter& filter) {
  const RE2 pattern(filter.pattern, RE2::Quiet);
  if (!pattern.ok()) refuse("--filter-by-job is not a regular expression: {}", pattern.error());
}

std::vector<WorkloadRow> filtered(std::vector<WorkloadRow> rows, const WorkloadFilter& filter) {
  checkFilter(filter);
  const RE2 pattern(filter.pattern);
  std::erase_if(rows, [&](const WorkloadRow& row) {
    const bool inState = filter.status == "EVERYTHING" || filter.status == row.state ||
                         (filter.status == "FINISHED" && row.status == "Finished");
    return !inState || !RE2::PartialMatch(row.name, pattern);
  });
  return rows;
}

std::string workloadTable(const std::vector<WorkloadRow>& rows, bool withNamespace) {
  const auto line = [&](const std::string& space, std::vector<std::string> cells) {
    if (withNamespace) cells.insert(cells.begin(), space);
    std::ranges::replace(cells, std::string(), std::string("<none>"));
    return cells;
  };
  const auto number = [](std::optional<int64_t> count) { return count ? std::to_string(*count) : ""; };
  report::Table table(
      line("Namespace", {"Jobset Name", "Created Time", "Priority", "TPU/GPU VMs Needed", "TPU/GPU VMs Running/Ran",
                         "TPU/GPU VMs Done", "Status", "Status Message", "Status Time"}));
  for (const WorkloadRow& row : rows) {
    table.add(line(row.space, {row.name, row.created, row.priority, number(row.needed), number(row.running),
                               number(row.done), row.status, row.message, row.changed}));
  }
  return table.render();
}

Value workloadsValue(const std::vector<WorkloadRow>& rows) {
  Value list = Value::array();
  for (const WorkloadRow& row : rows) {
    list.push(Value::object({{"namespace", row.space},
                             {"name", row.name},
                             {"kind", row.kind},
                             {"queue", row.queue},
                             {"created", row.created},
                             {"priority", row.priority},
                             {"needed", row.needed},
                             {"running", row.running.value_or(0)},
                             {"done", row.done.value_or(0)},
                             {"status", row.status},
                             {"state", row.state},
                             {"message", row.message},
                             {"changed", row.changed}}));
  }
  return Value::object({{"workloads", list}});
}

}  // namespace muster::launch
