// On a cluster whose room keeps coming free, claimants wait a little before they evict.
#include "sim/run.h"
#include "support/queue_texts.h"

namespace muster::test {
namespace {

enum class Queues { None, Kai, Kueue };

std::string threePriorities() {
  std::string text;
  for (const auto& [name, value] : {std::pair("spot", 10), {"usual", 50}, {"rush", 90}})
    text += fmt::format(
        "---\n{{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {{name: {}}}, value: {}}}\n", name,
        value);
  return text;
}

std::string guaranteedQueue(Queues queues, const std::string& name, int gpus, const std::string& flavorSpec = "") {
  if (queues == Queues::Kai) return kaiQueue(name, gpus, -1);
  return kueueObjectText("ResourceFlavor", "any", flavorSpec) +
         kueueObjectText(
             "ClusterQueue", name,
             fmt::format("spec: {{cohortName: all, namespaceSelector: {{}}, preemption: {{reclaimWithinCohort: Any, "
                         "withinClusterQueue: LowerPriority}}, resourceGroups: [{{coveredResources: [nvidia.com/gpu], "
                         "flavors: [{{name: any, resources: [{{name: nvidia.com/gpu, nominalQuota: {}}}]}}]}}]}}",
                         gpus)) +
         kueueObjectText("LocalQueue", name, "spec: {clusterQueue: " + name + "}");
}

// Its pods ask for a node each. Times are in seconds, and at 0 it runs for ever.
struct NodeJob {
  std::string name;
  std::string queue;
  int arrives = 0;
  int runs = 0;
  int pods = 1;
  std::string priority = "usual";
  std::string podSpec;

