#include "dialect/translate/gang.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "dialect/core/fields.h"
#include "dialect/kai/kai.h"
#include "dialect/owners/unhonoured.h"
#include "dialect/translate/translator.h"

namespace muster::dialect {
namespace {

// The result is null if no class that the group names exists.
const PriorityClass* priorityClassOf(const GroupSpec& spec, bool inKaiQueue, const Priorities& priorities) {
  const PriorityClass* named = priorities.find(spec.priorityClass);
  if (const PriorityClass* annotated = priorities.find(spec.annotatedPriorityClass);
      annotated != nullptr && !priorities.isRationed(spec.annotatedPriorityClass))
    return annotated;
  if (!inKaiQueue) return named;
  for (const Symbol& name : spec.kaiPriorityClasses) {
    if (named == nullptr) named = priorities.find(name);
  }
  return named != nullptr ? named : priorities.globalDefault();
}

void addSubgroups(const std::vector<SubgroupSpec>& subgroups, const TopologyDirectory& topologies,
                  TranslatedGang& translated) {
  int64_t minimum = 0;
  for (const SubgroupSpec& subgroup : subgroups) {
    translated.gang.subgroups.push_back({subgroup.name, subgroup.parent, subgroup.minPods, subgroup.minChildren});
    translated.gang.subgroups.back().indivisible = subgroup.indivisible;
    minimum += subgroup.minPods;
    model::TopologyConstraint& topology = translated.gang.subgroups.back().topology;
    if (!subgroup.exclusiveLabel.empty()) {
      topology = {.levels = {subgroup.exclusiveLabel}, .required = 0, .exclusive = true};
      continue;
    }
    try {
      topology = topologies.resolve(subgroup.topology);
    } catch (const InputError& error) {
      if (translated.fault.empty()) translated.fault = error.what();
    }
  }
  translated.minimumPods = static_cast<int>(std::min<int64_t>(minimum, std::numeric_limits<int>::max()));
}

}  // namespace

bool MemberPriority::add(const PriorityClass& member) {
  const bool changes = highest < member.value || (allMayPreempt && !member.mayPreempt);
  highest = std::max(highest.value_or(member.value), member.value);
  allMayPreempt &= member.mayPreempt;
  return changes;
}

TranslatedGang translateGang(const GroupKey& key, const GroupSpec& spec, const std::vector<SubgroupSpec>& subgroups,
                             const MemberPriority& members, const Directories& directories) {
  const Symbol queue = directories.queues.resolve(spec.queue, key.namespaceName);
  const bool inKaiQueue = spec.queue.dialect == Dialect::Kai && !queue.empty();
  TranslatedGang translated{.gang = {.name = fmt::format("{}/{}", key.namespaceName.view(), key.name),
                                     .subgroups = {},
                                     .queue = queue,
                                     .preemptionDelay = spec.preemptionDelay,
                                     .releaseWhenShortFor = inKaiQueue ? spec.stalenessGrace : kNever},
                            .fault = spec.obstacle};
  model::Gang& gang = translated.gang;

  const PriorityClass* named = priorityClassOf(spec, inKaiQueue, directories.priorities);
  const int fallback = inKaiQueue ? kai::kDefaultPriority : members.highest.value_or(0);
  gang.priority = named != nullptr ? named->value : fallback;
  gang.mayPreempt = members.allMayPreempt && (named == nullptr || named->mayPreempt);
  gang.critical = members.highest >= kCriticalPriority;
  translated.preemptible = spec.preemptible.value_or(!inKaiQueue || gang.priority < kai::kNonPreemptiblePriority);
  translated.shielded = !translated.preemptible && !inKaiQueue;
  gang.preemptible = translated.preemptible || translated.shielded;

  if (const CheckedQueue* found = directories.queues.find(queue)) translated.nodes = found->spec.nodes;
  if (inKaiQueue || !spec.nodePool.empty())
    translated.nodes.required.push_back(kai::nodePoolRequirement(spec.nodePool));
  addSubgroups(subgroups, directories.topologies, translated);
  gang.templates = spec.shape.templates;
  return translated;
}

model::Pod translatePod(const Pod& pod, OwnerChain owners) {
  const PodSpec& spec = *pod.spec;
  model::Pod translated{.namespaceName = pod.namespaceName,
                        .name = pod.name,
                        .labels = pod.labels,
                        .node = pod.node,
                        .gpus = pod.gpus,
                        .created = pod.created,
                        .started = pod.started,
                        .boundByMuster = pod.boundByMuster,
                        .goneBy = pod.terminating() ? pod.goneBy : 0,
                        .gracePeriod = spec.gracePeriod,
                        .timeLimit = spec.timeLimit,
                        .evictable = false,
                        .recreated = !pod.owner.kind.empty()};
  for (const Owner* owner : owners) translated.timeLimit = std::min(translated.timeLimit, owner->timeLimit);
  translated.neverEnds = spec.restartsAlways && translated.timeLimit == kNever;
  return translated;
}

int taskPriorityOf(const Pod& pod, const GroupKey& key, const Priorities& priorities) {
  constexpr int kUnlabelledTaskPriority = -1'000'000'000;
  if (const auto stated = parseInteger(labelOf(pod, "kai.scheduler/task-priority"))) return *stated;
  return translatorOf(key.dialect).ordersPodsByPriority ? priorities.of(*pod.spec).value : kUnlabelledTaskPriority;
}

bool isEssential(const Pod& pod, const Priorities& priorities) {
  return priorities.of(*pod.spec).value >= kCriticalPriority ||
         (!pod.owner.kind.empty() && kindOf(pod.owner).neverEvicted);
}

std::string unhonouredConstraint(const Pod& pod, OwnerChain owners, const GroupKey& key,
                                 const std::vector<SubgroupSpec>& subgroups, int leaf, bool groupIsBlocked) {
  if (key.ofWorkload()) return unhonouredRequest(pod, owners, {}, -1);
  std::string annotation = unhonouredExclusivity(pod, subgroups[leaf]);
  if (!annotation.empty() || groupIsBlocked) return annotation;
  return unhonouredRequest(pod, owners, subgroups, leaf);
}

std::string awaitedGroupName() {
  return fmt::format("waiting for a pod-group-name annotation that names its PodGroup, since {} is set",
                     kai::kSkipGroupingAnnotation);
}

}  // namespace muster::dialect
