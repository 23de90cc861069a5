#include "engine/explain/holders.h"

#include <algorithm>

#include "base/text.h"
#include "engine/explain/explainer.h"

namespace muster::engine {

void Holders::add(GangId id, double amount, const std::string& what) {
  const GangRecord& gang = cluster_.gangs[id];
  if (id == waiting_ || gang.queue == kNone || !listed_.insert(id).second) return;
  found_.emplace_back(-amount,
                      fmt::format("{} ({}, in queue {})", gang.spec.name, what, cluster_.queues[gang.queue].spec.name));
}

void Holders::addHeldRoom(const Demand& demand) {
  for (NodeId node{}; holds_.any() && node < cluster_.nodes.end(); ++node) {
    Room room = cluster_.nodes[node].room;
    std::set<GangId> holders;
    for (const PodId id : cluster_.nodes[node].pods) {
      const PodRecord& pod = cluster_.pods[id];
      if (!isHeld(pod.seat.presence)) continue;
      room.giveBack(pod.shape->request, pod.seat.devices);
      holders.insert(cluster_.ownerOf(pod.spec.gang));
    }
    const auto wouldFit = [&](const MemberSet& it) {
      return it.shape->filter->allows(node) && room.fits(it.shape->request);
    };
    if (holders.empty() || std::ranges::none_of(demand.groups, wouldFit)) continue;
    for (const GangId id : holders) {
      const Holds::Hold& hold = holds_.of(id).front();
      add(id, model::kUnlimited,
          fmt::format("{} for {}", hold.reserved ? "a reservation" : "room held", counted(hold.members.size(), "pod")));
    }
  }
}

void Holders::addAwaited() {
  std::map<GangId, int> pods;
  for (const Holds::Hold& hold : holds_.of(waiting_)) {
    for (const auto& [id, serial] : hold.awaited) {
      const PodRecord& pod = cluster_.pods[id];
      if (pod.serial == serial && pod.spec.gang != kNone && pod.seat.node != kNone) ++pods[pod.spec.gang];
    }
  }
  for (const auto& [id, count] : pods) add(id, count, counted(count, "pod") + " on the reserved nodes");
}

void Holders::addKeptQuota(GangId keeper) { add(keeper, model::kUnlimited, "the free quota is kept for it"); }

void Holders::addUsers(const Breach& breach) {
  for (GangId id{}; id < cluster_.gangs.end(); ++id) {
    const GangRecord& gang = cluster_.gangs[id];
    QueueId at = gang.queue;
    while (at != kNone && at != breach.queue) at = cluster_.queues[at].parent;
    if (at == kNone || (breach.ofQuota && gang.spec.preemptible)) continue;
    Charge charge(cluster_.queues.dims());
    for (const PodId member : gang.pods) {
      const PodRecord& pod = cluster_.pods[member];
      if (takesRoom(pod.seat.presence)) cluster_.queues.addTo(charge, pod.shape->request, pod.thousandths);
    }
    if (charge[breach.dim] > 0) add(id, charge[breach.dim], describeCharge(cluster_, breach.dim, charge[breach.dim]));
  }
}

// Other queues matter only if the queue's own limit is not what stops it.
void Holders::addUsers(const Draw& lacking) {
  const FlavorLedger& ledger = cluster_.ledger;
  const QueueId own = cluster_.gangs[waiting_].queue;
  const bool atOwnLimit = ledger.used(own, lacking.slot) + lacking.amount > ledger.limit(own, lacking.slot);
  const std::string_view resource = ledger.resourceOf(lacking.slot).view();
  ledger.forEachLeaf(atOwnLimit ? own : ledger.topOf(own), [&](QueueId leaf) {
    for (const GangId id : cluster_.queues[leaf].holders) {
      const Usage& usage = cluster_.gangs[id].workload->usage;
      const auto held = std::ranges::find(usage, lacking.slot, &Draw::slot);
      if (held == usage.end() || held->amount == 0) continue;
      const auto amount = static_cast<double>(held->amount);
      add(id, amount,
          fmt::format("{} {} of flavor {}", model::formatAmount(resource, amount), resource,
                      ledger.flavorOf(lacking.slot).view()));
    }
  });
}

void Holders::describeIn(model::Advice& advice) {
  std::ranges::sort(found_);
  advice.holderCount = static_cast<int>(found_.size());
  for (size_t at = 0; at < std::min(found_.size(), kMostNamed); ++at) advice.holders.push_back(found_[at].second);
}

}  // namespace muster::engine
