#include "engine/fair_share/fair_share_policy.h"

#include <algorithm>

#include "engine/fair_share/share_victims.h"

namespace muster::engine {

void FairSharePolicy::note(const Changes& changes) {
  if (changes.queues) turns_.clear();
  usableNodes_.note(changes);
  if (cluster_.queues.end() == kDefaultQueue + 1) return;
  reviewAll_ |= changes.layout || toReview_.size() > size_t{2} * cluster_.gangs.end();
  if (reviewAll_) return toReview_.clear();
  for (const GangId id : changes.gangs) {
    if (cluster_.gangs[id].pending > 0 && cluster_.queues.isNamedFairShare(cluster_.gangs[id].queue))
      toReview_.push_back(id);
  }
}

void FairSharePolicy::beginBatch() {
  for (GangId id{}; reviewAll_ && id < cluster_.gangs.end(); ++id) {
    if (Line* line = parts_.waitList.lineOf(id)) line->hopeless.reset();
    toReview_.push_back(id);
  }
  reviewAll_ = false;
  for (const GangId id : toReview_) reviewHope(id);
  toReview_.clear();
  usableNodes_.review();
  cluster_.queues.beginBatch(cluster_.now);
}

void FairSharePolicy::reviewHope(GangId id) {
  const GangRecord& gang = cluster_.gangs[id];
  if (gang.pending == 0 || !cluster_.queues.isNamedFairShare(gang.queue)) return;
  Line* line = parts_.waitList.lineOf(id);
  if (line != nullptr && !line->hopeless) line->hopeless = !couldEverRun(*line);
  cluster_.setHopeless(id, line != nullptr ? *line->hopeless : !cluster_.mayPlace(gang));
}

bool FairSharePolicy::couldEverRun(Line& line) {
  const GangRecord& gang = cluster_.gangs[line.head().gang];
  const Charge& charge = chargeOf(line);
  for (QueueId at = line.queue; at != kRootQueue; at = cluster_.queues[at].parent) {
    for (Dim dim = 0; dim < std::ssize(charge); ++dim) {
      const Account& account = cluster_.queues[at].accounts[dim];
      const double most = gang.spec.preemptible ? account.limit : std::min(account.limit, account.quota);
      if (charge[dim] > most + kQuotaSlack) return false;
    }
  }
  const Demand& demand = cluster_.demand(line.head().gang);
  return std::ranges::any_of(goalsOf(gang, demand),
                             [&](const Goal& goal) { return mightFitEmptyCluster(cluster_, gang, demand, goal); });
}

NextLine FairSharePolicy::next() {
  if (turns_.empty() || turns_[kRootQueue].next == nullptr) return {};
  const std::set<Rank>& ranks = turns_[kRootQueue].children;
  const bool inside = !ranks.empty() && ranks.begin()->standing == 0 && ranks.begin()->queue != kDefaultQueue;
  return {turns_[kRootQueue].next, inside ? NextLine::Footing::InsideGuarantee : NextLine::Footing::Borrowing};
}

std::unique_ptr<VictimRules> FairSharePolicy::victimRules(const Proposal& proposal) {
  return std::make_unique<ShareVictims>(cluster_, proposal);
}

void FairSharePolicy::refresh(QueueId leaf) {
  turns_.resize(cluster_.queues.end());
  const LineSet& awake = parts_.waitList.of(leaf).awake;
  Line* first = awake.empty() ? nullptr : *awake.begin();
  if (cluster_.queues.end() == kDefaultQueue + 1) {
    turns_[kRootQueue].next = first;
    return;
  }
  if (first == nullptr && turns_[leaf].next == nullptr) return;
  turns_[leaf].next = first;
  if (first != nullptr) turns_[leaf].charge = chargeOf(*first);
  for (QueueId at = leaf; at != kRootQueue; at = cluster_.queues[at].parent) {
    QueueTurn& turn = turns_[at];
    QueueTurn& parent = turns_[cluster_.queues[at].parent];
    if (turn.rank) parent.children.erase(*turn.rank);
    turn.rank.reset();
    if (turn.next != nullptr) turn.rank = *parent.children.insert(rankOf(at, turn.charge)).first;
    const QueueTurn* best = parent.children.empty() ? nullptr : &turns_[parent.children.begin()->queue];
    parent.next = best == nullptr ? nullptr : best->next;
    if (best != nullptr) parent.charge = best->charge;
  }
}

FairSharePolicy::Rank FairSharePolicy::rankOf(QueueId queue, const Charge& charge) {
  const Standing standing = cluster_.queues.standing(queue, charge);
  Rank rank{static_cast<int>(Standing::WithinQuota) - static_cast<int>(standing),
            -static_cast<int64_t>(cluster_.queues[queue].spec.priority)};
  rank.queue = queue;
  const std::vector<Account>& accounts = cluster_.queues.withShares(queue);
  for (Dim dim = 0; dim < std::ssize(accounts); ++dim) {
    if (dim == kPodsDim) continue;
    // Use of what it has no entitlement to puts a queue behind all that have some.
    const double due = std::max(std::min(accounts[dim].entitlement(), cluster_.queues.capacity(dim)), 1e-9);
    const double more = dim < std::ssize(charge) ? charge[dim] : 0;
    rank.dominantRatioAfter = std::max(rank.dominantRatioAfter, (accounts[dim].used + more) / due);
    rank.dominantRatio = std::max(rank.dominantRatio, accounts[dim].used / due);
  }
  return rank;
}

}  // namespace muster::engine
