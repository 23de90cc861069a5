#include "install/take_over.h"

#include <algorithm>
#include <map>

#include "base/files.h"
#include "base/strings.h"
#include "dialect/kueue/queued_job.h"
#include "live_install/kueue_crds.h"
#include "live_install/own_network.h"
#include "manifest/json.h"
#include "manifest/yaml.h"
#include "serve/leftovers.h"
#include "serve/webhook/definitions.h"
#include "support/failures.h"
#include "support/queue_texts.h"

namespace muster::test {
namespace {

using kube::Request;
using manifest::parseYaml;
using manifest::Value;

constexpr const char* kSavedPath = "/api/v1/namespaces/kube-system/configmaps/muster-take-over";
constexpr const char* kOwnDeployment = "/apis/apps/v1/namespaces/kube-system/deployments/muster";
constexpr const char* kOwnHooks = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/muster-webhook";
constexpr const char* kTeamQueue = "/apis/kueue.x-k8s.io/v1beta2/clusterqueues/team";
constexpr const char* kWorkloadsPath = "/apis/kueue.x-k8s.io/v1beta2/namespaces/default/workloads";
constexpr Duration kPatience = 2 * kMinute;

void storeAs(Value& definition, std::string_view stored) {
  for (Value& version : definition.at("spec").at("versions").editItems()) {
    version.at("storage") = version["name"].text() == stored;
  }
}

class Migration {
 public:
  explicit Migration(std::vector<Value> definitions)
      : cluster({.scheduler = local::Scheduler::KubeScheduler,
                 .fleet = {.nodeCount = 2, .settings = {.jobRunFor = kHour}},
                 .apiServerArguments = {"--enable-aggregator-routing"},
                 .definitions = std::move(definitions)}) {}

  void patch(const std::string& path, std::string_view yaml, std::string_view type = kube::kMergePatch) {
    client.call(Request::patch(path, parseYaml(yaml), type)).check();
  }
  static std::string definition(std::string_view plural) {
    return serve::definitionResource().path({}, fmt::format("{}.kueue.x-k8s.io", plural));
  }
  // Of the manifests in stopped_kueue.yaml, those of these kinds.
  void applyKueues(std::initializer_list<std::string_view> kinds) {
    manifest::forEachYamlObject(readFile(sourcePath("tests/live_install/stopped_kueue.yaml")),
                                [&](const Value& object) {
                                  if (std::ranges::count(kinds, object["kind"].text()) > 0) client.apply(object);
                                });
  }

  // All that a take-over must give back, by name.
  Value registrations() {
    Value all = Value::object();
    for (const Value& object : serve::findPeerRegistrations(client)) {
      const bool isDefinition = object["kind"] == "CustomResourceDefinition";
      all.at(fmt::format("{} {}", object["kind"].text(), object["metadata"]["name"].text())) =
          Value::array({object["metadata"]["labels"], object["metadata"]["annotations"], object["webhooks"],
                        isDefinition ? object["spec"]["conversion"] : object["spec"]});
    }
    return all;
  }

  // Refused, or what the API server would store.
  kube::Response tryToCreate(const std::string& yaml) {
    const Value object = parseYaml(yaml);
    const std::string path = client.pathOf(object);
    return client.call(Request::post(path.substr(0, path.rfind('/')) + "?dryRun=All", object));
  }
  kube::Response tryJob() { return tryToCreate(QueuedJobText{.name = "trial", .suspended = false}.text()); }
  // Empty unless a queued Job is suspended on its way in.
  std::string schedulerOfNewJobs() {
    const kube::Response response = tryJob();
    const Value spec = response.ok() ? response.value()["spec"] : Value();
    return std::string(spec["suspend"].boolean() ? spec["template"]["spec"]["schedulerName"].text() : "");
  }
  void submit(const std::string& name, int pods = 1) {
    client.create(parseYaml(QueuedJobText{.name = name, .pods = pods, .suspended = false}.text()));
  }
  void finish(const std::string& job) {
    for (const Value& pod : cluster.pods("job-name=" + job)) {
      patch(client.pathOf(pod) + "/status", "status: {phase: Succeeded}");
    }
  }

