#include "install/install.h"

#include <set>

#include "base/files.h"
#include "dialect/core/autoscalers.h"
#include "live_install/helm.h"
#include "live_install/kueue_crds.h"
#include "live_install/own_network.h"
#include "manifest/yaml.h"
#include "serve/webhook/definitions.h"
#include "support/failures.h"
#include "support/live_cluster.h"
#include "support/queue_texts.h"

namespace muster::test {
namespace {

using manifest::Value;

constexpr const char* kQueueDefinition =
    "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/queues.scheduling.run.ai";
constexpr const char* kWorkloadDefinition =
    "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/workloads.kueue.x-k8s.io";
constexpr const char* kMutatingHooks =
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/muster-webhook";

Value addForeignDefinition(LiveCluster& cluster) {
  cluster.apply(R"({apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
    metadata: {name: queues.scheduling.run.ai},
    spec: {group: scheduling.run.ai, scope: Cluster, names: {kind: Queue, plural: queues},
      versions: [{name: v2, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}})");
  return cluster.client().get(kQueueDefinition);
}

// Of those that are not being deleted.
std::set<std::string> uidsOfDefinitions(kube::Client& client) {
  std::set<std::string> uids;
  client.forEach(serve::definitionResource().path(), [&](const Value& definition) {
    if (definition["metadata"]["deletionTimestamp"].isNull()) uids.emplace(definition["metadata"]["uid"].text());
  });
  return uids;
}

TEST(LiveInstall, HelmUpgradesTheReleasedChartWhosePodServesAndTakesItOut) {
  if (findProgram("helm").empty()) GTEST_SKIP() << "helm is not on PATH";
  if (!enterOwnNetwork()) GTEST_SKIP() << "cannot make a network namespace";
  LiveCluster cluster({.scheduler = local::Scheduler::KubeScheduler,
                       .fleet = {.nodeCount = 2, .gpus = 2, .settings = {.jobRunFor = kHour}},
                       .installCrds = false,
                       .apiServerArguments = {"--enable-aggregator-routing"}});
  kube::Client& client = cluster.client();
  cluster.apply(
      "{apiVersion: v1, kind: Namespace, metadata: {name: kube-system, labels: {pod-security.kubernetes.io/enforce: "
      "restricted}}}");
  const ScratchFolder scratch;
  const auto helm = [&](const std::vector<std::string>& arguments, int exitCode = 0) {
    const RunResult result = runHelm(cluster, arguments);
    EXPECT_EQ(result.exitCode, exitCode) << result.output;
    return result.output;
  };
  const Value before = addForeignDefinition(cluster);
  // The chart tells by its age that it was never Helm's, and ages are in whole seconds.
  cluster.loop().runFor(kSecond);
  helm({"install", "muster", sourcePath("tests/live_install/released_chart"), "--set", "image=muster:test"});

  // Someone has since put JobSet's own CRD in the place of the one that Helm made, and Helm would delete it.
  const std::string jobSets = serve::definitionResource().path({}, "jobsets.jobset.x-k8s.io");
  client.call(kube::Request::patch(jobSets, manifest::parseYaml("metadata: {labels: null, annotations: null}")))
      .check();
  const std::string columns = "[{op: remove, path: /spec/versions/0/additionalPrinterColumns}]";
  client.call(kube::Request::patch(kWorkloadDefinition, manifest::parseYaml(columns), kube::kJsonPatch)).check();
  const std::set<std::string> released = uidsOfDefinitions(client);
  const std::vector<std::string> upgrade{"upgrade", "muster", sourcePath("deploy/chart"), "--set", "image=muster:next"};
  EXPECT_TRUE(mentions(helm(upgrade, 1), "kubectl annotate --overwrite crd jobsets.jobset.x-k8s.io helm.sh/"));
  cluster.kubectl({"annotate", "--overwrite", "crd", "jobsets.jobset.x-k8s.io", "helm.sh/resource-policy=keep"});
  EXPECT_TRUE(mentions(helm(upgrade), "workloads.kueue.x-k8s.io updated"));
  // An upgrade may add definitions, and replaces none.
  const std::set<std::string> definitions = uidsOfDefinitions(client);
  EXPECT_TRUE(std::ranges::includes(definitions, released));
  install::awaitRollout(client, kMinute);
  ASSERT_TRUE(
      cluster.eventually([&] { return cluster.pods("app.kubernetes.io/name=muster", "kube-system").size() == 2; }));
  const std::vector<Value> pods = cluster.pods("app.kubernetes.io/name=muster", "kube-system");
  ASSERT_EQ(pods.size(), 2U);
  EXPECT_NE(pods[0]["spec"]["nodeName"], pods[1]["spec"]["nodeName"]);

  // No container runs on a fake node, so its command runs here.
  const Value& container = pods[0]["spec"]["containers"].items()[0];
  std::vector<std::string> command{musterBinary()};
  for (const Value& word : container["command"].items().subspan(1)) command.emplace_back(word.text());
  command.push_back("--kubeconfig=" + kubeconfigOfAccount(cluster, scratch, "muster"));
  command.push_back("--config=" +
                    scratch.write("config", pods[0]["metadata"]["annotations"]["muster.dev/config"].text()));
  cluster.processes().startProcess("pod", command);
  routeToOwnAddress(cluster, "muster", container["ports"].items()[0]["containerPort"].integer());
  for (const char* probe : {"livenessProbe", "readinessProbe"}) {
    const std::string url =
        fmt::format("http://{}:{}{}", kPodAddress, container["ports"].items()[1]["containerPort"].integer(),
                    container[probe]["httpGet"]["path"].text());
    ASSERT_TRUE(cluster.eventually([&] { return runProgram({"curl", "--fail", "--noproxy", "*", url}).exitCode == 0; }))
        << url;
  }

  // This takes the webhook, the lease and the rights to make a reservation.
  ASSERT_TRUE(cluster.eventually([&] {
    return cluster.kubectl({"create", "--dry-run=server", "-o", "yaml", "-f", sourcePath("examples/gpu-sharing.yaml")})
        .output.contains("NVIDIA_VISIBLE_DEVICES");
  }));
  cluster.apply(readFile(sourcePath("examples/gpu-sharing.yaml")));
  EXPECT_TRUE(cluster.eventually([&] { return !cluster.pod("ranker")["spec"]["nodeName"].text().empty(); }, kMinute));
  EXPECT_FALSE(readFile(cluster.processes().logPath("pod")).contains("forbidden"));
  EXPECT_TRUE(
      mentions(cluster.kubectl({"get", "--raw", "/metrics"}).output,
               R"(apiserver_flowcontrol_dispatched_requests_total{flow_schema="muster",priority_level="muster"})"));

  helm({"upgrade", "muster", sourcePath("deploy/chart"), "--set", "image=muster:last"});
  helm({"rollback", "muster"});
  EXPECT_FALSE(client.get(kMutatingHooks)["webhooks"].items().empty());

  cluster.apply(flavorAndClassesText() + clusterQueueText("team", 0));
  for (const char* scheduler : {"muster", "another"}) {
    cluster.apply(fmt::format(R"({{apiVersion: v1, kind: Pod,
      metadata: {{name: {0}, labels: {{kueue.x-k8s.io/queue-name: team}}}},
      spec: {{schedulerName: {0}, containers: [{{name: main, image: work, resources: {{limits: {{cpu: '1'}}}}}}]}}}})",
                              scheduler));
  }
  const std::string team = "/apis/kueue.x-k8s.io/v1beta2/clusterqueues/team";
  ASSERT_TRUE(cluster.eventually([&] {
    const Value queue = client.get(team);
    return queue["status"]["pendingWorkloads"] == 2 && !queue["metadata"]["finalizers"].isNull();
  }));
  ASSERT_TRUE(serve::convertsByWebhook(client.get(kWorkloadDefinition)));
  EXPECT_TRUE(mentions(helm({"uninstall", "muster"}, 1), "another   starts without quota"));
  EXPECT_FALSE(cluster.pod("another")["spec"]["schedulingGates"].isNull());
  EXPECT_FALSE(client.get(kMutatingHooks)["webhooks"].items().empty());
  EXPECT_FALSE(client.find("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/muster-uninstall"));

