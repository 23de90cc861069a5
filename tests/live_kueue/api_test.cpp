#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>

#include "base/files.h"
#include "manifest/json.h"
#include "manifest/reader.h"
#include "manifest/yaml.h"
#include "support/failures.h"
#include "support/live_cluster.h"

namespace muster::test {
namespace {

using manifest::parseYaml;
using manifest::Value;

// No pod is ever made, so each test sees only what the webhook and the schemas do.
class QueueApiScene {
 public:
  explicit QueueApiScene(local::Scheduler scheduler, std::vector<Value> definitions = {})
      : cluster({.scheduler = scheduler,
                 .fleet = {.controller = fleet::ControllerKind::None},
                 .controllerManager = false,
                 .definitions = std::move(definitions)}) {}

  // What the API server would store, or {refused: MESSAGE}.
  Value trial(const Value& object) {
    const kube::Resource resource =
        cluster.client().resourceFor(object["apiVersion"].text(), object["kind"].text()).value();
    const std::string path = resource.path(resource.namespaced ? object["metadata"]["namespace"].text("default") : "");
    const kube::Response response = cluster.client().call(kube::Request::post(path + "?dryRun=All", object));
    return response.ok() ? response.value() : Value::object({{"refused", response.message}});
  }
  std::string refusalOf(const Value& object) { return std::string(trial(object)["refused"].text()); }
  bool suspends(const Value& job) { return trial(job)["spec"]["suspend"].boolean(); }
  // Null while it cannot be read.
  Value read(std::string_view version, std::string_view rest) {
    const kube::Response response =
        cluster.client().call(kube::Request::get(fmt::format("/apis/kueue.x-k8s.io/{}/{}", version, rest)));
    return response.ok() ? response.value() : Value();
  }
  size_t timesLogged(std::string_view text) {
    return timesIn(readFile(cluster.processes().logPath("scheduler")), text);
  }

  LiveCluster cluster;
};

constexpr std::string_view kInQueue = "labels: {kueue.x-k8s.io/queue-name: q}";
constexpr std::string_view kTrialPodSpec = "{restartPolicy: Never, containers: [{name: c, image: none}]}";

Value trialJob(std::string_view metadata) {
  return parseYaml(
      fmt::format("{{apiVersion: batch/v1, kind: Job, metadata: {{name: j, {}}}, spec: {{template: {{spec: {}}}}}}}",
                  metadata, kTrialPodSpec));
}

Value trialPod(std::string_view metadata) {
  return parseYaml(
      fmt::format("{{apiVersion: v1, kind: Pod, metadata: {{name: p, {}}}, spec: {}}}", metadata, kTrialPodSpec));
}

Value trialJobSet(std::string_view metadata, std::string_view more = "") {
  return parseYaml(
      fmt::format("{{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: {{name: s, {}}},"
                  " spec: {{replicatedJobs: [{{name: r, template: {{spec: {{template: {{spec: {}}}}}}}}}], {}}}}}",
                  metadata, kTrialPodSpec, more));
}

Value clusterQueueIn(std::string_view version, std::string_view name, std::string_view spec) {
  return parseYaml(fmt::format(
      "{{apiVersion: kueue.x-k8s.io/{}, kind: ClusterQueue, metadata: {{name: {}}}, spec: {}}}", version, name, spec));
}

TEST(LiveQueueApi, ConvertsBothWaysAndLosesNothingWithoutTheWebhook) {
  QueueApiScene scene(local::Scheduler::None);
  kube::Client& client = scene.cluster.client();
  const std::string_view older = "{cohort: c, admissionChecks: [flex], flavorFungibility: {whenCanPreempt: Preempt}}";
  const auto readsAsNewer = [&](const std::string& name) {
    const Value spec = scene.read("v1beta2", "clusterqueues/" + name)["spec"];
    return spec["cohortName"] == "c" && spec["cohort"].isNull() &&
           spec["flavorFungibility"]["whenCanPreempt"] == "MayStopSearch" &&
           spec["admissionChecksStrategy"] == parseYaml("admissionChecks: [{name: flex}]");
  };
  client.create(clusterQueueIn("v1beta1", "early", older));
  EXPECT_EQ(scene.read("v1beta1", "clusterqueues/early")["spec"]["cohort"], "c");
  EXPECT_TRUE(
      mentions(scene.refusalOf(clusterQueueIn("v1beta1", "both", "{cohort: a, cohortName: b}")), "two spellings"));

  scene.cluster.processes().startScheduler(local::Scheduler::Muster);
  EXPECT_TRUE(scene.cluster.eventually([&] { return readsAsNewer("early"); }));
  client.create(clusterQueueIn("v1beta2", "newer", "{cohortName: d}"));
  ASSERT_TRUE(
      scene.cluster.eventually([&] { return scene.read("v1beta1", "clusterqueues/newer")["spec"]["cohort"] == "d"; }));
  EXPECT_TRUE(scene.read("v1beta1", "clusterqueues/newer")["spec"]["cohortName"].isNull());
  for (const char* outcome : {"created", "configured"}) {
    const RunResult applied =
        scene.cluster.kubectl({"apply", "-f", "-"}, manifest::toJson(clusterQueueIn("v1beta1", "older", older)));
    EXPECT_TRUE(mentions(applied.output + applied.errors, outcome));
    EXPECT_TRUE(readsAsNewer("older"));
  }

  scene.cluster.apply(
      fmt::format(R"({{apiVersion: kueue.x-k8s.io/v1beta1, kind: Workload, metadata: {{name: w}}, spec: {{
    priority: 5, priorityClassName: high, priorityClassSource: kueue.x-k8s.io/workloadpriorityclass, podSets: [{{template: {{spec: {}}}}}]}}}})",
                  kTrialPodSpec));
  const std::string workload = "namespaces/default/workloads/w";
  EXPECT_TRUE(scene.cluster.eventually(
      [&] { return scene.read("v1beta2", workload)["spec"]["priorityClassRef"]["name"] == "high"; }));
  EXPECT_TRUE(
      scene.cluster.eventually([&] { return scene.read("v1beta1", workload)["spec"]["priorityClassName"] == "high"; }));

  // Down, it has v1beta1 refused rather than misread, and v1beta2 carries on.
  scene.cluster.processes().stopProcess("scheduler", 0);
  EXPECT_THROW(client.create(clusterQueueIn("v1beta1", "late", older)), Error);
  EXPECT_TRUE(readsAsNewer("older"));
  client
      .call(
          kube::Request::patch("/apis/kueue.x-k8s.io/v1beta2/clusterqueues/older", parseYaml("spec: {cohortName: e}")))
      .check();
  scene.cluster.processes().startScheduler(local::Scheduler::Muster);
  EXPECT_TRUE(
      scene.cluster.eventually([&] { return scene.read("v1beta1", "clusterqueues/older")["spec"]["cohort"] == "e"; }));
}

