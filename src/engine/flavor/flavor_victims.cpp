#include "engine/flavor/flavor_victims.h"

#include <algorithm>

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
      evictsWorkloads_(preempts(rules_) && (!admitted_ || cluster.settings.admission.onPlacement)),
      usage_(proposal.candidate ? proposal.candidate->assignment().usage : claimant_.workload->usage),
      hasPods_(proposal.demand != nullptr) {
  if (proposal.candidate) contested_ = proposal.candidate->assignment().contested;
  if (contested_.empty()) contested_ = slotsOf(usage_);
}

bool FlavorVictims::anyPossible() {
  if (cluster_.settings.preempt && claimant_.workload->spec.placed && outranksAcrossQueues()) return true;
  if (!evictsWorkloads_) return false;
  if (!cluster_.stoppingWorkloads.empty() || (hasPods_ && !cluster_.terminating.empty())) return true;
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
  if (passes_->empty()) return false;
  terms_ = passes_->front();
  passes_->erase(passes_->begin());
  const model::Settings& settings = cluster_.settings;
  pass_ = {.preempts = settings.preempt,
           .reclaims = settings.reclaim && evictsWorkloads_ && rules_.reclaim != PreemptionPolicy::None,
           .insideGuarantee = !terms_.mayBorrow || !ledger_.wouldBorrow(claimant_.queue, usage_),
           .needsOwnVictims = !terms_.mayBorrow && settings.admission.onPlacement,
           .keepsOrder = !settings.admission.onPlacement && !admitted_};
  pass_.roughFingerprint = mix(claimant_.queue, claimant_.spec.priority, claimant_.podPriority(), pass_.insideGuarantee,
                               terms_.bySecondFairRule);
  pass_.fingerprint = mix(pass_.roughFingerprint, claimantId_);
  return true;
}

std::vector<FlavorVictims::Terms> FlavorVictims::listPasses() {
  const model::AdmissionSettings& settings = cluster_.settings.admission;
  if (!evictsWorkloads_) return {Terms()};
  listCandidates();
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
  const bool anyForeign = takesBack || std::ranges::any_of(candidates_, foreign);
  if (!anyForeign || !borrows || (!rules_.preemptsWhileBorrowing && !hasQuotaLeft)) return {kBorrowing};
  if (!rules_.preemptsWhileBorrowing && std::ranges::none_of(candidates_, owed)) return {kWithinQuota, kBorrowing};
  return {kBorrowing, kWithinQuota};
}

void FlavorVictims::listCandidates() {
  bool owed = false;
  Usage rest = usage_;
  for (QueueId side = claimant_.queue; ledger_.parentOf(side) != kNone; side = ledger_.parentOf(side)) {
    owed |= !ledger_.wouldBorrow(side, rest);
    if (owed && !cluster_.settings.admission.fairSharing) owedAt_.push_back(ledger_.parentOf(side));
    for (Draw& draw : rest) draw.amount = std::max<WideAmount>(draw.amount - ledger_.freeAtHome(side, draw.slot), 0);
  }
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
  std::vector<std::tuple<bool, bool, bool, double, int, double, Time, uint64_t, GangId>> ordered;
  ledger_.forEachLeaf(ledger_.topOf(claimant_.queue), [&](QueueId leaf) {
    const bool own = leaf == claimant_.queue;
    if (!own && (!cluster_.settings.reclaim || !borrowsUpTo(leaf, sharedWith(leaf), contested_))) return;
    for (const GangId id : cluster_.queues[leaf].holders) {
      const GangRecord& victim = cluster_.gangs[id];
      const WorkloadRecord& workload = *victim.workload;
      ++cluster_.effort;
      if (workload.usageLifted || workload.spec.shielded || !holdsAny(workload, contested_) ||
          !permits(own ? rules_.withinQueue : rules_.reclaim, victim))
        continue;
      const bool stopsWork = workload.spec.grant && workload.admittedInBatch != cluster_.batch;
      ordered.emplace_back(stopsWork, own, own || !isOwed(sharedWith(leaf)), own ? -workload.spec.precedence : 0.0,
                           victim.spec.priority, cluster_.settings.admission.onPlacement ? workPerQuota(victim) : 0.0,
                           workload.spec.grant ? -workload.spec.grant->since : 0, workload.spec.arrival, id);
    }
  });
  std::ranges::sort(ordered);
  for (const auto& key : ordered) candidates_.push_back(std::get<GangId>(key));
}

bool FlavorVictims::permits(PreemptionPolicy policy, const GangRecord& victim) const {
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
std::vector<Slot> FlavorVictims::slotsAtStake(const PodRecord* pod, DimSet contended) const {
  std::vector<Slot> slots;
  for (const Draw& draw : pod != nullptr ? usage_ : Usage()) {
    const bool lacksQuota = draw.amount > ledger_.free(claimant_.queue, draw.slot);
    if (lacksQuota || (contended & dimBit(cluster_.dimOf(draw.slot))) != 0) slots.push_back(draw.slot);
  }
  return slots.empty() ? contested_ : slots;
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
  std::vector<Slot> slots = slotsAtStake(pod, contended);
  // Kueue takes a victim in one flavor because its queue borrows in another.
  if (cluster_.settings.admission.onPlacement)
    std::erase_if(slots, [&](Slot slot) { return !holdsAny(*victim.workload, std::span(&slot, 1)); });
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

void FlavorVictims::restartOrder() {
  nextCandidate_ = 0;
  secondRound_ = false;
  untried_.clear();
  passedOver_.clear();
  if (!cluster_.settings.admission.fairSharing) return;
  for (size_t index = candidates_.size(); index-- > 0;)
    untried_[cluster_.gangs[candidates_[index]].queue].push_back(index);
}

bool FlavorVictims::takeForQuota(Victims& victims, RoomMaker& /*evictor*/) {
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
