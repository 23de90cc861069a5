#include <filesystem>

#include "base/files.h"
#include "sim/run.h"

namespace muster::test {
namespace {

std::string teamQueue(int gpus, const std::string& localQueue = "team", const std::string& more = "") {
  return fmt::format(R"(---
{{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {{name: gpu}}, spec: {{nodeLabels: {{pool: gpu}}}}}}
---
{{apiVersion: kueue.x-k8s.io/v1beta1, kind: ClusterQueue, metadata: {{name: research}}, spec: {{namespaceSelector: {{}},
  preemption: {{withinClusterQueue: LowerPriority}}, {2} resourceGroups: [{{coveredResources: [nvidia.com/gpu],
  flavors: [{{name: gpu, resources: [{{name: nvidia.com/gpu, nominalQuota: {0}}}]}}]}}]}}}}
---
{{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {{name: {1}}}, spec: {{clusterQueue: research}}}}
---
{{apiVersion: kueue.x-k8s.io/v1beta2, kind: WorkloadPriorityClass, metadata: {{name: high}}, value: 100}}
)",
                     gpus, localQueue, more);
}

// Of a workload() text.
std::string inQueue(std::string text, const std::string& labels = "") {
  return text.insert(text.find("metadata: {") + 11, "labels: {kueue.x-k8s.io/queue-name: team, " + labels + "}, ");
}

Arguments admissions(const Simulated& run) {
  Arguments found;
  for (const manifest::Value& event : run.json["events"].items()) {
    if (event["type"].text() == "admit")
      found.push_back(fmt::format("{} {} {}", event["t"].number(), event["workload"].text(), event["queue"].text()));
  }
  return found;
}

const std::string kNodes = gpuNode("a-other", 8) + gpuNode("n1", 8, "pool: gpu");

TEST(SimulatedAdmission, AQueuedJobWaitsForQuotaAndGetsItsFlavor) {
  const std::string input = kNodes + teamQueue(2) + inQueue(workload("Job", "first", "", {.gpus = 2, .runFor = "1m"})) +
                            inQueue(workload("Job", "second", "parallelism: 2", {.arriveAt = "1s"}));
  const Simulated early(input, {"--until", "30s"});
  ASSERT_EQ(early.count("Pending", "second-"), 2);
  EXPECT_HAS(early.field("message", "second-")[0], "quota");
  EXPECT_EQ(early.json["summary"]["pending"].integer(), 2);
  const Simulated run(input, {"--until", "5m"});
  EXPECT_EQ(admissions(run), (Arguments{"0 first research", "60 second research"}));
  EXPECT_EQ(run.times("bind", "second-"), (Times{60, 60}));
  EXPECT_EQ(run.json["summary"]["waitSeconds"]["p99"].number(), 59);
  EXPECT_EQ(run.field("node", ""), (Arguments{"n1", "n1", "n1"}));
}

TEST(SimulatedAdmission, APreemptedJobSetIsSuspendedAndRunsAgain) {
  const std::string roles = "replicatedJobs: [{name: a, replicas: 2, template: {spec: {" +
                            podTemplate({.runFor = "10m"}) + "}}}, {name: b, dependsOn: [{name: a, status: Ready}], " +
                            "template: {spec: {" + podTemplate({.runFor = "10m"}) + "}}}]";
  const std::string input = kNodes + teamQueue(3) + inQueue(workload("JobSet", "s", roles)) +
                            inQueue(workload("Job", "urgent", "", {.runFor = "1m", .arriveAt = "10s"}),
                                    "kueue.x-k8s.io/priority-class: high");
  EXPECT_EQ(Simulated(input, {"--until", "1m"}).count("Pending", "s-"), 3);
  const Simulated run(input);
  EXPECT_EQ(run.times("evict", "s-"), (Times{10, 10, 10}));
  // Quota is free once no pod is active, and the node has room beside those that are leaving.
  EXPECT_EQ(run.times("bind", "urgent-"), Times{10});
  EXPECT_EQ(run.times("bind", "s-"), (Times{0, 0, 0, 70, 70, 70}));
  EXPECT_EQ(run.count("Succeeded"), 4);
  for (const manifest::Value& event : run.json["events"].items())
    EXPECT_TRUE(event["type"].text() != "evict" || event["reason"].text() == "Preempted") << event["reason"].text();
}

TEST(SimulatedAdmission, TheDefaultQueueGatesPlainPods) {
  const std::string input = kNodes + barePod("a", {.runFor = "1m"}) + barePod("b") + teamQueue(1, "default");
  EXPECT_HAS(Simulated(input, {"--until", "30s"}).field("message", "b")[0], "quota");
  const Simulated run(input, {"--until", "5m"});
  EXPECT_EQ(run.times("bind", ""), (Times{0, 60}));
  EXPECT_EQ(run.field("node", ""), (Arguments{"n1", "n1"}));
}

TEST(SimulatedAdmission, AMissingQueueIsNamed) {
  const Simulated run(kNodes + inQueue(workload("Job", "j", "")));
  ASSERT_EQ(run.field("phase", ""), Arguments{"Pending"});
  EXPECT_HAS(run.field("message", "")[0], "team");
}

TEST(SimulatedAdmission, AFlexJobGetsItsNodesAfterTheDelay) {
  const Simulated run(teamQueue(16, "team", "admissionChecks: [flex],") + R"(---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: AdmissionCheck, metadata: {name: flex}, spec: {controllerName:
  kueue.x-k8s.io/provisioning-request, parameters: {apiGroup: kueue.x-k8s.io, kind: ProvisioningRequestConfig, name: c}}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ProvisioningRequestConfig, metadata: {name: c},
  spec: {provisioningClassName: queued-provisioning.gke.io}}
)" + inQueue(workload("Job", "j", "parallelism: 2", {.gpus = 8, .runFor = "1h"})),
                      {"--provision-after", "10m"});
  EXPECT_EQ(admissions(run), Arguments{"600 j research"});
  EXPECT_EQ(run.times("bind", "j-"), (Times{600, 600}));
  EXPECT_EQ(run.count("Succeeded"), 2);
  EXPECT_EQ(run.json["summary"]["nodes"].integer(), 0);
}

