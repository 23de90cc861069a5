#include <set>

#include "sim/run.h"

namespace muster::test {
namespace {

using NodeSet = std::set<std::string>;

const std::string kFaulty = "muster.dev/fail-after: 1m";
const std::string kQueued = R"(---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: any}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: team}, spec: {namespaceSelector: {},
 resourceGroups: [{coveredResources: [nvidia.com/gpu], flavors: [{name: any, resources: [{name: nvidia.com/gpu, nominalQuota: 800}]}]}]}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: default}, spec: {clusterQueue: team}}
)";

std::string markedNode(const std::string& name, const std::string& annotations, const std::string& spec = "",
                       int gpus = 8, const std::string& labels = "") {
  return fmt::format(
      "---\n{{apiVersion: v1, kind: Node, metadata: {{name: {}, annotations: {{{}}}, labels: {{{}}}}}, spec: {{{}}}, "
      "status: {{allocatable: {{cpu: 64, nvidia.com/gpu: {}}}}}}}\n",
      name, annotations, labels, spec, gpus);
}

// Cordoned from `from` on.
std::string drainedNode(const std::string& name, const std::string& from, const std::string& by,
                        const std::string& more = "") {
  return markedNode(name, fmt::format("muster.dev/arrive-at: {}, muster.dev/drain-by: {}, {}", from, by, more),
                    "unschedulable: true");
}

std::string soundNodes(int first, int last, const std::string& annotations = "") {
  std::string nodes;
  for (int index = first; index <= last; ++index) nodes += markedNode(fmt::format("n{}", index), annotations);
  return nodes;
}

std::string gangSpec(int pods) {
  return fmt::format("completionMode: Indexed, parallelism: {0}, completions: {0}, backoffLimit: 0", pods);
}

std::string restartingSet(int jobs, int pods, int restarts = 5, const std::string& annotations = "") {
  return workload("JobSet", "train",
                  fmt::format("failurePolicy: {{maxRestarts: {}}}, replicatedJobs: [{{name: w, replicas: {}, template: "
                              "{{spec: {{{}, {}}}}}}}]",
                              restarts, jobs, gangSpec(pods),
                              podTemplate({.gpus = 8, .runFor = "1h", .podSpec = "restartPolicy: Never"})),
                  {.annotations = annotations});
}

// Of the pods with that prefix, between the two times.
NodeSet boundTo(const Simulated& run, std::string_view prefix, double from = 0, double until = 1e9) {
  NodeSet nodes;
  for (const manifest::Value& event : run.json["events"].items()) {
    const double time = event["t"].number();
    if (event["type"].text() == "bind" && event["pod"].text().starts_with(prefix) && time >= from && time <= until)
      nodes.emplace(event["node"].text());
  }
  return nodes;
}

TEST(Restarts, AGangKeepsItsHealthyNodesAndAvoidsTheFailedOne) {
  for (const std::string& queues : {std::string(), kQueued}) {
    // Left to itself, the engine would choose the first nodes, which come free only later.
    const Simulated run(queues + soundNodes(1, 4) + markedNode("n5", kFaulty) + soundNodes(6, 7) +
                        workload("Job", "early", gangSpec(4), {.gpus = 8, .runFor = "30s"}) + restartingSet(1, 3));
    EXPECT_EQ(boundTo(run, "train", 0, 0), (NodeSet{"n5", "n6", "n7"}));
    EXPECT_EQ(boundTo(run, "train", 1), (NodeSet{"n1", "n6", "n7"}));
    EXPECT_EQ(run.count("Succeeded", "train"), 3);
  }
}