TEST(LiveQueueApi, TakesOnlyQueuedWorkAndBlocksNoOtherWhenStopped) {
  QueueApiScene scene(local::Scheduler::Muster);
  kube::Client& client = scene.cluster.client();
  scene.cluster.apply(R"({apiVersion: v1, kind: Namespace, metadata: {name: team}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: default, namespace: team}, spec: {clusterQueue: none}})");
  ASSERT_TRUE(scene.cluster.eventually([&] { return scene.suspends(trialJob("namespace: team")); }));
  EXPECT_EQ(scene.trial(trialJob("namespace: team"))["metadata"]["labels"]["kueue.x-k8s.io/queue-name"], "default");
  EXPECT_TRUE(scene.suspends(trialJob(kInQueue)));
  EXPECT_EQ(scene.trial(trialJob(kInQueue))["spec"]["template"]["spec"]["schedulerName"], "muster");
  EXPECT_EQ(scene.trial(trialPod(kInQueue))["spec"]["schedulingGates"],
            parseYaml("[{name: kueue.x-k8s.io/admission}]"));
  EXPECT_FALSE(scene.trial(trialPod("namespace: team, annotations: {gpu-fraction: '0.5'}"))["spec"]["containers"]
                   .items()[0]["env"]
                   .isNull());

  const Value queuedSet = scene.trial(trialJobSet(kInQueue));
  EXPECT_TRUE(queuedSet["spec"]["suspend"].boolean());
  EXPECT_EQ(queuedSet["spec"]["successPolicy"]["operator"], "All");
  EXPECT_TRUE(mentions(scene.refusalOf(trialJobSet("", "successPolicy: {operator: Any, targetReplicatedJobs: [typo]}")),
                       "typo"));
  for (int time = 0; time < 2; ++time) {
    EXPECT_EQ(scene.cluster.kubectl({"apply", "-f", "-"}, manifest::toJson(trialJobSet("namespace: team"))).errors, "");
  }
  EXPECT_TRUE(mentions(
      scene.refusalOf(clusterQueueIn("v1beta1", "q", "{preemption: {borrowWithinCohort: {policy: LowerPriority}}}")),
      "needs a reclaimWithinCohort"));

  client.create(trialJob(""));
  const auto relabel = kube::Request::patch(kube::resources::jobs().path("default", "j"),
                                            parseYaml(fmt::format("metadata: {{{}}}", kInQueue)));
  EXPECT_TRUE(mentions(client.call(relabel).message, "only while the Job is suspended"));
  client.remove(kube::resources::jobs().path("default", "j"), parseYaml("propagationPolicy: Background"));

  scene.cluster.processes().stopProcess("scheduler", 0);
  const std::string_view child =
      "namespace: team, ownerReferences: [{apiVersion: batch/v1, kind: Job, name: j, uid: u, controller: true}]";
  for (const Value& other :
       {trialJob(""), trialPod(""), trialJobSet(""), trialPod(child), clusterQueueIn("v1beta2", "q", "{}"),
        trialJob(fmt::format("namespace: kube-system, {}", kInQueue))}) {
    EXPECT_EQ(scene.refusalOf(other), "") << manifest::toJson(other);
  }
  for (const Value& queued :
       {trialJob(kInQueue), trialPod(kInQueue), trialJobSet(kInQueue), trialJob("namespace: team")}) {
    EXPECT_TRUE(mentions(scene.refusalOf(queued), "muster.dev"));
  }
}