TEST(SimulatedAdmission, InTheExampleTheSecondJobSetWaitsForTwoPools) {
  EXPECT_EQ(admissions(Simulated(readFile(sourcePath("examples/two-slices.yaml")))),
            (Arguments{"0 pretrain research", "7500 finetune research"}));
}

TEST(SimulatedAdmission, EveryExampleOfKueueAndJobSetSimulates) {
  if (sharedPath("upstream").empty()) GTEST_SKIP() << "no shared material beside the repository";
  int examples = 0;
  for (const std::string project : {"kueue", "jobset"}) {
    for (const auto& entry :
         std::filesystem::recursive_directory_iterator(sharedPath("upstream/" + project + "/examples"))) {
      if (!entry.is_regular_file()) continue;
      ++examples;
      const std::string file = entry.path();
      const RunResult result =
          runMuster({"simulate", "-f", file, "--nodes", "4:cpu=64,memory=512Gi,nvidia.com/gpu=8", "-o", "json"});
      EXPECT_EQ(result.exitCode, 0) << file << ": " << result.errors;
      if (result.exitCode != 0 || !readFile(file).contains("containers:")) continue;
      const manifest::Value json = manifest::parseJson(result.output);
      EXPECT_TRUE(!json["pods"].items().empty() || result.errors.contains("cannot expand")) << file;
      for (const manifest::Value& pod : json["pods"].items())
        EXPECT_TRUE(pod["phase"].text() != "Pending" || !pod["message"].text().empty()) << file;
    }
  }
  EXPECT_GT(examples, 40);
}

}  // namespace
}  // namespace muster::test