TEST(Restarts, OnlyTheSliceThatFailedMoves) {
  std::string nodes;
  for (int index = 0; index < 8; ++index) {
    const std::string marks = index == 4 ? kFaulty : index < 4 ? "muster.dev/arrive-at: 10s" : "";
    nodes += markedNode(fmt::format("n{}", index), marks, "", 8, fmt::format("pool: p{}", index / 2));
  }
  for (const std::string& queues : {std::string(), kQueued}) {
    const Simulated run(queues + nodes + restartingSet(2, 2, 5, "alpha.jobset.sigs.k8s.io/exclusive-topology: pool"));
    EXPECT_EQ(boundTo(run, "train", 1), (NodeSet{"n0", "n1", "n6", "n7"}));
    EXPECT_EQ(run.count("Succeeded", "train"), 4);
  }
}

TEST(Restarts, WaitingWorkDoesNotTakeTheRoomAndTheFailedNodeIsTheLastResort) {
  const std::string healed = markedNode("n1", kFaulty) + markedNode("n1", "muster.dev/arrive-at: 10s");
  for (const std::string& queues : {std::string(), kQueued}) {
    for (const std::string annotations : {"", "alpha.jobset.sigs.k8s.io/exclusive-topology: pool"}) {
      std::string nodes = healed + soundNodes(2, 3);
      for (size_t at = 0; (at = nodes.find("labels: {}", at)) != std::string::npos;)
        nodes.replace(at, 10, "labels: {pool: p}");
      const Simulated run(queues + nodes + restartingSet(1, 3, 5, annotations) +
                          workload("Job", "small", "", {.gpus = 8, .runFor = "10h", .arriveAt = "5s"}));
      EXPECT_EQ(run.times("bind", "train"), (Times{0, 0, 0, 90, 90, 90})) << annotations;
      EXPECT_EQ(run.times("bind", "small"), Times{3690}) << annotations;
    }
  }
}

TEST(Restarts, AGangDoesNotWaitForPodsThatTerminateElsewhere) {
  const Shape slow{.gpus = 8, .podSpec = "terminationGracePeriodSeconds: 600"};
  const Simulated run(soundNodes(1, 1) + drainedNode("n1", "50s", "50s") + markedNode("n2", kFaulty) +
                      soundNodes(3, 4) + barePod("slow", slow) + restartingSet(1, 2));
  EXPECT_EQ(run.times("evict", "slow"), Times{50});
  EXPECT_EQ(run.times("bind", "train"), (Times{0, 0, 90, 90}));
}

TEST(Restarts, RoomIsNotKeptForAJobThatHasFailedForGood) {
  const Simulated run(markedNode("n1", kFaulty) + soundNodes(2, 2) + restartingSet(1, 2, 0) +
                      barePod("next", {.gpus = 8, .runFor = "1s", .arriveAt = "5s"}));
  EXPECT_EQ(run.times("bind", "next"), Times{90});
}

TEST(Restarts, RoomIsKeptOnlyBrieflyAndYieldsToHigherPriority) {
  // The failed index is never replaced, and the Job goes on.
  const std::string input =
      markedNode("n1", kFaulty) + soundNodes(2, 2) +
      workload("Job", "train", "completionMode: Indexed, parallelism: 2, completions: 2, backoffLimitPerIndex: 0",
               {.gpus = 8, .runFor = "1h", .podSpec = "restartPolicy: Never"});
  const std::string next = barePod("next", {.gpus = 8, .runFor = "1s", .arriveAt = "5s"});
  EXPECT_EQ(Simulated(input + next).times("bind", "next"), Times{150});
  EXPECT_HAS(Simulated(input + next, {"--until", "100s"}).field("message", "next").at(0),
             "1 node is kept for a gang that is restarting");

  const Simulated urgent(input + urgentPod(8, "70s", "1s"));
  EXPECT_EQ(urgent.times("bind", "urgent"), Times{70});
  EXPECT_EQ(urgent.json["summary"]["evictions"].integer(), 0);
}

std::string shortJobs(int count, const std::string& spec = "backoffLimit: 0") {
  std::string jobs;
  for (int index = 0; index < count; ++index) {
    jobs += workload("Job", fmt::format("job{}", index), spec,
                     {.gpus = 8,
                      .runFor = "5m",
                      .arriveAt = fmt::format("{}m", 2 * index + 1),
                      .podSpec = "restartPolicy: Never, tolerations: [{operator: Exists}]"});
  }
  return jobs;
}

