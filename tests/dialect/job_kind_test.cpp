#include <gtest/gtest.h>

#include <algorithm>
#include <string>
#include <vector>

#include "dialect/jobs/job.h"
#include "dialect/kueue/queued_job.h"
#include "dialect/kueue/ranks.h"
#include "dialect/kueue/workload.h"
#include "dialect/owners/owner.h"
#include "manifest/yaml.h"

namespace muster::dialect {
namespace {

const std::string kBareTemplate = "template: {spec: {containers: [{name: main}]}}";

std::vector<model::PodSet> podSetsOfWorkload(const manifest::Value& podSets) {
  manifest::Value workload;
  workload.at("spec").at("podSets") = podSets;
  return kueue::decodePodSets(workload, std::identity(), {}).podSets;
}

// This is the job as the engine gets it.
std::vector<model::PodSet> queuedPodSets(std::string_view group, std::string_view kind, const std::string& spec) {
  const auto job = kueue::suspendableJob(*findJobKind(group, kind), manifest::parseYaml("spec: {" + spec + "}"));
  model::Workload workload{.podSets = podSetsOfWorkload(job->podSets())};
  job->complete(workload);
  return workload.podSets;
}

int indexOfWorker(const std::vector<model::PodSet>& podSets, const std::string& labels,
                  const std::string& annotations = "") {
  const Pod pod = decodePod(manifest::parseYaml("{metadata: {labels: {kueue.x-k8s.io/podset: worker, " + labels +
                                                "}, annotations: {" + annotations + "}}, spec: {containers: [{}]}}"));
  return kueue::rankInWorkload(pod, podSets).index;
}

TEST(JobKinds, EachThatCanQueueSaysWhereItsPodsAreAndIsWatched) {
  for (const JobKind& kind : jobKinds()) {
    EXPECT_EQ(findJobKind(kind.group, kind.name), &kind);
    EXPECT_TRUE(!kind.canQueue() || (kind.watched && (!kind.podSets.empty() || kind.runsAsJobSet()))) << kind.name;
  }
}

TEST(JobKinds, AnEndIsCertainBeforeThePodsHaveLeft) {
  const JobKind& kind = *findJobKind("batch/v1", "Job");
  const manifest::Value job =
      manifest::parseYaml("status: {conditions: [{type: FailureTarget, status: 'True', reason: FailedIndexes}]}");
  EXPECT_FALSE(endOf(kind, job));
  const JobEnd end = certainEndOf(kind, job).value_or(JobEnd{.succeeded = true});
  EXPECT_FALSE(end.succeeded);
  EXPECT_EQ(end.reason, "FailedIndexes");
}

TEST(JobKinds, AStageComesAfterAllThatCompletedBeforeWhatItWaitsFor) {
  const auto job = [](const std::string& name, const std::string& dependsOn) {
    return "{name: " + name + ", dependsOn: [" + dependsOn + "], template: {spec: {" + kBareTemplate + "}}},";
  };
  const std::vector<model::PodSet> podSets =
      queuedPodSets("jobset.x-k8s.io", "JobSet",
                    "replicatedJobs: [" + job("a", "") + job("b", "{name: a, status: Complete}") +
                        job("c", "{name: b, status: Ready}") + job("d", "{name: c, status: Complete}") +
                        job("e", "{name: a, status: Ready}") + "]");
  std::vector<std::vector<int>> after(podSets.size());
  std::ranges::transform(podSets, after.begin(), &model::PodSet::after);
  EXPECT_EQ(after, (std::vector<std::vector<int>>{{}, {0}, {0}, {0, 2}, {}}));
}

TEST(Ranks, ALauncherThatIsAWorkerTakesTheFirstIndex) {
  const std::string roles =
      "mpiReplicaSpecs: {Launcher: {" + kBareTemplate + "}, Worker: {replicas: 4, " + kBareTemplate + "}}";
  const std::string third = "training.kubeflow.org/replica-index: '2'";
  EXPECT_EQ(indexOfWorker(queuedPodSets("kubeflow.org", "MPIJob", roles), third), 2);
  EXPECT_EQ(indexOfWorker(queuedPodSets("kubeflow.org", "MPIJob", "runLauncherAsWorker: true, " + roles), third), 1);
}

TEST(Ranks, FollowThePodSetsOwnLabelAndItsOffset) {
  const auto grouped = [](const std::string& label) {
    const std::string rest = kBareTemplate + ", topologyRequest: {podSetGroupName: g, podIndexLabel: " + label + "}}";
    return podSetsOfWorkload(
        manifest::parseYaml("sets: [{name: leader, " + rest + ", {name: worker, count: 4, " + rest + "]")["sets"]);
  };
  EXPECT_EQ(indexOfWorker(grouped("rank"), "rank: '3', batch.kubernetes.io/job-completion-index: '0'"), 2);
  EXPECT_EQ(indexOfWorker(grouped("rank"), "rank: '3'", "kueue.x-k8s.io/pod-index-offset: '3'"), 0);
  EXPECT_EQ(indexOfWorker(grouped("rank"), "other: '3'"), -1);
  // Kubeflow numbers each role from 0, whether or not they share a group.
  const std::string label(kReplicaIndexLabel);
  EXPECT_EQ(indexOfWorker(grouped(label), label + ": '3'"), 3);
}

}  // namespace
}  // namespace muster::dialect
