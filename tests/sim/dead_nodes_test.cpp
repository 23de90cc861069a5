#include "sim/faults.h"

namespace muster::test {
namespace {

const Arguments kUntilAnHour{"--until", "1h"};

TEST(DeadNodes, AJobSetRestartsWhenItsPodsTolerationEndsAndSpendsNoRestart) {
  for (const std::string& labels : {std::string(), kInTeam, std::string("kai.scheduler/queue: q")}) {
    const Simulated run(nodesOf(4, 2) + queueOfGpus(16) + kaiQueue("q", 16, 16) + Training{.labels = labels}.yaml() +
                            silentAt("n0", "10m"),
                        kUntilAnHour);
    EXPECT_EQ(run.times("evict", "train"), (Times{900, 900})) << labels;
    EXPECT_EQ(run.times("bind", "train"), (Times{0, 0, 930, 930})) << labels;
    EXPECT_EQ(nodesUnder(run), "n1 n2") << labels;
    EXPECT_EQ(run.times("admit", "").size(), labels == kInTeam ? 1 : 0);
  }
}

TEST(DeadNodes, ASilenceThatThePodsTolerateCostsNothing) {
  const Simulated run(nodesOf(4, 2) + Training{}.yaml() + silentAt("n0", "10m") + nodeAt("n0", "14m59s"), kUntilAnHour);
  EXPECT_EQ(run.times("evict", "train"), Times{});
  EXPECT_EQ(nodesUnder(run), "n0 n1");
}

TEST(DeadNodes, ThePodsOwnTolerationAndReplaceAfterSetTheWait) {
  const auto givenUpAt = [](const Training& job) {
    const Times times =
        Simulated(nodesOf(4, 2) + job.yaml() + silentAt("n0", "10m"), kUntilAnHour).times("evict", "train");
    return times.empty() ? -1 : times.front();
  };
  const auto tolerating = [](const std::string& limit) {
    return Shape{.gpus = 8, .podSpec = "tolerations: [{operator: Exists, effect: NoExecute, " + limit + "}]"};
  };
  EXPECT_EQ(givenUpAt({.annotations = "muster.dev/replace-after: 30s"}), 630);
  EXPECT_EQ(givenUpAt({.annotations = "muster.dev/replace-after: 1h"}), 900);
  EXPECT_EQ(givenUpAt({.pod = tolerating("tolerationSeconds: 1200")}), 1800);
  EXPECT_EQ(givenUpAt({.pod = tolerating("")}), -1);
}

TEST(DeadNodes, SeveralNodesCostOneRestart) {
  const Simulated run(nodesOf(9, 4) + Training{.pods = 4}.yaml() + silentAt("n0", "10m") + silentAt("n2", "12m"),
                      kUntilAnHour);
  EXPECT_EQ(run.times("evict", "train"), Times(4, 900));
  EXPECT_EQ(nodesUnder(run), "n1 n3 n4 n5");
}

TEST(DeadNodes, AJobThatRestartsInPlaceLosesOnlyThatPod) {
  const Training job{.pods = 3, .policy = "restartStrategy: InPlaceRestart", .job = kInPlaceJob};
  const Simulated run(nodesOf(5, 3) + job.yaml() + silentAt("n1", "10m"), kUntilAnHour);
  EXPECT_EQ(run.times("evict", "train"), Times{900});
  EXPECT_EQ(run.times("bind", "train"), (Times{0, 0, 0, 900}));
}

TEST(DeadNodes, AFailedMemberEndsTheWait) {
  const std::string failing =
      "---\n{apiVersion: v1, kind: Node, metadata: {name: n1, annotations: {muster.dev/fail-after: 11m}}, "
      "status: {allocatable: {nvidia.com/gpu: 8}}}\n";
  const Simulated run(nodeAt("n0", "0s") + failing + nodeAt("n2", "1m") + nodeAt("n3", "1m") +
                          Training{.policy = "maxRestarts: 1"}.yaml() + silentAt("n0", "10m") + nodeAt("n1", "10m30s"),
                      kUntilAnHour);
  EXPECT_EQ(run.times("evict", "train"), Times{660});
  EXPECT_EQ(nodesUnder(run), "n1 n2");
}

TEST(DeadNodes, TheSafeguardsLeaveAPodAloneAndExplainSaysWhy) {
  const std::string claim =
      "---\n{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, annotations: "
      "{pv.kubernetes.io/bind-completed: 'yes'}}, spec: {volumeName: v, accessModes: [MODE]}}\n"
      "---\n{apiVersion: v1, kind: PersistentVolume, metadata: {name: v}, spec: {}}\n";
  const auto withVolume = [&](const std::string& mode) {
    const Training job{.pods = 1,
                       .pod = {.gpus = 8, .podSpec = "volumes: [{name: d, persistentVolumeClaim: {claimName: data}}]"}};
    return std::string(claim).replace(claim.find("MODE"), 4, mode) + job.yaml();
  };
  const std::vector<std::array<std::string, 3>> cases{
      {Training{.annotations = "muster.dev/replace-after: Never"}.yaml(), "jobset/train", "replace-after: never"},
      {workload("StatefulSet", "train", "replicas: 1", {.gpus = 8}), "statefulset/train", "must never run twice"},
      {barePod("train-0", {.gpus = 8, .podSpec = "nodeName: n0, volumes: [{name: d, iscsi: {lun: 0}}]"}), "pod/train-0",
       "its spec names a disk"},
      {Training{.pod = {.gpus = 8, .annotations = "kueue.x-k8s.io/safe-to-forcefully-delete: 'false'"}}.yaml(),
       "jobset/train", "safe-to-forcefully-delete"},
      {withVolume("ReadWriteOnce"), "jobset/train", "only one node may write to spec.volumes[d]"}};
  for (const auto& [job, target, why] : cases) {
    const std::string input = nodesOf(4, job.contains("parallelism: 2") ? 2 : 1) + job + silentAt("n0", "10m");
    const Simulated run(input, kUntilAnHour);
    EXPECT_EQ(run.times("evict", "train"), Times{}) << why;
    for (const double bound : run.times("bind", "train")) EXPECT_EQ(bound, 0) << why;
    const manifest::Value answer = askMuster({"explain", target, "--until", "1h"}, input);
    EXPECT_EQ(answer["blocker"], "SilentNode");
    EXPECT_HAS(std::string(answer["message"].text()), "node n0 has not answered for 50m, and pod train-");
    ASSERT_EQ(answer["suggestions"].items().size(), 1);
    EXPECT_HAS(std::string(answer["suggestions"].items()[0].text()), why);
    EXPECT_HAS(std::string(answer["suggestions"].items()[0].text()), "kubectl delete pod -n default train-");
  }
  EXPECT_EQ(Simulated(nodesOf(4, 1) + withVolume("ReadWriteMany") + silentAt("n0", "10m"), kUntilAnHour)
                .times("evict", "train"),
            Times{900});
}

TEST(DeadNodes, NothingIsGivenUpWhileMostNodesAreSilent) {
  const std::string input = nodesOf(5, 2) + Training{.annotations = "muster.dev/replace-after: 30s"}.yaml() +
                            silentAt("n0", "10m") + silentAt("n3", "10m") + silentAt("n4", "10m");
  EXPECT_EQ(Simulated(input, kUntilAnHour).times("evict", "train"), Times{});
  EXPECT_HAS(manifest::toJson(askMuster({"explain", "jobset/train", "--until", "1h"}, input)), "most nodes are silent");
  // The node that stays away has its time again, from when the others are back.
  EXPECT_EQ(Simulated(input + nodeAt("n3", "30m") + nodeAt("n4", "30m"), kUntilAnHour).times("evict", "train"),
            Times(2, 1860));
}

TEST(DeadNodes, ADrainFreesTheGangsOfADeadNodeAtOnce) {
  std::string drained = nodeAt("n0", "11m", "Unknown", "a", "spec: {unschedulable: true}");
  drained.insert(drained.find("muster.dev/arrive-at"), "muster.dev/drain-by: 11m, ");
  const Simulated run(nodesOf(4, 2) + Training{}.yaml() + silentAt("n0", "10m") + drained, kUntilAnHour);
  EXPECT_EQ(run.times("evict", "train"), Times(2, 660));
  EXPECT_EQ(run.times("bind", "train"), (Times{0, 0, 690, 690}));
}

const std::string kRacks = R"(---
{apiVersion: kai.scheduler/v1alpha1, kind: Topology, metadata: {name: hall}, spec: {levels: [{nodeLabel: rack}]}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: Topology, metadata: {name: hall},
 spec: {levels: [{nodeLabel: rack}, {nodeLabel: kubernetes.io/hostname}]}}
)" + queueOfGpus(32) + R"(---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: any},
 spec: {topologyName: hall, nodeLabels: {kubernetes.io/os: linux}}}
)";

