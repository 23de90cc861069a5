#include "control/evictions.h"

#include <algorithm>

#include "dialect/core/fields.h"
#include "dialect/kueue/topology_request.h"

namespace muster::control {
namespace {

// After a refusal the engine plans without that victim for this long.
constexpr Duration kRefusalPause = 15 * kSecond;
// A suspended job's controller gets this long to delete its pods.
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
    case model::EvictionCause::NodeFailures:
    case model::EvictionCause::StuckGang:
    case model::EvictionCause::SpareNeeded:
      return model::nameOf(cause);
    default:
      return "GangReleased";
  }
}

}  // namespace

// This finds the job above the pod, unless another controller decides when that is suspended. A queued job that has
// lost a node restarts under the admission that it has.
OwnerEntry* Evictions::suspendable(const TrackedPod& victim, model::EvictionCause cause) {
  const bool admitted = cause == model::EvictionCause::NodeFailures && victim.group != nullptr &&
                        victim.group->linked && !engine_.untimed().workload(victim.group->id).shielded;
  const dialect::OwnerChain chain = owners_.chainOf(victim);
  const std::optional<size_t> index = dialect::ownerToSuspend(chain, admitted);
  if (!index) return nullptr;
  OwnerEntry* entry = victim.owners[*index];
  const bool usable = entry->owner && &*entry->owner == chain[*index] && !entry->deleted && !entry->suspending &&
                      !entry->refusesSuspension && !entry->owner->suspended && entry->ref().kind != nullptr;
  return usable ? entry : nullptr;
}

