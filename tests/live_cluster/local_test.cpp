#include <gtest/gtest.h>

#include <map>
#include <set>

#include "base/shell.h"
#include "kube/client.h"
#include "launch/cloud/plan.h"
#include "launch/devices/catalogue.h"
#include "local/cluster.h"
#include "manifest/json.h"
#include "support/failures.h"
#include "support/stand_in_cloud.h"

// From nothing to finished jobs, with the commands that a user types.
namespace muster::test {
namespace {

using manifest::Value;

class LocalCluster : public testing::Test {
 protected:
  void TearDown() override {
    local::Cluster cluster(folder_);
    if (HasFailure())
      fmt::print("{}\n{}", run("workload list --cluster=local").output, cluster.logTail("scheduler", 30));
    cluster.stop();
    EXPECT_TRUE(cloud_.calls().empty()) << "a local cluster needs no gcloud and no docker";
  }

  RunResult run(const std::string& line) const { return cloud_.muster(shellWords(line)); }

  void create(const std::string& flags) {
    const RunResult result = run("cluster create --local " + flags);
    ASSERT_EQ(result.exitCode, 0) << result.errors;
    EXPECT_EQ(result.output, "export KUBECONFIG=" + folder_ + "/kubeconfig\n");
    client_.emplace(loop_, kube::loadConfig(folder_ + "/kubeconfig"));
  }

  void submit(const std::string& name, const std::string& flags) const {
    const RunResult result =
        run(fmt::format("workload create --cluster=local --workload={} --command=train {}", name, flags));
    ASSERT_EQ(result.exitCode, 0) << result.errors;
  }

  Value listed(std::string_view name) const {
    const Value list = manifest::parseJson(run("workload list --cluster=local -o json").output);
    for (const Value& workload : list["workloads"].items()) {
      if (workload["name"].text() == name) return workload;
    }
    return {};
  }

  std::vector<Value> podsOf(const std::string& name, const std::string& phase) {
    const std::string path =
        kube::withQuery(kube::resources::pods().path("default"), "fieldSelector", "status.phase=" + phase);
    return client_->list(kube::withQuery(path, "labelSelector", "jobset.sigs.k8s.io/jobset-name=" + name));
  }

  static bool soon(const std::function<bool()>& condition) {
    for (const Time deadline = steadyClock() + 90 * kSecond; steadyClock() < deadline; launch::pauseFor(200)) {
      if (condition()) return true;
    }
    return false;
  }

  // Each job fills the cluster with `pods` pods.
  void expectQueueingAndPreemption(const std::string& shape, size_t pods, const std::string& resource) {
    const std::string forLong = " --pod-annotation=muster.dev/run-for=1h";
    submit("first", shape + forLong);
    ASSERT_TRUE(soon([&] { return podsOf("first", "Running").size() == pods; }));
    submit("second", shape + " --priority=low");
    ASSERT_TRUE(soon([&] { return listed("second")["message"].text().contains(resource); }));
    EXPECT_EQ(listed("second")["state"].text(), "QUEUED");
    EXPECT_TRUE(mentions(listed("second")["message"].text(), "quota"));

    submit("urgent", shape + " --priority=high" + forLong);
    ASSERT_TRUE(soon([&] { return podsOf("urgent", "Running").size() == pods; }));
    EXPECT_TRUE(podsOf("first", "Running").empty());
    EXPECT_EQ(listed("first")["state"].text(), "QUEUED");

    for (const char* name : {"first", "urgent"}) {
      EXPECT_EQ(run(fmt::format("workload delete --cluster=local --workload={}", name)).exitCode, 0);
    }
    const RunResult waited = run("workload list --cluster=local --wait-for-job-completion=second --timeout=120");
    EXPECT_EQ(waited.exitCode, 0) << waited.errors;
    EXPECT_EQ(podsOf("second", "Succeeded").size(), pods);
  }

  std::string poolOf(const Value& pod) {
    const Value node = client_->get(kube::resources::nodes().path("", pod["spec"]["nodeName"].text()));
    return std::string(node["metadata"]["labels"][launch::kNodePoolLabel].text());
  }

  StandInCloud cloud_;
  std::string folder_ = cloud_.home() + "/state/muster/clusters/local";
  kube::EventLoop loop_;
  std::optional<kube::Client> client_;
};

TEST_F(LocalCluster, RunsQueuesAndPreemptsMultisliceJobs) {
  ASSERT_NO_FATAL_FAILURE(create("--tpu-type v5litepod-16 --num-slices 2 --job-run-for=1s"));
  EXPECT_TRUE(mentions(shellLine(shellWords(run("cluster describe --cluster=local").output)),
                       "local-np-0 4x4 ct5lp-hightpu-4t 4 4 4 local-np-1 4x4 ct5lp-hightpu-4t 4 4 4 TPU nodes: 8"));
  ASSERT_NO_FATAL_FAILURE(
      expectQueueingAndPreemption("--tpu-type=v5litepod-16 --num-slices=2 -tgps 1", 8, "google.com/tpu"));
  std::map<std::string, std::set<std::string>> poolsOfSlice;
  for (const Value& pod : podsOf("second", "Succeeded")) {
    poolsOfSlice[std::string(pod["metadata"]["labels"]["jobset.sigs.k8s.io/job-index"].text())].insert(poolOf(pod));
  }
  EXPECT_EQ(poolsOfSlice["0"].size(), 1);
  EXPECT_EQ(poolsOfSlice["1"].size(), 1);
  EXPECT_NE(poolsOfSlice["0"], poolsOfSlice["1"]);

  EXPECT_TRUE(mentions(run("cluster create --local --tpu-type v5litepod-16").errors, "4 fake nodes"));
  EXPECT_EQ(run("cluster create --local --tpu-type v5litepod-16 --num-slices 3").exitCode, 0);
  EXPECT_TRUE(mentions(run("cluster describe --cluster=local").output, "TPU nodes: 12"));
  EXPECT_TRUE(mentions(run("cluster create --cluster=local --tpu-type=v5p-8 --spot").errors,
                       "a local cluster is called local"));
  EXPECT_TRUE(mentions(run("cluster list --local").output, "RUNNING"));
  EXPECT_EQ(run("cluster delete --cluster=local").exitCode, 1);
  EXPECT_EQ(run("cluster delete --cluster=local --force").exitCode, 0);
  EXPECT_FALSE(local::Cluster(folder_).exists());
}

TEST_F(LocalCluster, DoesTheSameOnFlexGpusFromZeroNodes) {
  ASSERT_NO_FATAL_FAILURE(create("--device-type l4-8 --num-nodes 2 --flex --job-run-for=1s"));
  EXPECT_TRUE(mentions(shellLine(shellWords(run("cluster describe --cluster=local").output)),
                       "local-np-0 - g2-standard-96 0 0 0 TPU nodes: 0 GPU nodes: 0"));
  ASSERT_NO_FATAL_FAILURE(expectQueueingAndPreemption("--device-type=l4-8 --num-nodes=2 -tgps 1", 2, "nvidia.com/gpu"));
  for (const Value& pod : podsOf("second", "Succeeded")) {
    EXPECT_TRUE(mentions(pod["spec"]["nodeName"].text(), "local-np-0"));
    EXPECT_FALSE(pod["metadata"]["annotations"]["autoscaling.x-k8s.io/consume-provisioning-request"].isNull());
  }
}

}  // namespace
}  // namespace muster::test
