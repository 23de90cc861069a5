#include "engine/place/search_state.h"

#include <algorithm>

#include "base/prefetch.h"

namespace muster::engine {

void SearchState::begin(GangId id, const Demand& wanted, const Goal& goal, RoomMaker* roomMaker) {
  gang = &cluster.gangs[id];
  demand = &wanted;
  maker = roomMaker;
  // Members with filters of their own are bound for nodes far apart in memory, so those are asked for all at once.
  for (const MemberSet& it : wanted.groups.size() > 1 ? std::span(wanted.groups) : std::span<const MemberSet>()) {
    const std::vector<NodeId>& allowed = it.shape->filter->pool().members();
    if (!allowed.empty()) prefetchRecord(cluster.nodes[allowed.front()].room);
  }
  tally.reset(*gang, wanted, goal);
  probes.clear();
  for (const MemberSet& it : wanted.groups)
    probes.push_back(cluster.probe(cluster.pods[it.pods.back()].spec, *it.shape));
  for (Probe& probe : leavesSpares ? std::span(probes) : std::span<Probe>()) probe.leavesSpares = true;
  // The whole gang must end before a drain. One that waits for evictions cannot tell when it will start.
  for (Probe& probe : cluster.draining ? std::span(probes) : std::span<Probe>()) {
    if (probe.endsAt > 0)
      probe.endsAt = maker != nullptr ? kNever : std::clamp(cluster.now + wanted.timeLimit, probe.endsAt, kNever);
  }
  placements.clear();
  placedGroups_.clear();
  breaches.clear();
  scopes.assign(gang->parts.size(), std::nullopt);
  scoped_.clear();
  if (gang->hasTopology) findAnchors();
  if (maker != nullptr) maker->restart();
}

void SearchState::rewind(const Checkpoint& to) {
  if (maker != nullptr && cluster.mark() > to.mark) maker->restart();
  cluster.undo(to.mark);
  for (; placements.size() > to.placements; placements.pop_back(), placedGroups_.pop_back())
    tally.take(placedGroups_.back(), -1);
  for (; scoped_.size() > to.scopes; scoped_.pop_back()) scopes[scoped_.back()].reset();
}

bool SearchState::withinLimits(PodId pod, NodeId node) {
  while (const Breach breach = cluster.breach(pod, node)) {
    if (maker != nullptr && maker->makeQuota(breach)) continue;
    if (std::ranges::find(breaches, breach.queue, &Breach::queue) == breaches.end()) breaches.push_back(breach);
    return false;
  }
  return true;
}

void SearchState::seat(int index, NodeId node, DeviceSet devices, Pool* pool) {
  const PodId pod = nextPod(index);
  cluster.seat(pod, {node, Presence::Running, devices});
  placements.push_back({pod, node, devices, pool});
  placedGroups_.push_back(index);
  tally.take(index, 1);
}

int SearchState::vacanciesOn(const Restart::Home& home) const {
  if (std::ranges::count(probes.front().avoided, home.node) > 0) return 0;
  const auto isMember = [&](PodId id) {
    const PodRecord& pod = cluster.pods[id];
    return pod.seat.presence == Presence::Running && pod.spec.gang != kNone && &cluster.gangs[pod.spec.gang] == gang;
  };
  return std::max(home.pods - static_cast<int>(std::ranges::count_if(cluster.nodes[home.node].pods, isMember)), 0);
}

const Level& SearchState::levelAt(const model::TopologyConstraint& constraint, int index) {
  return cluster.nodes.level(std::span(constraint.levels).first(index + 1));
}

bool SearchState::needsScope(int part) const {
  return gang->hasTopology && !scopes[part] && (topology(part).required >= 0 || topology(part).preferred >= 0);
}

void SearchState::setScope(int part, const Scope& scope) {
  scopes[part] = scope;
  scoped_.push_back(part);
}

Pool* SearchState::narrow(Pool& pool, int part) {
  if (part == kNone || !gang->hasTopology) return &pool;
  Pool* outer = narrow(pool, gang->parentOf(part));
  const std::optional<Scope>& scope = scopes[part];
  return outer != nullptr && scope && scope->level != nullptr ? outer->split(*scope->level).pool(scope->domain) : outer;
}

void SearchState::findAnchors() {
  anchors.assign(gang->parts.size(), kNone);
  if (gang->running == 0 && gang->parts[0].held == 0) return;
  for (const PodId id : gang->pods) {
    const PodRecord& pod = cluster.pods[id];
    const bool stays = pod.seat.presence == Presence::Running || isHeld(pod.seat.presence);
    if (!stays || !cluster.nodes[pod.seat.node].present) continue;
    for (int part = pod.leaf; part != kNone; part = gang->parentOf(part)) {
      if (anchors[part] == kNone || pod.seat.node < anchors[part]) anchors[part] = pod.seat.node;
    }
  }
}

}  // namespace muster::engine
