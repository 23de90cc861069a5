#include <algorithm>

#include "base/error.h"
#include "cli/cluster_target.h"
#include "cli/workload_create.h"
#include "cli/workload_ranks.h"
#include "launch/cloud/objects.h"
#include "launch/workload/lifecycle.h"
#include "manifest/json.h"

namespace muster::cli {
namespace {

struct WorkloadFlags {
  TargetFlags target;
  std::string space;
  std::string name;
  launch::WorkloadFilter filter;
  bool allNamespaces = false;
  int timeout = -1;
  std::string output = "table";

  void addTo(Command& command) {
    command.option("-n,--namespace", space, "Instead of the context's").valueName("NAME");
    target.addTo(command);
  }

  // Returns the flag of the pattern.
  Flag addFilters(Command& command) {
    command.option("--filter-by-status", filter.status, "Only workloads in this state")
        .oneOf({"EVERYTHING", "QUEUED", "RUNNING", "STOPPED", "FINISHED", "FAILED", "SUCCESSFUL"})
        .valueName("STATE");
    return command.option("--filter-by-job", filter.pattern, "Only workloads with this somewhere in their name")
        .valueName("REGEX");
  }
};

// An unset shell variable must not turn one workload into all of them.
void refuseIfBlank(const Flag& flag, const std::string& value, std::string_view name) {
  if (flag.given() && value.empty()) refuse("{} is empty", name);
}

int printWorkloads(const WorkloadFlags& flags) {
  launch::checkFilter(flags.filter);
  if (flags.name.empty() && flags.timeout >= 0)
    launch::tell("note: --timeout has no effect without --wait-for-job-completion");
  if (!flags.name.empty() && flags.allNamespaces) refuse("--wait-for-job-completion needs one namespace, not -A");
  launch::Session session(flags.target.resolved());
  kube::Client* client = launch::readerOf(session, "workloads,jobsets");
  if (client == nullptr) return 0;
  const std::string space = flags.allNamespaces ? "" : launch::namespaceOf(session, flags.space);
  const Duration timeout = flags.timeout < 0 ? 7 * 24 * kHour : flags.timeout * kSecond;
  const launch::Ending ending =
      flags.name.empty() ? launch::Ending::Completed : launch::awaitWorkload(*client, space, flags.name, timeout);
  std::vector<launch::WorkloadRow> rows = launch::filtered(launch::listWorkloads(*client, space), flags.filter);
  if (!flags.name.empty()) std::erase_if(rows, [&](const launch::WorkloadRow& row) { return row.name != flags.name; });
  fmt::print("{}", flags.output == "json" ? manifest::toPrettyJson(launch::workloadsValue(rows))
                                          : launch::workloadTable(rows, flags.allNamespaces));
  return static_cast<int>(ending);
}

void addWorkloadList(Command workload) {
  auto flags = std::make_shared<WorkloadFlags>();
  Command command = workload.subcommand("list", "Show the workloads, and why each waits");
  flags->addFilters(command);
  const Flag wait = command
                        .option("--wait-for-job-completion", flags->name,
                                "Wait for it: exit 0 if it completes, 125 if it fails, 124 on timeout")
                        .valueName("NAME");
  command.option("--timeout", flags->timeout, "How long to wait; -1 is a week").valueName("SECONDS");
  command.toggle("-A,--all-namespaces", flags->allNamespaces, "Of every namespace");
  command.option("-o,--output", flags->output, "The form of the result").oneOf({"table", "json"}).valueName("FORMAT");
  flags->addTo(command);
  command.run([flags, wait] {
    refuseIfBlank(wait, flags->name, "--wait-for-job-completion");
    return printWorkloads(*flags);
  });
}

void addWorkloadDelete(Command workload) {
  auto flags = std::make_shared<WorkloadFlags>();
  Command command = workload.subcommand("delete", "Delete a workload, or all that match the filters");
  const Flag name =
      command.option("NAME,--workload", flags->name, "The one to delete, without asking").valueName("NAME");
  const Flag pattern = flags->addFilters(command);
  flags->target.addForce(command);
  flags->addTo(command);
  command.run([flags, name, pattern] {
    refuseIfBlank(pattern, flags->filter.pattern, "--filter-by-job");
    refuseIfBlank(name, flags->name, "the workload's name");
    launch::Session session(flags->target.resolved());
    launch::deleteWorkloads(session, launch::namespaceOf(session, flags->space), flags->name, flags->filter);
    return 0;
  });
}

void addWorkloadSwitch(Command command, bool stopped) {
  auto flags = std::make_shared<WorkloadFlags>();
  command.option("NAME,--workload", flags->name, "The workload").required().valueName("NAME");
  flags->addTo(command);
  command.run([flags, stopped] {
    launch::Session session(flags->target.resolved());
    launch::setWorkloadStopped(session, launch::namespaceOf(session, flags->space), flags->name, stopped);
    return 0;
  });
}

void addWorkloadCommands(Command root) {
  Command workload = root.subcommand("workload", "Launch jobs without writing YAML, and reach their pods by rank");
  addCreateCommands(workload);
  addWorkloadList(workload);
  addWorkloadDelete(workload);
  addWorkloadSwitch(workload.subcommand("stop", "End a workload's pods and free its quota, until it is resumed"), true);
  addWorkloadSwitch(workload.subcommand("resume", "Put a stopped workload back in its queue"), false);
  addRankCommands(workload);
}

const Registration kWorkloadCommands(81, addWorkloadCommands);

}  // namespace
}  // namespace muster::cli
