#include "engine/admit/judge.h"

#include <algorithm>
#include <deque>

#include "engine/admit/offers.h"

namespace muster::engine {
namespace {

// Combinations of flavors that are tried on the nodes.
constexpr size_t kMostOffers = 128;

}  // namespace

std::vector<int> Judge::fullCounts(WorkloadId id) const {
  std::vector<int> counts;
  for (const model::PodSet& podSet : book_.workloads[id].spec.podSets) counts.push_back(podSet.count);
  return counts;
}

Offer Judge::firstOffer(WorkloadId id, std::vector<std::string>* notes) {
  const model::Workload& workload = book_.workloads[id].spec;
  const auto statesTopology = [](const model::PodSet& it) { return it.topology.stated(); };
  if (!workload.placed && std::ranges::any_of(workload.podSets, statesTopology)) {
    if (notes != nullptr) notes->emplace_back("its topology request can be honoured only if muster schedules its pods");
    return {.fit = Fit::Never, .reason = model::WaitReason::NoMatchingFlavor};
  }
  return makeOffer(book_, id, fullCounts(id), {}, notes);
}

Offer Judge::eventualOffer(WorkloadId id) {
  Offer offer = firstOffer(id);
  if (offer.fit != Fit::Never || offer.reason != model::WaitReason::Quota) return offer;
  const auto countHolders = [&](int sign) {
    for (QueueId queue{}; queue < std::ssize(book_.holders); ++queue) {
      for (const WorkloadId holder : book_.holders[queue])
        book_.ledger.add(queue, book_.workloads[holder].charged, sign);
    }
  };
  countHolders(-1);
  offer = firstOffer(id);
  countHolders(1);
  return offer;
}

bool Judge::isProvisioned(const WorkloadRecord& record, const model::Grant& grant) const {
  if (record.queue == kNone) return false;
  const std::vector<Symbol>& provisioned = book_.rulesOf(record.queue).provisionedFlavors;
  return std::ranges::any_of(grant.podSets, [&](const model::PodSetGrant& podSet) {
    return std::ranges::any_of(podSet.charges,
                               [&](const auto& it) { return std::ranges::count(provisioned, it.flavor) > 0; });
  });
}

bool Judge::needsRoom(const WorkloadRecord& record, const model::Grant& grant) {
  if (!record.spec.placed || isProvisioned(record, grant)) return false;
  const bool onPlacement = book_.settings().onPlacement;
  bool hasTopology = false;
  for (const model::PodSetGrant& podSet : grant.podSets) {
    for (const model::FlavorCharge& charge : podSet.charges) {
      const model::Flavor* flavor = book_.flavors.find(charge.flavor);
      if (flavor == nullptr) continue;
      if (flavor->autoscaled || (onPlacement && !book_.flavors.hasNodes(*flavor))) return false;
      hasTopology |= !flavor->levels.empty();
    }
  }
  return onPlacement || hasTopology;
}

std::unique_ptr<Rehearsal> Judge::rehearse(WorkloadId id, const model::Grant& grant) {
  const WorkloadRecord& record = book_.workloads[id];
  if (!needsRoom(record, grant)) return nullptr;
  return std::make_unique<Rehearsal>(book_.cluster, layOut(record.spec, grant, book_.flavors, false).gang);
}

Verdict Judge::judgeOffer(WorkloadId id, Offer offer) {
  Verdict verdict{.offer = std::move(offer)};
  if (verdict.offer.fit <= Fit::NoVictims) return verdict;
  verdict.room = rehearse(id, verdict.offer.grant);
  verdict.lacksRoom = verdict.room != nullptr;
  std::vector<Slot> contested = verdict.offer.contested;
  if (verdict.offer.fit == Fit::Fits) {
    if (!verdict.room || verdict.room->fits(search_)) {
      verdict.kind = Verdict::Kind::Admit;
      return verdict;
    }
    verdict.offer.reason = model::WaitReason::Placement;
    for (const Draw& draw : verdict.offer.usage) contested.push_back(draw.slot);
  }
  const std::optional<Displacer::Room> room =
      verdict.room ? std::optional(Displacer::Room{*verdict.room, search_}) : std::nullopt;
  if (auto displacement = Displacer(book_, id, verdict.offer.usage, contested, room ? &*room : nullptr).run()) {
    verdict.kind = Verdict::Kind::Preempt;
    verdict.displacement = std::move(*displacement);
  }
  return verdict;
}

// An offer that quota allows and the nodes do not is followed by those that differ from it in one flavor.
Verdict Judge::judgeAt(WorkloadId id, std::span<const int> counts) {
  const model::AdmissionRules& rules = book_.rulesOf(book_.workloads[id].queue);
  std::optional<Verdict> best;
  bool lacksRoom = false;
  std::deque<std::set<Choice>> toTry(1);
  std::set<std::set<Choice>> listed;
  for (; !toTry.empty(); toTry.pop_front()) {
    Verdict verdict = judgeOffer(id, makeOffer(book_, id, counts, toTry.front()));
    lacksRoom |= verdict.lacksRoom;
    if (verdict.kind == Verdict::Kind::Admit) return verdict;
    // Quota has already weighed its own preemptions against the other flavors.
    const bool settled = verdict.offer.fit != Fit::Fits || !rules.tryNextBeforePreempting;
    const bool first = !best || best->kind == Verdict::Kind::Wait;
    if (verdict.kind == Verdict::Kind::Preempt && settled && first) return verdict;
    for (const Choice& choice : verdict.offer.fit > Fit::NoVictims ? verdict.offer.choices : std::vector<Choice>()) {
      std::set<Choice> ruledOut = toTry.front();
      ruledOut.insert(choice);
      if (listed.size() < kMostOffers && listed.insert(ruledOut).second) toTry.push_back(std::move(ruledOut));
    }
    if (!best || (first && verdict.kind == Verdict::Kind::Preempt)) best = std::move(verdict);
  }
  best->lacksRoom = lacksRoom;
  return std::move(*best);
}

Verdict Judge::judge(WorkloadId id) {
  const model::Workload& workload = book_.workloads[id].spec;
  if (!workload.placed) {
    if (Offer offer = firstOffer(id); offer.reason == model::WaitReason::NoMatchingFlavor)
      return {.offer = std::move(offer)};
  }
  std::vector<int> counts = fullCounts(id);
  Verdict best = judgeAt(id, counts);
  const auto elastic = std::ranges::find_if(workload.podSets, [](const auto& it) { return it.minCount > 0; });
  if (best.kind != Verdict::Kind::Wait || elastic == workload.podSets.end()) return best;

  int& count = counts[elastic - workload.podSets.begin()];
  for (int least = elastic->minCount, most = elastic->count - 1; least <= most;) {
    count = least + (most - least) / 2;
    Verdict verdict = judgeAt(id, counts);
    if (verdict.kind == Verdict::Kind::Wait) {
      best.lacksRoom |= verdict.lacksRoom;
      most = count - 1;
    } else {
      best = std::move(verdict);
      least = count + 1;
    }
  }
  return best;
}

}  // namespace muster::engine
