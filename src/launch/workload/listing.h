#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kube/client.h"

namespace muster::launch {

// A line of `workload list`: a Workload of muster's or Kueue's, or a JobSet that has none.
struct WorkloadRow {
  std::string space;
  // The job's name, kind and UID.
  std::string name;
  std::string kind;
  std::string uid;
  std::string queue;
  std::string created;
  std::string priority;
  // Pods with accelerators; all pods, if none has one.
  int64_t needed = 0;
  std::optional<int64_t> running;
  std::optional<int64_t> done;
  // Pending, QuotaReserved, Admitted, Evicted, Stopped or Finished. Without a queue, Started in place of Admitted.
  std::string status;
  // What --filter-by-status goes by: QUEUED, RUNNING, STOPPED, FAILED or SUCCESSFUL.
  std::string state;
  std::string message;
  std::string changed;
};

struct WorkloadFilter {
  // A state, FINISHED or EVERYTHING.
  std::string status = "EVERYTHING";
  // Found anywhere in the name.
  std::string pattern;
};

// Of either API version.
WorkloadRow rowOfWorkload(const manifest::Value& workload);
WorkloadRow rowOfJobSet(const manifest::Value& jobSet);

// Oldest first. Without a namespace, of all.
std::vector<WorkloadRow> listWorkloads(kube::Client& client, const std::string& space);
// Both throw InputError for a bad pattern.
void checkFilter(const WorkloadFilter& filter);
std::vector<WorkloadRow> filtered(std::vector<WorkloadRow> rows, const WorkloadFilter& filter);

std::string workloadTable(const std::vector<WorkloadRow>& rows, bool withNamespace);
manifest::Value workloadsValue(const std::vector<WorkloadRow>& rows);

}  // namespace muster::launch
