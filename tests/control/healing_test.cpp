#include <fmt/core.h>
#include <gtest/gtest.h>

#include "control/brakes.h"
#include "control/gang_timers.h"
#include "manifest/json.h"
#include "world.h"

namespace muster::control {
namespace {

const std::string kRuns = "running: {}";
const std::string kCannotPull = "waiting: {reason: ImagePullBackOff}";
const std::string kIsCreated = "waiting: {reason: ContainerCreating}";
const std::string kCrashLoops = "waiting: {reason: CrashLoopBackOff}";

Options healingOptions() {
  return {.schedulerNames = {"default-scheduler"}, .readsPods = true, .headStart = 5 * kSecond};
}

// The Job j has a pod a on the node n0, and b on n1. Each node has one GPU, and n2 is free.
class Healing : public testing::Test {
 protected:
  void start(const std::string& job = "backoffLimit: 9", const std::string& annotations = "") {
    for (const char* node : {"n0", "n1", "n2"}) setNode(node);
    world_.apply(fmt::format(
        "{{apiVersion: batch/v1, kind: Job, metadata: {{name: j, annotations: {{{}}}}}, spec: {{parallelism: 2, "
        "completions: 2, completionMode: Indexed, {}, template: {{spec: {{containers: [{{}}]}}}}}}}}",
        annotations, job));
    setPod("a", "n0", kRuns);
    setPod("b", "n1", kRuns);
    ASSERT_EQ(world_.step(), "");
  }

  void setNode(const std::string& name, const std::string& status = "allocatable: {nvidia.com/gpu: 1}",
               const std::string& spec = "", const std::string& annotations = "") {
    world_.apply(fmt::format(
        "{{apiVersion: v1, kind: Node, metadata: {{name: {}, annotations: {{{}}}}}, spec: {{{}}}, status: {{{}}}}}",
        name, annotations, spec, status));
  }

  void silence(const std::string& name) {
    setNode(name, "allocatable: {nvidia.com/gpu: 1}, conditions: [{type: Ready, status: Unknown}]",
            "taints: [{key: node.kubernetes.io/unreachable, effect: NoExecute}]");
  }

  void setPod(const std::string& name, const std::string& node, const std::string& state, const std::string& more = "",
              const std::string& sidecar = kRuns) {
    world_.apply(fmt::format(
        "{{apiVersion: v1, kind: Pod, metadata: {{name: {}, {}}}, spec: {{nodeName: '{}', containers: [{{name: side}}, "
        "{{name: main, "
        "resources: {{limits: {{nvidia.com/gpu: 1}}}}}}]}}, status: {{phase: {}, containerStatuses: [{{name: side, "
        "state: {{{}}}}}, {{name: main, state: {{{}}}, {}}}]}}}}",
        name, ownedBy("Job", "j"), node, state == kRuns || state == kCrashLoops ? "Running" : "Pending",
        state == kIsCreated ? state : sidecar, state, more));
  }

  // Steps whenever the controller asks, and answers each question about events with one of that reason. The result is
  // the first writes that stop a pod, and when they came.
  std::string run(Duration most, const std::string& event = "Failed") {
    const Time began = world_.now;
    for (Time next = began; next <= began + most; next = world_.controller.nextStep()) {
      const std::string writes = world_.step(next - world_.now);
      if (writes.contains("evict") || writes.contains("suspend"))
        return fmt::format("{} after {}", writes, formatDuration(world_.now - began));
      const std::vector events{
          manifest::Value::object({{"reason", event}, {"lastTimestamp", formatTimestamp(world_.now)}})};
      for (const ObjectRef& pod : world_.wantedEvents) world_.controller.answerEvents(pod, events);
    }
    world_.now = began + most;
    return "";
  }

  std::string whyWritten(const std::string& write) const {
    const auto& action = world_.written(write).action;
    return write.starts_with("evict") ? std::get<Evict>(action).message : std::get<Suspend>(action).message;
  }

