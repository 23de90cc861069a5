#include <gtest/gtest.h>

#include "world.h"

namespace muster::control {
namespace {

// Its policy fails it for any pod that fails, unless that pod was disrupted.
std::string guardedJob(const std::string& name, const std::string& suspend) {
  return "{apiVersion: batch/v1, kind: Job, metadata: {name: " + name +
         "}, status: {active: 1}, spec: {suspend: " + suspend + ", selector: {matchLabels: {job: " + name +
         "}}, podFailurePolicy: {rules: ["
         "{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}, "
         "{action: FailJob, onExitCodes: {operator: NotIn, values: [0]}}]}}}";
}

// The Job `train` has a pod of muster's, and two of another scheduler's, of which muster admitted one.
void addJobsAndPods(World& world) {
  world.addNode("n1", 8);
  for (const std::string job : {"train", "other"}) world.apply(guardedJob(job, "false"));
  world.setPod("own", ownedBy("Job", "train"), "nodeName: n1", "phase: Running");
  world.setPod("admitted", ownedBy("Job", "train") + ", annotations: {kueue.x-k8s.io/workload: w}",
               "nodeName: n1, schedulerName: rival", "phase: Running");
  world.setPod("foreign", ownedBy("Job", "train"), "nodeName: n1, schedulerName: rival", "phase: Running");
  world.setPod("bystander", ownedBy("Job", "other"), "nodeName: n1", "phase: Running");
}

TEST(StopMarks, GoOnThePodsThatMusterSchedulesOrAdmitted) {
  World world;
  addJobsAndPods(world);
  EXPECT_EQ(world.step(), "");
  world.apply(guardedJob("train", "true"));
  EXPECT_EQ(world.step(), "patch admitted, patch own");
}

TEST(StopMarks, GoOnThePodsOfAJobThatWasSuspendedBeforeARestart) {
  World world;
  addJobsAndPods(world);
  world.apply(guardedJob("train", "true"));
  EXPECT_EQ(world.step(), "patch admitted, patch own");
}

}  // namespace
}  // namespace muster::control
