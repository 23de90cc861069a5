#include "engine/schedule/footprint.h"

#include <algorithm>

namespace muster::engine {
namespace {

// Allows every node that any of the queue's flavors could give the pod set.
model::Needs underAnyFlavor(const model::PodSet& podSet, const model::AdmissionRules& rules, const Flavors& flavors) {
  model::Needs needs{.requests = podSet.needs->requests};
  needs.nodes.selector = podSet.needs->nodes.selector;
  needs.nodes.tolerations = {{.anyValue = true}};
  std::vector<model::NodeTerm> terms;
  std::set<Symbol> listed;
  for (const model::FlavorQuota& quota : rules.quotas) {
    if (!listed.insert(quota.flavor).second) continue;
    const model::Flavor* flavor = flavors.find(quota.flavor);
    if (flavor == nullptr || flavor->nodeLabels.empty()) return needs;
    model::NodeTerm& term = terms.emplace_back();
    for (const auto& [key, value] : flavor->nodeLabels) term.labels.push_back({.key = key, .values = {value}});
  }
  // A pod set that is charged nothing gets no flavor.
  if (std::ranges::any_of(podSet.charge, [](const auto& it) { return it.value > 0; }))
    needs.nodes.required = std::move(terms);
  return needs;
}

}  // namespace

std::optional<Footprint> footprintOf(Cluster& cluster, const GangRecord& gang, const Demand& demand, const Goal& goal) {
  Tally tally;
  tally.reset(gang, demand, goal);
  if (tally.doomed() || demand.groups.empty()) return std::nullopt;
  const Shape& lead = demand.leadShape();
  Footprint footprint{lead.filter, lead.request.roughened()};
  const auto isLikeLead = [&](int index) {
    const Shape& shape = *demand.groups[index].shape;
    return shape.filter == lead.filter && shape.request.roughened().fingerprint == footprint.request.fingerprint;
  };
  footprint.pods = tally.leastPods(0, isLikeLead);
  if (footprint.pods == 0) return std::nullopt;
  footprint.size = footprint.pods * lead.size;

  // The outermost subgroups with a required level count, if they are alike and have all the pods.
  std::vector<std::pair<const Level*, int>> sets;
  const auto collect = [&](const auto& self, int part) -> void {
    const model::TopologyConstraint& topology = gang.spec.subgroups[part].topology;
    if (topology.required < 0) {
      for (const int child : tally[part].children) self(self, child);
    } else if (const int pods = tally[part].mandatory || part == 0 ? tally.leastPods(part, isLikeLead) : 0; pods > 0) {
      sets.emplace_back(&cluster.nodes.level(std::span(topology.levels).first(topology.required + 1)), pods);
    }
  };
  collect(collect, 0);
  if (!sets.empty() && std::ranges::count(sets, sets.front()) * sets.front().second == footprint.pods) {
    footprint.level = sets.front().first;
    footprint.sets = footprint.pods / sets.front().second;
  }
  return footprint;
}

std::optional<Footprint> footprintOfWorkload(Cluster& cluster, Workloads& workloads, GangId id) {
  const GangRecord& gang = cluster.gangs[id];
  const model::AdmissionRules& rules = *cluster.queues[gang.queue].spec.admission;
  std::optional<Footprint> largest;
  if (!workloads.alwaysNeedsRoom(id)) return largest;
  for (const model::PodSet& podSet : gang.workload->spec.podSets) {
    const int pods = leastPods(podSet);
    if (pods == 0 || !podSet.after.empty()) continue;
    const Shape& shape = cluster.shapes.acquire(model::intern(underAnyFlavor(podSet, rules, workloads.flavors())));
    const Symbol& label = podSet.topology.required;
    if (!largest || pods * shape.size > largest->size)
      largest = {.filter = shape.filter,
                 .request = shape.request.roughened(),
                 .pods = pods,
                 .level = label.empty() ? nullptr : &cluster.nodes.level(label),
                 .size = pods * shape.size};
    cluster.shapes.release(shape);
  }
  return largest;
}

}  // namespace muster::engine
