#include "engine/schedule/order.h"

#include "base/mix.h"

namespace muster::engine {
namespace {

Need needOf(const GangRecord& gang) {
  if (gang.running == 0 && gang.parts[0].held == 0) return Need::Start;
  return gang.satisfied(0, true) ? Need::Surplus : Need::Refill;
}

}  // namespace

bool Order::operator<(const Order& other) const {
  const auto numbers = [](const Order& it) {
    return std::tuple(it.asksForGrant, it.precedence, it.negatedPriority, it.need, it.created, it.arrival);
  };
  if (numbers(*this) != numbers(other)) return numbers(*this) < numbers(other);
  return name != other.name ? ranksBefore(name, other.name) : gang < other.gang;
}

bool waitsForGrant(const Cluster& cluster, const GangRecord& gang) {
  return gang.asksForGrant() && cluster.queues.byFlavor(gang.queue) && cluster.queues[gang.queue].open;
}

Order orderOf(const Cluster& cluster, GangId id) {
  const GangRecord& gang = cluster.gangs[id];
  Order order{.negatedPriority = -int64_t{gang.spec.priority},
              .created = gang.spec.created,
              .name = gang.spec.name,
              .gang = id};
  order.asksForGrant = gang.asksForGrant();
  if (order.asksForGrant) {
    order.precedence = gang.workload->spec.precedence;
    order.arrival = gang.workload->spec.arrival;
  } else {
    order.need = needOf(gang);
  }
  return order;
}

Time waitingSince(Cluster& cluster, GangId id) {
  const GangRecord& gang = cluster.gangs[id];
  return gang.asksForGrant() ? std::max(gang.spec.created, gang.lastEvicted.value_or(0)) : cluster.demand(id).oldest;
}

std::vector<Goal> goalsOf(const GangRecord& gang, const Demand& demand) {
  if (!gang.satisfied(0, true)) return {{Goal::Aim::Minimum, kNone, true}};
  std::vector<std::tuple<int64_t, int, int>> leaves;
  for (const MemberSet& group : demand.groups) {
    const Part& leaf = gang.parts[group.leaf];
    // A subgroup that runs below its minimum comes first; then roles grow evenly.
    const int surplus = leaf.have(true) - leaf.minPods;
    leaves.emplace_back(-static_cast<int64_t>(group.taskPriority), leaf.running > 0 ? surplus : std::max(surplus, 0),
                        group.leaf);
  }
  std::ranges::sort(leaves);
  std::vector<Goal> goals;
  std::vector<bool> listed(gang.parts.size());
  for (const auto& [priority, surplus, leaf] : leaves) {
    if (!listed[leaf]) goals.push_back({Goal::Aim::OneMore, leaf, true});
    listed[leaf] = true;
  }
  return goals;
}

bool mightFitEmptyCluster(Cluster& cluster, const GangRecord& gang, const Demand& demand, const Goal& goal) {
  constexpr size_t kMostGroupsCounted = 64;
  Tally tally;
  tally.reset(gang, demand, goal);
  if (tally.doomed()) return false;
  const model::TopologyConstraint& topology = gang.spec.subgroups[0].topology;
  const Level* level =
      topology.required < 0 ? nullptr : &cluster.nodes.level(std::span(topology.levels).first(topology.required + 1));
  const auto hasSlots = [&](const MemberSet& group) {
    const Shape& shape = *group.shape;
    const int needed = tally.leastPods(0, [&](int index) { return demand.groups[index].shape == &shape; });
    if (needed == 0) return true;
    if (!shape.filter->pool().couldEverHold(shape.request)) return false;
    HashMap<int, int64_t> byDomain;
    return std::ranges::any_of(shape.filter->pool().members(), [&](NodeId node) {
      const int domain = level == nullptr ? 0 : level->domainOf(node);
      return domain != kNone && (byDomain[domain] += cluster.nodes[node].whole.slots(shape.request)) >= needed;
    });
  };
  return std::ranges::all_of(std::span(demand.groups).first(std::min(demand.groups.size(), kMostGroupsCounted)),
                             hasSlots);
}

uint64_t signatureOf(const GangRecord& gang, GangId id, const Demand& demand) {
  const model::Gang& spec = gang.spec;
  const Need need = needOf(gang);
  const bool hasMinimum = gang.satisfied(0, true);
  uint64_t signature =
      mix(0, gang.queue, need, spec.priority, spec.preemptible, spec.mayPreempt, spec.critical, demand.timeLimit);
  const bool tiedToItsPods = gang.parts[0].held > 0 || (gang.hasTopology && gang.running > 0);
  if (tiedToItsPods || gang.workload || spec.preemptionDelay > 0)
    signature = mix(signature, id, gang.running, gang.parts[0].held, spec.preemptionDelay);
  for (size_t index = 0; index < gang.parts.size(); ++index) {
    const Part& part = gang.parts[index];
    const model::TopologyConstraint& topology = spec.subgroups[index].topology;
    signature =
        mix(signature, spec.subgroups[index].parent, std::max(part.minPods - part.have(true), 0), part.minChildren);
    if (topology.required < 0) continue;
    for (int level = 0; level <= topology.required; ++level)
      signature = mix(signature, TextHash()(topology.levels[level].view()));
  }
  for (const MemberSet& group : demand.groups) {
    const int count = hasMinimum && gang.parts.size() == 1 ? 1 : group.remaining();
    signature = mix(signature, group.leaf, group.shape->serial, group.labelClass, count);
  }
  return signature;
}

uint64_t signatureOfWorkload(const Cluster& cluster, GangId id) {
  const GangRecord& gang = cluster.gangs[id];
  const model::Workload& workload = gang.workload->spec;
  uint64_t signature = mix(1, gang.queue, workload.priority, workload.podPriority, workload.podsMayPreempt,
                           workload.placed, workload.timeLimit);
  const auto add = [&](const Symbol& text) { signature = mix(signature, hash_value(text)); };
  if (workload.reach != model::EvictionReach::Anywhere)
    signature = mix(signature, workload.reach, hash_value(workload.namespaceName));
  // What is tied to other workloads has a line to itself.
  if (!workload.extends.empty() || !workload.supersedes.empty())
    signature = mix(signature, id, workload.supersedes.size());
  if (workload.topology.required >= 0) add(workload.topology.levels[workload.topology.required]);
  for (const Symbol& flavor : workload.failedFlavors) add(flavor);
  for (const model::PodSet& podSet : workload.podSets) {
    const model::Needs& needs = *podSet.needs;
    signature = mix(signature, reinterpret_cast<uintptr_t>(&needs), podSet.count, podSet.minCount, podSet.reclaimable,
                    podSet.jobSize, podSet.topology.unconstrained);
    for (const auto& [resource, amount] : podSet.charge) signature = mix(signature, hash_value(resource), amount);
    for (const auto& [level, size] : podSet.topology.slices) signature = mix(signature, hash_value(level), size);
    for (const model::Label& label : podSet.neighbourhood.required) add(label.value);
    for (const int earlier : podSet.after) signature = mix(signature, earlier);
    for (const Symbol& text :
         {podSet.topology.required, podSet.topology.preferred, podSet.topology.group, podSet.exclusiveLabel})
      add(text);
    // Labels bear on placement only through rules between pods.
    const bool hasRules = !needs.affinity.empty() || !needs.antiAffinity.empty() || !needs.spread.empty();
    if (!hasRules && !cluster.rules.any()) continue;
    add(workload.namespaceName);
    for (const auto& [key, value] : podSet.labels ? *podSet.labels : model::Labels()) {
      add(key);
      add(value);
    }
  }
  return signature;
}

}  // namespace muster::engine