std::string linuxNodes(std::string nodes) {
  for (size_t at = 0; (at = nodes.find("rack: ", at)) != std::string::npos; at += 40)
    nodes.insert(at, "kubernetes.io/os: linux, ");
  return nodes;
}

TEST(DeadNodes, AGangIsMendedInItsRackWhereItCanBeAndElseMovesWhole) {
  const Training ofKai{.annotations = "kai.scheduler/topology: hall, kai.scheduler/topology-required-placement: rack",
                       .job = "backoffLimit: 9"};
  const Training ofKueue{.labels = kInTeam,
                         .job = "backoffLimit: 9",
                         .pod = {.gpus = 8, .annotations = "kueue.x-k8s.io/podset-required-topology: rack"}};
  const std::string nodes =
      nodesOf(2, 2) + nodeAt("b0", "1m", "True", "b") + nodeAt("b1", "1m", "True", "b") + silentAt("n0", "10m");
  for (const Training& job : {ofKai, ofKueue}) {
    const Simulated mended(linuxNodes(nodes + nodeAt("n2", "1m")).append(kRacks) + job.yaml(), kUntilAnHour);
    EXPECT_EQ(nodesUnder(mended), "n1 n2");
    EXPECT_EQ(mended.times("evict", "train"), Times{900});
    const Simulated moved(linuxNodes(nodes) + kRacks + job.yaml(), kUntilAnHour);
    EXPECT_EQ(nodesUnder(moved), "b0 b1");
    EXPECT_EQ(moved.times("evict", "train"), (Times{900, 905}));
  }
}