  client.remove(kube::resources::pods().path("default", "another"));
  cluster.processes().stopProcess("pod");
  Value placeholder =
      dialect::placeholderFor({.key = "g", .name = "g"}, {.count = 1, .needs = model::intern(model::Needs())}, {});
  placeholder.at("metadata").at("name") = "muster-placeholder-0";
  client.create(placeholder);
  EXPECT_FALSE(helm({"uninstall", "muster"}).contains("forbidden"));
  EXPECT_TRUE(cluster.pod("muster-placeholder-0", "kube-system").isNull());
  EXPECT_FALSE(client.find(kMutatingHooks));
  EXPECT_TRUE(cluster.pod("muster")["spec"]["schedulingGates"].isNull());
  EXPECT_TRUE(client.get(team)["metadata"]["finalizers"].isNull());
  for (const Value& workload : client.list("/apis/kueue.x-k8s.io/v1beta2/workloads")) {
    EXPECT_TRUE(workload["metadata"]["finalizers"].isNull());
  }
  EXPECT_FALSE(serve::convertsByWebhook(client.get(kWorkloadDefinition)));
  EXPECT_TRUE(client.get("/api/v1/namespaces/muster-gpu-reservation")["metadata"]["deletionTimestamp"].isNull())
      << "its pod holds the GPU that ranker shares";
  EXPECT_EQ(client.get(kQueueDefinition)["spec"], before["spec"]);
  EXPECT_EQ(uidsOfDefinitions(client), definitions);
}

