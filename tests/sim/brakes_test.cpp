#include <functional>

#include "sim/run.h"
#include "support/queue_texts.h"

namespace muster::test {
namespace {

const std::string kOverridingClass =
    "---\n{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: top}, value: 1000}\n";

std::string replacedIn(std::string text, std::string_view from, std::string_view to) {
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size()))
    text.replace(at, from.size(), to);
  return text;
}

// Full nodes of 8, and from 10 s on, a claimant for one of them each second.
std::string takeoverOfNodes(int nodes) {
  std::string input = kOverridingClass;
  for (int index = 0; index < nodes; ++index) {
    input += gpuNode(fmt::format("n{}", index), 8) + barePod(fmt::format("low-{}", index), {.gpus = 8}) +
             barePod(fmt::format("top-{}", index),
                     {.gpus = 8, .arriveAt = fmt::format("{}s", 10 + index), .podSpec = "priorityClassName: top"});
  }
  return input;
}

std::string labelledForKueue(std::string job, const std::string& more = "") {
  return job.insert(job.find("metadata: {") + 11, "labels: {kueue.x-k8s.io/queue-name: team, " + more + "}, ");
}

std::string kueueQueueOfGpus(int gpus) {
  return flavorAndClassesText() +
         replacedIn(clusterQueueText("team", gpus, "preemption: {withinClusterQueue: LowerPriority}"), "cpu",
                    "nvidia.com/gpu");
}

TEST(EvictionBrake, FurtherPlansWaitForTheWindowToPass) {
  for (const char* resource : {"nvidia.com/gpu", "google.com/tpu"}) {
    const std::string input = replacedIn(takeoverOfNodes(4), "nvidia.com/gpu", resource);
    EXPECT_EQ(Simulated(input, {"--max-evicted=16"}).times("evict", "low"), (Times{10, 11, 610, 611})) << resource;
  }
  const std::string input = takeoverOfNodes(3) + barePod("small", {.gpus = 0, .arriveAt = "1m"});
  const Simulated early(input, {"--max-evicted=16", "--until=5m"});
  EXPECT_HAS(early.field("message", "top-2")[0], "eviction brake");
  EXPECT_EQ(early.times("bind", "small"), Times{60});
  EXPECT_HAS(runMuster({"simulate", "-f", "-", "--max-evicted=16", "--until=5m"}, input).errors,
             "the eviction brake tripped 1 time");
}

TEST(EvictionBrake, FilesAreSimulatedWithoutItUnlessItIsAskedFor) {
  const std::string input = takeoverOfNodes(9);
  EXPECT_EQ(Simulated(input).times("evict", "low").back(), 18);
  EXPECT_EQ(Simulated(input, {"--max-evicted=auto"}).times("evict", "low").back(), 610);
  EXPECT_EQ(Simulated(input, {"--max-evicted=0"}).times("evict", "low"), Times{});
  for (const char* value : {"-1", "25%", "1.5", "99999999999"})
    EXPECT_HAS(refusalOf(input, {std::string("--max-evicted=") + value}), "--max-evicted must be a number");
}

TEST(EvictionBrake, APlanIsNeverCutShort) {
  const Simulated run(gpuNode("n1", 8) + workload("Deployment", "low", "replicas: 8") + urgentPod(8, "10s", "1m"),
                      {"--max-evicted=1"});
  EXPECT_EQ(run.times("evict", "low"), Times(8, 10));
  EXPECT_EQ(run.times("bind", "urgent"), Times{40});
}

TEST(EvictionBrake, KueuePreemptionsCountAndWaitToo) {
  std::string input = gpuNode("n1", 8) + kueueQueueOfGpus(8);
  for (const std::string index : {"1", "2"}) {
    input += labelledForKueue(workload("Job", "low-" + index, "", {.gpus = 4})) +
             labelledForKueue(workload("Job", "top-" + index, "", {.gpus = 4, .arriveAt = index + "m"}),
                              "kueue.x-k8s.io/priority-class: high");
  }
  EXPECT_EQ(Simulated(input, {"--max-evicted=4"}).times("evict", "low"), (Times{60, 660}));
  EXPECT_HAS(Simulated(input, {"--max-evicted=4", "--until=5m"}).field("message", "top-2")[0], "eviction brake");
}

