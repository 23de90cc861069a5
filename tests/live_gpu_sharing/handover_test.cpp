#include <gtest/gtest.h>

#include <filesystem>
#include <set>

#include "base/base64.h"
#include "base/error.h"
#include "base/files.h"
#include "dialect/core/gpu_share.h"
#include "manifest/json.h"
#include "manifest/yaml.h"
#include "serve/gpu_reservations.h"
#include "serve/webhook/gpu_admission.h"
#include "serve/webhook/webhook.h"
#include "support/live_cluster.h"

namespace muster::serve {
namespace {

using dialect::kai::kReservationNamespace;
using manifest::Value;

Value podAsking(const std::string& name, const std::string& annotations, int wholeGpus = 0) {
  return manifest::parseYaml(fmt::format(
      "{{apiVersion: v1, kind: Pod, metadata: {{name: {}, annotations: {{{}}}}}, spec: {{schedulerName: muster, "
      "containers: [{{name: main, image: pause, resources: {{limits: {{nvidia.com/gpu: {}}}}}}}]}}}}",
      name, annotations, wholeGpus));
}

// Whether the API server, on creating it, had it mutated.
bool webhookAnswers(kube::Client& client) {
  const std::string path = kube::resources::pods().path("default") + "?dryRun=All";
  const kube::Response response = client.call(kube::Request::post(path, podAsking("probe", "gpu-fraction: '0.5'")));
  return response.ok() && !response.value()["metadata"]["annotations"][kGpuConfigMapAnnotation].isNull();
}

class LiveGpuSharing : public testing::Test {
 protected:
  // What the container of a pod would find in its environment, once the pod runs.
  std::map<std::string, std::string> start(const std::string& name, const std::string& annotations) {
    client_.create(podAsking(name, annotations));
    EXPECT_TRUE(runs(name)) << name;
    const Value pod = cluster_.pod(name);
    std::map<std::string, std::string> environment;
    for (const Value& variable : pod["spec"]["containers"].items()[0]["env"].items()) {
      const Value& source = variable["valueFrom"]["configMapKeyRef"];
      const Value configMap = client_.get(kube::resources::configMaps().path("default", source["name"].text()));
      EXPECT_EQ(configMap["metadata"]["ownerReferences"].items()[0]["uid"], pod["metadata"]["uid"]);
      environment[std::string(variable["name"].text())] = configMap["data"][source["key"].text()].text();
    }
    return environment;
  }

  bool runs(const std::string& name) {
    return cluster_.eventually([&] { return cluster_.pod(name)["status"]["phase"].text() == "Running"; });
  }
  bool waitsFor(const std::string& name, std::string_view words) {
    return cluster_.eventually([&] { return manifest::toJson(cluster_.pod(name)["status"]).contains(words); });
  }
  std::vector<Value> reservations() { return cluster_.pods("", kReservationNamespace); }
  void remove(const std::string& name) { client_.remove(kube::resources::pods().path("default", name)); }