  std::string text(Queues queues) const {
    const std::string_view label = queues == Queues::Kai ? "kai.scheduler/queue" : "kueue.x-k8s.io/queue-name";
    const Shape shape{
        .gpus = 8,
        .runFor = runs > 0 ? fmt::format("{}s", runs) : "",
        .podSpec = fmt::format("priorityClassName: {}{}{}", priority, podSpec.empty() ? "" : ", ", podSpec)};
    return fmt::format(
        "---\n{{apiVersion: batch/v1, kind: Job, metadata: {{name: {}, labels: {{{}}}, annotations: "
        "{{muster.dev/arrive-at: {}s}}}}, spec: {{completionMode: Indexed, completions: {}, parallelism: {}, {}}}}}\n",
        name, queues == Queues::None ? "" : fmt::format("{}: {}", label, queue), arrives, pods, pods,
        podTemplate(shape));
  }
};

// Twenty nodes, all in use by the queue "others". Ten of its jobs run for ever. On the other ten nodes one job ends
// each minute, and the next takes its place, until `minutes` have passed. From then on nothing ends.
std::string fullCluster(Queues queues, int minutes, int ownersGpus = 80) {
  std::string text = threePriorities();
  if (queues != Queues::None)
    text += guaranteedQueue(queues, "owners", ownersGpus) + guaranteedQueue(queues, "others", 160 - ownersGpus);
  for (int index = 0; index < 20; ++index) text += gpuNode(fmt::format("n{}", index), 8);
  for (int index = 0; index < 10; ++index)
    text += NodeJob{.name = fmt::format("old{}", index), .queue = "others"}.text(queues);
  for (int ends = 1; ends <= minutes + 10; ++ends) {
    const int starts = std::max(ends - 10, 0);
    text +=
        NodeJob{fmt::format("brief{}", ends), "others", 60 * starts, ends > minutes ? 0 : 60 * (ends - starts)}.text(
            queues);
  }
  return text;
}

class Patience : public testing::TestWithParam<Queues> {};

TEST_P(Patience, AGuaranteeTakesTheNextRoomThatFreesAndEvictsNobody) {
  const std::string input = fullCluster(GetParam(), 60) + NodeJob{"claim", "owners", 1810}.text(GetParam());
  const Simulated patient(input, {"--until", "35m"});
  EXPECT_EQ(patient.times("bind", "claim"), Times{1860});
  EXPECT_EQ(patient.times("evict", ""), Times{});

  const Simulated prompt(input, {"--until", "35m", "--patience", "0"});
  EXPECT_EQ(prompt.times("evict", ""), Times{1810});
}

TEST_P(Patience, AGuaranteeIsTakenBackWithinFiveMinutesWhenNoRoomComes) {
  const Simulated run(fullCluster(GetParam(), 30) + NodeJob{"claim", "owners", 1810}.text(GetParam()),
                      {"--until", "45m"});
  EXPECT_EQ(run.times("evict", ""), Times{1990});
  EXPECT_EQ(run.times("bind", "claim"), Times{2020});
}

TEST_P(Patience, NobodyWaitsOnceTheEndsAreLongPast) {
  const Simulated run(fullCluster(GetParam(), 30) + NodeJob{"claim", "owners", 7200}.text(GetParam()),
                      {"--until", "3h"});
  EXPECT_EQ(run.times("evict", ""), Times{7200});
}

TEST_P(Patience, EndsOnNodesThatAJobCannotUseGiveItNoReasonToWait) {
  const std::string onlyThere = "nodeSelector: {pool: rare}";
  const Simulated run(
      gpuNode("rare", 8, "pool: rare") + guaranteedQueue(GetParam(), "spare", 8) +
          NodeJob{.name = "squatter", .queue = "others", .priority = "rush", .podSpec = onlyThere}.text(GetParam()) +
          fullCluster(GetParam(), 60) +
          NodeJob{.name = "claim", .queue = "owners", .arrives = 1810, .podSpec = onlyThere}.text(GetParam()),
      {"--until", "35m"});
  EXPECT_EQ(run.times("evict", "squatter"), Times{1810});
}

TEST_P(Patience, AGangThatEvictsSparesWorkThatHasJustStartedAndSaysWhyItWaits) {
  const std::string input = fullCluster(GetParam(), 60) + NodeJob{"claim", "owners", 1810, 0, 4}.text(GetParam());
  EXPECT_HAS(Simulated(input, {"--until", "32m"}).field("message", "claim").at(0),
             "it could evict other work, and waits while room comes free");

  const Simulated run(input, {"--until", "40m"});
  ASSERT_EQ(run.count("Running", "claim"), 4);
  EXPECT_LE(run.times("evict", "").at(0), 1810 + 300);
  std::map<std::string_view, double> bound;
  for (const manifest::Value& event : run.json["events"].items()) {
    if (event["type"].text() == "bind") bound[event["pod"].text()] = event["t"].number();
    if (event["type"].text() != "evict") continue;
    EXPECT_GE(event["t"].number() - bound.at(event["pod"].text()), 60) << event["pod"].text();
  }
}

INSTANTIATE_TEST_SUITE_P(, Patience, testing::Values(Queues::Kai, Queues::Kueue),
                         [](const auto& it) { return it.param == Queues::Kai ? "Kai" : "Kueue"; });

TEST(PatienceByPriority, UrgentWorkEvictsAfterThreeMinutes) {
  const Simulated run(
      fullCluster(Queues::None, 30) + NodeJob{.name = "claim", .arrives = 1810, .priority = "rush"}.text(Queues::None),
      {"--until", "45m"});
  EXPECT_EQ(run.times("evict", ""), Times{1990});
}

// A higher priority takes each node that frees, so the claimant has nothing but the old jobs of the lowest.
TEST(PatienceByPriority, OrdinaryWorkEvictsOldWorkOnlyAfterHours) {
  std::string input = threePriorities();
  for (int index = 0; index < 20; ++index) input += gpuNode(fmt::format("n{}", index), 8);
  for (int index = 0; index < 15; ++index)
    input += NodeJob{.name = fmt::format("old{}", index), .priority = index < 2 ? "spot" : "usual"}.text(Queues::None);
  for (int minute = 0; minute < 720; ++minute)
    input +=
        NodeJob{.name = fmt::format("brief{}", minute), .arrives = 60 * minute, .runs = 300, .priority = "rush"}.text(
            Queues::None);
  const int arrives = 3 * 3600 + 10;
  input += NodeJob{.name = "claim", .arrives = arrives}.text(Queues::None);
  const Times evictions = Simulated(input, {"--until", "12h", "--actions", "allocate,preempt"}).times("evict", "old");
  ASSERT_EQ(evictions.size(), 1);
  EXPECT_NEAR(evictions[0] - arrives, 8 * 3600, 120);
}

// The only victim has run on four nodes for three hours, and the claimant needs two.
Times evictionsOfADearVictim(int urgentJobsThatWait) {
  std::string input = threePriorities() + NodeJob{.name = "dear", .pods = 4}.text(Queues::None);
  for (int index = 0; index < 49; ++index) input += gpuNode(fmt::format("n{}", index), 8);
  for (int index = 0; index < 20; ++index)
    input += NodeJob{.name = fmt::format("old{}", index), .pods = 2, .priority = "rush"}.text(Queues::None);
  for (int minute = 0; minute < 480; ++minute)
    input += NodeJob{fmt::format("brief{}", minute), "", 60 * minute, 300, 1, "rush"}.text(Queues::None);
  for (int index = 0; index < urgentJobsThatWait; ++index)
    input += NodeJob{fmt::format("late{}", index), "", 0, 0, 1, "rush", "nodeSelector: {a: b}"}.text(Queues::None);
  input += NodeJob{"claim", "", 3 * 3600 + 10, 0, 2, "rush"}.text(Queues::None);
  return Simulated(input, {"--until", "8h", "--actions", "allocate,preempt"}).times("evict", "dear");
}

TEST(PatienceByPriority, UrgentWorkWaitsForHoursBeforeItEvictsTheDearestJob) {
  const Times evictions = evictionsOfADearVictim(0);
  ASSERT_EQ(evictions.size(), 4);
  EXPECT_NEAR(evictions[0], 7 * 3600, 180);
}

TEST(PatienceByPriority, ItDoesNotWhereMuchUrgentWorkIsLateAlready) {
  EXPECT_EQ(evictionsOfADearVictim(6), Times(4, 3 * 3600 + 190));
}

// At first the four nodes that free are in four pools. Then two more make two pools whole.
TEST(PatienceOfSlices, AGangStartsAsSoonAsEachSliceHasADomain) {
  std::string input = fullCluster(Queues::None, 60);
  for (int index = 0; index < 8; ++index) {
    const std::string node = fmt::format("slice{}", index);
    const int runs = index % 2 == 0 ? 1900 : 2000 + 100 * index;
    input += gpuNode(node, 8, fmt::format("kind: slices, pool: p{}, name: {}", index / 2, node)) +
             NodeJob{"a" + node, "", 0, runs, 1, "rush", "nodeSelector: {name: " + node + "}"}.text(Queues::None);
    // These give the pools a turnover of their own.
    input += fmt::format(
        "---\n{{apiVersion: v1, kind: Pod, metadata: {{name: tick{}, annotations: "
        "{{muster.dev/run-for: {}m}}}}, spec: {{nodeName: {}, containers: [{{name: c, image: i, "
        "resources: {{requests: {{cpu: 1}}}}}}]}}}}\n",
        index, 10 + index, node);
  }
  input += fmt::format(
      "---\n{{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: {{name: claim, annotations: "
      "{{muster.dev/arrive-at: 1810s, alpha.jobset.sigs.k8s.io/exclusive-topology: pool}}}}, spec: {{replicatedJobs: "
      "[{{name: s, replicas: 2, template: {{spec: {{completions: 2, parallelism: 2, {}}}}}}}]}}}}\n",
      podTemplate({.gpus = 8, .podSpec = "priorityClassName: spot, nodeSelector: {kind: slices}"}));
  const Simulated run(input, {"--until", "50m", "--actions", "allocate"});
  EXPECT_EQ(run.times("bind", "claim"), Times(4, 2300));
}

// The job is evicted six times before pods without GPUs give its node a turnover.
TEST(PatienceByPriority, EachFurtherEvictionOfAWornOutJobDoublesTheWait) {
  std::string input =
      threePriorities() + gpuNode("n1", 8) + NodeJob{.name = "worn", .priority = "spot"}.text(Queues::None);
  for (int index = 0; index < 6; ++index)
    input += NodeJob{fmt::format("rush{}", index), "", 600 + 900 * index, 60, 1, "rush"}.text(Queues::None);
  for (int minute = 100; minute < 30 * 60; minute += 2)
    input += fmt::format(
        "---\n{{apiVersion: v1, kind: Pod, metadata: {{name: tick{0}, annotations: {{muster.dev/arrive-at: {0}m, "
        "muster.dev/run-for: 5m}}}}, spec: {{priorityClassName: rush, containers: [{{name: c, image: i, resources: "
        "{{requests: {{cpu: 1}}}}}}]}}}}\n",
        minute);
  input +=
      NodeJob{"first", "", 3 * 3600, 60}.text(Queues::None) + NodeJob{"second", "", 12 * 3600, 60}.text(Queues::None);
  const Times evictions = Simulated(input, {"--until", "30h", "--actions", "allocate,preempt"}).times("evict", "worn");
  ASSERT_EQ(evictions.size(), 8);
  // The time in which the node frees that much room is taken off both waits.
  EXPECT_NEAR((evictions[7] - 12 * 3600) - (evictions[6] - 3 * 3600), 8 * 3600, 1800);
}

TEST(PatienceByShare, AQueueBelowItsShareGrowsByTheRoomThatFrees) {
  std::string input = fullCluster(Queues::Kai, 60, 0) + kaiQueue("others", 0, -1);
  for (int index = 0; index < 5; ++index)
    input += NodeJob{fmt::format("claim{}", index), "owners", 1810}.text(Queues::Kai);
  const Simulated run(input, {"--until", "40m"});
  EXPECT_EQ(run.times("bind", "claim"), (Times{1860, 1920, 1980, 2040, 2100}));
  EXPECT_EQ(run.times("evict", ""), Times{});
  EXPECT_EQ(Simulated(input, {"--until", "40m", "--patience", "0"}).times("evict", "").size(), 5);
}

// Node by node, the four lone jobs are each cheaper than the gang. Together they are dearer.
TEST(VictimSets, AGangThatFreesAllTheRoomIsPricedAsOneLoss) {
  std::string input = threePriorities();
  for (int index = 0; index < 8; ++index) input += gpuNode(fmt::format("n{}", index), 8);
  for (int index = 0; index < 4; ++index) input += NodeJob{.name = fmt::format("lone{}", index)}.text(Queues::None);
  input += NodeJob{.name = "gang", .arrives = 1800, .pods = 4}.text(Queues::None);
  input += NodeJob{.name = "claim", .arrives = 3600, .pods = 4, .priority = "rush"}.text(Queues::None);
  const Simulated run(input, {"--until", "2h"});
  EXPECT_EQ(run.times("evict", "gang").size(), 4);
  EXPECT_EQ(run.times("evict", "lone"), Times{});
}

TEST(VictimSets, AJobThatWasOftenEvictedIsTheLastChoice) {
  std::string input = threePriorities() + gpuNode("n1", 8) + gpuNode("n2", 8) +
                      NodeJob{.name = "old"}.text(Queues::None) +
                      NodeJob{.name = "young", .arrives = 36000}.text(Queues::None);
  for (int index = 0; index < 7; ++index)
    input += NodeJob{fmt::format("rush{}", index), "", 36100 + 200 * index, 100, 1, "rush"}.text(Queues::None);
  const Simulated run(input, {"--until", "11h"});
  EXPECT_EQ(run.times("evict", "young").size(), 6);
  EXPECT_EQ(run.times("evict", "old"), Times{37300});
}

// The wide job keeps quota as it frees, but the loan is what it waits for.
TEST(KeptQuota, AGuaranteeDoesNotWaitForItsOwnReserverWhileOthersBorrow) {
  std::string input =
      threePriorities() + guaranteedQueue(Queues::Kueue, "owners", 16) + guaranteedQueue(Queues::Kueue, "others", 16);
  for (int index = 0; index < 8; ++index) input += gpuNode(fmt::format("n{}", index), 8);
  for (const NodeJob& job : {NodeJob{"loan", "others", 0, 0, 3}, NodeJob{"first", "owners", 0, 7200},
                             NodeJob{"wide", "owners", 60, 0, 2}, NodeJob{"small", "owners", 3600}})
    input += job.text(Queues::Kueue);
  EXPECT_EQ(Simulated(input, {"--until", "90m"}).count("Running", "small"), 1);
}

}  // namespace
}  // namespace muster::test
