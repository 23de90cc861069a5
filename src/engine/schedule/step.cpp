#include "engine/schedule/step.h"

#include "engine/fit/mix.h"

namespace muster::engine {
namespace {

Stage stageOf(const GangRecord& gang) {
  if (gang.running == 0 && gang.parts[0].held == 0) return Stage::Start;
  return gang.satisfied(0, true) ? Stage::Surplus : Stage::Refill;
}

}  // namespace

bool Order::operator<(const Order& other) const {
  const auto numbers = [](const Order& it) { return std::tuple(it.negatedPriority, it.stage, it.created); };
  if (numbers(*this) != numbers(other)) return numbers(*this) < numbers(other);
  return name != other.name ? ranksBefore(name, other.name) : gang < other.gang;
}

bool isAdmissible(const Cluster& cluster, const GangRecord& gang) {
  return gang.live && !gang.spec.frozen && gang.queue != kNone &&
         (cluster.queues[gang.queue].open || gang.hasStarted() || gang.spec.holdsWithoutPods);
}

Order orderOf(const Cluster& cluster, GangId id) {
  const GangRecord& gang = cluster.gangs[id];
  return {-static_cast<int64_t>(gang.spec.priority), stageOf(gang), gang.spec.created, gang.spec.name, id};
}

std::vector<Goal> goalsOf(const GangRecord& gang, const Demand& demand) {
  if (!gang.satisfied(0, true)) return {{Goal::Kind::Minimum, kNone, true}};
  std::vector<std::tuple<int64_t, int, int>> leaves;
  for (const Group& group : demand.groups) {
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
    if (!listed[leaf]) goals.push_back({Goal::Kind::OneMore, leaf, true});
    listed[leaf] = true;
  }
  return goals;
}

uint64_t signatureOf(const GangRecord& gang, GangId id, const Demand& demand) {
  const model::Gang& spec = gang.spec;
  const Stage stage = stageOf(gang);
  const bool hasMinimum = gang.satisfied(0, true);
  uint64_t signature = mix(0, gang.queue, stage, spec.priority, spec.preemptible, spec.mayPreempt, demand.timeLimit);
  const bool tiedToItsPods = gang.parts[0].held > 0 || (gang.hasTopology && gang.running > 0);
  if (tiedToItsPods || spec.preemptionDelay > 0)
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
  for (const Group& group : demand.groups) {
    const int count = hasMinimum && gang.parts.size() == 1 ? 1 : group.remaining();
    signature = mix(signature, group.leaf, group.shape->serial, group.labelClass, count);
  }
  return signature;
}

}  // namespace muster::engine
