#include "engine/preempt/victims.h"

#include "engine/fit/mix.h"
#include "engine/preempt/departures.h"

namespace muster::engine {
namespace {

constexpr Loss kImpossible{Loss::Kind::Impossible};
constexpr double kShareSlack = 1e-6;

}  // namespace

Victims::Victims(Cluster& cluster, GangId claimant, Grounds grounds, const Charge& charge)
    : cluster_(cluster), claimantId_(claimant), claimant_(cluster.gangs[claimant]), grounds_(grounds) {
  path_.resize(cluster.queues[claimant_.queue].depth + 1);
  for (QueueId at = claimant_.queue; at != kNone; at = cluster.queues[at].parent) path_[cluster.queues[at].depth] = at;
  if (grounds == Grounds::Reclaim) standings_ = standings(charge);
}

std::vector<Standing> Victims::standings(const Charge& charge) {
  std::vector<Standing> found(path_.size(), Standing::OverShare);
  Standing worst = Standing::WithinQuota;
  for (size_t depth = path_.size() - 1; depth > 0; --depth) {
    found[depth] = worst = std::min(worst, cluster_.queues.standing(path_[depth], charge));
  }
  return found;
}

bool Victims::standingHolds(const Charge& charge) {
  return grounds_ != Grounds::Reclaim || standings(charge) == standings_;
}

uint64_t Victims::fingerprint() const {
  uint64_t fingerprint = mix(cluster_.batch, grounds_, claimant_.queue, claimant_.spec.priority);
  for (const Standing standing : standings_) fingerprint = mix(fingerprint, standing);
  return fingerprint;
}

uint64_t Victims::roughFingerprint() const {
  if (grounds_ == Grounds::Wait) return mix(cluster_.batch, grounds_);
  if (grounds_ != Grounds::Reclaim) return fingerprint();
  return mix(cluster_.batch, grounds_, TextHash()(cluster_.queues[claimant_.queue].spec.family.view()),
             standings_.back());
}

bool Victims::anyPossible() {
  const QueueTree& queues = cluster_.queues;
  if (grounds_ == Grounds::Preempt) {
    const auto& priorities = queues[claimant_.queue].preemptible;
    return !priorities.empty() && priorities.begin()->first < claimant_.spec.priority;
  }
  if (grounds_ != Grounds::Reclaim) return true;
  if (claimant_.queue == kDefaultQueue || standings_.back() == Standing::OverShare) return false;
  for (QueueId leaf = kDefaultQueue; leaf < queues.end(); ++leaf) {
    ++cluster_.effort;
    if (leaf != claimant_.queue && !queues[leaf].preemptible.empty() && findReclaimableDims(leaf) != 0) return true;
  }
  return false;
}

QueueId Victims::sideOf(QueueId leaf) const {
  const QueueTree& queues = cluster_.queues;
  const auto onPath = [&](QueueId queue) {
    return queues[queue].depth < std::ssize(path_) && path_[queues[queue].depth] == queue;
  };
  while (!onPath(queues[leaf].parent)) leaf = queues[leaf].parent;
  return leaf;
}

// The resources in which the leaf, and each ancestor that the claimant does not share, has more than its due.
DimSet Victims::findReclaimableDims(QueueId leaf) {
  QueueTree& queues = cluster_.queues;
  const QueueId side = sideOf(leaf);
  const bool moving = grounds_ == Grounds::Consolidate;
  const Standing standing = moving ? Standing::WithinQuota : standings_[queues[side].depth];
  if (standing == Standing::OverShare) return 0;
  if (leaf == kDefaultQueue) return ~DimSet{0};
  if (queues[leaf].spec.family != queues[claimant_.queue].spec.family) return 0;

  queues.withShares(leaf);
  DimSet dims = ~DimSet{0};
  for (QueueId at = leaf; at != queues[side].parent; at = queues[at].parent) {
    const QueueNode& queue = queues[at];
    if (!queue.spec.reclaimable) return 0;
    const bool downToQuota = standing == Standing::WithinQuota && !queue.spec.shareIsGuaranteed;
    DimSet over = 0;
    for (Dim dim = 0; dim < queues.dims(); ++dim) {
      const Account& account = queue.accounts[dim];
      // A limit below the quota does not shrink the guarantee.
      const double due = downToQuota ? account.quota : std::max(account.quota, account.share);
      if (account.running > due + kShareSlack) over |= dimBit(dim);
    }
    dims &= over;
  }
  return dims;
}

DimSet Victims::reclaimableDims(QueueId leaf) {
  // A survey asks about every pod while nothing moves.
  reclaimable_.resize(cluster_.queues.end());
  auto& [knownAt, dims] = reclaimable_[leaf];
  const uint64_t now = cluster_.nodes.roomChanges().end();
  if (std::exchange(knownAt, now) != now) dims = findReclaimableDims(leaf);
  return dims;
}

DimSet Victims::chargedDims(const Shape& shape) {
  if (std::exchange(lastShape_, &shape) != &shape) {
    lastShapeDims_ = 0;
    cluster_.queues.forEachCharge(shape.request, 1, [&](Dim dim, double) { lastShapeDims_ |= dimBit(dim); });
  }
  return lastShapeDims_;
}

int64_t Victims::workOf(const PodRecord& pod) const {
  const double seconds = toSeconds(std::max<Duration>(cluster_.now - pod.spec.started, 0)) + 1;
  return static_cast<int64_t>(std::min(pod.shape->size * 1000 * seconds + 1, 1e15));
}

bool Victims::mayTakeAlone(const PodRecord& pod) const {
  return cluster_.isEvictable(pod) && (grounds_ != Grounds::Consolidate || pod.spec.recreated);
}

int Victims::unitOf(const PodRecord& pod) const {
  const GangRecord& gang = cluster_.gangs[pod.spec.gang];
  if (gang.running == 1) return 0;
  const auto spares = [&](int from, int pods) {
    for (int part = from; part != kNone; part = gang.parentOf(part)) {
      if (gang.parts[part].have() - pods < gang.parts[part].minPods) return false;
    }
    return true;
  };
  if (spares(pod.leaf, 1)) return kNone;
  for (int part = pod.leaf; part > 0; part = gang.parentOf(part)) {
    const Part& parent = gang.parts[gang.parentOf(part)];
    if (parent.minChildren >= std::ssize(parent.children) || gang.parts[part].running == gang.running) continue;
    const auto others =
        std::ranges::count_if(parent.children, [&](int child) { return child != part && gang.satisfied(child); });
    if (others >= parent.minChildren && spares(gang.parentOf(part), gang.parts[part].running)) return part;
  }
  return 0;
}

Victims::WholeGang Victims::wholeGang(const PodRecord& member) {
  const GangRecord& gang = cluster_.gangs[member.spec.gang];
  if (gang.pods.size() == 1) return {workOf(member), member.spec.started, mayTakeAlone(member)};
  const auto [entry, added] = wholeGangs_.try_emplace(member.spec.gang);
  for (const PodId id : added ? gang.pods : std::span<const PodId>()) {
    const PodRecord& pod = cluster_.pods[id];
    if (pod.spec.state != model::PodState::Bound) continue;
    WholeGang& whole = entry->second;
    whole = {std::min(whole.work + workOf(pod), int64_t{1} << 60), std::min(whole.started, pod.spec.started),
             whole.evictable && mayTakeAlone(pod)};
  }
  return entry->second;
}

Duration Victims::minRuntime(QueueId leaf) const {
  const bool sameQueue = leaf == claimant_.queue;
  for (QueueId at = sameQueue ? leaf : sideOf(leaf); at != kNone; at = cluster_.queues[at].parent) {
    const model::Queue& spec = cluster_.queues[at].spec;
    if (const auto& stated = sameQueue ? spec.preemptMinRuntime : spec.reclaimMinRuntime) return *stated;
  }
  return 0;
}

Loss Victims::lossOf(PodId id, DimSet contended) {
  ++cluster_.effort;
  const PodRecord& pod = cluster_.pods[id];
  if (pod.seat.presence != Presence::Running || pod.spec.gang == claimantId_) return kImpossible;
  if (grounds_ == Grounds::Wait) {
    if (pod.spec.neverEnds) return kImpossible;
    // Nodes that free at a known time come first, soonest first; then those with the fewest and youngest pods to wait
    // for, since a job that has run long tends to run on.
    const Duration left = std::clamp<Duration>(pod.declaredEnd() - cluster_.now, 0, kSecond << 30);
    return {pod.declaredEnd() < kNever ? Loss::Kind::Surplus : Loss::Kind::WholeGang, 0,
            static_cast<int>(left / kSecond),
            (std::max<Duration>(cluster_.now - pod.spec.started, 0) + kHour) / kSecond};
  }

  if (pod.spec.gang == kNone || !mayTakeAlone(pod)) return kImpossible;
  const GangRecord& gang = cluster_.gangs[pod.spec.gang];
  if (!gang.spec.preemptible || gang.spec.frozen || gang.queue == kNone) return kImpossible;
  // Others were evicted for it, which would have been for nothing.
  if (gang.claimed > 0) return kImpossible;
  if (gang.queue == claimant_.queue) {
    const int highest = claimant_.spec.priority - (grounds_ == Grounds::Preempt ? 1 : 0);
    if (grounds_ == Grounds::Reclaim || gang.spec.priority > highest) return kImpossible;
  } else {
    if (grounds_ == Grounds::Preempt) return kImpossible;
    const DimSet uses = gang.queue == kDefaultQueue ? contended : chargedDims(*pod.shape);
    if ((reclaimableDims(gang.queue) & contended & uses) == 0) return kImpossible;
  }
  if (pod.spec.budget != kNone && cluster_.budget(pod.spec.budget) <= 0) return kImpossible;
  // Its binding has not even been sent.
  if (gang.lastBoundInBatch == cluster_.batch) {
    retryAt_ = std::min(retryAt_, cluster_.now + kSecond);
    return kImpossible;
  }

  Loss loss{Loss::Kind::Surplus, cluster_.queues[gang.queue].spec.priority, gang.spec.priority, workOf(pod)};
  const int unit = unitOf(pod);
  if (unit > 0) loss.work *= gang.parts[unit].running;
  if (unit != 0) return loss;

  const WholeGang whole = wholeGang(pod);
  if (!whole.evictable) return kImpossible;
  const bool young = whole.started + cluster_.queues.longestMinRuntime() > cluster_.now;
  if (const Duration guarded = young ? minRuntime(gang.queue) : 0;
      guarded > 0 && whole.started + guarded > cluster_.now) {
    retryAt_ = std::min(retryAt_, whole.started + guarded);
    return kImpossible;
  }
  loss.kind = Loss::Kind::WholeGang;
  loss.work = whole.work;
  return loss;
}

bool Victims::take(PodId id) {
  if (grounds_ == Grounds::Wait) {
    liftDeparting(cluster_, cluster_.pods[id].seat.node);
    cluster_.unseat(id);
    return true;
  }
  const GangRecord& gang = cluster_.gangs[cluster_.pods[id].spec.gang];
  const int unit = unitOf(cluster_.pods[id]);
  Trial trial(cluster_);
  for (const PodId member : unit == kNone ? std::span(&id, 1) : std::span<const PodId>(gang.pods)) {
    const PodRecord& pod = cluster_.pods[member];
    if (pod.seat.presence != Presence::Running || (unit > 0 && !gang.contains(unit, pod.leaf))) continue;
    if (!mayTakeAlone(pod) || (pod.spec.budget != kNone && cluster_.budget(pod.spec.budget) <= 0)) return false;
    cluster_.seat(member, {pod.seat.node, Presence::Evicted, pod.seat.devices});
    liftDeparting(cluster_, pod.seat.node);
  }
  return trial.keep();
}

}  // namespace muster::engine
