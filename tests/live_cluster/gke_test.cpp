#include <gtest/gtest.h>

#include <csignal>
#include <set>

#include "base/files.h"
#include "base/text.h"
#include "manifest/json.h"
#include "manifest/yaml.h"
#include "support/command_lines.h"
#include "support/failures.h"
#include "support/gcloud_parser.h"
#include "support/live_cluster.h"

// A stand-in plays gcloud. The "GKE cluster" whose credentials it hands out is a real control plane.
namespace muster::test {
namespace {

using manifest::Value;

Words namesIn(const std::vector<Words>& commands) {
  std::set<std::string> names;
  for (const Words& command : commands) names.insert(command.at(5));
  return {names.begin(), names.end()};
}

// Kinds whose schemas only GKE has.
void defineGkeKinds(LiveCluster& cluster) {
  for (const auto& [group, kind, scope] : {std::tuple{"networking.gke.io", "Network", "Cluster"},
                                           {"networking.gke.io", "GKENetworkParamSet", "Cluster"},
                                           {"checkpointing.gke.io", "CheckpointConfiguration", "Cluster"},
                                           {"ray.io", "RayCluster", "Namespaced"}}) {
    cluster.apply(fmt::format(R"(
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {{name: {1}s.{0}}}
spec:
  group: {0}
  scope: {3}
  names: {{kind: {2}, plural: {1}s}}
  versions:
    - {{name: v1, served: true, storage: true, schema: {{openAPIV3Schema: {{type: object, x-kubernetes-preserve-unknown-fields: true}}}}}}
)",
                              group, lowerCase(kind), kind, scope));
    ASSERT_TRUE(
        cluster.eventually([&] { return cluster.client().resourceFor(std::string(group) + "/v1", kind).has_value(); }));
  }
}

TEST(GkeCluster, ContinuesAfterAQuotaErrorAndCtrlCAndAsksBeforeItReplaces) {
  LiveCluster cluster({.scheduler = local::Scheduler::KubeScheduler, .fleet = {.nodeCount = 2}, .installCrds = false});
  StandInCloud cloud(cluster.kubeconfig());
  const std::string create = "cluster create --cluster=ml --tpu-type=v5litepod-16 --spot --num-slices=";
  const auto run = [&](const std::string& line, const std::string& answer = "") {
    return cloud.muster(shellWords(line), answer);
  };

  cloud.failOn("node-pools create ml-np-1 ");
  RunResult result = run(create + "3");
  EXPECT_EQ(result.exitCode, 1);
  for (const char* part : {"2 of 3 done, 1 failed", "Quota 'TPUS' exceeded", "The project is out of quota",
                           "Run the same command again", "muster cluster delete --cluster ml"}) {
    EXPECT_TRUE(mentions(result.errors, part));
  }
  EXPECT_EQ(cloud.calls("docker push").size(), 1);
  std::vector<Words> issued = cloud.calls("gcloud ");

  // Both hang, so both having started shows that they run side by side.
  cloud.clearRules();
  cloud.forgetCalls();
  cloud.answer("docker images describe", "sha256:1");
  cloud.hangOn("node-pools create");
  Words interrupted = cloud.environment();
  interrupted.insert(interrupted.begin(), "env");
  interrupted.push_back(musterBinary());
  for (const std::string& word : shellWords(create + "4")) interrupted.push_back(word);
  const std::string log = cloud.home() + "/interrupted.log";
  const Process process = Process::start(interrupted, log, Process::Lifetime::EndsWithParent);
  ASSERT_TRUE(cluster.eventually([&] { return cloud.calls("node-pools create").size() == 2; }, 2 * kMinute))
      << readFile(log);
  process.signal(SIGINT);
  EXPECT_EQ(process.wait(kMinute), 1);
  EXPECT_TRUE(
      mentions(readFile(log), "interrupted at step 1 of 4: Create 2 node pools. Google Cloud may still finish"));
  EXPECT_TRUE(mentions(readFile(log), "Run the same command again"));

  cloud.clearRules();
  cloud.forgetCalls();
  cloud.answer("docker images describe", "sha256:1");
  result = run(create + "4");
  ASSERT_EQ(result.exitCode, 0) << result.errors;
  EXPECT_EQ(namesIn(cloud.calls(" create ")), (Words{"ml-np-1", "ml-np-3"}));
  EXPECT_TRUE(cloud.calls("docker build").empty());
  kube::Client& client = cluster.client();
  EXPECT_GT(
      client.get(kube::resources::deployments().path("kube-system", "muster"))["status"]["readyReplicas"].integer(), 0);
  const auto queue = [&] {
    return manifest::toJson(client.get("/apis/kueue.x-k8s.io/v1beta1/clusterqueues/cluster-queue")["spec"]);
  };
  EXPECT_TRUE(mentions(queue(), R"("name":"4xv5litepod-16","resources":[{"name":"google.com/tpu","nominalQuota":64})"));

  cloud.forgetCalls();
  EXPECT_EQ(run(create + "4").exitCode, 0);
  EXPECT_EQ(cloud.calls().size(), cloud.calls("config get").size() + 3) << "only list, describe and get-credentials";

  result = run(create + "2");
  EXPECT_TRUE(mentions(result.errors, "node pool ml-np-2: the cluster is to have 2 pools"));
  EXPECT_TRUE(
      mentions(run(create + "4 --tpu-type=v5litepod-32", "n\n").errors, "ml-np-0: its slice has another shape"));
  EXPECT_TRUE(mentions(run(create + "4 --zone=us-central1-b").errors, "is in us-central1-a, not us-central1-b"));
  EXPECT_TRUE(mentions(run(create + "4 --enable-lustre-csi-driver").errors, "the nodes of pool ml-np-3"));
  EXPECT_TRUE(cloud.calls(" delete ").empty() && cloud.calls(" update ").empty());
  EXPECT_EQ(run(create + "2", "y\n").exitCode, 0);
  EXPECT_EQ(namesIn(cloud.calls("node-pools delete")), (Words{"ml-np-2", "ml-np-3"}));
  EXPECT_TRUE(mentions(queue(), R"("nominalQuota":32)"));
  const std::string withDrivers = create + "2 --force --enable-gcsfuse-csi-driver --enable-lustre-csi-driver";
  cloud.failOn("--node-pool=ml-np-1");
  EXPECT_EQ(run(withDrivers).exitCode, 1);
  cloud.clearRules();
  result = run(withDrivers);
  EXPECT_EQ(result.exitCode, 0) << result.errors;
  EXPECT_EQ(cloud.calls("--workload-metadata=GKE_METADATA").size(), 2);
  EXPECT_EQ(cloud.calls("--node-pool=ml-np-0").size(), 1);
  EXPECT_EQ(cloud.calls("--node-pool=ml-np-1").size(), 2);

  defineGkeKinds(cluster);
  cloud.addProgram("kubectl");
  const std::string gpus = "cluster create --cluster=ml --device-type=h100-80gb-8 --on-demand ";
  result = run(gpus + "--force");
  EXPECT_EQ(result.exitCode, 0) << result.errors;
  EXPECT_EQ(cloud.calls("subnets create").size(), 4);
  EXPECT_TRUE(mentions(run(gpus + "--num-nodes=1").errors, "1 node of pool ml-np-0"));
  EXPECT_EQ(run(gpus + "--num-nodes=5").exitCode, 0);
  EXPECT_EQ(cloud.calls("--node-pool=ml-np-0 --num-nodes=5").size(), 1);

  EXPECT_EQ(run("cluster delete --cluster=ml --force").exitCode, 0);
  EXPECT_EQ(cloud.calls("subnets delete").size(), 4);
  EXPECT_EQ(manifest::parseJson(run("cluster list -o json").output)["clusters"], Value::array());

  for (const Words& command : cloud.calls("gcloud ")) issued.push_back(command);
  if (const std::string problem = gcloudParserProblem(); !problem.empty()) {
    fmt::print("gcloud's parser was not asked: {}\n", problem);
  } else {
    EXPECT_EQ(refusedByGcloud(issued), Words());
  }
}

TEST(GkeCluster, ManifestsAreAcceptedAndBlueprintsAdaptAndKueueWork) {
  LiveCluster cluster({.scheduler = local::Scheduler::None, .controllerManager = false});
  kube::Client& client = cluster.client();
  defineGkeKinds(cluster);
  std::set<std::string> tried;
  for (const DryRun& run : dryRunsOfCommandLines("cluster")) {
    for (const Value& object : run.objects) {
      if (object["kind"].text() == "CustomResourceDefinition" || !tried.insert(manifest::toJson(object)).second)
        continue;
      if (object["kind"].text() == "Namespace") client.apply(object);
      kube::Request request = kube::Request::apply(client.pathOf(object), object);
      request.path = kube::withQuery(kube::withQuery(request.path, "dryRun", "All"), "fieldValidation", "Strict");
      const kube::Response response = client.call(request);
      EXPECT_TRUE(response.ok()) << response.message << "\n" << manifest::toYaml(object);
    }
  }
  EXPECT_GT(tried.size(), 80);

  // What the releases' manifests would have made.
  for (const char* project : {"kueue", "jobset"}) {
    cluster.apply(fmt::format(R"(
{{apiVersion: v1, kind: Namespace, metadata: {{name: {0}-system}}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{name: {0}-controller-manager, namespace: {0}-system}}
spec:
  selector: {{matchLabels: {{a: b}}}}
  template: {{metadata: {{labels: {{a: b}}}}, spec: {{containers: [{{name: manager, image: "example.com/{0}:v0.99.0"}}]}}}}
)",
                              project));
  }
  StandInCloud cloud(cluster.kubeconfig());
  cloud.addProgram("kubectl");
  const auto run = [&](const std::string& line) { return cloud.muster(shellWords(line)); };
  const std::string create = "cluster create --cluster=ml --device-type=h200-141gb-8 --spot --queue-controller=kueue ";
  RunResult result = run(create + "--enable-lustre-csi-driver");
  ASSERT_EQ(result.exitCode, 0) << result.errors;
  EXPECT_EQ(cloud.calls("--update-addons=LustreCsiDriver=ENABLED").size(), 1);
  const Value kueue = client.get(kube::resources::deployments().path("kueue-system", "kueue-controller-manager"));
  const Value& manager = kueue["spec"]["template"]["spec"]["containers"].items()[0];
  EXPECT_EQ(manager["resources"]["limits"]["memory"].text(), "4Gi");
  EXPECT_EQ(manager["image"].text(), "example.com/kueue:v0.99.0");

  cloud.forgetCalls();
  EXPECT_EQ(run(create).exitCode, 0) << "the same blueprint needs no consent";
  EXPECT_TRUE(cloud.calls("releases/download").empty()) << "a later Kueue stays";
  EXPECT_TRUE(mentions(run(create + "--num-nodes=1").errors, "nothing was changed"));
  EXPECT_EQ(cloud.calls("gcluster deploy").size(), 1);

  const std::string adapt = "cluster adapt --cluster=ml --tpu-type=v5p-8 ";
  EXPECT_TRUE(mentions(run(adapt + "--muster-image=m").errors, "Kueue runs in this cluster"));
  EXPECT_TRUE(mentions(run(adapt + "--queue-controller=kueue").errors, "the flavors and quota of ClusterQueue"));
  EXPECT_EQ(run(adapt + "--queue-controller=kueue --force").exitCode, 0);
  const Value record = client.get(kube::resources::configMaps().path("default", "ml-resources-configmap"));
  EXPECT_EQ(record["data"], Value::object({{"v5p-8", "1"}}));

  const std::string cache = "cluster cacheimage --cluster=ml --tpu-type=v5p-8 --docker-image=";
  EXPECT_EQ(run(cache + "a:1").exitCode, 0);
  EXPECT_EQ(run(cache + "a:1").exitCode, 0);
  EXPECT_TRUE(mentions(run(cache + "b:1").errors, "DaemonSet containerimage, which holds a:1"));

  EXPECT_EQ(run("cluster delete --cluster=ml --force").exitCode, 0);
  EXPECT_EQ(cloud.calls("gcluster destroy").size(), 1);
  EXPECT_EQ(run("cluster delete --cluster=ml --force").exitCode, 1);
}

}  // namespace
}  // namespace muster::test
