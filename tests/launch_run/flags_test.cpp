#include "base/strings.h"
#include "launch/run/offer.h"
#include "launch/run/request.h"
#include "launch_workload/support.h"
#include "manifest/yaml.h"

namespace muster::test {
namespace {

using manifest::Value;

Value manifestOf(const std::string& flags, const Words& command = {"true"}) {
  Words words = shellWords("run --name j --dry-run --kubeconfig /nonexistent " + flags + " --");
  words.insert(words.begin(), musterBinary());
  words.insert(words.end(), command.begin(), command.end());
  const RunResult result = runProgram(words, {.environment = {"MINE=from here"}});
  EXPECT_EQ(result.exitCode, 0) << result.errors;
  return manifest::parseYaml(result.output);
}

TEST(RunFlags, AskForNothingUnlessTold) {
  const Value pod = jobOf(manifestOf(""))["template"]["spec"];
  EXPECT_TRUE(pod["containers"].items()[0]["resources"].isNull());
  for (const char* field : {"nodeSelector", "affinity", "priorityClassName", "hostNetwork", "tolerations"})
    EXPECT_TRUE(pod[field].isNull()) << field;
}

TEST(RunFlags, EachReachesTheManifest) {
  const Value set = manifestOf(
      "--nodes 3 --gpus 2 --cpus 1.5 --memory 64GB --image a/b:c --env A=1 --env MINE --volume data:/data:ro --volume "
      "secret/keys:/keys --same example.com/rack --queue q --priority high --time-limit 90m --max-restarts 2 --notify "
      "https://example.com/hook");
  EXPECT_EQ(set["metadata"], manifest::parseYaml(R"({name: j, namespace: default,
    labels: {kueue.x-k8s.io/queue-name: q, kueue.x-k8s.io/max-exec-time-seconds: "5400"},
    annotations: {muster.dev/notify: "https://example.com/hook"}})"));
  EXPECT_EQ(set["spec"]["failurePolicy"]["maxRestarts"], 2);
  EXPECT_EQ(jobOf(set)["parallelism"], 3);
  const Value pod = jobOf(set)["template"]["spec"];
  const Value& container = pod["containers"].items()[0];
  EXPECT_EQ(container["resources"],
            manifest::parseYaml(R"({requests: {cpu: "1.5"}, limits: {memory: 64Gi, nvidia.com/gpu: 2}})"));
  EXPECT_EQ(container["image"], "a/b:c");
  EXPECT_EQ(entry(container["env"], "A")["value"], "1");
  EXPECT_EQ(entry(container["env"], "MINE")["value"], "from here");
  EXPECT_EQ(entry(container["volumeMounts"], "/data", "mountPath")["readOnly"], true);
  EXPECT_EQ(entry(pod["volumes"], "volume-1")["secret"]["secretName"], "keys");
  EXPECT_EQ(pod["priorityClassName"], "high");
  EXPECT_EQ(pod["affinity"]["podAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"].items()[0]["topologyKey"],
            "example.com/rack");
}

TEST(RunFlags, AnArrayIsOneJobWithALimitForEachTask) {
  const Value job = manifestOf("--array 0-199%16 --queue q --time-limit 1h --max-restarts 1");
  EXPECT_EQ(job["kind"], "Job");
  EXPECT_EQ(job["spec"]["completions"], 200);
  EXPECT_EQ(job["spec"]["parallelism"], 16);
  EXPECT_EQ(job["spec"]["backoffLimitPerIndex"], 1);
  EXPECT_EQ(job["spec"]["template"]["spec"]["activeDeadlineSeconds"], 3600);
  EXPECT_EQ(manifestOf("--array 1-5000")["spec"]["parallelism"], 100);
}

TEST(RunFlags, NameAQueueOfAnyDialect) {
  EXPECT_EQ(jobOf(manifestOf("--queue kai/a"))["template"]["metadata"]["labels"]["kai.scheduler/queue"], "a");
  const Value set = manifestOf("--queue volcano/b");
  EXPECT_EQ(jobOf(set)["template"]["metadata"]["annotations"]["scheduling.volcano.sh/queue-name"], "b");
  EXPECT_TRUE(set["spec"]["suspend"].isNull());
}

TEST(RunFlags, BadOnesAreRefusedByName) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "give a command"},
      {"--gpus 0.5 -- x", "--gpus must be"},
      {"--gpus H100:two -- x", "--gpus must be"},
      {"--gpus '' -- x", "--gpus is empty"},
      {"--memory 64 -- x", "with its unit"},
      {"--cpus many -- x", "--cpus must be"},
      {"--volume /home/me:/data -- x", "use --workdir"},
      {"--volume a:/d --volume b:/d -- x", "would be mounted at /d"},
      {"--array 5-1 -- x", "--array must be"},
      {"--array 0-3%0 -- x", "--array must be"},
      {"--array 1,1 -- x", "index 1 twice"},
      {"--array 0-99999 -- x", "at most 10000 tasks"},
      {"--array 0-3 --nodes 2 -- x", "excludes --nodes"},
      {"-it --follow", "excludes --follow"},
      {"--name Bad_Name -- x", "lower-case"},
      {"--queue other/q -- x", "kai/NAME"},
      {"--notify example.com -- x", "--notify must be"},
      {"--env UNSET_ANYWHERE -- x", "has no value"},
      {"--time-limit 0 -- x", "more than 0"},
      {"--workdir /nonexistent -- x", "is not a folder"},
  };
  for (const auto& [flags, message] : cases) {
    Words words = shellWords("run --dry-run --kubeconfig /nonexistent " + flags);
    words.insert(words.begin(), musterBinary());
    EXPECT_TRUE(refusedWith(runProgram(words), message)) << flags;
  }
}

