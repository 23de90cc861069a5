// The promises where the two policies meet, and where a ClusterQueue gets what the fair queues have.
#include "sim/run.h"
#include "support/queue_texts.h"

namespace muster::test {
namespace {

using Names = std::vector<std::string>;

// An Indexed Job, which is one gang. `queue` is "kai:NAME", "kueue:NAME" or empty.
struct GangText {
  std::string name;
  std::string queue;
  int pods = 1;
  int gpus = 8;
  std::string at = "0s";
  std::string runFor;
  int priority = 0;
  int limitSeconds = 0;
  std::string podSpec;
  int cpus = 1;

  std::string podTemplate() const {
    return fmt::format(
        "{{metadata: {{annotations: {{{}}}}}, spec: {{restartPolicy: Never, priorityClassName: p{}, containers: "
        "[{{name: "
        "main, image: work, resources: {{requests: {{cpu: {}}}, limits: {{nvidia.com/gpu: {}}}}}}}], {}}}}}",
        runFor.empty() ? "" : "muster.dev/run-for: " + runFor, priority, cpus, gpus, podSpec);
  }
  std::string labels() const {
    if (queue.empty()) return "";
    return queue.starts_with("kai:") ? "kai.scheduler/queue: " + queue.substr(4)
                                     : "kueue.x-k8s.io/queue-name: " + queue.substr(6);
  }
  operator std::string() const {  // NOLINT(google-explicit-constructor)
    return fmt::format(
        "---\n{{apiVersion: batch/v1, kind: Job, metadata: {{name: {0}, labels: {{{1}}}, annotations: "
        "{{muster.dev/arrive-at: {2}}}}}, spec: {{completionMode: Indexed, parallelism: {3}, completions: {3}, {4}"
        "template: {5}}}}}\n",
        name, labels(), at, pods, limitSeconds > 0 ? fmt::format("activeDeadlineSeconds: {}, ", limitSeconds) : "",
        podTemplate());
  }
};

std::string documents(const Names& parts) {
  std::string text;
  for (const int value : {0, 10, 20, 90})
    text += fmt::format(
        "---\n{{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {{name: p{0}}}, value: {0}}}\n",
        value);
  for (const std::string& part : parts) text += part;
  return text;
}

std::string nodesText(int count, const std::string& pool = "a", int gpus = 8, const std::string& spec = "") {
  std::string text;
  for (int index = 0; index < count; ++index) {
    text += fmt::format(
        "---\n{{apiVersion: v1, kind: Node, metadata: {{name: {0}{1}, labels: {{pool: {0}, kubernetes.io/hostname: "
        "{0}{1}}}}}, spec: {{{3}}}, status: {{allocatable: {{cpu: 16, memory: 64Gi, pods: 110, nvidia.com/gpu: "
        "{2}}}}}}}\n",
        pool, index, gpus, spec);
  }
  return text;
}

std::string flavorText(const std::string& pool) {
  return kueueObjectText("ResourceFlavor", pool, "spec: {nodeLabels: {pool: " + pool + "}}");
}

constexpr auto kReclaims = "cohortName: all, preemption: {reclaimWithinCohort: Any, withinClusterQueue: LowerPriority}";

// Each flavor has the given GPUs, and CPUs to spare.
std::string gpuQueueText(const std::string& name, const std::vector<std::pair<std::string, int>>& quotas,
                         const std::string& spec = "", int cpus = 1000) {
  std::string flavors;
  for (const auto& [flavor, gpus] : quotas) {
    flavors += fmt::format(
        "{{name: {}, resources: [{{name: nvidia.com/gpu, nominalQuota: {}}}, {{name: cpu, nominalQuota: {}}}]}}, ",
        flavor, gpus, cpus);
  }
  return kueueObjectText("ClusterQueue", name,
                         fmt::format("spec: {{namespaceSelector: {{}}, resourceGroups: [{{coveredResources: "
                                     "[nvidia.com/gpu, cpu], flavors: [{}]}}], {}}}",
                                     flavors, spec)) +
         kueueObjectText("LocalQueue", name, "spec: {clusterQueue: " + name + "}");
}

// Each role is one replicated job, and `more` holds further members of it.
std::string jobSetText(const std::string& queue, const std::vector<std::pair<GangText, std::string>>& roles) {
  std::string jobs;
  for (const auto& [role, more] : roles) {
    jobs += fmt::format(
        "{{name: {0}, replicas: 1, template: {{spec: {{parallelism: {1}, completions: {1}, template: {2}}}}}, {3}}}, ",
        role.name, role.pods, role.podTemplate(), more);
  }
  return fmt::format(
      "---\n{{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: {{name: set, labels: "
      "{{kueue.x-k8s.io/queue-name: {}}}}}, spec: {{replicatedJobs: [{}]}}}}\n",
      queue, jobs);
}

Simulated playUntil(const std::string& until, const Names& parts) {
  return Simulated(documents(parts), {"--until", until});
}

TEST(Reservations, AWorkloadWithADeclaredLimitBackfillsRoomAndQuota) {
  // With a quota of 24 the large job lacks room and quota, and with more only room. With six nodes it lacks only quota.
  for (const auto& [nodes, quota] : {std::pair(3, 24), {3, 100}, {6, 24}}) {
    const Simulated run = playUntil("6h", {nodesText(nodes), flavorText("a"), gpuQueueText("lab", {{"a", quota}}),
                                           GangText{"long", "kueue:lab", 1, 8, "0s", "4h", 0, 4 * 3600 + 60},
                                           GangText{"large", "kueue:lab", 3, 8, "1m", "1h"},
                                           GangText{"brief", "kueue:lab", 1, 8, "1h", "10m", 0, 900},
                                           GangText{"open", "kueue:lab", 1, 8, "1h", "10m"}});
    EXPECT_EQ(run.times("bind", "brief"), Times{3600}) << nodes << " " << quota;
    EXPECT_EQ(run.times("bind", "large"), (Times{14400, 14400, 14400})) << nodes << " " << quota;
    EXPECT_EQ(run.times("bind", "open"), Times{18000}) << nodes << " " << quota;
  }
}

TEST(Reservations, ABorrowersNeverKeepsAGuaranteeWaiting) {
  for (const std::string borrower : {"kai:", "kueue:"}) {
    for (const std::string owner : {"kai:", "kueue:"}) {
      const Simulated run = playUntil(
          "3h",
          {nodesText(3), flavorText("a"), kaiQueue("red", 8, -1), kaiQueue("blue", 16, -1),
           gpuQueueText("red", {{"a", 8}}, "cohortName: all"), gpuQueueText("blue", {{"a", 16}}, "cohortName: all"),
           GangText{"steady", owner + "blue", 1, 8, "0s", "2h"}, GangText{"large", borrower + "red", 3, 8, "1m", "10m"},
           GangText{"guest", borrower + "red", 2, 8, "50m", "10m"},
           GangText{"own", owner + "blue", 1, 8, "1h", "10m"}});
      EXPECT_EQ(run.times("bind", "own"), Times{3600}) << borrower << owner;
      EXPECT_EQ(run.times("bind", "large"), (Times{7200, 7200, 7200})) << borrower << owner;
      EXPECT_EQ(run.times("bind", "guest"), (Times{7800, 7800})) << borrower << owner;
    }
  }
}

TEST(Reservations, AGangAboveItsShareOutlastsAStreamAndThenRunsAsLongAsItWaited) {
  Names parts{nodesText(2), kaiQueue("red", 0, -1), kaiQueue("blue", 0, -1), GangText{"wide", "kai:red", 2, 8, "6m"}};
  for (int index = 0; index < 40; ++index)
    parts.push_back(GangText{fmt::format("small{}", index), "kai:blue", 1, 8, fmt::format("{}m", 5 * index), "10m"});
  const Simulated run = playUntil("90m", parts);
  EXPECT_EQ(run.times("bind", "wide"), (Times{2700, 2700}));
  EXPECT_EQ(run.times("evict", "wide"), (Times{2700 + 2340, 2700 + 2340}));
}

TEST(Victims, TheBorrowerThatLosesTheLeastWorkGoes) {
  for (const std::string dialect : {"kai:", "kueue:"}) {
    const Simulated run =
        playUntil("11h", {nodesText(6), flavorText("a"), kaiQueue("train", 0, -1), kaiQueue("eval", 48, -1),
                          gpuQueueText("train", {{"a", 0}}, kReclaims), gpuQueueText("eval", {{"a", 48}}, kReclaims),
                          GangText{"minor", dialect + "train"}, GangText{"major", dialect + "train", 5, 8, "1m"},
                          GangText{"probe", dialect + "eval", 1, 1, "10h"}});
    EXPECT_EQ(run.times("evict", ""), Times{36000}) << dialect;
    EXPECT_EQ(run.count("Running", "major"), 5) << dialect;
    EXPECT_EQ(run.count("Running", "probe"), 1) << dialect;
  }
}

TEST(Victims, AJobThatWasEvictedBeforeIsDearer) {
  // At the second eviction `young` has run 40 minutes, which count twice, and `old` an hour.
  const Simulated run = playUntil(
      "2h", {nodesText(2), flavorText("a"), gpuQueueText("lab", {{"a", 16}}, kReclaims), GangText{"old", "kueue:lab"},
             GangText{"young", "kueue:lab", 1, 8, "5m"}, GangText{"first", "kueue:lab", 1, 8, "10m", "570s", 90},
             GangText{"second", "kueue:lab", 1, 8, "1h", "", 90}});
  EXPECT_EQ(run.times("evict", "young"), Times{600});
  EXPECT_EQ(run.times("evict", "old"), Times{3600});
}

TEST(Victims, AWorkloadTakesWhatFreesANodeAndNotWhatIsCheapest) {
  const std::string onFirst = "nodeSelector: {kubernetes.io/hostname: a0}";
  const Simulated run = playUntil(
      "10m",
      {nodesText(2), flavorText("a"), gpuQueueText("owner", {{"a", 8}}, kReclaims),
       gpuQueueText("guest", {{"a", 2}}, "cohortName: all"), gpuQueueText("other", {{"a", 4}}, "cohortName: all"),
       GangText{"fixed", "kueue:other", 1, 4, "0s", "", 0, 0, onFirst},
       GangText{"cheap", "kueue:guest", 1, 2, "0s", "", 0, 0, onFirst},
       GangText{"dear", "kueue:guest", 1, 2, "0s", "", 20, 0, "nodeSelector: {kubernetes.io/hostname: a1}"},
       GangText{"own", "kueue:owner", 1, 8, "1m"}});
  EXPECT_EQ(run.times("evict", ""), Times{60});
  EXPECT_EQ(run.count("Running", "cheap"), 1);
  EXPECT_EQ(run.field("node", "own"), Names{"a1"});
}

TEST(Victims, OneThatHasNoGpuGoesIfItHasTheNodesCpus) {
  const Simulated run =
      playUntil("10m", {nodesText(1), flavorText("a"), gpuQueueText("lab", {{"a", 8}}, kReclaims),
                        GangText{"gpus", "kueue:lab"}, GangText{"cpus", "kueue:lab", 1, 0, "0s", "", 0, 0, "", 14},
                        GangText{"urgent", "kueue:lab", 1, 8, "1m", "", 90, 0, "", 8}});
  EXPECT_EQ(run.times("evict", ""), (Times{60, 60}));
  EXPECT_EQ(run.times("bind", "urgent"), Times{90});
}

TEST(Victims, OnePlanBothReclaimsAndPreempts) {
  const Simulated run =
      playUntil("10m", {nodesText(4), kaiQueue("red", 24, -1), kaiQueue("blue", 8, -1), GangText{"own0", "kai:red"},
                        GangText{"own1", "kai:red"}, GangText{"loan0", "kai:blue"}, GangText{"loan1", "kai:blue"},
                        GangText{"urgent", "kai:red", 3, 8, "1m", "", 90}});
  EXPECT_EQ(run.times("bind", "urgent"), (Times{90, 90, 90}));
  EXPECT_EQ(run.count("Running", "loan"), 1);
}

TEST(Victims, ABorrowerDoesNotTakeWhatItsQueuesGuaranteeReclaimed) {
  const Simulated run =
      playUntil("3h", {nodesText(3), flavorText("a"), gpuQueueText("red", {{"a", 8}}, kReclaims),
                       gpuQueueText("blue", {{"a", 0}}, kReclaims), gpuQueueText("spare", {{"a", 100}}, kReclaims),
                       GangText{"loan", "kueue:blue", 3}, GangText{"large", "kueue:red", 3, 8, "1m", "", 90},
                       GangText{"own", "kueue:red", 1, 8, "1h", "1h"}});
  EXPECT_EQ(run.times("finish", "own"), Times{7230});
  EXPECT_EQ(run.times("evict", "own"), Times());
}

TEST(Victims, NothingStartsThatWaitingWorkWouldEvictAtOnce) {
  // When `fixed` ends, `filler` fits in its room, and `urgent` fits only with `low` gone too.
  const Simulated run =
      playUntil("20m", {nodesText(1), GangText{"fixed", "", 1, 4, "0s", "602s", 90}, GangText{"low", "", 1, 4},
                        GangText{"filler", "", 1, 4, "1m"}, GangText{"urgent", "", 1, 8, "10m", "", 20}});
  EXPECT_EQ(run.times("bind", "filler"), Times());
  EXPECT_EQ(run.times("bind", "urgent"), Times{632});
}

TEST(AcrossDialects, AGuaranteeIsTakenBackInBothDirectionsAndNoFurther) {
  for (const auto& [borrower, owner] : {std::pair("kai:guest", "kueue:lab"), {"kueue:guest", "kai:lab"}}) {
    const Simulated run =
        playUntil("20m", {nodesText(3), flavorText("a"), kaiQueue("guest", 8, -1), kaiQueue("lab", 24, -1),
                          gpuQueueText("guest", {{"a", 8}}, kReclaims), gpuQueueText("lab", {{"a", 24}}, kReclaims),
                          GangText{"loan0", borrower}, GangText{"loan1", borrower}, GangText{"loan2", borrower},
                          GangText{"own0", owner, 1, 8, "1m"}, GangText{"own1", owner, 1, 8, "2m"},
                          GangText{"own2", owner, 1, 8, "3m"}});
    EXPECT_EQ(run.times("bind", "own"), (Times{90, 150})) << owner;
    EXPECT_EQ(run.count("Running", "loan"), 1) << owner;
  }
}

TEST(AcrossDialects, AClusterQueueThatMayNotReclaimTakesNothingBack) {
  const Simulated run =
      playUntil("20m", {nodesText(1), flavorText("a"), kaiQueue("guest", 0, -1), gpuQueueText("lab", {{"a", 8}}),
                        GangText{"loan", "kai:guest"}, GangText{"own", "kueue:lab", 1, 8, "1m"}});
  EXPECT_EQ(run.times("evict", ""), Times());
}

TEST(AcrossDialects, PriorityDecidesBetweenUnqueuedWorkAndAClusterQueues) {
  for (const auto& [first, second] : {std::pair("", "kueue:lab"), {"kueue:lab", ""}}) {
    for (const int priority : {0, 10, 20}) {
      const Simulated run = playUntil(
          "10m", {nodesText(1), flavorText("a"), gpuQueueText("lab", {{"a", 8}}),
                  GangText{"first", first, 1, 8, "0s", "", 10}, GangText{"second", second, 1, 8, "1m", "", priority}});
      EXPECT_EQ(run.times("bind", "second"), priority > 10 ? Times{90} : Times()) << first << priority;
      EXPECT_EQ(run.count("Running"), 1) << first << priority;
    }
  }
}

TEST(AcrossDialects, AFairQueueReclaimsNoUnqueuedPodOfHigherPriority) {
  for (const int priority : {10, 20}) {
    const Simulated run =
        playUntil("10m", {nodesText(1), kaiQueue("lab", 8, -1), GangText{"loose", "", 1, 8, "0s", "", priority},
                          GangText{"own", "kai:lab", 1, 8, "1m", "", 10}});
    EXPECT_EQ(run.count("Running", "own"), priority == 10 ? 1 : 0);
  }
}

TEST(Shares, ComeOnlyFromUsableNodesAndDemandThatCouldRun) {
  const Names idle{nodesText(2, "b", 8, "unschedulable: true"),
                   nodesText(2, "b", 8, "taints: [{key: serving, effect: NoSchedule}]"),
                   GangText{"ghost", "kai:ghost", 1, 8, "0s", "", 0, 0, "nodeSelector: {pool: none}"},
                   GangText{"ghost", "kai:ghost", 3},
                   GangText{"ghost", "kai:ghost", 1, 9},
                   GangText{"ghost", "kai:capped", 2}};
  for (const std::string& extra : idle) {
    const Simulated run =
        playUntil("10m", {nodesText(2), extra, kaiQueue("ghost", 0, -1), kaiQueue("capped", 0, 8),
                          kaiQueue("red", 0, -1), kaiQueue("blue", 0, -1), GangText{"red0", "kai:red"},
                          GangText{"red1", "kai:red"}, GangText{"blue", "kai:blue", 1, 8, "1m"}});
    EXPECT_EQ(run.times("bind", "blue"), Times{90}) << extra;
  }
}

TEST(Flavors, AreChosenForAllPodSetsTogether) {
  const Simulated swapped = playUntil("5m", {nodesText(2), nodesText(1, "b"), flavorText("a"), flavorText("b"),
                                             gpuQueueText("lab", {{"a", 16}, {"b", 8}}),
                                             jobSetText("lab", {{{"chief"}, ""}, {{"worker", "", 2}, ""}})});
  EXPECT_EQ(swapped.field("node", "set-chief"), Names{"b0"});
  EXPECT_EQ(swapped.count("Running"), 3);

  // Only one of 4^8 choices fits.
  Names parts{nodesText(8, "d"), flavorText("d"), gpuQueueText("lab", {{"a", 99}, {"b", 99}, {"c", 99}, {"d", 99}})};
  for (const std::string pool : {"a", "b", "c"}) parts.push_back(nodesText(1, pool, 4) + flavorText(pool));
  std::vector<std::pair<GangText, std::string>> roles;
  roles.reserve(8);
  for (int index = 0; index < 8; ++index) roles.emplace_back(GangText{fmt::format("r{}", index)}, "");
  parts.push_back(jobSetText("lab", roles));
  EXPECT_EQ(playUntil("5m", parts).count("Running"), 8);
}

TEST(Flavors, TheReasonNamesTheOneWhoseQuotaIsUsedUp) {
  for (const auto& [first, second] : {std::pair("a", "b"), {"b", "a"}}) {
    const Simulated run = playUntil("5m", {nodesText(2), nodesText(1, "b", 4), flavorText("a"), flavorText("b"),
                                           gpuQueueText("lab", {{first, 8}, {second, 8}}),
                                           GangText{"first", "kueue:lab"}, GangText{"next", "kueue:lab", 1, 8, "1m"}});
    EXPECT_HAS(
        run.field("message", "next").at(0),
        "insufficient unused quota for nvidia.com/gpu in flavor a, 8 more needed; in flavor b its pods do not fit: "
        "no node fits: 2 nodes are of another flavor, 1 lacks nvidia.com/gpu");
  }
}

TEST(Stages, ReuseTheSameNodesAndKeepThemInBetween) {
  const Simulated run = playUntil(
      "1h", {nodesText(2), flavorText("a"), gpuQueueText("lab", {{"a", 100}}),
             jobSetText("lab", {{{"train", "", 2, 8, "", "10m"}, ""},
                                {{"eval", "", 4, 4, "", "10m"}, "dependsOn: [{name: train, status: Complete}]"}}),
             GangText{"rival", "kueue:lab", 1, 8, "1m"}});
  EXPECT_EQ(run.times("bind", "set-eval"), (Times{600, 600, 600, 600}));
  EXPECT_EQ(run.times("bind", "rival"), Times{1200});
}

std::string memberText(const std::string& name, int gpus, int cpus) {
  return fmt::format(
      "---\n{{apiVersion: v1, kind: Pod, metadata: {{name: {}, labels: {{kueue.x-k8s.io/podset: main}}, annotations: "
      "{{kueue.x-k8s.io/workload: {}, muster.dev/arrive-at: 10s}}}}, spec: {{restartPolicy: Never, containers: "
      "[{{name: "
      "main, image: work, resources: {{requests: {{cpu: {}}}, limits: {{nvidia.com/gpu: {}}}}}}}]}}}}\n",
      name, name.substr(0, name.find('-')), cpus, gpus);
}

std::string bareWorkloadText(const std::string& name, int pods, int gpus) {
  return kueueObjectText("Workload", name,
                         fmt::format("spec: {{queueName: lab, podSets: [{{name: main, count: {}, template: {}}}]}}",
                                     pods, GangText{.gpus = gpus}.podTemplate()));
}

TEST(Charges, PodsThatNameAWorkloadRunOnlyWithinItsGrantAndItsFlavor) {
  Names parts{nodesText(4, "b"), nodesText(4, "c"), flavorText("c"), gpuQueueText("lab", {{"c", 16}}),
              bareWorkloadText("w", 1, 8)};
  for (int index = 0; index < 4; ++index) parts.push_back(memberText(fmt::format("w-{}", index), 8, 1));
  const Simulated run = playUntil("5m", parts);
  EXPECT_EQ(run.field("node", "w-"), (Names{"c0", "", "", ""}));
  EXPECT_HAS(run.field("message", "w-1").at(0), "its Workload has quota for 1 pod");
}

TEST(Charges, APodThatAsksForMoreThanItsTemplateIsChargedForThat) {
  const Names queue{nodesText(4), flavorText("a"), gpuQueueText("lab", {{"a", 8}}, "", 4)};
  const auto with = [&](Names more) {
    more.insert(more.end(), queue.begin(), queue.end());
    return playUntil("5m", more);
  };
  const Simulated over = with({bareWorkloadText("w", 2, 1), memberText("w-0", 8, 1), memberText("w-1", 8, 1)});
  EXPECT_EQ(over.count("Running"), 0);
  EXPECT_HAS(over.field("message", "w-0").at(0), "its pods ask for more nvidia.com/gpu than its Workload was granted");
  EXPECT_EQ(with({bareWorkloadText("w", 1, 1), memberText("w-0", 8, 1), GangText{"next", "kueue:lab", 1, 1, "1m"}})
                .count("Running"),
            1);

  // Four workloads fill the quota of CPUs, and each pod gets a sidecar.
  Names sidecars;
  for (const std::string name : {"u", "v", "w", "x"})
    sidecars.push_back(bareWorkloadText(name, 1, 1) + memberText(name + "-0", 1, 2));
  EXPECT_EQ(with(sidecars).count("Running"), 2);
}

TEST(Charges, APodThatOutlivesItsWorkloadsGrantIsEvictedForTheClaimant) {
  const Simulated run = playUntil(
      "10m", {nodesText(1), flavorText("a"), gpuQueueText("lab", {{"a", 8}}, kReclaims), bareWorkloadText("w", 1, 8),
              memberText("w-0", 8, 1), GangText{"urgent", "kueue:lab", 1, 8, "1m", "", 90}});
  EXPECT_EQ(run.times("bind", "w-0"), Times{10});
  ASSERT_EQ(run.times("bind", "urgent").size(), 1);
  EXPECT_LE(run.times("bind", "urgent")[0], 150);
}

TEST(StrictHeads, KeepTheirQuotaWhenANewNodeWakesEveryone) {
  const ScratchFolder scratch;
  const std::string config = scratch.write(
      "config.yaml",
      "{apiVersion: config.kueue.x-k8s.io/v1beta2, kind: Configuration, fairSharing: {preemptionStrategies: "
      "[LessThanOrEqualToFinalShare]}}");
  const std::string strict = "cohortName: all, queueingStrategy: StrictFIFO, ";
  std::string late = nodesText(1, "b");
  late.insert(late.find("metadata: {") + 11, "annotations: {muster.dev/arrive-at: 1m}, ");
  const Simulated run(
      documents({nodesText(2), late, flavorText("a"),
                 gpuQueueText("x", {{"a", 6}},
                              strict + "fairSharing: {weight: 2}, preemption: {reclaimWithinCohort: LowerPriority}"),
                 gpuQueueText("w", {{"a", 4}}, strict + "preemption: {withinClusterQueue: LowerPriority}"),
                 gpuQueueText("z", {{"a", 2}}, "cohortName: all"), GangText{"x1", "kueue:x", 1, 6, "0s", "", 10},
                 GangText{"w1", "kueue:w", 1, 4, "1s", "", 10}, GangText{"w2", "kueue:w", 1, 1, "2s"},
                 GangText{"z1", "kueue:z", 1, 1, "3s"}, GangText{"head", "kueue:x", 1, 2, "4s", "", 0},
                 GangText{"urgent", "kueue:w", 1, 1, "5s", "", 90}}),
      {"--admit-on=quota", "--config", config, "--until=5m"});
  EXPECT_EQ(run.count("Running"), 4);
  EXPECT_EQ(run.count("Running", "w2"), 1);
}

TEST(Advice, AQueuedJobIsToldWhoHoldsItsQuotaOrItsRoomAndWhatWouldStartIt) {
  const auto explained = [](const std::string& job, const Names& parts) {
    return runMuster({"explain", "job/" + job, "-f", "-", "--until", "1h"}, documents(parts)).output;
  };
  const std::string quota = explained(
      "next", {nodesText(4), flavorText("a"), gpuQueueText("lab", {{"a", 16}}, kReclaims),
               GangText{"first", "kueue:lab", 2, 8, "0s", "", 10}, GangText{"next", "kueue:lab", 1, 8, "50m"}});
  EXPECT_HAS(quota, "default/first (16 nvidia.com/gpu of flavor a, in queue lab)");
  EXPECT_HAS(quota, "raise lab's nominalQuota to 24 nvidia.com/gpu in flavor a");
  EXPECT_HAS(quota, "raise its priority above 10, so that it can preempt");

  const std::string room =
      explained("next", {nodesText(2), flavorText("a"), gpuQueueText("lab", {{"a", 100}}),
                         GangText{"long", "kueue:lab", 1, 8, "0s", "", 0, 7200},
                         GangText{"large", "kueue:lab", 2, 8, "1m"}, GangText{"next", "kueue:lab", 1, 8, "50m"}});
  EXPECT_HAS(room, "default/large (a reservation for 2 pods, in queue lab)");
  EXPECT_HAS(room, "declare a time limit (activeDeadlineSeconds) of at most 1h");
  EXPECT_FALSE(room.contains("free 8")) << room;

  const Names unqueued{nodesText(2), GangText{"long"}, GangText{"large", "", 2, 8, "1m"},
                       GangText{"next", "", 1, 8, "50m"}};
  EXPECT_HAS(explained("large", unqueued), "default/long (1 pod on the reserved nodes, in queue default)");
  EXPECT_HAS(explained("large", unqueued), "free 8 more nvidia.com/gpu on node a0");
  EXPECT_FALSE(explained("next", unqueued).contains("nobody"));
}

}  // namespace
}  // namespace muster::test