TEST(DeadNodes, AGangThatFitsNowhereGivesItsOtherNodesBack) {
  const auto inputFor = [](const std::string& labels) {
    return nodesOf(3, 3) + queueOfGpus(24) + Training{.pods = 3, .labels = labels, .job = "backoffLimit: 9"}.yaml() +
           silentAt("n0", "10m") + nodeAt("n0", "40m");
  };
  for (const std::string& labels : {std::string(), kInTeam}) {
    const Simulated run(inputFor(labels), kUntilAnHour);
    EXPECT_EQ(run.times("evict", "train"), (Times{900, 1380, 1380})) << labels;
    EXPECT_EQ(run.times("bind", "train"), (Times{0, 0, 0, 2400, 2400, 2400})) << labels;
  }
  const ScratchFolder scratch;
  const std::string config =
      scratch.write("config.yaml", R"({apiVersion: config.kueue.x-k8s.io/v1beta2, kind: Configuration,
    waitForPodsReady: {timeout: 1h}})");
  EXPECT_EQ(Simulated(inputFor(kInTeam), {"--until", "1h", "--config", config}).times("evict", "train"), Times{900});
}

TEST(DeadNodes, ANoExecuteTaintDeletesThePodsThatDoNotTolerateIt) {
  const std::string toleration = "tolerations: [{key: k, operator: Exists, tolerationSeconds: 60, effect: NoExecute}]";
  const Simulated run(nodeAt("n0", "0s") + barePod("plain") + barePod("patient", {.podSpec = toleration}) +
                      nodeAt("n0", "10m", "True", "a", "spec: {taints: [{key: k, effect: NoExecute}]}"));
  EXPECT_EQ(run.times("evict", "plain"), Times{600});
  EXPECT_EQ(run.times("evict", "patient"), Times{660});
}

TEST(DeadNodes, APodEndsOnlyOnceItsNodeCanSaySo) {
  const Simulated run(nodesOf(3, 1) + barePod("p", {.runFor = "11m"}) + silentAt("n0", "10m") + nodeAt("n0", "13m"));
  EXPECT_EQ(run.times("finish", "p"), Times{780});
}

TEST(RepeatOffenders, AGangTakesTheNodesWithTheFewestRecentFaults) {
  const auto nodesAt = [](const std::string& arrival) {
    std::string input = nodesOf(4, 4) + Training{.annotations = "muster.dev/arrive-at: " + arrival}.yaml();
    for (const auto& [node, minute] : {std::pair("n0", 10), {"n0", 20}, {"n1", 30}, {"n1", 40}, {"n2", 50}})
      input += silentAt(node, fmt::format("{}m", minute)) + nodeAt(node, fmt::format("{}m", minute + 1));
    return nodesUnder(Simulated(input));
  };
  EXPECT_EQ(nodesAt("29d"), "n2 n3");
  EXPECT_EQ(nodesAt("31d"), "n0 n1");
}

}  // namespace
}  // namespace muster::test
