#include "sim/faults.h"

namespace muster::test {
namespace {

const Arguments kForTwoHours{"--until", "2h"};
const std::string kOneSpare = "muster.dev/spares: '1'";

std::string filler(const std::string& labels = "") {
  return workload("Job", "filler", "", {.gpus = 8, .arriveAt = "2m", .labels = labels});
}

TEST(Spares, ABorrowerGivesTheSpareUpWhenItIsNeeded) {
  for (const std::string& labels : {std::string(), kInTeam, std::string("kai.scheduler/queue: q")}) {
    const auto runWith = [&](const std::string& annotations) {
      const Training job{.labels = labels, .annotations = annotations, .job = "backoffLimit: 9"};
      return Simulated(
          nodesOf(3, 2) + queueOfGpus(24) + kaiQueue("q", 0, 24) + job.yaml() + filler() + silentAt("n0", "10m"),
          kForTwoHours);
    };
    const Simulated run = runWith(kOneSpare);
    EXPECT_EQ(run.times("bind", "filler"), Times{120}) << labels;
    EXPECT_EQ(run.times("evict", "filler"), Times{900}) << labels;
    EXPECT_EQ(run.times("bind", "train"), (Times{0, 0, 930})) << labels;
    EXPECT_EQ(nodesUnder(run), "n1 n2") << labels;
    if (labels.empty()) {
      EXPECT_EQ(runWith("").times("evict", "filler"), Times{});
    }
  }
}

TEST(Spares, AGangThatRestartsWholeGetsItsSpareToo) {
  const Simulated run(nodesOf(3, 2) + Training{.annotations = kOneSpare}.yaml() + filler() + silentAt("n0", "10m"),
                      kForTwoHours);
  EXPECT_EQ(nodesUnder(run), "n1 n2");
  EXPECT_LE(run.times("bind", "train").back(), 960);
}

TEST(Spares, WorkThatCannotBeEvictedKeepsOff) {
  const Simulated run(nodesOf(3, 2) + Training{.annotations = kOneSpare}.yaml() +
                          filler("kai.scheduler/preemptibility: non-preemptible"),
                      kForTwoHours);
  ASSERT_EQ(run.count("Pending", "filler"), 1);
  EXPECT_EQ(run.times("bind", "filler"), Times{});
  // Later it has a reservation, and its message is about that.
  const Simulated early(nodesOf(3, 2) + Training{.annotations = kOneSpare}.yaml() +
                            filler("kai.scheduler/preemptibility: non-preemptible"),
                        {"--until", "2m", "--reserve-after", "1h"});
  EXPECT_HAS(early.field("message", "filler").at(0), "kept spare for another gang");
}

TEST(Spares, AreChargedToTheQueueAndGivenBackWithTheJob) {
  for (const std::string& labels : {kInTeam, std::string("kai.scheduler/queue: q")}) {
    const auto nextStartsAt = [&](const std::string& annotations) {
      const Training first{.labels = labels, .annotations = annotations, .pod = {.gpus = 8, .runFor = "1h"}};
      const Training next{.name = "next", .pods = 1, .labels = labels, .annotations = "muster.dev/arrive-at: 5m"};
      return Simulated(nodesOf(6, 6) + queueOfGpus(24) + kaiQueue("q", 24, 24) + first.yaml() + next.yaml())
          .times("bind", "next");
    };
    EXPECT_EQ(nextStartsAt(""), Times{300}) << labels;
    EXPECT_EQ(nextStartsAt(kOneSpare), Times{3600}) << labels;
  }
}

TEST(Spares, AreInTheGangsRackAndAreMadeUpOnceUsed) {
  const Training job{
      .annotations = kOneSpare + ", kai.scheduler/topology: hall, kai.scheduler/topology-required-placement: rack",
      .job = "backoffLimit: 9"};
  const std::string input =
      "{apiVersion: kai.scheduler/v1alpha1, kind: Topology, metadata: {name: hall}, spec: {levels: [{nodeLabel: "
      "rack}]}}\n" +
      nodeAt("b0", "0s", "True", "b") + nodeAt("b1", "0s", "True", "b") + nodesOf(3, 3) + job.yaml() +
      silentAt("n0", "10m") + nodeAt("n0", "30m");
  const auto sparesAt = [&](const std::string& time) {
    return manifest::toJson(askMuster({"explain", "jobset/train", "--until", time}, input)["spares"]);
  };
  EXPECT_EQ(sparesAt("5m"), R"(["n2"])");
  EXPECT_EQ(sparesAt("20m"), "null");
  EXPECT_EQ(sparesAt("40m"), R"(["n0"])");
}

}  // namespace
}  // namespace muster::test
