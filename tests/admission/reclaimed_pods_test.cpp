// A job gives back the quota of its pods that have succeeded, and may need it again.
#include "dialect/kueue/workload_status.h"
#include "manifest/json.h"
#include "stage.h"

namespace muster::test {
namespace {

using manifest::toJson;
using manifest::Value;

// The JobSet "run" has the roles "prep" and "main", of one pod each.
std::string twoRoles() {
  return fmt::format(R"(---
{{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: {{name: run, labels: {{kueue.x-k8s.io/queue-name: team}}}},
  spec: {{suspend: true, replicatedJobs: [{{name: prep, template: {{spec: {{template: {0}}}}}}},
                                        {{name: main, template: {{spec: {{template: {0}}}}}}}]}}}}
)",
                     QueuedJobText().podTemplate());
}

void setPrepSucceeded(Stage& stage, int jobs) {
  stage.patch("JobSet", "run", fmt::format("status: {{replicatedJobsStatus: [{{name: prep, succeeded: {}}}]}}", jobs));
}

bool jobSetRuns(const Stage& stage) { return !stage.get("JobSet", "run")["spec"]["suspend"].boolean(); }

int64_t reclaimedOf(const Value& workload) {
  int64_t pods = 0;
  for (const Value& podSet : workload["status"]["reclaimablePods"].items()) pods += podSet["count"].integer();
  return pods;
}

// Kueue's webhook refuses such a write.
void forbidLoweringWhileAdmitted(Stage& stage, const std::string& job) {
  stage.afterWrite = [&stage, job, before = stage.workload(job)]() mutable {
    const Value& after = stage.workload(job);
    if (dialect::kueue::holdsQuota(before) && dialect::kueue::holdsQuota(after)) {
      EXPECT_GE(reclaimedOf(after), reclaimedOf(before));
    }
    before = after;
  };
}

TEST(ReclaimedPods, ARestartWaitsInItsOldPlaceForTheQuotaThatWasGivenAway) {
  for (const std::optional<size_t> crashes : {std::optional<size_t>(), std::optional<size_t>(0)}) {
    Stage stage;
    stage.crashes = crashes;
    stage.apply(flavorAndClassesText() + clusterQueueText("team", 2) + twoRoles());
    stage.wait(kMinute);
    stage.apply(QueuedJobText{.name = "next"}.text() + QueuedJobText{.name = "later", .pods = 2}.text());
    setPrepSucceeded(stage, 1);
    ASSERT_EQ(stage.running(), "next");
    forbidLoweringWhileAdmitted(stage, "run");

    setPrepSucceeded(stage, 0);
    EXPECT_FALSE(jobSetRuns(stage));
    EXPECT_EQ(stage.condition("run", "Evicted"), "True/ReclaimedPodsNeeded");
    EXPECT_EQ(stage.condition("run", "Requeued"), "True/ReclaimedPodsNeeded");
    stage.finish("next");
    EXPECT_TRUE(jobSetRuns(stage));
    EXPECT_EQ(stage.running(), "");
  }
}

TEST(ReclaimedPods, ARestartGoesOnAtOnceWhereTheQuotaIsFree) {
  Stage stage;
  stage.apply(flavorAndClassesText() + clusterQueueText("team", 2) + twoRoles());
  setPrepSucceeded(stage, 1);
  forbidLoweringWhileAdmitted(stage, "run");
  setPrepSucceeded(stage, 0);
  EXPECT_TRUE(jobSetRuns(stage));
  stage.apply(QueuedJobText{.name = "next"}.text());
  EXPECT_EQ(stage.running(), "");
}

TEST(ReclaimedPods, AJobThatRestartsWhileItWaitsAsksForAllItsPods) {
  Stage stage;
  stage.apply(flavorAndClassesText() + clusterQueueText("team", 2) + twoRoles() + QueuedJobText{.name = "next"}.text());
  setPrepSucceeded(stage, 1);
  stage.patch("Workload", "run", "spec: {active: false}");
  setPrepSucceeded(stage, 0);
  stage.patch("Workload", "run", "spec: {active: true}");
  EXPECT_EQ(stage.running(), "next");
  EXPECT_FALSE(jobSetRuns(stage));
}

TEST(ReclaimedPods, AnotherControllerCannotTakeThemBackUnasked) {
  Stage stage;
  const std::string spec = fmt::format("spec: {{queueName: team, podSets: [{{name: main, count: 2, template: {}}}]}}",
                                       QueuedJobText().podTemplate());
  stage.apply(flavorAndClassesText() + clusterQueueText("team", 2) + kueueObjectText("Workload", "bare", spec));
  stage.patch("Workload", "bare", "status: {reclaimablePods: [{name: main, count: 1}]}");
  stage.apply(QueuedJobText{.name = "next"}.text());
  ASSERT_EQ(stage.running(), "next");
  stage.patch("Workload", "bare", "status: {reclaimablePods: null}");
  EXPECT_EQ(stage.condition("bare", "Evicted"), "True/ReclaimedPodsNeeded");
  EXPECT_EQ(stage.running(), "next");
}

TEST(ReclaimedPods, AJobThatIsAdmittedInPartIsChargedForThePodsThatItRuns) {
  Stage stage;
  stage.apply(flavorAndClassesText() + clusterQueueText("team", 10) +
              QueuedJobText{.name = "a", .pods = 10, .annotations = "kueue.x-k8s.io/job-min-parallelism: '2'"}.text());
  stage.patch("Job", "a", "status: {succeeded: 3}");
  stage.patch("Workload", "a", "spec: {active: false}");
  stage.apply(QueuedJobText{.name = "b", .pods = 6}.text());
  forbidLoweringWhileAdmitted(stage, "a");
  stage.patch("Workload", "a", "spec: {active: true}");
  EXPECT_EQ(stage.running(), "a b");
  EXPECT_EQ(stage.get("Job", "a")["spec"]["parallelism"].integer(), 4);
  stage.wait(10 * kSecond);
  EXPECT_HAS(toJson(stage.get("ClusterQueue", "team")["status"]["flavorsReservation"]), R"("total":"10")");
}

}  // namespace
}  // namespace muster::test
