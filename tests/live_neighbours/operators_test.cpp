// A job of each operator's kind starts whole, is preempted, starts again and ends. It needs both nodes of the cluster.
#include "live_neighbours/operators.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <regex>

#include "manifest/json.h"
#include "manifest/yaml.h"

namespace muster::test {
namespace {

using manifest::Value;

enum class QueueOf { None, Kueue, Kai, Volcano };

struct OperatedKind {
  std::string name;
  std::string program;
  // GPUPOD and CPUPOD stand for pod templates.
  std::string text;
  std::string container = "main";
  // With the one that takes no GPU, if it has one.
  int pods = 2;
  // What its status holds once it has succeeded. Without one it serves until it is deleted.
  std::string success;
  // Objects that must be there before it.
  std::string needs;
  std::vector<QueueOf> queues = {QueueOf::None, QueueOf::Kueue};
};

std::string leaderWorkerSet(std::string_view annotations, std::string_view policy) {
  return fmt::format(R"({{apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet,
    metadata: {{name: job, annotations: {{{}}}}},
    spec: {{replicas: 1, startupPolicy: {}, leaderWorkerTemplate: {{size: 2, workerTemplate: GPUPOD}}}}}})",
                     annotations, policy);
}

constexpr const char* kRayCluster = R"({headGroupSpec: {rayStartParams: {}, template: CPUPOD}, workerGroupSpecs: [
  {groupName: gpus, replicas: 2, minReplicas: 2, maxReplicas: 2, rayStartParams: {}, template: GPUPOD}]})";
constexpr const char* kSucceeded = R"("type":"Succeeded")";

const std::vector<OperatedKind>& operatedKinds() {
  static const std::vector<OperatedKind> kinds = {
      {.name = "LeaderWorkerSet",
       .program = "lws",
       .text = leaderWorkerSet("", "LeaderCreated"),
       .queues = {QueueOf::None, QueueOf::Kai, QueueOf::Kueue}},
      {.name = "LeaderWorkerSetLeaderFirst",
       .program = "lws",
       .text = leaderWorkerSet("", "LeaderReady"),
       .queues = {QueueOf::None, QueueOf::Kai}},
      {.name = "LeaderWorkerSetExclusive",
       .program = "lws",
       .text = leaderWorkerSet("leaderworkerset.sigs.k8s.io/exclusive-topology: muster.dev/rack", "LeaderCreated"),
       .queues = {QueueOf::None, QueueOf::Kai}},
      {.name = "RayCluster",
       .program = "kuberay-operator",
       .text =
           fmt::format("{{apiVersion: ray.io/v1, kind: RayCluster, metadata: {{name: job}}, spec: {}}}", kRayCluster),
       .pods = 3},
      {.name = "RayJob",
       .program = "kuberay-operator",
       .text = fmt::format(R"({{apiVersion: ray.io/v1, kind: RayJob, metadata: {{name: job}}, spec: {{entrypoint: train,
         shutdownAfterJobFinishes: true, rayClusterSpec: {}}}}})",
                           kRayCluster),
       .pods = 3,
       .success = R"("jobDeploymentStatus":"Complete")"},
      {.name = "MPIJob",
       .program = "mpi-operator",
       .text = R"({apiVersion: kubeflow.org/v2beta1, kind: MPIJob, metadata: {name: job}, spec: {
         runPolicy: {cleanPodPolicy: Running, backoffLimit: 0},
         mpiReplicaSpecs: {Launcher: {replicas: 1, template: CPUPOD}, Worker: {replicas: 2, template: GPUPOD}}}})",
       .pods = 3,
       .success = kSucceeded},
      {.name = "PyTorchJob",
       .program = "training-operator",
       .text = R"({apiVersion: kubeflow.org/v1, kind: PyTorchJob, metadata: {name: job}, spec: {pytorchReplicaSpecs: {
         Master: {replicas: 1, restartPolicy: Never, template: GPUPOD},
         Worker: {replicas: 1, restartPolicy: Never, template: GPUPOD}}}})",
       .container = "pytorch",
       .success = kSucceeded},
      {.name = "TFJob",
       .program = "training-operator",
       .text = R"({apiVersion: kubeflow.org/v1, kind: TFJob, metadata: {name: job}, spec: {tfReplicaSpecs: {
         Chief: {replicas: 1, restartPolicy: Never, template: CPUPOD},
         Worker: {replicas: 2, restartPolicy: Never, template: GPUPOD}}}})",
       .container = "tensorflow",
       .pods = 3,
       .success = kSucceeded},
      {.name = "TrainJob",
       .program = "trainer-controller-manager",
       .text = R"({apiVersion: trainer.kubeflow.org/v1alpha1, kind: TrainJob, metadata: {name: job},
         spec: {runtimeRef: {name: torch}, trainer: {numNodes: 2}}})",
       .container = "node",
       .success = R"("type":"Complete")",
       .needs = R"({apiVersion: trainer.kubeflow.org/v1alpha1, kind: ClusterTrainingRuntime, metadata: {name: torch},
         spec: {mlPolicy: {numNodes: 1, torch: {}}, template: {spec: {replicatedJobs: [{name: node, template: {
           metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}}, spec: {template: GPUPOD}}}]}}}})",
       .queues = {QueueOf::None, QueueOf::Kai, QueueOf::Kueue}},
      // This spells out what Volcano's webhook would add.
      {.name = "VolcanoJob",
       .program = "vc-controller-manager",
       .text = R"({apiVersion: batch.volcano.sh/v1alpha1, kind: Job, metadata: {name: job}, spec: {queue: default,
         schedulerName: volcano, minAvailable: 2, maxRetry: 3,
         tasks: [{name: worker, replicas: 2, minAvailable: 2, template: GPUPOD}]}})",
       .success = R"("phase":"Completed")",
       .queues = {QueueOf::None, QueueOf::Volcano}},
  };
  return kinds;
}

