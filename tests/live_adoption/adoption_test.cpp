#include <fmt/core.h>
#include <gtest/gtest.h>

#include "base/files.h"
#include "base/strings.h"
#include "manifest/json.h"
#include "manifest/yaml.h"
#include "support/live_cluster.h"
#include "support/queue_texts.h"

#define EXPECT_HAS(text, part) EXPECT_PRED_FORMAT2(testing::IsSubstring, part, text)

namespace muster::test {
namespace {

using manifest::Value;

constexpr Duration kPatience = 2 * kMinute;
constexpr std::string_view kUrgentClass =
    "---\n{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: urgent}, value: 90}\n";

std::string podText(std::string_view space, std::string_view name, std::string_view spec, int gpus = 8) {
  return fmt::format(
      "---\n{{apiVersion: v1, kind: Pod, metadata: {{namespace: {}, name: {}}}, spec: {{terminationGracePeriodSeconds: "
      "1, "
      "containers: [{{name: c, image: i, args: [SECRET], env: [{{name: KEY, value: SECRET}}], "
      "resources: {{limits: {{nvidia.com/gpu: {}}}}}}}], {}}}}}\n",
      space, name, gpus, spec);
}

std::string leaseText(std::string_view space, std::string_view name, Duration age = 0) {
  return fmt::format(
      "---\n{{apiVersion: v1, kind: Namespace, metadata: {{name: {0}}}}}\n---\n{{apiVersion: coordination.k8s.io/v1, "
      "kind: Lease, metadata: {{namespace: {0}, name: {1}}}, spec: {{holderIdentity: other, leaseDurationSeconds: 600, "
      "renewTime: '{2}'}}}}\n",
      space, name, formatMicroTimestamp(wallClock() - age));
}

bool eventuallyLogs(LiveCluster& cluster, const std::string& process, std::string_view text) {
  return cluster.eventually([&] { return readFile(cluster.processes().logPath(process)).contains(text); }, kPatience);
}

// The requests of the one user whom the API server audits, by verb.
std::map<std::string, int> auditedVerbs(const std::string& log) {
  std::map<std::string, int> verbs;
  const std::string text = readFile(log);
  for (const std::string_view line : split(text, '\n')) {
    if (line.ends_with("}}")) ++verbs[std::string(manifest::parseJson(line)["verb"].text())];
  }
  return verbs;
}

constexpr std::string_view kIncumbents = R"(---
apiVersion: v1
kind: ConfigMap
metadata: {name: volcano-scheduler-configmap}
data: {volcano-scheduler.conf: "{actions: 'allocate, reclaim', tiers: [{plugins: [{name: gang}, {name: tdm}]}]}"}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: kueue-mutating-webhook-configuration}
---
{apiVersion: v1, kind: Namespace, metadata: {name: kueue-system}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kueue-manager-config, namespace: kueue-system}
data:
  controller_manager_config.yaml: |
    apiVersion: config.kueue.x-k8s.io/v1beta2
    kind: Configuration
    multiKueue: {origin: here}
)";

