// The part of Displacer that chooses victims by their queues' shares.
#include <algorithm>

#include "engine/admit/displacer.h"

namespace muster::engine {

// Descends by the largest share, the claimant's request counted, to a leaf with a candidate. kNone if there is none.
QueueId Displacer::neediest(QueueId queue, const Pending& pending) const {
  const std::vector<QueueId>& children = book_.cluster.queues[queue].children;
  bool onOwnPath = false;
  for (QueueId at = claimant_.queue; at != kNone; at = ledger_.parentOf(at)) onOwnPath |= at == queue;
  if (!onOwnPath && !ledger_.borrowsAtAll(queue)) return kNone;
  if (children.empty()) {
    const auto found = pending.find(queue);
    return found != pending.end() && !found->second.empty() ? queue : kNone;
  }
  QueueId best = kNone;
  std::pair<Share, bool> bestKey;
  for (const QueueId child : children) {
    const QueueId leaf = neediest(child, pending);
    if (leaf == kNone) continue;
    const std::pair key(ledger_.share(child), leaf != child);
    if (best == kNone || key > bestKey ||
        (key == bestKey && goesBefore(pending.at(leaf).back(), pending.at(best).back()))) {
      best = leaf;
      bestKey = key;
    }
  }
  return best;
}

// The claimant's and the candidate's, each taken just beneath the queue that they share.
std::pair<Share, Share> Displacer::sharesAgainst(const Candidate& candidate, bool afterLoss) {
  const auto shareOfSide = [&](QueueId side) {
    while (ledger_.parentOf(side) != candidate.shared) side = ledger_.parentOf(side);
    return ledger_.share(side);
  };
  const WorkloadRecord& victim = book_.workloads[candidate.id];
  if (afterLoss) ledger_.add(victim.queue, victim.charged, -1);
  const std::pair shares(shareOfSide(claimant_.queue), shareOfSide(victim.queue));
  if (afterLoss) ledger_.add(victim.queue, victim.charged, 1);
  return shares;
}

// Whether the claimant fits once this one is gone too.
bool Displacer::takeFairly(Candidate candidate, PreemptionCause cause) {
  candidate.cause = cause;
  if (!lift(candidate)) return false;
  ledger_.add(claimant_.queue, usage_, -1);
  const bool enough = fits(true);
  ledger_.add(claimant_.queue, usage_, 1);
  return enough;
}

bool Displacer::firstRound(Pending pending, Pending& passedOver) {
  const std::vector<model::FairRule>& rules = book_.settings().fairRules;
  const bool byFinalShare = rules.empty() || rules[0] == model::FairRule::AtMostFinalShare;
  const bool withinQuota = !ledger_.borrowsAny(claimant_.queue, contested_);
  const QueueId top = ledger_.topOf(claimant_.queue);
  for (QueueId leaf = neediest(top, pending); leaf != kNone; leaf = neediest(top, pending)) {
    const Candidate candidate = pending[leaf].back();
    pending[leaf].pop_back();
    PreemptionCause cause = leaf == claimant_.queue ? PreemptionCause::WithinQueue : PreemptionCause::Reclaim;
    if (leaf != claimant_.queue && !withinQuota) {
      const auto [own, other] = sharesAgainst(candidate, byFinalShare);
      if (byFinalShare ? own > other : own >= other) {
        passedOver[leaf].insert(passedOver[leaf].begin(), candidate);
        continue;
      }
      cause = PreemptionCause::FairSharing;
    }
    if (takeFairly(candidate, cause)) return true;
  }
  return false;
}

// Takes at most one more from each queue.
bool Displacer::secondRound(Pending pending) {
  const QueueId top = ledger_.topOf(claimant_.queue);
  for (QueueId leaf = neediest(top, pending); leaf != kNone; leaf = neediest(top, pending)) {
    const Candidate candidate = std::exchange(pending[leaf], {}).back();
    const auto [own, other] = sharesAgainst(candidate, false);
    if (own < other && takeFairly(candidate, PreemptionCause::FairSharing)) return true;
  }
  return false;
}

bool Displacer::byShare() {
  // Each queue's next is its last.
  Pending pending;
  for (const Candidate& candidate : candidates_) pending[book_.workloads[candidate.id].queue].push_back(candidate);
  for (auto& [queue, candidates] : pending) std::ranges::reverse(candidates);
  Pending passedOver;
  ledger_.add(claimant_.queue, usage_, 1);
  const bool found = firstRound(std::move(pending), passedOver) ||
                     (book_.settings().fairRules.size() > 1 && secondRound(std::move(passedOver)));
  ledger_.add(claimant_.queue, usage_, -1);
  if (found) spare(true);
  return found;
}

}  // namespace muster::engine
