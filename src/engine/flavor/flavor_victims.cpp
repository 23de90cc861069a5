#include "engine/flavor/flavor_victims.h"

#include <algorithm>
#include <ranges>

#include "base/mix.h"

namespace muster::engine {
namespace {

using model::EvictionCause;
using model::PreemptionPolicy;

bool holdsAny(const WorkloadRecord& workload, std::span<const Slot> slots) {
  return std::ranges::find_first_of(workload.usage, slots, {}, &Draw::slot) != workload.usage.end();
}

}  // namespace

FlavorVictims::FlavorVictims(Cluster& cluster, const Proposal& proposal)
    : VictimRules(cluster, proposal.gang),
      ledger_(cluster.ledger),
      rules_(*cluster.queues[claimant_.queue].spec.admission),
      admitted_(claimant_.workload->spec.grant),
      evictsWorkloads_(preempts(rules_, claimant_.workload->spec) &&
                       (!admitted_ || cluster.settings.admission.onPlacement)),
      usage_(proposal.candidate ? proposal.candidate->assignment().usage : claimant_.workload->usage),
      hasPods_(proposal.demand != nullptr) {
  if (proposal.candidate) contested_ = proposal.candidate->assignment().contested;
  if (contested_.empty()) contested_ = slotsOf(usage_);
  for (const Draw& draw : usage_) dimsOfUsage_.push_back(dimBit(cluster.dimOf(draw.slot)));
}

bool FlavorVictims::anyPossible() {
  if (claimant_.workload->spec.reach == model::EvictionReach::Nowhere) return false;
  if (cluster_.settings.preempt && claimant_.workload->spec.placed && outranksAcrossQueues()) return true;
  if (!evictsWorkloads_) return false;
  if (!cluster_.stoppingWorkloads.empty() || !cluster_.shrinkingWorkloads.empty() ||
      (hasPods_ && !cluster_.terminating.empty()))
    return true;
  const std::set<GangId>& holders = cluster_.queues[claimant_.queue].holders;
  cluster_.effort += std::ssize(holders);
  if (std::ranges::any_of(holders, [&](GangId id) { return permits(rules_.withinQueue, cluster_.gangs[id]); }))
    return true;
  bool anyBorrower = false;
  ledger_.forEachLeaf(ledger_.topOf(claimant_.queue),
                      [&](QueueId leaf) { anyBorrower |= leaf != claimant_.queue && ledger_.borrowsAtAll(leaf); });
  return rules_.reclaim != PreemptionPolicy::None && (anyBorrower || anyBorrowerOfAnotherFamily());
}

bool FlavorVictims::nextPass() {
  if (!passes_) passes_ = listPasses();
  do {
    if (passes_->empty()) return false;
    terms_ = passes_->front();
    passes_->erase(passes_->begin());
  } while (!mightGetQuota());
  const model::Settings& settings = cluster_.settings;
  pass_ = {.preempts = settings.preempt,
           .reclaims = settings.reclaim && evictsWorkloads_ && mayReclaim(),
           .insideGuarantee = !terms_.mayBorrow || !ledger_.wouldBorrow(claimant_.queue, usage_),
           .needsOwnVictims = !terms_.mayBorrow && settings.admission.onPlacement,
           .keepsOrder = !settings.admission.onPlacement && !admitted_};
  if (takesOnlyItsOwn() && !outranksAcrossQueues()) {
    pass_.scope = VictimScope::Listed;
    pass_.listed = outranked_;
  }
  pass_.roughFingerprint = mix(claimant_.queue, claimant_.spec.priority, claimant_.podPriority(), pass_.insideGuarantee,
                               terms_.bySecondFairRule, pass_.scope);
  if (claimant_.workload->spec.reach != model::EvictionReach::Anywhere)
    pass_.roughFingerprint = mix(pass_.roughFingerprint, claimantId_);
  pass_.fingerprint = mix(pass_.roughFingerprint, claimantId_);
  return true;
}

// `borrowWithinCohort` goes by priority too.
bool FlavorVictims::mayReclaim() const {
  return rules_.reclaim != PreemptionPolicy::None && (!keepsToPriority_ || rules_.preemptsWhileBorrowing);
}

bool FlavorVictims::takesOnlyItsOwn() const {
  if (!mayReclaim()) return true;
  return terms_.mayBorrow && owedAt_.empty() && !rules_.preemptsWhileBorrowing &&
         !cluster_.settings.admission.fairSharing && ledger_.wouldBorrow(claimant_.queue, usage_);
}

// This spares a look at the nodes where all the work that the claimant outranks would not give it the quota.
bool FlavorVictims::mightGetQuota() {
  if (admitted_ || (terms_.mayBorrow && !takesOnlyItsOwn())) return true;
  const Trial trial(cluster_);
  for (const GangId id : outranked_) cluster_.liftUsage(id);
  return terms_.mayBorrow ? ledger_.allows(claimant_.queue, usage_) : !ledger_.wouldBorrow(claimant_.queue, usage_);
}

std::vector<FlavorVictims::Terms> FlavorVictims::listPasses() {
  const model::AdmissionSettings& settings = cluster_.settings.admission;
  if (!evictsWorkloads_) return {Terms()};
  findWhereOwed();
  std::ranges::copy_if(cluster_.queues[claimant_.queue].holders, std::back_inserter(outranked_),
                       [&](GangId id) { return permits(rules_.withinQueue, cluster_.gangs[id]); });
  if (keepsToPriority_ && !mayReclaim()) return {Terms()};
  const bool takesBack = hasPods_ && rules_.reclaim != PreemptionPolicy::None && anyBorrowerOfAnotherFamily();
  constexpr Terms kBorrowing{};
  constexpr Terms kWithinQuota{.mayBorrow = false};
  const auto foreign = [&](GangId id) { return cluster_.gangs[id].queue != claimant_.queue; };
  const auto owed = [&](GangId id) { return foreign(id) && isOwed(sharedWith(cluster_.gangs[id].queue)); };
  const bool borrows = ledger_.wouldBorrow(claimant_.queue, usage_);
  if (settings.fairSharing) {
    std::vector passes{kBorrowing};
    if (hasPods_ && settings.onPlacement && borrows && settings.fairRules.size() > 1)
      passes.push_back({.bySecondFairRule = true});
    if (settings.onPlacement && borrows) passes.push_back(kWithinQuota);
    return passes;
  }
  const bool hasQuotaLeft = std::ranges::all_of(contested_, [&](Slot slot) {
    return ledger_.used(claimant_.queue, slot) < ledger_.total(claimant_.queue, slot);
  });
  if (!borrows || (!rules_.preemptsWhileBorrowing && !hasQuotaLeft)) return {kBorrowing};
  if (!takesBack && !anyCandidate(foreign)) return {kBorrowing};
  if (!rules_.preemptsWhileBorrowing && (owedAt_.empty() || !anyCandidate(owed))) return {kWithinQuota, kBorrowing};
  return {kBorrowing, kWithinQuota};
}

void FlavorVictims::findWhereOwed() {
  bool owed = false;
  Usage rest = usage_;
  for (QueueId side = claimant_.queue; ledger_.parentOf(side) != kNone; side = ledger_.parentOf(side)) {
    owed |= !ledger_.wouldBorrow(side, rest);
    if (owed && !cluster_.settings.admission.fairSharing) owedAt_.push_back(ledger_.parentOf(side));
    for (Draw& draw : rest) draw.amount = std::max<WideAmount>(draw.amount - ledger_.freeAtHome(side, draw.slot), 0);
  }
}

// A candidate holds contested quota, and its queue's standing and the claimant's policies do not rule it out.
bool FlavorVictims::anyCandidate(const std::function<bool(GangId)>& test) const {
  bool found = false;
  ledger_.forEachLeaf(ledger_.topOf(claimant_.queue), [&](QueueId leaf) {
    const bool own = leaf == claimant_.queue;
    if (found || (!own && (!cluster_.settings.reclaim || !borrowsUpTo(leaf, sharedWith(leaf), contested_)))) return;
    found = std::ranges::any_of(cluster_.queues[leaf].holders, [&](GangId id) {
      const GangRecord& victim = cluster_.gangs[id];
      const WorkloadRecord& workload = *victim.workload;
      ++cluster_.effort;
      return !workload.usageLifted && !workload.spec.shielded && holdsAny(workload, contested_) &&
             permits(own ? rules_.withinQueue : rules_.reclaim, victim) && test(id);
    });
  });
  return found;
}

void FlavorVictims::orderCandidates() {
  // Kueue takes the newest first. With room to find as well, muster takes the least work for the quota that it gets.
  const auto workPerQuota = [&](const GangRecord& victim) {
    double useful = 1e-9;
    for (const Draw& wanted : usage_) {
      const auto held = std::ranges::find(victim.workload->usage, wanted.slot, &Draw::slot);
      const WideAmount lacking = wanted.amount - ledger_.free(claimant_.queue, wanted.slot);
      if (held != victim.workload->usage.end() && lacking > 0)
        useful += static_cast<double>(std::min(held->amount, lacking)) / static_cast<double>(lacking);
    }
    return static_cast<double>(workOf(cluster_, victim)) / useful;
  };
  std::vector<std::tuple<bool, bool, bool, bool, double, int, double, Time, uint64_t, GangId>> ordered;
  const bool onlyOwn = takesOnlyItsOwn();
  anyCandidate([&](GangId id) {
    const GangRecord& victim = cluster_.gangs[id];
    const WorkloadRecord& workload = *victim.workload;
    const bool own = victim.queue == claimant_.queue;
    if (onlyOwn && !own) return false;
    const bool stopsWork = workload.spec.grant && workload.admittedInBatch != cluster_.batch;
    int priority = victim.spec.priority;
    double work = cluster_.settings.admission.onPlacement ? workPerQuota(victim) : 0.0;
    if (weighsPriorityOf(victim)) {
      work *= cluster_.norms.weightOf(priority);
      priority = 0;
    }
    ordered.emplace_back(stopsWork, victim.evictions >= kManyEvictions && cluster_.settings.admission.onPlacement, own,
                         own || !isOwed(sharedWith(victim.queue)), -workload.spec.precedence, priority, work,
                         workload.spec.grant ? -workload.spec.grant->since : 0, workload.spec.arrival, id);
    return false;
  });
  // Past use orders the victims of one queue, and says nothing between queues.
  std::map<QueueId, double> heaviest;
  for (const auto& key : ordered) {
    if (std::get<4>(key) == 0) continue;
    double& most = heaviest[cluster_.gangs[std::get<GangId>(key)].queue];
    most = std::min(most, std::get<4>(key));
  }
  for (auto& key : ordered) {
    const auto most = heaviest.find(cluster_.gangs[std::get<GangId>(key)].queue);
    if (most != heaviest.end()) std::get<4>(key) = 1 - std::get<4>(key) / most->second;
  }
  std::ranges::sort(ordered);
  candidates_.clear();
  for (const auto& key : ordered) candidates_.push_back(std::get<GangId>(key));

  shrinkable_.clear();
  std::ranges::copy_if(candidates_ | std::views::reverse, std::back_inserter(shrinkable_),
                       [&](GangId id) { return cluster_.gangs[id].workload->elastic; });
  listBeforeShrinking();
  nextCandidate_ = 0;
  untried_.clear();
  passedOver_.clear();
  for (size_t index = cluster_.settings.admission.fairSharing ? candidates_.size() : 0; index-- > 0;)
    untried_[cluster_.gangs[candidates_[index]].queue].push_back(index);
}

// A StatefulSet needs its lowest ordinals, so the pod that was added to it last goes first.
void FlavorVictims::listBeforeShrinking() {
  const auto workloadOf = [&](GangId id) -> const WorkloadRecord& { return *cluster_.gangs[id].workload; };
  const auto runs = [&](GangId id) {
    return workloadOf(id).spec.grant && workloadOf(id).admittedInBatch != cluster_.batch;
  };
  beforeShrinking_.clear();
  std::ranges::copy_if(candidates_, std::back_inserter(beforeShrinking_),
                       [&](GangId id) { return runs(id) && !workloadOf(id).spec.extends.empty(); });
  std::ranges::stable_sort(beforeShrinking_, {}, [&](GangId id) {
    return std::pair(-cluster_.gangs[id].spec.priority, workloadOf(id).spec.arrival);
  });
  if (!shrinkable_.empty() || !beforeShrinking_.empty())
    std::ranges::copy_if(candidates_ | std::views::reverse, std::back_inserter(beforeShrinking_), std::not_fn(runs));
}

bool FlavorVictims::permits(PreemptionPolicy policy, const GangRecord& victim) const {
  if (claimant_.extends(victim)) return false;
  if (victim.queue == claimant_.queue && claimant_.supersedes(victim)) return true;
  const int priority = claimant_.spec.priority;
  const bool newerPeer = victim.spec.priority == priority && victim.spec.created > claimant_.spec.created;
  return policy == PreemptionPolicy::Any || (policy != PreemptionPolicy::None && victim.spec.priority < priority) ||
         (policy == PreemptionPolicy::LowerOrNewerEqualPriority && newerPeer);
}

QueueId FlavorVictims::sharedWith(QueueId leaf) const {
  return ledger_.parentOf(cluster_.queues.sideOf(leaf, claimant_.queue));
}

// Fair sharing judges a parent by all that it borrows, and not by the slots at stake.
bool FlavorVictims::borrowsUpTo(QueueId leaf, QueueId shared, std::span<const Slot> slots) const {
  if (shared == kNone || !ledger_.borrowsAny(leaf, slots)) return false;
  for (QueueId at = ledger_.parentOf(leaf); at != shared; at = ledger_.parentOf(at)) {
    if (!(cluster_.settings.admission.fairSharing ? ledger_.borrowsAtAll(at) : ledger_.borrowsAny(at, slots)))
      return false;
  }
  return true;
}

// A borrower must have borrowed what the claimant lacks: in quota, or on the pod's node.
FlavorVictims::SlotList FlavorVictims::slotsAtStake(const PodRecord* pod, DimSet contended) const {
  SlotList slots;
  for (size_t index = 0; pod != nullptr && index < usage_.size(); ++index) {
    const Draw& draw = usage_[index];
    if ((contended & dimsOfUsage_[index]) != 0 || draw.amount > ledger_.free(claimant_.queue, draw.slot))
      slots.push_back(draw.slot);
  }
  if (slots.empty()) slots.assign(contested_.begin(), contested_.end());
  return slots;
}

std::optional<EvictionCause> FlavorVictims::causeWithinFamily(GangId id, const PodRecord* pod, DimSet contended) {
  const GangRecord& victim = cluster_.gangs[id];
  if (!victim.workload || !evictsWorkloads_) return std::nullopt;
  if (victim.queue == claimant_.queue) {
    if (!pass_.preempts || !permits(rules_.withinQueue, victim)) return std::nullopt;
    return EvictionCause::Preempted;
  }
  if (!pass_.reclaims || !permits(rules_.reclaim, victim)) return std::nullopt;
  const QueueId shared = sharedWith(victim.queue);
  if (!ledger_.borrowsAtAll(victim.queue)) return std::nullopt;
  SlotList atStake = slotsAtStake(pod, contended);
  // Kueue takes a victim in one flavor because its queue borrows in another.
  const auto isNotHeld = [&](Slot slot) { return !holdsAny(*victim.workload, std::span(&slot, 1)); };
  if (cluster_.settings.admission.onPlacement)
    atStake.erase(std::ranges::remove_if(atStake, isNotHeld).begin(), atStake.end());
  const std::span<const Slot> slots(atStake.data(), atStake.size());
  if (!holdsAny(*victim.workload, slots) || !borrowsUpTo(victim.queue, shared, slots)) return std::nullopt;
  const auto byGrants = [&](Slot slot) { return cluster_.borrowsByGrants(victim.queue, slot); };
  if (victim.workload->spec.grant && std::ranges::none_of(slots, byGrants)) return std::nullopt;
  if (cluster_.settings.admission.fairSharing) return causeByShare(victim);

  const int priority = victim.spec.priority;
  const bool outranked = rules_.preemptsWhileBorrowing && priority < claimant_.spec.priority &&
                         priority <= rules_.borrowingThreshold.value_or(priority);
  if (isOwed(shared)) return EvictionCause::Reclaimed;
  if (outranked) return EvictionCause::ReclaimedWhileBorrowing;
  return terms_.mayBorrow ? std::nullopt : std::optional(EvictionCause::Reclaimed);
}

bool FlavorVictims::withinQuota(std::span<const Placement> /*placements*/) {
  return (admitted_ || ledger_.allows(claimant_.queue, usage_)) &&
         (terms_.mayBorrow || !ledger_.wouldBorrow(claimant_.queue, usage_));
}

// A victim that gives back nothing which is still lacking would only use up a budget, or what its queue owes.
bool FlavorVictims::helpsQuota(GangId id) const {
  const GangRecord& victim = cluster_.gangs[id];
  return pass_.keepsOrder || std::ranges::any_of(usage_, [&](const Draw& draw) {
           const bool mustNotBorrow = !terms_.mayBorrow && victim.queue == claimant_.queue;
           const bool lacking = draw.amount > ledger_.free(claimant_.queue, draw.slot) ||
                                (mustNotBorrow && ledger_.borrows(claimant_.queue, draw.slot, draw.amount));
           return lacking && holdsAny(*victim.workload, std::span(&draw.slot, 1));
         });
}

bool FlavorVictims::takeForQuota(Victims& victims, RoomMaker& /*evictor*/) {
  if (!evictsWorkloads_) return false;
  if (orderIsRestarted_) orderCandidates();
  orderIsRestarted_ = false;
  for (; !beforeShrinking_.empty(); beforeShrinking_.pop_back()) {
    if (helpsQuota(beforeShrinking_.back()) && victims.takeForQuota(beforeShrinking_.back())) return true;
  }
  for (; !shrinkable_.empty(); shrinkable_.pop_back()) {
    if (helpsQuota(shrinkable_.back()) && victims.shedForQuota(shrinkable_.back())) return true;
  }
  if (cluster_.settings.admission.fairSharing) return takeByShare(victims);
  while (nextCandidate_ < candidates_.size()) {
    const GangId id = candidates_[nextCandidate_++];
    if (helpsQuota(id) && victims.takeForQuota(id)) return true;
  }
  return false;
}

int FlavorVictims::borrowLevel() const {
  const auto first = contested_.empty() ? usage_.end() : std::ranges::find(usage_, contested_.front(), &Draw::slot);
  return first == usage_.end() ? 0 : ledger_.borrowLevel(claimant_.queue, first->slot, first->amount);
}

}  // namespace muster::engine
