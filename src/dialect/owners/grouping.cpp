#include "dialect/owners/grouping.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "dialect/core/fields.h"
#include "dialect/core/job_annotations.h"
#include "dialect/kai/kai.h"
#include "dialect/kueue/names.h"
#include "dialect/owners/inherited.h"
#include "dialect/owners/shapes.h"
#include "dialect/volcano/annotations.h"
#include "dialect/volcano/volcano.h"

namespace muster::dialect {
namespace {

constexpr std::string_view kKaiQueueLabel = "kai.scheduler/queue";
constexpr std::string_view kVolcanoMinimum = "scheduling.volcano.sh/group-min-member";

// The highest owner whose kind says how its pods belong together, else the top one.
const Owner* shapingOwner(OwnerChain owners) {
  const Owner* shaping = nullptr;
  for (const Owner* owner : owners) {
    // A RayService runs two clusters during an upgrade.
    if (owner->kind->grouping == Grouping::RayCluster) return owner;
    if (owner->kind->grouping != Grouping::Unstated && owner->kind->grouping != Grouping::Periodic) shaping = owner;
  }
  return shaping != nullptr || owners.empty() ? shaping : owners.back();
}

QueueName inheritedQueue(const Inherited& inherited) {
  if (const auto name = inherited.label(kKaiQueueLabel); !name.empty()) return kai::queueNamed(name);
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
    if (!owner->kind->kaiPriorityClass.empty()) return owner->kind->kaiPriorityClass;
  }
  return "train";
}

// `shaping` is null for a group of one leaf. With several, what lies beneath it speaks only for its own leaf.
TopologyRequest inheritedTopology(const Pod& pod, OwnerChain owners, const Inherited& inherited, const Owner* shaping) {
  const std::string_view topology = inherited.annotation(kTopologyAnnotation);
  for (const Owner* owner : owners | std::views::reverse) {
    TopologyRequest request = annotatedTopology(owner->annotations, topology);
    if (request.dialect == Dialect::Kai) return request;
    if (owner == shaping) break;
  }
  const std::string_view mode = inherited.annotation(volcano::kTopologyMode);
  const std::string_view tier = inherited.annotation(volcano::kHighestTier);
  if (!mode.empty() || !tier.empty()) return volcano::networkTopology(mode, tier);
  return shaping == nullptr ? annotatedTopology(pod.spec->annotations, topology) : TopologyRequest();
}

// As in KAI, a bad value is skipped.
void readKaiSettings(const Inherited& inherited, GroupSpec& spec) {
  const auto checked = [&](std::string_view key, std::string_view text, const auto& parse) {
    const auto value = parse(text);
    if (!value && !text.empty())
      spec.notice = fmt::format("{} has no effect: \"{:.60}\" is not a valid value", key, text);
    return value;
  };
  const auto duration = [&](std::string_view key) { return checked(key, inherited.annotation(key), parseDuration); };
  constexpr std::string_view kPreemptibility = "kai.scheduler/preemptibility";
  spec.preemptible = checked(kPreemptibility, inherited.label(kPreemptibility), kai::parsePreemptibility);
  spec.preemptionDelay = std::max<Duration>(duration("kai.scheduler/preemption-delay").value_or(0), 0);
  if (const auto grace = duration("kai.scheduler/staleness-grace-period"))
    spec.stalenessGrace = *grace < 0 ? kNever : *grace;
}

// Admission sees only pods, services, and the kinds of job that it can suspend.
std::string idleQueueLabel(const Pod& pod, OwnerChain owners) {
  const Owner* labelled = nullptr;
  for (const Owner* owner : owners) {
    if (valueOf(owner->labels, kueue::kQueueLabel).empty()) continue;
    if (owner->kind->canQueue() || owner->kind->isService()) return {};
    labelled = owner;
  }
  if (labelled == nullptr || !labelOf(pod, kueue::kQueueLabel).empty()) return {};
  return fmt::format("label {} has no effect on a {}: put it on the pod template", kueue::kQueueLabel,
                     labelled->self.kind.view());
}

std::string idleSettingOf(const Pod& pod, OwnerChain owners) {
  if (std::string notice = idleQueueLabel(pod, owners); !notice.empty()) return notice;
  const auto readsMinimum = [](const Owner* owner) {
    return (owner->kind->grouping == Grouping::Job || owner->kind->grouping == Grouping::JobSet) &&
           !valueOf(owner->annotations, kBatchMinimum).empty();
  };
  if (!Inherited(pod, owners).annotation(kBatchMinimum).empty() && std::ranges::none_of(owners, readsMinimum))
    return fmt::format("annotation {} has no effect except on a Job or a JobSet", kBatchMinimum);
  for (const Owner* owner : owners) {
    if (std::string notice = volcano::idleAnnotation(owner->annotations); !notice.empty()) return notice;
  }
  return volcano::idleAnnotation(pod.spec->annotations);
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
  if (owner == nullptr || cleansUpAfter(pod, owners)) return {.name = pod.name};
  if (owner->kind->grouping == Grouping::EachPodAlone) {
    // Volcano's minimum makes a gang of each ReplicaSet.
    if (Inherited(pod, owners).annotation(kVolcanoMinimum).empty()) return {.name = pod.name};
    owner = owners.front();
  }
  // A RayJob's submitter is no part of its cluster.
  if (owner->kind->grouping == Grouping::RayParent && owner->shape.leafOf != nullptr &&
      owner->shape.leafOf(owner->shape, pod).empty()) {
    return {.name = pod.name};
  }
  if (owner->kind->grouping == Grouping::LeaderAndWorkers) {
    return {owner, fmt::format("{}-{}", owner->self.name.view(), labelOf(pod, kGroupIndexLabel))};
  }
  return {owner, owner->self.name.str()};
}

GroupSpec automaticGroupSpec(const Pod& pod, OwnerChain owners, const AutomaticGroup& group) {
  const Inherited inherited(pod, owners);
  GroupSpec spec{.queue = inheritedQueue(inherited),
                 .nodePool = inherited.label(kai::kNodePoolLabel),
                 .created = pod.created,
                 .notice = idleSettingOf(pod, owners)};
  if (group.owner != nullptr) {
    spec.shape = group.owner->shape;
    spec.obstacle = group.owner->obstacle;
    if (group.owner->created != kNever) spec.created = group.owner->created;
  }
  const bool oneLeaf = group.owner == nullptr || spec.shape.subgroups.size() == 1;
  if (TopologyRequest& topology = spec.shape.subgroups[0].topology; topology.required.empty())
    topology = inheritedTopology(pod, owners, inherited, oneLeaf ? nullptr : group.owner);
  if (const auto text = inherited.annotation(kVolcanoMinimum); !text.empty() && group.owner != nullptr) {
    const int minimum = parseInteger(text).value_or(-1);
    spec.shape.subgroups[0].minPods = std::max(minimum, 0);
    if (minimum < 0)
      spec.obstacle = fmt::format("annotation {} must be a whole number, not \"{:.60}\"", kVolcanoMinimum, text);
  }
  const bool hasSegments = !oneLeaf && (group.owner->kind->grouping == Grouping::Roles ||
                                        group.owner->kind->grouping == Grouping::LeaderAndWorkers);
  if (!hasSegments && !inherited.annotation(kSegmentSize).empty()) {
    spec.obstacle = "annotation kai.scheduler/segment-size is supported only on Kubeflow jobs and LeaderWorkerSets";
  }
  spec.annotatedPriorityClass = inherited.annotation(kPriorityAnnotation);
  if (spec.queue.dialect == Dialect::Kai) {
    for (const std::string_view name :
         {inherited.label("priorityClassName"), labelOf(pod, "priorityClassName"),
          inherited.label("ray.io/priority-class-name"), pod.spec->priorityClassName.view(), defaultKaiClass(owners)}) {
      if (!name.empty()) spec.kaiPriorityClasses.emplace_back(name);
    }
  }
  readKaiSettings(inherited, spec);
  return spec;
}

std::optional<size_t> ownerToSuspend(OwnerChain owners, bool admitted) {
  size_t suspendable = 0;
  while (suspendable < owners.size() && owners[suspendable]->kind->canQueue()) ++suspendable;
  if (suspendable == 0 || !owners[suspendable - 1]->suspendable) return std::nullopt;
  if (suspendable < owners.size() && owners[suspendable]->kind->grouping != Grouping::Periodic) return std::nullopt;
  if (!admitted && namesKueuesQueue(*owners[suspendable - 1])) return std::nullopt;
  return suspendable - 1;
}

bool namesKueuesQueue(const Owner& owner) { return !valueOf(owner.labels, kueue::kQueueLabel).empty(); }

bool cleansUpAfter(const Pod& pod, OwnerChain owners) {
  return owners.size() > 1 && owners[1]->kind->grouping == Grouping::RayCluster &&
         labelOf(pod, "ray.io/node-type") == "redis-cleanup";
}

bool namesQueue(const Pod& pod) {
  return !labelOf(pod, kKaiQueueLabel).empty() || !annotationOf(pod, volcano::kQueueAnnotation).empty();
}

bool allowsEviction(const Pod& pod, OwnerChain owners) {
  return !volcano::forbidsEviction(pod.spec->annotations, labelOf(pod, volcano::kPreemptable)) &&
         std::ranges::none_of(owners, [](const Owner* owner) { return volcano::forbidsEviction(owner->annotations); });
}

}  // namespace muster::dialect
