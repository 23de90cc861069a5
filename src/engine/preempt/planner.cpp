// This part of Planner finds victims.
#include "engine/preempt/planner.h"

#include <algorithm>

namespace muster::engine {
namespace {

// Up to this many pods in all, a failed plan is tried again with every possible victim out of the way.
constexpr int kFewPods = 1024;
constexpr size_t kMostFirstVictims = 16;

}  // namespace

std::optional<Plan> Planner::planEvictions(const Proposal& proposal, VictimRules& rules,
                                           const std::function<bool(const Plan&)>& test) {
  const Trial trial(cluster_);
  // Quota that is on its way back costs nothing, whatever the rules say. Nor does it make its queue a borrower.
  cluster_.liftStopping();
  if (cluster_.gangs[proposal.gang].workload) cluster_.liftUsage(proposal.gang);
  const auto isOwn = [&](const Victim& victim) { return cluster_.gangs[victim.gang].queue == rules.claimant().queue; };
  std::optional<Plan> best;
  bool putOff = false;
  while (rules.nextPass()) {
    // Such a pass would survey the whole cluster again, and mostly for the same victims.
    if (putOff && rules.pass().reclaims) continue;
    std::optional<Plan> made = plan(proposal, rules.pass().grounds, &rules);
    if (made && test && !test(*made)) {
      putOff |= rules.pass().reclaims;
      continue;
    }
    if (made && (!best || made->victims.size() < best->victims.size())) best = std::move(made);
    // A claimant that takes nothing from other queues has no need to earn that right with victims of its own.
    if (best && !(rules.pass().needsOwnVictims && std::ranges::all_of(best->victims, isOwn))) break;
  }
  return best;
}

std::optional<Plan> Planner::planWaiting(const Proposal& proposal, Grounds grounds) {
  return plan(proposal, grounds, nullptr);
}

std::optional<Plan> Planner::plan(const Proposal& proposal, Grounds grounds, VictimRules* rules) {
  proposal_ = &proposal;
  rules_ = rules;
  adopt({});
  Victims victims(cluster_, gate_, proposal.demand != nullptr ? proposal.placedGang() : proposal.gang, grounds, rules);
  if (proposal.demand != nullptr) victims.priceFor(*proposal.demand, proposal.goal);
  const Trial trial(cluster_);
  if (grounds == Grounds::Consolidate) {
    // Moved pods need room too, of any size.
    departures_.liftAll();
  } else if (proposal.demand != nullptr) {
    departures_.liftFor(victims.claimant(), *proposal.demand);
  }
  const size_t mark = cluster_.mark();
  if (!findRoom(victims, mark > trial.mark())) return std::nullopt;

  Plan made{proposal.gang, proposal.candidate, grounds, placements_, std::move(found_)};
  for (Victim& victim : made.victims) victim.cause = victims.causeOf(victim.gang);
  for (const Placement& placement : placements_) {
    const PodRecord& pod = cluster_.pods[placement.pod];
    cluster_.queues.addTo(made.charge, pod.shape->request, pod.thousandths);
  }
  if (rules != nullptr) {
    made.insideGuarantee = rules->pass().insideGuarantee;
    made.borrowLevel = rules->borrowLevel();
  }
  listAwaited(made, trial.mark(), mark);
  if (grounds == Grounds::Consolidate && !victimsFitElsewhere(made.victims)) return std::nullopt;
  return made;
}

// A start that came while the claimant waited must not cost its queue the older work that was safe until then.
bool Planner::owedWithoutLatestStarts() {
  const GangRecord& claimant = rules_->claimant();
  const auto startOf = [&](const Victim& victim, PodId id) {
    const auto& workload = cluster_.gangs[victim.gang].workload;
    if (!workload) return cluster_.pods[id].spec.started;
    return workload->spec.grant ? workload->spec.grant->since : cluster_.now;
  };
  HashMap<QueueId, Time> latest;
  for (const Victim& victim : found_) {
    const QueueId queue = cluster_.gangs[victim.gang].queue;
    for (const PodId id : queue == claimant.queue ? std::span<const PodId>() : victim.pods) {
      if (startOf(victim, id) >= std::max(claimant.spec.created, claimant.lastEvicted.value_or(0)))
        latest[queue] = std::max(latest[queue], startOf(victim, id));
    }
  }
  if (latest.empty()) return true;
  const Trial trial(cluster_);
  std::vector<Victim> victims = found_;
  for (Victim& victim : victims) {
    const Time start = latest[cluster_.gangs[victim.gang].queue];
    std::erase_if(victim.pods, [&](PodId id) { return startOf(victim, id) >= start; });
    if (!victim.pods.empty()) restore(victim);
  }
  return std::ranges::all_of(victims, [&](const Victim& it) {
    return it.pods.empty() || rules_->causeFor(it.gang, &cluster_.pods[it.pods.front()], kAllDims).has_value();
  });
}

// `start` is where the journal stood before terminating pods were lifted, and `mark` where the search began.
void Planner::listAwaited(Plan& plan, size_t start, size_t mark) const {
  for (const Cluster::Move& move :
       plan.grounds == Grounds::Wait ? cluster_.movesSince(mark) : std::span<Cluster::Move>()) {
    if (move.before.presence == Presence::Running && !placementOf_.contains(move.pod)) plan.awaited.push_back(move.pod);
  }
  boost::unordered_flat_set<NodeId> nodes;
  for (const Placement& placement : placements_) nodes.insert(placement.node);
  std::vector<PodId> elsewhere;
  for (const Cluster::Move& move : cluster_.movesSince(start)) {
    if (move.before.presence == Presence::Leaving)
      (nodes.contains(move.before.node) ? plan.awaited : elsewhere).push_back(move.pod);
  }
  // With nothing in the way on its nodes, the gang waits for its queue's limit, or for a rule about pods elsewhere.
  if (plan.awaited.empty() && plan.victims.empty()) plan.awaited = std::move(elsewhere);
}

void Planner::adopt(const std::vector<Placement>& placements) {
  placements_ = placements;
  placementOf_.clear();
  for (size_t at = 0; at < placements_.size(); ++at) placementOf_[placements_[at].pod] = at;
}

bool Planner::seat(RoomMaker* maker) {
  if (proposal_->demand == nullptr) return true;
  if (search_.run(proposal_->placedGang(), *proposal_->demand, proposal_->goal, maker) != Outcome::Placed) return false;
  adopt(search_.placements());
  return true;
}

bool Planner::takeUntil(Victims& victims, const std::function<bool()>& enough) {
  if (rules_ == nullptr) return true;
  rules_->restartOrder();
  while (!enough()) {
    if (!rules_->takeForQuota(victims, evictor_)) return false;
  }
  return true;
}

// Room comes before quota: any victim gives quota back, but only some make room, and a borrower may owe only one.
bool Planner::findRoom(Victims& victims, bool anyLifted) {
  const size_t mark = cluster_.mark();
  const auto finish = [&] {
    if (rules_ != nullptr) spareVictims(mark);
    found_ = victimsSince(mark);
    return planHolds() && (rules_ == nullptr || rules_->pass().keepsOrder || owedWithoutLatestStarts());
  };
  if (victims.grounds() == Grounds::Terminating) return seat(nullptr) && finish();
  if (proposal_->demand == nullptr || (rules_ != nullptr && rules_->pass().keepsOrder))
    return takeUntil(victims, [&] { return withinQuota() && seat(nullptr); }) && finish();

  evictor_.actFor(victims);
  const auto attempt = [&](const std::function<bool()>& place) {
    Trial trial(cluster_);
    return place() && takeUntil(victims, [&] { return withinQuota(); }) && finish() && trial.keep();
  };
  // A workload may lack only quota.
  if ((anyLifted || proposal_->candidate) && attempt([&] { return seat(nullptr); })) return true;
  if (attempt([&] { return seat(&evictor_); })) return true;

  // Node by node misses what only several evictions together allow, as for unlike pods or a rule over a zone.
  const Demand& demand = *proposal_->demand;
  const bool plain = demand.groups.size() == 1 && !cluster_.probe(demand.groups[0].pods.back()).constrained;
  if (cluster_.pods.end() > kFewPods || victims.grounds() == Grounds::Wait) return false;
  const auto takeAll = [&] {
    evictor_.takeAll(demand);
    return cluster_.mark() > mark && seat(nullptr);
  };
  if (!plain && attempt(takeAll)) return true;

  // The cheapest victims may use up what their queue has borrowed before the one that the claimant needs is reached.
  std::set<GangId> tried;
  const bool reclaims = rules_->pass().reclaims && rules_->pass().insideGuarantee;
  for (PodId id{}; reclaims && id < cluster_.pods.end() && tried.size() < kMostFirstVictims; ++id) {
    const PodRecord& pod = cluster_.pods[id];
    if (pod.queue == kDefaultQueue || victims.lossOf(id, kAllDims).kind == Loss::Severity::Impossible) continue;
    if (tried.insert(pod.spec.gang).second && attempt([&] { return victims.take(id) && seat(&evictor_); })) return true;
  }
  return false;
}

// The victims come in the order in which they were taken.
std::vector<Victim> Planner::victimsSince(size_t mark) const {
  std::vector<Victim> victims;
  HashMap<GangId, size_t> indices;
  for (const auto& [pod, workload, before, ofShedPods] : cluster_.movesSince(mark)) {
    const bool taken = pod == kNone ? cluster_.gangs[workload].workload->usageLifted
                                    : cluster_.pods[pod].seat.presence == Presence::Evicted;
    if (!taken) continue;
    const GangId gang = pod == kNone ? workload : cluster_.ownerOf(cluster_.pods[pod].spec.gang);
    const auto [entry, added] = indices.try_emplace(gang, victims.size());
    if (added) victims.push_back({gang});
    if (pod != kNone) victims[entry->second].pods.push_back(pod);
  }
  for (Victim& victim : victims) {
    const auto& workload = cluster_.gangs[victim.gang].workload;
    victim.shrinks = workload && workload->elastic && !workload->usageLifted;
    std::ranges::sort(victim.pods);
    victim.pods.erase(std::ranges::unique(victim.pods).begin(), victim.pods.end());
  }
  return victims;
}

// Says whether the whole plan could be bound, in order, as things now stand.
bool Planner::planHolds() {
  const Trial trial(cluster_);
  for (const Placement& placement : placements_) cluster_.unseat(placement.pod);
  return picker_.seatAsPlanned(placements_) == nullptr;
}

bool Planner::victimsFitElsewhere(std::span<const Victim> victims) {
  return std::ranges::all_of(victims, [&](const Victim& victim) {
    return std::ranges::none_of(victim.pods, [&](PodId id) { return cluster_.pods[id].leaf == kNone; }) &&
           search_.run(victim.gang, cluster_.demandOf(victim.pods), {Goal::Aim::Everything}) == Outcome::Placed;
  });
}

}  // namespace muster::engine
