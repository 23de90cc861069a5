#include <gtest/gtest.h>

#include <algorithm>

#include "base/files.h"
#include "manifest/yaml.h"
#include "scene.h"

namespace muster::test {
namespace {

using manifest::Value;

constexpr const char* kSkipGrouping = "kai.scheduler/skip-podgrouper: 'true'";

Value groupStatus(Scene& scene, const std::string& apiVersion, const std::string& name) {
  return scene.client().get("/apis/" + apiVersion + "/namespaces/default/podgroups/" + name)["status"];
}

// The parts below share a cluster of 4 nodes with 8 GPUs each.

void expectAGangAcrossJobs(Scene& scene) {
  const PodText lead{.app = "lead", .annotations = "pod-group-name: train"};
  const PodText crew{.app = "crew", .gpus = 2, .annotations = "pod-group-name: train"};
  scene.apply(lead.job(1, false, kSkipGrouping));
  EXPECT_TRUE(scene.eventually([&] { return scene.pods("app=lead").size() == 1; }));
  const std::string leader(scene.pods("app=lead").at(0)["metadata"]["name"].text());
  EXPECT_TRUE(scene.eventuallyTold(leader, "FailedScheduling", "PodGroup default/train, which does not exist"));

  scene.apply(kaiGroupText("train", "minMember: 3"));
  EXPECT_TRUE(scene.eventually([&] { return !groupStatus(scene, "scheduling.run.ai/v2alpha2", "train").isNull(); }));
  EXPECT_TRUE(scene.nodesOf("lead").empty());
  scene.apply(crew.job(2, false, kSkipGrouping));
  EXPECT_TRUE(scene.eventuallyBound("lead", 1));
  EXPECT_TRUE(scene.eventuallyBound("crew", 2));
  EXPECT_TRUE(scene.eventuallyTold(leader, "Scheduled", "Successfully assigned default/" + leader));
  EXPECT_EQ(scene.scheduledCondition(leader)["status"].text(), "True");
  EXPECT_FALSE(scene.pod(leader)["metadata"]["annotations"]["muster.dev/bound-at"].isNull());
  EXPECT_TRUE(scene.eventually([&] {
    const Value status = groupStatus(scene, "scheduling.run.ai/v2alpha2", "train");
    return status["schedulingConditions"].isNull() &&
           status["resourcesStatus"]["allocated"]["nvidia.com/gpu"].text() == "5";
  }));
  const Value group = scene.client().get("/apis/scheduling.run.ai/v2alpha2/namespaces/default/podgroups/train");
  EXPECT_TRUE(group["metadata"]["ownerReferences"].isNull());
}

void expectAGangThatCannotFitToHoldNothing(Scene& scene) {
  scene.apply(PodText{.app = "huge", .gpus = 8}.job(5, true));
  ASSERT_TRUE(scene.eventually([&] { return scene.pods("app=huge").size() == 5; }));
  const std::string pod(scene.pods("app=huge").at(0)["metadata"]["name"].text());
  EXPECT_TRUE(scene.eventuallyTold(pod, "FailedScheduling", "nvidia.com/gpu"));
  EXPECT_TRUE(scene.eventually([&] { return scene.scheduledCondition(pod)["reason"].text() == "Unschedulable"; }));
  EXPECT_TRUE(scene.nodesOf("huge").empty());
}

void expectAMissingSubgroupToBlockNobody(Scene& scene) {
  const auto member = [](const std::string& subgroup) {
    return PodText{
        .app = "parts", .labels = "kai.scheduler/subgroup-name: " + subgroup, .annotations = "pod-group-name: parts"}
        .pod(subgroup);
  };
  scene.apply(kaiGroupText("parts", "minMember: 7, subGroups: [{name: known, minMember: 1}]") + member("known") +
              member("later"));
  EXPECT_TRUE(scene.eventuallyTold("later", "FailedScheduling", "subgroup \"later\""));
  EXPECT_TRUE(scene.eventually([&] { return scene.scheduledCondition("later")["reason"].text() == "Blocked"; }));
  EXPECT_EQ(scene.nodesOf("parts").size(), 1);
  scene.apply(kaiGroupText("parts", "subGroups: [{name: known, minMember: 1}, {name: later, minMember: 1}]"));
  EXPECT_TRUE(scene.eventuallyBound("parts", 2));
}

void expectBadObjectsToBeReportedOnThemselves(Scene& scene) {
  scene.apply(
      kaiGroupText("loop", "subGroups: [{name: a, parent: b}, {name: b, parent: a}]") +
      PodText{.app = "bad", .annotations = "pod-group-name: loop"}.pod("looped") +
      PodText{.app = "bad", .spec = "volumes: [{name: data, persistentVolumeClaim: {claimName: c}}]"}.pod("claiming") +
      PodText{.app = "fine"}.pod("fine"));
  EXPECT_TRUE(scene.eventuallyTold("loop", "Invalid", "cycle"));
  EXPECT_TRUE(scene.eventuallyTold("looped", "FailedScheduling", "cycle"));
  EXPECT_TRUE(scene.eventuallyTold("claiming", "FailedScheduling", "the PersistentVolumeClaim c does not exist"));
  EXPECT_TRUE(scene.eventuallyBound("fine", 1));
  EXPECT_TRUE(scene.nodesOf("bad").empty());
}

void expectTheOtherDialects(Scene& scene) {
  const std::string volcano = "scheduling.volcano.sh/v1beta1";
  const std::string coscheduling = "scheduling.x-k8s.io/v1alpha1";
  const auto reaches = [&](const std::string& apiVersion, std::string_view phase) {
    return scene.eventually([&] { return groupStatus(scene, apiVersion, "pair")["phase"].text() == phase; });
  };
  for (const std::string& apiVersion : {volcano, coscheduling}) {
    scene.apply("{apiVersion: " + apiVersion + ", kind: PodGroup, metadata: {name: pair}, spec: {minMember: 2}}");
  }
  EXPECT_TRUE(reaches(volcano, "Inqueue"));
  EXPECT_TRUE(reaches(coscheduling, "Pending"));
  scene.apply(PodText{.app = "volcano", .annotations = "scheduling.k8s.io/group-name: pair"}.job(2, false) +
              PodText{.app = "coscheduled", .labels = "scheduling.x-k8s.io/pod-group: pair"}.job(2, false));
  EXPECT_TRUE(reaches(volcano, "Running"));
  EXPECT_TRUE(reaches(coscheduling, "Running"));
}

void expectEveryDialect(Scene& scene) {
  expectAGangAcrossJobs(scene);
  expectAGangThatCannotFitToHoldNothing(scene);
  expectAMissingSubgroupToBlockNobody(scene);
  expectBadObjectsToBeReportedOnThemselves(scene);
  expectTheOtherDialects(scene);
  EXPECT_EQ(scene.processes().stopProcess("scheduler"), 0);
  const std::string log = readFile(scene.processes().logPath("scheduler"));
  EXPECT_FALSE(log.contains("cannot write")) << log;
}

TEST(LiveGangs, UnderMustersCrds) {
  Scene scene(4, 8);
  expectEveryDialect(scene);
}

TEST(LiveGangs, UnderUpstreamCrdsInstalledAfterTheStart) {
  if (sharedPath("upstream").empty()) GTEST_SKIP() << "the upstream CRDs are not here";
  Scene scene(4, 8, false);
  scene.apply(PodText{.app = "early"}.pod("early"));
  EXPECT_TRUE(scene.eventuallyBound("early", 1));
  for (const std::string project : {"kai", "volcano", "coscheduling"}) {
    ASSERT_EQ(scene.kubectl({"create", "-f", sharedPath("upstream/" + project + "/crds")}).exitCode, 0);
  }
  // kubectl gives up on a CRD that is so new that it has no conditions.
  ASSERT_TRUE(scene.eventually(
      [&] { return scene.kubectl({"wait", "--for=condition=Established", "crd", "--all"}).exitCode == 0; }));
  expectEveryDialect(scene);
}

TEST(LiveGangs, MembersThatSucceededAndWereDeletedCountAfterARestart) {
  Scene scene(1, 8);
  const PodText bare{.app = "bare", .annotations = "pod-group-name: bare"};
  std::string job = PodText{.app = "indexed"}.job(2, true);
  const std::string noRetries = "backoffLimit: 0";
  job.replace(job.find(noRetries), noRetries.size(), "backoffLimit: 3");
  scene.apply(job + kaiGroupText("bare", "minMember: 3") + bare.pod("bare-0") + bare.pod("bare-1") +
              bare.pod("bare-2"));
  ASSERT_TRUE(scene.eventually([&] {
    const std::vector<Value> pods = scene.pods();
    return std::ranges::count_if(pods, [](const Value& pod) { return pod["status"]["phase"] == "Running"; }) == 5;
  }));
  const auto indexedPod = [&](const std::string& index) {
    return std::string(
        scene.pods("batch.kubernetes.io/job-completion-index=" + index).at(0)["metadata"]["name"].text());
  };
  const std::string finished = indexedPod("0");
  const std::string lost = indexedPod("1");
  for (const std::string& name : {finished, std::string("bare-0")}) {
    ASSERT_EQ(
        scene.kubectl({"patch", "pod", name, "--subresource=status", "-p", "status: {phase: Succeeded}"}).exitCode, 0);
  }
  EXPECT_TRUE(scene.eventually([&] { return scene.job("indexed")["status"]["succeeded"].integer() == 1; }));
  EXPECT_TRUE(scene.eventually([&] {
    return scene.kubectl({"get", "-n", "kube-system", "configmap/muster-brakes", "-o", "yaml"})
        .output.contains("succeededMembers");
  }));

  scene.processes().stopProcess("scheduler");
  ASSERT_EQ(scene.kubectl({"delete", "pod", "--force", finished, lost, "bare-0", "bare-1"}).exitCode, 0);
  scene.apply(bare.pod("bare-3"));
  scene.startScheduler();
  EXPECT_TRUE(scene.eventuallyBound("bare", 2));
  EXPECT_TRUE(scene.eventuallyBound("indexed", 1));
}

TEST(LiveGangs, AHalfBoundGangIsCompletedBeforeOlderWork) {
  Scene scene(3, 1, true, local::Scheduler::None);
  const PodText member{.app = "half", .annotations = "pod-group-name: half"};
  scene.apply(PodText{.app = "older"}.pod("older"));
  scene.loop().runFor(kSecond);
  scene.apply(kaiGroupText("half", "minMember: 3") + member.pod("half-0") + member.pod("half-1") +
              member.pod("half-2"));
  Value binding = Value::object({{"apiVersion", "v1"}, {"kind", "Binding"}});
  binding.at("metadata").at("name") = "half-0";
  binding.at("metadata").at("annotations").at("muster.dev/bound-at") = formatMicroTimestamp(wallClock());
  binding.at("target").at("name") = "kwok-node-0";
  scene.client()
      .call(kube::Request::post(kube::resources::pods().path("default", "half-0", "binding"), binding))
      .check();

  scene.startScheduler();
  EXPECT_TRUE(scene.eventuallyBound("half", 3));
  EXPECT_TRUE(scene.eventuallyTold("older", "FailedScheduling"));
  EXPECT_TRUE(scene.nodesOf("older").empty());

  // Nothing watches CronJobs, so this one's annotation is found by fetching it.
  scene.apply(
      std::string("{apiVersion: batch/v1, kind: CronJob, metadata: {name: top, annotations: {") + kSkipGrouping +
      "}}, spec: {suspend: true, schedule: '@yearly', jobTemplate: {spec: {template: {spec: {restartPolicy: Never, "
      "containers: [{name: a, image: a}]}}}}}}");
  const Value top = scene.client().get("/apis/batch/v1/namespaces/default/cronjobs/top");
  scene.apply(
      "{apiVersion: v1, kind: Pod, metadata: {name: owned, ownerReferences: [{apiVersion: batch/v1, kind: CronJob, "
      "name: top, uid: " +
      std::string(top["metadata"]["uid"].text()) + "}]}, spec: {containers: [{name: a, image: a}]}}");
  EXPECT_TRUE(scene.eventuallyTold("owned", "FailedScheduling", "pod-group-name"));

  const RunResult rejected = scene.muster({"serve", "--context", "absent"});
  EXPECT_EQ(rejected.exitCode, 2);
  scene.processes().stopProcess("kube-apiserver", 0);
  const RunResult unreachable = scene.muster({"serve"});
  EXPECT_EQ(unreachable.exitCode, 1);
  EXPECT_EQ(std::ranges::count(unreachable.errors, '\n'), 1) << unreachable.errors;
}

TEST(LiveGangs, NoNodeIsOverfilledWhenTheApiServerDiesAmongTheBinds) {
  constexpr size_t kSlots = 400;
  Scene scene(8, kSlots / 8, true, local::Scheduler::None);
  const PodText text{.app = "many"};
  scene.client().sendAll(kSlots + 50, [&](size_t index) {
    return kube::Request::post(kube::resources::pods().path("default"),
                               manifest::parseYaml(text.pod("p" + std::to_string(index))));
  });
  const std::vector<std::string> apiServer = scene.processes().argumentsOf("kube-apiserver");
  scene.startScheduler();
  ASSERT_TRUE(scene.eventually([&] { return !scene.pod("p0")["spec"]["nodeName"].text().empty(); }));
  scene.processes().stopProcess("kube-apiserver", 0);
  scene.processes().startProcess("kube-apiserver", apiServer);
  ASSERT_TRUE(scene.eventually([&] { return scene.client().call(kube::Request::get("/readyz")).ok(); }));

  ASSERT_TRUE(scene.eventuallyBound("many", kSlots, kMinute));
  // The watches have resumed if this is noticed.
  scene.apply(PodText{.app = "after", .gpus = 0}.pod("after"));
  EXPECT_TRUE(scene.eventuallyBound("after", 1, kMinute));
  const auto nodes = scene.nodesOf("many");
  EXPECT_EQ(nodes.size(), kSlots);
  for (const std::string& node : std::set(nodes.begin(), nodes.end())) EXPECT_EQ(nodes.count(node), kSlots / 8);
}

}  // namespace
}  // namespace muster::test