  // Their UIDs, by name.
  std::map<std::string, std::string> running(std::string_view selector = "") {
    std::map<std::string, std::string> pods;
    for (const Value& pod : cluster.pods(selector)) {
      const Value& metadata = pod["metadata"];
      if (pod["status"]["phase"] != "Running" || !metadata["deletionTimestamp"].isNull()) continue;
      pods.emplace(metadata["name"].text(), metadata["uid"].text());
    }
    return pods;
  }
  [[nodiscard]] bool soon(const std::function<bool()>& condition) { return cluster.eventually(condition, kPatience); }
  [[nodiscard]] bool soonRuns(std::string_view selector, size_t pods) {
    return soon([&] { return running(selector).size() == pods; });
  }
  std::string log(const std::string& process) { return readFile(cluster.processes().logPath(process)); }

  std::string succeed(const std::vector<std::string>& arguments) {
    const RunResult result = cluster.muster(arguments);
    EXPECT_EQ(result.exitCode, 0) << result.errors;
    return result.output + result.errors;
  }

  // Without the install that follows it.
  void takeOverAlone() {
    const auto ignore = [](const auto&... /*said*/) {};
    install::takeOver({.client = client, .progress = ignore, .note = ignore}, {});
  }

  // No container runs on a fake node, so muster's pod runs here, with its account and its Configuration.
  void startServe(std::vector<std::string> arguments) {
    const Value annotations = client.get(kOwnDeployment)["spec"]["template"]["metadata"]["annotations"];
    arguments.insert(arguments.begin(),
                     {musterBinary(), "serve", "--kubeconfig", kubeconfigOfAccount(cluster, scratch, "muster"),
                      "--config", scratch.write("config", annotations["muster.dev/config"].text())});
    cluster.processes().startProcess("serve", arguments);
  }

  // Where there is Helm to render them, with only the rights of the chart's hook.
  std::string kubeconfigForUninstall() {
    if (findProgram("helm").empty()) return cluster.kubeconfig();
    const RunResult hook = runProgram({"helm", "template", sourcePath("deploy/chart"), "--set=image=muster:1",
                                       "--dry-run=server", "--take-ownership", "--kubeconfig", cluster.kubeconfig(),
                                       "--show-only=templates/uninstall-hook.tpl"});
    EXPECT_EQ(hook.exitCode, 0) << hook.errors;
    manifest::forEachYamlObject(hook.output, [&](const Value& object) {
      if (object["kind"] != "Job") client.apply(object);
    });
    return kubeconfigOfAccount(cluster, scratch, "muster-uninstall");
  }

  // serve ends as its pods would: after the Deployment is deleted, and before they are gone.
  std::string uninstallWhileServing() {
    const auto holdPods = [&](std::string_view finalizers) {
      for (const Value& pod : cluster.pods("app.kubernetes.io/name=muster", "kube-system")) {
        patch(client.pathOf(pod), fmt::format("metadata: {{finalizers: {}}}", finalizers));
      }
    };
    EXPECT_TRUE(soon([&] { return cluster.pods("app.kubernetes.io/name=muster", "kube-system").size() == 2; }));
    holdPods("[test.muster.dev/hold]");
    const Process command = cluster.processes().startProcess(
        "uninstall", {musterBinary(), "uninstall", "--force", "--kubeconfig", kubeconfigForUninstall()});
    EXPECT_TRUE(soon([&] { return !client.find(kOwnDeployment); }));
    cluster.processes().stopProcess("serve");
    holdPods("null");
    EXPECT_EQ(command.wait(kPatience), 0);
    return log("uninstall");
  }

