// Work that Kueue admitted carries on under muster, or stops the take-over.

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <set>

#include "base/base64.h"
#include "base/files.h"
#include "local/startup.h"
#include "manifest/json.h"
#include "support/live_cluster.h"
#include "support/queue_texts.h"

namespace muster::test {
namespace {

using manifest::Value;

// Each pod asks for one CPU.
std::string resizableText(std::string_view type, std::string_view name, std::string_view annotations,
                          std::string_view spec) {
  const bool isJob = type.ends_with("Job");
  return fmt::format(
      "---\n{{apiVersion: {0}, metadata: {{name: {1}, labels: {{kueue.x-k8s.io/queue-name: team}}, annotations: "
      "{{{2}}}}}, "
      "spec: {{{3}, {4} template: {{metadata: {{labels: {{app: {1}}}}}, spec: {{restartPolicy: {5}, "
      "terminationGracePeriodSeconds: 1, containers: [{{name: c, image: i, resources: {{requests: {{cpu: "
      "1}}}}}}]}}}}}}}}\n",
      type, name, annotations, spec, isJob ? "" : fmt::format("selector: {{matchLabels: {{app: {}}}}},", name),
      isJob ? "Never" : "Always");
}

class Handover : public testing::Test {
 protected:
  void SetUp() override {
    if (findProgram("kueue").empty()) GTEST_SKIP() << "kueue is not on PATH";
    cluster_ =
        std::make_unique<LiveCluster>(local::ClusterOptions{.scheduler = local::Scheduler::KubeScheduler,
                                                            .fleet = {.nodeCount = 1, .settings = {.jobRunFor = kHour}},
                                                            .definitions = upstreamDefinitions()});
  }

  void startKueue() {
    const int port = local::freePorts(1)[0];
    cluster_->processes().startProcess(
        "kueue", {"env", "KUBECONFIG=" + cluster_->kubeconfig(), sourcePath("scripts/run-kueue"), scratch_.path(),
                  std::to_string(port), "integrations: {frameworks: [batch/job, pod, deployment, statefulset]}"});
    ASSERT_TRUE(cluster_->eventually(
        [&] { return cluster_->kubectl({"get", "mutatingwebhookconfiguration/kueue"}).exitCode == 0; }));
    for (const auto& [group, kind] :
         {std::pair("", "pod"), std::pair("apps", "deployment"), std::pair("apps", "statefulset")}) {
      cluster_->apply(fmt::format(R"(
{{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {{name: kueue-{1}}}, webhooks: [
  {{name: {1}.kueue.x-k8s.io, admissionReviewVersions: [v1], sideEffects: None,
    rules: [{{operations: [CREATE], apiGroups: ["{0}"], apiVersions: [v1], resources: [{1}s]}}],
    clientConfig: {{url: "https://127.0.0.1:{2}/mutate-{0}-v1-{1}", caBundle: {3}}}}}]}})",
                                  group, kind, port, encodeBase64(readFile(scratch_.path() + "/tls.crt"))));
    }
  }

  // kube-scheduler stays, as in a real cluster.
  void replaceKueue() {
    cluster_->processes().stopProcess("kueue");
    cluster_->kubectl({"delete", "mutatingwebhookconfigurations,validatingwebhookconfigurations", "--all"});
    cluster_->processes().startProcess("muster",
                                       local::schedulerCommand(cluster_->processes(), local::Scheduler::Muster));
    ASSERT_TRUE(
        cluster_->eventually([&] { return readFile(cluster_->processes().logPath("muster")).contains("ready: "); }));
  }

  std::set<std::string> running() {
    std::set<std::string> uids;
    for (const Value& pod : cluster_->pods()) {
      if (pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].isNull())
        uids.emplace(pod["metadata"]["uid"].text());
    }
    return uids;
  }
  bool reaches(size_t pods, Duration timeout = kMinute) {
    return cluster_->eventually([&] { return running().size() == pods; }, timeout);
  }
  void resize(const std::string& object, std::string_view field, int size) {
    EXPECT_EQ(
        cluster_->kubectl({"patch", object, "-p", fmt::format(R"({{"spec": {{"{}": {}}}}})", field, size)}).exitCode,
        0);
  }

  ScratchFolder scratch_;
  std::unique_ptr<LiveCluster> cluster_;
};

TEST_F(Handover, ServicesAndElasticJobsKeepTheirPodsAndTheirQuota) {
  ASSERT_NO_FATAL_FAILURE(startKueue());
  cluster_->apply(flavorAndClassesText() + clusterQueueText("team", 9));
  const std::string work = resizableText("apps/v1, kind: Deployment", "chat", "", "replicas: 2") +
                           resizableText("apps/v1, kind: StatefulSet", "asr", "", "replicas: 2") +
                           resizableText("batch/v1, kind: Job", "sweep", "kueue.x-k8s.io/elastic-job: 'true'",
                                         "parallelism: 1, completions: 99");
  // Kueue may not listen yet.
  ASSERT_TRUE(
      cluster_->eventually([&] { return cluster_->kubectl({"apply", "-f", "-"}, work).exitCode == 0; }, kMinute));
  ASSERT_TRUE(reaches(5));
  resize("job/sweep", "parallelism", 2);
  ASSERT_TRUE(reaches(6));
  const std::set<std::string> admitted = running();

  ASSERT_NO_FATAL_FAILURE(replaceKueue());
  resize("deployment/chat", "replicas", 3);
  resize("statefulset/asr", "replicas", 3);
  resize("job/sweep", "parallelism", 3);
  ASSERT_TRUE(reaches(9));
  resize("deployment/chat", "replicas", 4);
  EXPECT_FALSE(reaches(10, 5 * kSecond));
  EXPECT_TRUE(std::ranges::includes(running(), admitted));

  cluster_->kubectl({"delete", "statefulset/asr", "job/sweep"});
  EXPECT_TRUE(reaches(4));
}

TEST(HandoverOfAnUnknownKind, StopsTheCheckAndTheTakeOver) {
  LiveCluster cluster(apiServerOnly());
  cluster.apply(R"(
{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration,
 metadata: {name: kueue-mutating-webhook-configuration}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: Workload, metadata: {name: wrapped, ownerReferences: [
  {apiVersion: workload.codeflare.dev/v1beta2, kind: AppWrapper, name: bundle, uid: u, controller: true}]},
 spec: {queueName: team, podSets: [{name: main, count: 1, template: {spec: {containers: [{name: c, image: i}]}}}]}})");
  const RunResult check = cluster.muster({"check"});
  EXPECT_EQ(check.exitCode, 1);
  EXPECT_TRUE(check.output.contains("cannot start or stop AppWrapper bundle")) << check.output;
  const RunResult install = cluster.muster({"install", "--take-over", "--image=muster:1"});
  EXPECT_TRUE(install.errors.contains("only Kueue can start and stop AppWrapper default/bundle")) << install.errors;
  EXPECT_EQ(cluster.kubectl({"get", "mutatingwebhookconfiguration/kueue-mutating-webhook-configuration"}).exitCode, 0);

  cluster.kubectl({"delete", "workloads.kueue.x-k8s.io/wrapped"});
  EXPECT_EQ(cluster.muster({"check"}).exitCode, 0);
}

}  // namespace
}  // namespace muster::test
