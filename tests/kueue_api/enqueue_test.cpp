#include "dialect/kueue/enqueue.h"

#include <gtest/gtest.h>

#include "base/error.h"
#include "manifest/yaml.h"
#include "serve/webhook/registration.h"

namespace muster::dialect::kueue {
namespace {

using manifest::parseYaml;
using manifest::Value;

TEST(Enqueue, SuspendsAKindByItsPathsAndLeavesAnotherSchedulerItsPods) {
  Value job = parseYaml(R"({apiVersion: kubeflow.org/v1, kind: PyTorchJob, spec: {pytorchReplicaSpecs: {
    Master: {template: {spec: {}}}, Worker: {template: {spec: {schedulerName: volcano}}}}}})");
  EXPECT_FALSE(enqueue(job, {}, false));
  EXPECT_FALSE(enqueue(job, {.frameworks = {"batch/job"}}, true));
  EXPECT_TRUE(enqueue(job, {}, true));
  EXPECT_EQ(job["metadata"], parseYaml("labels: {kueue.x-k8s.io/queue-name: default}"));
  EXPECT_EQ(job["spec"], parseYaml(R"({runPolicy: {suspend: true}, pytorchReplicaSpecs: {
    Master: {template: {spec: {schedulerName: muster}}}, Worker: {template: {spec: {schedulerName: volcano}}}}})"));
}

TEST(Enqueue, GatesAPodOnceUnlessItsOwnerQueuesForIt) {
  const auto podOwnedBy = [](std::string_view kind) {
    return parseYaml(fmt::format(
        "{{apiVersion: v1, kind: Pod, metadata: {{ownerReferences: [{{kind: {}, controller: true}}]}}}}", kind));
  };
  const Config config{.manageJobsWithoutQueueName = true, .externalFrameworks = {"Pipeline.v1.example.com"}};
  for (const char* owner : {"Job", "Pipeline"}) {
    Value pod = podOwnedBy(owner);
    EXPECT_FALSE(enqueue(pod, config, true)) << owner;
  }
  Value pod = podOwnedBy("ReplicaSet");
  EXPECT_TRUE(enqueue(pod, config, false) && enqueue(pod, config, false));
  EXPECT_EQ(pod["metadata"]["labels"], parseYaml("kueue.x-k8s.io/managed: 'true'"));
  EXPECT_EQ(pod["spec"], parseYaml("{schedulerName: muster, schedulingGates: [{name: kueue.x-k8s.io/admission}]}"));
}

TEST(Enqueue, IsRegisteredForTheConfiguredKindsOnly) {
  const serve::WebhookOptions options{
      .queueing = {.manageJobsWithoutQueueName = true, .frameworks = {"ray.io/rayjob"}}};
  const Value hook = serve::webhookRegistration(options, "", {.queues = true})["webhooks"].items()[0];
  EXPECT_EQ(hook["rules"],
            parseYaml("[{operations: [CREATE], apiGroups: [ray.io], apiVersions: ['*'], resources: [rayjobs]}]"));
  EXPECT_TRUE(hook["objectSelector"].isNull());
  EXPECT_EQ(hook["namespaceSelector"], Config::allNamespacesBut("kueue-system"));
}

}  // namespace
}  // namespace muster::dialect::kueue