  World world_{healingOptions()};
};

TEST_F(Healing, AJobsPodIsEndedJustBeforeKubernetesWouldCountItAsAFailure) {
  start("backoffLimit: 0");
  silence("n0");
  EXPECT_EQ(run(kHour), "evict a, suspend j after 4m55s");
  const auto& ending = std::get<Evict>(world_.written("evict a").action);
  EXPECT_TRUE(ending.abandoned && ending.uncounted);
  EXPECT_EQ(whyWritten("suspend j"), "restarted, since pod a on node n0 was lost with that node");
}

TEST_F(Healing, ARefusedEndingIsTriedAgain) {
  start();
  silence("n0");
  ASSERT_EQ(run(kHour), "evict a after 4m55s");
  world_.settle("evict a", WriteOutcome::Refused);
  EXPECT_EQ(run(kHour), "evict a after 15s");
}

TEST_F(Healing, NothingIsEndedDuringAPauseAndTheWaitStartsAgainAfterIt) {
  start("backoffLimit: 9", "muster.dev/replace-after: 30s");
  world_.controller.brakes().setPause(Pause::All);
  silence("n0");
  EXPECT_EQ(run(2 * kMinute), "");
  world_.controller.brakes().setPause(Pause::None);
  EXPECT_EQ(run(kHour), "evict a after 30s");
}

TEST_F(Healing, AReadyNodeThatIsStillMarkedUnreachableLosesOnlyThePodsThatShouldBeGone) {
  start("backoffLimit: 9", "muster.dev/replace-after: 30s");
  setNode("n0", "allocatable: {nvidia.com/gpu: 1}",
          "taints: [{key: node.kubernetes.io/unreachable, effect: NoSchedule}]");
  EXPECT_EQ(run(kHour), "");
  world_.setPod("a", ownedBy("Job", "j") + ", deletionTimestamp: " + formatTimestamp(world_.now + 20 * kSecond),
                "nodeName: n0", "phase: Running");
  EXPECT_EQ(run(kHour), "evict a after 20s");
}

TEST_F(Healing, ThePodsOfADeletedNodeAreEndedUnlessItComesBack) {
  start();
  world_.controller.removeNode("n0");
  EXPECT_EQ(run(20 * kSecond), "");
  setNode("n0");
  EXPECT_EQ(run(kHour), "");
  world_.controller.removeNode("n0");
  EXPECT_EQ(run(kHour), "evict a after 30s");
}

TEST_F(Healing, AMemberThatOneNodeCannotStartMovesAndIfThatFailsTheGangBacksOff) {
  start();
  setPod("a", "n0", kCannotPull);
  ASSERT_EQ(run(kHour), "evict a, patch n0 after 5m");
  EXPECT_EQ(whyWritten("evict a"), "moved, since pod a on node n0 cannot pull its image (ImagePullBackOff)");
  world_.settle("evict a");
  world_.step();
  world_.removePod("a");
  setPod("c", "", "");
  ASSERT_EQ(world_.step(), "bind c");
  EXPECT_EQ(std::get<Bind>(world_.written("bind c").action).node, Symbol("n2"));

  setPod("c", "n2", kCannotPull);
  ASSERT_EQ(run(kHour), "suspend j after 3m");
  world_.settle("suspend j");
  for (const char* pod : {"b", "c"}) world_.removePod(pod);
  ASSERT_EQ(world_.step(), "resume j");
  world_.settle("resume j");
  for (const char* pod : {"d", "e"}) setPod(pod, "", "");
  EXPECT_EQ(world_.step(), "");
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "its gang was stopped, since pod c on node n2 cannot pull its image",
                      world_.why("d"));

