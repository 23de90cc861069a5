#include "dialect/owners/grouping.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "dialect/core/fields.h"
#include "dialect/kai/kai.h"
#include "dialect/owners/shapes.h"
#include "dialect/volcano/volcano.h"

namespace muster::dialect {
namespace {

constexpr std::string_view kQueueLabel = "kai.scheduler/queue";
constexpr std::string_view kVolcanoMinimum = "scheduling.volcano.sh/group-min-member";

// Looks at the top owner first, and at the pod last.
class Inherited {
 public:
  Inherited(const Pod& pod, OwnerChain owners) : pod_(pod), owners_(owners) {}

  std::string_view label(std::string_view key) const {
    const std::string_view value = ofOwners(&Owner::labels, key);
    return value.empty() ? labelOf(pod_, key) : value;
  }
  std::string_view annotation(std::string_view key) const {
    const std::string_view value = ofOwners(&Owner::annotations, key);
    return value.empty() ? annotationOf(pod_, key) : value;
  }

 private:
  std::string_view ofOwners(model::Labels Owner::* field, std::string_view key) const {
    for (const Owner* owner : owners_ | std::views::reverse) {
      if (const std::string_view value = valueOf(owner->*field, key); !value.empty()) return value;
    }
    return {};
  }

  const Pod& pod_;
  OwnerChain owners_;
};

// The highest owner whose kind says how its pods belong together, else the top one.
const Owner* shapingOwner(OwnerChain owners) {
  const Owner* shaping = nullptr;
  for (const Owner* owner : owners) {
    // A RayService runs two clusters during an upgrade.
    if (owner->workload == Workload::RayCluster) return owner;
    if (owner->workload != Workload::Other && owner->workload != Workload::CronJob) shaping = owner;
  }
  return shaping != nullptr || owners.empty() ? shaping : owners.back();
}

QueueName inheritedQueue(const Inherited& inherited) {
  if (const auto name = inherited.label(kQueueLabel); !name.empty()) return kai::queueNamed(name);
  if (const auto name = inherited.annotation(volcano::kQueueAnnotation); !name.empty())
    return volcano::queueNamed(name);
  // KAI falls back on this label, which has many other uses.
  const std::string_view project = inherited.label("project");
  if (project.empty()) return {};
  const std::string_view pool = inherited.label(kai::kNodePoolLabel);
  return {Dialect::Kai, pool.empty() ? std::string(project) : fmt::format("{}-{}", project, pool), true};
}

std::string_view defaultKaiClass(OwnerChain owners) {
  for (const Owner* owner : owners) {
    if (owner->workload == Workload::Deployment) return "inference";
    if (owner->self.kind.view() == "Notebook") return "build";
  }
  return "train";
}

TopologyRequest inheritedTopology(const Pod& pod, OwnerChain owners, const Inherited& inherited, bool oneLeaf) {
  const std::string_view topology = inherited.annotation("kai.scheduler/topology");
  for (const Owner* owner : owners | std::views::reverse) {
    TopologyRequest request = annotatedTopology(owner->annotations, topology);
    if (request.dialect == Dialect::Kai) return request;
  }
  const std::string_view mode = inherited.annotation("volcano.sh/network-topology-mode");
  const std::string_view tier = inherited.annotation("volcano.sh/network-topology-highest-tier");
  if (!mode.empty() || !tier.empty()) return volcano::networkTopology(mode, tier);
  // With several leaves, a template's annotations are its leaf's.
  return oneLeaf ? annotatedTopology(pod.spec->annotations, topology) : TopologyRequest();
}

}  // namespace

OwnerReference nextOwner(const Pod& pod, const OwnerReference& reference) {
  if (reference.kind.view() != "Pod") return reference;
  const std::string_view set = labelOf(pod, "leaderworkerset.sigs.k8s.io/name");
  return set.empty() ? reference : OwnerReference{"leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", set, {}};
}

bool skipsGrouping(const Pod& pod, OwnerChain owners) {
  return annotationOf(pod, kai::kSkipGroupingAnnotation) == "true" ||
         std::ranges::any_of(owners, [](const Owner* owner) {
           return valueOf(owner->annotations, kai::kSkipGroupingAnnotation) == "true";
         });
}

AutomaticGroup automaticGroup(const Pod& pod, OwnerChain owners) {
  const Owner* owner = shapingOwner(owners);
  if (owner == nullptr) return {.name = pod.name};
  if (owner->workload == Workload::Deployment || owner->workload == Workload::DaemonSet) {
    // Volcano's minimum makes a gang of each ReplicaSet.
    if (Inherited(pod, owners).annotation(kVolcanoMinimum).empty()) return {.name = pod.name};
    owner = owners.front();
  }
  // A RayJob's submitter is no part of its cluster.
  if (owner->workload == Workload::RayParent && owner->shape.leafOf != nullptr &&
      owner->shape.leafOf(owner->shape, pod).empty()) {
    return {.name = pod.name};
  }
  if (owner->workload == Workload::LeaderWorkerSet) {
    return {owner,
            fmt::format("{}-{}", owner->self.name.view(), labelOf(pod, "leaderworkerset.sigs.k8s.io/group-index"))};
  }
  return {owner, owner->self.name.str()};
}

GroupSpec automaticGroupSpec(const Pod& pod, OwnerChain owners, const AutomaticGroup& group) {
  const Inherited inherited(pod, owners);
  GroupSpec spec{.queue = inheritedQueue(inherited),
                 .preemptible = kai::parsePreemptibility(inherited.label("kai.scheduler/preemptibility")),
                 .nodePool = inherited.label(kai::kNodePoolLabel),
                 .created = pod.created};
  if (group.owner != nullptr) {
    spec.shape = group.owner->shape;
    spec.obstacle = group.owner->obstacle;
    if (group.owner->created != kNever) spec.created = group.owner->created;
  }
  const bool oneLeaf = spec.shape.subgroups.size() == 1;
  spec.shape.subgroups[0].topology = inheritedTopology(pod, owners, inherited, oneLeaf);
  if (const auto text = inherited.annotation(kVolcanoMinimum); !text.empty() && group.owner != nullptr) {
    const int minimum = parseInteger(text).value_or(-1);
    spec.shape.subgroups[0].minPods = std::max(minimum, 0);
    if (minimum < 0)
      spec.obstacle = fmt::format("annotation {} must be a whole number, not \"{:.60}\"", kVolcanoMinimum, text);
  }
  if (spec.shape.segmentSize == 0 && oneLeaf && !inherited.annotation("kai.scheduler/segment-size").empty()) {
    spec.obstacle = "annotation kai.scheduler/segment-size is supported only on Kubeflow jobs and LeaderWorkerSets";
  }
  if (spec.queue.dialect == Dialect::Kai) {
    for (const std::string_view name :
         {inherited.label("priorityClassName"), labelOf(pod, "priorityClassName"),
          inherited.label("ray.io/priority-class-name"), pod.spec->priorityClassName.view(), defaultKaiClass(owners)}) {
      if (!name.empty()) spec.kaiPriorityClasses.emplace_back(name);
    }
  }
  // As in KAI, a bad value is skipped.
  if (const auto delay = parseDuration(inherited.annotation("kai.scheduler/preemption-delay"))) {
    spec.preemptionDelay = std::max<Duration>(*delay, 0);
  }
  if (const auto grace = parseDuration(inherited.annotation("kai.scheduler/staleness-grace-period"))) {
    spec.stalenessGrace = *grace < 0 ? kNever : *grace;
  }
  return spec;
}

bool namesQueue(const Pod& pod) {
  return !labelOf(pod, kQueueLabel).empty() || !annotationOf(pod, volcano::kQueueAnnotation).empty();
}

std::string unhonouredAnnotation(const Pod& pod, const std::vector<SubgroupSpec>& subgroups, int leaf) {
  const std::string_view key = annotationOf(pod, kExclusiveTopology);
  if (key.empty() || !subgroups[leaf].exclusiveLabel.empty()) return {};
  // JobSet's webhook turns it into affinity on the first pod and a node selector on the others.
  const model::Needs& needs = *pod.spec->needs;
  if (!needs.affinity.empty() || !valueOf(needs.nodes.selector, key).empty() ||
      !valueOf(needs.nodes.selector, "alpha.jobset.sigs.k8s.io/namespaced-job").empty()) {
    return {};
  }
  return fmt::format("annotation {} is honoured only on a JobSet whose pods name no other group", kExclusiveTopology);
}

}  // namespace muster::dialect
