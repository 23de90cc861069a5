#include "control/evictions.h"

#include <algorithm>

#include "dialect/core/fields.h"
#include "dialect/kueue/topology_request.h"

namespace muster::control {
namespace {

// After a refusal the engine plans without that victim for this long.
constexpr Duration kRefusalPause = 15 * kSecond;
// How long a suspended workload's controller gets to delete its pods.
constexpr Duration kSuspensionPatience = 30 * kSecond;
constexpr Duration kResumePause = 5 * kSecond;

std::string_view eventReason(model::EvictionCause cause) {
  switch (cause) {
    case model::EvictionCause::Preempted:
      return "Preempted";
    case model::EvictionCause::Reclaimed:
      return "Reclaimed";
    case model::EvictionCause::Consolidated:
      return "Consolidated";
    case model::EvictionCause::Drained:
      return "Drained";
    default:
      return "GangReleased";
  }
}

}  // namespace

// The JobSet above the pod, else its Job, unless another controller decides when that is suspended.
OwnerEntry* Evictions::suspendable(const TrackedPod& victim) {
  const dialect::OwnerChain chain = owners_.chainOf(victim);
  const std::optional<size_t> index = dialect::ownerToSuspend(chain);
  if (!index) return nullptr;
  OwnerEntry* entry = victim.owners[*index];
  const bool usable = entry->owner && &*entry->owner == chain[*index] && !entry->deleted && !entry->suspending &&
                      !entry->refusesSuspension && !entry->owner->suspended && entry->ref().kind != nullptr;
  return usable ? entry : nullptr;
}

Evictions::GangLoss Evictions::planLoss(const model::Eviction& eviction) {
  std::vector<Removal> byWorkload;
  HashMap<const OwnerEntry*, size_t> indices;
  for (const model::PodId id : eviction.pods) {
    TrackedPod& victim = pods_.byId(id);
    victim.evictionAssumed = true;
    victim.pod.goneBy = now_ + victim.pod.spec->gracePeriod;
    agenda_.touch(victim);
    OwnerEntry* workload = suspendable(victim);
    const auto [found, added] = indices.emplace(workload, byWorkload.size());
    if (added) byWorkload.push_back({.workload = workload != nullptr ? workload->shared_from_this() : nullptr});
    byWorkload[found->second].victims.push_back(victim.shared_from_this());
  }

  GangLoss loss{.eviction = eviction};
  const auto guarded = [](const PodHandle& victim) { return !victim->budgets.empty(); };
  const auto staysOn = [](const TrackedPod* pod) { return pod->currentPresence() == Presence::Placed; };
  for (Removal& removal : byWorkload) {
    if (removal.workload && std::ranges::none_of(removal.workload->pods, staysOn)) {
      removal.guarded = std::ranges::any_of(removal.victims, guarded);
      removal.workload->suspending = true;
      owners_.regroupPods(*removal.workload);
      loss.removals.push_back(std::move(removal));
      continue;
    }
    for (const PodHandle& victim : removal.victims)
      loss.removals.push_back({.victims = {victim}, .guarded = guarded(victim)});
  }
  const auto firstGuarded = std::ranges::find_if(loss.removals, &Removal::guarded);
  if (firstGuarded != loss.removals.end()) std::iter_swap(loss.removals.begin(), firstGuarded);
  return loss;
}

void Evictions::start(const std::vector<model::Eviction>& evictions) {
  std::vector<Plan> plans;
  HashMap<model::GangId, size_t> byClaimant;
  for (const model::Eviction& eviction : evictions) {
    if (eviction.pods.empty()) continue;
    const size_t index = eviction.claimant == model::kNone
                             ? plans.size()
                             : byClaimant.emplace(eviction.claimant, plans.size()).first->second;
    if (index == plans.size()) plans.emplace_back();
    auto loss = std::make_shared<const GangLoss>(planLoss(eviction));
    const bool guarded = loss->removals.front().guarded;
    plans[index].insert(guarded ? plans[index].begin() : plans[index].end(), std::move(loss));
  }
  for (Plan& plan : plans) carryOut(std::move(plan));
}

// Each gang's first removal decides whether the rest of it goes. Where a budget may refuse, it decides for the gangs
// after it too, since the claimant would not fit without it.
void Evictions::carryOut(Plan plan) {
  while (!plan.empty()) {
    const auto loss = std::move(plan.front());
    plan.pop_front();
    Plan later = loss->removals.front().guarded ? std::exchange(plan, {}) : Plan();
    remove(loss, loss->removals.front(), false, [this, loss, later](bool refused) {
      const auto rest = std::span(loss->removals).subspan(1);
      if (!refused) {
        for (const Removal& removal : rest) remove(loss, removal, loss->eviction.wholeGang, {});
        carryOut(later);
        return;
      }
      const auto callOff = [&](std::span<const Removal> removals) {
        for (const Removal& removal : removals) {
          for (const PodHandle& victim : removal.victims) spare(*victim, false);
          if (!removal.workload) continue;
          removal.workload->suspending = false;
          owners_.regroupPods(*removal.workload);
        }
      };
      callOff(rest);
      brakes_.refund(loss->eviction);
      for (const auto& other : later) {
        callOff(other->removals);
        brakes_.refund(other->eviction);
      }
    });
  }
}

void Evictions::remove(const std::shared_ptr<const GangLoss>& loss, const Removal& removal, bool force,
                       const OnRefusal& then) {
  if (!removal.workload) return evict(loss, removal.victims.front(), force, then);
  Suspend write{removal.workload->ref(), loss->eviction.cause, loss->eviction.message};
  for (const PodHandle& victim : removal.victims) {
    if (removal.guarded && !force) write.guarded.push_back(victim->ref());
  }
  outbox_.send(std::move(write), [this, loss, &removal, force, then](WriteOutcome outcome,
                                                                     std::string_view /*detail*/) {
    OwnerEntry& workload = *removal.workload;
    if (outcome == WriteOutcome::Done) {
      suspensions_.push_back(std::make_shared<Suspension>(Suspension{.workload = removal.workload,
                                                                     .uid = workload.owner->self.uid,
                                                                     .loss = loss,
                                                                     .victims = removal.victims,
                                                                     .seen = workload.owner->suspendedForEviction}));
      for (const PodHandle& victim : removal.victims) announce(*loss, *victim);
      outbox_.event({workload.ref(), true, std::string(eventReason(loss->eviction.cause)), loss->eviction.message});
      if (then) then(false);
      return;
    }
    // From now on its pods are evicted one by one.
    workload.refusesSuspension = true;
    workload.suspending = false;
    owners_.regroupPods(workload);
    for (const PodHandle& victim : removal.victims) {
      if (force) {
        evict(loss, victim, true, {});
      } else {
        spare(*victim, removal.guarded);
      }
    }
    if (then) then(true);
  });
}

void Evictions::evict(const std::shared_ptr<const GangLoss>& loss, const PodHandle& victim, bool force,
                      const OnRefusal& then) {
  const bool ofJob = dialect::kindOf(victim->pod.owner).suspendedToEvict;
  outbox_.send(Evict{victim->ref(), loss->eviction.cause, loss->eviction.message, ofJob, force},
               [this, loss, victim, then](WriteOutcome outcome, std::string_view detail) {
                 if (outcome == WriteOutcome::Done) announce(*loss, *victim);
                 if (outcome == WriteOutcome::Refused) {
                   outbox_.event({victim->ref(), true, "EvictionRefused", std::string(detail)});
                   spare(*victim, true);
                 }
                 if (then) then(outcome == WriteOutcome::Refused);
               });
}

void Evictions::announce(const GangLoss& loss, const TrackedPod& victim) {
  outbox_.event({victim.ref(), true, std::string(eventReason(loss.eviction.cause)), loss.eviction.message});
}

void Evictions::spare(TrackedPod& victim, bool refused) {
  if (victim.removed || !std::exchange(victim.evictionAssumed, false)) return;
  victim.pod.goneBy = kNever;
  agenda_.touch(victim);
  if (!refused) return;
  victim.evictAgainAt = now_ + kRefusalPause;
  agenda_.touchAt(victim.evictAgainAt, victim);
}

void Evictions::observe(OwnerEntry& workload) {
  if (!workload.owner) return;
  const bool marked = workload.owner->suspendedForEviction && !workload.deleted;
  if (!workload.suspending) {
    if (!marked || workload.ref().kind == nullptr) return;
    workload.suspending = true;
    suspensions_.push_back(std::make_shared<Suspension>(
        Suspension{.workload = workload.shared_from_this(), .uid = workload.owner->self.uid, .seen = true}));
    return;
  }
  for (const auto& suspension : suspensions_) {
    if (suspension->workload.get() != &workload || suspension->over) continue;
    suspension->wakeAt = 0;
    if (workload.deleted || workload.owner->self.uid != suspension->uid || (suspension->seen && !marked))
      finish(*suspension);
    suspension->seen |= marked;
  }
}

void Evictions::finish(Suspension& suspension) {
  if (std::exchange(suspension.over, true)) return;
  suspension.workload->suspending = false;
  owners_.regroupPods(*suspension.workload);
  // Someone else resumed it before its controller got to these.
  for (const PodHandle& victim : suspension.victims) spare(*victim, true);
}

void Evictions::advance(Time now) {
  now_ = now;
  std::erase_if(suspensions_, [](const auto& suspension) { return suspension->over; });
  for (const auto& suspension : suspensions_) {
    if (!suspension->resuming) advance(suspension);
  }
}

// Resumes once the old pods are gone, so that no rank runs twice, or once they have had all their time.
void Evictions::advance(const std::shared_ptr<Suspension>& suspension) {
  const OwnerEntry& workload = *suspension->workload;
  suspension->since = std::min(suspension->since, now_);
  const Time patienceEnds = suspension->since + kSuspensionPatience;
  const bool resumedByOthers = suspension->seen && !workload.owner->suspended;
  if (now_ >= patienceEnds && !resumedByOthers) {
    for (const PodHandle& victim : std::exchange(suspension->victims, {})) {
      if (!victim->removed && victim->evictionAssumed) evict(suspension->loss, victim, true, {});
    }
  }
  Time clearAt = suspension->resumeAgainAt;
  for (const TrackedPod* record : workload.pods) {
    const Presence presence = record->currentPresence();
    if (resumedByOthers || presence == Presence::Absent || presence == Presence::Finished) continue;
    const bool deleted = presence == Presence::Leaving && !record->evictionAssumed;
    clearAt = std::max(clearAt, deleted ? record->pod.goneBy : patienceEnds);
  }
  if (clearAt > now_) {
    suspension->wakeAt = now_ < patienceEnds ? std::min(clearAt, patienceEnds) : clearAt;
    return;
  }
  suspension->resuming = true;
  suspension->wakeAt = kNever;
  outbox_.send(Resume{workload.ref()}, [this, suspension](WriteOutcome outcome, std::string_view detail) {
    suspension->resuming = false;
    if (outcome != WriteOutcome::Refused) return finish(*suspension);
    suspension->wakeAt = suspension->resumeAgainAt = now_ + kResumePause;
    outbox_.event({suspension->workload->ref(), true, "ResumeRefused", std::string(detail)});
  });
}

Time Evictions::nextTimer() const {
  Time next = kNever;
  for (const auto& suspension : suspensions_) {
    if (!suspension->over && !suspension->resuming) next = std::min(next, suspension->wakeAt);
  }
  return next;
}

}  // namespace muster::control