  manifest::Value saved;
  world_.controller.gangTimers().saveTo(saved);
  world_.controller = Controller(healingOptions());
  world_.controller.gangTimers().restore(manifest::parseJson(manifest::toJson(saved)));
  for (const char* node : {"n0", "n1"}) setNode(node);
  world_.apply(
      "{apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {parallelism: 2, completions: 2, completionMode: "
      "Indexed, template: {spec: {containers: [{}]}}}}",
      1000 * kSecond);
  for (const char* pod : {"d", "e"}) setPod(pod, "", "");
  EXPECT_EQ(world_.step(59 * kSecond), "");
  EXPECT_EQ(world_.step(kSecond), "bind d, bind e");
}

TEST_F(Healing, AGangThatCannotStartAnywhereBlamesNoNode) {
  start();
  setPod("a", "n0", kCannotPull);
  setPod("b", "n1", kCannotPull);
  EXPECT_EQ(run(kHour), "suspend j after 8m");
}

TEST_F(Healing, ASlowPullIsLeftAloneAndAVolumeThatNeverMountsIsNot) {
  start();
  setPod("a", "n0", kIsCreated);
  EXPECT_EQ(run(3 * kHour, "Pulling"), "");
  EXPECT_EQ(run(kHour, "Scheduled"), "");
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "evict a", run(5 * kMinute, "FailedMount"));
  EXPECT_EQ(whyWritten("evict a"), "moved, since pod a on node n0 cannot start (FailedMount)");
}

TEST_F(Healing, ACrashLoopIsTimedAcrossItsShortRuns) {
  start();
  const Time began = world_.now;
  std::string writes;
  for (int restarts = 0; writes.empty() && restarts < 20; ++restarts) {
    for (const std::string& state : {kCrashLoops, kRuns}) {
      for (const auto& [pod, node] : {std::pair("a", "n0"), {"b", "n1"}})
        setPod(pod, node, state, fmt::format("restartCount: {}", restarts));
      if (writes.empty()) writes = run(50 * kSecond);
    }
  }
  EXPECT_TRUE(writes.starts_with("suspend j")) << writes;
  EXPECT_EQ(world_.now - began, 500 * kSecond);
}

TEST_F(Healing, CrashesHoursApartAndASidecarThatFailsStopNothing) {
  start();
  for (int restarts = 1; restarts < 5; ++restarts) {
    setPod("a", "n0", kCrashLoops, fmt::format("restartCount: {}", restarts));
    EXPECT_EQ(run(kMinute), "");
    setPod("a", "n0", kRuns, fmt::format("restartCount: {}", restarts), kCrashLoops);
    EXPECT_EQ(run(kHour), "");
  }
}

TEST_F(Healing, PodsThatKeepFailingForGoodDoNotHoldTheirPeersForEver) {
  start("backoffLimit: 100");
  world_.removePod("a");
  std::string writes;
  const Time began = world_.now;
  for (int failure = 0; writes.empty() && failure < 9; ++failure) {
    const std::string name = fmt::format("f{}", failure);
    world_.setPod(name, ownedBy("Job", "j"));
    ASSERT_EQ(world_.step(), "bind " + name);
    world_.settle("bind " + name);
    const Symbol node = std::get<Bind>(world_.written("bind " + name).action).node;
    world_.setPod(name, ownedBy("Job", "j"), fmt::format("nodeName: {}", node.view()),
                  "phase: Failed, containerStatuses: [{state: {terminated: {exitCode: 1}}}]");
    writes = run(10 * kSecond << failure);
  }
  EXPECT_EQ(writes, "suspend j after 0s");
  EXPECT_EQ(world_.now - began, 310 * kSecond);
}

TEST_F(Healing, AnEarlierLeadersBindToANodeThatIsKeptForTheGangIsNoDoubleBooking) {
  start();
  world_.setPod("a", ownedBy("Job", "j"), "nodeName: n0",
                "phase: Failed, containerStatuses: [{state: {terminated: {exitCode: 1}}}]");
  ASSERT_EQ(world_.step(), "");
  const std::string bound = fmt::format(", annotations: {{muster.dev/bound-at: '{}'}}", formatTimestamp(world_.now));
  world_.setPod("c", ownedBy("Job", "j") + bound, "nodeName: n0", "phase: Running");
  EXPECT_EQ(world_.step(kSecond), "");
}

TEST_F(Healing, ASweepAndAJobThatSaysNeverAreLeftAlone) {
  for (const auto& [job, annotations] :
       {std::pair("backoffLimitPerIndex: 1", ""), {"backoffLimit: 9", "muster.dev/replace-after: never"}}) {
    world_.controller = Controller(healingOptions());
    start(job, annotations);
    setPod("a", "n0", kCannotPull);
    EXPECT_EQ(run(kHour), "") << job;
  }
}

