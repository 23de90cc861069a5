#include "engine/fair_share/share_victims.h"

#include <algorithm>

#include "base/mix.h"

namespace muster::engine {

using model::EvictionCause;

bool ShareVictims::anyPossible() {
  passIsAhead_ = nextPass();
  return passIsAhead_;
}

bool ShareVictims::nextPass() {
  if (passIsAhead_) {
    passIsAhead_ = false;
    return true;
  }
  while (next_ != PassKind::Done) {
    const PassKind kind = std::exchange(next_, static_cast<PassKind>(static_cast<int>(next_) + 1));
    reclaimable_.clear();
    if (!begin(kind)) continue;
    pass_.fingerprint = mix(0, kind, claimant_.queue, claimant_.spec.priority, claimant_.spec.critical,
                            cluster_.evictionGraph.fingerprintOf(claimant_.key()));
    for (const Standing standing : standings_) pass_.fingerprint = mix(pass_.fingerprint, standing);
    pass_.roughFingerprint = pass_.fingerprint;
    if (pass_.scope == VictimScope::AboveQuota)
      pass_.roughFingerprint = mix(TextHash()(cluster_.queues[claimant_.queue].spec.family.view()), standings_.back());
    return true;
  }
  return false;
}

bool ShareVictims::begin(PassKind kind) {
  const model::Settings& settings = cluster_.settings;
  const bool mayReclaim = settings.reclaim && claimant_.queue != kDefaultQueue && !keepsToPriority_;
  switch (kind) {
    case PassKind::Consolidate:
      pass_ = {.grounds = Grounds::Consolidate};
      return settings.consolidate && claimant_.spec.preemptible;
    case PassKind::Reclaim:
      if (!mayReclaim) return false;
      pass_ = {.scope = VictimScope::AboveQuota, .reclaims = true};
      standings_ = standingsWithout({});
      return anyReclaimable();
    case PassKind::Preempt:
      pass_ = {.scope = claimant_.spec.critical ? VictimScope::Anywhere : VictimScope::LowerPriority, .preempts = true};
      standings_.clear();
      if (!settings.preempt || !(claimant_.spec.critical || outranksOwnQueue() || outranksAcrossQueues())) return false;
      pass_.insideGuarantee = isInsideGuarantee(cluster_, claimantId_, charge_, nullptr, OtherWork::Ignored);
      return true;
    default:
      return mayReclaim && ((settings.preempt && outranksOwnQueue()) || cluster_.queues[claimant_.queue].depth > 1) &&
             beginBoth(kind == PassKind::BothWithinShare ? Standing::WithinShare : Standing::WithinQuota);
  }
}

// The claimant's queues are taken to stand as they would without its own victims, and withinQuota() then sees to that.
bool ShareVictims::beginBoth(Standing wanted) {
  Charge outranked;
  for (const auto& [priority, pods] : cluster_.queues[claimant_.queue].preemptible) {
    if (priority >= claimant_.spec.priority) break;
    for (const PodId id : pods)
      cluster_.queues.addTo(outranked, cluster_.pods[id].shape->request, cluster_.pods[id].thousandths);
    cluster_.effort += std::ssize(pods);
  }
  const std::vector<Standing> present = standingsWithout({});
  standings_ = standingsWithout(outranked);
  // A parent may come inside its guarantee by losing what the claimant's siblings have borrowed.
  if (standings_.back() == Standing::WithinQuota) std::ranges::fill(standings_, Standing::WithinQuota);
  for (size_t depth = 0; depth < standings_.size(); ++depth)
    standings_[depth] = std::max(present[depth], std::min(standings_[depth], wanted));
  const bool preempts = cluster_.settings.preempt && outranksOwnQueue();
  if (standings_ == triedWithOwnVictims_ || (standings_ == present && !preempts)) return false;
  triedWithOwnVictims_ = standings_;
  pass_ = {.scope = preempts ? VictimScope::Anywhere : VictimScope::AboveQuota, .preempts = preempts, .reclaims = true};
  pass_.needsOwnVictims = standings_.back() != present.back();
  return anyReclaimable();
}

std::vector<Standing> ShareVictims::standingsWithout(const Charge& less) {
  std::vector<Standing> found(cluster_.queues[claimant_.queue].depth + 1, Standing::OverShare);
  Standing worst = Standing::WithinQuota;
  for (QueueId at = claimant_.queue; at != kRootQueue; at = cluster_.queues[at].parent)
    found[cluster_.queues[at].depth] = worst = std::min(worst, cluster_.queues.standing(at, charge_, less));
  return found;
}

bool ShareVictims::outranksOwnQueue() const {
  const auto& priorities = cluster_.queues[claimant_.queue].preemptible;
  return !priorities.empty() && priorities.begin()->first < claimant_.spec.priority;
}

bool ShareVictims::anyReclaimable() {
  const QueueTree& queues = cluster_.queues;
  pass_.insideGuarantee = standings_.back() == Standing::WithinQuota;
  if (standings_.back() == Standing::OverShare) return false;
  for (QueueId leaf = kDefaultQueue; leaf < queues.end(); ++leaf) {
    ++cluster_.effort;
    if (leaf != claimant_.queue && !queues[leaf].preemptible.empty() && findReclaimableDims(leaf) != 0) return true;
  }
  return pass_.insideGuarantee && anyBorrowerOfAnotherFamily();
}

// These are the resources in which the leaf, and each ancestor that the claimant does not share, has more than its due.
DimSet ShareVictims::findReclaimableDims(QueueId leaf) {
  QueueTree& queues = cluster_.queues;
  const QueueId side = queues.sideOf(leaf, claimant_.queue);
  const bool moves = pass_.grounds == Grounds::Consolidate;
  const Standing standing = moves ? Standing::WithinQuota : standings_[queues[side].depth];
  if (standing == Standing::OverShare) return 0;
  if (leaf == kDefaultQueue) return kAllDims;
  return queues[leaf].spec.family == queues[claimant_.queue].spec.family ? queues.dimsAboveDue(leaf, side, standing)
                                                                         : 0;
}

DimSet ShareVictims::reclaimableDims(QueueId leaf) {
  // A survey asks about every pod while nothing moves.
  reclaimable_.resize(cluster_.queues.end());
  const uint64_t now = cluster_.nodes.roomChanges().end();
  if (reclaimable_[leaf].first != now) reclaimable_[leaf] = {now, findReclaimableDims(leaf)};
  return reclaimable_[leaf].second;
}

bool ShareVictims::mayReclaimWithinFamily(QueueId leaf) {
  return (pass_.grounds == Grounds::Consolidate || pass_.reclaims) && reclaimableDims(leaf) != 0;
}

std::optional<EvictionCause> ShareVictims::causeWithinFamily(GangId id, const PodRecord* pod, DimSet contended) {
  const GangRecord& victim = cluster_.gangs[id];
  const bool moves = pass_.grounds == Grounds::Consolidate;
  const int priority = claimant_.spec.priority;
  bool allowed = false;
  if (victim.queue == claimant_.queue) {
    allowed = moves ? victim.spec.priority <= priority : pass_.preempts && victim.spec.priority < priority;
  } else if (victim.queue == kDefaultQueue) {
    allowed = (moves || pass_.reclaims) && victim.spec.priority <= priority && reclaimableDims(victim.queue) != 0;
  } else {
    allowed = (moves || pass_.reclaims) && (reclaimableDims(victim.queue) & contended & chargedDims(*pod->shape)) != 0;
  }
  if (!allowed) return std::nullopt;
  if (moves) return EvictionCause::Consolidated;
  return victim.queue == claimant_.queue ? EvictionCause::Preempted : EvictionCause::Reclaimed;
}

// The pods that were placed may cost more than the least charge, on which the standings were judged.
bool ShareVictims::withinQuota(std::span<const Placement> placements) {
  if (!pass_.reclaims) return true;
  DimSet dims = 0;
  for (const Placement& placement : placements) dims |= chargedDims(*cluster_.pods[placement.pod].shape);
  for (QueueId at = claimant_.queue; at != kRootQueue; at = cluster_.queues[at].parent) {
    const Standing standing = standings_[cluster_.queues[at].depth];
    const std::vector<Account>& accounts = cluster_.queues.withShares(at);
    for (Dim dim = 0; standing != Standing::OverShare && dim < std::ssize(accounts); ++dim) {
      const Account& account = accounts[dim];
      const double due = standing == Standing::WithinQuota ? account.quota : account.entitlement();
      if (dim == kPodsDim || (dims & dimBit(dim)) == 0 || account.used <= due + kQuotaSlack) continue;
      shortfall_ = {at, dim, due};
      return false;
    }
  }
  return true;
}

bool ShareVictims::takeForQuota(Victims& /*victims*/, RoomMaker& evictor) {
  return next_ > PassKind::Preempt && evictor.makeQuota(shortfall_);
}

}  // namespace muster::engine
