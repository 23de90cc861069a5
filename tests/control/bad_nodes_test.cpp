#include <fmt/core.h>
#include <gtest/gtest.h>

#include "manifest/json.h"
#include "manifest/yaml.h"
#include "world.h"

namespace muster::control {
namespace {

constexpr const char* kCrashed = "containerStatuses: [{state: {terminated: {exitCode: 1, reason: Error}}}]";
constexpr const char* kRejected = "reason: UnexpectedAdmissionError, message: 'Pod was rejected: Allocate failed'";

// A live controller with the nodes a and b.
struct Ward : World {
  Ward() {
    addNode("a", 8);
    addNode("b", 8);
  }

  // Runs a new pod on the node, and ends it.
  void end(const std::string& status, const std::string& node = "a", const std::string& metadata = "",
           const std::string& phase = "Failed") {
    const std::string name = fmt::format("p{}", pods++);
    setPod(name, "", "nodeName: " + node, "phase: Running");
    step(kSecond);
    setPod(name, metadata, "nodeName: " + node, fmt::format("phase: {}, {}", phase, status));
    step();
  }
  void setNodeA(const std::string& annotations, const std::string& spec = "") {
    apply(
        fmt::format("{{apiVersion: v1, kind: Node, metadata: {{name: a, resourceVersion: '7', annotations: {{{}}}}}, "
                    "spec: {{{}}}, status: {{allocatable: {{nvidia.com/gpu: 8}}}}}}",
                    annotations, spec));
  }
  bool usesA() {
    setPod("probe");
    controller.reconcile(now);
    const bool feasible = controller.feasibleNodes("default", "probe").size() == 2;
    removePod("probe");
    return feasible;
  }
  const manifest::Value& patchOfA() const { return std::get<Patch>(written("patch a").action).patch["metadata"]; }

