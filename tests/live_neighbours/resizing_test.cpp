// Each kind that changes its size lives a whole life in a ClusterQueue, beside its real controller. Every pod with GPUs
// takes a node. Its queue has quota for two such pods, and can borrow two more. There are nodes for eight.
#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <regex>
#include <set>

#include "base/strings.h"
#include "kube/watch.h"
#include "live_neighbours/operators.h"
#include "manifest/json.h"
#include "manifest/yaml.h"
#include "support/queue_texts.h"

namespace muster::test {
namespace {

using manifest::Value;

struct ResizedKind {
  std::string name;
  // This is empty for Kubernetes' own controllers.
  std::string program;
  std::string type;
  // GPUPOD and CPUPOD stand for pod templates.
  std::string spec;
  // These two are JSON pointers. A kind without the second has no rollouts.
  std::string size;
  std::string podTemplate;
  int podsPerReplica = 1;

  friend std::ostream& operator<<(std::ostream& out, const ResizedKind& kind) { return out << kind.name; }
};

std::vector<ResizedKind> resizedKinds() {
  const std::string ray = R"(headGroupSpec: {rayStartParams: {}, template: CPUPOD}, workerGroupSpecs: [
    {groupName: gpus, replicas: 2, minReplicas: 1, maxReplicas: 9, rayStartParams: {}, template: GPUPOD}])";
  const std::string replicas = "replicas: 2, selector: {matchLabels: {of: job}}, template: GPUPOD";
  return {
      {"Deployment", "", "apiVersion: apps/v1, kind: Deployment",
       replicas + ", strategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}", "/spec/replicas", "/spec/template"},
      {"StatefulSet", "", "apiVersion: apps/v1, kind: StatefulSet", replicas, "/spec/replicas", "/spec/template"},
      {"Job", "", "apiVersion: batch/v1, kind: Job", "parallelism: 2, completions: 99, template: GPUPOD",
       "/spec/parallelism"},
      {"LeaderWorkerSet", "lws", "apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet",
       "replicas: 1, leaderWorkerTemplate: {size: 2, workerTemplate: GPUPOD}, rolloutStrategy: {type: RollingUpdate, "
       "rollingUpdateConfiguration: {maxSurge: 1, maxUnavailable: 0}}",
       "/spec/replicas", "/spec/leaderWorkerTemplate/workerTemplate", 2},
      {"RayCluster", "kuberay-operator", "apiVersion: ray.io/v1, kind: RayCluster", ray,
       "/spec/workerGroupSpecs/0/replicas"},
      {"RayJob", "kuberay-operator", "apiVersion: ray.io/v1, kind: RayJob",
       "entrypoint: train, submissionMode: HTTPMode, shutdownAfterJobFinishes: true, rayClusterSpec: {" + ray + "}",
       "/spec/workerGroupSpecs/0/replicas"},
      {"RayService", "kuberay-operator", "apiVersion: ray.io/v1, kind: RayService",
       "serveConfigV2: 'applications: [{name: app}]', rayClusterDeletionDelaySeconds: 1, rayClusterConfig: {" + ray +
           "}",
       "/spec/workerGroupSpecs/0/replicas", "/spec/rayClusterConfig/workerGroupSpecs/0/template"},
  };
}

std::string lendingQueueText(const std::string& name) {
  return kueueObjectText("ClusterQueue", name, R"(spec: {namespaceSelector: {}, cohortName: lab,
           preemption: {withinClusterQueue: LowerPriority, reclaimWithinCohort: Any},
           resourceGroups: [{coveredResources: [cpu, memory, nvidia.com/gpu], flavors: [{name: any, resources: [
             {name: cpu, nominalQuota: 100}, {name: memory, nominalQuota: 100Gi},
             {name: nvidia.com/gpu, nominalQuota: 16}]}]}]})") +
         kueueObjectText("LocalQueue", name, "spec: {clusterQueue: " + name + "}");
}

