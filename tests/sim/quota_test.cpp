// No pod runs on quota that nobody granted.
#include "sim/run.h"
#include "support/queue_texts.h"

namespace muster::test {
namespace {

std::string gpuQueue(const std::string& localQueue, int gpus) {
  return flavorAndClassesText() +
         kueueObjectText(
             "ClusterQueue", "lab",
             fmt::format("spec: {{namespaceSelector: {{}}, resourceGroups: [{{coveredResources: [nvidia.com/gpu], "
                         "flavors: [{{name: any, resources: [{{name: nvidia.com/gpu, nominalQuota: {}}}]}}]}}]}}",
                         gpus)) +
         kueueObjectText("LocalQueue", localQueue, "spec: {clusterQueue: lab}");
}

// Another controller made it, so muster places no pods for it until one names it.
std::string bareGpuWorkload(const std::string& name, const std::string& queue, int pods, const std::string& more = "") {
  return kueueObjectText("Workload", name,
                         fmt::format("spec: {{queueName: {}, podSets: [{{name: main, count: {}, {}}}]}}, {}", queue,
                                     pods, podTemplate({}), more));
}

std::string podNaming(const std::string& name, const std::string& workloadName, Shape shape = {}) {
  shape.annotations = "kueue.x-k8s.io/workload: " + workloadName;
  return barePod(name, shape);
}

std::string podsThatNameWorkloads(const std::string& queue) {
  return gpuNode("n1", 16) + gpuQueue(queue, 2) + bareGpuWorkload("paid", queue, 2) +
         bareGpuWorkload("waits", queue, 3) +
         bareGpuWorkload("over", queue, 1,
                         "status: {conditions: [{type: Finished, status: 'True', reason: Succeeded}]}") +
         podNaming("paid-wide", "paid", {.gpus = 4, .arriveAt = "1m"}) +
         podNaming("paid-1", "paid", {.runFor = "10m"}) + podNaming("paid-2", "paid") + podNaming("paid-3", "paid") +
         podNaming("free-missing", "nothing") + podNaming("free-waiting", "waits") + podNaming("free-finished", "over");
}

TEST(EveryPodIsCharged, AnAnnotationPassesNeitherARequiredNorADefaultQueue) {
  for (const auto& [queue, arguments] : {std::pair("team", Arguments{"--require-queue", "--until=20m"}),
                                         std::pair("default", Arguments{"--until=20m"})}) {
    const Simulated run(podsThatNameWorkloads(queue), arguments);
    EXPECT_EQ(run.times("bind", "paid-"), (Times{0, 0, 600})) << queue;
    EXPECT_EQ(run.count("Pending", "paid-wide"), 1) << queue;
    ASSERT_EQ(run.count("Pending", "free-"), 3) << queue;
    EXPECT_HAS(run.field("message", "paid-wide")[0], "its Workload has quota for 2 pods");
    EXPECT_HAS(run.field("message", "free-missing")[0], "which does not exist");
    EXPECT_HAS(run.field("message", "free-waiting")[0], "its Workload waits is not admitted");
    EXPECT_HAS(run.field("message", "free-finished")[0], "which has finished");
  }
  // Where a pod needs no queue, it waits only for a Workload that may yet be admitted.
  const Simulated open(podsThatNameWorkloads("team"), {"--until=5m"});
  EXPECT_EQ(open.count("Running", "free-"), 2);
  EXPECT_EQ(open.count("Pending", "free-waiting"), 1);
}

TEST(EveryPodIsCharged, ALabelThatPutsNothingInAQueueDoesNotPassARequiredOne) {
  std::string job = workload("Job", "held-job", "");
  job.insert(job.find("metadata: {") + 11, "namespace: kube-system, labels: {kueue.x-k8s.io/queue-name: team}, ");
  const Simulated run(
      gpuNode("n1", 16) + gpuQueue("team", 2) + job + barePod("held-pod", {.labels = "kueue.x-k8s.io/managed: 'true'"}),
      {"--require-queue", "--until=5m"});
  EXPECT_EQ(run.times("bind", "held-"), Times{});
  EXPECT_EQ(run.count("Pending", "held-"), 2);
}

TEST(EveryPodIsCharged, ARestartedJobSetWaitsForTheQuotaThatItGaveAwayAndSpendsOneRestart) {
  const std::string label = "labels: {kueue.x-k8s.io/queue-name: team}, ";
  std::string flaky = gpuNode("flaky", 1, "pool: main");
  flaky.insert(flaky.find("metadata: {") + 11, "annotations: {muster.dev/fail-after: 10m}, ");
  std::string spare = gpuNode("spare", 1, "pool: main");
  spare.insert(spare.find("metadata: {") + 11, "annotations: {muster.dev/arrive-at: 5m}, ");
  std::string set = workload(
      "JobSet", "run",
      fmt::format("failurePolicy: {{maxRestarts: 1}}, replicatedJobs: [{{name: prep, template: {{spec: {{{}}}}}}}, "
                  "{{name: main, template: {{spec: {{backoffLimit: 0, {}}}}}}}]",
                  podTemplate({.runFor = "2m", .podSpec = "nodeSelector: {pool: side}"}),
                  podTemplate({.runFor = "30m", .podSpec = "nodeSelector: {pool: main}"})));
  std::string next =
      workload("Job", "next", "", {.runFor = "28m", .arriveAt = "1m", .podSpec = "nodeSelector: {pool: side}"});
  for (std::string* job : {&set, &next}) job->insert(job->find("metadata: {") + 11, label);
  const Simulated run(gpuNode("side", 2, "pool: side") + flaky + spare + gpuQueue("team", 2) + set + next);
  EXPECT_EQ(run.times("bind", "next"), Times{120});
  EXPECT_EQ(run.times("bind", "run-prep"), (Times{0, 1800}));
  EXPECT_EQ(run.times("bind", "run-main"), (Times{0, 1800}));
  EXPECT_EQ(run.count("Succeeded", "run-main"), 1);
}

}  // namespace
}  // namespace muster::test
