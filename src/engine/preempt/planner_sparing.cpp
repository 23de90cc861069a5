// This part of Planner puts back every victim that the claimant can do without.
#include <algorithm>

#include "engine/preempt/planner.h"

namespace muster::engine {
namespace {

// This bounds the victims' pods times the claimant's.
constexpr size_t kThoroughLimit = 4096;

}  // namespace

// The most valuable victim is the first to be spared. In a policy's own order, that is the last that was taken.
void Planner::spareVictims(size_t mark) {
  std::vector<std::pair<Loss, Victim>> victims;
  size_t count = 0;
  for (Victim& victim : victimsSince(mark)) {
    const GangRecord& gang = cluster_.gangs[victim.gang];
    const auto [queueRank, priority] = rules_->rankOf(gang);
    Loss loss{gang.running == 0 ? Loss::Severity::WholeGang : Loss::Severity::Surplus, queueRank, priority};
    if (gang.running == 0 && gang.evictions >= kManyEvictions) loss.kind = Loss::Severity::LastResort;
    for (const PodId id : victim.pods) loss += {.work = workOf(cluster_, cluster_.pods[id])};
    if (gang.workload && !victim.shrinks) loss.work = workOf(cluster_, gang);
    count += victim.pods.size();
    victims.emplace_back(cluster_.hasStarted(victim.gang, victim.pods) ? loss : Loss(), std::move(victim));
  }
  if (rules_->pass().keepsOrder) {
    std::ranges::reverse(victims);
  } else {
    std::ranges::sort(victims, [&](const auto& left, const auto& right) {
      if (left.first != right.first) return left.first > right.first;
      return cluster_.gangs[left.second.gang].spec.name < cluster_.gangs[right.second.gang].spec.name;
    });
  }
  thorough_ = count * placements_.size() <= kThoroughLimit;
  for (const auto& [loss, victim] : victims) {
    if (spare(victim) || victim.pods.size() < 2) continue;
    if (!cluster_.gangs[victim.gang].workload) sparePartOf(victim);
    for (const PodId id : victim.shrinks ? victim.pods : std::span<const PodId>())
      spare({.gang = victim.gang, .pods = {id}, .shrinks = true});
  }
}

void Planner::sparePartOf(const Victim& victim) {
  const GangRecord& gang = cluster_.gangs[victim.gang];
  // With exactly its minimum it cannot lose a part.
  int least = 0;
  for (const Part& part : gang.parts) least += part.children.empty() ? part.minPods : 0;
  const auto needsAllChildren = [](const Part& part) { return part.minChildren >= std::ssize(part.children); };
  if (gang.parts[0].have() + std::ssize(victim.pods) <= least && std::ranges::all_of(gang.parts, needsAllChildren))
    return;
  std::vector<PodId> ordered = victim.pods;
  std::ranges::sort(ordered, [&](PodId left, PodId right) {
    const model::Pod& one = cluster_.pods[left].spec;
    const model::Pod& other = cluster_.pods[right].spec;
    if (one.taskPriority != other.taskPriority) return one.taskPriority > other.taskPriority;
    return one.started != other.started ? one.started < other.started : ranksBefore(one.name, other.name);
  });
  // This puts back what it can beneath the subgroup, and keeps that only if the subgroup can then run.
  const auto revive = [&](const auto& self, int part) -> void {
    Trial trial(cluster_);
    const int before = gang.parts[part].running;
    const std::vector<Placement> plan = placements_;
    for (const PodId id : ordered) {
      if (cluster_.pods[id].leaf == part) spare({victim.gang, {id}});
    }
    for (const int child : gang.parts[part].children) self(self, child);
    const auto staysOut = [&](PodId id) {
      const PodRecord& pod = cluster_.pods[id];
      return pod.seat.presence == Presence::Evicted && pod.leaf != kNone && gang.contains(part, pod.leaf);
    };
    const bool torn = gang.spec.subgroups[part].indivisible && std::ranges::any_of(ordered, staysOut);
    if (gang.parts[part].running == before || (gang.satisfied(part) && !torn)) {
      trial.keep();
      return;
    }
    adopt(plan);
  };
  revive(revive, 0);
}

void Planner::restore(const Victim& victim) {
  for (const PodId id : victim.pods) {
    const PodRecord& pod = cluster_.pods[id];
    const Presence presence = pod.spec.state == model::PodState::Bound ? Presence::Running : Presence::Nominated;
    cluster_.seat(id, {pod.seat.node, presence, pod.seat.devices});
  }
  if (cluster_.gangs[victim.gang].workload && !victim.shrinks) cluster_.putBackUsage(victim.gang);
}

bool Planner::spare(const Victim& victim) {
  const bool isInTheWay = std::ranges::any_of(victim.pods, [&](PodId id) { return leavesNoWay(id); });
  if (!isInTheWay && shiftAround(victim)) return true;
  if (!thorough_ || proposal_->demand == nullptr) return false;
  // Like pods that may go anywhere have no other arrangement.
  if (isInTheWay && proposal_->demand->groups.size() == 1 && !cluster_.gangs[proposal_->placedGang()].hasTopology)
    return false;
  Trial trial(cluster_);
  const std::vector<Placement> before = placements_;
  for (const Placement& placement : placements_) cluster_.unseat(placement.pod);
  restore(victim);
  if (!seat(nullptr)) return false;
  if (withinQuota()) return trial.keep();
  adopt(before);
  return false;
}

// This is a quick test: the victim needs room that the claimant's pods have, and they have nowhere else to go.
bool Planner::leavesNoWay(PodId victim) {
  const NodeState& node = cluster_.nodes[cluster_.pods[victim].seat.node];
  bool collides = false;
  for (const PodId id : node.pods) {
    const auto found = placementOf_.find(id);
    if (found == placementOf_.end()) continue;
    const Request& request = cluster_.pods[id].shape->request;
    if (placements_[found->second].pool->slots(request, 1) > 0) return false;
    cluster_.pods[victim].shape->request.forEach(
        [&](Dim dim, int64_t amount) { collides |= request.amount(dim) > 0 && node.room.free(dim) < amount; });
    if (request.sharesGpus()) return false;
  }
  return collides;
}

// Puts the victim back, and moves only the claimant's pods that are in its way.
bool Planner::shiftAround(const Victim& victim) {
  Trial trial(cluster_);
  std::vector<size_t> displaced;
  for (const PodId id : victim.pods) {
    const std::vector<PodId>& residents = cluster_.nodes[cluster_.pods[id].seat.node].pods;
    for (size_t at = residents.size(); at-- > 0;) {
      const auto found = placementOf_.find(residents[at]);
      if (found == placementOf_.end()) continue;
      displaced.push_back(found->second);
      cluster_.unseat(found->first);
    }
  }
  restore(victim);
  std::ranges::sort(displaced);
  std::vector<Placement> moved;
  for (const size_t at : displaced) {
    Placement placement = placements_[at];
    const Probe probe = cluster_.probe(placement.pod);
    if (cluster_.refusal(probe, placement.node) != Refusal::None) placement.node = picker_.pick(*placement.pool, probe);
    if (placement.node == kNone) return false;
    placement.devices = picker_.devicesOn(placement.node, probe.request());
    cluster_.seat(placement.pod, {placement.node, Presence::Running, placement.devices});
    moved.push_back(placement);
  }
  const auto exchangePlans = [&] {
    for (size_t i = 0; i < moved.size(); ++i) std::swap(placements_[displaced[i]], moved[i]);
  };
  exchangePlans();
  if (withinQuota() && planHolds()) return trial.keep();
  exchangePlans();
  return false;
}

}  // namespace muster::engine
