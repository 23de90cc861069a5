#include "engine/templates/restarts.h"

#include <algorithm>

namespace muster::engine {
namespace {

constexpr Duration kRestartRemembered = kHour;
constexpr size_t kMostAvoided = 4;
// Room is kept for the pods' grace period, up to a point, and then for their owner to replace them.
constexpr Duration kLongestGraceKept = 2 * kMinute;
constexpr Duration kKeptAfterGrace = kMinute;

}  // namespace

Restart& Restarts::restartOf(GangId id, Time now) {
  GangRecord& gang = cluster_.gangs[id];
  if (!gang.restarts(now)) gang.restart = std::make_unique<Restart>();
  gang.restart->until = now + kRestartRemembered;
  return *gang.restart;
}

void Restarts::avoidNodeOf(PodId id, Time now) {
  const PodRecord& pod = cluster_.pods[id];
  if (pod.spec.gang == kNone || pod.seat.node == kNone) return;
  std::vector<NodeId>& avoided = restartOf(pod.spec.gang, now).avoided;
  std::erase(avoided, pod.seat.node);
  if (avoided.size() == kMostAvoided) avoided.erase(avoided.begin());
  avoided.push_back(pod.seat.node);
}

void Restarts::stopAvoiding(PodId id, const Symbol& node) {
  const GangId gang = cluster_.pods[id].spec.gang;
  if (gang == kNone || !cluster_.gangs[gang].restart) return;
  std::erase_if(cluster_.gangs[gang].restart->avoided, [&](NodeId it) { return cluster_.nodes[it].spec.name == node; });
}

void Restarts::keepNodesOf(PodId id, Time now) {
  const model::Pod& lost = cluster_.pods[id].spec;
  if (lost.gang == kNone) return;
  Restart& restart = restartOf(lost.gang, now);
  restart.since = now;
  restart.keptUntil = now + std::min(lost.gracePeriod, kLongestGraceKept) + kKeptAfterGrace;

  std::vector<PodId> members = cluster_.gangs[lost.gang].pods;
  std::ranges::stable_sort(members, ranksBefore,
                           [&](PodId member) -> std::string_view { return cluster_.pods[member].spec.name; });
  restart.former.clear();
  HashMap<NodeId, size_t> indices;
  for (const PodId member : members) {
    const Seat& seat = cluster_.pods[member].seat;
    if (seat.presence != Presence::Running && seat.presence != Presence::Leaving) continue;
    const auto [entry, added] = indices.try_emplace(seat.node, restart.former.size());
    if (added) restart.former.push_back({seat.node});
    ++restart.former[entry->second].pods;
  }
}

void Restarts::stopKeeping(GangId id) {
  if (const auto& restart = cluster_.gangs[id].restart) restart->keptUntil = 0;
  if (keepers_.contains(id)) release(id);
}

GangId Restarts::keeperOf(GangId id) {
  const auto [entry, added] = keepers_.try_emplace(id);
  if (!added) return entry->second;
  return entry->second = cluster_.addGang(keeperFor(cluster_.gangs[id].spec));
}

void Restarts::removePod(PodId id) {
  const PodRecord& pod = cluster_.pods[id];
  const GangId gangId = pod.spec.gang;
  if (gangId == kNone || !cluster_.gangs[gangId].restart) return cluster_.removePod(id);
  const GangRecord& gang = cluster_.gangs[gangId];
  const Restart& restart = *gang.restart;
  const NodeId node = pod.seat.node;
  // An admitted gang has stand-ins of its own.
  if (restart.keptUntil <= cluster_.now || gang.spec.holdsWithoutPods || node == kNone || isHeld(pod.seat.presence) ||
      (pod.spec.started > restart.since && !pod.spec.standIn) || !pod.shape->filter->allows(node)) {
    return cluster_.removePod(id);
  }
  model::Pod standIn{
      .namespaceName = pod.spec.namespaceName,
      .name = pod.spec.name,
      .needs = model::intern({.requests = pod.spec.needs->requests, .gpuShare = pod.spec.needs->gpuShare}),
      .state = model::PodState::Bound,
      .node = cluster_.nodes[node].spec.name,
      .gpus = pod.spec.gpus,
      .started = restart.since,
      .gracePeriod = 0,
      .timeLimit = restart.keptUntil - restart.since,
      .recreated = true,
      .standIn = true};
  const Request request = pod.shape->request;
  cluster_.removePod(id);
  // Where it does not fit, the room was promised to another gang.
  if (gang.satisfied() || !cluster_.nodes[node].room.fits(request)) return;
  standIn.gang = keeperOf(gangId);
  cluster_.addPod(std::move(standIn));
}

// Returns for how many pods it was kept.
int Restarts::release(GangId id) {
  const GangId keeper = keepers_.extract(id).mapped();
  const std::vector<PodId> standIns = cluster_.gangs[keeper].pods;
  for (const PodId standIn : standIns) cluster_.removePod(standIn);
  cluster_.removeGang(keeper);
  return static_cast<int>(standIns.size());
}

bool Restarts::hasItsMembers(GangId id) {
  const GangRecord& gang = cluster_.gangs[id];
  if (gang.satisfied(0, true)) return true;
  const Demand& demand = cluster_.demand(id);
  return !demand.groups.empty() && !search_.leastCharge(id, demand, {Goal::Aim::Minimum, kNone, true}).empty();
}

void Restarts::review() {
  for (auto next = keepers_.begin(); next != keepers_.end();) {
    const auto [id, keeper] = *next++;
    const GangRecord& gang = cluster_.gangs[id];
    if (gang.restart->keptUntil <= cluster_.now || !cluster_.mayPlace(gang) || lostRoom(keeper)) {
      stopKeeping(id);
    } else if (hasItsMembers(id)) {
      // The scheduler serves these before anyone else.
      const int pods = std::min(release(id), gang.pending);
      cluster_.changes.upsetHolds.insert(cluster_.changes.upsetHolds.end(), pods, id);
    }
  }
}

bool Restarts::lostRoom(GangId keeper) const {
  return cluster_.gangs[keeper].running < std::ssize(cluster_.gangs[keeper].pods);
}

Time Restarts::nextDecision() const {
  Time next = kNever;
  for (const auto& [id, keeper] : keepers_)
    next = std::min(next, lostRoom(keeper) ? cluster_.now : cluster_.gangs[id].restart->keptUntil);
  return next;
}

}  // namespace muster::engine