  ScratchFolder scratch;
  LiveCluster cluster;
  kube::Client& client = cluster.client();
};

std::string queuedPodText(const std::string& name, const std::string& queue, bool grouped = false) {
  return fmt::format(R"({{apiVersion: v1, kind: Pod, metadata: {{name: {}, namespace: default,
    labels: {{kueue.x-k8s.io/queue-name: {}, plain: pod, {}}}, annotations: {{{}}}}},
    spec: {{nodeSelector: {{kubernetes.io/os: linux}}, containers: [{{name: main, image: work, command: [train],
      env: [{{name: A, value: b}}], ports: [{{containerPort: 80}}], resources: {{limits: {{cpu: '1'}}}}}}]}}}})",
                     name, queue, grouped ? "kueue.x-k8s.io/pod-group-name: " + name.substr(0, name.find('-')) : "",
                     grouped ? "kueue.x-k8s.io/pod-group-total-count: '2'" : "");
}

// As after an upgrade of Kueue: the queues are still stored as v1beta1, and only a webhook can read them as v1beta2.
void addQueuesStoredInOlderVersion(Migration& scene) {
  manifest::forEachYamlObject(flavorAndClassesText() + clusterQueueText("team", 2, "cohort: lab"), [&](Value object) {
    if (object["kind"] == "ClusterQueue") object.at("apiVersion") = "kueue.x-k8s.io/v1beta1";
    scene.client.create(object);
  });
  Value upgraded = scene.client.get(Migration::definition("clusterqueues"));
  storeAs(upgraded, "v1beta2");
  scene.patch(Migration::definition("clusterqueues"), manifest::toJson(Value::object({{"spec", upgraded["spec"]}})));
  scene.patch(Migration::definition("clusterqueues"), R"(
    metadata: {annotations: {cert-manager.io/inject-ca-from: kueue-system/cert}}
    spec: {conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1],
      clientConfig: {service: {name: kueue-webhook-service, namespace: kueue-system, path: /convert}}}}})");
}

void addJobThatKueueAdmitted(Migration& scene) {
  const Value job = scene.client.create(parseYaml(QueuedJobText{.name = "old", .pods = 2, .suspended = false}.text()));
  const Value workload = scene.client.create(parseYaml(fmt::format(
      R"({{apiVersion: kueue.x-k8s.io/v1beta2, kind: Workload,
        metadata: {{name: {}, finalizers: [kueue.x-k8s.io/resource-in-use],
          ownerReferences: [{{apiVersion: batch/v1, kind: Job, name: old, uid: {}, controller: true}}]}},
        spec: {{queueName: team, podSets: [{{name: main, count: 2, template: {}}}]}}}})",
      dialect::kueue::workloadNameFor("batch", "Job", job), job["metadata"]["uid"].text(),
      manifest::toJson(job["spec"]["template"]))));
  scene.patch(scene.client.pathOf(workload) + "/status", fmt::format(R"(status:
    admission: {{clusterQueue: team, podSetAssignments: [{{name: main, count: 2, flavors: {{cpu: any}}, resourceUsage: {{cpu: '2'}}}}]}}
    conditions: [{{type: QuotaReserved, status: 'True', reason: QuotaReserved, message: '', lastTransitionTime: '{0}'}},
                 {{type: Admitted, status: 'True', reason: Admitted, message: '', lastTransitionTime: '{0}'}}])",
                                                                     job["metadata"]["creationTimestamp"].text()));
}

