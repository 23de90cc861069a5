#include "engine/preempt/victims.h"

#include <algorithm>

#include "base/mix.h"
#include "engine/preempt/departures.h"

namespace muster::engine {
namespace {

constexpr Loss kImpossible{Loss::Severity::Impossible};

int64_t workSince(const Cluster& cluster, Time started, double size, const GangRecord& gang) {
  const Duration lost = gang.recovery ? gang.recovery->lossAt(started, cluster.now) : cluster.now - started;
  const double seconds = toSeconds(std::max<Duration>(lost, 0)) + 1;
  return static_cast<int64_t>(std::min(size * 1000 * seconds * (1 + gang.evictions) + 1, 1e15));
}

}  // namespace

int64_t workOf(const Cluster& cluster, const PodRecord& pod) {
  return workSince(cluster, pod.spec.started, pod.shape->size, cluster.gangs[pod.spec.gang]);
}

int64_t workOf(const Cluster& cluster, const GangRecord& workload) {
  const model::Workload& spec = workload.workload->spec;
  return spec.grant ? workSince(cluster, spec.grant->since, sizeOf(spec, *spec.grant), workload) : 0;
}

Victims::Victims(Cluster& cluster, EvictionGate& gate, GangId claimant, Grounds grounds, VictimRules* rules)
    : cluster_(cluster),
      gate_(gate),
      claimantId_(claimant),
      grounds_(grounds),
      rules_(rules),
      urgency_(cluster.gangs[claimant].spec.critical ? Urgency::Critical : Urgency::Ordinary) {}

uint64_t Victims::fingerprint() const {
  // Who may use a spare differs from gang to gang.
  return mix(cluster_.surveyEpoch, grounds_,
             podsWanted_ + (cluster_.spareNodes > 0 ? (int64_t{claimantId_} + 1) << 32 : 0),
             rules_ != nullptr ? rules_->pass().fingerprint : mix(0, claimant().queue));
}

uint64_t Victims::roughFingerprint() const {
  return mix(cluster_.surveyEpoch, grounds_, rules_ != nullptr ? rules_->pass().roughFingerprint : 0);
}

void Victims::priceFor(const Demand& demand, const Goal& goal) {
  if (goal.kind == Goal::Aim::OneMore || demand.groups.empty()) return;
  // A role may differ from the others a little, as a leader does from its workers.
  sizeWanted_ = 0.9 * demand.leadShape().size;
  podsWanted_ = 0;
  for (const MemberSet& group : demand.groups) podsWanted_ += group.shape->size >= sizeWanted_ ? group.remaining() : 0;
  if (const int least = claimant().parts[0].minPods; least > 0 && goal.kind == Goal::Aim::Minimum)
    podsWanted_ = std::min(podsWanted_, least);
}

// Returns how many of the claimant's pods the end of this pod's gang makes room for, roughly.
int Victims::podsServedBy(const PodRecord& pod) const {
  if (podsWanted_ <= 1 || pod.spec.gang == kNone || pod.shape->size < sizeWanted_) return 1;
  const GangRecord& gang = cluster_.gangs[pod.spec.gang];
  int served = static_cast<int>(gang.pods.size()) - gang.pending - gang.parts[0].succeeded;
  constexpr int kMostPodsLocated = 64;
  if (served > 1 && served <= kMostPodsLocated && pool_ != nullptr &&
      std::ssize(pool_->members()) < cluster_.nodes.presentCount()) {
    const auto isWithin = [&](PodId id) { return pool_->contains(cluster_.pods[id].seat.node); };
    served = static_cast<int>(std::ranges::count_if(gang.pods, isWithin));
  }
  return std::clamp(served, 1, podsWanted_);
}

bool Victims::mayTakeAlone(const PodRecord& pod) const {
  return gate_.isEvictable(pod, urgency_) && (grounds_ != Grounds::Consolidate || pod.spec.recreated);
}

int Victims::unitOf(const PodRecord& pod) const {
  const GangRecord& gang = cluster_.gangs[pod.spec.gang];
  if (gang.running == 1) return 0;
  const auto spares = [&](int from, int pods) {
    for (int part = from; part != kNone; part = gang.parentOf(part)) {
      if (gang.parts[part].have() - pods < gang.parts[part].minPods || gang.spec.subgroups[part].indivisible)
        return false;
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

Victims::WholeGang Victims::wholeGang(GangId id) {
  const GangRecord& gang = cluster_.gangs[id];
  const auto [entry, added] = wholeGangs_.try_emplace(id);
  WholeGang& whole = entry->second;
  if (!added) return whole;
  for (const PodId member : gang.pods) {
    const PodRecord& pod = cluster_.pods[member];
    if (pod.spec.state != model::PodState::Bound) continue;
    if (!gang.workload) whole.work = std::min(whole.work + workOf(cluster_, pod), int64_t{1} << 60);
    whole.started = std::min(whole.started, pod.spec.started);
    whole.evictable &= mayTakeAlone(pod);
  }
  if (gang.workload && gang.workload->spec.grant) whole.started = gang.workload->spec.grant->since;
  if (gang.workload) whole.work = workOf(cluster_, gang);
  return whole;
}

Duration Victims::minRuntime(QueueId leaf) const {
  const QueueId own = claimant().queue;
  for (QueueId at = leaf == own ? leaf : cluster_.queues.sideOf(leaf, own); at != kNone;
       at = cluster_.queues[at].parent) {
    const model::Queue& spec = cluster_.queues[at].spec;
    if (const auto& stated = leaf == own ? spec.preemptMinRuntime : spec.reclaimMinRuntime) return *stated;
  }
  return 0;
}

// Nodes that free at a known time come first, soonest first. Then come those with the fewest and youngest pods to wait
// for, since a job that has run long tends to run on. On a busy cluster others take what idles, so the nodes of one
// gang, which free together, count as one wait.
Loss Victims::lossOfWaiting(const PodRecord& pod) const {
  if (pod.spec.neverEnds) return kImpossible;
  // Growth is of no use once the workload that it extends has ended.
  if (pod.spec.gang != kNone && cluster_.gangs[cluster_.ownerOf(claimantId_)].extends(cluster_.gangs[pod.spec.gang]))
    return kImpossible;
  const Duration left = std::clamp<Duration>(pod.declaredEnd() - cluster_.now, 0, kSecond << 30);
  const Duration age = std::max<Duration>(cluster_.now - pod.spec.started, 0);
  return {pod.declaredEnd() < kNever ? Loss::Severity::Surplus : Loss::Severity::WholeGang, 0,
          static_cast<int>(left / kSecond),
          (age + kHour) / kSecond / (cluster_.turnover.isSteady() ? podsServedBy(pod) : 1)};
}

Loss Victims::lossOfWholeGang(const GangRecord& gang, const PodRecord* pod, const WholeGang& whole) const {
  const GangRecord& claimant = rules_->claimant();
  const auto [queueRank, priority] = rules_->rankOf(gang);
  const bool spared = gang.evictions >= kManyEvictions || whole.started > claimant.deferral.sparesStartsAfter;
  Loss loss{spared ? Loss::Severity::LastResort : Loss::Severity::WholeGang, queueRank, priority,
            whole.work / (pod == nullptr ? 1 : podsServedBy(*pod))};
  if (rules_->weighsPriorityOf(gang)) {
    loss.priority = std::numeric_limits<int>::min();
    loss.work *= cluster_.norms.weightOf(priority);
  }
  return loss;
}

// Says whether the pod's workload can go on without it.
bool Victims::canShed(const PodRecord& pod) const {
  const GangRecord& gang = cluster_.gangs[pod.spec.gang];
  if (!gang.workload || !gang.workload->elastic || pod.spec.standIn || pod.seat.presence != Presence::Running)
    return false;
  const WorkloadRecord& workload = *gang.workload;
  const size_t index = workload.podSetOf(pod.leaf);
  // A pod set that is cut into slices needs each of them whole.
  if (index >= workload.spec.podSets.size() || workload.leaves[index].size() != 1) return false;
  const int running = gang.parts[pod.leaf].running;
  return running > workload.spec.podSets[index].shrinksTo.value_or(running) && cluster_.hasStarted(pod) &&
         cluster_.hasStarted(pod.spec.gang, {}) && mayTakeAlone(pod) && gate_.hasBudget(pod);
}

Loss Victims::lossOfWorkload(GangId id, const PodRecord* pod, DimSet contended) {
  const GangRecord& gang = cluster_.gangs[id];
  const WorkloadRecord& workload = *gang.workload;
  const bool stopping = workload.spec.grant && workload.spec.evicting;
  if (id == rules_->claimantId() || stopping || workload.spec.shielded || workload.usageLifted ||
      !cluster_.queues.byFlavor(gang.queue))
    return kImpossible;
  const auto cause = rules_->causeFor(id, pod, contended);
  const bool unsent = workload.admittedInBatch == cluster_.batch;
  if (!cause || ((unsent || !workload.spec.grant) && !mayRecall())) return kImpossible;
  if (pod != nullptr && canShed(*pod)) {
    lastCause_ = *cause;
    const auto [queueRank, priority] = rules_->rankOf(gang);
    return {Loss::Severity::Surplus, queueRank, priority, workOf(cluster_, *pod)};
  }
  const WholeGang whole = wholeGang(id);
  // A pod that has outlived an earlier grant would outlive this one too.
  if (!whole.evictable || (unsent && pod != nullptr && cluster_.hasStarted(*pod))) return kImpossible;
  lastCause_ = *cause;
  if (unsent || !workload.spec.grant) return {Loss::Severity::Surplus, std::numeric_limits<int>::min()};
  // What was added to a workload goes before that one's own pods, since a StatefulSet needs its lowest ordinals.
  if (!workload.spec.extends.empty()) {
    const auto [queueRank, priority] = rules_->rankOf(gang);
    return {Loss::Severity::Surplus, queueRank, priority, whole.work};
  }
  return lossOfWholeGang(gang, pod, whole);
}

Loss Victims::lossOf(PodId id, DimSet contended) {
  ++cluster_.effort;
  const PodRecord& pod = cluster_.pods[id];
  const bool runs = pod.seat.presence == Presence::Running;
  if (pod.spec.gang == claimantId_) return kImpossible;
  if (grounds_ == Grounds::Wait) return runs ? lossOfWaiting(pod) : kImpossible;
  if (pod.queue == kNone) return kImpossible;
  const GangRecord& gang = cluster_.gangs[pod.spec.gang];
  if (gang.candidateOf != kNone)
    return pod.seat.presence == Presence::Nominated ? lossOfWorkload(gang.candidateOf, &pod, contended) : kImpossible;
  if (!runs) return kImpossible;
  if (gang.workload) return lossOfWorkload(pod.spec.gang, &pod, contended);
  // Others were evicted for a gang with nominated pods, which would have been for nothing.
  if (gang.spec.frozen || gang.nominated > 0 || !mayTakeAlone(pod)) return kImpossible;
  const auto cause = rules_->causeFor(pod.spec.gang, &pod, contended);
  if (!cause || !gate_.hasBudget(pod) || (!cluster_.hasStarted(pod) && !mayRecall())) return kImpossible;
  lastCause_ = *cause;

  const auto [queueRank, priority] = rules_->rankOf(gang);
  Loss loss{Loss::Severity::Surplus, queueRank, priority, workOf(cluster_, pod)};
  const int unit = unitOf(pod);
  if (unit > 0) loss.work *= gang.parts[unit].running;
  if (unit != 0) return loss;
  const WholeGang whole = gang.pods.size() == 1 ? WholeGang{loss.work, pod.spec.started} : wholeGang(pod.spec.gang);
  if (!whole.evictable) return kImpossible;
  const bool young =
      urgency_ != Urgency::Critical && whole.started + cluster_.queues.longestMinRuntime() > cluster_.now;
  if (const Duration guarded = young ? minRuntime(gang.queue) : 0;
      guarded > 0 && whole.started + guarded > cluster_.now) {
    rules_->retryAt(whole.started + guarded);
    return kImpossible;
  }
  const bool unsent = !cluster_.hasStarted(pod) && whole.started == cluster_.now;
  return unsent ? loss : lossOfWholeGang(gang, &pod, whole);
}

bool Victims::takeMember(PodId id) {
  const PodRecord& pod = cluster_.pods[id];
  if (!mayTakeAlone(pod) || !gate_.take(id, urgency_)) return false;
  liftDeparting(cluster_, pod.seat.node);
  return true;
}

bool Victims::takeWorkload(GangId id) {
  const GangRecord& gang = cluster_.gangs[id];
  Trial trial(cluster_);
  cluster_.liftUsage(id);
  for (const GangId seated : {id, gang.workload->nominatedAs}) {
    for (const PodId member : seated == kNone ? std::span<const PodId>() : cluster_.gangs[seated].pods) {
      const Presence presence = cluster_.pods[member].seat.presence;
      if ((presence == Presence::Running || presence == Presence::Nominated) && !takeMember(member)) return false;
    }
  }
  causes_[id] = lastCause_;
  return trial.keep();
}

bool Victims::takeForQuota(GangId workload) {
  ++cluster_.effort;
  return lossOfWorkload(workload, nullptr, 0) != kImpossible && takeWorkload(workload);
}

// The pod that started last goes first, and of those the highest rank.
bool Victims::shedForQuota(GangId workload) {
  PodId last = kNone;
  for (const PodId id : cluster_.gangs[workload].pods) {
    ++cluster_.effort;
    if (!canShed(cluster_.pods[id])) continue;
    const model::Pod& pod = cluster_.pods[id].spec;
    const model::Pod* other = last == kNone ? nullptr : &cluster_.pods[last].spec;
    if (other == nullptr ||
        (pod.started != other->started ? pod.started > other->started : ranksBefore(other->name, pod.name)))
      last = id;
  }
  return last != kNone && lossOfWorkload(workload, &cluster_.pods[last], 0) != kImpossible && take(last);
}

bool Victims::take(PodId id) {
  if (grounds_ == Grounds::Wait) {
    liftDeparting(cluster_, cluster_.pods[id].seat.node);
    cluster_.unseat(id);
    return true;
  }
  const GangId owner = cluster_.ownerOf(cluster_.pods[id].spec.gang);
  const GangRecord& gang = cluster_.gangs[owner];
  if (gang.workload && !canShed(cluster_.pods[id])) return takeWorkload(owner);
  const int unit = gang.workload ? kNone : unitOf(cluster_.pods[id]);
  Trial trial(cluster_);
  for (const PodId member : unit == kNone ? std::span(&id, 1) : std::span<const PodId>(gang.pods)) {
    const PodRecord& pod = cluster_.pods[member];
    if (pod.seat.presence != Presence::Running || (unit > 0 && !gang.contains(unit, pod.leaf))) continue;
    if (!takeMember(member)) return false;
  }
  causes_[owner] = lastCause_;
  return trial.keep();
}

}  // namespace muster::engine