  int pods = 0;
};

TEST(BadNodes, RejectionsSkipANodeUntilItsAnnotationIsRemoved) {
  Ward ward;
  ward.end(kRejected);
  EXPECT_EQ(ward.step(kMinute), "");
  ward.end(kRejected);
  EXPECT_EQ(ward.step(3 * kSecond), "patch a");
  EXPECT_EQ(ward.problems, std::vector<std::string>{"a: skipped for 15m: its kubelet rejected 2 pods"});
  EXPECT_FALSE(ward.usesA());
  const std::string until(ward.patchOfA()["annotations"]["muster.dev/skipped-until"].text());
  EXPECT_EQ(parseTimestamp(until), ward.now + 15 * kMinute);

  ward.setNodeA("muster.dev/skipped-until: '" + until + "'");
  ward.settle("patch a");
  EXPECT_FALSE(ward.usesA());
  ward.setNodeA("");
  EXPECT_TRUE(ward.usesA());
}

TEST(BadNodes, ASkipHoldsWithoutTheRightToAnnotate) {
  Ward ward;
  for (int count = 0; count < 3; ++count) ward.end(kCrashed);
  EXPECT_EQ(ward.step(3 * kSecond), "patch a");
  ward.settle("patch a", WriteOutcome::Refused);
  ward.step(14 * kMinute);
  EXPECT_FALSE(ward.usesA());
  ward.step(kMinute);
  EXPECT_TRUE(ward.usesA());
}

TEST(BadNodes, ASkipIsFoundAgainAfterARestartAndThenTidiedAway) {
  Ward ward;
  ward.setNodeA("muster.dev/skipped-until: '" + formatTimestamp(ward.now + kMinute) + "'");
  EXPECT_EQ(ward.step(), "");
  EXPECT_FALSE(ward.usesA());
  EXPECT_EQ(ward.step(kMinute), "patch a");
  EXPECT_EQ(ward.patchOfA(), manifest::parseYaml("{resourceVersion: '7', annotations: {muster.dev/skipped-until: null, "
                                                 "muster.dev/skipped-because: null}}"));
  EXPECT_TRUE(ward.usesA());
}

TEST(BadNodes, EvictionsAndAPodsOwnLimitsBlameNone) {
  const std::pair<std::string, std::string> innocent[] = {
      {kCrashed, "deletionTimestamp: '1970-01-01T01:00:00Z'"},
      {"containerStatuses: [{state: {terminated: {exitCode: 137, reason: OOMKilled}}}]", ""},
      {"reason: DeadlineExceeded", ""},
      {"reason: Evicted, conditions: [{type: DisruptionTarget, status: 'True'}]", ""}};
  for (const auto& [status, metadata] : innocent) {
    Ward ward;
    for (int count = 0; count < 5; ++count) ward.end(status, "a", metadata);
    ward.step(kMinute);
    EXPECT_TRUE(ward.usesA()) << status;
  }
}

TEST(BadNodes, ASuccessOrHalfAnHourClearsTheCount) {
  for (const bool succeeds : {true, false}) {
    Ward ward;
    ward.end(kCrashed);
    ward.end(kCrashed);
    ward.step(succeeds ? kSecond : 30 * kMinute);
    if (succeeds) ward.end("", "a", "", "Succeeded");
    ward.end(kCrashed);
    ward.step(kMinute);
    EXPECT_TRUE(ward.usesA());
  }
}

TEST(BadNodes, ASkipIsLiftedWhenOneOfItsJobsFailsElsewhere) {
  Ward ward;
  for (int count = 0; count < 3; ++count) ward.end(kCrashed);
  ward.step(3 * kSecond);
  EXPECT_FALSE(ward.usesA());
  ward.removePod("p0");
  ward.pods = 0;
  ward.end(kCrashed, "b");
  EXPECT_EQ(ward.step(), "patch a");
  EXPECT_TRUE(ward.usesA());
}

TEST(BadNodes, TheMemberThatFailedFirstIsTheOneThatCounts) {
  Ward ward;
  for (int job = 0; job < 3; ++job) {
    const std::string name = fmt::format("g{}", job);
    ward.apply(kaiGroup(name, "minMember: 2"));
    for (const std::string node : {"a", "b"}) ward.setPod(name + node, inKaiGroup(name), "nodeName: " + node);
    ward.step(kMinute);
    // The news comes in the wrong order.
    for (const auto& [node, ago] : {std::pair{"b", kSecond}, {"a", 20 * kSecond}}) {
      ward.setPod(
          name + node, inKaiGroup(name), fmt::format("nodeName: {}", node),
          fmt::format(
              "phase: Failed, containerStatuses: [{{state: {{terminated: {{exitCode: 1, finishedAt: '{}'}}}}}}]",
              formatTimestamp(ward.now - ago)));
    }
    ward.step();
  }
  EXPECT_EQ(ward.step(3 * kSecond), "patch a");
}

TEST(Drains, AnUncordonRemovesTheAnnotationsAndARefusalIsNotRetriedAtOnce) {
  Ward ward;
  const std::string drain = "muster.dev/drain-by: '1970-01-01T00:00:00Z'";
  ward.setPod("p", "", "nodeName: a");
  ward.setNodeA(drain);
  EXPECT_EQ(ward.step(), "patch a");
  EXPECT_EQ(manifest::toJson(ward.patchOfA()),
            R"({"annotations":{"muster.dev/drain-by":null,"muster.dev/drain-backfill":null},"resourceVersion":"7"})");
  ward.setNodeA(drain);
  ward.settle("patch a", WriteOutcome::Refused);
  EXPECT_EQ(ward.step(kMinute), "");
  EXPECT_EQ(ward.step(10 * kMinute), "patch a");
}

TEST(Drains, ARefusedEvictionIsTriedAgainLater) {
  Ward ward;
  ward.setPod("p", "", "nodeName: a");
  ward.setNodeA("muster.dev/drain-by: '" + formatTimestamp(ward.now + kMinute) + "'", "unschedulable: true");
  EXPECT_EQ(ward.step(), "");
  EXPECT_EQ(ward.step(kMinute), "evict p");
  ward.settle("evict p", WriteOutcome::Refused);
  EXPECT_EQ(ward.step(5 * kSecond), "");
  EXPECT_EQ(ward.step(10 * kSecond), "evict p");
}

}  // namespace
}  // namespace muster::control
