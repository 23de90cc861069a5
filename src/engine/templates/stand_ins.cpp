#include "engine/templates/stand_ins.h"

#include <algorithm>

#include "engine/place/held_seats.h"
#include "engine/templates/exclusive.h"

namespace muster::engine {

using model::PodState;

namespace {

constexpr Duration kOwnPodsComeWithin = 30 * kSecond;

bool isOptional(const GangRecord& gang, int leaf) {
  for (int part = gang.parentOf(leaf); part != kNone; part = gang.parentOf(part)) {
    if (gang.parts[part].minChildren == 0) return true;
  }
  return false;
}

}  // namespace

model::Pod standInFor(const model::Gang& gang, const model::Template& members) {
  model::Pod pod{.namespaceName = members.namespaceName,
                 .labels = members.labels,
                 .needs = members.needs,
                 .subgroup = members.subgroup,
                 .gracePeriod = 0,
                 .timeLimit = members.timeLimit,
                 .neverEnds = members.neverEnds,
                 .standIn = true};
  markExclusive(gang, pod);
  return pod;
}

void StandIns::note(const Changes& changes) {
  for (const GangId id : changes.gangs) {
    if (!cluster_.gangs[id].spec.templates.empty() || (!tracked_.empty() && tracked_.contains(id))) due_.insert(id);
  }
  if (!changes.layout) return;
  for (const auto& [id, tracked] : tracked_) due_.insert(id);
}

void StandIns::syncAll() {
  dueLater_.moveDue(cluster_.now, due_);
  for (const GangId id : std::exchange(due_, {})) sync(id);
}

bool StandIns::runsRealPods(const GangRecord& gang, NodeId node) const {
  return std::ranges::any_of(gang.pods, [&](PodId id) {
    const PodRecord& pod = cluster_.pods[id];
    return pod.seat.presence == Presence::Running && !pod.spec.standIn && (node == kNone || pod.seat.node == node);
  });
}

// This also removes the stand-ins that are of no more use.
StandIns::Census StandIns::takeCensus(GangId id, const Tracked& tracked) {
  const GangRecord& gang = cluster_.gangs[id];
  Census census{std::vector<Roll>(tracked.templates.size())};
  std::vector<int> rollOf(gang.parts.size(), kNone);
  for (int index = 0; index < std::ssize(tracked.templates); ++index) {
    rollOf[tracked.templates[index].subgroup] = index;
    census.rolls[index].wanted = tracked.templates[index].count;
  }
  for (const PodId member : std::vector(gang.pods)) {
    const PodRecord& pod = cluster_.pods[member];
    const PodState state = pod.spec.state;
    const int index = pod.leaf == kNone ? kNone : rollOf[pod.leaf];
    if (pod.spec.standIn) {
      const bool seated = pod.seat.node != kNone;
      // Room that is kept for a later stage must not keep the current one from starting.
      const bool inTheWay =
          seated && index != kNone && isOptional(gang, pod.leaf) && !gang.satisfied(0, true) && runsRealPods(gang);
      if (index != kNone && !inTheWay && state != PodState::Terminating &&
          pod.spec.needs == tracked.prototypes[index].needs && (!seated || pod.shape->filter->allows(pod.seat.node))) {
        census.rolls[index].standIns.push_back(member);
      } else {
        const bool losesSeat = seated && state != PodState::Terminating;
        census.lostSeat |= losesSeat;
        if (losesSeat && gang.workload && !pod.shape->filter->allows(pod.seat.node) &&
            !runsRealPods(gang, pod.seat.node))
          cluster_.noteLostNode(id, cluster_.nodes[pod.seat.node].spec.name);
        cluster_.removePod(member);
      }
      continue;
    }
    const bool live = state == PodState::Pending || state == PodState::Bound;
    census.live += static_cast<int>(live);
    if (index == kNone) continue;
    // An oversized pod that is older than the grant is not the job's, whose own pods get a moment to come.
    const Time since = pod.overage && pod.seat.node == kNone ? gang.workload->spec.grant->since : -1;
    if (state == PodState::Pending && pod.spec.created <= since && cluster_.now < since + kOwnPodsComeWithin) {
      dueLater_.add(since + kOwnPodsComeWithin, id);
      continue;
    }
    Roll& roll = census.rolls[index];
    if (live || (state == PodState::Succeeded && !tracked.templates[index].renewed)) --roll.wanted;
    if (state == PodState::Pending && pod.seat.node == kNone) roll.arrived.push_back(member);
  }
  const bool active = !gang.spec.frozen && (gang.spec.holdsWithoutPods || census.live > 0);
  const auto byRank = [&](PodId left, PodId right) {
    return ranksBefore(cluster_.pods[left].spec.name, cluster_.pods[right].spec.name);
  };
  for (Roll& roll : census.rolls) {
    roll.wanted = active ? std::max(roll.wanted, 0) : 0;
    std::ranges::stable_sort(roll.standIns, byRank);
    std::ranges::stable_sort(roll.arrived, byRank);
    std::ranges::stable_partition(roll.arrived, [&](PodId it) { return cluster_.pods[it].overage == nullptr; });
  }
  return census;
}

bool StandIns::seatForGood(std::span<const Placement> plan) {
  // Room that is held there for others comes only after this gang's.
  if (!seatAheadOfHeld(cluster_, picker_, plan, [](PodId /*held*/) { return true; })) return false;
  cluster_.commit();
  return true;
}

// A restarting gang's stand-ins took what was free while its old pods were still leaving its own nodes.
void StandIns::reseat(GangId id) {
  std::vector<PodId> seated = cluster_.gangs[id].pods;
  std::erase_if(seated, [&](PodId member) { return cluster_.pods[member].seat.presence != Presence::Running; });
  if (seated.empty()) return;
  Trial trial(cluster_);
  for (const PodId member : seated) cluster_.unseat(member);
  if (search_.run(id, cluster_.demandOf(seated), {Goal::Aim::Everything}) != Outcome::Placed) return;
  // To commit the same seats would make the gang due again, for ever.
  const auto stays = [&](PodId it) {
    return cluster_.nodes[cluster_.pods[it].seat.node].spec.name == cluster_.pods[it].spec.node;
  };
  if (std::ranges::all_of(seated, stays)) return;
  cluster_.commit();
  trial.keep();
  for (const PodId member : seated)
    cluster_.pods[member].spec.node = cluster_.nodes[cluster_.pods[member].seat.node].spec.name;
}

// Every pod that is due a seat gets one, or none does: a real pod may ask for more than its template said.
bool StandIns::handOverSeats(std::vector<Roll>& rolls) {
  Trial trial(cluster_);
  std::vector<Placement> plan;
  for (const Roll& roll : rolls) {
    auto first = roll.standIns.begin();
    for (const PodId arrival : roll.arrived) {
      const Filter& filter = *cluster_.pods[arrival].shape->filter;
      const auto runs = [&](PodId id) { return cluster_.pods[id].seat.presence == Presence::Running; };
      first = std::find_if(first, roll.standIns.end(), runs);
      if (first == roll.standIns.end()) break;
      const auto found = std::find_if(first, roll.standIns.end(),
                                      [&](PodId id) { return runs(id) && filter.allows(cluster_.pods[id].seat.node); });
      if (found == roll.standIns.end()) return false;
      plan.push_back({arrival, cluster_.pods[*found].seat.node, cluster_.pods[*found].seat.devices});
      cluster_.unseat(*found);
    }
  }
  if (!seatForGood(plan)) return false;
  for (Roll& roll : rolls) {
    std::erase_if(roll.standIns, [&](PodId id) {
      const bool relieved = cluster_.pods[id].spec.state == PodState::Bound && cluster_.pods[id].seat.node == kNone;
      if (relieved) cluster_.removePod(id);
      return relieved;
    });
  }
  return trial.keep();
}

// Returns whether it added any.
bool StandIns::resize(GangId id, Roll& roll, const model::Pod& prototype, bool& lostSeat) {
  const auto seated = [&](PodId member) { return cluster_.pods[member].seat.node != kNone; };
  if (std::ssize(roll.standIns) > roll.wanted) std::ranges::stable_partition(roll.standIns, seated);
  for (; std::ssize(roll.standIns) > roll.wanted; roll.standIns.pop_back()) {
    lostSeat |= seated(roll.standIns.back());
    restarts_.removePod(roll.standIns.back());
  }
  const bool grows = std::ssize(roll.standIns) < roll.wanted;
  while (std::ssize(roll.standIns) < roll.wanted) {
    model::Pod pod = prototype;
    pod.name = std::to_string(roll.standIns.size());
    pod.gang = id;
    pod.created = cluster_.now;
    roll.standIns.push_back(cluster_.addPod(std::move(pod)));
  }
  return grows;
}

void StandIns::sync(GangId id) {
  const GangRecord& gang = cluster_.gangs[id];
  if (gang.spec.templates.empty()) return dismiss(id);
  Tracked& tracked = tracked_[id];
  if (tracked.templates != gang.spec.templates) {
    tracked.templates = gang.spec.templates;
    tracked.prototypes.clear();
    for (const model::Template& members : tracked.templates)
      tracked.prototypes.push_back(standInFor(gang.spec, members));
  }
  Census census = takeCensus(id, tracked);
  if (gang.satisfied() && cluster_.settings.allocate && !gang.spec.frozen) {
    const auto hasArrivals = [](const Roll& roll) { return !roll.arrived.empty(); };
    if (gang.restarts(cluster_.now) && std::ranges::any_of(census.rolls, hasArrivals) && !runsRealPods(gang))
      reseat(id);
    handOverSeats(census.rolls);
  }
  bool grew = false;
  const auto resizeAll = [&] {
    for (size_t index = 0; index < census.rolls.size(); ++index)
      grew |= resize(id, census.rolls[index], tracked.prototypes[index], census.lostSeat);
  };
  resizeAll();

  const bool started = runsRealPods(gang);
  // A Workload's maker may act on its recorded nodes. So a lost one is replaced alone, unless the job is restarting.
  const bool staysPut = gang.workload && gang.hasTopology && !gang.restart && cluster_.lostNodes.contains(id);
  if (!started && !staysPut && gang.running > 0 && !gang.satisfied()) {
    // Part of its room is no use to the gang, and would pin it to that topology domain.
    for (Roll& roll : census.rolls) {
      for (const PodId member : std::exchange(roll.standIns, {})) cluster_.removePod(member);
    }
    census.lostSeat = true;
    resizeAll();
  }
  // The gang had this room, so it gets it back before anyone else is served.
  if (census.lostSeat || (grew && tracked.hadRoom && (started || gang.spec.holdsWithoutPods))) {
    cluster_.changes.upsetHolds.insert(cluster_.changes.upsetHolds.end(), gang.pending, id);
  }
  tracked.hadRoom = gang.running + gang.nominated > 0;
}

void StandIns::seatAt(GangId id, std::span<const Spot> spots) {
  sync(id);
  const GangRecord& gang = cluster_.gangs[id];
  std::vector<std::vector<PodId>> waiting(gang.parts.size());
  for (const MemberSet& group : cluster_.demand(id).groups) {
    waiting[group.leaf].insert(waiting[group.leaf].end(), group.pods.rbegin(), group.pods.rend() - group.next);
  }
  std::vector<Placement> plan;
  bool allowed = true;
  for (const Spot& spot : spots) {
    if (waiting[spot.leaf].empty()) continue;
    plan.push_back({waiting[spot.leaf].back(), spot.node, spot.devices});
    waiting[spot.leaf].pop_back();
    allowed &= cluster_.pods[plan.back().pod].shape->filter->allows(spot.node);
  }
  Trial trial(cluster_);
  if (allowed && seatForGood(plan)) {
    trial.keep();
  } else {
    cluster_.changes.upsetHolds.insert(cluster_.changes.upsetHolds.end(), gang.pending, id);
  }
  if (const auto found = tracked_.find(id); found != tracked_.end()) found->second.hadRoom = true;
}

void StandIns::dismiss(GangId id) {
  if (tracked_.erase(id) == 0) return;
  for (const PodId member : std::vector(cluster_.gangs[id].pods)) {
    if (cluster_.pods[member].spec.standIn) cluster_.removePod(member);
  }
}

}  // namespace muster::engine
