#include "engine/preempt/gate.h"

#include <fmt/core.h>

#include <algorithm>

namespace muster::engine {
namespace {

Urgency urgencyOf(model::EvictionCause cause) {
  using enum model::EvictionCause;
  return cause == Drained || cause == NodeFailures || cause == StuckGang ? Urgency::Drain : Urgency::Ordinary;
}

}  // namespace

bool EvictionGate::isEvictable(const PodRecord& pod, Urgency urgency) const {
  if (cluster_.nodes[pod.seat.node].spec.outside) return false;
  if (urgency == Urgency::Drain) return pod.spec.drainable;
  return !pod.spec.essential && (pod.spec.evictable || (urgency == Urgency::Critical && pod.spec.drainable));
}

bool EvictionGate::hasBudget(const PodRecord& pod) const {
  return pod.spec.budget == kNone || !cluster_.hasStarted(pod) || cluster_.budget(pod.spec.budget) > 0;
}

bool EvictionGate::take(PodId id, Urgency urgency) {
  const PodRecord& pod = cluster_.pods[id];
  if (!isEvictable(pod, urgency) || !hasBudget(pod)) return false;
  cluster_.seat(id, {pod.seat.node, Presence::Evicted, pod.seat.devices});
  return true;
}

// A workload costs all that it was granted, even where its pods are another scheduler's.
int64_t EvictionGate::chargeBrake(const model::Eviction& eviction) {
  int64_t thousandths = 0;
  if (eviction.ofWorkload) {
    const model::Workload& workload = cluster_.gangs[eviction.gang].workload->spec;
    for (size_t index = 0; index < std::min(workload.podSets.size(), workload.grant->podSets.size()); ++index) {
      const model::PodSet& podSet = workload.podSets[index];
      thousandths += model::acceleratorsIn(podSet.needs->requests) * model::kWholeDevice *
                     (activePods(podSet, workload.grant->podSets[index]) - podSet.shed);
    }
  }
  for (const PodId id : eviction.pods) {
    const PodRecord& pod = cluster_.pods[id];
    thousandths += model::acceleratorsIn(pod.spec.needs->requests) * model::kWholeDevice +
                   int64_t{pod.thousandths} * pod.shape->request.share.devices;
  }
  return cluster_.brake.charge(thousandths, eviction.forGuarantee);
}

void EvictionGate::evict(model::Eviction eviction, std::span<const PodId> pods) {
  GangRecord& gang = cluster_.gangs[eviction.gang];
  const bool recallsGrant = eviction.ofWorkload && gang.workload->admittedInBatch == cluster_.batch;
  if (cluster_.decisions.evictions.empty()) evictedBefore_.clear();
  evictedBefore_.try_emplace(eviction.gang, gang.lastEvicted);
  std::vector<PodId> unsent;
  std::vector<PodId> evicted;
  for (const PodId id : pods) {
    const PodRecord& pod = cluster_.pods[id];
    if (pod.seat.presence != Presence::Running || (recallsGrant && cluster_.hasStarted(pod))) continue;
    (cluster_.hasStarted(pod) ? evicted : unsent).push_back(id);
    if (cluster_.hasStarted(pod)) cluster_.seat(id, {pod.seat.node, Presence::Leaving, pod.seat.devices});
  }
  cluster_.commit();
  cluster_.recall(unsent);
  std::erase_if(evicted, [&](PodId id) { return cluster_.pods[id].spec.standIn; });
  if (recallsGrant || !unsent.empty()) noteSetback(gang);
  if (recallsGrant) return workloads_.recall(eviction.gang);

  if (eviction.ofWorkload) {
    gang.lastEvicted = cluster_.now;
    workloads_.stop(eviction.gang, evicted);
  } else if (evicted.empty()) {
    return;
  } else {
    eviction.pods = std::move(evicted);
    if (eviction.shrinks) workloads_.shed(eviction.gang, eviction.pods, 1);
  }
  eviction.wholeGang = gang.running == 0;
  eviction.forGuarantee &= cluster_.brake.hasSecondAllowance();
  if (urgencyOf(eviction.cause) != Urgency::Drain) eviction.accelerators = chargeBrake(eviction);
  gang.evictions += static_cast<int>(eviction.wholeGang);
  cluster_.decisions.evictions.push_back(std::move(eviction));
}

// A gang that keeps being set back sits out the rest of the batch, so that the batch ends.
void EvictionGate::noteSetback(GangRecord& gang) const {
  constexpr int kMostSetbacks = 6;
  gang.setbacks = std::exchange(gang.setBackInBatch, cluster_.batch) == cluster_.batch ? gang.setbacks + 1 : 1;
  if (gang.setbacks >= kMostSetbacks) gang.restsUntil = cluster_.now + kRest;
}

bool EvictionGate::takeBack(size_t index) {
  std::vector<model::Eviction>& evictions = cluster_.decisions.evictions;
  const GangId id = evictions[index].gang;
  // A later eviction may have taken the rest of the gang.
  if (std::ranges::count(std::span(evictions).subspan(index + 1), id, &model::Eviction::gang) > 0) return false;
  const model::Eviction eviction = std::move(evictions[index]);
  evictions.erase(evictions.begin() + static_cast<ptrdiff_t>(index));
  GangRecord& gang = cluster_.gangs[id];
  for (const PodId member : podsOf(cluster_, eviction)) {
    model::Pod pod = cluster_.pods[member].spec;
    if (pod.budget != kNone) ++cluster_.budget(pod.budget);
    pod.state = model::PodState::Bound;
    pod.awaitsStop = false;
    cluster_.updatePod(member, std::move(pod));
  }
  if (eviction.ofWorkload) workloads_.resume(id);
  if (eviction.shrinks) workloads_.shed(id, eviction.pods, -1);
  if (std::ranges::count(evictions, id, &model::Eviction::gang) == 0) gang.lastEvicted = evictedBefore_.at(id);
  gang.evictions -= static_cast<int>(eviction.wholeGang);
  cluster_.brake.refund(eviction.accelerators, eviction.forGuarantee);
  cluster_.evictionGraph.takeBack(gang.key(), cluster_.gangs[eviction.claimant].key());
  cluster_.changes.evictionUndone = true;
  return true;
}

bool EvictionGate::release(model::Eviction eviction, std::span<const PodId> pods) {
  const Urgency urgency = urgencyOf(eviction.cause);
  if (urgency == Urgency::Drain ? cluster_.brake.settings().evictionsPaused : cluster_.brake.isOn()) return false;
  {
    const Trial trial(cluster_);
    if (!std::ranges::all_of(pods, [&](PodId id) { return take(id, urgency); })) return false;
  }
  // The room that the gang holds was meant to join these pods.
  if (cluster_.gangs[eviction.gang].parts[0].held > 0) cluster_.changes.endedHolds.push_back(eviction.gang);
  evict(std::move(eviction), pods);
  return true;
}

// Nobody stops a pod that merely names a workload. Its budget and the brake were charged with the workload's eviction.
void EvictionGate::evictLeftovers() {
  if (cluster_.brake.settings().evictionsPaused) return;
  for (const GangId id : workloads_.takeOverdueStops()) {
    const GangRecord& gang = cluster_.gangs[id];
    model::Eviction eviction{.gang = id,
                             .wholeGang = true,
                             .cause = model::EvictionCause::StaleGang,
                             .message = fmt::format("released: workload {} is no longer admitted", gang.spec.name)};
    std::ranges::copy_if(gang.pods, std::back_inserter(eviction.pods), [&](PodId pod) {
      return cluster_.pods[pod].spec.awaitsStop && isEvictable(cluster_.pods[pod], Urgency::Ordinary);
    });
    std::ranges::sort(eviction.pods);
    if (!eviction.pods.empty()) cluster_.decisions.evictions.push_back(std::move(eviction));
  }
}

std::vector<PodId> podsOf(const Cluster& cluster, const model::Eviction& eviction) {
  std::vector<PodId> pods = eviction.ofWorkload ? cluster.gangs[eviction.gang].pods : eviction.pods;
  std::erase_if(pods, [&](PodId id) { return eviction.ofWorkload && !cluster.pods[id].spec.awaitsStop; });
  return pods;
}

std::vector<PodId> runningPods(const Cluster& cluster, GangId gang) {
  std::vector<PodId> running;
  for (const PodId member : cluster.gangs[gang].pods) {
    if (cluster.pods[member].seat.presence == Presence::Running) running.push_back(member);
  }
  std::ranges::sort(running);
  return running;
}

}  // namespace muster::engine