struct OperatorCase {
  OperatedKind kind;
  QueueOf queue;

  std::string name() const {
    constexpr std::array kNames = {"InNoQueue", "InKueuesQueue", "InKaisQueue", "InVolcanosQueue"};
    return kind.name + kNames.at(static_cast<size_t>(queue));
  }
  friend std::ostream& operator<<(std::ostream& out, const OperatorCase& each) { return out << each.name(); }
};

std::vector<OperatorCase> operatorCases() {
  std::vector<OperatorCase> cases;
  for (const OperatedKind& kind : operatedKinds()) {
    for (const QueueOf queue : kind.queues) cases.push_back({kind, queue});
  }
  return cases;
}

class Operators : public testing::TestWithParam<OperatorCase> {
 protected:
  void SetUp() override {
    const std::string& program = GetParam().kind.program;
    if (const std::string why = prepareFor(program); !why.empty()) GTEST_SKIP() << why;
    cluster_ = std::make_unique<LiveCluster>(clusterFor(program, 2));
    operator_ = std::make_unique<RunningOperator>(*cluster_, program);
    cluster_->apply("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: urgent}, value: 99}");
    cluster_->apply(queueText());
    cluster_->apply(withPods(GetParam().kind.needs));
  }

  void TearDown() override {
    if (!HasFailure() || cluster_ == nullptr) return;
    fmt::print(stderr, "{}\n{}\n{}\n", cluster_->kubectl({"get", "pods,workloads", "--output=wide"}).output,
               cluster_->kubectl({"get", "events"}).output, status());
  }

