#include "dialect/owners/shapes.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "dialect/core/fields.h"
#include "dialect/jobs/job.h"
#include "dialect/jobset/children.h"
#include "dialect/jobset/job_set.h"
#include "dialect/kueue/topology_request.h"
#include "dialect/native/pod_group.h"

namespace muster::dialect {
namespace {

using manifest::Value;

std::optional<int> annotatedCount(const Value& object, std::string_view key) {
  const Value& annotation = object["metadata"]["annotations"][key];
  if (annotation.isNull()) return std::nullopt;
  const auto count = parseInteger(annotation.text());
  if (!count || *count < 0) {
    refuseAt(annotation.line(), "annotation {} must be a whole number, not \"{:.60}\"", key, annotation.text());
  }
  return count;
}

int clampedCount(int64_t count) {
  return static_cast<int>(std::clamp<int64_t>(count, 0, std::numeric_limits<int>::max()));
}

TopologyRequest templateTopology(const Value& podTemplate, const Owner& owner) {
  return annotatedTopology(decodeSchedulingAnnotations(podTemplate["metadata"]["annotations"]),
                           valueOf(owner.annotations, kTopologyAnnotation));
}

void readJob(const Value& job, Owner& owner) {
  const Value& spec = job["spec"];
  const bool isGang =
      spec["completionMode"].text() == "Indexed" && spec["parallelism"].integer(1) == spec["completions"].integer(1);
  owner.shape.subgroups[0].minPods = annotatedCount(job, kBatchMinimum).value_or(isGang ? jobWidth(spec) : 1);
  // Where the cluster knows this field, its Job controller makes a PodGroup of it, which then decides.
  if (spec["scheduling"].isNull()) return;
  const native::GroupPolicy policy = native::decodePolicy(spec["scheduling"], "minCount", std::max(jobWidth(spec), 1));
  owner.shape.subgroups[0].minPods = policy.minimum.value_or(owner.shape.subgroups[0].minPods);
  native::applyPolicy(policy, owner.shape.subgroups[0]);
  owner.obstacle = policy.obstacle;
}

std::string leafOfJobSet(const Shape& /*shape*/, const Pod& pod) {
  return fmt::format("{}-replica-{}", labelOf(pod, kReplicatedJobLabel), labelOf(pod, kJobIndexLabel));
}

// Replicated jobs that are made at the same moment, once the same others have completed, are one gang beneath the root.
// This returns the subgroup that the job belongs under.
int stageOf(const Value& job, const JobPodSet& podSet, std::map<std::vector<int>, int>& stages, Shape& shape) {
  const auto waitsForReady = [](const Value& dependency) { return dependency["status"].text() == "Ready"; };
  if (podSet.after.empty() || std::ranges::any_of(job["dependsOn"].items(), waitsForReady)) return 0;
  if (!stages.contains(podSet.after)) stages[podSet.after] = shape.add({.name = podSet.name + "-stage", .parent = 0});
  return stages[podSet.after];
}

// The node label of which each of these Jobs gets a domain to itself.
std::string_view exclusiveLabelOf(const Value& jobSet, const Value& jobTemplate) {
  const auto setting = [&](std::string_view key) {
    return jobTemplate["metadata"]["annotations"][key].text(jobSet["metadata"]["annotations"][key].text());
  };
  return setting(jobset::kNodeSelectorAnnotation).empty() ? setting(jobset::kExclusiveAnnotation) : "";
}

// The job's controller adds the labels.
model::Template templateFrom(const Value& podTemplate, const Value& job, model::Labels labels) {
  const std::string_view stated = job["metadata"]["namespace"].text();
  const std::string_view space = stated.empty() ? "default" : stated;
  const Pod pod = decodePod(podTemplate, space);
  if (pod.labels) labels.insert(labels.begin(), pod.labels->begin(), pod.labels->end());
  return {.namespaceName = space,
          .labels = std::make_shared<const model::Labels>(std::move(labels)),
          .needs = pod.spec->needs,
          .timeLimit = pod.spec->timeLimit};
}

model::Template membersOf(const Value& jobSet, const Value& job) {
  const Value& jobSpec = job["template"]["spec"];
  model::Template members =
      templateFrom(jobSpec["template"], jobSet,
                   {{jobset::kNameLabel, jobSet["metadata"]["name"].text()},
                    {kReplicatedJobLabel, job["name"].text()},
                    {model::kExclusionClassLabel, jobset::exclusionClassOf(jobSpec["template"])}});
  members.count = jobWidth(jobSpec);
  members.timeLimit = decodeSeconds(jobSpec["activeDeadlineSeconds"], "activeDeadlineSeconds", members.timeLimit);
  return members;
}

void readJobSet(const Value& jobSet, Owner& owner) {
  const Value& spec = jobSet["spec"];
  Shape& shape = owner.shape;
  const std::vector<JobPodSet> podSets = podSetsOf(*owner.kind, jobSet);
  std::map<std::vector<int>, int> stages;
  const std::optional<int> statedJobs = annotatedCount(jobSet, kBatchMinimum);
  // JobSet's webhook refuses an exclusive Job's other pods until the first is bound.
  const auto comesLate = [&](const Value& job) {
    return !job["dependsOn"].items().empty() || !exclusiveLabelOf(jobSet, job["template"]).empty();
  };
  const bool planned = spec["startupPolicy"]["startupPolicyOrder"].text() == "InOrder" ||
                       std::ranges::any_of(spec["replicatedJobs"].items(), comesLate);
  int jobs = 0;
  for (size_t at = 0; at < podSets.size(); ++at) {
    const Value& job = spec["replicatedJobs"].items()[at];
    const bool inFirstStage = podSets[at].after.empty();
    const int replicas = decodeCount(job["replicas"], "replicas", 1);
    const Value& jobTemplate = job["template"];
    const int minimum = annotatedCount(jobTemplate, kBatchMinimum).value_or(jobWidth(jobTemplate["spec"]));
    if (replicas == 0 || jobWidth(jobTemplate["spec"]) == 0) continue;
    const std::string name(job["name"].text());
    jobs += static_cast<int>(inFirstStage);
    std::optional<model::Template> members;
    if (planned && inFirstStage) {
      members = membersOf(jobSet, job);
      members->count = std::min(members->count, minimum);
    }
    // Kueue's level binds all replicas together, KAI's each replica.
    const TopologyRequest ofPods = templateTopology(jobTemplate["spec"]["template"], owner);
    TopologyRequest ofReplica = templateTopology(jobTemplate, owner);
    if (ofReplica.dialect != Dialect::Kai) ofReplica = ofPods.dialect == Dialect::Kai ? ofPods : TopologyRequest();
    const Symbol exclusiveLabel = exclusiveLabelOf(jobSet, jobTemplate);
    const int stage = statedJobs ? 0 : stageOf(job, podSets[at], stages, shape);
    const int parent = shape.add(
        {.name = name, .parent = stage, .topology = ofPods.dialect == Dialect::Kueue ? ofPods : TopologyRequest()});
    for (int replica = 0; replica < replicas; ++replica) {
      SubgroupSpec leaf{fmt::format("{}-replica-{}", name, replica), parent, minimum};
      if (!exclusiveLabel.empty() && ofReplica.dialect != Dialect::Core) {
        leaf.parent = shape.add({.name = leaf.name + "-domain", .parent = parent, .topology = ofReplica});
      } else {
        leaf.topology = ofReplica;
      }
      leaf.exclusiveLabel = exclusiveLabel;
      const int index = shape.add(std::move(leaf));
      if (!members) continue;
      shape.templates.emplace_back(*members).subgroup = index;
      shape.podTemplates.push_back(jobTemplate["spec"]["template"]);
    }
  }
  shape.subgroups[0] = {.minChildren =
                            std::min(static_cast<int>(std::ranges::count(shape.subgroups, 0, &SubgroupSpec::parent)),
                                     statedJobs.value_or(jobs))};
  shape.leafOf = leafOfJobSet;
}

// One leaf for the workers, or one for each segment of them.
void addWorkers(const std::string& name, int replicas, int minimum, const Value& podTemplate, Owner& owner,
                int parent = 0) {
  Shape& shape = owner.shape;
  const int workers =
      shape.add({.name = name, .parent = parent, .minPods = minimum, .topology = templateTopology(podTemplate, owner)});
  const Value& annotations = podTemplate["metadata"]["annotations"];
  const auto setting = [&](std::string_view key) { return annotations[key].text(valueOf(owner.annotations, key)); };
  const std::string_view size = setting(kSegmentSize);
  if (size.empty()) return;
  shape.segmentSize = parseInteger(size).value_or(0);
  if (shape.segmentSize < 1) refuseAt(annotations.line(), "annotation kai.scheduler/segment-size must be at least 1");
  TopologyRequest topology{Dialect::Kai, setting(kTopologyAnnotation),
                           setting("kai.scheduler/segment-topology-required-placement"),
                           setting("kai.scheduler/segment-topology-preferred-placement")};
  if (topology.required.empty() && topology.preferred.empty()) topology = {};
  for (int64_t first = 0; first < replicas; first += shape.segmentSize) {
    shape.add({.name = fmt::format("{}-{}", name, first / shape.segmentSize),
               .parent = workers,
               .minPods = std::min(clampedCount(minimum - first), shape.segmentSize),
               .topology = topology});
  }
}

std::string workerLeaf(const Shape& shape, std::string_view name, int index) {
  if (shape.segmentSize == 0) return std::string(name);
  return fmt::format("{}-{}", name, (int64_t{index} - shape.firstWorkerIndex) / shape.segmentSize);
}

std::string leafOfKubeflow(const Shape& shape, const Pod& pod) {
  std::string role = lowerCase(roleOf(pod));
  if (role != "worker") return role;
  return workerLeaf(shape, role, parseInteger(labelOf(pod, kReplicaIndexLabel)).value_or(0));
}

// Every role but the workers is needed in full; the workers make up the rest of the minimum.
void readKubeflow(const Value& job, Owner& owner) {
  const Value& spec = job["spec"];
  const auto roles =
      std::ranges::find_if(spec.members(), [](const auto& it) { return it.key.ends_with("ReplicaSpecs"); });
  if (roles == spec.members().end()) return;
  const int stated = decodeCount(spec["runPolicy"]["schedulingPolicy"]["minAvailable"], "minAvailable",
                                 decodeCount(spec["elasticPolicy"]["minReplicas"], "minReplicas", -1));
  int left = stated < 0 ? std::numeric_limits<int>::max() : stated;
  const Value* workers = nullptr;
  owner.shape.subgroups[0] = {};
  for (const auto& [name, role] : roles->value.members()) {
    if (lowerCase(name) == "worker") {
      workers = &role;
      continue;
    }
    const int minimum = std::min(left, decodeCount(role["replicas"], "replicas", 1));
    left -= minimum;
    const bool comesLater = name == "Launcher" && spec["launcherCreationPolicy"].text() == "WaitForWorkersReady";
    owner.shape.add({.name = lowerCase(name),
                     .parent = 0,
                     .minPods = comesLater ? 0 : minimum,
                     .topology = templateTopology(role["template"], owner)});
  }
  if (workers != nullptr) {
    const int replicas = decodeCount((*workers)["replicas"], "replicas", 1);
    addWorkers("worker", replicas, std::min(left, replicas), (*workers)["template"], owner);
  }
  owner.shape.leafOf = leafOfKubeflow;
}

std::string leafOfRay(const Shape& /*shape*/, const Pod& pod) {
  return std::string(labelOf(pod, "ray.io/node-type") == "head" ? "headgroup" : labelOf(pod, "ray.io/group"));
}

void readRay(const Value& job, Owner& owner) {
  const Value& head = valueAt(job, owner.kind->podSets[0].at);
  const Value& workerGroups = valueAt(job, owner.kind->podSets[1].at);
  Shape& shape = owner.shape;
  shape.subgroups[0] = {};
  shape.add({.name = "headgroup", .parent = 0, .minPods = 1, .topology = templateTopology(head["template"], owner)});
  for (const Value& group : workerGroups.items()) {
    const int least = decodeCount(group["minReplicas"], "minReplicas", 0);
    const int64_t replicas = least > 0 ? least : decodeCount(group["replicas"], "replicas", 0);
    const int minimum = clampedCount(replicas * decodeCount(group["numOfHosts"], "numOfHosts", 1));
    shape.add({.name = std::string(group["groupName"].text()),
               .parent = 0,
               .minPods = group["suspend"].boolean() ? 0 : minimum,
               .topology = templateTopology(group["template"], owner)});
  }
  shape.leafOf = leafOfRay;
}

std::string leafOfLeaderWorkerSet(const Shape& shape, const Pod& pod) {
  const int index = parseInteger(labelOf(pod, kWorkerIndexLabel)).value_or(0);
  return index == 0 ? "leader" : workerLeaf(shape, "workers", index);
}

void readLeaderWorkerSet(const Value& set, Owner& owner) {
  const Value& templates = set["spec"]["leaderWorkerTemplate"];
  const Value& worker = templates["workerTemplate"];
  const Value& leader = templates["leaderTemplate"].isNull() ? worker : templates["leaderTemplate"];
  const int workers = decodeCount(templates["size"], "size", 1) - 1;
  const Symbol exclusiveLabel = set["metadata"]["annotations"][kExclusiveGroupAnnotation].text();
  Shape& shape = owner.shape;
  shape.subgroups[0] = {};
  shape.leafOf = leafOfLeaderWorkerSet;
  const int group =
      exclusiveLabel.empty() ? 0 : shape.add({.name = "group", .parent = 0, .exclusiveLabel = exclusiveLabel});
  shape.add({.name = "leader", .parent = group, .minPods = 1, .topology = templateTopology(leader, owner)});
  if (workers <= 0) return;
  const int first = static_cast<int>(shape.subgroups.size());
  addWorkers("workers", workers, workers, worker, owner, group);
  // In these two cases the workers are made only once the leader has a node, or is ready.
  if (exclusiveLabel.empty() && set["spec"]["startupPolicy"].text() != "LeaderReady") return;
  model::Template members = templateFrom(worker, set, {{owner.kind->nameLabels[0], owner.self.name}});
  members.neverEnds = true;
  for (int leaf = first + (shape.segmentSize > 0 ? 1 : 0); leaf < std::ssize(shape.subgroups); ++leaf) {
    members.subgroup = leaf;
    members.count = shape.subgroups[leaf].minPods;
    shape.templates.push_back(members);
    shape.podTemplates.push_back(worker);
  }
}

}  // namespace

TopologyRequest annotatedTopology(const model::Labels& annotations, std::string_view topology) {
  const std::string_view required = valueOf(annotations, kRequiredPlacement);
  const std::string_view preferred = valueOf(annotations, "kai.scheduler/topology-preferred-placement");
  if (required.empty() && preferred.empty()) return kueue::topologyRequest(annotations);
  const std::string_view named = valueOf(annotations, kTopologyAnnotation);
  return {Dialect::Kai, named.empty() ? topology : named, required, preferred};
}

void decodeShapeOf(const Value& object, Owner& owner) {
  owner.shape.firstWorkerIndex = firstWorkerIndex(*owner.kind, object);
  switch (owner.kind->grouping) {
    case Grouping::Job:
      return readJob(object, owner);
    case Grouping::JobSet:
      return readJobSet(object, owner);
    case Grouping::Roles:
      return readKubeflow(object, owner);
    case Grouping::RayCluster:
    case Grouping::RayParent:
      return readRay(object, owner);
    case Grouping::LeaderAndWorkers:
      return readLeaderWorkerSet(object, owner);
    case Grouping::Unstated:
    case Grouping::Periodic:
    case Grouping::EachPodAlone:
      return;
  }
}

}  // namespace muster::dialect
