#include <fmt/core.h>
#include <gtest/gtest.h>

#include <set>

#include "dialect/history/attempt.h"
#include "world.h"

namespace muster::control {
namespace {

// A Job whose two ranks run on the nodes a and b. The node c is idle.
struct TwoRanks : World {
  TwoRanks() : World({.onAttempt = [this](const Attempt& attempt) { attempts.push_back(attempt); }}) {
    for (const char* node : {"a", "b", "c"}) addNode(node, 1);
    apply(
        "{apiVersion: batch/v1, kind: Job, metadata: {name: train}, spec: {completionMode: Indexed, parallelism: 2, "
        "completions: 2}}");
    for (const char* node : {"a", "b"}) report(node, "phase: Running");
    step();
    step(kMinute);
  }

  void report(const std::string& node, const std::string& status, bool deleted = false) {
    setPod("on-" + node,
           fmt::format("{0}, creationTimestamp: '{1}', annotations: {{muster.dev/bound-at: '{1}'}}, {2}",
                       ownedBy("Job", "train"), formatTimestamp(started),
                       deleted ? "deletionTimestamp: '2030-01-01T00:00:00Z'" : ""),
           "nodeName: " + node, status);
  }
  static std::string exited(Time at, const std::string& more = "exitCode: 1") {
    return fmt::format("phase: Failed, containerStatuses: [{{state: {{terminated: {{finishedAt: '{}', {}}}}}}}]",
                       formatTimestamp(at), more);
  }
  static std::string exitedAtExactly(Time at) {
    return exited(at, fmt::format("exitCode: 1, message: \"muster.dev/ended-at={:.6f}\\n\"", toSeconds(at)));
  }
  // What the Job controller does about a failure on a.
  void deleteTheOther() {
    apply(
        "{apiVersion: batch/v1, kind: Job, metadata: {name: train}, spec: {completionMode: Indexed, parallelism: 2, "
        "completions: 2}, status: {conditions: [{type: FailureTarget, status: 'True'}]}}");
    report("b", "phase: Running", true);
    step(kSecond);
  }

  void expectBlameOnB() {
    step(kSecond);
    for (const char* pod : {"on-a", "on-b"}) removePod(pod);
    step(kSecond);
    ASSERT_EQ(attempts.size(), 1);
    EXPECT_EQ(attempts[0].firstFailure.value_or(Attempt::FailedPod()).node.view(), "b");

    addNode("b", 1);
    for (const char* pod : {"new-0", "new-1"}) setPod(pod, ownedBy("Job", "train"));
    ASSERT_TRUE(step(kSecond).starts_with("bind new-0, bind new-1"));
    const auto nodeOf = [&](const char* write) { return std::get<Bind>(written(write).action).node.str(); };
    EXPECT_EQ((std::set{nodeOf("bind new-0"), nodeOf("bind new-1")}), (std::set<std::string>{"a", "c"}));
  }

  Time started = now;
  std::vector<Attempt> attempts;
};

TEST(FailedNode, IsTheOneThatRebootedThoughItsPeerFailedLongBeforeItReported) {
  TwoRanks job;
  job.report("a", TwoRanks::exited(job.now));
  job.step();
  job.deleteTheOther();
  job.step(20 * kSecond);
  job.report("b", TwoRanks::exited(job.now, "exitCode: 255, reason: Unknown"), true);
  job.expectBlameOnB();
}

TEST(FailedNode, IsTheOneThatWentSilentAndNeverReported) {
  TwoRanks job;
  job.report("a", TwoRanks::exited(job.now));
  job.step();
  job.deleteTheOther();
  job.apply(
      "{apiVersion: v1, kind: Node, metadata: {name: b}, status: {allocatable: {cpu: 64, nvidia.com/gpu: 1}, "
      "conditions: [{type: Ready, status: Unknown}]}}");
  job.expectBlameOnB();
}

TEST(FailedNode, IsTheOneWhoseRankEndedEarlierInTheSameSecond) {
  for (const bool deleted : {false, true}) {
    SCOPED_TRACE(deleted);
    TwoRanks job;
    const Time second = job.now;
    job.report("a", TwoRanks::exitedAtExactly(second + 500));
    job.step(600);
    if (deleted) job.deleteTheOther();
    job.report("b", TwoRanks::exitedAtExactly(second + 250), deleted);
    job.expectBlameOnB();
  }
}

}  // namespace
}  // namespace muster::control
