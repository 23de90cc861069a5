#include "install/install.h"

#include "base/files.h"
#include "manifest/yaml.h"
#include "real_nodes/support.h"
#include "serve/webhook/definitions.h"
#include "support/queue_texts.h"

namespace muster::test {
namespace {

using manifest::Value;

// Each test starts with no muster and none of its CRDs.
class Install : public OnRealNodes {
 protected:
  local::ClusterOptions options() const override {
    return {.scheduler = local::Scheduler::KubeScheduler, .installCrds = false, .realNodes = 2};
  }

  void TearDown() override {
    OnRealNodes::TearDown();
    if (IsSkipped()) return;
    cluster().kubectl({"delete", "jobs,pods", "--all", "--wait=false"});
    cluster().kubectl({"delete", "crds", "--all", "--timeout=1m"});
    cluster().kubectl({"wait", "--for=delete", "namespace/muster-gpu-reservation", "--timeout=1m"});
  }

  static std::string printedBy(const RunResult& result, int exitCode = 0) {
    EXPECT_EQ(result.exitCode, exitCode) << result.output << result.errors;
    return result.output + result.errors;
  }

  RunResult helm(std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin(), {"helm", "--namespace=kube-system", "--kubeconfig", cluster().kubeconfig()});
    arguments.emplace_back("--timeout=2m");
    return runProgram(arguments, {.environment = {"HOME=" + shared()}});
  }

  static std::string queuesCrd() { return serve::definitionResource().path({}, "clusterqueues.kueue.x-k8s.io"); }
  static Value columnsOfQueues() {
    return cluster().client().get(queuesCrd())["spec"]["versions"].items()[0]["additionalPrinterColumns"];
  }
  // Gives an upgrade something to bring back.
  static void dropColumnsOfQueues() {
    const Value patch = manifest::parseYaml("[{op: remove, path: /spec/versions/0/additionalPrinterColumns}]");
    cluster().client().call(kube::Request::patch(queuesCrd(), patch, kube::kJsonPatch)).check();
  }

  // The Job is not suspended, so only the webhook holds it for its queue. It notes each start and each SIGTERM.
  void startJob(const std::string& name) const {
    const std::string job = fmt::format(R"({{apiVersion: batch/v1, kind: Job,
      metadata: {{name: {0}, labels: {{kueue.x-k8s.io/queue-name: team}}}},
      spec: {{template: {{spec: {{restartPolicy: Never, terminationGracePeriodSeconds: 1, containers: [{{
        name: main, image: '{1}', resources: {{requests: {{cpu: 10m}}}},
        command: [bash, -c, 'trap "echo stopped >>$0" TERM; echo started >>$0; sleep 600 & wait', '{2}/{0}']}}]}}}}}}}})",
                                        name, imageNamed("job"), shared());
    // The API server learns of the webhook, and of its pods, a moment after they are ready.
    ASSERT_TRUE(cluster().eventually([&] {
      return cluster().kubectl({"create", "--dry-run=server", "-o=yaml", "-f=-"}, job).output.contains("suspend: true");
    }));
    cluster().apply(job);
    ASSERT_TRUE(cluster().eventually([&] { return notesOf(name) == "started\n"; }, kMinute));
    EXPECT_EQ(cluster().pods("job-name=" + name).at(0)["spec"]["schedulerName"], "muster");
  }
  std::string notesOf(const std::string& job) const { return runProgram({"cat", shared() + "/" + job}).output; }

  static void expectNothingLeft() {
    kube::Client& client = cluster().client();
    EXPECT_TRUE(cluster().pods("app.kubernetes.io/name=muster", "kube-system").empty());
    EXPECT_FALSE(serve::convertsByWebhook(client.get(queuesCrd())));
    for (const char* plural : {"workloads", "clusterqueues", "resourceflavors"}) {
      const std::vector<Value> objects = client.list(fmt::format("/apis/kueue.x-k8s.io/v1beta1/{}", plural));
      EXPECT_FALSE(objects.empty()) << plural;
      for (const Value& object : objects) EXPECT_TRUE(object["metadata"]["finalizers"].isNull()) << plural;
    }
    const std::string rest = printedBy(cluster().kubectl(
        {"get", "clusterroles,clusterrolebindings,serviceaccounts,secrets,mutatingwebhookconfigurations", "-o=name",
         "--namespace=kube-system"}));
    EXPECT_FALSE(rest.contains("muster")) << rest;
  }
};

TEST_F(Install, TheCommandUpgradesFromTheReleasedCrdsWhileAJobRuns) {
  const std::string released = sourcePath("tests/live_install/released_chart/definitions");
  printedBy(cluster().kubectl({"create", "--filename", released}));
  const std::string values = shared() + "/values.yaml";
  writeFile(values, "resources: {requests: {cpu: 50m}}");
  printedBy(cluster().muster({"install", "--image", imageNamed("muster"), "--values", values, "--wait=2m"}));
  cluster().apply(flavorAndClassesText() + clusterQueueText("team", 1));
  ASSERT_NO_FATAL_FAILURE(startJob("before"));

  dropColumnsOfQueues();
  printedBy(cluster().muster({"install", "--image", imageNamed("muster:latest"), "--values", values, "--wait=2m"}));
  EXPECT_FALSE(columnsOfQueues().isNull());
  ASSERT_NO_FATAL_FAILURE(startJob("after"));

  EXPECT_TRUE(mentions(printedBy(cluster().muster({"uninstall"})), "job/before"));
  expectNothingLeft();
  EXPECT_EQ(notesOf("before"), "started\n");
}

TEST_F(Install, HelmsHooksRunAsPodsWhileAJobRuns) {
  if (findProgram("helm").empty()) GTEST_SKIP() << "helm is not on PATH";
  const auto deploy = [&](const std::string& verb, const std::string& image) {
    printedBy(helm({verb, "muster", sourcePath("deploy/chart"), "--set", "image=" + imageNamed(image), "--set",
                    "replicas=1,resources.requests.cpu=50m"}));
    install::awaitRollout(cluster().client(), 2 * kMinute);
  };
  deploy("install", "muster");
  cluster().apply(flavorAndClassesText() + clusterQueueText("team", 1));
  ASSERT_NO_FATAL_FAILURE(startJob("before"));

  dropColumnsOfQueues();
  deploy("upgrade", "muster:latest");
  EXPECT_FALSE(columnsOfQueues().isNull());

  // Both wait for more quota than there is.
  for (const char* scheduler : {"muster", "another"}) {
    cluster().apply(fmt::format(R"({{apiVersion: v1, kind: Pod,
      metadata: {{name: {0}, labels: {{kueue.x-k8s.io/queue-name: team}}}},
      spec: {{schedulerName: {0}, containers: [{{name: main, image: '{1}', resources: {{requests: {{cpu: 1}}}}}}]}}}})",
                                scheduler, imageNamed("job")));
  }
  EXPECT_TRUE(mentions(printedBy(helm({"uninstall", "muster"}), 1), "another   starts without quota"));
  EXPECT_FALSE(cluster().pod("another")["spec"]["schedulingGates"].isNull());
  printedBy(cluster().kubectl({"delete", "pod", "another"}));
  printedBy(helm({"uninstall", "muster"}));
  EXPECT_TRUE(cluster().pod("muster")["spec"]["schedulingGates"].isNull());
  expectNothingLeft();
  EXPECT_EQ(notesOf("before"), "started\n");
}

}  // namespace
}  // namespace muster::test
