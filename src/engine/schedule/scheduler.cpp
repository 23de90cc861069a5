#include "engine/schedule/scheduler.h"

namespace muster::engine {

namespace {

// A gang starts no pod in the batch that evicts from it: the eviction may be refused, or suspend its job.
constexpr Duration kRestAfterEviction = kSecond;
// A hold that keeps breaking must not keep the batch from ending. Its gang still waits in line.
constexpr int kMostRestoresPerBatch = 64;

}  // namespace

bool Scheduler::Throttle::take(const Cluster& cluster) {
  if (next(cluster) > cluster.now) return false;
  notBefore = cluster.now + period;
  doneAtVersion = cluster.version;
  return true;
}

model::Decisions Scheduler::decide(Time now) {
  cluster_.now = std::max(cluster_.now, now);
  ++cluster_.batch;
  rationedEffort_ = 0;
  restoredInBatch_.clear();
  cluster_.queues.beginBatch(cluster_.now);
  picker_.scorer().refresh();
  while (!resting_.empty() && resting_.begin()->first <= cluster_.now)
    cluster_.noteGangChange(resting_.extract(resting_.begin()).value().second);
  for (model::Eviction& released : lateBinds_.release()) {
    holds_.drop(released.gang);
    decisions_.evictions.push_back(std::move(released));
  }
  absorbChanges();
  holds_.reviewAwaited();
  while (settleHold() || restoreHold()) absorbChanges();
  retryClaims();

  for (;;) {
    absorbChanges();
    if (settleHold() || restoreHold()) continue;
    for (const QueueId leaf : lines_.takeTouched()) {
      turns_.refresh(leaf, lines_);
      if (!lines_.of(leaf).reservers.empty()) reserveChecks_.insert(leaf);
    }
    if (Line* line = turns_.next()) {
      serve(*line);
    } else if (auto released = shortGangs_.releaseNext()) {
      holds_.drop(released->gang);
      decisions_.evictions.push_back(std::move(*released));
    } else if (!reserveNext()) {
      break;
    }
  }
  reportNominations();
  cluster_.queues.endBatch();
  cluster_.shapes.sweep();
  return std::exchange(decisions_, {});
}

void Scheduler::catchUp(Time now) {
  cluster_.now = std::max(cluster_.now, now);
  absorbChanges();
  // A gang that looks short is being bound by the leader.
  shortGangs_.restartClocks();
  lateBinds_.forgetHarmless();
  cluster_.shapes.sweep();
}

Time Scheduler::nextDecision() const {
  Time next = std::min({claimTimer_, holds_.nextReview(), shortGangs_.nextDeadline()});
  if (lines_.anyClaimants() || !holds_.reservers().empty())
    next = std::min(next, claimsToRetry_.empty() ? claimRetry_.next(cluster_) : claimRetriesFrom_);

  if (!setAside_.empty()) next = std::min(next, reserveRetry_.next(cluster_));
  if (!reserveTimers_.empty()) next = std::min(next, reserveTimers_.begin()->first);
  if (!resting_.empty()) next = std::min(next, resting_.begin()->first);
  return std::max(next, cluster_.now);
}

void Scheduler::absorbChanges() {
  Changes& changes = cluster_.changes;
  if (std::exchange(changes.queues, false)) {
    lines_.clear();
    reserveChecks_.clear();
    reserveTimers_.clear();
    neverFitting_.clear();
    setAside_.clear();
  }
  for (const GangId gang : std::exchange(changes.upsetHolds, {})) toRestore_[gang] += std::max(holds_.drop(gang), 1);
  neighbour_->note(changes);
  for (const GangId id : changes.gangs) {
    cluster_.gangs[id].changed = false;
    refile(id);
    shortGangs_.review(id);
  }
  for (const NodeId node : changes.freedNodes) wakeForNode(node);
  for (const QueueId queue : changes.easedQueues) lines_.wakeForQueue(queue);
  for (const uint64_t term : changes.terms) lines_.wakeForTerm(term);
  if (changes.layout) lines_.wakeForLayout();
  if (changes.layout || changes.permanentRoom) reviveReservers(neverFitting_);
  if (changes.layout || changes.evictionUndone) holds_.reviewAll();
  changes.gangs.clear();
  changes.freedNodes.clear();
  changes.easedQueues.clear();
  changes.terms.clear();
  changes.layout = changes.permanentRoom = changes.evictionUndone = false;
}

void Scheduler::refile(GangId id) {
  const GangRecord& gang = cluster_.gangs[id];
  if (gang.pending == 0 || !isAdmissible(cluster_, gang)) return lines_.unfile(id);
  if (gang.lastEvicted && cluster_.now < *gang.lastEvicted + kRestAfterEviction) {
    resting_.emplace(*gang.lastEvicted + kRestAfterEviction, id);
    return lines_.unfile(id);
  }
  const Demand& demand = cluster_.demand(id);
  // Rules between pods do not count held ones, so such a gang grows only once they are bound.
  const auto held = holds_.of(id);
  const auto hasRules = [](const Group& group) { return group.shape->rules.dependOnOrder(); };
  if (demand.groups.empty() ||
      (!held.empty() && (held.front().reserved || std::ranges::any_of(demand.groups, hasRules)))) {
    return lines_.unfile(id);
  }
  lines_.file(orderOf(cluster_, id), signatureOf(gang, id, demand), gang.queue);
}

void Scheduler::wakeForNode(NodeId node) {
  const NodeState& state = cluster_.nodes[node];
  if (!state.present) return;
  holds_.noteFreed(node);
  if (!anyReservations()) return lines_.wakeForRoom(node, state.room);
  // Some work may use reserved room.
  Room room = state.room;
  for (const PodId id : state.pods) {
    const PodRecord& pod = cluster_.pods[id];
    if (pod.seat.presence == Presence::Reserved) room.giveBack(pod.shape->request, pod.seat.devices);
  }
  lines_.wakeForRoom(node, room);
}

bool Scheduler::settleHold() {
  const auto settled = holds_.settleNext();
  if (!settled) return false;
  bind(settled->bound);
  if (settled->broken) toRestore_[settled->gang] += holds_.drop(settled->gang);
  // A queue that had a reservation may make the next.
  if (const QueueId queue = cluster_.gangs[settled->gang].queue; queue != kNone) lines_.touch(queue);
  return true;
}

std::optional<Plan> Scheduler::planRestoring(GangId id) {
  const GangRecord& gang = cluster_.gangs[id];
  const Demand& demand = cluster_.demand(id);
  const auto plan = [&]() -> std::optional<Plan> {
    for (const Goal& goal : demand.groups.empty() ? std::vector<Goal>() : goalsOf(gang, demand)) {
      if (auto made = planner_.plan(id, demand, goal, {}, Grounds::Terminating)) return made;
    }
    return std::nullopt;
  };
  if (auto made = plan(); made || gang.spec.templates.empty() || !anyReservations()) return made;
  // A reservation waits for this gang to end, which it cannot without its room.
  const Trial trial(cluster_);
  for (const GangId reserver : holds_.reservers()) {
    if (reserver != id) holds_.lift(reserver);
  }
  neighbour_->liftReservations();
  return plan();
}

// Before anyone else is served, gives a gang back the room that its victims are freeing.
bool Scheduler::restoreHold() {
  if (toRestore_.empty()) return false;
  const auto [id, pods] = *toRestore_.begin();
  toRestore_.erase(id);
  if (++restoredInBatch_[id] > kMostRestoresPerBatch) return true;
  const GangRecord& gang = cluster_.gangs[id];
  for (const PodId member : gang.pods) {
    const model::Pod& pod = cluster_.pods[member].spec;
    if (pod.state == model::PodState::Pending && !pod.node.empty()) holds_.noteNominated(member);
  }
  for (int left = pods; left > 0 && isAdmissible(cluster_, gang) && cluster_.settings.allocate;) {
    const std::optional<Plan> plan = planRestoring(id);
    if (!plan) break;
    left -= static_cast<int>(plan->placements.size());
    holds_.add(id, *plan);
  }
  if (gang.queue != kNone) lines_.touch(gang.queue);
  return true;
}

void Scheduler::serve(Line& line) {
  const GangId id = line.head().gang;
  const GangRecord& gang = cluster_.gangs[id];
  const Demand& demand = cluster_.demand(id);
  const std::vector<Goal> goals = goalsOf(gang, demand);
  lines_.touch(line.queue);

  std::vector<Goal> possible;
  std::vector<Breach> breaches;
  for (const Goal& goal : goals) {
    const Outcome outcome = allocate(id, demand, goal);
    if (outcome == Outcome::Placed) return;
    if (outcome == Outcome::MissingMembers) continue;
    possible.push_back(goal);
    std::ranges::copy(search_.breaches(), std::back_inserter(breaches));
    if (backfill(id, demand, goal)) return;
    std::ranges::copy(search_.breaches(), std::back_inserter(breaches));
  }
  const Claimed claimed = gang.spec.mayPreempt ? claimAny(line, demand, possible) : Claimed::No;
  if (claimed == Claimed::Yes) return;
  if (claimed == Claimed::HeldByBrake) lines_.holdForBrake(line);
  if (possible.empty()) return lines_.parkForGood(line);
  if (gang.spec.holdsWithoutPods && gang.running > 0 && anyReservations()) toRestore_[id] += gang.pending;
  lines_.park(line, gang, demand, breaches);
}

Outcome Scheduler::allocate(GangId gang, const Demand& demand, const Goal& goal) {
  Trial trial(cluster_);
  const Outcome outcome = search_.run(gang, demand, goal);
  if (outcome != Outcome::Placed) return outcome;
  if (!cluster_.settings.allocate) return Outcome::NoRoom;
  const GangRecord& record = cluster_.gangs[gang];
  const bool leansOnHeldPods = record.parts[0].held > 0 && !record.intact();
  if (leansOnHeldPods) {
    cluster_.undo(trial.mark());
    holds_.add(gang, {.placements = search_.placements()});
  } else {
    cluster_.commit();
    bind(search_.placements());
  }
  trial.keep();
  return outcome;
}

void Scheduler::bind(std::span<const Placement> placements) {
  for (const Placement& placement : placements) {
    const PodRecord& pod = cluster_.pods[placement.pod];
    decisions_.bindings.push_back({placement.pod, pod.spec.node, deviceIndices(pod.seat.devices)});
  }
}

void Scheduler::reportNominations() {
  boost::unordered_flat_set<PodId> reported;
  for (const auto& [id, serial] : holds_.takeNominated()) {
    PodRecord& pod = cluster_.pods[id];
    const bool waiting = pod.spec.state == model::PodState::Pending || pod.spec.state == model::PodState::Gated;
    if (pod.serial != serial || !waiting || !reported.insert(id).second) continue;
    pod.spec.node = pod.seat.presence == Presence::Claimed ? cluster_.nodes[pod.seat.node].spec.name : Symbol();
    decisions_.nominations.push_back({id, pod.spec.node});
  }
}

}  // namespace muster::engine