// Of 10 full nodes, a researcher takes 8 from a colleague at 10 s, and asks for one more at 20 s. Inference has a
// guarantee of one node, and asks for it at 60 s.
void expectOnlyTheGuaranteeToPass(
    const std::string& queues,
    const std::function<std::string(const std::string& name, const std::string& queue, Shape shape)>& job) {
  std::string input = kOverridingClass + queues + job("serve", "inference", {.gpus = 8, .arriveAt = "60s"});
  for (int index = 0; index < 10; ++index) {
    input += gpuNode(fmt::format("n{}", index), 8) + job(fmt::format("low-{}", index), "research", {.gpus = 8});
    if (index == 9) continue;
    input += job(fmt::format("top-{}", index), "research",
                 {.gpus = 8, .arriveAt = index < 8 ? "10s" : "20s", .podSpec = "priorityClassName: top"});
  }
  const Simulated automatic(input, {"--max-evicted=auto", "--until=5m"});
  EXPECT_EQ(automatic.times("bind", "serve"), Times{90});
  EXPECT_HAS(automatic.field("message", "top-8")[0], "eviction brake: evictions have reached");
  const Simulated numeric(input, {"--max-evicted=64", "--until=5m"});
  EXPECT_HAS(numeric.field("message", "serve")[0], "eviction brake");
}

TEST(EvictionBrake, AGuaranteeIsTakenBackAtOnceAfterAPreemptionHasTrippedIt) {
  expectOnlyTheGuaranteeToPass(kaiQueue("research", 0, -1) + kaiQueue("inference", 8, -1),
                               [](const std::string& name, const std::string& queue, Shape shape) {
                                 shape.labels =
                                     "kai.scheduler/preemptibility: preemptible, kai.scheduler/queue: " + queue;
                                 return barePod(name, shape);
                               });
  const std::string cohort =
      "cohortName: lab, preemption: {withinClusterQueue: LowerPriority, reclaimWithinCohort: Any}";
  expectOnlyTheGuaranteeToPass(flavorAndClassesText() + replacedIn(clusterQueueText("research", 8, cohort) +
                                                                       clusterQueueText("idle", 64, cohort) +
                                                                       clusterQueueText("inference", 8, cohort),
                                                                   "cpu", "nvidia.com/gpu"),
                               [](const std::string& name, const std::string& queue, const Shape& shape) {
                                 return replacedIn(labelledForKueue(workload("Job", name, "", shape)),
                                                   "queue-name: team", "queue-name: " + queue);
                               });
}

TEST(RequireQueue, HoldsOnlyAcceleratorWorkThatIsInNoQueue) {
  const std::string roles = "replicatedJobs: [{name: launcher, template: {spec: {" + podTemplate({.gpus = 0}) +
                            "}}}, {name: worker, dependsOn: [{name: launcher, status: Ready}], template: {spec: {" +
                            podTemplate({}) + "}}}]";
  const std::string input = gpuNode("n1", 16) + kaiQueue("team", 4, 4) + kueueQueueOfGpus(4) + barePod("held-bare") +
                            barePod("held-share", {.gpus = 0, .annotations = "gpu-fraction: '0.5'"}) +
                            barePod("held-project", {.labels = "project: none-such"}) +
                            workload("Job", "held-job", "") + workload("JobSet", "held-set", roles) +
                            barePod("free-cpu", {.gpus = 0}) +
                            barePod("free-kai", {.labels = "kai.scheduler/queue: team"}) +
                            labelledForKueue(workload("Job", "free-kueue", ""));
  EXPECT_EQ(Simulated(input).count("Pending"), 0);
  for (const char* admitOn : {"--admit-on=placement", "--admit-on=quota"}) {
    const Simulated run(input, {"--require-queue", admitOn});
    EXPECT_EQ(run.count("Running", "free-"), 3) << admitOn;
    EXPECT_EQ(run.count("Running", "held-"), 0) << admitOn;
    for (const char* name : {"held-bare", "held-share", "held-project", "held-job", "held-set-launcher"})
      EXPECT_HAS(run.field("message", name).at(0), "--require-queue") << name;
  }
}

TEST(RequireQueue, WorkStartsOnceItsDefaultQueueExistsAndRunningWorkStaysEvictable) {
  const std::string late =
      replacedIn(kaiQueue("ads", 4, 4), "name: ads", "name: ads, annotations: {muster.dev/arrive-at: 2m}");
  const Simulated run(gpuNode("n1", 1) + barePod("old", {.podSpec = "nodeName: n1"}) + late +
                          barePod("new", {.labels = "project: ads"}),
                      {"--require-queue"});
  EXPECT_EQ(run.times("evict", "old"), Times{120});
  EXPECT_EQ(run.times("bind", "new"), Times{150});
}

}  // namespace
}  // namespace muster::test
