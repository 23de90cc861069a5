#include "live_install/kueue_crds.h"
#include "live_install/own_network.h"
#include "manifest/yaml.h"
#include "serve/webhook/definitions.h"
#include "support/failures.h"

namespace muster::test {
namespace {

using kube::Request;
using manifest::parseYaml;
using manifest::Value;

// Kueue's CRDs, and no muster that runs.
class OlderVersionScene {
 public:
  OlderVersionScene() {
    cluster.apply(R"(
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: member}, spec: {cohortName: lab}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: alone}, spec: {}})");
  }

  // These are dry runs in v1beta1, and give the refusal or nothing.
  std::string create(std::string_view kind, std::string_view collection, std::string_view spec) {
    const Value object = parseYaml(
        fmt::format("{{apiVersion: kueue.x-k8s.io/v1beta1, kind: {}, metadata: {{name: new}}, spec: {}}}", kind, spec));
    return client.call(Request::post(pathOf(collection), object)).message;
  }
  std::string createQueue(std::string_view spec) { return create("ClusterQueue", "clusterqueues", spec); }
  std::string label(std::string_view object) {
    return client.call(Request::patch(pathOf(object), parseYaml("metadata: {labels: {a: b}}"))).message;
  }

  void run(const std::vector<std::string>& arguments) {
    const RunResult result = cluster.muster(arguments);
    EXPECT_EQ(result.exitCode, 0) << result.errors;
  }

  LiveCluster cluster{apiServerOnly(
      {.apiServerArguments = {"--enable-aggregator-routing"}, .definitions = outlineOfKueuesDefinitions()})};
  kube::Client& client = cluster.client();

 private:
  static std::string pathOf(std::string_view rest) {
    return fmt::format("/apis/kueue.x-k8s.io/v1beta1/{}?dryRun=All", rest);
  }
};

TEST(LiveConversionGuard, NoWriteInTheOlderVersionLosesAFieldFromInstallToAfterUninstall) {
  if (!enterOwnNetwork()) GTEST_SKIP() << "cannot make a network namespace";
  OlderVersionScene scene;
  ASSERT_EQ(scene.createQueue("{cohort: lab}"), "");

  scene.run({"install", "--image=muster:1"});
  EXPECT_TRUE(mentions(scene.createQueue("{cohort: lab}"), "spec.cohort would be lost"));
  EXPECT_TRUE(mentions(scene.createQueue("{admissionChecks: [flex]}"), "spec.admissionChecks would be lost"));
  EXPECT_TRUE(mentions(scene.label("clusterqueues/member"), "spec.cohortName would be lost"));
  EXPECT_TRUE(mentions(scene.label("clusterqueues/member/status"), "Write v1beta2"));
  EXPECT_EQ(scene.createQueue("{queueingStrategy: StrictFIFO}"), "");
  EXPECT_EQ(scene.label("clusterqueues/alone"), "");
  scene.cluster.apply(
      "{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: member}, spec: {cohortName: other}}");
  const auto createWorkload = [&](std::string_view more) {
    return scene.create("Workload", "namespaces/default/workloads",
                        fmt::format("{{podSets: [{{template: {{spec: {{containers: []}}}}}}], {}}}", more));
  };
  EXPECT_TRUE(scene.cluster.eventually([&] {
    return createWorkload("priority: 1, priorityClassName: high").contains("spec.priorityClassName would be lost");
  }));
  EXPECT_EQ(createWorkload("priority: 1"), "");

  // A stopped Kueue's conversion refuses the older version. So it must after a take-over, until muster's pods run.
  const std::string crd = serve::definitionResource().path({}, "clusterqueues.kueue.x-k8s.io");
  const Value deadConversion = parseYaml(R"(spec: {conversion: {strategy: Webhook, webhook: {
    conversionReviewVersions: [v1], clientConfig: {service: {name: kueue-webhook-service, namespace: kueue-system}}}}})");
  scene.client.call(Request::patch(crd, deadConversion)).check();
  ASSERT_TRUE(scene.cluster.eventually([&] { return scene.createQueue("{}").contains("conversion webhook"); }));
  scene.run({"install", "--image=muster:1", "--take-over"});
  EXPECT_TRUE(mentions(scene.createQueue("{cohort: lab}"), "conversion webhook"));

  // As in a cluster that was taken over before there was a guard.
  scene.client.remove(scene.client.pathOf(serve::conversionGuard()[0]));
  scene.run({"uninstall", "--no-restore"});
  EXPECT_FALSE(serve::convertsByWebhook(scene.client.get(crd)));
  EXPECT_TRUE(scene.cluster.eventually([&] { return scene.createQueue("{cohort: lab}").contains("would be lost"); }));
  EXPECT_EQ(scene.client.get("/apis/kueue.x-k8s.io/v1beta2/clusterqueues/member")["spec"]["cohortName"], "other");
}

}  // namespace
}  // namespace muster::test
