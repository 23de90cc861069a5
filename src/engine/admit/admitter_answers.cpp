// The part of Admitter that answers questions.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/strings.h"
#include "base/text.h"
#include "engine/admit/admitter.h"
#include "engine/explain/explainer.h"

namespace muster::engine {

using model::WaitReason;

Wait Admitter::explain(WorkloadId id, const Holds& holds) {
  const WorkloadRecord& record = book_.workloads[id];
  if (record.spec.grant || !record.spec.waiting) return {};
  const auto nameOf = [&](WorkloadId other) { return cluster_.gangs[book_.workloads[other].gang].spec.name; };
  if (record.queue == kNone) return {WaitReason::Queue, "its queue is missing or invalid"};
  if (!cluster_.queues[record.queue].open)
    return {WaitReason::Queue, fmt::format("queue {} is closed", cluster_.queues[record.queue].spec.name)};
  if (isBlocked())
    return {WaitReason::Blocked, fmt::format("waiting for the pods of {} to be ready", nameOf(*blocking_.begin()))};
  if (record.claim) {
    const size_t victims = record.claim->awaitedWorkloads.size();
    return {WaitReason::Victims,
            fmt::format("its quota and room are held; waiting for {} to stop",
                        victims > 0 ? counted(victims, "workload") : counted(record.claim->awaitedPods.size(), "pod"))};
  }
  const std::vector<WorkloadId> earlier =
      book_.rulesOf(record.queue).strictOrder ? ahead(id, 1) : std::vector<WorkloadId>();
  if (!earlier.empty())
    return {WaitReason::Order, fmt::format("its queue is strictly in order, and {} is first", nameOf(earlier[0]))};

  if (const std::pair now(cluster_.version, version_); std::exchange(explainedAt_, now) != now) explained_.clear();
  const auto [entry, added] = explained_.try_emplace(waiting_.signatureOf(id));
  if (added) entry->second = diagnose(id, holds);
  Wait wait = entry->second;
  if (record.reservation) {
    wait.message += "; what it needs is kept for it as other work ends";
  } else if (wait.reason == WaitReason::None && waiting_.isParked(id)) {
    const auto reserver = reservers_.contains(record.queue) ? reservers_.find(record.queue) : reservers_.begin();
    wait = {WaitReason::Order,
            fmt::format("the free quota is kept for {}, which comes first",
                        reserver == reservers_.end() ? "a workload of another queue" : nameOf(reserver->second))};
  }
  return wait;
}

Wait Admitter::diagnose(WorkloadId id, const Holds& holds) {
  std::vector<std::string> notes;
  const Offer offer = judge_.firstOffer(id, &notes);
  const Trial trial(cluster_);
  liftReservationsFor(id);
  const std::unique_ptr<Rehearsal> room = offer.fit > Fit::NoVictims ? judge_.rehearse(id, offer.grant) : nullptr;
  if (offer.fit != Fit::Fits) {
    if (room) notes.emplace_back("no preemption that is allowed would make room for its pods");
    return {offer.reason, joined(notes, "; ")};
  }
  if (!room || room->fits(search_)) return {};

  Wait wait{WaitReason::Placement};
  for (const Choice& choice : offer.choices) {
    if (std::ranges::count(wait.flavors, choice.flavor) == 0) wait.flavors.push_back(choice.flavor);
  }
  bool& frozen = cluster_.gangs[room->gang()].spec.frozen;
  frozen = false;
  wait.message =
      "it has quota, but its pods do not fit: " + Explainer(cluster_, search_, holds).explain(room->gang()).message;
  frozen = true;
  return wait;
}

std::vector<WorkloadId> Admitter::ahead(WorkloadId id, size_t most) const {
  std::vector<WorkloadId> earlier;
  if (waiting_.signatureOf(id) == 0) return earlier;
  const QueueId queue = book_.workloads[id].queue;
  std::ranges::copy_if(book_.claimants, std::back_inserter(earlier),
                       [&](auto it) { return book_.workloads[it].queue == queue; });
  for (const Waiting::Place& place : waiting_.all(queue)) {
    if (place.id == id || earlier.size() >= most) break;
    earlier.push_back(place.id);
  }
  return earlier;
}

model::QuotaState Admitter::quotaState(const Symbol& name) {
  const QueueId queue = cluster_.queues.find(name);
  if (queue == kNone || !cluster_.queues[queue].spec.admission) return {};
  Ledger& ledger = book_.ledger;
  model::QuotaState state;
  countClaims(-1);
  for (const model::FlavorQuota& quota : book_.rulesOf(queue).quotas) {
    const Slot slot = ledger.slotOf(quota.flavor, quota.resource);
    const Quantity borrowed =
        ledger.parentOf(queue) == kNone ? 0 : ledger.used(queue, slot) - ledger.total(queue, slot);
    state.uses.push_back(
        {quota.flavor, quota.resource, narrowed(ledger.used(queue, slot)), narrowed(std::max<Quantity>(borrowed, 0))});
  }
  const Share share = ledger.share(queue);
  countClaims(1);
  state.weightedShare = share.weightless ? std::numeric_limits<int64_t>::max()
                                         : narrowed(static_cast<Quantity>(std::ceil(std::min(share.weighted, 1e30))));
  return state;
}

// Flavors are summed. A cohort shows all that its queues have and use, lent or not.
model::QueueAmounts Admitter::amountsOf(QueueId queue, const Symbol& resource) {
  const Ledger& ledger = book_.ledger;
  model::QueueAmounts amounts{.resource = resource, .limit = 0};
  for (Slot slot = 0; slot < ledger.slots(); ++slot) {
    if (ledger.resourceOf(slot) != resource) continue;
    amounts.limit += static_cast<double>(ledger.ceiling(queue, slot));
    forEachLeaf(queue, [&](QueueId leaf) { amounts.used += static_cast<double>(ledger.used(leaf, slot)); });
  }
  const auto addNominal = [&](const auto& self, QueueId at) -> void {
    for (const model::FlavorQuota& quota : book_.rulesOf(at).quotas)
      amounts.quota += quota.resource == resource ? static_cast<double>(quota.nominal) : 0;
    for (const QueueId child : cluster_.queues[at].children) self(self, child);
  };
  addNominal(addNominal, queue);
  amounts.limit = std::max(amounts.limit, amounts.quota);
  amounts.fairShare = amounts.quota;
  return amounts;
}

void Admitter::describe(std::vector<model::QueueState>& states) {
  countClaims(-1);
  for (model::QueueState& state : states) {
    const QueueId queue = state.id.empty() ? kNone : cluster_.queues.find(state.id);
    if (queue == kNone || !cluster_.queues[queue].spec.admission) continue;
    state.amounts.clear();
    for (Slot slot = 0; slot < book_.ledger.slots(); ++slot) {
      const Symbol& resource = book_.ledger.resourceOf(slot);
      if (std::ranges::count(state.amounts, resource, &model::QueueAmounts::resource) > 0) continue;
      if (const model::QueueAmounts amounts = amountsOf(queue, resource); amounts.limit > 0 || amounts.used > 0)
        state.amounts.push_back(amounts);
    }
    const auto addBacklog = [&](const model::Workload& workload, bool counted) {
      state.pendingGangs += static_cast<int>(!counted);
      state.longestWait = std::max(state.longestWait, cluster_.now - workload.queued);
      for (const model::PodSet& podSet : workload.podSets) {
        state.pendingPods += counted ? 0 : podSet.count;
        for (model::QueueAmounts& amounts : state.amounts)
          amounts.pending +=
              static_cast<double>(model::amountOf(podSet.charge, amounts.resource.view())) * podSet.count;
      }
    };
    forEachLeaf(queue, [&](QueueId leaf) {
      for (const Waiting::Place& place : waiting_.all(leaf)) {
        const WorkloadRecord& record = book_.workloads[place.id];
        addBacklog(record.spec, record.reservation && record.reservation->room);
      }
      for (const WorkloadId id : book_.claimants) {
        const WorkloadRecord& record = book_.workloads[id];
        if (record.queue == leaf) addBacklog(record.spec, record.claim->room != nullptr);
      }
    });
  }
  countClaims(1);
}

}  // namespace muster::engine
