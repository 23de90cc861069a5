#include "engine/schedule/turns.h"

namespace muster::engine {

const Charge& chargeOf(Line& line, Cluster& cluster, GangSearch& search) {
  if (!line.charge) {
    const GangId gang = line.head().gang;
    const Demand& demand = cluster.demand(gang);
    line.charge = search.leastCharge(gang, demand, goalsOf(cluster.gangs[gang], demand).front());
  }
  return *line.charge;
}

void Turns::refresh(QueueId leaf, const Lines& lines) {
  queues_.resize(cluster_.queues.end());
  const LineSet& awake = lines.of(leaf).awake;
  Line* first = awake.empty() ? nullptr : *awake.begin();
  if (cluster_.queues.end() == kDefaultQueue + 1) {
    queues_[kRootQueue].next = first;
    return;
  }
  if (first == nullptr && queues_[leaf].next == nullptr) return;
  queues_[leaf].next = first;
  if (first != nullptr) queues_[leaf].charge = chargeOf(*first, cluster_, search_);
  for (QueueId at = leaf; at != kRootQueue; at = cluster_.queues[at].parent) {
    Entry& entry = queues_[at];
    Entry& parent = queues_[cluster_.queues[at].parent];
    if (entry.rank) parent.children.erase(*entry.rank);
    entry.rank.reset();
    if (entry.next != nullptr) entry.rank = *parent.children.insert(rankOf(at, entry.charge)).first;
    const Entry* best = parent.children.empty() ? nullptr : &queues_[parent.children.begin()->queue];
    parent.next = best == nullptr ? nullptr : best->next;
    if (best != nullptr) parent.charge = best->charge;
  }
}

Turns::Rank Turns::rankOf(QueueId queue, const Charge& charge) {
  const Standing standing = cluster_.queues.standing(queue, charge);
  Rank rank{static_cast<int>(Standing::WithinQuota) - static_cast<int>(standing),
            -static_cast<int64_t>(cluster_.queues[queue].spec.priority)};
  rank.queue = queue;
  const std::vector<Account>& accounts = cluster_.queues.withShares(queue);
  for (Dim dim = 0; dim < std::ssize(accounts); ++dim) {
    if (dim == kPodsDim) continue;
    // Use of what it has no entitlement to puts a queue behind all that have some.
    const double due = std::max(std::min(accounts[dim].entitlement(), cluster_.queues.capacity(dim)), 1e-9);
    const double more = dim < std::ssize(charge) ? charge[dim] : 0;
    rank.dominantRatioAfter = std::max(rank.dominantRatioAfter, (accounts[dim].used + more) / due);
    rank.dominantRatio = std::max(rank.dominantRatio, accounts[dim].used / due);
  }
  return rank;
}

}  // namespace muster::engine
