// A Workload may be evicted for work that is no Workload.
#include <algorithm>

#include "dialect/kueue/workload_status.h"
#include "stage.h"

namespace muster::test {
namespace {

// The Job "a" borrows the only CPU of the only node, and the pod "claimant" then asks for it.
void expectEvictionFor(const std::string& podMetadata, const std::string& podSpec, const std::string& reason) {
  Stage stage;
  stage.apply(flavorAndClassesText() + clusterQueueText("team", 0, "cohortName: lab") +
              clusterQueueText("idle", 1, "cohortName: lab") + R"(---
{apiVersion: v1, kind: Node, metadata: {name: n1}, status: {allocatable: {cpu: 1, pods: 10}}}
---
{apiVersion: scheduling.run.ai/v2, kind: Queue, metadata: {name: serving}, spec: {resources: {
  cpu: {quota: 1000, limit: -1}, memory: {quota: -1, limit: -1}, gpu: {quota: -1, limit: -1}}}}
)" + QueuedJobText{.name = "a", .podSpec = "schedulerName: muster"}.text());
  const auto pod = [](const std::string& metadata, const std::string& spec) {
    return fmt::format(
        "{{apiVersion: v1, kind: Pod, metadata: {{{}}}, spec: {{schedulerName: muster, "
        "containers: [{{name: main, resources: {{requests: {{cpu: 1}}}}}}], {}}}}}",
        metadata, spec);
  };
  stage.apply(pod(
      fmt::format("name: a-0, labels: {{kueue.x-k8s.io/podset: main}}, annotations: {{kueue.x-k8s.io/workload: {}}}",
                  stage.workload("a")["metadata"]["name"].text()),
      "nodeName: n1"));
  stage.apply(pod("name: claimant, " + podMetadata, podSpec));
  stage.wait(kSecond);
  EXPECT_EQ(stage.condition("a", "Preempted"), "True/" + reason);
  const std::string message = dialect::kueue::causeOf(stage.workload("a"), "Evicted").message;
  EXPECT_HAS(message, "default/claimant");
  EXPECT_FALSE(message.contains("cohort") || message.contains("workload")) << message;
  EXPECT_EQ(std::ranges::count(stage.events, "EvictedDueToPreempted"), 1);
  EXPECT_EQ(stage.running(), "");
}

TEST(OtherClaimants, AnUnqueuedPodOutranksAWorkload) { expectEvictionFor("", "priority: 1000", "Outranked"); }

TEST(OtherClaimants, AnotherDialectReclaimsFromAWorkload) {
  expectEvictionFor("labels: {kai.scheduler/queue: serving}", "", "Reclaimed");
}

}  // namespace
}  // namespace muster::test