TEST(BadNodes, OneThatFailsThreeJobsIsSkippedForAWhile) {
  const std::string input =
      soundNodes(1, 1) + markedNode("n2", kFaulty) + barePod("service", {.gpus = 8}) + shortJobs(4);
  EXPECT_EQ(Simulated(input).times("bind", "job"), (Times{60, 180, 300, 363 + 900}));
  EXPECT_HAS(Simulated(input, {"--until", "10m"}).field("message", "job3").at(0), "is skipped for failing pods");
  EXPECT_HAS(runMuster({"simulate", "-f", "-"}, input).errors,
             "n2: skipped for 15m: 3 different jobs failed on it: default/job0, default/job1, default/job2");
}

TEST(BadNodes, JobsThatFailEverywhereBlameNone) {
  for (const std::string& spec : {gangSpec(2), std::string("backoffLimit: 1")}) {
    const RunResult run =
        runMuster({"simulate", "-f", "-"}, soundNodes(1, 2, "muster.dev/fail-after: 10s") + shortJobs(8, spec));
    EXPECT_HAS(run.output, "Failed");
    EXPECT_EQ(run.errors, "") << spec;
  }
}

TEST(BadNodes, AtMostATenthAreSkipped) {
  std::string pods;
  for (int index = 0; index < 90; ++index) pods += barePod(fmt::format("p{}", index), {.gpus = 8});
  const Simulated run(
      soundNodes(1, 30, kFaulty) + pods + workload("Job", "all", gangSpec(30), {.gpus = 8, .arriveAt = "5m"}),
      {"--until", "5m"});
  EXPECT_HAS(run.field("message", "all").at(0), "3 are skipped for failing pods");
}

TEST(BadNodes, OneThatLosesGpusUnderPodsTakesNoMore) {
  const std::string input = soundNodes(1, 1) + markedNode("n1", "muster.dev/arrive-at: 1m", "", 7) +
                            barePod("late", {.runFor = "1s", .arriveAt = "2m"});
  const std::string running = barePod("running", {.gpus = 4, .runFor = "10m"});
  EXPECT_EQ(Simulated(input).times("bind", "late"), Times{120});
  EXPECT_EQ(Simulated(input + running).times("bind", "late"), Times{600});
  EXPECT_EQ(Simulated(input + running + soundNodes(1, 1, "muster.dev/arrive-at: 3m")).times("bind", "late"),
            Times{180});
}

TEST(Drains, AGangIsRequeuedOnceAndSpendsNoRetry) {
  const std::string drain = drainedNode("n1", "10m", "10m") + drainedNode("n2", "10m", "10m");
  const Shape anywhere{.gpus = 8, .runFor = "1h", .podSpec = "tolerations: [{operator: Exists}]"};
  for (const std::string& queues : {std::string(), kQueued}) {
    for (const std::string& job : {workload("Job", "train", gangSpec(3), anywhere), restartingSet(3, 1, 0)}) {
      const Simulated run(fmt::format("{}{}{}{}{}", queues, soundNodes(1, 3),
                                      soundNodes(4, 8, "muster.dev/arrive-at: 1m"), drain, job));
      EXPECT_EQ(run.times("evict", "train"), (Times{600, 600, 600}));
      // A workload that is admitted again need not wait for its old pods to leave n3.
      EXPECT_EQ(boundTo(run, "train", 1), (NodeSet{queues.empty() ? "n3" : "n6", "n4", "n5"}));
      EXPECT_EQ(run.count("Succeeded", "train"), 3);
    }
  }
}