Evictions::GangLoss Evictions::planLoss(const model::Eviction& eviction) {
  std::vector<Removal> byJob;
  HashMap<const OwnerEntry*, size_t> indices;
  for (const model::PodId id : eviction.pods) {
    TrackedPod& victim = pods_.byId(id);
    victim.evictionAssumed = true;
    victim.pod.goneBy = now_ + victim.pod.spec->gracePeriod;
    agenda_.touch(victim);
    OwnerEntry* job = suspendable(victim, eviction.cause);
    const auto [found, added] = indices.emplace(job, byJob.size());
    if (added) byJob.push_back({.job = job != nullptr ? job->shared_from_this() : nullptr});
    byJob[found->second].victims.push_back(victim.shared_from_this());
  }

  GangLoss loss{.eviction = eviction};
  const auto guarded = [](const PodHandle& victim) { return !victim->budgets.empty(); };
  const auto staysOn = [](const TrackedPod* pod) { return pod->currentWhereabouts() == Whereabouts::Placed; };
  for (Removal& removal : byJob) {
    if (removal.job && std::ranges::none_of(removal.job->pods, staysOn)) {
      removal.guarded = std::ranges::any_of(removal.victims, guarded);
      removal.job->suspending = true;
      owners_.regroupPods(*removal.job);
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
  std::vector<LossList> lists;
  HashMap<model::GangId, size_t> byClaimant;
  for (const model::Eviction& eviction : evictions) {
    if (eviction.pods.empty()) continue;
    const size_t index = eviction.claimant == model::kNone
                             ? lists.size()
                             : byClaimant.emplace(eviction.claimant, lists.size()).first->second;
    if (index == lists.size()) lists.emplace_back();
    auto loss = std::make_shared<const GangLoss>(planLoss(eviction));
    const bool guarded = loss->removals.front().guarded;
    lists[index].insert(guarded ? lists[index].begin() : lists[index].end(), std::move(loss));
  }
  for (LossList& losses : lists) carryOut(std::move(losses));
}

// Each gang's first removal decides whether the rest of it goes. Where a budget may refuse, it decides for the gangs
// after it too, since the claimant would not fit without it.
void Evictions::carryOut(LossList losses) {
  while (!losses.empty()) {
    const auto loss = std::move(losses.front());
    losses.pop_front();
    LossList later = loss->removals.front().guarded ? std::exchange(losses, {}) : LossList();
    remove(loss, loss->removals.front(), Budgeting::Ask, [this, loss, later](bool refused) {
      const auto rest = std::span(loss->removals).subspan(1);
      if (!refused) {
        const Budgeting budgeting = loss->eviction.wholeGang ? Budgeting::Override : Budgeting::Ask;
        for (const Removal& removal : rest) remove(loss, removal, budgeting, {});
        carryOut(later);
        return;
      }
      const auto callOff = [&](std::span<const Removal> removals) {
        for (const Removal& removal : removals) {
          for (const PodHandle& victim : removal.victims) spare(*victim);
          if (!removal.job) continue;
          removal.job->suspending = false;
          owners_.regroupPods(*removal.job);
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

void Evictions::remove(const std::shared_ptr<const GangLoss>& loss, const Removal& removal, Budgeting budgeting,
                       const OnRefusal& then) {
  if (!removal.job) return evict(loss, removal.victims.front(), budgeting, then);
  Suspend write{removal.job->ref(), loss->eviction.cause, loss->eviction.message};
  for (const PodHandle& victim : removal.victims) {
    if (removal.guarded && budgeting == Budgeting::Ask) write.guarded.push_back(victim->ref());
  }
  outbox_.send(
      std::move(write), [this, loss, &removal, budgeting, then](WriteOutcome outcome, std::string_view /*detail*/) {
        OwnerEntry& job = *removal.job;
        if (outcome == WriteOutcome::Done) {
          suspensions_.push_back(std::make_shared<Suspension>(Suspension{.job = removal.job,
                                                                         .uid = job.owner->self.uid,
                                                                         .loss = loss,
                                                                         .victims = removal.victims,
                                                                         .seen = job.owner->suspendedForEviction}));
          for (const PodHandle& victim : removal.victims) announce(*loss, *victim);
          warn(job.ref(), eventReason(loss->eviction.cause), loss->eviction.message);
          if (then) then(/*refused=*/false);
          return;
        }
        // From now on its pods are evicted one by one.
        job.refusesSuspension = true;
        job.suspending = false;
        owners_.regroupPods(job);
        for (const PodHandle& victim : removal.victims) {
          if (budgeting == Budgeting::Override) {
            evict(loss, victim, Budgeting::Override, {});
          } else if (removal.guarded) {
            spareForAWhile(*victim);
          } else {
            spare(*victim);
          }
        }
        if (then) then(/*refused=*/true);
      });
}

void Evictions::evict(const std::shared_ptr<const GangLoss>& loss, const PodHandle& victim, Budgeting budgeting,
                      const OnRefusal& then) {
  const bool ofJob = dialect::kindOf(victim->pod.owner).grouping == dialect::Grouping::Job;
  outbox_.send(
      Evict{victim->ref(), loss->eviction.cause, loss->eviction.message, ofJob, budgeting == Budgeting::Override},
      [this, loss, victim, then](WriteOutcome outcome, std::string_view detail) {
        if (outcome == WriteOutcome::Done) announce(*loss, *victim);
        if (outcome == WriteOutcome::Refused) {
          warn(victim->ref(), "EvictionRefused", detail);
          spareForAWhile(*victim);
        }
        if (then) then(outcome == WriteOutcome::Refused);
      });
}

void Evictions::abandon(TrackedPod& record, const std::string& why) {
  record.lostBecause = why;
  record.abandoned = true;
  if (!record.pod.terminating()) {
    record.evictionAssumed = true;
    record.pod.goneBy = now_;
  }
  agenda_.touch(record);
  const Evict write{.pod = record.ref(),
                    .cause = model::EvictionCause::NodeFailures,
                    .message = why,
                    .uncounted = dialect::kindOf(record.pod.owner).grouping == dialect::Grouping::Job,
                    .force = true,
                    .abandoned = true};
  outbox_.send(write, [this, victim = record.shared_from_this(), why](WriteOutcome outcome, std::string_view detail) {
    if (outcome == WriteOutcome::Done) warn(victim->ref(), eventReason(model::EvictionCause::NodeFailures), why);
    if (outcome != WriteOutcome::Refused) return;
    warn(victim->ref(), "EvictionRefused", detail);
    victim->abandoned = false;
    victim->lostBecause = {};
    spare(*victim);
    victim->evictAgainAt = now_ + kRefusalPause;
    agenda_.touchAt(victim->evictAgainAt, *victim);
  });
}

void Evictions::warn(const ObjectRef& object, std::string_view reason, std::string_view message) {
  outbox_.event({.object = object, .warning = true, .reason = std::string(reason), .message = std::string(message)});
}

void Evictions::announce(const GangLoss& loss, const TrackedPod& victim) {
  warn(victim.ref(), eventReason(loss.eviction.cause), loss.eviction.message);
}

bool Evictions::spare(TrackedPod& victim) {
  if (victim.removed() || !victim.evictionAssumed || victim.abandoned) return false;
  victim.evictionAssumed = false;
  victim.lostBecause = {};
  victim.pod.goneBy = kNever;
  agenda_.touch(victim);
  return true;
}

void Evictions::spareForAWhile(TrackedPod& victim) {
  if (!spare(victim)) return;
  victim.evictAgainAt = now_ + kRefusalPause;
  agenda_.touchAt(victim.evictAgainAt, victim);
}

void Evictions::observe(OwnerEntry& job) {
  if (!job.owner || !job.owner->kind->suspendedToEvict) return;
  const bool marked = job.owner->suspendedForEviction && !job.deleted;
  if (!job.suspending) {
    if (!marked || job.ref().kind == nullptr) return;
    job.suspending = true;
    suspensions_.push_back(std::make_shared<Suspension>(
        Suspension{.job = job.shared_from_this(), .uid = job.owner->self.uid, .seen = true}));
    return;
  }
  for (const auto& suspension : suspensions_) {
    if (suspension->job.get() != &job || suspension->over) continue;
    suspension->wakeAt = 0;
    if (job.deleted || job.owner->self.uid != suspension->uid || (suspension->seen && !marked)) finish(*suspension);
    suspension->seen |= marked;
  }
}

void Evictions::finish(Suspension& suspension) {
  if (suspension.over) return;
  suspension.over = true;
  suspension.job->suspending = false;
  owners_.regroupPods(*suspension.job);
  // Someone else resumed it before its controller got to these.
  for (const PodHandle& victim : suspension.victims) spareForAWhile(*victim);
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
  const OwnerEntry& job = *suspension->job;
  suspension->since = std::min(suspension->since, now_);
  const Time patienceEnds = suspension->since + kSuspensionPatience;
  const bool resumedByOthers = suspension->seen && !job.owner->suspended;
  if (now_ >= patienceEnds && !resumedByOthers) {
    for (const PodHandle& victim : std::exchange(suspension->victims, {})) {
      if (!victim->removed() && victim->evictionAssumed) evict(suspension->loss, victim, Budgeting::Override, {});
    }
  }
  Time clearAt = suspension->resumeAgainAt;
  for (const TrackedPod* record : job.pods) {
    const Whereabouts whereabouts = record->currentWhereabouts();
    if (resumedByOthers || whereabouts == Whereabouts::Absent || whereabouts == Whereabouts::Finished) continue;
    const bool deleted = whereabouts == Whereabouts::Leaving && !record->evictionAssumed;
    clearAt = std::max(clearAt, deleted ? record->pod.goneBy : patienceEnds);
  }
  if (clearAt > now_) {
    suspension->wakeAt = now_ < patienceEnds ? std::min(clearAt, patienceEnds) : clearAt;
    return;
  }
  suspension->resuming = true;
  suspension->wakeAt = kNever;
  outbox_.send(Resume{job.ref(), dialect::namesKueuesQueue(*job.owner)},
               [this, suspension](WriteOutcome outcome, std::string_view detail) {
                 suspension->resuming = false;
                 if (outcome != WriteOutcome::Refused) return finish(*suspension);
                 suspension->wakeAt = suspension->resumeAgainAt = now_ + kResumePause;
                 warn(suspension->job->ref(), "ResumeRefused", detail);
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