TEST(LiveAdoption, CheckAndDryRunOnlyRead) {
  const ScratchFolder folder;
  const std::string audit = folder.path() + "/audit.log";
  const std::string policy = folder.write("policy.yaml",
                                          "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata, "
                                          "users: ['system:serviceaccount:default:muster-check']}]");
  LiveCluster cluster({.scheduler = local::Scheduler::None,
                       .fleet = {.nodeCount = 2, .gpus = 8},
                       .apiServerArguments = {"--audit-policy-file=" + policy, "--audit-log-path=" + audit}});
  cluster.apply(readFile(sourcePath("examples/read-only-role.yaml")) + std::string(kUrgentClass) +
                std::string(kIncumbents) + flavorAndClassesText() + clusterQueueText("team", 4) +
                QueuedJobText{.name = "queued", .podSpec = "schedulerName: volcano"}.text() +
                leaseText("volcano-system", "volcano"));
  // As kubectl applies them, each has a copy of itself in an annotation.
  const std::string pods =
      podText("default", "theirs", "nodeName: kwok-node-0") +
      podText("default", "low", "schedulerName: volcano, nodeName: kwok-node-1") +
      podText("default", "disk", "schedulerName: volcano, volumes: [{name: d, gcePersistentDisk: {pdName: x}}]");
  ASSERT_EQ(cluster.kubectl({"apply", "--validate=false", "-f", "-"}, pods).exitCode, 0);
  ASSERT_TRUE(cluster.eventually(
      [&] {
        return cluster.pod("low")["status"]["phase"] == "Running" &&
               cluster.pod("theirs")["status"]["phase"] == "Running";
      },
      kPatience));

  Value config = manifest::parseYaml(cluster.kubectl({"config", "view", "--raw", "--flatten", "--minify"}).output);
  const std::string token(trimmed(cluster.kubectl({"create", "token", "muster-check"}).output));
  config.at("users").editItems()[0].at("user") = Value::object({{"token", token}});
  const std::string reader = "--kubeconfig=" + folder.write("reader", manifest::toYaml(config));
  ASSERT_TRUE(cluster.eventually([&] { return cluster.kubectl({reader, "get", "nodes"}).exitCode == 0; }, kPatience));

  // Volcano's own configuration here does not preempt.
  const std::string actions = "--actions=allocate,reserve,preempt,reclaim";
  cluster.processes().startProcess("dry", {musterBinary(), "serve", "--dry-run", reader, "--scheduler-name=volcano",
                                           actions, "--webhook-port=0", "--usage-half-life=1h"});
  ASSERT_TRUE(eventuallyLogs(cluster, "dry", "would admit 1 job, start 1 pod, evict 0 and leave 1 waiting"));
  const std::string urgent = "schedulerName: volcano, priorityClassName: urgent";
  ASSERT_TRUE(cluster.eventually(
      [&] { return cluster.kubectl({"create", "-f", "-"}, podText("default", "urgent", urgent)).exitCode == 0; }));
  ASSERT_TRUE(eventuallyLogs(cluster, "dry", "would start default/urgent on kwok-node-1"));
  EXPECT_EQ(cluster.processes().stopProcess("dry", kMinute), 0);
  const std::string log = readFile(cluster.processes().logPath("dry"));
  EXPECT_HAS(log, "would evict default/low on kwok-node-1");
  EXPECT_EQ(log.find("would admit default/queued"), log.rfind("would admit default/queued"));

  const std::string saved = folder.path() + "/snapshot.json";
  const RunResult check = cluster.muster({"check", reader, "--scheduler-name=volcano", actions, "--save", saved});
  EXPECT_EQ(check.exitCode, 0) << check.errors;
  for (const char* part :
       {"gcePersistentDisk is not supported", "the plugin tdm", "Volcano does not preempt", "multiKueue",
        "kueue-mutating-webhook-configuration", "holds the lease volcano-system/volcano", "default/low",
        "default/urgent", "default/queued"}) {
    EXPECT_HAS(check.output, part);
    EXPECT_HAS(log, part);
  }
  EXPECT_FALSE(check.output.contains("may not") || check.output.contains("cannot tell")) << check.output;
  const Value result =
      manifest::parseJson(cluster.muster({"check", reader, "--scheduler-name=volcano", actions, "-o", "json"}).output);
  ASSERT_EQ(result["evict"].items().size(), 1);
  EXPECT_EQ(result["evict"].items()[0]["name"].text(), "low");
  const RunResult asVolcano = cluster.muster({"check", reader, "--scheduler-name=volcano", "-o", "json"});
  EXPECT_TRUE(manifest::parseJson(asVolcano.output)["evict"].items().empty());

  EXPECT_FALSE(readFile(saved).contains("SECRET"));
  const auto answer = [&](const std::string& source) {
    Value value = manifest::parseJson(cluster.muster({"simulate", source, "--until=2m", "-o", "json"}).output);
    value.at("summary").erase("engineSeconds");
    // The pods have aged in between.
    const auto eraseAges = [](Value& figures) {
      for (const char* key : {"waitSeconds", "jobWaitSeconds", "gpuHoursLost"}) figures.erase(key);
    };
    eraseAges(value.at("summary"));
    for (Value& queue : value.at("summary").at("queues").editItems()) eraseAges(queue);
    for (Value& job : value.at("jobs").editItems()) eraseAges(job);
    return manifest::toJson(value);
  };
  const std::string offline = answer("--filename=" + saved);
  EXPECT_HAS(offline, "\"evict\"");
  EXPECT_EQ(offline, answer("--from-cluster"));

  // The audit log has refused requests too, so this shows that no write was even tried.
  const auto verbs = [&] { return joined(auditedVerbs(audit), " ", [](const auto& entry) { return entry.first; }); };
  EXPECT_EQ(verbs(), "get list watch");
  EXPECT_EQ(cluster.kubectl({reader, "delete", "pod", "low"}).exitCode, 1);
  EXPECT_TRUE(cluster.eventually([&] { return verbs() == "delete get list watch"; }));
}