class Resizing : public testing::TestWithParam<ResizedKind> {
 protected:
  using Uids = std::set<std::string>;

  void SetUp() override {
    constexpr int kNodes = 8;
    const std::string& program = GetParam().program;
    if (program.empty()) {
      cluster_ = std::make_unique<LiveCluster>(local::ClusterOptions{.fleet = {.nodeCount = kNodes, .gpus = 8}});
    } else {
      if (const std::string why = prepareFor(program); !why.empty()) GTEST_SKIP() << why;
      cluster_ = std::make_unique<LiveCluster>(clusterFor(program, kNodes));
      operator_ = std::make_unique<RunningOperator>(*cluster_, program);
    }
    cluster_->apply(flavorAndClassesText() + lendingQueueText("team") + lendingQueueText("owner"));
    watch_ = std::make_unique<kube::Watch>(
        cluster_->client(), kube::WatchOptions{.resource = kube::resources::pods(), .labelSelector = "takes=gpus"},
        kube::WatchHandlers{.onChanged = [this](const Value& pod) { note(pod, isBound(pod)); },
                            .onDeleted = [this](const Value& pod) { note(pod, false); }});
  }

  void TearDown() override {
    if (!HasFailure() || cluster_ == nullptr) return;
    fmt::print(stderr, "{}\n{}\n", cluster_->kubectl({"get", "pods,workloads", "--output=wide"}).output,
               cluster_->kubectl({"get", "events"}).output);
  }

  void note(const Value& pod, bool holdsANode) {
    const std::string uid(pod["metadata"]["uid"].text());
    if (holdsANode && pod["metadata"]["deletionTimestamp"].isNull() && !ofDeletedJobs_.contains(uid)) {
      bound_.insert(uid);
    } else {
      bound_.erase(uid);
    }
    mostBound_ = std::max(mostBound_, bound_.size());
  }

  static std::string podTemplate(const std::string& of, int gpus, bool ofJob) {
    return fmt::format("{{metadata: {{labels: {{of: {}, takes: {}}}, annotations: {{{}}}}}, spec: {{{}}}}}", of,
                       gpus > 0 ? "gpus" : "cpus", ofJob ? "muster.dev/run-for: 1h" : "",
                       podSpecText(gpus, "main", ofJob ? "restartPolicy: Never" : ""));
  }

  static Value object() {
    const ResizedKind& kind = GetParam();
    const bool elastic = kind.podTemplate.empty();
    std::string spec = std::regex_replace(kind.spec, std::regex("GPUPOD"), podTemplate("job", 8, kind.name == "Job"));
    spec = std::regex_replace(spec, std::regex("CPUPOD"), podTemplate("job", 0, false));
    return manifest::parseYaml(
        fmt::format("{{{}, metadata: {{name: job, labels: {{kueue.x-k8s.io/queue-name: team}}, annotations: {{{}}}}}, "
                    "spec: {{{}}}}}",
                    kind.type, elastic ? "kueue.x-k8s.io/elastic-job: 'true'" : "", spec));
  }

  void submitJobOfTwo(const std::string& name, const std::string& queue, const std::string& labels = "") {
    cluster_->apply(fmt::format(
        "{{apiVersion: batch/v1, kind: Job, metadata: {{name: {}, labels: {{kueue.x-k8s.io/queue-name: {}, {}}}}}, "
        "spec: {{parallelism: 2, completions: 2, template: {}}}}}",
        name, queue, labels, podTemplate(name, 8, true)));
  }

  void change(const std::string& object, const std::string& pointer, const Value& value) {
    const Value patch = Value::array({Value::object({{"op", "add"}, {"path", pointer}, {"value", value}})});
    const RunResult result = cluster_->kubectl({"patch", object, "--type=json", "-p", manifest::toJson(patch)});
    EXPECT_EQ(result.exitCode, 0) << result.errors;
  }
  // Ray's autoscaler writes to the RayCluster, whoever made that.
  void scaleTo(int pods) {
    std::string scaled = GetParam().name + "/job";
    if (GetParam().name.starts_with("Ray"))
      scaled = trimmed(cluster_->kubectl({"get", "rayclusters", "--output=name"}).output);
    change(scaled, GetParam().size, pods / GetParam().podsPerReplica);
  }

