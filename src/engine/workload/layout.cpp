#include "engine/workload/layout.h"

#include <fmt/core.h>

#include <algorithm>

namespace muster::engine {
namespace {

// Cuts a pod set into runs of one size.
struct Layer {
  int size = 0;
  model::TopologyConstraint topology;
};

// A level that the flavor has lost since the grant still binds, as a topology of its own.
model::TopologyConstraint constraintOn(std::span<const Symbol> levels, const Symbol& required,
                                       const Symbol& preferred) {
  model::TopologyConstraint constraint;
  if (required.empty() && preferred.empty()) return constraint;
  const Symbol& named = required.empty() ? preferred : required;
  constraint.levels.assign(levels.begin(), levels.end());
  if (std::ranges::count(levels, named) == 0) constraint.levels = {named};
  const auto index = std::ranges::find(constraint.levels, named) - constraint.levels.begin();
  (required.empty() ? constraint.preferred : constraint.required) = static_cast<int>(index);
  return constraint;
}

std::vector<Layer> layersOf(const model::PodSet& podSet, std::span<const Symbol> levels, int count) {
  std::vector<Layer> layers;
  if (!podSet.exclusiveLabel.empty()) {
    layers.push_back({podSet.jobSize > 0 ? podSet.jobSize : count,
                      {.levels = {podSet.exclusiveLabel}, .required = 0, .exclusive = true}});
  }
  for (const model::Slicing& slicing : podSet.topology.slices) {
    if (slicing.size > 0) layers.push_back({slicing.size, constraintOn(levels, slicing.level, {})});
  }
  std::ranges::stable_sort(layers, std::greater(), &Layer::size);
  return layers;
}

void cut(model::Gang& gang, const RankRange& run, std::span<const Layer> layers, std::vector<RankRange>& leaves) {
  if (layers.empty() || run.size == 0) return leaves.push_back(run);
  for (int first = 0; first < run.size; first += layers[0].size) {
    gang.subgroups.push_back({.name = fmt::format("{}-{}", gang.subgroups[run.subgroup].name, first / layers[0].size),
                              .parent = run.subgroup,
                              .topology = layers[0].topology});
    const int subgroup = static_cast<int>(gang.subgroups.size()) - 1;
    cut(gang, {subgroup, run.firstRank + first, std::min(layers[0].size, run.size - first)}, layers.subspan(1), leaves);
  }
}

}  // namespace

int activePods(const model::PodSet& podSet, const model::PodSetGrant& grant) {
  // Another controller's grant may leave out the pods that were reclaimable at the time.
  const int whole = podSet.minCount > 0 ? grant.count : podSet.count;
  return std::clamp(whole - podSet.reclaimable, 0, std::max(grant.count, 0));
}

int leastPods(const model::PodSet& podSet) {
  return activePods(podSet, {.count = podSet.minCount > 0 ? podSet.minCount : podSet.count});
}

double sizeOf(const model::Workload& workload, const model::Grant& grant) {
  double size = 0;
  for (size_t index = 0; index < std::min(workload.podSets.size(), grant.podSets.size()); ++index) {
    const model::Resources& requests = workload.podSets[index].needs->requests;
    const double each = static_cast<double>(model::acceleratorsIn(requests)) +
                        static_cast<double>(model::amountOf(requests, model::kCpu)) / 32'000 +
                        static_cast<double>(model::amountOf(requests, model::kMemory)) / 0x1p38;
    size += each * activePods(workload.podSets[index], grant.podSets[index]);
  }
  return size;
}

bool isLaterStage(const model::Workload& workload, const model::Grant& grant, size_t podSet) {
  return std::ranges::any_of(workload.podSets[podSet].after, [&](int earlier) {
    return earlier < std::min(std::ssize(workload.podSets), std::ssize(grant.podSets)) &&
           activePods(workload.podSets[earlier], grant.podSets[earlier]) > 0;
  });
}

model::Gang bareGang(const model::Workload& workload) {
  return {.name = fmt::format("{}/{}", workload.namespaceName.view(), workload.name),
          .subgroups = {{}},
          .queue = workload.queue,
          .priority = workload.priority,
          .podPriority = workload.podPriority,
          .created = workload.queued,
          .mayPreempt = workload.podsMayPreempt,
          .spares = workload.spares,
          .frozen = true,
          .holdsWithoutPods = true};
}

Layout layOut(const model::Workload& workload, const model::Grant& grant, const Flavors& flavors, bool preferDomains) {
  Layout layout{bareGang(workload)};
  model::Gang& gang = layout.gang;
  gang.subgroups[0].topology = workload.topology;
  const auto add = [&](model::Subgroup subgroup) {
    gang.subgroups.push_back(std::move(subgroup));
    return static_cast<int>(gang.subgroups.size()) - 1;
  };
  std::map<Symbol, int> groups;
  for (size_t index = 0; index < std::min(workload.podSets.size(), grant.podSets.size()); ++index) {
    const model::PodSet& podSet = workload.podSets[index];
    const model::PodSetGrant& granted = grant.podSets[index];
    const std::span<const Symbol> levels = flavors.levelsUnder(granted);
    model::Subgroup whole{.name = podSet.name.str(),
                          .topology = constraintOn(levels, podSet.topology.required, podSet.topology.preferred)};
    int part = 0;
    if (workload.podSets.size() == 1 && workload.topology.levels.empty()) {
      gang.subgroups[0] = std::move(whole);
    } else {
      const Symbol& group = podSet.topology.group;
      if (!group.empty() && !groups.contains(group))
        groups[group] = add({.name = group.str(), .parent = 0, .topology = whole.topology});
      if (!group.empty()) whole.topology = {};
      whole.parent = group.empty() ? 0 : groups[group];
      // A later stage gets room where there is some, but the gang can start without it.
      const int needed = isLaterStage(workload, grant, index) ? 0 : model::kAllChildren;
      if (!podSet.after.empty())
        whole.parent = add({.name = whole.name, .parent = whole.parent, .minChildren = needed});
      part = add(std::move(whole));
    }

    const int active = std::max(activePods(podSet, granted) - podSet.shed, 0);
    const int count = podSet.minCount > 0 ? granted.count : podSet.count;
    std::vector<RankRange>& leaves = layout.leaves.emplace_back();
    cut(gang, {part, 0, count}, layersOf(podSet, levels, count), leaves);
    const model::SharedNeeds needs = flavors.needsUnder(podSet, granted, preferDomains);
    // Among several leaves only the pods themselves tell which have finished.
    const bool single = leaves.size() == 1;
    for (const RankRange& leaf : leaves) {
      const int members = single || active == 0 ? active : leaf.size;
      gang.subgroups[leaf.subgroup].minPods = gang.subgroups[leaf.subgroup].maxPods = members;
      gang.subgroups[leaf.subgroup].released = single ? podSet.reclaimable : 0;
      gang.templates.push_back({leaf.subgroup, members, single, workload.namespaceName, podSet.labels, needs,
                                workload.timeLimit, workload.neverEnds});
    }
  }
  return layout;
}

}  // namespace muster::engine