TEST(LiveTakeOver, AStoppedKueuesObjectsAreSavedReplacedAndRestored) {
  if (!enterOwnNetwork()) GTEST_SKIP() << "cannot make a network namespace";
  std::vector<Value> definitions = outlineOfKueuesDefinitions();
  for (Value& definition : definitions) {
    const Value kind = definition["spec"]["names"]["kind"];
    if (kind == "ClusterQueue" || kind == "Cohort") storeAs(definition, "v1beta1");
  }
  Migration scene(std::move(definitions));
  LiveCluster& cluster = scene.cluster;
  kube::Client& client = scene.client;
  addQueuesStoredInOlderVersion(scene);
  addJobThatKueueAdmitted(scene);
  cluster.apply(R"({apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue,
    metadata: {name: default, namespace: kube-public}, spec: {clusterQueue: team}})");
  cluster.apply(QueuedJobText{.name = "waiting"}.text());
  ASSERT_TRUE(scene.soonRuns("job-name=old", 2));
  const auto started = scene.running();
  scene.applyKueues({"Namespace", "ConfigMap", "Deployment", "Service", "APIService", "MutatingWebhookConfiguration",
                     "ValidatingWebhookConfiguration"});
  const Value before = scene.registrations();
  ASSERT_EQ(before.members().size(), 4U);
  ASSERT_TRUE(scene.soon([&] { return scene.tryJob().message.contains("kueue-webhook-service"); }));

  cluster.processes().startProcess(
      "early", {musterBinary(), "serve", "--kubeconfig", cluster.kubeconfig(), "--leader-elect=false"});
  for (const auto& [name, parts] : before.members()) {
    EXPECT_TRUE(scene.soon([&] { return scene.log("early").contains(name + " calls"); })) << name;
  }
  cluster.processes().stopProcess("early", 0);

  EXPECT_TRUE(mentions(scene.succeed({"install", "--take-over", "--image=muster:1", "--dry-run"}),
                       "# apiservice/v1beta2.visibility.kueue.x-k8s.io saved and removed (dry run)"));
  EXPECT_EQ(scene.registrations(), before);
  EXPECT_FALSE(client.find(kSavedPath));

  // An account that may not delete API services gets half way.
  cluster.apply(R"(
{apiVersion: v1, kind: ServiceAccount, metadata: {name: half, namespace: kube-system}}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: half}, rules: [
  {apiGroups: ['*'], resources: ['*'], verbs: [get, list, watch, create, patch]},
  {apiGroups: [admissionregistration.k8s.io], resources: ['*'], verbs: [delete]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: half},
 roleRef: {kind: ClusterRole, name: half}, subjects: [{kind: ServiceAccount, name: half, namespace: kube-system}]})");
  const std::string half = kubeconfigOfAccount(cluster, scene.scratch, "half");
  EXPECT_TRUE(mentions(cluster.muster({"install", "--take-over", "--image=muster:1", "--kubeconfig", half}).errors,
                       "cannot delete resource \"apiservices\""));
  const Value saved = client.get(kSavedPath)["data"];
  // The API server hears of a deleted webhook a moment later.
  ASSERT_TRUE(scene.soon([&] { return scene.tryToCreate(QueuedJobText{.name = "trial"}.text()).ok(); }));
  scene.succeed({"install", "--take-over", "--image=muster:1"});
  scene.succeed({"install", "--image=muster:1"});
  // Until muster runs, nothing gets in that would start without quota.
  EXPECT_TRUE(mentions(scene.tryJob().message, "named-queue.muster.dev"));
  EXPECT_TRUE(scene.soon(
      [&] { return scene.tryToCreate(queuedPodText("trial", "team")).message.contains("named-queue.muster.dev"); }));
  Value unlabelled = parseYaml(QueuedJobText{.name = "trial", .queue = "", .suspended = false}.text());
  EXPECT_TRUE(scene.tryToCreate(manifest::toJson(unlabelled)).ok());
  unlabelled.at("metadata").at("namespace") = "kube-public";
  EXPECT_TRUE(mentions(scene.tryToCreate(manifest::toJson(unlabelled)).message, "default-queue.muster.dev"));
  EXPECT_EQ(client.get(kSavedPath)["data"], saved);
  EXPECT_TRUE(mentions(manifest::toJson(client.get(kOwnDeployment)), "timeout: 17m"));
  EXPECT_TRUE(
      client.get(Migration::definition("clusterqueues"))["metadata"]["annotations"]["cert-manager.io/inject-ca-from"]
          .isNull());

  // Until it is ready, only the Service for conversions leads to a pod.
  routeToOwnAddress(cluster, "muster-conversion", 9443);
  scene.startServe({"--webhook-port=9443", "--webhook-service=muster"});
  ASSERT_TRUE(scene.soon([&] { return scene.log("serve").contains(" ready"); }));
  EXPECT_TRUE(mentions(manifest::toJson(client.get(Migration::definition("cohorts"))["spec"]["conversion"]),
                       "muster-conversion"));
  routeToOwnAddress(cluster, "muster", 9443);
  ASSERT_TRUE(scene.soon([&] { return scene.schedulerOfNewJobs() == "muster"; }));
  EXPECT_FALSE(manifest::toJson(client.get(kOwnHooks)["webhooks"]).contains("would-start"));
  EXPECT_EQ(client.get(kTeamQueue)["spec"]["cohortName"], "lab");
  scene.takeOverAlone();
  EXPECT_EQ(client.get(kSavedPath)["data"], saved);
  ASSERT_TRUE(scene.soon([&] { return client.get(kTeamQueue)["status"]["pendingWorkloads"] == 1; }));
  EXPECT_EQ(scene.running(), started);
  scene.finish("old");
  scene.submit("new");
  ASSERT_TRUE(scene.soonRuns("job-name in (waiting,new)", 2));
  cluster.apply(queuedPodText("ours", "team"));
  Value theirs = parseYaml(queuedPodText("theirs", "team"));
  theirs.at("spec").at("schedulerName") = "another";
  client.create(theirs);
  ASSERT_TRUE(scene.soon([&] { return client.list(kWorkloadsPath).size() == 5; }));
  EXPECT_FALSE(scene.log("serve").contains("forbidden") || scene.log("serve").contains("which is not active"));

  const auto atTheEnd = scene.running();
  EXPECT_TRUE(mentions(scene.succeed({"uninstall", "--dry-run"}), "deployment/muster deleted (dry run)"));
  EXPECT_EQ(scene.schedulerOfNewJobs(), "muster");
  const std::string said = scene.uninstallWhileServing();
  EXPECT_EQ(scene.registrations(), before);
  EXPECT_TRUE(mentions(said, "muster-conversion-guard kept")) << "the Workload's CRD never had a conversion";
  for (const char* part : {"pod/ours", "pod/new-", "job/new", "Kueue is not seen to run"})
    EXPECT_TRUE(mentions(said, part));
  EXPECT_FALSE(said.contains("job/waiting") || said.contains("pod/theirs")) << said;
  EXPECT_TRUE(cluster.pod("ours")["spec"]["schedulingGates"].isNull());
  EXPECT_FALSE(cluster.pod("theirs")["spec"]["schedulingGates"].isNull());
  for (const Value& workload : client.list(kWorkloadsPath)) EXPECT_TRUE(workload["metadata"]["finalizers"].isNull());
  EXPECT_FALSE(client.find(kSavedPath) || client.find("/apis/rbac.authorization.k8s.io/v1/clusterroles/muster"));

  // Once Kueue has been removed, its webhooks must not come back, and no object may need them.
  scene.takeOverAlone();
  client.remove("/api/v1/namespaces/kueue-system/services/kueue-webhook-service");
  ASSERT_TRUE(scene.soon([&] {
    return scene.tryToCreate(QueuedJobText{.name = "trial"}.text()).ok() &&
           scene.tryToCreate(queuedPodText("trial", "team")).message.contains("muster.dev") &&
           client.call(Request::patch(client.pathOf(theirs) + "?dryRun=All", Value::object())).ok();
  }));
  cluster.apply(
      QueuedJobText{.name = "evicted", .queue = "", .annotations = "muster.dev/suspended-for-eviction: why"}.text());
  // It asks before it lets a pod start without quota, and no answer is a no.
  for (const char* answer : {"", "n\n"}) {
    const RunResult refused = cluster.muster({"uninstall"}, answer);
    EXPECT_EQ(refused.exitCode, 1);
    EXPECT_TRUE(mentions(refused.errors, "theirs   starts without quota"));
    EXPECT_EQ(refused.output, "");
  }
  EXPECT_FALSE(cluster.pod("theirs")["spec"]["schedulingGates"].isNull());
  const RunResult agreed = cluster.muster({"uninstall"}, "y\n");
  EXPECT_EQ(agreed.exitCode, 0);
  EXPECT_TRUE(mentions(agreed.errors, "Kueue has been removed"));
  EXPECT_EQ(scene.registrations().members().size(), 1U) << "JobSet's";
  EXPECT_TRUE(cluster.pod("theirs")["spec"]["schedulingGates"].isNull());
  EXPECT_EQ(client.get(kube::resources::jobs().path("default", "evicted"))["spec"]["suspend"], false);
  EXPECT_EQ(client.get(kTeamQueue)["spec"]["cohortName"], "lab");
  EXPECT_TRUE(client.get(kTeamQueue)["metadata"]["finalizers"].isNull());
  EXPECT_TRUE(std::ranges::includes(scene.running(), atTheEnd));
}