  test::LiveCluster cluster_{{.fleet = {.nodeCount = 1, .gpus = 2, .labels = {"nvidia.com/gpu.memory=40000"}}}};
  kube::Client& client_ = cluster_.client();
};

TEST_F(LiveGpuSharing, DevicesAreReservedHandedOverAndReleased) {
  ASSERT_TRUE(cluster_.eventually([&] { return webhookAnswers(client_); }));
  const auto first = start("first", "gpu-fraction: '0.6'");
  const std::string device = first.at("NVIDIA_VISIBLE_DEVICES");
  ASSERT_EQ(reservations().size(), 1U);
  const Value reservation = reservations()[0];
  EXPECT_EQ(reservation["metadata"]["annotations"][serve::kDeviceAnnotation].text(), device);
  EXPECT_EQ(cluster_.pod("first")["metadata"]["labels"]["runai-gpu-group"], reservation["metadata"]["name"]);
  EXPECT_EQ(first.at("GPU_PORTION"), "0.6");

  // The reservation is not charged a second time: the other GPU is free.
  client_.create(podAsking("whole", "", 1));
  EXPECT_TRUE(runs("whole"));

  // A new scheduler joins the reservation that is there.
  cluster_.processes().startScheduler(local::Scheduler::Muster);
  ASSERT_TRUE(cluster_.eventually([&] { return webhookAnswers(client_); }));
  const auto second = start("second", "gpu-memory: '10000'");
  EXPECT_EQ(second.at("NVIDIA_VISIBLE_DEVICES"), device);
  EXPECT_EQ(second.at("GPU_PORTION"), "0.25");
  remove("whole");
  const std::string both =
      start("wide", "gpu-fraction: '0.1', gpu-fraction-num-devices: '2'")["NVIDIA_VISIBLE_DEVICES"];
  EXPECT_TRUE(both.contains(device) && both.contains(",GPU-")) << both;
  EXPECT_EQ(reservations().size(), 2U);

  // A pod that takes both GPUs is bound only once the kubelet has them back.
  client_.create(podAsking("large", "", 2));
  for (const char* name : {"first", "second", "wide"}) remove(name);
  ASSERT_TRUE(cluster_.eventually([&] { return !cluster_.pod("large")["spec"]["nodeName"].isNull(); }));
  EXPECT_TRUE(reservations().empty());

  // A ConfigMap of someone else's is not overwritten.
  cluster_.apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {a: b}}");
  client_.create(podAsking("edited", "gpu-fraction: '0.5'"));
  cluster_.kubectl({"annotate", "--overwrite", "pod/edited", fmt::format("{}=settings", kGpuConfigMapAnnotation)});
  remove("large");
  EXPECT_TRUE(waitsFor("edited", "which is not this pod's"));
  EXPECT_EQ(client_.get(kube::resources::configMaps().path("default", "settings"))["data"]["a"].text(), "b");
  remove("edited");
  ASSERT_TRUE(cluster_.eventually([&] { return reservations().empty(); }));

  // KAI's binder would delete a pod that had KAI's label.
  cluster_.apply(R"({apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
    metadata: {name: bindrequests.scheduling.run.ai}, spec: {group: scheduling.run.ai, scope: Namespaced,
    names: {kind: BindRequest, plural: bindrequests},
    versions: [{name: v1alpha2, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}})");
  ASSERT_TRUE(cluster_.eventually([&] { return client_.find("/apis/scheduling.run.ai/v1alpha2").has_value(); }));
  start("stranded", "gpu-fraction: '0.5', gpu-fraction-num-devices: '2'");
  const std::string labels = manifest::toJson(cluster_.pod("stranded")["metadata"]["labels"]);
  EXPECT_TRUE(labels.contains("muster.dev/gpu-group") && !labels.contains("runai-gpu-group")) << labels;
  client_.remove(client_.pathOf(reservations().at(0)));
  EXPECT_TRUE(cluster_.eventually([&] { return cluster_.pod("stranded").isNull(); }));

  // Losing a pod that way is no failure of its Job's.
  cluster_.apply(R"({apiVersion: batch/v1, kind: Job, metadata: {name: job}, spec: {backoffLimit: 0, template: {
    metadata: {annotations: {gpu-fraction: '0.5', muster.dev/run-for: 1h}},
    spec: {schedulerName: muster, restartPolicy: Never, containers: [{name: main, image: pause}]}}}})");
  const auto runningUid = [&] {
    for (const Value& pod : cluster_.pods("job-name=job")) {
      if (pod["status"]["phase"] == "Running") return pod["metadata"]["uid"];
    }
    return Value();
  };
  ASSERT_TRUE(cluster_.eventually([&] { return !runningUid().isNull(); }));
  const Value lost = runningUid();
  client_.remove(client_.pathOf(reservations().at(0)));
  EXPECT_TRUE(cluster_.eventually([&] {
    const Value running = runningUid();
    return !running.isNull() && running != lost;
  }));
  EXPECT_EQ(client_.get(kube::resources::jobs().path("default", "job"))["status"]["failed"].integer(), 0);

  // Without the webhook, a pod would start with no device, so it waits.
  cluster_.kubectl({"delete", "mutatingwebhookconfiguration", "muster-webhook"});
  ASSERT_TRUE(cluster_.eventually([&] { return !webhookAnswers(client_); }));
  client_.create(podAsking("unseen", "gpu-fraction: '0.5'"));
  EXPECT_TRUE(waitsFor("unseen", "needs muster's webhook"));
}

