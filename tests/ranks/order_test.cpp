#include "launch/ranks/order.h"

#include <algorithm>
#include <random>

#include "base/strings.h"
#include "launch/ranks/fan_out.h"
#include "manifest/yaml.h"
#include "support/failures.h"

namespace muster::launch {
namespace {

using manifest::Value;

// Each pod is its name, and then more of its metadata. "-" is a gap.
std::string orderOf(const std::string& owner, const std::vector<std::string>& pods) {
  std::vector<Value> objects;
  for (const std::string& pod : pods) {
    Value& object = objects.emplace_back(manifest::parseYaml("{metadata: {name: " + pod + "}}"));
    if (pod.contains("failed")) object.at("status").add("phase", "Failed");
  }
  std::string first;
  std::mt19937 random(1);
  for (int round = 0; round < 20; ++round) {
    std::ranges::shuffle(objects, random);
    const std::string names = joined(orderByRank(manifest::parseYaml(owner), objects).pods, " ",
                                     [](const Value& pod) { return pod["metadata"]["name"].text("-"); });
    if (round == 0) first = names;
    EXPECT_EQ(names, first);
  }
  return first;
}

TEST(RankOrder, OnlyTheLastSuffixOfANameCounts) {
  EXPECT_EQ(orderOf("", {"c-worker10", "c-worker2", "c-head", "c-worker1", "c-worker3"}),
            "c-head c-worker1 c-worker2 c-worker3 - - - - - - c-worker10");
  EXPECT_EQ(orderOf("", {"my-workers-worker1", "extra-pod", "my-workers-head", "my-workers", "a-workerx", "z-worker"}),
            "my-workers-head my-workers-worker1 a-workerx extra-pod my-workers z-worker");
  EXPECT_EQ(orderOf("", {"my-head-worker2", "my-head-worker1, deletionTimestamp: now"}), "- - my-head-worker2");
  EXPECT_EQ(orderOf("", {"c-head", "c-headless", "c-worker99999999999", "c-worker999999"}),
            "c-head c-headless c-worker999999 c-worker99999999999");
}

TEST(RankOrder, ARetryTakesItsIndex) {
  const auto pod = [](const std::string& name, int index, int day) {
    return fmt::format(
        "{}, creationTimestamp: '2030-01-0{}', annotations: {{batch.kubernetes.io/job-completion-index: '{}'}}", name,
        day, index);
  };
  EXPECT_EQ(orderOf("{kind: Job, spec: {completionMode: Indexed, completions: 4}}",
                    {pod("failed-a", 0, 2), pod("live", 0, 1), pod("failed-old", 2, 1), pod("failed-young", 2, 2)}),
            "live - failed-young -");
  EXPECT_EQ(orderOf("{kind: Job, spec: {completions: 4}}", {"j-worker2", "j-head9", "j-abcde"}),
            "j-abcde j-head9 j-worker2");
}

TEST(RankOrder, KnowsEachKindsIndexes) {
  const auto labelled = [](const std::string& name, const std::string& prefix,
                           const std::map<std::string, std::string>& labels) {
    std::string text = name + ", labels: {";
    for (const auto& [key, value] : labels)
      text += fmt::format("{}{}: '{}', ", key.contains('/') ? "" : prefix, key, value);
    return text + "}";
  };
  const auto member = [&](const std::string& role, const std::string& job, const std::string& index) {
    return labelled(
        role + job + index, "jobset.sigs.k8s.io/",
        {{"replicatedjob-name", role}, {"job-index", job}, {"batch.kubernetes.io/job-completion-index", index}});
  };
  EXPECT_EQ(orderOf(R"({kind: JobSet, spec: {replicatedJobs: [{name: z},
                        {name: a, replicas: 2, template: {spec: {parallelism: 3, completions: 3}}}]}})",
                    {member("a", "1", "0"), member("a", "0", "0"), member("z", "0", "0"), member("a", "1", "1"),
                     member("a", "0", "3")}),
            "z00 a00 - - a10 a11 - a03");
  EXPECT_EQ(orderOf("{kind: StatefulSet, spec: {replicas: 3, ordinals: {start: 9}}}", {"s-10", "s-9"}), "s-9 s-10 -");
  const auto worker = [&](const std::string& group, const std::string& index) {
    return labelled("l" + group + index, "leaderworkerset.sigs.k8s.io/",
                    {{"group-index", group}, {"worker-index", index}});
  };
  EXPECT_EQ(orderOf("{kind: LeaderWorkerSet, spec: {replicas: 2, leaderWorkerTemplate: {size: 2}}}",
                    {worker("1", "1"), worker("1", "0"), worker("0", "0")}),
            "l00 - l10 l11");
  const auto replica = [&](const std::string& type, const std::string& index,
                           const std::string& label = "replica-type") {
    return labelled(type + index, "training.kubeflow.org/", {{label, type}, {"replica-index", index}});
  };
  EXPECT_EQ(orderOf("{kind: PyTorchJob, spec: {pytorchReplicaSpecs: {Worker: {replicas: 2}, Master: {}}}}",
                    {replica("worker", "0"), replica("worker", "1")}),
            "- worker0 worker1");
  EXPECT_EQ(orderOf("{kind: PyTorchJob, spec: {pytorchReplicaSpecs: {Worker: {replicas: 2}}}}",
                    {replica("worker", "0"), replica("worker", "1")}),
            "worker0 worker1");
  EXPECT_EQ(orderOf("{kind: MPIJob, spec: {runLauncherAsWorker: true, mpiReplicaSpecs: {Worker: {}, Launcher: {}}}}",
                    {replica("worker", "1", "job-role"), replica("launcher", "", "job-role")}),
            "launcher worker1");
}

TEST(RankChoice, TakesNumbersAndRanges) {
  EXPECT_EQ(describeRanks(parseRanks({"9,0-2", "1", "4-5"}, 10)), "0-2, 4-5, 9");
  for (const char* bad : {"", "-1", "3-", "5-2", "a", "1,,2", "1-2-3", "10", "0-99999999999"}) {
    EXPECT_THROW(parseRanks({bad}, 10), InputError) << bad;
  }
  EXPECT_EQ(describeFailures({{1, "no pod"}, {2, "exit code 7"}, {3, "exit code 7"}}),
            "rank 1: no pod\nranks 2-3: exit code 7\n");
}

}  // namespace
}  // namespace muster::launch