// The steps of docs/migrate-kueue.md. Kueue's process runs here while its Deployment has a replica.
TEST(LiveTakeOver, FromTheRealKueueAndBackWhileJobsRunAndWait) {
  if (findProgram("kueue").empty()) GTEST_SKIP() << "kueue is not on PATH";
  if (!enterOwnNetwork()) GTEST_SKIP() << "cannot make a network namespace";
  std::vector<Value> definitions = upstreamDefinitions();
  std::erase_if(definitions, [](const Value& definition) { return definition["spec"]["group"] != "kueue.x-k8s.io"; });
  Migration scene(std::move(definitions));
  LiveCluster& cluster = scene.cluster;
  kube::Client& client = scene.client;
  const std::string folder = scene.scratch.path() + "/kueue";
  const auto scaleKueue = [&](int replicas) {
    scene.patch(kube::resources::deployments().path("kueue-system", "kueue-controller-manager"),
                fmt::format("spec: {{replicas: {}}}", replicas));
    cluster.processes().stopProcess("kueue");
    if (replicas == 0) return;
    cluster.processes().startProcess(
        "kueue", {"env", "KUBECONFIG=" + cluster.kubeconfig(), sourcePath("scripts/run-kueue"), folder, "9444",
                  "integrations: {frameworks: [batch/job, pod]}"});
    ASSERT_TRUE(scene.soon(
        [&] { return runProgram({"curl", "--insecure", "--noproxy", "*", "https://127.0.0.1:9444"}).exitCode == 0; }));
  };
  scene.applyKueues({"Namespace", "ConfigMap", "Deployment"});
  scaleKueue(1);
  const std::string hooks = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/kueue";
  Value podHook = client.get(hooks)["webhooks"].items()[0];
  const std::string authority(podHook["clientConfig"]["caBundle"].text());
  manifest::applyMergePatch(podHook,
                            parseYaml(R"({name: pod.kueue.x-k8s.io, objectSelector: {matchLabels: {plain: pod}},
    clientConfig: {url: 'https://127.0.0.1:9444/mutate--v1-pod'},
    rules: [{operations: [CREATE], apiGroups: [''], apiVersions: [v1], resources: [pods]}]})"));
  scene.patch(hooks, "webhooks: [" + manifest::toJson(podHook) + "]", kube::kStrategicPatch);
  for (const char* plural : {"clusterqueues", "localqueues", "workloads", "cohorts"}) {
    scene.patch(Migration::definition(plural),
                fmt::format("spec: {{conversion: {{strategy: Webhook, webhook: {{conversionReviewVersions: [v1], "
                            "clientConfig: {{url: 'https://127.0.0.1:9444/convert', caBundle: {}}}}}}}}}",
                            authority));
  }
  cluster.apply(flavorAndClassesText() + clusterQueueText("team", 4, "cohortName: lab") + clusterQueueText("pods", 6));
  const auto roleOfNewPods = [&] {
    const kube::Response response = scene.tryToCreate(queuedPodText("trial-0", "pods", true));
    return response.ok() ? response.value()["metadata"]["annotations"]["kueue.x-k8s.io/role-hash"] : Value();
  };
  ASSERT_TRUE(scene.soon([&] { return !roleOfNewPods().isNull(); }));
  const Value role = roleOfNewPods();
  const auto submitPods = [&](const std::string& era) {
    cluster.apply(queuedPodText(era + "lone", "pods"));
    for (const char* member : {"-0", "-1"}) cluster.apply(queuedPodText(era + member, "pods", true));
  };
  scene.submit("long", 2);
  ASSERT_TRUE(scene.soonRuns("", 2));
  scene.submit("short", 2);
  submitPods("first");
  ASSERT_TRUE(scene.soonRuns("", 7));
  scene.submit("waited");
  auto survivors = scene.running("job-name!=short");
  const Value before = scene.registrations();

  // All along, in another process: a Job is accepted, and held for its queue. Each attempt leaves a line.
  const std::string trial =
      scene.scratch.write("trial.yaml", QueuedJobText{.name = "trial", .suspended = false}.text());
  cluster.processes().startProcess(
      "prober", {"bash", "-c", R"(for _ in {1..1000}; do kubectl "$@"; sleep 0.3; done)", "bash", "create",
                 "--filename", trial, "--kubeconfig", cluster.kubeconfig(), "--cache-dir", scene.scratch.path(),
                 "--validate=false", "--dry-run=server", R"(--output=jsonpath=held {.spec.suspend}{"\n"})"});

  scene.succeed({"install", "--image=muster:1", "--wait=2m"});
  scene.startServe({"--webhook-port=0"});
  ASSERT_TRUE(scene.soon([&] { return scene.log("serve").contains(" ready"); }));
  EXPECT_TRUE(mentions(cluster.muster({"install", "--image=muster:1", "--take-over"}).errors, "Kueue is running"));
  EXPECT_EQ(scene.registrations(), before);
  scene.succeed({"install", "--image=muster:1", "--take-over", "--while-running=kueue", "--wait=2m"});
  EXPECT_EQ(scene.schedulerOfNewJobs(), "default-scheduler");
  scaleKueue(0);
  ASSERT_TRUE(scene.soon([&] { return scene.schedulerOfNewJobs() == "muster"; }));
  EXPECT_EQ(roleOfNewPods(), role);
  EXPECT_TRUE(scene.soon([&] {
    const kube::Response response = client.call(Request::get("/apis/kueue.x-k8s.io/v1beta1/clusterqueues/team"));
    return response.ok() && response.value()["spec"]["cohort"] == "lab";
  }));
  EXPECT_TRUE(scene.running("job-name=waited").empty());
  scene.finish("short");
  scene.submit("second");
  submitPods("second");
  ASSERT_TRUE(scene.soonRuns("job-name!=short", 10));
  scene.submit("late");
  ASSERT_TRUE(scene.soon([&] { return client.get(kTeamQueue)["status"]["pendingWorkloads"] == 1; }));
  EXPECT_TRUE(std::ranges::includes(scene.running(), survivors));
  survivors = scene.running("job-name notin (short,waited)");

  scaleKueue(1);
  ASSERT_TRUE(scene.soon([&] { return scene.schedulerOfNewJobs() == "default-scheduler"; }));
  EXPECT_TRUE(mentions(scene.succeed({"uninstall", "--keep-scheduler"}), "job/late"));
  EXPECT_EQ(scene.registrations(), before);
  scene.finish("waited");
  ASSERT_TRUE(scene.soonRuns("job-name=late", 1));
  scene.uninstallWhileServing();
  scene.submit("last");
  submitPods("last");
  scene.finish("late");
  ASSERT_TRUE(scene.soonRuns("job-name=last", 1));
  // Kueue has by now looked at every pod, and has found their quota in use.
  ASSERT_TRUE(scene.soon([&] {
    return client.get("/apis/kueue.x-k8s.io/v1beta2/clusterqueues/pods")["status"]["pendingWorkloads"] == 2;
  }));
  EXPECT_EQ(scene.running("job-name!=last"), survivors);
  EXPECT_FALSE(client.get(kTeamQueue)["metadata"]["finalizers"].isNull());

  const std::string probes = scene.log("prober");
  EXPECT_GT(std::ranges::count(probes, '\n'), 5);
  for (const std::string_view line : split(std::string_view(probes).substr(0, probes.rfind('\n')), '\n'))
    EXPECT_EQ(line, "held true");
}

}  // namespace
}  // namespace muster::test
