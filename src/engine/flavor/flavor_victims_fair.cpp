// This part of FlavorVictims goes by the shares that queues have borrowed.
#include <algorithm>

#include "engine/flavor/flavor_victims.h"

namespace muster::engine {

// Both shares are taken just beneath the queue that the two have in common, with the claimant's request counted.
std::optional<model::EvictionCause> FlavorVictims::causeByShare(const GangRecord& victim) {
  if (!terms_.mayBorrow) return model::EvictionCause::Reclaimed;
  const SupposedUsage claimant(ledger_, claimant_.queue, usage_, 1);
  if (!ledger_.borrowsAny(claimant_.queue, contested_)) return model::EvictionCause::Reclaimed;
  const QueueId ownSide = cluster_.queues.sideOf(claimant_.queue, victim.queue);
  const QueueId otherSide = cluster_.queues.sideOf(victim.queue, claimant_.queue);
  const std::vector<model::FairRule>& rules = cluster_.settings.admission.fairRules;
  const bool byFinalShare = rules.empty() || rules[0] == model::FairRule::AtMostFinalShare;
  bool fair =
      (!byFinalShare || secondRound_ || terms_.bySecondFairRule) && ledger_.share(ownSide) < ledger_.share(otherSide);
  if (!fair && byFinalShare && !secondRound_) {
    const SupposedUsage gone(ledger_, victim.queue, victim.workload->usage, -1);
    fair = ledger_.share(ownSide) <= ledger_.share(otherSide);
  }
  return fair ? std::optional(model::EvictionCause::FairSharing) : std::nullopt;
}

// Descends by the largest share to a leaf that has a candidate left. It returns kNone if there is none.
QueueId FlavorVictims::mostBorrowing(QueueId queue) const {
  const std::vector<QueueId>& children = cluster_.queues[queue].children;
  bool onOwnPath = false;
  for (QueueId at = claimant_.queue; at != kNone; at = ledger_.parentOf(at)) onOwnPath |= at == queue;
  if (!onOwnPath && !ledger_.borrowsAtAll(queue)) return kNone;
  if (children.empty()) {
    const auto found = untried_.find(queue);
    return found != untried_.end() && !found->second.empty() ? queue : kNone;
  }
  QueueId best = kNone;
  std::pair<BorrowedShare, bool> bestKey;
  for (const QueueId child : children) {
    const QueueId leaf = mostBorrowing(child);
    if (leaf == kNone) continue;
    const std::pair key(ledger_.share(child), leaf != child);
    if (best == kNone || key > bestKey || (key == bestKey && untried_.at(leaf).back() < untried_.at(best).back())) {
      best = leaf;
      bestKey = key;
    }
  }
  return best;
}

// The second round goes by the second rule, and takes at most one more from each queue.
bool FlavorVictims::takeByShare(Victims& victims) {
  for (;;) {
    QueueId leaf = kNone;
    {
      const SupposedUsage claimant(ledger_, claimant_.queue, usage_, 1);
      leaf = mostBorrowing(ledger_.topOf(claimant_.queue));
    }
    if (leaf == kNone) {
      if (secondRound_ || cluster_.settings.admission.fairRules.size() < 2) return false;
      secondRound_ = true;
      untried_ = std::move(passedOver_);
      continue;
    }
    const size_t index = untried_[leaf].back();
    untried_[leaf].resize(secondRound_ ? 0 : untried_[leaf].size() - 1);
    if (cluster_.gangs[candidates_[index]].workload->usageLifted || !helpsQuota(candidates_[index])) continue;
    if (victims.takeForQuota(candidates_[index])) return true;
    if (!secondRound_) passedOver_[leaf].insert(passedOver_[leaf].begin(), index);
  }
}

}  // namespace muster::engine