TEST_F(Healing, AGangMovesOffAGpuOnceThatIsSurelyItsOwnAndUnhealthy) {
  start();
  setNode("n0", "capacity: {nvidia.com/gpu: 8}, allocatable: {nvidia.com/gpu: 7}");
  EXPECT_EQ(run(kHour), "");
  // The device plugin restarts.
  setNode("n0", "capacity: {nvidia.com/gpu: 8}, allocatable: {nvidia.com/gpu: 0}");
  EXPECT_EQ(run(kHour), "");
  setNode("n0", "capacity: {nvidia.com/gpu: 1}, allocatable: {nvidia.com/gpu: 0}");
  EXPECT_EQ(run(kHour), "evict a, patch n0 after 3m");
}

std::string deviceOf(const std::string& resource, const std::string& health) {
  return fmt::format("allocatedResourcesStatus: [{{name: '{}', resources: [{{resourceID: d, health: {}}}]}}]", resource,
                     health);
}

TEST_F(Healing, AGangMovesOffADeviceThatItsKubeletReportsForAMinute) {
  start();
  for (const std::string& harmless : {deviceOf("nvidia.com/gpu", "Unknown"), deviceOf("devices/fuse", "Unhealthy"),
                                      deviceOf("claim:gpu/first", "Unhealthy")}) {
    setPod("a", "n0", kRuns, harmless);
    EXPECT_EQ(run(kHour), "");
  }
  setPod("a", "n0", kRuns, deviceOf("nvidia.com/gpu", "Unhealthy"));
  EXPECT_EQ(run(50 * kSecond), "");
  setPod("a", "n0", kRuns, deviceOf("nvidia.com/gpu", "Healthy"));
  EXPECT_EQ(run(kHour), "");
  setPod("a", "n0", kRuns, deviceOf("nvidia.com/gpu", "Unhealthy"));
  EXPECT_EQ(run(kHour), "evict a, patch n0 after 1m");
}

TEST_F(Healing, AGangRestartsOnceHoweverManyWaysItsBrokenGpusShow) {
  start("backoffLimit: 0");
  for (const char* node : {"n0", "n1"})
    setNode(node, "capacity: {nvidia.com/gpu: 1}, allocatable: {nvidia.com/gpu: 0}");
  EXPECT_EQ(run(2 * kMinute), "");
  setPod("a", "n0", kRuns, deviceOf("nvidia.com/gpu", "Unhealthy"));
  EXPECT_EQ(run(kHour), "patch n0, suspend j after 1m");
  EXPECT_EQ(whyWritten("suspend j"), "moved, since pod a on node n0 has an accelerator that is unhealthy");
}

TEST_F(Healing, ANodesFaultsAreKeptOnItAndReadFromIt) {
  start();
  const Time fell = world_.now;
  silence("n2");
  world_.step();
  ASSERT_EQ(world_.step(kMinute), "patch n2");
  EXPECT_EQ(
      std::get<Patch>(world_.written("patch n2").action).patch["metadata"]["annotations"]["muster.dev/faulted-at"],
      manifest::Value(formatTimestamp(fell)));

  world_.controller = Controller(healingOptions());
  setNode("n0", "allocatable: {nvidia.com/gpu: 1}", "",
          fmt::format("muster.dev/faulted-at: '{}'", formatTimestamp(fell)));
  for (const char* node : {"n1", "n2"}) setNode(node);
  world_.apply(kaiGroup("g", "minMember: 2"));
  for (const char* pod : {"x", "z"}) world_.setPod(pod, inKaiGroup("g"));
  ASSERT_EQ(world_.step(), "bind x, bind z");
  for (const char* bind : {"bind x", "bind z"})
    EXPECT_NE(std::get<Bind>(world_.written(bind).action).node, Symbol("n0"));
}

}  // namespace
}  // namespace muster::control