TEST(LiveQueueApi, LeavesJobsToAnActivePeerAndTakesThemBack) {
  QueueApiScene scene(local::Scheduler::None);
  kube::Client& client = scene.cluster.client();
  const auto deployKueue = [&](int replicas) {
    scene.cluster.apply(
        fmt::format(R"({{apiVersion: apps/v1, kind: Deployment, metadata: {{name: kueue-controller-manager}},
      spec: {{replicas: {}, selector: {{matchLabels: {{a: b}}}},
              template: {{metadata: {{labels: {{a: b}}}}, spec: {{containers: [{{name: c, image: none}}]}}}}}}}})",
                    replicas));
  };
  const auto defaultsJobSets = [&] { return !scene.trial(trialJobSet(""))["spec"]["successPolicy"].isNull(); };
  const auto workloads = [&] { return client.list("/apis/kueue.x-k8s.io/v1beta2/workloads").size(); };
  deployKueue(1);
  Value waiting = trialJob(fmt::format("namespace: kube-public, {}", kInQueue));
  waiting.at("spec").at("suspend") = true;
  client.create(waiting);
  scene.cluster.processes().startScheduler(local::Scheduler::Muster);
  ASSERT_TRUE(scene.cluster.eventually([&] { return defaultsJobSets() && scene.timesLogged(" ready") > 0; }));
  EXPECT_FALSE(scene.suspends(trialJob(kInQueue)));

  scene.cluster.apply(
      fmt::format(R"({{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {{name: 6d4f6a47.jobset.x-k8s.io}},
    spec: {{holderIdentity: other, leaseDurationSeconds: 4, renewTime: '{}'}}}})",
                  formatMicroTimestamp(wallClock())));
  EXPECT_TRUE(scene.cluster.eventually([&] { return !defaultsJobSets(); }));
  EXPECT_TRUE(scene.cluster.eventually(defaultsJobSets));
  EXPECT_EQ(workloads(), 0U);

  deployKueue(0);
  EXPECT_TRUE(scene.cluster.eventually([&] { return scene.suspends(trialJob(kInQueue)) && workloads() == 1; }));
  EXPECT_EQ(scene.timesLogged("Kueue's own controller is active"), 1U);
  EXPECT_EQ(scene.timesLogged("JobSet's own controller is active"), 1U);
}

TEST(LiveQueueApi, LeavesTheUpstreamDefinitionsAloneAndRefusesWhatTheyWouldPrune) {
  if (sharedPath("upstream").empty()) GTEST_SKIP() << "the upstream definitions are absent";
  QueueApiScene scene(local::Scheduler::Muster, upstreamDefinitions());
  ASSERT_TRUE(scene.cluster.eventually(
      [&] { return scene.suspends(trialJob(kInQueue)) && scene.suspends(trialJobSet(kInQueue)); }));
  EXPECT_TRUE(scene.cluster.eventually([&] {
    return scene.refusalOf(clusterQueueIn("v1beta1", "q", "{cohort: c}")).contains("spec.cohort would be lost");
  }));
  const Value definition = scene.cluster.client().get(
      "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/clusterqueues.kueue.x-k8s.io");
  EXPECT_EQ(definition["spec"]["conversion"]["strategy"], "None");
}

TEST(LiveQueueApi, AcceptsEveryUpstreamExample) {
  if (sharedPath("upstream").empty()) GTEST_SKIP() << "the upstream examples are absent";
  QueueApiScene scene(local::Scheduler::Muster);
  kube::Client& client = scene.cluster.client();
  // Many share a name, so they are created in a dry run, which passes the same schemas and webhooks.
  std::string examples;
  int count = 0;
  for (const char* project : {"upstream/kueue/examples", "upstream/jobset/examples"}) {
    for (const auto& entry : std::filesystem::recursive_directory_iterator(sharedPath(project))) {
      if (entry.is_directory()) continue;
      manifest::readObjects(entry.path(), [&](const Value& object, const std::string& /*file*/) {
        if (!client.resourceFor(object["apiVersion"].text(), object["kind"].text())) return;
        if (const Value& space = object["metadata"]["namespace"]; !space.isNull()) {
          scene.cluster.apply(fmt::format("{{apiVersion: v1, kind: Namespace, metadata: {{name: {}}}}}", space.text()));
        }
        examples += manifest::toJson(object) + "\n";
        ++count;
      });
    }
  }
  const RunResult created = scene.cluster.kubectl({"create", "--dry-run=server", "-f", "-"}, examples);
  EXPECT_EQ(created.exitCode, 0) << created.errors;
  EXPECT_EQ(std::ranges::count(created.output, '\n'), count);
  EXPECT_GE(count, 70);
}

}  // namespace
}  // namespace muster::test