  Uids running(const std::string& selector = "of=job") {
    Uids uids;
    for (const Value& pod : cluster_->pods("takes=gpus," + selector)) {
      if (isRunning(pod)) uids.emplace(pod["metadata"]["uid"].text());
    }
    return uids;
  }
  bool reaches(size_t pods, const std::string& selector = "of=job", Duration timeout = kMinute) {
    return cluster_->eventually([&] { return running(selector).size() == pods; }, timeout);
  }

  // Its quota is free at once, and the garbage collector tells its pods to stop a moment later.
  void remove(const std::string& kind, const std::string& name) {
    ofDeletedJobs_.merge(running("of=" + name));
    std::erase_if(bound_, [&](const std::string& uid) { return ofDeletedJobs_.contains(uid); });
    cluster_->kubectl({"delete", kind, name});
  }

  std::unique_ptr<LiveCluster> cluster_;
  std::unique_ptr<RunningOperator> operator_;
  std::unique_ptr<kube::Watch> watch_;
  Uids bound_;
  Uids ofDeletedJobs_;
  size_t mostBound_ = 0;
};

TEST_P(Resizing, ItScalesYieldsRollsOutAndLeavesWithinItsQuota) {
  // The operator may not listen yet.
  ASSERT_TRUE(cluster_->eventually(
      [&] { return cluster_->kubectl({"create", "--filename=-"}, manifest::toJson(object())).exitCode == 0; }));
  ASSERT_TRUE(reaches(2));
  const Uids first = running();

  scaleTo(6);
  ASSERT_TRUE(reaches(4));
  const Uids grown = running();
  EXPECT_TRUE(std::ranges::includes(grown, first)) << "growth restarted a pod";

  submitJobOfTwo("owner", "owner");
  ASSERT_TRUE(reaches(2, "of=owner"));
  EXPECT_EQ(running().size(), 2);
  EXPECT_TRUE(std::ranges::includes(grown, running())) << "the reclaim restarted a pod that it did not need";

  scaleTo(2);
  ASSERT_TRUE(cluster_->eventually(
      [&] { return cluster_->pods("of=job,takes=gpus").size() == 2 && running().size() == 2; }, kMinute));

  if (!GetParam().podTemplate.empty()) {
    // No quota is left for a new pod beside the old ones, and a RayService's new cluster cannot serve without them.
    if (operator_) operator_->setRayServing(false);
    change(GetParam().name + "/job", GetParam().podTemplate + "/metadata/labels/version", "2");
    ASSERT_TRUE(reaches(2, "version=2", 3 * kMinute));
    if (operator_) operator_->setRayServing(true);
    ASSERT_TRUE(cluster_->eventually(
        [&] { return cluster_->pods("of=job,takes=gpus").size() == 2 && running().size() == 2; }, kMinute));
  }

  submitJobOfTwo("urgent", "team", "kueue.x-k8s.io/priority-class: high");
  ASSERT_TRUE(reaches(2, "of=urgent"));
  EXPECT_EQ(running().size(), 0);
  remove("job", "urgent");
  ASSERT_TRUE(reaches(2));

  submitJobOfTwo("next", "team");
  remove(GetParam().name, "job");
  EXPECT_TRUE(reaches(2, "of=next"));
  EXPECT_TRUE(cluster_->eventually([&] { return cluster_->pods("of=job").empty(); }));
  EXPECT_EQ(mostBound_, 4);
}

INSTANTIATE_TEST_SUITE_P(Real, Resizing, testing::ValuesIn(resizedKinds()),
                         [](const auto& each) { return each.param.name; });

}  // namespace
}  // namespace muster::test