TEST(Drains, OnlyWorkThatEndsInTimeStartsBeforeTheDeadline) {
  for (const std::string& queues : {std::string(), kQueued}) {
    const auto limited = [](const std::string& name, const std::string& arriveAt, int seconds) {
      return workload(
          "Job", name, "",
          {.runFor = "1m", .arriveAt = arriveAt, .podSpec = fmt::format("activeDeadlineSeconds: {}", seconds)});
    };
    const std::string jobs = queues + workload("Job", "old", "", {}) +
                             workload("Job", "endless", "", {.arriveAt = "2m"}) + limited("long", "2m", 3481) +
                             limited("short", "2m", 3480) + limited("late", "59m", 120);
    const std::string open = soundNodes(1, 1) + drainedNode("n1", "1m", "1h", "muster.dev/drain-backfill: 'true'");
    const Simulated run(open + jobs);
    EXPECT_EQ(run.times("bind", ""), (Times{0, 120}));
    EXPECT_EQ(run.times("bind", "short"), Times{120});
    EXPECT_EQ(run.times("evict", "old"), Times{3600});
    EXPECT_HAS(Simulated(open + jobs, {"--until", "5m"}).field("message", "long").at(0), "about to be drained");
    // Someone else's cordon lets nothing in, and an uncordon calls the drain off.
    EXPECT_EQ(Simulated(soundNodes(1, 1) + drainedNode("n1", "1m", "1h") + jobs).times("bind", ""), Times{0});
    const std::string uncordoned = open + soundNodes(1, 1, "muster.dev/arrive-at: 30m, muster.dev/drain-by: 1h");
    const Simulated calledOff(uncordoned + jobs);
    EXPECT_EQ(calledOff.times("bind", "endless"), Times{1800});
    EXPECT_EQ(calledOff.times("evict", ""), Times{});
  }
}

TEST(Drains, DisruptionBudgetsHold) {
  const std::string input =
      soundNodes(1, 1) + soundNodes(2, 2, "muster.dev/arrive-at: 1m") + drainedNode("n1", "10m", "10m") +
      "---\n{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: one}, spec: {maxUnavailable: 1, "
      "selector: {matchLabels: {app: x}}}}\n";
  const Shape guarded{.labels = "app: x"};
  EXPECT_EQ(Simulated(input + workload("Job", "gang", gangSpec(3), guarded)).times("evict", ""), Times{});
  const Simulated loose(input + workload("Job", "loose", "parallelism: 3, completions: 3", guarded));
  const Times evictions = loose.times("evict", "");
  EXPECT_EQ(std::set(evictions.begin(), evictions.end()).size(), 3);
  EXPECT_EQ(loose.field("node", "loose"), std::vector<std::string>(3, "n2"));
}

TEST(Drains, SurplusGoesAloneAndDaemonsStay) {
  const std::string daemon =
      "tolerations: [{operator: Exists}], affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: "
      "{nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [n1]}]}]}}}";
  const Simulated run(soundNodes(1, 3) + drainedNode("n1", "1m", "1m") +
                      workload("Job", "sweep", "parallelism: 3, completions: 3, backoffLimit: 0", {.gpus = 8}) +
                      barePod("daemon", {.gpus = 0, .podSpec = daemon}) +
                      barePod("daemon-new", {.gpus = 0, .arriveAt = "5m", .podSpec = daemon}));
  EXPECT_EQ(run.times("evict", ""), Times{60});
  EXPECT_EQ(run.count("Running", "sweep"), 2);
  EXPECT_EQ(run.count("Running", "daemon"), 2);
}

TEST(Drains, ABadTimeIsRefused) {
  EXPECT_HAS(refusalOf(drainedNode("n1", "0s", "tonight")), "muster.dev/drain-by: \"tonight\" is not a time");
  for (const auto& [by, why] : {std::pair{"18:00", "neither a duration"},
                                {"", "neither a duration"},
                                {"2001-01-01T00:00:00Z", "not in the future"}}) {
    const RunResult run = runMuster({"drain", "n1", "--kubeconfig", "/dev/null", "--by", by});
    EXPECT_EQ(run.exitCode, 2);
    EXPECT_HAS(run.errors, why);
  }
}

}  // namespace
}  // namespace muster::test
