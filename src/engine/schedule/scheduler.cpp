#include "engine/schedule/scheduler.h"

#include <algorithm>

namespace muster::engine {
namespace {

using Trigger = WaitList::Trigger;

// A hold that keeps breaking must not keep the batch from ending.
constexpr int kMostRestoresPerBatch = 64;

}  // namespace

void Scheduler::decide() {
  restoredInBatch_.clear();
  parts_.starter.beginBatch();
  retries_.beginBatch();
  reservations_.beginBatch();
  while (resting_.next() <= cluster_.now) cluster_.noteGangChange(resting_.takeNext());
  // A reservation keeps quota from fewer workloads on a busy cluster.
  cluster_.changes.reservations |=
      std::exchange(wasSteady_, cluster_.turnover.isSteady()) != cluster_.turnover.isSteady();
  absorbChanges();
  waitList_.wakeForTime();
  policies_.fairShare.beginBatch();
  policies_.byFlavor.beginBatch();
  holds_.reviewAwaited();
  if (!hasDecided_) {
    seatNominatedPods();
    serveFormerClaimants();
  }
  for (;;) {
    absorbChanges();
    waitList_.shortLines().review();
    if (Line* line = toRestore_.empty() ? reservations_.firstForRareRoom() : nullptr) {
      serve(*line);
      continue;
    }
    if (settleHold() || restoreHold() || spares_.reviewNext()) continue;
    refreshTouchedQueues();
    // A restart forgets the reservations. They come back before the work behind them can take their room.
    if (!hasDecided_ && reservations_.reserveNext()) continue;
    if (Line* line = nextLine()) {
      serve(*line);
    } else if (!shortGangs_.releaseNext() && !mending_.releaseNext() && !retries_.run() &&
               !parts_.starter.unsentEvictions().takeBackUnclaimed() && !reservations_.reserveNext()) {
      break;
    }
  }
  hasDecided_ = true;
  reportNominations();
  mending_.report();
  cluster_.queues.endBatch();
}

Time Scheduler::nextDecision() const {
  const Time next =
      std::min({retries_.nextDecision(), reservations_.nextDecision(), holds_.nextReview(), shortGangs_.nextDeadline(),
                mending_.nextDecision(), spares_.nextDecision(), resting_.next(), waitList_.nextWake()});
  return std::max(next, cluster_.now);
}

void Scheduler::wakeHeldPlans() {
  waitList_.wakeAll(Trigger::Brake);
  // A gang whose own pods are reserved is in no line.
  if (!holds_.reservers().empty()) parts_.starter.setRetryAt(cluster_.now);
}

void Scheduler::dropHold(GangId id) {
  LostHold& lost = toRestore_[id];
  lost.reserved |= holds_.reservers().contains(id);
  lost.pods += std::max(holds_.drop(id), 1);
}

void Scheduler::absorbChanges() {
  parts_.workloads.keepKinTogether();
  Changes& changes = cluster_.changes;
  if (changes.queues) {
    waitList_.clear();
    std::ranges::copy(holds_.ofCandidates(), std::back_inserter(changes.upsetHolds));
  }
  for (const GangId id : std::exchange(changes.endedHolds, {})) holds_.drop(id);
  for (const GangId id : std::exchange(changes.upsetHolds, {})) dropHold(cluster_.ownerOf(id));
  standIns_.note(changes);
  policies_.fairShare.note(changes);
  policies_.byFlavor.note(changes);
  reservations_.note(changes);
  spares_.note(changes);
  for (const GangId id : changes.gangs) {
    cluster_.gangs[id].changed = false;
    refile(id);
    shortGangs_.review(id);
    mending_.review(id);
  }
  for (const NodeId node : changes.freedNodes) wakeForNode(node);
  if (!changes.freedNodes.empty() || changes.layout) waitList_.shortLines().noteMoreRoom();
  changes.easedQueues.erase(std::ranges::unique(changes.easedQueues).begin(), changes.easedQueues.end());
  for (const QueueId queue : changes.easedQueues) {
    waitList_.wakeForQueue(queue);
    wakeForGuarantee(queue);
    holds_.noteEased(queue);
  }
  for (const uint64_t term : changes.terms) waitList_.wakeAll(Trigger::Term, term);
  if (changes.layout) waitList_.wakeAll(Trigger::Layout);
  if (changes.reservations) waitList_.wakeAll(Trigger::Reservation);
  if (changes.layout || changes.evictionUndone) holds_.reviewAll();
  if (!changes.easedQueues.empty() || changes.unblocked) holds_.reviewNominatedWorkloads();
  changes.clear();
}

void Scheduler::refile(GangId id) {
  const GangRecord& gang = cluster_.gangs[id];
  const bool forGrant = waitsForGrant(cluster_, gang);
  if (!forGrant && (gang.pending == 0 || !cluster_.mayPlace(gang))) return waitList_.unfile(id);
  // A gang starts no pod in the batch that evicts from it: the eviction may be refused, or suspend its job.
  // A new grant would keep the pods of the last one running, on room that is promised to their claimant.
  const std::optional<Time> stopped = forGrant ? parts_.workloads.stopDueAt(id) : gang.lastEvicted;
  const Time restsUntil = std::max(gang.restsUntil, stopped ? *stopped + kRest : 0);
  if (cluster_.now < restsUntil) {
    resting_.add(restsUntil, id);
    return waitList_.unfile(id);
  }
  const auto held = holds_.of(id);
  const uint64_t evictors = cluster_.evictionGraph.fingerprintOf(gang.key());
  if (forGrant) {
    if (!held.empty() && !held.front().reserved) return waitList_.unfile(id);
    // A workload with a reservation waits in a line of its own, since another flavor may come free first.
    const uint64_t signature = signatureOfWorkload(cluster_, id) + evictors + (held.empty() ? 0 : id + 1);
    return waitList_.file(orderOf(cluster_, id), signature, gang.queue);
  }
  const Demand& demand = cluster_.demand(id);
  // Rules between pods do not count held ones, so such a gang grows only once they are bound.
  const auto hasRules = [](const MemberSet& group) { return group.shape->rules.dependOnOrder(); };
  const bool awaitsHeld = !held.empty() && (held.front().reserved || std::ranges::any_of(demand.groups, hasRules));
  if (demand.groups.empty() || awaitsHeld) return waitList_.unfile(id);
  waitList_.file(orderOf(cluster_, id), signatureOf(gang, id, demand) + evictors, gang.queue);
}

void Scheduler::wakeForNode(NodeId node) {
  const NodeState& state = cluster_.nodes[node];
  if (!state.present) return;
  holds_.noteFreed(node);
  if (holds_.reservers().empty()) return waitList_.wakeForRoom(node, state.room);
  // Some work may use reserved room.
  waitList_.wakeForRoom(node, roomWithoutReservations(cluster_, node));
}

// A line that comes inside its guarantee has more victims, and more room, than when it was parked.
void Scheduler::wakeForGuarantee(QueueId leaf) {
  for (Line* line : waitList_.shortLines().of(leaf)) {
    if (!line->mayBeInsideGuarantee && policies_.of(leaf).mayBeInsideGuarantee(*line)) waitList_.wake(*line);
  }
}

bool Scheduler::settleHold() {
  const std::optional<Holds::Settled> settled = holds_.settleNext(parts_.workloads.blocker() == kNone);
  if (!settled) return false;
  if (settled->admission) parts_.starter.carryOut(*settled->admission);
  // A workload that has a reservation is in line, and makes the reservation again if it fails there.
  if (Line* line = settled->broken && holds_.ofCandidates().contains(settled->gang) ? waitList_.lineOf(settled->gang)
                                                                                    : nullptr) {
    waitList_.wake(*line);
  } else if (settled->broken) {
    dropHold(settled->gang);
  }
  // A queue that had a reservation may make the next.
  if (const QueueId queue = cluster_.gangs[settled->gang].queue; queue != kNone) waitList_.touch(queue);
  return true;
}

// Before anyone else is served, this gives a gang back its reservation, or the room that its victims are freeing.
bool Scheduler::restoreHold() {
  if (toRestore_.empty()) return false;
  const auto [id, lost] = *toRestore_.begin();
  toRestore_.erase(id);
  GangRecord& gang = cluster_.gangs[id];
  for (const PodId member : !hasDecided_ && holds_.of(id).empty() ? gang.pods : std::span<const PodId>()) {
    if (cluster_.pods[member].seat.presence == Presence::Nominated) cluster_.unseat(member);
  }
  cluster_.commit();
  if (gang.queue == kNone) return true;
  waitList_.touch(gang.queue);
  if (++restoredInBatch_[id] > kMostRestoresPerBatch) {
    gang.restsUntil = cluster_.now + kRest;
    cluster_.noteGangChange(id);
  } else if (!lost.reserved || (gang.spec.holdsWithoutPods && !gang.spec.frozen)) {
    restoreNomination(id, lost.pods);
  } else if (waitList_.lineOf(id) != nullptr && reservations_.reserverIn(gang.queue) == kNone) {
    reservations_.reserve(id);
  }
  return true;
}

void Scheduler::restoreNomination(GangId id, int pods) {
  const GangRecord& gang = cluster_.gangs[id];
  for (const PodId member : gang.pods) {
    const model::Pod& pod = cluster_.pods[member].spec;
    if (pod.state == model::PodState::Pending && !pod.node.empty()) holds_.noteNominated(member);
  }
  while (pods > 0 && cluster_.mayPlace(gang) && cluster_.settings.allocate) {
    const Demand& demand = cluster_.demand(id);
    std::optional<Plan> plan;
    for (const Goal& goal : demand.groups.empty() ? std::vector<Goal>() : goalsOf(gang, demand)) {
      if (!plan) plan = parts_.starter.planRestoring({id, &demand, goal});
    }
    if (!plan) return;
    pods -= static_cast<int>(plan->placements.size());
    holds_.add(*plan);
  }
}

// Each gang gets its hold back in turn, and must not take the room that another's pods still name.
void Scheduler::seatNominatedPods() {
  for (const auto& [id, lost] : toRestore_) {
    for (const PodId member : cluster_.gangs[id].pods) {
      const PodRecord& pod = cluster_.pods[member];
      const NodeId node = pod.spec.state == model::PodState::Pending ? cluster_.nodes.find(pod.spec.node) : kNone;
      if (node != kNone) cluster_.seat(member, {node, Presence::Nominated});
    }
  }
  cluster_.commit();
}

// A workload has no pods to name its room. So after a restart, one whose victims are still leaving is served first.
void Scheduler::serveFormerClaimants() {
  std::set<GangId> claimants;
  for (const PodId id : cluster_.terminating) {
    const GangId victim = cluster_.pods[id].spec.gang;
    if (victim == kNone) continue;
    const std::vector<std::string> evictors = cluster_.evictionGraph.evictorsOf(cluster_.gangs[victim].key());
    if (evictors.empty()) continue;
    for (const GangId evictor : parts_.workloads.withKey(evictors.back())) claimants.insert(evictor);
  }
  for (const GangId id : claimants) {
    absorbChanges();
    if (Line* line = waitList_.lineOf(id)) serve(*line);
  }
}

void Scheduler::refreshTouchedQueues() {
  for (const QueueId leaf : waitList_.takeTouched()) {
    policies_.of(leaf).refresh(leaf);
    if (!waitList_.of(leaf).reservers.empty()) reservations_.check(leaf);
  }
}

Line* Scheduler::nextLine() {
  const NextLine shared = policies_.fairShare.next();
  const NextLine flavored = policies_.byFlavor.next();
  if (shared.line == nullptr || flavored.line == nullptr) return shared.line != nullptr ? shared.line : flavored.line;
  const auto place = [](const NextLine& next) { return std::pair(next.footing, next.line->head().created); };
  return place(shared) <= place(flavored) ? shared.line : flavored.line;
}

void Scheduler::serve(Line& line) {
  const GangId id = line.head().gang;
  const GangRecord& gang = cluster_.gangs[id];
  const int64_t before = cluster_.effort;
  waitList_.touch(line.queue);
  QueuePolicy& policy = policies_.of(line.queue);
  if (line.searchesAt != kNever) waitList_.wake(line);
  if (cluster_.turnover.isSteady() && policy.leastRoomOf(line)) {
    line.mayBeInsideGuarantee = policy.mayBeInsideGuarantee(line);
    parts_.patience.beginTurn(
        {id, waitingSince(cluster_, id), line.mayBeInsideGuarantee, reservations_.isFirstInQueue(line)},
        *line.footprint);
  }
  const Served served = policy.serveUntilSettled(id, [&] { return policy.serve(line); });
  const std::optional<Time> searchesAt = parts_.patience.endTurn(served == Served::NoRoom);
  if (served == Served::Postponed) return;
  if (served == Served::Done) {
    // The queue's reserver may have become a borrower.
    cluster_.changes.reservations |= !holds_.reservers().empty() && reservations_.reserverIn(line.queue) != kNone;
    return;
  }
  line.effort = cluster_.effort - before;
  if (served == Served::HeldByBrake) waitList_.watch(line, Trigger::Brake);
  const bool hopeful = served != Served::Hopeless;
  const bool forGrant = line.head().asksForGrant;
  if (hopeful && !forGrant && gang.spec.holdsWithoutPods && gang.running > 0 && !holds_.reservers().empty())
    toRestore_[id].pods += gang.pending;
  const bool mayReserve = hopeful && line.head().need != Need::Surplus && holds_.of(id).empty();
  const bool isRetried = !searchesAt || parts_.patience.watchesStarts(id, line.mayBeInsideGuarantee);
  waitList_.park(line, hopeful && isRetried && (gang.spec.mayPreempt || gang.workload), mayReserve);
  if (searchesAt) waitPatiently(line, *searchesAt);
  if (forGrant && holds_.hasLapsed(id) && !reservations_.reserve(id)) holds_.drop(id);
}

void Scheduler::waitPatiently(Line& line, Time searchesAt) {
  waitList_.wakeAt(line, searchesAt);
  if (!line.footprint || !waitList_.awaitFootprint(line, mayUseReservedRoom(line))) {
    if (!line.mayBeInsideGuarantee && line.queue != kDefaultQueue) waitList_.watch(line, Trigger::Queue, line.queue);
  } else if (line.head().asksForGrant) {
    waitList_.watch(line, Trigger::Layout);
  }
}

// This may say yes wrongly, but never no. Starter::accessTo has the rules.
bool Scheduler::mayUseReservedRoom(const Line& line) {
  const GangId id = line.head().gang;
  const GangRecord& gang = cluster_.gangs[id];
  const Duration limit = line.head().asksForGrant ? gang.workload->spec.timeLimit : cluster_.demand(id).timeLimit;
  const GangId reserver = reservations_.reserverIn(line.queue);
  return line.mayBeInsideGuarantee || limit < kNever || needsRareRoom(cluster_, *line.footprint) ||
         (line.queue == kDefaultQueue && cluster_.ledger.slots() > 0) ||
         (reserver != kNone && !(orderOf(cluster_, reserver) < line.head()));
}

void Scheduler::reportNominations() {
  std::vector<model::Nomination>& nominations = cluster_.decisions.nominations;
  // The pods that were recalled are there already.
  for (const model::Nomination& recalled : std::exchange(nominations, {})) holds_.noteNominated(recalled.pod);
  boost::unordered_flat_set<PodId> reported;
  for (const auto& [id, serial] : holds_.takeNominated()) {
    PodRecord& pod = cluster_.pods[id];
    const bool waiting = pod.spec.state == model::PodState::Pending || pod.spec.state == model::PodState::Gated;
    if (pod.serial != serial || !waiting || pod.spec.standIn || !reported.insert(id).second) continue;
    pod.spec.node = pod.seat.presence == Presence::Nominated ? cluster_.nodes[pod.seat.node].spec.name : Symbol();
    nominations.push_back({id, pod.spec.node});
  }
}

}  // namespace muster::engine
