#include <algorithm>

#include "stage.h"

namespace muster::test {
namespace {

using manifest::Value;

const std::string kNightly = "kueue.x-k8s.io/pod-group-name: nightly";
const std::string kPrebuiltNightly = "kueue.x-k8s.io/prebuilt-workload-name: nightly";

std::string queuedPodText(const std::string& name, const std::string& labels) {
  return fmt::format(
      "---\n{{apiVersion: v1, kind: Pod, metadata: {{name: {}, labels: {{kueue.x-k8s.io/queue-name: team, "
      "kueue.x-k8s.io/managed: 'true', {}}}, annotations: {{kueue.x-k8s.io/pod-group-total-count: '1', "
      "kueue.x-k8s.io/role-hash: main}}}}, spec: "
      "{{schedulingGates: [{{name: kueue.x-k8s.io/admission}}], containers: [{{name: main, resources: {{requests: "
      "{{cpu: 1}}}}}}]}}}}\n",
      name, labels);
}

// `owner` is members of its one owner reference.
std::string nightlyWorkloadText(const std::string& owner = "") {
  return fmt::format(
      "---\n{{apiVersion: kueue.x-k8s.io/v1beta2, kind: Workload, metadata: {{name: nightly, namespace: default{}}}, "
      "spec: {{queueName: team, podSets: [{{name: main, count: 1, template: {}}}]}}}}\n",
      owner.empty() ? ""
                    : ", ownerReferences: [{apiVersion: example.com/v1, kind: Flow, name: f, uid: f" + owner + "}]",
      QueuedJobText().podTemplate());
}

struct WhoseWorkload : testing::Test {
  WhoseWorkload() { stage.apply(flavorAndClassesText() + clusterQueueText("team", 9)); }

  bool gated(const std::string& pod) const { return !stage.get("Pod", pod)["spec"]["schedulingGates"].isNull(); }

  // The stranger comes, outlasts a restart, and goes. Nothing that was there may change.
  void expectKeptOut(const std::string& workload, const std::string& kind, const std::string& stranger) {
    stage.wait(kMinute);
    const Value before = stage.get("Workload", workload);
    const std::string running = stage.running();
    ASSERT_EQ(stage.condition(workload, "Admitted"), "True/Admitted");
    stage.events.clear();
    stage.apply(stranger);
    EXPECT_EQ(std::ranges::count(stage.events, "WorkloadNameConflict"), 1);
    stage.restart();
    stage.wait(kMinute);
    EXPECT_HAS(stage.why("a-stranger", kind), "Workload " + workload);
    EXPECT_TRUE(kind != "Pod" || gated("a-stranger"));
    EXPECT_EQ(stage.running(), running);
    stage.remove(kind, "a-stranger");
    stage.wait(kMinute);
    EXPECT_TRUE(stage.get("Workload", workload) == before);
  }

  Stage stage;
};

TEST_F(WhoseWorkload, AGroupLeavesABareWorkloadAlone) {
  stage.apply(nightlyWorkloadText());
  expectKeptOut("nightly", "Pod", queuedPodText("a-stranger", kNightly));
}

TEST_F(WhoseWorkload, NoJobTakesAnotherControllersWorkload) {
  stage.apply(nightlyWorkloadText(", controller: true"));
  expectKeptOut("nightly", "Job", QueuedJobText{.name = "a-stranger", .labels = kPrebuiltNightly}.text());
  expectKeptOut("nightly", "Pod", queuedPodText("a-stranger", kNightly));
  expectKeptOut("nightly", "Pod", queuedPodText("a-stranger", kNightly + ", " + kPrebuiltNightly));
}

TEST_F(WhoseWorkload, AJobKeepsItsWorkloadFromOneThatIsListedFirst) {
  stage.apply(QueuedJobText{.name = "owner"}.text());
  const std::string name(stage.workload("owner")["metadata"]["name"].text());
  expectKeptOut(name, "Job",
                QueuedJobText{.name = "a-stranger", .labels = "kueue.x-k8s.io/prebuilt-workload-name: " + name}.text());
}

TEST_F(WhoseWorkload, ALonePodKeepsItsWorkloadFromAGroup) {
  stage.apply(queuedPodText("owner", ""));
  const std::string name(stage.workload("owner")["metadata"]["name"].text());
  expectKeptOut(name, "Pod", queuedPodText("a-stranger", "kueue.x-k8s.io/pod-group-name: " + name));
  EXPECT_FALSE(stage.get("Pod", "owner").isNull());
}

TEST_F(WhoseWorkload, AGroupKeepsItsWorkloadFromAJobAndALonePod) {
  stage.apply(queuedPodText("member", kNightly));
  expectKeptOut("nightly", "Job", QueuedJobText{.name = "a-stranger", .labels = kPrebuiltNightly}.text());
  expectKeptOut("nightly", "Pod", queuedPodText("a-stranger", kPrebuiltNightly));
  EXPECT_FALSE(gated("member"));
}

TEST_F(WhoseWorkload, AGroupThatCameFirstStandsAsideUntilTheNameIsFree) {
  stage.refuses = "create Workload";
  stage.apply(queuedPodText("member", kNightly));
  stage.refuses.clear();
  stage.apply(nightlyWorkloadText());
  stage.wait(kMinute);
  EXPECT_TRUE(gated("member"));
  EXPECT_TRUE(stage.get("Workload", "nightly")["metadata"]["ownerReferences"].isNull());
  stage.remove("Workload", "nightly");
  stage.wait(kMinute);
  EXPECT_FALSE(gated("member"));
}

TEST_F(WhoseWorkload, APrebuiltWorkloadThatHasAnotherOwnerOutlivesItsPods) {
  stage.apply(nightlyWorkloadText(" ") + queuedPodText("member", kNightly + ", " + kPrebuiltNightly));
  ASSERT_FALSE(gated("member"));
  stage.remove("Pod", "member");
  stage.wait(kMinute);
  EXPECT_EQ(stage.condition("nightly", "Admitted"), "True/Admitted");
}

TEST_F(WhoseWorkload, AWorkloadThatIsPrebuiltByAnnotationIsNotReplaced) {
  stage.apply(nightlyWorkloadText());
  stage.apply(QueuedJobText{.name = "larger", .pods = 2, .annotations = kPrebuiltNightly}.text());
  EXPECT_EQ(stage.condition("nightly", "Finished"), "True/OutOfSync");
}

}  // namespace
}  // namespace muster::test
