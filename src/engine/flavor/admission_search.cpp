#include "engine/flavor/admission_search.h"

#include <algorithm>
#include <boost/container/flat_set.hpp>
#include <list>

#include "engine/flavor/flavor_victims.h"

namespace muster::engine {

AdmissionSearch::AdmissionSearch(const Mechanism& mechanism, GangId id, std::span<const KeptQuota> kept, Line* line)
    : parts_(mechanism),
      cluster_(mechanism.cluster),
      id_(id),
      gang_(cluster_.gangs[id]),
      workload_(gang_.workload->spec),
      kept_(kept),
      line_(line) {}

// Each stage has the pod sets that run together, and the one that needs the most room comes first.
std::vector<model::Grant> AdmissionSearch::stagesOf(const model::Grant& grant) const {
  std::vector<model::Grant> stages;
  model::Grant left = grant;
  for (bool more = true; more && stages.size() < grant.podSets.size();) {
    model::Grant stage = left;
    model::Grant next = left;
    more = false;
    for (size_t index = 0; index < left.podSets.size(); ++index) {
      if (!isLaterStage(workload_, left, index)) continue;
      more = true;
      stage.podSets[index].count = 0;
      for (const int earlier : workload_.podSets[index].after) {
        if (!isLaterStage(workload_, left, earlier)) next.podSets[earlier].count = 0;
      }
    }
    stages.push_back(std::move(stage));
    left = std::move(next);
  }
  if (stages.empty()) return {grant};
  std::iter_swap(stages.begin(),
                 std::ranges::max_element(stages, {}, [&](const auto& it) { return sizeOf(workload_, it); }));
  return stages;
}

Proposal AdmissionSearch::proposalFor(const Assignment& assignment) {
  return propose(id_, parts_.workloads.candidate(id_, assignment, stagesOf(assignment.grant).front()));
}

bool AdmissionSearch::otherStages(const Assignment& assignment, const std::function<bool(const Proposal&)>& fit) {
  const std::vector<model::Grant> stages = stagesOf(assignment.grant);
  return std::all_of(stages.begin() + 1, stages.end(), [&](const model::Grant& stage) {
    return fit(propose(id_, parts_.workloads.candidate(id_, assignment, stage)));
  });
}

bool AdmissionSearch::couldEverFit(const Proposal& proposal) {
  return proposal.demand == nullptr ||
         mightFitEmptyCluster(cluster_, cluster_.gangs[proposal.placedGang()], *proposal.demand, proposal.goal);
}

// A queue's guarantee waits for its own reserver only once nothing else is in that one's way. Loans to other queues
// come back first. And on a busy cluster nodes take hours, and a queue that may reclaim gets them at once when it has
// drained.
bool AdmissionSearch::mustDrainFor(const Holds::Hold& hold) const {
  const FlavorLedger& ledger = cluster_.ledger;
  const bool reclaims = cluster_.queues[gang_.queue].spec.admission->reclaim == model::PreemptionPolicy::Any;
  if (cluster_.turnover.isSteady() && reclaims && !hold.placements.empty()) return false;
  const std::vector<Slot> slots = slotsOf(hold.candidate->assignment().usage);
  bool anyLoan = false;
  ledger.forEachLeaf(ledger.topOf(gang_.queue), [&](QueueId leaf) {
    anyLoan = anyLoan || (leaf != gang_.queue && ledger.borrowsAny(leaf, slots));
  });
  return !anyLoan;
}

// On a busy cluster a borrower's quota is kept for hours. A higher priority does not wait for that, whatever its queue.
bool AdmissionSearch::passesBorrower(GangId reserver) const {
  const Candidate* held = parts_.holds.of(reserver).front().candidate.get();
  return cluster_.turnover.isSteady() && gang_.spec.priority > cluster_.gangs[reserver].spec.priority &&
         !isInsideGuarantee(cluster_, reserver, {}, held, OtherWork::Counted);
}

// The workloads whose nodes a reservation waits for will give their quota back with them. And a plan whose victims pay
// for all that it takes leaves the reserver as much as before.
Usage AdmissionSearch::quotaKeptBy(GangId reserver, const Plan& plan) const {
  const Holds::Hold& hold = parts_.holds.of(reserver).front();
  Usage kept = hold.candidate->assignment().usage;
  const auto deduct = [&](Usage& from, GangId id) {
    const GangRecord& gang = cluster_.gangs[id];
    if (!gang.workload || !cluster_.queues.byFlavor(gang.queue) ||
        cluster_.ledger.topOf(gang.queue) != cluster_.ledger.topOf(gang_.queue))
      return;
    for (const Draw& draw : gang.workload->usage) {
      if (const auto own = std::ranges::find(from, draw.slot, &Draw::slot); own != from.end())
        own->amount = std::max<WideAmount>(own->amount - draw.amount, 0);
    }
  };
  if (!plan.victims.empty()) {
    Usage unpaid = plan.candidate->assignment().usage;
    for (const Victim& victim : plan.victims) deduct(unpaid, victim.gang);
    if (std::ranges::all_of(unpaid, [](const Draw& draw) { return draw.amount == 0; })) return {};
  }
  // In its own queue a reserver keeps all, since its limit may be what it waits for.
  if (cluster_.gangs[reserver].queue == gang_.queue) return kept;
  boost::container::flat_set<GangId> awaited;
  for (const Holds::PodRef& pod : hold.awaited) {
    const PodRecord& record = cluster_.pods[pod.id];
    if (record.serial != pod.serial || record.spec.gang == kNone || record.seat.presence != Presence::Running) continue;
    awaited.insert(record.spec.gang);
  }
  for (const GangId id : awaited) deduct(kept, id);
  return kept;
}

// Kept quota may send a workload to another flavor, or make it wait. It never adds a victim.
GangId AdmissionSearch::keeperAgainst(const Proposal& proposal, const Plan& plan) {
  FlavorLedger& ledger = cluster_.ledger;
  std::vector<KeptQuota> kept(kept_.begin(), kept_.end());
  const auto since = [&](GangId id) { return std::pair(cluster_.gangs[id].spec.created, id); };
  for (const GangId reserver : parts_.holds.ofCandidates()) {
    const Holds::Hold& hold = parts_.holds.of(reserver).front();
    const QueueId queue = cluster_.gangs[reserver].queue;
    if (!hold.reserved || ledger.topOf(queue) != ledger.topOf(gang_.queue)) continue;
    // Of two reservations, the older has first call on quota.
    if (parts_.holds.reservers().contains(id_) && since(id_) <= since(reserver)) continue;
    if (isInsideGuarantee(cluster_, id_, {}, proposal.candidate.get(), OtherWork::Counted) &&
        (queue != gang_.queue || !mustDrainFor(hold)))
      continue;
    if (passesBorrower(reserver)) continue;
    const Access access = parts_.starter.accessTo(reserver, proposal);
    if (access == Access::Closed || (access == Access::Backfill && plan.grounds))
      kept.push_back({reserver, quotaKeptBy(reserver, plan)});
  }
  const Trial trial(cluster_);
  for (const Victim& victim : kept.empty() ? std::span<const Victim>() : plan.victims) {
    if (cluster_.gangs[victim.gang].workload && !victim.shrinks) cluster_.liftUsage(victim.gang);
    for (const PodId id : victim.shrinks ? victim.pods : std::span<const PodId>())
      cluster_.seat(id, {cluster_.pods[id].seat.node, Presence::Evicted, cluster_.pods[id].seat.devices});
  }
  if (plan.grounds && !kept.empty()) cluster_.liftStopping();
  std::list<SupposedUsage> counted;
  for (auto& [gang, usage] : kept) {
    // A queue can keep no more than it could be given.
    const QueueId queue = cluster_.gangs[gang].queue;
    for (auto& [slot, amount] : usage)
      amount = std::clamp<WideAmount>(ledger.limit(queue, slot) - ledger.used(queue, slot), 0, amount);
    counted.emplace_back(ledger, queue, usage, 1);
    if (ledger.allows(gang_.queue, proposal.candidate->assignment().usage)) continue;
    if (keeper_ == kNone) keeper_ = gang;
    return gang;
  }
  return kNone;
}

std::optional<Plan> AdmissionSearch::findRoom(const Proposal& proposal) {
  std::optional<Plan> plan = parts_.starter.planOnFreeRoom(proposal);
  if (!plan) plan = parts_.starter.planOnReservedRoom(proposal);
  if (!plan && line_ != nullptr)
    parts_.waitList.watchRoom(*line_, cluster_.gangs[proposal.placedGang()], *proposal.demand);
  return plan;
}

std::optional<Plan> AdmissionSearch::tryToStart(const Assignment& assignment) {
  // A plan without victims leaves kept quota as it is, so that is settled before any pod is tried.
  const bool anyKept = !kept_.empty() || !parts_.holds.ofCandidates().empty();
  if (anyKept && keeperAgainst(propose(id_, std::make_shared<const Candidate>(cluster_, id_, assignment)), {}) != kNone)
    return std::nullopt;
  const Proposal proposal = proposalFor(assignment);
  std::optional<Plan> plan = findRoom(proposal);
  const auto fitsNow = [&](const Proposal& stage) { return findRoom(stage).has_value(); };
  return plan && otherStages(assignment, fitsNow) ? plan : std::nullopt;
}

std::optional<Plan> AdmissionSearch::tryToEvict(const Assignment& assignment) {
  if (parts_.patience.holdsBack()) return std::nullopt;
  const Proposal proposal = proposalFor(assignment);
  FlavorVictims rules(cluster_, proposal);
  std::optional<Plan> plan = parts_.starter.planEvictions(proposal, rules);
  if (!plan && line_ != nullptr && proposal.demand != nullptr)
    parts_.waitList.watchRoom(*line_, cluster_.gangs[proposal.placedGang()], *proposal.demand);
  const auto fitsOnce = [&](const Proposal& stage) { return couldEverFit(stage); };
  return plan && keeperAgainst(proposal, *plan) == kNone && otherStages(assignment, fitsOnce) ? plan : std::nullopt;
}

// This returns kNever if that hangs on work with no declared limit, and nothing if waiting does not help.
std::optional<Time> AdmissionSearch::whenQuotaIsFree(const Usage& usage) {
  FlavorLedger& ledger = cluster_.ledger;
  std::vector<std::pair<Time, GangId>> ends;
  ledger.forEachLeaf(ledger.topOf(gang_.queue), [&](QueueId leaf) {
    for (const GangId holder : cluster_.queues[leaf].holders) {
      const model::Workload& other = cluster_.gangs[holder].workload->spec;
      // Growth is of no use once the workload that it extends has ended.
      if (gang_.extends(cluster_.gangs[holder])) continue;
      const Time since = other.grant ? other.grant->since : cluster_.now;
      if (!other.neverEnds || other.evicting)
        ends.emplace_back(other.evicting ? 0 : std::min(since + other.timeLimit, kNever), holder);
    }
  });
  std::ranges::sort(ends, std::greater());
  cluster_.effort += std::ssize(ends);
  const Trial trial(cluster_);
  Time freeAt = 0;
  for (; !ledger.allows(gang_.queue, usage); ends.pop_back()) {
    if (ends.empty()) return std::nullopt;
    freeAt = ends.back().first;
    cluster_.liftUsage(ends.back().second);
  }
  return freeAt;
}

std::optional<Plan> AdmissionSearch::tryToReserve(const Assignment& assignment) {
  const std::optional<Time> quotaFreeAt = whenQuotaIsFree(assignment.usage);
  if (!quotaFreeAt) return std::nullopt;
  const Proposal proposal = proposalFor(assignment);
  if (!couldEverFit(proposal) || !otherStages(assignment, [&](const Proposal& it) { return couldEverFit(it); }))
    return std::nullopt;
  std::optional<Plan> plan = parts_.starter.planReservation(proposal);
  if (!plan) return std::nullopt;
  plan->quotaFreeAt = *quotaFreeAt;
  // Idle nodes are of no help to a workload that lacks only quota.
  if (plan->awaited.empty()) plan->placements.clear();
  return plan;
}

std::optional<Plan> AdmissionSearch::search(FlavorChooser& chooser, QuotaFit least, Way way, const Assignment& tried) {
  // A pod set that needs others beside it cannot be judged without them.
  const bool needsOthers = std::ranges::any_of(workload_.podSets, [](const model::PodSet& it) {
    return !it.needs->affinity.empty() || !it.needs->spread.empty();
  });
  std::optional<Plan> found;
  chooser.search(least, [&](const Assignment& assignment, bool complete) {
    if (!complete)
      return needsOthers || (this->*way)(assignment).has_value() ||
             (way == &AdmissionSearch::tryToEvict && tryToStart(assignment));
    if (tried.fit < least || assignment.flavors != tried.flavors || tried.flavors.empty())
      found = (this->*way)(assignment);
    return found.has_value();
  });
  ranOut_ |= chooser.ranOut();
  return found;
}

std::optional<Plan> AdmissionSearch::planAt(std::vector<int> counts) {
  const model::AdmissionRules& rules = *cluster_.queues[gang_.queue].spec.admission;
  FlavorChooser chooser(parts_, id_, std::move(counts));
  const Assignment first = chooser.first();
  const bool fits = first.fit == QuotaFit::Fits;
  if (auto plan = fits ? tryToStart(first) : std::nullopt) return plan;

  // Kueue's choice may leave a later pod set without quota that another choice would leave it.
  const bool mayRearrange = cluster_.settings.admission.onPlacement && chooser.hasSeveralChoices();
  hopeful_ |= mayRearrange || first.reason == model::WaitReason::None || first.reason == model::WaitReason::Quota;
  if (first.fit <= QuotaFit::NoVictims && !mayRearrange) return std::nullopt;
  // Quota has already weighed its own preemptions against the other flavors.
  const bool evictsLast = rules.tryNextBeforePreempting && (fits || (mayRearrange && !rules.preferPreempting));
  std::optional<Plan> plan;
  if (evictsLast) plan = search(chooser, QuotaFit::Fits, &AdmissionSearch::tryToStart, first);
  if (!plan && first.fit > QuotaFit::NoVictims) plan = tryToEvict(first);
  if (!plan && !evictsLast) plan = search(chooser, QuotaFit::Fits, &AdmissionSearch::tryToStart, first);
  if (!plan) plan = search(chooser, QuotaFit::Preempts, &AdmissionSearch::tryToEvict, first);
  return plan;
}

// A pod set that can shrink gets the largest size that has a plan.
std::optional<Plan> AdmissionSearch::planAdmission() {
  std::vector<int> counts = fullCounts(workload_);
  std::optional<Plan> best = planAt(counts);
  const auto elastic = std::ranges::find_if(workload_.podSets, [](const auto& it) { return it.minCount > 0; });
  if (best || elastic == workload_.podSets.end()) return best;
  int& count = counts[elastic - workload_.podSets.begin()];
  for (int least = elastic->minCount, most = elastic->count - 1; least <= most;) {
    count = least + (most - least) / 2;
    if (std::optional<Plan> plan = planAt(counts)) {
      best = std::move(plan);
      least = count + 1;
    } else {
      most = count - 1;
    }
  }
  return best;
}

std::optional<Plan> AdmissionSearch::planReservation() {
  std::vector<int> counts = fullCounts(workload_);
  for (size_t index = 0; index < counts.size(); ++index) {
    if (workload_.podSets[index].minCount > 0) counts[index] = workload_.podSets[index].minCount;
  }
  FlavorChooser chooser(parts_, id_, std::move(counts));
  return search(chooser, QuotaFit::Never, &AdmissionSearch::tryToReserve, {});
}

}  // namespace muster::engine