  static std::string queueText() {
    switch (GetParam().queue) {
      case QueueOf::None:
        return GetParam().kind.name != "VolcanoJob" ? "" : volcanoQueueText("default", "");
      case QueueOf::Kueue:
        return gpuQueueText(16);
      case QueueOf::Kai:
        return R"({apiVersion: scheduling.run.ai/v2, kind: Queue, metadata: {name: team}, spec: {resources: {
          gpu: {quota: 16, limit: 16}, cpu: {quota: -1, limit: -1}, memory: {quota: -1, limit: -1}}}})";
      case QueueOf::Volcano:
        return volcanoQueueText("team", "capability: {nvidia.com/gpu: 16}");
    }
    return "";
  }

  static std::string volcanoQueueText(std::string_view name, std::string_view members) {
    return fmt::format(
        "{{apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue, metadata: {{name: {}}}, "
        "spec: {{weight: 1, {}}}}}",
        name, members);
  }

  static void joinQueue(Value& metadata) {
    if (GetParam().queue == QueueOf::Kueue) metadata.at("labels").at("kueue.x-k8s.io/queue-name") = "team";
    if (GetParam().queue == QueueOf::Kai) metadata.at("labels").at("kai.scheduler/queue") = "team";
    if (GetParam().queue == QueueOf::Volcano)
      metadata.at("annotations").at("scheduling.volcano.sh/queue-name") = "team";
  }

  static std::string withPods(const std::string& text) {
    const OperatedKind& kind = GetParam().kind;
    const auto podTemplate = [&](int gpus) {
      return fmt::format("{{metadata: {{labels: {{of: job}}, annotations: {{muster.dev/run-for: 1h}}}}, spec: {{{}}}}}",
                         podSpecText(gpus, kind.container, kind.name == "VolcanoJob" ? "restartPolicy: Never" : ""));
    };
    return std::regex_replace(std::regex_replace(text, std::regex("GPUPOD"), podTemplate(8)), std::regex("CPUPOD"),
                              podTemplate(0));
  }

  static Value job() {
    Value object = manifest::parseYaml(withPods(GetParam().kind.text));
    if (GetParam().queue == QueueOf::Volcano) {
      object.at("spec").at("queue") = "team";
    } else {
      joinQueue(object.at("metadata"));
    }
    return object;
  }

  // It takes one node, in the queue of the job.
  static Value lonePod(std::string_view name, std::string_view members) {
    Value pod = manifest::parseYaml(fmt::format("{{apiVersion: v1, kind: Pod, metadata: {{name: {}}}, spec: {{{}}}}}",
                                                name, podSpecText(8, "main", members)));
    joinQueue(pod.at("metadata"));
    // Volcano's controller makes a PodGroup for a pod that names its scheduler.
    if (GetParam().kind.name == "VolcanoJob") pod.at("spec").at("schedulerName") = "volcano";
    return pod;
  }

  std::vector<Value> podsOfJob() { return cluster_->pods("of=job"); }
  bool runsWhole() { return std::ranges::count_if(podsOfJob(), isRunning) >= GetParam().kind.pods; }
  bool holdsANode() {
    return std::ranges::any_of(podsOfJob(), [](const Value& pod) {
      const auto phase = pod["status"]["phase"].text();
      return isBound(pod) && phase != "Succeeded" && phase != "Failed";
    });
  }
  bool runs(std::string_view pod) { return isRunning(cluster_->pod(pod)); }
  void removePod(const std::string& name) { cluster_->kubectl({"delete", "pod", name, "--wait=false"}); }
  std::string status() {
    return manifest::toJson(cluster_->client().find(cluster_->client().pathOf(job())).value_or(Value())["status"]);
  }

  // The operator may not listen yet.
  void submit() {
    ASSERT_TRUE(cluster_->eventually(
        [&] { return cluster_->kubectl({"create", "--filename=-"}, manifest::toJson(job())).exitCode == 0; }));
    ASSERT_TRUE(cluster_->eventually([&] { return !podsOfJob().empty() || status().size() > 4 || hasWorkload(); }));
  }

  bool hasWorkload() { return !cluster_->kubectl({"get", "workloads", "--output=name"}).output.empty(); }

  void finish() {
    if (GetParam().kind.success.empty()) {
      cluster_->client().remove(cluster_->client().pathOf(job()));
      return;
    }
    operator_->finishRayJob();
    const bool isRay = GetParam().kind.program == "kuberay-operator";
    // A launcher's end is the job's, and a submitter has its head's template only in part.
    const std::string ending = GetParam().kind.name == "MPIJob" || isRay ? "job-name" : "of=job";
    cluster_->kubectl({"annotate", "pods", "--selector", ending, "--overwrite", "muster.dev/run-for=0s"});
    ASSERT_TRUE(
        cluster_->eventually([&] { return status().find(GetParam().kind.success) != std::string::npos; }, kMinute));
  }

  std::unique_ptr<LiveCluster> cluster_;
  std::unique_ptr<RunningOperator> operator_;
};

TEST_P(Operators, AJobStartsWholeIsPreemptedStartsAgainAndEnds) {
  cluster_->client().create(lonePod("first", ""));
  ASSERT_TRUE(cluster_->eventually([&] { return runs("first"); }));
  ASSERT_NO_FATAL_FAILURE(submit());
  ASSERT_FALSE(cluster_->eventually([&] { return holdsANode(); }, 5 * kSecond)) << "it started in part";
  removePod("first");
  ASSERT_TRUE(cluster_->eventually([&] { return runsWhole(); }));

  cluster_->client().create(lonePod("urgent", "priorityClassName: urgent"));
  ASSERT_TRUE(cluster_->eventually([&] { return runs("urgent") && !holdsANode(); }, kMinute));
  ASSERT_FALSE(cluster_->eventually([&] { return holdsANode(); }, 5 * kSecond)) << "it started again in part";
  removePod("urgent");
  ASSERT_TRUE(cluster_->eventually([&] { return runsWhole(); }, kMinute));

  ASSERT_NO_FATAL_FAILURE(finish());
  // Its nodes and its quota are free again.
  for (const char* name : {"next-0", "next-1"}) cluster_->client().create(lonePod(name, ""));
  EXPECT_TRUE(cluster_->eventually([&] { return runs("next-0") && runs("next-1"); }));
}

INSTANTIATE_TEST_SUITE_P(Real, Operators, testing::ValuesIn(operatorCases()),
                         [](const auto& each) { return each.param.name(); });

}  // namespace
}  // namespace muster::test