TEST(LiveAdoption, ACanaryKeepsToItsPartAndItsNames) {
  LiveCluster cluster(
      {.scheduler = local::Scheduler::None, .fleet = {.nodeCount = 3, .gpus = 8}, .schedulerAccount = true});
  const std::string account = "--kubeconfig=" + cluster.processes().schedulerKubeconfig();
  const auto expectRefusal = [&](const std::string& flag, std::string_view lease) {
    const RunResult result = cluster.muster({"serve", account, flag});
    EXPECT_EQ(result.exitCode, 1);
    EXPECT_HAS(result.errors, fmt::format("holds the lease {}", lease));
  };
  cluster.apply(leaseText("kube-system", "kube-scheduler") + leaseText("kai-scheduler", "kai-scheduler-pool") +
                leaseText("volcano-system", "volcano"));
  expectRefusal("--scheduler-name=default-scheduler", "kube-system/kube-scheduler");
  expectRefusal("--scheduler-name=kai-scheduler", "kai-scheduler/kai-scheduler-pool");
  expectRefusal("--scheduler-name=volcano", "volcano-system/volcano");
  cluster.apply(leaseText("volcano-system", "volcano", kHour));

  const auto queued = [](const std::string& space) {
    std::string text = kueueObjectText("LocalQueue", "team", "spec: {clusterQueue: team}") +
                       QueuedJobText{.name = "queued", .podSpec = "schedulerName: muster", .suspended = false}.text();
    for (size_t at = 0; (at = text.find("namespace: default", at)) != std::string::npos; ++at)
      text.replace(at, std::string_view("namespace: default").size(), "namespace: " + space);
    return text;
  };
  cluster.apply(std::string(kUrgentClass) + flavorAndClassesText() + clusterQueueText("team", 4) +
                "---\n{apiVersion: v1, kind: Namespace, metadata: {name: trial, labels: {canary: x}}}\n" +
                podText("default", "guest", "schedulerName: muster, nodeName: kwok-node-0") +
                podText("trial", "strayed", "schedulerName: muster, nodeName: kwok-node-2") +
                podText("default", "outside", "schedulerName: muster", 0));
  ASSERT_EQ(cluster.kubectl({"label", "node", "kwok-node-0", "kwok-node-1", "canary=x"}).exitCode, 0);
  cluster.processes().startProcess("canary",
                                   {musterBinary(), "serve", account, "--scheduler-name=volcano", "--webhook-port=0",
                                    "--node-selector=canary", "--namespace-selector=canary"});
  ASSERT_TRUE(eventuallyLogs(cluster, "canary", "ready"));
  expectRefusal("--leader-elect=false", "kube-system/muster");

  const auto workloadsIn = [&](std::string_view space) {
    return cluster.client().list(fmt::format("/apis/kueue.x-k8s.io/v1beta2/namespaces/{}/workloads", space));
  };
  const auto nodeOf = [&](std::string_view pod, std::string_view space) {
    return std::string(cluster.pod(pod, space)["spec"]["nodeName"].text());
  };
  const std::string urgent = "schedulerName: volcano, priorityClassName: urgent";
  cluster.apply(queued("trial") + podText("trial", "first", urgent) + podText("trial", "second", urgent));
  ASSERT_TRUE(cluster.eventually([&] { return workloadsIn("trial").size() == 1; }, kPatience));
  ASSERT_TRUE(cluster.eventually([&] { return nodeOf("first", "trial") == "kwok-node-1"; }, kPatience));
  ASSERT_TRUE(cluster.eventually(
      [&] { return manifest::toJson(cluster.pod("second", "trial")["status"]).contains("--node-selector"); },
      kPatience));
  cluster.apply(queued("default"));
  EXPECT_FALSE(cluster.client().get(kube::resources::jobs().path("default", "queued"))["spec"]["suspend"].boolean());
  // By the time that this is bound, muster has seen all that came before.
  cluster.apply(podText("trial", "marker", "schedulerName: muster", 0));
  ASSERT_TRUE(cluster.eventually([&] { return !nodeOf("marker", "trial").empty(); }, kPatience));
  EXPECT_EQ(nodeOf("guest", "default") + nodeOf("strayed", "trial"), "kwok-node-0kwok-node-2");
  EXPECT_FALSE(readFile(cluster.processes().logPath("canary")).contains("evicting"));
  EXPECT_TRUE(cluster.pod("outside")["status"]["conditions"].items().empty());
  EXPECT_TRUE(workloadsIn("default").empty());
  EXPECT_HAS(cluster.muster({"explain", "pod/outside"}).output, "--namespace-selector");

  ASSERT_EQ(cluster.kubectl({"label", "namespace", "default", "canary=x"}).exitCode, 0);
  EXPECT_TRUE(cluster.eventually([&] { return !nodeOf("outside", "default").empty(); }, kPatience));
  EXPECT_TRUE(cluster.eventually([&] { return nodeOf("second", "trial") == "kwok-node-0"; }, kPatience));
  EXPECT_TRUE(cluster.eventually([&] { return workloadsIn("default").size() == 1; }, kPatience));
}

}  // namespace
}  // namespace muster::test
