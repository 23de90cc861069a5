#include "base/files.h"
#include "manifest/reader.h"
#include "sim/run.h"

namespace muster::test {
namespace {

const std::string kPodHeader = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,creation_time,deletion_time\n";

TEST(BadInput, GivesOneMessageWithTheLine) {
  EXPECT_HAS(refusalOf("kind: Pod\nmetadata: {name: a\nspec: {}\n"), "standard input:3: invalid YAML");
  EXPECT_HAS(refusalOf(gpuNode("n1", 1) + barePod("a", {.podSpec = "overhead: {cpu: 2cores}"})), "standard input:4: ");
  EXPECT_HAS(refusalOf(barePod("a", {.runFor = "'5'"})), ":2: muster.dev/run-for must be a duration");
  EXPECT_HAS(refusalOf(workload("Job", "j", "parallelism: -1")), ":2: parallelism is -1");
  EXPECT_HAS(refusalOf(barePod("zoë")), "has characters outside ASCII");
  EXPECT_HAS(refusalOf("{apiVersion: v1, kind: Pod, spec: {}}"), ":1: the Pod has no metadata.name");
  EXPECT_HAS(refusalOf("", {"-f", "/no/such/file.yaml"}), "cannot read /no/such/file.yaml");
  EXPECT_HAS(refusalOf("", {"--nodes", "4:gpu=8"}), "nvidia.com/gpu");
  EXPECT_HAS(refusalOf("", {"--nodes", "cpu=8"}), "COUNT:");
}

TEST(BadInput, ASubgroupCycleIsRefusedEvenAfterTheEnd) {
  const std::string message = refusalOf(R"(apiVersion: scheduling.run.ai/v2alpha2
kind: PodGroup
metadata: {name: g, annotations: {muster.dev/arrive-at: 1h}}
spec:
  subGroups: [{name: a, parent: b}, {name: b, parent: a}]
)",
                                        {"--until", "1m"});
  EXPECT_HAS(message, "standard input:5: ");
  EXPECT_HAS(message, "cycle");
}

TEST(BadInput, AVolcanoJobThatCouldNeverStartIsRefused) {
  EXPECT_HAS(
      refusalOf("apiVersion: batch.volcano.sh/v1alpha1\nkind: Job\nmetadata: {name: j}\nspec:\n  minAvailable: 5\n"
                "  tasks: [{replicas: 2, template: &pod {spec: {containers: [{name: c}]}}}, {replicas: 2, template: "
                "*pod}]\n"),
      ":5: minAvailable is 5, but the tasks have only 4 replicas");
}

TEST(BadInput, TheLimitsAreRefused) {
  EXPECT_HAS(refusalOf("", {"--nodes", "1000001:cpu=1"}), "more than 1000000 nodes");
  EXPECT_HAS(refusalOf(workload("Job", "j", "parallelism: 10000001")), "more than 10000000 pods");
  EXPECT_HAS(refusalOf(workload("Job", "a", "parallelism: 6000000") + workload("Deployment", "b", "replicas: 6000000")),
             "more than 10000000 pods");
}

TEST(Input, SaysWhatItLeftOut) {
  const RunResult result = runMuster({"simulate", "-f", "-", "--nodes", "1:cpu=1"}, R"(
{apiVersion: v1, kind: Service, metadata: {name: a}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: b}}
---
{apiVersion: batch/v1, kind: CronJob, metadata: {name: nightly}}
---
{apiVersion: example.com/v1, kind: Tuning, metadata: {name: t}, spec: {resources: {limits: {nvidia.com/gpu: 1}}}}
)" + kaiQueue("orphan", 1, 1, 1, "parentQueue: absent"));
  EXPECT_EQ(result.exitCode, 0);
  EXPECT_HAS(result.errors, "note: skipped what does not bear on scheduling: 1 ConfigMap, 1 Service\n");
  EXPECT_HAS(result.errors, "warning: cannot expand CronJob (batch/v1) nightly");
  EXPECT_HAS(result.errors, "warning: cannot expand Tuning (example.com/v1) t");
  EXPECT_HAS(result.errors, "warning: standard input:10: Queue orphan: ");
}

TEST(Input, NamesAreGeneratedAndRunsRepeat) {
  const std::string pod =
      "---\n{apiVersion: v1, kind: Pod, metadata: {generateName: x-}, spec: {containers: [{name: c}]}}\n";
  const Arguments flags{"--nodes", "2:cpu=1,pods=1", "-n", "team"};
  const Simulated run(pod + pod + pod, flags);
  EXPECT_EQ(run.field("phase", "x-"), (Arguments{"Running", "Running", "Pending"}));
  EXPECT_EQ(run.field("namespace", "x-")[0], "team");
  EXPECT_EQ(run.json["events"], Simulated(pod + pod + pod, flags).json["events"]);
}

TEST(Traces, OpenbPodsKeepTheirTimesSharesAndModels) {
  const ScratchFolder folder;
  const std::string nodes =
      folder.write("nodes.csv", "sn,cpu_milli,memory_mib,gpu,model\nt4,8000,1024,2,T4\nv,8000,1024,1,V100\n");
  const Simulated run(
      kPodHeader + "a,1000,1,1,600,T4,5,105\nb,1000,1,1,600,T4|T4,6,\nc,1000,1,1,600,T4|P100,7,17\nd,0,0,1,1000,,8,\n",
      {"-f", nodes});
  EXPECT_EQ(run.field("node", ""), (Arguments{"t4", "t4", "t4", "v"}));
  EXPECT_EQ(run.times("bind", "c"), Times{105});
  EXPECT_EQ(run.times("finish", ""), (Times{105, 115}));

  const Simulated untimed("Name;CPU milli;memory_mib;num_gpu;gpu_milli\r\nz;1;1;0;0\r\na;1.0;1.0E+01;0;0\r\n",
                          {"-f", nodes});
  EXPECT_EQ(untimed.times("bind", "a"), Times{1});
  EXPECT_EQ(untimed.count("Running"), 2);
}