TEST(LiveInstall, PrintedManifestsReplaceNoOtherProjectsCrdAndEndWithAllTheRest) {
  if (findProgram("helm").empty()) GTEST_SKIP() << "helm is not on PATH";
  LiveCluster cluster(apiServerOnly({.installCrds = false}));
  kube::Client& client = cluster.client();
  const Value before = addForeignDefinition(cluster);
  cluster.apply(manifest::toYaml(outlineOfKueuesDefinitions()[0]));
  // Returns how many Jobs it ran.
  const auto applyTemplate = [&](const std::string& dryRun, const std::string& image) {
    const RunResult rendered =
        runProgram({"helm", "template", "muster", sourcePath("deploy/chart"), "--include-crds", "--take-ownership",
                    dryRun, "--kubeconfig", cluster.kubeconfig(), "--set", "image=" + image});
    const RunResult applied = cluster.kubectl({"apply", "--filename=-"}, rendered.output);
    EXPECT_EQ(applied.exitCode, 0) << rendered.errors << applied.errors;
    size_t jobs = 0;
    manifest::forEachYamlObject(rendered.output, [&](const Value& object) {
      if (object["kind"] != "Job") return;
      const RunResult result = runAsPod(cluster, object["spec"]["template"]["spec"]);
      EXPECT_EQ(result.exitCode, 0) << result.errors;
      ++jobs;
    });
    return jobs;
  };
  EXPECT_EQ(applyTemplate("--dry-run=client", "muster:1"), 1U);
  EXPECT_EQ(client.get(kQueueDefinition)["spec"], before["spec"]);
  EXPECT_EQ(uidsOfDefinitions(client).size(), serve::ownDefinitions().size());
  EXPECT_TRUE(client.find(client.pathOf(serve::conversionGuard()[0])));
  cluster.apply(flavorAndClassesText() + clusterQueueText("team", 1));

  // With a cluster to ask, Helm prints the Job for `helm uninstall` too.
  EXPECT_EQ(applyTemplate("--dry-run=server", "muster:2"), 2U);
  EXPECT_TRUE(client.find(kube::resources::deployments().path("kube-system", "muster")));

  const std::string printed = cluster.muster({"install", "--image=muster:3", "--dry-run"}).output;
  EXPECT_TRUE(mentions(printed, "name: podgroups.scheduling.run.ai"));
  EXPECT_FALSE(printed.contains("name: queues.scheduling.run.ai"));
}

TEST(LiveInstall, ItKeepsTheCrdsThatAreThereAndCanBeRunAgain) {
  LiveCluster cluster({.scheduler = local::Scheduler::None, .fleet = {.nodeCount = 1}, .installCrds = false});
  const Value before = addForeignDefinition(cluster);
  const std::string deployment = kube::resources::deployments().path("kube-system", "muster");
  EXPECT_EQ(cluster.muster({"install", "--image", "muster:1", "--dry-run"}).exitCode, 0);
  EXPECT_FALSE(cluster.client().find(deployment));

  // Nothing schedules its pods.
  const RunResult first = cluster.muster({"install", "--image", "muster:1", "--wait", "1s"});
  EXPECT_EQ(first.exitCode, 1);
  EXPECT_TRUE(mentions(first.errors, "installed, but not ready after 1s"));
  EXPECT_TRUE(mentions(first.output, "queues.scheduling.run.ai kept as it is"));
  EXPECT_EQ(cluster.client().get(kQueueDefinition)["spec"], before["spec"]);
  EXPECT_TRUE(cluster.client().resourceFor("kueue.x-k8s.io/v1beta2", "Topology"));

  cluster.processes().startScheduler(local::Scheduler::KubeScheduler);
  const RunResult second = cluster.muster({"install", "--image", "muster:2", "--wait", "2m", "--", "--policy=pack"});
  EXPECT_EQ(second.exitCode, 0) << second.errors;
  EXPECT_FALSE(second.output.contains("created"));
  const Value container = cluster.client().get(deployment)["spec"]["template"]["spec"]["containers"].items()[0];
  EXPECT_EQ(container["image"], "muster:2");
  EXPECT_EQ(container["args"], Value::array({"--policy=pack"}));
}

}  // namespace
}  // namespace muster::test