TEST(RunFlags, ArraysAreSpeltAsInSlurm) {
  const launch::TaskArray array = launch::parseArray("7,0-9:4,20-21%3");
  EXPECT_EQ(array.indexes, (std::vector{7, 0, 4, 8, 20, 21}));
  EXPECT_EQ(array.atOnce, 3);
  EXPECT_EQ(runProgram({"bash", "-c", "echo " + array.braces}).output, "7 0 4 8 20 21\n");
}

TEST(RunFlags, AJobIsNamedAfterItsScript) {
  EXPECT_TRUE(launch::jobNameFor("torchrun --nproc 2 src/Train_Big.py --lr 1").starts_with("train-big-"));
  EXPECT_TRUE(launch::jobNameFor("/usr/bin/nvidia-smi -L").starts_with("nvidia-smi-"));
  EXPECT_EQ(launch::jobNameFrom("7B fine_tune (é)"), "job-7b-fine-tune");
  EXPECT_EQ(launch::jobNameFrom("模型"), "job");
}

TEST(ClusterOffer, MatchesModelsByWholeWords) {
  launch::ClusterOffer offer{.models = std::vector<launch::GpuModel>()};
  for (const char* model : {"NVIDIA-A100-SXM4-40GB", "NVIDIA-A100-SXM4-80GB", "NVIDIA-A100-SXM4-40GB-MIG-1g.5gb",
                            "NVIDIA-A10", "NVIDIA-L40S", "nvidia-l4"})
    offer.models->push_back({"label", model, "nvidia.com/gpu"});
  const auto named = [&](const std::string& typed) {
    return joined(launch::modelsNamed(typed, offer), " ", &launch::GpuModel::value);
  };
  EXPECT_EQ(named("a100"), "NVIDIA-A100-SXM4-40GB NVIDIA-A100-SXM4-80GB");
  EXPECT_EQ(named("A100-80GB"), "NVIDIA-A100-SXM4-80GB");
  EXPECT_EQ(named("A10"), "NVIDIA-A10");
  EXPECT_EQ(named("L4"), "nvidia-l4");
  EXPECT_EQ(named("a100-mig"), "NVIDIA-A100-SXM4-40GB-MIG-1g.5gb");
  EXPECT_TRUE(mentions(messageOf<InputError>([&] { named("H100"); }), "no GPU model H100; it has NVIDIA-A10, "));
  EXPECT_TRUE(mentions(messageOf([] { launch::modelsNamed("H100", {}); }), "may not list nodes"));
}

TEST(ClusterOffer, FindsALabelByItsLastWord) {
  const launch::ClusterOffer offer{.nodeLabels = Words{"a.io/rack", "a.io/zone", "b.io/zone"}};
  EXPECT_EQ(launch::nodeLabelNamed("rack", offer), "a.io/rack");
  EXPECT_TRUE(mentions(messageOf([&] { launch::nodeLabelNamed("zone", offer); }), "a.io/zone, b.io/zone"));
  EXPECT_TRUE(mentions(messageOf([&] { launch::nodeLabelNamed("row", offer); }), "no node has the label row"));
}

}  // namespace
}  // namespace muster::test
