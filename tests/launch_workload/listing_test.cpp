#include "launch/workload/listing.h"

#include <gtest/gtest.h>

#include "launch/inspect/queue_usage.h"
#include "manifest/json.h"
#include "manifest/yaml.h"
#include "support/failures.h"

namespace muster::test {
namespace {

using launch::WorkloadRow;
using manifest::parseYaml;
using manifest::Value;

constexpr std::string_view kAdmission =
    "admission: {podSetAssignments: [{name: head, count: 1}, {name: worker, count: 8}]}";

WorkloadRow rowWith(const std::string& status, std::string_view spec = "{}") {
  Value workload = parseYaml(R"(
kind: Workload
metadata: {name: jobset-train-1a2b3, ownerReferences: [{kind: JobSet, name: train, uid: u, controller: true}]}
spec:
  priorityClassRef: {name: high}
  podSets:
  - {name: head, count: 1, template: {spec: {containers: [{resources: {limits: {cpu: "8"}}}]}}}
  - {name: worker, count: 8, template: {spec: {containers: [{resources: {limits: {google.com/tpu: "4"}}}]}}}
status: {)" + status + "}");
  manifest::applyMergePatch(workload.at("spec"), parseYaml(spec));
  return launch::rowOfWorkload(workload);
}

std::string summaryOf(const WorkloadRow& row) { return row.status + " " + row.state + ": " + row.message; }

TEST(WorkloadRows, ANewerConditionDoesNotHideThatItRuns) {
  const WorkloadRow row =
      rowWith(std::string(kAdmission) + R"(, reclaimablePods: [{name: worker, count: 4}], conditions: [
    {type: Admitted, status: "True", message: in, lastTransitionTime: "2026-01-01T00:00:01Z"},
    {type: Evicted, status: "False", message: once, lastTransitionTime: "2026-01-01T00:00:01Z"},
    {type: PodsReady, status: "True", message: ready, lastTransitionTime: "2026-01-01T00:00:09Z"}])");
  EXPECT_EQ(summaryOf(row), "Admitted RUNNING: in");
  EXPECT_EQ(std::tie(row.name, row.priority, row.changed), std::make_tuple("train", "high", "2026-01-01T00:00:01Z"));
  EXPECT_EQ(std::tie(row.needed, row.running, row.done), std::make_tuple(8, 8, 4));
}

TEST(WorkloadRows, EachWaitHasItsReason) {
  const std::string noQuota = R"({type: QuotaReserved, status: "False", message: no quota})";
  const std::string evicted = R"({type: Evicted, status: "True", message: preempted})";
  EXPECT_EQ(summaryOf(rowWith("")), "Pending QUEUED: it has not been considered yet");
  EXPECT_EQ(summaryOf(rowWith("conditions: [" + noQuota + "]")), "Pending QUEUED: no quota");
  EXPECT_EQ(summaryOf(rowWith("conditions: [" + noQuota + ", " + evicted + "]")),
            "Evicted QUEUED: preempted; no quota");
  EXPECT_EQ(summaryOf(rowWith(std::string(kAdmission) + ", conditions: [" + evicted + "]")),
            "Evicted RUNNING: preempted");
  EXPECT_EQ(summaryOf(rowWith("", "active: false")), "Stopped STOPPED: it waits to be resumed");
  const WorkloadRow checked =
      rowWith(std::string(kAdmission) + R"(, conditions: [{type: QuotaReserved, status: "True", message: held}],
    admissionChecks: [{name: other, state: Ready}, {name: dws-prov, state: Pending, message: ETA 2h}])");
  EXPECT_EQ(summaryOf(checked), "QuotaReserved QUEUED: held; check dws-prov is Pending: ETA 2h");
  EXPECT_FALSE(checked.running);
}

TEST(WorkloadRows, SuccessGoesByTheReasonNotByTheWords) {
  const auto ended = [](const std::string& fields) {
    return rowWith("conditions: [{type: Finished, status: 'True', " + fields + "}]").state;
  };
  EXPECT_EQ(ended("reason: Succeeded, message: jobset completed successfully"), "SUCCESSFUL");
  EXPECT_EQ(ended("reason: Failed, message: finished badly"), "FAILED");
  EXPECT_EQ(ended("reason: FailedToStart"), "FAILED");
}

TEST(WorkloadRows, TheOlderApiAndCpuJobsReadAlike) {
  const WorkloadRow row = rowWith("", "{priorityClassRef: null, priorityClassName: low, podSets: [{count: 3}]}");
  EXPECT_EQ(std::tie(row.priority, row.needed), std::make_tuple("low", 3));
}

TEST(WorkloadRows, FiltersGoByStateAndAnywhereInTheName) {
  const std::vector<WorkloadRow> rows{{.name = "a-run1", .status = "Admitted", .state = "RUNNING"},
                                      {.name = "a-run2", .status = "Finished", .state = "FAILED"},
                                      {.name = "b", .status = "Finished", .state = "SUCCESSFUL"},
                                      {.name = "c", .status = "Stopped", .state = "STOPPED"}};
  const auto names = [&](const launch::WorkloadFilter& filter) {
    std::string text;
    for (const WorkloadRow& row : launch::filtered(rows, filter)) text += row.name + " ";
    return text;
  };
  EXPECT_EQ(names({"FINISHED", ""}), "a-run2 b ");
  EXPECT_EQ(names({"EVERYTHING", "run[0-9]"}), "a-run1 a-run2 ");
  EXPECT_EQ(names({"FAILED", "^a"}), "a-run2 ");
  EXPECT_EQ(names({"QUEUED", ""}), "");
}

TEST(QueueUsage, AQueueWithNoStatusStillShowsItsQuota) {
  const Value clusterQueue = parseYaml(R"(
metadata: {name: all}
spec: {resourceGroups: [{flavors: [{name: v5, resources: [{name: google.com/tpu, nominalQuota: 32}, {name: memory, nominalQuota: 2Ti}]}]}]}
status: {admittedWorkloads: 1, pendingWorkloads: 2, flavorsReservation: [{name: v5, resources: [{name: google.com/tpu, total: "16"}]}]})");
  const std::vector<Value> queues{clusterQueue, parseYaml("{metadata: {name: new}, spec: {clusterQueue: all}}"),
                                  parseYaml("{metadata: {name: lost}, spec: {clusterQueue: gone}}")};
  EXPECT_EQ(launch::queueUsageTable(launch::queueUsage(queues, {clusterQueue})),
            "QUEUE   ADMITTED_WORKLOADS   PENDING_WORKLOADS   v5:google.com/tpu   v5:memory\n"
            "all     1                    2                   16/32               0/2Ti\n"
            "new     0                    0                   0/32                0/2Ti\n"
            "lost    0                    0                   -                   -\n");
}

}  // namespace
}  // namespace muster::test
