#include "engine/preempt/planner.h"

namespace muster::engine {
namespace {

// Up to this many pods in all, a failed plan is tried again with every possible victim out of the way.
constexpr int kFewPods = 1024;
// Victims times the claimant's pods.
constexpr size_t kThoroughLimit = 4096;

}  // namespace

std::optional<Plan> Planner::plan(GangId gang, const Demand& demand, const Goal& goal, const Charge& charge,
                                  Grounds grounds) {
  Victims victims(cluster_, gang, grounds, charge);
  if (!victims.anyPossible()) return std::nullopt;
  gang_ = gang;
  demand_ = &demand;
  goal_ = goal;

  Plan made{grounds};
  std::vector<std::pair<PodId, NodeId>> leaving;
  {
    const Trial trial(cluster_);
    // Moved pods need room too, of any size.
    grounds == Grounds::Consolidate ? departures_.liftAll() : departures_.liftFor(cluster_.gangs[gang], demand);
    const size_t mark = cluster_.mark();
    const bool found = findRoom(victims, mark > trial.mark());
    retryAt_ = std::min(retryAt_, victims.retryAt());
    if (!found) return std::nullopt;
    if (grounds == Grounds::Wait) {
      for (const auto& [id, before] : cluster_.movesSince(mark)) {
        if (before.presence == Presence::Running && cluster_.pods[id].spec.gang != gang) made.awaited.push_back(id);
      }
    } else {
      spareVictims(mark, victims);
    }
    if (!planHolds()) return std::nullopt;
    for (const auto& members : victimsByGang(mark)) std::ranges::copy(members, std::back_inserter(made.victims));
    made.placements = placements_;
    for (const auto& [id, before] : cluster_.movesSince(trial.mark())) {
      if (before.presence == Presence::Leaving) leaving.emplace_back(id, before.node);
    }
    if (grounds == Grounds::Consolidate && !victimsFitElsewhere(mark)) return std::nullopt;
  }

  Charge actual;
  boost::unordered_flat_set<NodeId> nodes;
  for (const Placement& placement : made.placements) {
    const PodRecord& pod = cluster_.pods[placement.pod];
    cluster_.queues.addTo(actual, pod.shape->request, pod.thousandths);
    nodes.insert(placement.node);
  }
  if (!made.victims.empty() && !victims.standingHolds(actual)) return std::nullopt;
  for (const auto& [id, node] : leaving) {
    if (nodes.contains(node)) made.awaited.push_back(id);
  }
  if (made.awaited.empty() && made.victims.empty()) {
    // It waits for its queue's allowance, or for a rule about pods elsewhere.
    for (const auto& [id, node] : leaving) made.awaited.push_back(id);
  }
  return made;
}

void Planner::adopt(const std::vector<Placement>& placements) {
  placements_ = placements;
  placementOf_.clear();
  for (size_t at = 0; at < placements_.size(); ++at) placementOf_[placements_[at].pod] = at;
}

bool Planner::findRoom(Victims& victims, bool anyLifted) {
  const auto run = [&](RoomMaker* maker) {
    if (search_.run(gang_, *demand_, goal_, maker) != Outcome::Placed) return false;
    adopt(search_.placements());
    return true;
  };
  const bool passive = victims.grounds() == Grounds::Terminating;
  if ((passive || anyLifted) && run(nullptr)) return true;
  if (passive) return false;
  evictor_.actFor(victims);
  if (run(&evictor_)) return true;
  // Node by node misses what only several evictions together allow, as for unlike pods or a rule over a zone.
  const bool plain = demand_->groups.size() == 1 && !cluster_.probe(demand_->groups[0].pods.back()).constrained;
  if (plain || cluster_.pods.end() > kFewPods || victims.grounds() == Grounds::Wait) return false;
  const size_t mark = cluster_.mark();
  evictor_.takeAll(*demand_);
  return cluster_.mark() > mark && run(nullptr);
}

std::vector<std::vector<PodId>> Planner::victimsByGang(size_t mark) const {
  std::vector<std::pair<GangId, PodId>> evicted;
  for (const auto& [id, before] : cluster_.movesSince(mark)) {
    if (cluster_.pods[id].seat.presence == Presence::Evicted) evicted.emplace_back(cluster_.pods[id].spec.gang, id);
  }
  std::ranges::sort(evicted);
  evicted.erase(std::ranges::unique(evicted).begin(), evicted.end());
  std::vector<std::vector<PodId>> gangs;
  for (size_t i = 0; i < evicted.size(); ++i) {
    if (i == 0 || evicted[i].first != evicted[i - 1].first) gangs.emplace_back();
    gangs.back().push_back(evicted[i].second);
  }
  return gangs;
}

// Puts back every victim that the claimant can do without, the most valuable first.
void Planner::spareVictims(size_t mark, const Victims& victims) {
  std::vector<std::pair<Loss, std::vector<PodId>>> gangs;
  size_t count = 0;
  for (std::vector<PodId>& members : victimsByGang(mark)) {
    const GangRecord& gang = cluster_.gangs[cluster_.pods[members.front()].spec.gang];
    Loss loss{gang.running == 0 ? Loss::Kind::WholeGang : Loss::Kind::Surplus,
              cluster_.queues[gang.queue].spec.priority, gang.spec.priority};
    for (const PodId id : members) loss += {.work = victims.workOf(cluster_.pods[id])};
    count += members.size();
    gangs.emplace_back(loss, std::move(members));
  }
  const auto nameOf = [&](const auto& entry) -> auto& {
    return cluster_.gangs[cluster_.pods[entry.second.front()].spec.gang].spec.name;
  };
  std::ranges::sort(gangs, [&](const auto& left, const auto& right) {
    return left.first != right.first ? left.first > right.first : nameOf(left) < nameOf(right);
  });
  thorough_ = count * placements_.size() <= kThoroughLimit;
  for (const auto& [loss, members] : gangs) {
    if (!spare(members) && members.size() > 1) sparePartOf(members);
  }
}

void Planner::sparePartOf(const std::vector<PodId>& members) {
  const GangRecord& gang = cluster_.gangs[cluster_.pods[members.front()].spec.gang];
  // With exactly its minimum it cannot lose a part.
  if (gang.parts.size() == 1 && gang.parts[0].have() + std::ssize(members) <= gang.parts[0].minPods) return;
  std::vector<PodId> ordered = members;
  std::ranges::sort(ordered, [&](PodId left, PodId right) {
    const model::Pod& one = cluster_.pods[left].spec;
    const model::Pod& other = cluster_.pods[right].spec;
    if (one.taskPriority != other.taskPriority) return one.taskPriority > other.taskPriority;
    return one.started != other.started ? one.started < other.started : ranksBefore(one.name, other.name);
  });

  // Puts back what it can beneath the subgroup, and keeps that only if the subgroup can then run.
  const auto revive = [&](const auto& self, int part) -> void {
    Trial trial(cluster_);
    const int before = gang.parts[part].running;
    const std::vector<Placement> plan = placements_;
    for (const PodId id : ordered) {
      if (cluster_.pods[id].leaf == part) spare(std::span(&id, 1));
    }
    for (const int child : gang.parts[part].children) self(self, child);
    if (gang.parts[part].running == before || gang.satisfied(part)) {
      trial.keep();
      return;
    }
    adopt(plan);
  };
  revive(revive, 0);
}

void Planner::restore(std::span<const PodId> pods) {
  for (const PodId id : pods)
    cluster_.seat(id, {cluster_.pods[id].seat.node, Presence::Running, cluster_.pods[id].seat.devices});
}

bool Planner::spare(std::span<const PodId> pods) {
  if (std::ranges::none_of(pods, [&](PodId id) { return leavesNoWay(id); }) && shiftAround(pods)) return true;
  if (!thorough_) return false;
  Trial trial(cluster_);
  for (const Placement& placement : placements_) cluster_.unseat(placement.pod);
  restore(pods);
  if (search_.run(gang_, *demand_, goal_) != Outcome::Placed) return false;
  adopt(search_.placements());
  return trial.keep();
}

// A quick test: the victim needs room that the claimant's pods have, and they have nowhere else to go.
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

// Puts the pods back, moving only the claimant's pods that are in their way.
bool Planner::shiftAround(std::span<const PodId> pods) {
  Trial trial(cluster_);
  std::vector<size_t> displaced;
  for (const PodId id : pods) {
    const std::vector<PodId>& residents = cluster_.nodes[cluster_.pods[id].seat.node].pods;
    for (size_t at = residents.size(); at-- > 0;) {
      const auto found = placementOf_.find(residents[at]);
      if (found == placementOf_.end()) continue;
      displaced.push_back(found->second);
      cluster_.unseat(found->first);
    }
  }
  restore(pods);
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
  if (planHolds()) return trial.keep();
  exchangePlans();
  return false;
}

// Whether the whole plan could be bound, in order, as things now stand.
bool Planner::planHolds() {
  const Trial trial(cluster_);
  for (const Placement& placement : placements_) cluster_.unseat(placement.pod);
  return picker_.seatAsPlanned(placements_) == nullptr;
}

bool Planner::victimsFitElsewhere(size_t mark) {
  for (const std::vector<PodId>& members : victimsByGang(mark)) {
    const GangId gang = cluster_.pods[members.front()].spec.gang;
    if (std::ranges::any_of(members, [&](PodId id) { return cluster_.pods[id].leaf == kNone; })) return false;
    if (search_.run(gang, cluster_.demandOf(members), {Goal::Kind::Everything}) != Outcome::Placed) return false;
  }
  return true;
}

}  // namespace muster::engine