TEST(Traces, ALargeItpJobIsAGang) {
  const Simulated run("job_id,submission_time,duration,num_gpu\nsmall,0,600,1\nlarge,10,700,16\n",
                      {"--nodes", "2:nvidia.com/gpu=8"});
  EXPECT_EQ(run.times("bind", "large"), (Times{600, 600}));
  EXPECT_EQ(run.json["summary"]["makespanSeconds"].number(), 1300);
}

TEST(Traces, ADoubtfulCellIsRefused) {
  EXPECT_HAS(refusalOf(kPodHeader + "a,12.000,1,0,0,,0,\n"), ":2: cpu_milli is \"12.000\"");
  EXPECT_HAS(refusalOf(kPodHeader + "a,1,1,1,1500,,0,\n"), ":2: gpu_milli is \"1500\"");
  EXPECT_HAS(refusalOf(kPodHeader + "a,1,1,0,0,,9,3\n"), ":2: deletion_time is before");
  EXPECT_HAS(refusalOf(kPodHeader + "a,1,1,0,0,,0,\n\na,1,1,0,0,,0,\n"), ":4: name \"a\" was already given, at line 2");
  EXPECT_HAS(refusalOf(kPodHeader + "a,12,000,1,0,0,,0,5\n"), ":2: the row has 9 fields");
  EXPECT_HAS(refusalOf(kPodHeader + "a,1,1\n"), ":2: ");
  EXPECT_HAS(refusalOf(kPodHeader + "Total,1,1,0,0,,0,\n"), ":2: \"Total\" looks like a row of totals");
}

TEST(Traces, InflationCopiesOrDropsUpToTheRatio) {
  std::string trace = kPodHeader;
  for (int index = 0; index < 10; ++index) trace += fmt::format("p{},1,1,1,1000,,0,1\n", index);
  const auto inflated = [&](const char* ratio, const char* seed) {
    return Simulated(trace, {"--nodes", "2:cpu=8,memory=1Gi,nvidia.com/gpu=8", "--inflate", ratio, "--seed", seed});
  };
  EXPECT_EQ(inflated("1.3", "1").count("Running"), 16);
  EXPECT_EQ(inflated("1.3", "1").count("Pending"), 4);
  EXPECT_EQ(inflated("0.25", "1").field("name", "").size(), 4);
  EXPECT_EQ(inflated("1", "1").field("name", ""), inflated("1", "1").field("name", ""));
  EXPECT_NE(inflated("1", "1").field("name", ""), inflated("1", "2").field("name", ""));
}

class SharedInput : public testing::Test {
 protected:
  void SetUp() override {
    if (sharedPath("upstream").empty()) GTEST_SKIP() << "no shared material beside the repository";
  }

  static manifest::Value summaryOf(Arguments arguments) {
    arguments.insert(arguments.begin(), {"simulate", "-o", "summary"});
    const RunResult result = runMuster(arguments);
    EXPECT_EQ(result.exitCode, 0) << result.errors;
    return manifest::parseJson(result.output);
  }
};

TEST_F(SharedInput, TheAcceptanceCasesHold) {
  const RunResult result = runProgram(
      {sharedPath("cases/check"), musterBinary(), sharedPath("cases/placement"), sharedPath("cases/sharing")});
  EXPECT_EQ(result.exitCode, 0) << result.output;
}

TEST_F(SharedInput, EveryExampleOfTheDialectsSimulates) {
  for (const std::string dialect : {"kai", "volcano", "coscheduling"}) {
    for (const std::string& file : manifest::listInputFiles(sharedPath("upstream/" + dialect + "/examples"))) {
      const RunResult result =
          runMuster({"simulate", "-f", file, "--nodes", "4:cpu=64,memory=512Gi,nvidia.com/gpu=8", "-o", "summary"});
      ASSERT_EQ(result.exitCode, file.contains("invalid") ? 2 : 0) << file << result.errors;
      if (result.exitCode != 0 || !readFile(file).contains("containers:")) continue;
      EXPECT_TRUE(manifest::parseJson(result.output)["pods"].integer() > 0 || result.errors.contains("cannot expand"))
          << file;
    }
  }
}

TEST_F(SharedInput, OpenbInflatedFillsNineteenGpusInTwenty) {
  const manifest::Value summary =
      summaryOf({"-f", sharedPath("upstream/openb/openb_node_list_gpu_node.csv"), "-f",
                 sharedPath("upstream/openb/openb_pod_list_default.csv"), "--inflate", "1.3"});
  EXPECT_EQ(summary["nodes"].integer(), 1213);
  EXPECT_GE(summary["gpuAllocation"].number(), 0.95);
}

TEST_F(SharedInput, AnItpTraceReplaysItsGpuHours) {
  const manifest::Value summary =
      summaryOf({"-f", sharedPath("upstream/itp/cluster01.csv"), "--nodes", "8:nvidia.com/gpu=8"});
  EXPECT_EQ(summary["pending"].integer(), 0);
  EXPECT_NEAR(summary["gpuUtilization"].number() * 64 * summary["makespanSeconds"].number() / 3600, 22'740, 1);
}

}  // namespace
}  // namespace muster::test
