// Queued services and elastic Jobs, beside Kubernetes' own controllers.

#include <gtest/gtest.h>

#include <algorithm>

#include "base/files.h"
#include "support/live_cluster.h"

namespace muster::test {
namespace {

using manifest::Value;

// The lab of examples/, with its training under way.
class LabScene {
 public:
  LabScene() {
    int index = 0;
    for (const Value& node : cluster.client().list("/api/v1/nodes")) {
      cluster.kubectl(
          {"label", "node", std::string(node["metadata"]["name"].text()), index++ < 4 ? "gpu=h100" : "gpu=l4"});
    }
    cluster.apply(readFile(sourcePath("examples/lab.yaml")));
  }

  int64_t bound(std::string_view selector) {
    return std::ranges::count_if(cluster.pods(selector), [](const Value& pod) {
      return !pod["spec"]["nodeName"].text().empty() && pod["metadata"]["deletionTimestamp"].isNull();
    });
  }
  bool reaches(std::string_view selector, int64_t pods, Duration timeout = 30 * kSecond) {
    return cluster.eventually([&] { return bound(selector) == pods; }, timeout);
  }
  void scale(const std::string& service, int replicas) {
    EXPECT_EQ(cluster.kubectl({"scale", service, fmt::format("--replicas={}", replicas)}).exitCode, 0);
  }

  LiveCluster cluster{{.fleet = {.nodeCount = 6, .gpus = 8}}};
};

TEST(Lab, InferenceScalesIntoItsGuaranteeAndRollsOutAtFullQuota) {
  LabScene lab;
  ASSERT_TRUE(lab.reaches("app=chat", 2));
  ASSERT_TRUE(lab.reaches("job-name=pretrain", 3));
  ASSERT_TRUE(lab.reaches("job-name=sweep", 8));

  lab.scale("deployment/chat", 9);
  EXPECT_TRUE(lab.reaches("app=chat", 8));
  EXPECT_EQ(lab.bound("job-name=sweep"), 8);
  EXPECT_EQ(lab.cluster.pods("job-name=sweep").size(), 16) << "no pod of the sweep was evicted and made again";

  // The Deployment makes a new pod before it removes an old one, and no quota is left for that.
  lab.scale("deployment/chat", 8);
  ASSERT_EQ(lab.cluster
                .kubectl({"patch", "deployment/chat", "-p", R"({"spec": {"strategy": {"rollingUpdate":
      {"maxSurge": 1, "maxUnavailable": 0}}, "template": {"metadata": {"labels": {"version": "2"}}}}})"})
                .exitCode,
            0);
  EXPECT_TRUE(lab.reaches("version=2", 1, kMinute));
  EXPECT_LE(lab.bound("app=chat"), 8);
}

TEST(Lab, AStatefulSetScalesWithinItsQuotaAndAnElasticJobTakesWhatItLeaves) {
  LabScene lab;
  ASSERT_TRUE(lab.reaches("job-name=sweep", 8));
  lab.cluster.apply(
      R"({apiVersion: apps/v1, kind: StatefulSet, metadata: {name: asr, labels: {kueue.x-k8s.io/queue-name: speech}},
    spec: {replicas: 2, selector: {matchLabels: {app: asr}}, template: {metadata: {labels: {app: asr}},
      spec: {nodeSelector: {gpu: l4}, containers: [{name: c, image: none, resources: {limits: {nvidia.com/gpu: 1}}}]}}}})");
  EXPECT_TRUE(lab.reaches("app=asr", 2));
  EXPECT_TRUE(lab.reaches("job-name=sweep", 6));

  lab.scale("statefulset/asr", 5);
  EXPECT_TRUE(lab.reaches("app=asr", 4));
  EXPECT_TRUE(lab.reaches("job-name=sweep", 4));

  ASSERT_EQ(lab.cluster.kubectl({"delete", "statefulset/asr"}).exitCode, 0);
  EXPECT_TRUE(lab.reaches("job-name=sweep", 8));
}

TEST(Lab, WhileMusterIsStoppedAReplacementPodIsMadeAndWaits) {
  LabScene lab;
  ASSERT_TRUE(lab.reaches("app=chat", 2));
  lab.cluster.processes().stopProcess("scheduler");
  const std::string lost(lab.cluster.pods("app=chat")[0]["metadata"]["name"].text());
  lab.cluster.kubectl({"delete", "pod", lost, "--wait=false", "--grace-period=1"});
  EXPECT_TRUE(lab.cluster.eventually([&] {
    return std::ranges::any_of(lab.cluster.pods("app=chat"),
                               [](const Value& pod) { return !pod["spec"]["schedulingGates"].isNull(); });
  }));
  lab.cluster.processes().startScheduler(local::Scheduler::Muster);
  EXPECT_TRUE(lab.reaches("app=chat", 2));
}

}  // namespace
}  // namespace muster::test
