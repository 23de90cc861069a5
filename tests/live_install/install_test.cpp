#include "install/install.h"

#include "base/files.h"
#include "live_install/own_network.h"
#include "manifest/yaml.h"
#include "support/failures.h"
#include "support/live_cluster.h"

namespace muster::test {
namespace {

using manifest::Value;

constexpr const char* kQueueDefinition =
    "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/queues.scheduling.run.ai";
constexpr const char* kMutatingHooks =
    "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/muster-webhook";

Value addForeignDefinition(LiveCluster& cluster) {
  cluster.apply(R"({apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
    metadata: {name: queues.scheduling.run.ai},
    spec: {group: scheduling.run.ai, scope: Cluster, names: {kind: Queue, plural: queues},
      versions: [{name: v2, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}})");
  return cluster.client().get(kQueueDefinition);
}

TEST(LiveInstall, TheChartsPodServesTheClusterAndHelmTakesItOut) {
  if (findProgram("helm").empty()) GTEST_SKIP() << "helm is not on PATH";
  if (!enterOwnNetwork()) GTEST_SKIP() << "cannot make a network namespace";
  LiveCluster cluster({.scheduler = local::Scheduler::KubeScheduler,
                       .fleet = {.nodeCount = 2, .gpus = 2},
                       .installCrds = false,
                       .apiServerArguments = {"--enable-aggregator-routing"}});
  kube::Client& client = cluster.client();
  cluster.apply(
      "{apiVersion: v1, kind: Namespace, metadata: {name: kube-system, labels: {pod-security.kubernetes.io/enforce: "
      "restricted}}}");
  const ScratchFolder scratch;
  const auto helm = [&](std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), {"helm", "--namespace=kube-system", "--kubeconfig", cluster.kubeconfig()});
    const RunResult result = runProgram(arguments, {.environment = {"HOME=" + scratch.path()}});
    EXPECT_EQ(result.exitCode, 0) << result.errors;
  };
  const Value before = addForeignDefinition(cluster);
  helm({"install", "muster", sourcePath("deploy/chart"), "--set", "image=muster:test"});
  install::awaitRollout(client, kMinute);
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

  helm({"upgrade", "muster", sourcePath("deploy/chart"), "--set", "image=muster:next"});
  helm({"rollback", "muster"});
  EXPECT_FALSE(client.get(kMutatingHooks)["webhooks"].items().empty());
  helm({"uninstall", "muster"});
  EXPECT_FALSE(client.find(kMutatingHooks));
  EXPECT_EQ(client.get(kQueueDefinition)["spec"], before["spec"]);
  const Value kept = client.get("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/workloads.kueue.x-k8s.io");
  EXPECT_TRUE(kept["metadata"]["deletionTimestamp"].isNull());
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
