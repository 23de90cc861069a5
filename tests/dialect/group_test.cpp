#include <gtest/gtest.h>

#include <array>

#include "base/error.h"
#include "base/strings.h"
#include "dialect/jobs/job.h"
#include "dialect/kai/kai.h"
#include "dialect/kueue/queue_objects.h"
#include "dialect/owners/grouping.h"
#include "dialect/volcano/hyper_node.h"
#include "dialect/volcano/volcano.h"
#include "manifest/yaml.h"
#include "support/failures.h"

namespace muster::dialect {
namespace {

using manifest::parseYaml;

// Each subgroup as "parent/name:minPods", with "xN" where N children are enough.
std::string outline(const Shape& shape) {
  std::string text;
  for (const SubgroupSpec& subgroup : shape.subgroups) {
    if (subgroup.parent >= 0) text += fmt::format(" {}/{}", shape.subgroups[subgroup.parent].name, subgroup.name);
    text += fmt::format(":{}", subgroup.minPods);
    if (subgroup.minChildren != model::kAllChildren) text += fmt::format("x{}", subgroup.minChildren);
  }
  return text;
}

std::string kaiRefusal(const std::string& spec) {
  return test::messageOf<InputError>([&] { kai::decodePodGroup(parseYaml("spec: " + spec), 0); });
}

std::string shapeOf(std::string_view apiVersion, std::string_view kind, const std::string& yaml) {
  return outline(decodeOwner(parseYaml(yaml), apiVersion, kind, 0).shape);
}

TEST(KaiPodGroups, SubgroupsComeParentsFirstAndOverrideMinMember) {
  const GroupSpec group = kai::decodePodGroup(parseYaml(R"(
spec:
  minMember: 99
  subGroups:
  - {name: a, parent: ab, minMember: 1}
  - {name: ab, minSubGroup: 1}
  - {name: b, parent: ab, minMember: 2})"),
                                              0);
  EXPECT_EQ(outline(group.shape), ":0 /ab:0x1 ab/a:1 ab/b:2");
}

TEST(KaiPodGroups, BadTreesAreRefused) {
  EXPECT_EQ(kaiRefusal("{subGroups: [{name: a, parent: b}, {name: b, parent: a}]}"),
            "the subgroups form a cycle: a -> b -> a");
  EXPECT_TRUE(kaiRefusal("{subGroups: [{name: a, parent: z, minMember: 1}]}").contains("\"z\", which does not exist"));
  EXPECT_TRUE(kaiRefusal("{subGroups: [{name: a, minMember: 1}, {name: a, minMember: 1}]}").contains("two subgroups"));
  EXPECT_TRUE(kaiRefusal("{subGroups: [{name: a}]}").contains("needs minMember"));
  EXPECT_TRUE(kaiRefusal("{minMember: 1, minSubGroup: 1}").contains("both"));
  EXPECT_TRUE(kaiRefusal("{minMember: -1}").contains("minMember"));
  std::string deep = "{subGroups: [{name: s0}";
  for (int level = 1; level < 40; ++level) deep += fmt::format(", {{name: s{}, parent: s{}}}", level, level - 1);
  EXPECT_TRUE(kaiRefusal(deep + "]}").contains("32 deep"));
  EXPECT_EQ(kai::decodePodGroup(parseYaml("spec: {minMembers: 2}"), 0).obstacle, "spec.minMembers is not supported");
}

TEST(KaiPodGroups, TimersAreDurationsAndANegativeGraceNeverEnds) {
  const auto decode = [](const std::string& spec) { return kai::decodePodGroup(parseYaml("spec: " + spec), 0); };
  EXPECT_EQ(decode("{preemptionDelay: 2m}").preemptionDelay, 2 * kMinute);
  EXPECT_EQ(decode("{stalenessGracePeriod: 5s}").stalenessGrace, 5 * kSecond);
  EXPECT_EQ(decode("{stalenessGracePeriod: -1s}").stalenessGrace, kNever);
}

TEST(UnknownFields, AreNamedAtAnyDepth) {
  const auto spec = [](const std::string& text) { return parseYaml("spec: " + text); };
  EXPECT_EQ(kueue::decodeClusterQueue(spec("{preemption: {withinQueue: Never}}")).unsupported,
            "spec.preemption.withinQueue is not supported");
  EXPECT_EQ(kai::decodePodGroup(spec("{subGroups: [{name: a, minMember: 1, topologyConstraint: {required: rack}}]}"), 0)
                .obstacle,
            "spec.subGroups[0].topologyConstraint.required is not supported");
  EXPECT_EQ(kai::decodeQueue(spec("{resources: {gpu: {qouta: 8}}}"), 0).problem,
            "spec.resources.gpu.qouta is not supported");
  EXPECT_EQ(volcano::decodePodGroup(spec("{networkTopology: {highestTier: 2}}"), 0).obstacle,
            "spec.networkTopology.highestTier is not supported");
  EXPECT_EQ(volcano::decodeQueue(spec("{guarantee: {cpu: 2}}"), 0).problem, "spec.guarantee.cpu is not supported");
  EXPECT_EQ(volcano::decodeQueue(spec("{guarantee: {resource: {example.com/any: 2}}, later: null}"), 0).problem, "");
  EXPECT_EQ(test::messageOf<InputError>(
                [&] { volcano::HyperNodeTree().set(spec("{tier: 1, members: [{selector: {name: a}}]}")); }),
            "spec.members[0].selector.name is not supported");
}

TEST(VolcanoPodGroups, RoleMinimumsCountUnlessTheyExceedMinMember) {
  const auto shape = [](const std::string& spec) {
    return outline(volcano::decodePodGroup(parseYaml("spec: " + spec), 0).shape);
  };
  EXPECT_EQ(shape("{minMember: 5, minTaskMember: {ps: 1, worker: 3}}"), ":5 /ps:1 /worker:3 /(other):0");
  EXPECT_EQ(shape("{minMember: 3, minTaskMember: {ps: 1, worker: 3}}"), ":3");
}

TEST(Workloads, OnlyAnIndexedJobThatRunsAtOnceIsOneGang) {
  EXPECT_EQ(shapeOf("batch/v1", "Job", "spec: {completionMode: Indexed, parallelism: 4, completions: 4}"), ":4");
  EXPECT_EQ(shapeOf("batch/v1", "Job", "spec: {completionMode: Indexed, parallelism: 4, completions: 8}"), ":1");
  EXPECT_EQ(shapeOf("batch/v1", "Job", "spec: {parallelism: 4, completions: 4}"), ":1");
  EXPECT_EQ(shapeOf("batch/v1", "Job", "metadata: {annotations: {kai.scheduler/batch-min-member: '3'}}"), ":3");
}

TEST(Workloads, AJobSetNeedsTheJobsThatRunTogether) {
  const std::string jobs = R"(
  replicatedJobs:
  - {name: a, replicas: 2, template: {spec: {parallelism: 3}}}
  - {name: b, template: {spec: {parallelism: 5, completions: 2}}})";
  const std::string leaves = " /a:0 a/a-replica-0:3 a/a-replica-1:3 /b:0 b/b-replica-0:2";
  const auto shape = [](const std::string& yaml) { return shapeOf("jobset.x-k8s.io/v1alpha2", "JobSet", yaml); };
  EXPECT_EQ(shape("spec:" + jobs), ":0x2" + leaves);
  EXPECT_EQ(shape("spec:\n  startupPolicy: {startupPolicyOrder: InOrder}" + jobs), ":0x2" + leaves);
  const auto after = [&](const std::string& status) {
    return shape("spec: {replicatedJobs: [{name: a}, {name: b, dependsOn: [{name: a, status: " + status + "}]}]}");
  };
  EXPECT_EQ(after("Complete"), ":0x1 /a:0 a/a-replica-0:1 /b-stage:0 b-stage/b:0 b/b-replica-0:1");
  EXPECT_EQ(after("Ready"), ":0x2 /a:0 a/a-replica-0:1 /b:0 b/b-replica-0:1");
  EXPECT_THROW(shape("spec: {replicatedJobs: [{name: a, replicas: 2000000000}]}"), InputError);
}

TEST(Workloads, TrainingOperatorsHaveALeafForEachRole) {
  const std::string roles = "pytorchReplicaSpecs: {Worker: {replicas: 5}, Master: {}}";
  EXPECT_EQ(shapeOf("kubeflow.org/v1", "PyTorchJob", "spec: {" + roles + "}"), ":0 /master:1 /worker:5");
  EXPECT_EQ(shapeOf("kubeflow.org/v1", "PyTorchJob", "spec: {elasticPolicy: {minReplicas: 3}, " + roles + "}"),
            ":0 /master:1 /worker:2");
  EXPECT_EQ(shapeOf("kubeflow.org/v1", "PyTorchJob",
                    "metadata: {annotations: {kai.scheduler/segment-size: '3'}}\nspec: {" + roles + "}"),
            ":0 /master:1 /worker:5 worker/worker-0:3 worker/worker-1:2");
  EXPECT_EQ(shapeOf("kubeflow.org/v2beta1", "MPIJob",
                    "spec: {launcherCreationPolicy: WaitForWorkersReady, mpiReplicaSpecs: {Launcher: {}, Worker: "
                    "{replicas: 2}}}"),
            ":0 /launcher:0 /worker:2");
  EXPECT_EQ(shapeOf("ray.io/v1", "RayCluster",
                    "spec: {workerGroupSpecs: [{groupName: g, replicas: 4, minReplicas: 2, numOfHosts: 3}]}"),
            ":0 /headgroup:1 /g:6");
  EXPECT_EQ(shapeOf("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet",
                    "spec: {startupPolicy: LeaderReady, leaderWorkerTemplate: {size: 4}}"),
            ":0 /leader:1 /workers:3");
}

TEST(Workloads, TheOtherOperatorsKindsAreGangsAndPodSets) {
  const std::string ray = "{headGroupSpec: {template: {}}, workerGroupSpecs: [{groupName: g, replicas: 2}]}";
  for (const auto& [apiVersion, kind, spec, gang, podSets] : std::vector<std::array<std::string, 5>>{
           {"kubeflow.org/v1", "TFJob", "tfReplicaSpecs: {PS: {}, Worker: {replicas: 2}}", ":0 /ps:1 /worker:2",
            "ps:1 worker:2"},
           {"kubeflow.org/v1", "JAXJob", "jaxReplicaSpecs: {Worker: {replicas: 2}}", ":0 /worker:2", "worker:2"},
           {"kubeflow.org/v1", "XGBoostJob", "xgbReplicaSpecs: {Master: {}, Worker: {}}", ":0 /master:1 /worker:1",
            "master:1 worker:1"},
           {"kubeflow.org/v2beta1", "MPIJob", "mpiReplicaSpecs: {Launcher: {}, Worker: {}}", ":0 /launcher:1 /worker:1",
            "launcher:1 worker:1"},
           {"ray.io/v1", "RayJob", "rayClusterSpec: " + ray, ":0 /headgroup:1 /g:2", "head:1 g:2"}}) {
    const std::string yaml = "spec: {" + spec + "}";
    EXPECT_EQ(shapeOf(apiVersion, kind, yaml), gang);
    const manifest::Value job = parseYaml(yaml);
    EXPECT_EQ(joined(dialect::podSetsOf(*dialect::findQueueableKind(apiVersion, kind), job), " ",
                     [](const dialect::JobPodSet& it) { return fmt::format("{}:{}", it.name, it.count); }),
              podSets);
  }
  EXPECT_EQ(shapeOf("ray.io/v1", "RayService", "spec: {rayClusterConfig: " + ray + "}"), ":0 /headgroup:1 /g:2");
}

TEST(Queues, KaiCountsMegabytesAndTakesAnAbsentLimitAsZero) {
  const QueueSpec spec = kai::decodeQueue(
      parseYaml(
          "metadata: {name: q}\nspec: {resources: {gpu: {quota: -1, limit: 2.5}, memory: {quota: 3, limit: -1}}}"),
      0);
  EXPECT_EQ(spec.problem, "");
  EXPECT_EQ(spec.queue.allowances, (std::vector<model::Allowance>{{model::kGpu, model::kUnlimited, 2.5, 0},
                                                                  {model::kCpu, 0, 0, 0},
                                                                  {model::kMemory, 3e6, model::kUnlimited, 0}}));
  EXPECT_TRUE(kai::decodeQueue(parseYaml("spec: {resources: {gpu: {quota: -2}}}"), 0).problem.contains("gpu.quota"));
}

TEST(Queues, VolcanosGuaranteeIsDeservedOrElseItsShare) {
  const auto decode = [](const std::string& spec) {
    return volcano::decodeQueue(parseYaml("metadata: {name: q}\nspec: " + spec), 0);
  };
  const model::Queue weighted = decode("{weight: 3, parent: root, capability: {cpu: 2}}").queue;
  EXPECT_TRUE(weighted.shareIsGuaranteed && weighted.parent.empty());
  EXPECT_EQ(weighted.allowances, (std::vector<model::Allowance>{{model::kCpu, 0, 2000, 3}}));
  const model::Queue stated =
      decode("{deserved: {nvidia.com/gpu: 4}, guarantee: {resource: {nvidia.com/gpu: 1}}}").queue;
  EXPECT_FALSE(stated.shareIsGuaranteed);
  EXPECT_EQ(stated.allowances, (std::vector<model::Allowance>{{model::kGpu, 4, model::kUnlimited, 1, 1}}));
  EXPECT_EQ(decode("{deserved: {cpu: '-1'}}").problem, "spec.deserved.cpu is negative");
}

TEST(HyperNodes, BecomeOneLabelForEachTier) {
  volcano::HyperNodeTree tree;
  for (const char* yaml :
       {"{metadata: {name: s0}, spec: {tier: 1, members: [{type: Node, selector: {regexMatch: {pattern: '^a'}}}]}}",
        "{metadata: {name: s1}, spec: {tier: 1, members: [{type: Node, selector: {exactMatch: {name: b1}}}]}}",
        "{metadata: {name: top}, spec: {tier: 3, tierName: spine, members: [{type: HyperNode, selector: {exactMatch: "
        "{name: s0}}}]}}"}) {
    EXPECT_TRUE(tree.set(parseYaml(yaml)));
    EXPECT_FALSE(tree.set(parseYaml(yaml)));
  }
  tree.index();
  const auto domains = [&](const char* name) {
    model::Node node{.name = name};
    tree.addLabels(node);
    std::string text;
    for (const model::Label& label : node.labels) text += label.value.str() + " ";
    return text;
  };
  EXPECT_EQ(domains("a7"), "s0 top ");
  EXPECT_EQ(domains("b1"), "s1 s1 ");
  EXPECT_EQ(domains("c1"), "");
  EXPECT_EQ(tree.constraint("spine").required, 0);
  EXPECT_EQ(tree.constraint("2").required, 1);
  EXPECT_THROW(tree.constraint("0"), InputError);
}

}  // namespace
}  // namespace muster::dialect
