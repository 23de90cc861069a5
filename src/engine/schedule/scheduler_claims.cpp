// The part of Scheduler that gets room for gangs that do not fit: by eviction, or by reserving it as it frees.
#include <fmt/core.h>

#include "engine/schedule/scheduler.h"

namespace muster::engine {
namespace {

// Limits on failed claims, as Cluster::effort counts. A unit is roughly a tenth of a microsecond.
constexpr int64_t kEffortPerBatch = 2'000'000;
constexpr int64_t kEffortPerRetry = 60'000;
constexpr int64_t kEffortOfWaking = 100;

std::vector<Grounds> enabledGrounds(const model::Settings& settings, const model::Gang& gang) {
  std::vector<Grounds> grounds;
  // A move loses no room, and reclaim spares the claimant's own team.
  if (settings.consolidate && gang.preemptible) grounds.push_back(Grounds::Consolidate);
  if (settings.reclaim) grounds.push_back(Grounds::Reclaim);
  if (settings.preempt) grounds.push_back(Grounds::Preempt);
  return grounds;
}

model::Eviction describeEviction(const Cluster& cluster, GangId claimantId, GangId victimId, Grounds grounds) {
  const GangRecord& claimant = cluster.gangs[claimantId];
  const GangRecord& victim = cluster.gangs[victimId];
  model::Eviction eviction{.gang = victimId, .wholeGang = victim.running == 0, .claimant = claimantId};
  if (grounds == Grounds::Preempt) {
    eviction.message = fmt::format("preempted by {}, whose priority {} is above this gang's {}", claimant.spec.name,
                                   claimant.spec.priority, victim.spec.priority);
  } else if (grounds == Grounds::Reclaim) {
    eviction.cause = model::EvictionCause::Reclaimed;
    eviction.message = fmt::format("reclaimed for {} of queue {}, since queue {} is above its due", claimant.spec.name,
                                   cluster.queues[claimant.queue].spec.name, cluster.queues[victim.queue].spec.name);
  } else {
    eviction.cause = model::EvictionCause::Consolidated;
    eviction.message = fmt::format("moved to make room for {}; it fits elsewhere", claimant.spec.name);
  }
  return eviction;
}

}  // namespace

std::optional<Plan> Scheduler::planClaim(GangId gang, const Demand& demand, const Goal& goal, const Charge& charge) {
  for (const Grounds grounds : enabledGrounds(cluster_.settings, cluster_.gangs[gang].spec)) {
    if (auto plan = planner_.plan(gang, demand, goal, charge, grounds)) return plan;
  }
  return std::nullopt;
}

void Scheduler::wakeHeldClaims() {
  lines_.wakeForBrake();
  // Gangs with a reservation are in no line.
  if (!holds_.reservers().empty()) claimTimer_ = cluster_.now;
}

Scheduler::Claimed Scheduler::claim(GangId id, const Demand& demand, const Goal& goal, const Charge& charge) {
  const GangRecord& gang = cluster_.gangs[id];
  const Time allowedFrom = std::max(gang.spec.created, gang.lastEvicted.value_or(0)) + gang.spec.preemptionDelay;
  if (gang.spec.preemptionDelay > 0 && allowedFrom > cluster_.now) {
    claimTimer_ = std::min(claimTimer_, allowedFrom);
    return Claimed::No;
  }
  std::vector<GangId> displaced = reservationsOpenTo(id, kNever);
  if (holds_.reservers().contains(id)) displaced.push_back(id);
  std::optional<Plan> plan;
  {
    const Trial trial(cluster_);
    for (const GangId reserver : displaced) holds_.lift(reserver);
    plan = planClaim(id, demand, goal, charge);
  }
  claimTimer_ = std::min(claimTimer_, planner_.takeRetryTime());
  if (!plan || (plan->victims.empty() && !cluster_.settings.allocate)) return Claimed::No;
  if (!plan->victims.empty() && cluster_.brake.isOn()) return Claimed::HeldByBrake;
  for (const GangId reserver : displaced) holds_.drop(reserver);
  carryOut(id, *plan);
  return Claimed::Yes;
}

void Scheduler::carryOut(GangId gang, const Plan& plan) {
  holds_.add(gang, plan);
  for (size_t at = 0; at < plan.victims.size(); ++at) {
    const GangId victim = cluster_.pods[plan.victims[at]].spec.gang;
    if (at == 0 || victim != decisions_.evictions.back().gang) {
      decisions_.evictions.push_back(describeEviction(cluster_, gang, victim, plan.grounds));
      // What it reserved was meant to join the pods that it has just lost.
      holds_.drop(victim);
    }
    decisions_.evictions.back().pods.push_back(plan.victims[at]);
    decisions_.evictions.back().accelerators += cluster_.chargeBrake(plan.victims[at]);
  }
}

bool Scheduler::mightClaim(GangId gang, const Charge& charge) {
  return std::ranges::any_of(enabledGrounds(cluster_.settings, cluster_.gangs[gang].spec),
                             [&](Grounds grounds) { return Victims(cluster_, gang, grounds, charge).anyPossible(); });
}

Scheduler::Claimed Scheduler::claimAny(Line& line, const Demand& demand, std::span<const Goal> goals) {
  if (rationedEffort_ > kEffortPerBatch) {
    // The line gets its turn among the retries.
    claimTimer_ = std::min(claimTimer_, cluster_.now + claimRetry_.period);
    line.claimEffort = kEffortPerRetry / 100;
    return Claimed::No;
  }
  const GangId gang = line.head().gang;
  const int64_t before = cluster_.effort;
  Claimed best = Claimed::No;
  for (const Goal& goal : goals) {
    const bool onlyGoal = demand.groups.size() == 1 || goal.kind == Goal::Kind::Minimum;
    const Charge charge = onlyGoal ? chargeOf(line, cluster_, search_) : search_.leastCharge(gang, demand, goal);
    best = std::max(best, claim(gang, demand, goal, charge));
    if (best == Claimed::Yes) return best;
  }
  line.claimEffort = cluster_.effort - before;
  rationedEffort_ += line.claimEffort;
  return best;
}

// Every queue's first line, then every queue's second, and so on.
void Scheduler::listClaimsToRetry() {
  const model::Settings& settings = cluster_.settings;
  bool anyAboveQuota = false;
  for (QueueId leaf = kDefaultQueue; settings.reclaim && !anyAboveQuota && leaf < cluster_.queues.end(); ++leaf) {
    anyAboveQuota = cluster_.queues.isAboveQuota(leaf);
  }
  std::vector<std::pair<int, uint64_t>> ranked;
  for (QueueId leaf = kDefaultQueue; leaf < cluster_.queues.end(); ++leaf) {
    const auto& running = cluster_.queues[leaf].preemptible;
    const bool acrossQueues = settings.consolidate || (anyAboveQuota && leaf != kDefaultQueue);
    int rank = 0;
    for (const Line* line : lines_.of(leaf).claimants) {
      if (!acrossQueues && (running.empty() || line->head().priority() <= running.begin()->first)) break;
      ranked.emplace_back(rank++, line->signature);
    }
  }
  std::ranges::stable_sort(ranked, {}, &std::pair<int, uint64_t>::first);
  for (const auto& [rank, signature] : ranked) claimsToRetry_.push_back(signature);
  std::ranges::reverse(claimsToRetry_);
}

// Nearly any change may turn a failed claim into a good one, so these are retried by the clock, a bounded amount at a
// time.
void Scheduler::retryClaims() {
  if (!lines_.anyClaimants() && holds_.reservers().empty()) {
    claimTimer_ = kNever;
    claimsToRetry_.clear();
    claimRetry_.doneAtVersion = cluster_.version;
    return;
  }
  const bool timerRang = claimTimer_ <= cluster_.now;
  if (claimsToRetry_.empty()) {
    if (!claimRetry_.take(cluster_) && !timerRang) return;
    claimTimer_ = kNever;
    listClaimsToRetry();
    for (const GangId gang : std::set(holds_.reservers())) {
      if (!holds_.reservers().contains(gang) || !cluster_.gangs[gang].spec.mayPreempt) continue;
      const Demand demand = cluster_.demandOf(holds_.of(gang).front().pods());
      const Charge charge = search_.leastCharge(gang, demand, {Goal::Kind::Everything});
      if (mightClaim(gang, charge)) claim(gang, demand, {Goal::Kind::Everything}, charge);
    }
    absorbChanges();
  } else if (timerRang) {
    // The next round takes it up.
    claimTimer_ = kNever;
    claimRetry_.doneAtVersion = 0;
  }
  if (claimRetriesFrom_ > cluster_.now && !timerRang) return;
  claimRetriesFrom_ = cluster_.now + claimRetry_.period;
  for (int64_t spent = 0; spent < kEffortPerRetry && !claimsToRetry_.empty(); claimsToRetry_.pop_back()) {
    Line* line = lines_.find(claimsToRetry_.back());
    if (line == nullptr || !line->mayClaim) continue;
    const int64_t before = cluster_.effort;
    if (mightClaim(line->head().gang, chargeOf(*line, cluster_, search_))) {
      spent += line->claimEffort + kEffortOfWaking;
      lines_.wake(*line);
    }
    spent += cluster_.effort - before + kEffortOfWaking / 4;
  }
}

bool Scheduler::outranks(GangId gang, GangId reserver) const {
  const GangRecord& one = cluster_.gangs[gang];
  const GangRecord& other = cluster_.gangs[reserver];
  return one.queue == other.queue && one.spec.priority > other.spec.priority;
}

// Reservations whose room the gang may use: it comes before them in line, or will be gone in time.
std::vector<GangId> Scheduler::reservationsOpenTo(GangId gang, Duration timeLimit) const {
  std::vector<GangId> open;
  for (const GangId reserver : holds_.reservers()) {
    const Time expected = holds_.of(reserver).front().expectedStart;
    if (outranks(gang, reserver) || (expected < kNever && cluster_.now + timeLimit <= expected))
      open.push_back(reserver);
  }
  return open;
}

bool Scheduler::backfill(GangId gang, const Demand& demand, const Goal& goal) {
  const std::vector<GangId> open = reservationsOpenTo(gang, demand.timeLimit);
  if (open.empty() || !cluster_.settings.allocate || cluster_.gangs[gang].parts[0].held > 0) return false;
  Trial trial(cluster_);
  for (const GangId reserver : open) holds_.lift(reserver);
  if (search_.run(gang, demand, goal) != Outcome::Placed) return false;
  for (const GangId reserver : open) holds_.putBack(reserver);
  cluster_.commit();
  bind(search_.placements());
  for (const GangId reserver : open) {
    if (outranks(gang, reserver)) {
      holds_.drop(reserver);
    } else {
      holds_.alsoAwait(reserver, search_.placements());
    }
  }
  return trial.keep();
}

void Scheduler::reviveReservers(std::vector<uint64_t>& signatures) {
  for (const uint64_t signature : std::exchange(signatures, {})) {
    if (Line* line = lines_.find(signature)) lines_.setMayReserve(*line, true);
  }
}

// Gives one queue's first in line its reservation, if that is due. True if there may be more to do.
bool Scheduler::reserveNext() {
  if (!cluster_.settings.reserve) return false;
  if (!setAside_.empty() && reserveRetry_.take(cluster_)) {
    reviveReservers(setAside_);
    return true;
  }
  while (!reserveTimers_.empty() && reserveTimers_.begin()->first <= cluster_.now) {
    reserveChecks_.insert(reserveTimers_.extract(reserveTimers_.begin()).value().second);
  }
  if (reserveChecks_.empty()) return false;
  const QueueId leaf = reserveChecks_.extract(reserveChecks_.begin()).value();
  const LineSet& waiting = lines_.of(leaf).reservers;
  if (waiting.empty()) return true;
  Line& line = **waiting.begin();
  const GangId gang = line.head().gang;
  const Time due = cluster_.demand(gang).oldest + cluster_.settings.reserveAfter;
  if (due > cluster_.now) {
    reserveTimers_.emplace(due, leaf);
    return true;
  }
  const auto rival = std::ranges::find(holds_.reservers(), leaf, [&](GangId it) { return cluster_.gangs[it].queue; });
  const GangId reserver = rival == holds_.reservers().end() ? kNone : *rival;
  if (reserver != kNone && !outranks(gang, reserver)) return true;
  if (rationedEffort_ > kEffortPerBatch) {
    reserveTimers_.emplace(cluster_.now + claimRetry_.period, leaf);
    return true;
  }
  const int64_t before = cluster_.effort;
  if (!reserveFor(line, reserver)) lines_.setMayReserve(line, false);
  // A reservation is never urgent, so even one that succeeds is rationed.
  rationedEffort_ += cluster_.effort - before;
  return true;
}

bool Scheduler::reserveFor(Line& line, GangId reserver) {
  const GangId gang = line.head().gang;
  const Charge& charge = chargeOf(line, cluster_, search_);
  // The queue's other work will drain, so only the gang itself must lie within the share.
  bool withinShare = true;
  for (QueueId at = line.queue; at != kRootQueue; at = cluster_.queues[at].parent) {
    const std::vector<Account>& accounts = cluster_.queues.withShares(at);
    for (Dim dim = 0; dim < std::ssize(charge); ++dim) withinShare &= charge[dim] <= accounts[dim].entitlement() + 1e-6;
  }
  std::optional<Plan> plan;
  if (withinShare) {
    const Demand& demand = cluster_.demand(gang);
    const Trial trial(cluster_);
    if (reserver != kNone) holds_.lift(reserver);
    for (const Goal& goal : goalsOf(cluster_.gangs[gang], demand)) {
      if (!plan) plan = planner_.plan(gang, demand, goal, charge, Grounds::Wait);
    }
  }
  if (!plan || (plan->awaited.empty() && !cluster_.settings.allocate)) {
    const bool lasting = withinShare && !holds_.any() && !cluster_.rules.any() && cluster_.terminating.empty();
    (lasting ? neverFitting_ : setAside_).push_back(line.signature);
    if (setAside_.size() == 1 && !lasting) reserveRetry_.take(cluster_);
    return false;
  }
  if (reserver != kNone) holds_.drop(reserver);
  holds_.add(gang, *plan);
  return true;
}

}  // namespace muster::engine