TEST_F(LiveGpuSharing, AReservationPodReportsItsDeviceWithItsOwnAccount) {
  ASSERT_TRUE(cluster_.eventually([&] { return webhookAnswers(client_); }));
  start("sharer", "gpu-fraction: '0.5'");
  const Value reservation = reservations().at(0);
  const std::string space(kReservationNamespace);
  const std::string account(reservation["spec"]["serviceAccountName"].text());
  Value kubeconfig = manifest::parseYaml(readFile(cluster_.kubeconfig()));
  kubeconfig.at("users").editItems()[0].at("user") =
      Value::object({{"token", cluster_.kubectl({"create", "token", "-n", space, account}).output}});

  const test::ScratchFolder scratch;
  std::filesystem::permissions(scratch.write("nvidia-smi", "#!/bin/sh\necho GPU-1234\n"),
                               std::filesystem::perms::owner_all);
  std::vector<std::string> command = {findProgram("env"), "PATH=" + scratch.path(),
                                      "KUBECONFIG=" + scratch.write("kubeconfig", manifest::toYaml(kubeconfig)),
                                      test::musterBinary()};
  for (const Value& word : reservation["spec"]["containers"].items()[0]["args"].items()) {
    command.emplace_back(word.text());
  }
  const std::string log = scratch.path() + "/log";
  const Process holder = Process::start(command, log, Process::Lifetime::EndsWithParent);
  EXPECT_TRUE(cluster_.eventually([&] { return readFile(log).contains("holding"); })) << readFile(log);
  EXPECT_EQ(reservations().at(0)["metadata"]["annotations"][serve::kDeviceAnnotation].text(), "GPU-1234");
  EXPECT_EQ(holder.stop(), 0);
}

TEST(LiveWebhook, RenewsItsCertificateWithoutAGapAndHoldsUpNoOtherPod) {
  test::LiveCluster cluster(test::apiServerOnly({.installCrds = false}));
  kube::Client& client = cluster.client();
  const std::string secret = "/api/v1/namespaces/kube-system/secrets/muster-webhook";
  const auto certificate = [&] { return std::string(client.get(secret)["data"]["tls.crt"].text()); };
  const WebhookOptions options{.schedulerNames = {"muster"}, .certificateLifetime = 12 * kSecond};
  std::set<std::string> certificates;
  {
    const Webhook earlier(client, options);
    certificates.insert(certificate());
  }
  const Time firstExpiry = steadyClock() + options.certificateLifetime;
  {
    const Webhook webhook(client, options);
    EXPECT_TRUE(certificates.contains(certificate()));
    ASSERT_TRUE(cluster.eventually([&] { return webhookAnswers(client); }));
    while (steadyClock() < firstExpiry + kSecond) {
      ASSERT_TRUE(webhookAnswers(client));
      certificates.insert(certificate());
      cluster.loop().runFor(200);
    }
    EXPECT_GE(certificates.size(), 2U);

    // The API server keeps its connection, so only a new one shows which certificate is served.
    const Value target =
        client.get("/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/muster-webhook")["webhooks"]
            .items()[0]["clientConfig"];
    const test::ScratchFolder scratch;
    const std::string authorities = scratch.write("ca.crt", decodeBase64(target["caBundle"].text()).value());
    const std::string url(target["url"].text());
    EXPECT_EQ(runProgram({"curl", "--noproxy", "*", "--cacert", authorities, url}).exitCode, 0);
  }
  EXPECT_THROW(client.create(podAsking("sharer", "gpu-fraction: '0.5'")), Error);
  EXPECT_NO_THROW(client.create(podAsking("plain", "")));
}

}  // namespace
}  // namespace muster::serve
