#include "engine/schedule/drains.h"

#include <fmt/core.h>

#include <algorithm>

namespace muster::engine {

void Drains::setNode(const Symbol& name, const model::Node* spec) {
  if (!timed_.empty()) timed_.erase(name);
  if (!drained_.empty()) drained_.erase(name);
  const bool draining = spec != nullptr && spec->drainBy != kNever;
  if (draining || (spec != nullptr && spec->withheldUntil != kNever)) return describe(*spec);
  cluster_.setNode(name, spec);
}

// Tells the cluster of the node as it is at this time.
void Drains::describe(model::Node node) {
  if (node.withheldUntil <= cluster_.now) {
    node.withheld = model::Withheld::No;
    node.withheldUntil = kNever;
  }
  if (node.drainBy <= cluster_.now) {
    if (!node.outside) drained_[node.name] = node.drainBy;
    searchAgainAt_ = 0;
    node.withheld = model::Withheld::Drained;
    node.withheldUntil = node.drainBy = kNever;
  }
  if (const Time change = std::min(node.withheldUntil, node.drainBy); change != kNever) {
    nextChange_ = std::min(nextChange_, change);
    timed_[node.name] = node;
  }
  if (node.drainBy != kNever) {
    cluster_.draining = true;
    if (node.backfills) {
      node.cordoned = false;
      std::erase_if(node.taints, [](const model::Taint& taint) { return taint.key.view() == kCordonTaint; });
    }
  }
  cluster_.setNode(node.name, &node);
}

std::map<GangId, std::vector<PodId>> Drains::podsToMove() const {
  std::map<GangId, std::vector<PodId>> byGang;
  for (const auto& [name, since] : drained_) {
    for (const PodId id : cluster_.nodes[cluster_.nodes.find(name)].pods) {
      const PodRecord& pod = cluster_.pods[id];
      if (pod.seat.presence != Presence::Running || pod.spec.gang == kNone || pod.spec.standIn) continue;
      // These would only come straight back.
      if (pod.shape->filter->tiedToNode() || (!pod.spec.boundByMuster && pod.spec.started > since)) continue;
      byGang[pod.spec.gang].push_back(id);
    }
  }
  return byGang;
}

bool Drains::mayTake(std::span<const PodId> pods) {
  std::map<model::BudgetId, int> charges;
  return std::ranges::all_of(pods, [&](PodId id) {
    const PodRecord& pod = cluster_.pods[id];
    const model::BudgetId budget = pod.spec.budget;
    return pod.spec.drainable && !cluster_.nodes[pod.seat.node].spec.outside &&
           (budget == kNone || ++charges[budget] <= cluster_.budget(budget));
  });
}

bool Drains::staysWholeWithout(const GangRecord& gang, std::span<const PodId> pods) {
  const Trial trial(cluster_);
  for (const PodId id : pods) cluster_.unseat(id);
  return gang.running > 0 && gang.intact();
}

void Drains::requeue(GangId id, const std::vector<PodId>& stranded, model::Decisions& decisions) {
  const GangRecord& gang = cluster_.gangs[id];
  if (gang.spec.frozen || gang.queue == kNone) return;
  model::Eviction eviction{.gang = id,
                           .cause = model::EvictionCause::Drained,
                           .message = fmt::format("requeued, since node {} is being drained",
                                                  cluster_.pods[stranded.front()].spec.node.view())};
  const auto take = [&](PodId victim) {
    const Seat seat = cluster_.pods[victim].seat;
    cluster_.seat(victim, {seat.node, Presence::Leaving, seat.devices});
    cluster_.commit();
    if (!cluster_.pods[victim].spec.standIn) eviction.pods.push_back(victim);
  };
  std::vector<PodId> running;
  for (const PodId member : gang.pods) {
    if (cluster_.pods[member].seat.presence == Presence::Running) running.push_back(member);
  }
  std::ranges::sort(running);

  if (const WorkloadId workload = admitter_.stoppableWorkloadOf(id); workload != kNone) {
    if (mayTake(running)) admitter_.requeue(workload, decisions);
    return;
  }
  eviction.wholeGang = !staysWholeWithout(gang, stranded) && mayTake(running);
  // Otherwise it loses what it can spare, as fast as its budgets allow.
  for (const PodId victim : eviction.wholeGang ? running : stranded) {
    const std::span alone(&victim, 1);
    if (eviction.wholeGang || (mayTake(alone) && staysWholeWithout(gang, alone))) take(victim);
  }
  if (eviction.pods.empty()) return;
  // The room that it holds was meant to join these pods.
  if (gang.parts[0].held > 0) cluster_.changes.upsetHolds.push_back(id);
  decisions.evictions.push_back(std::move(eviction));
}

model::Decisions Drains::decide() {
  if (nextChange_ <= cluster_.now || (timed_.empty() && nextChange_ != kNever)) {
    nextChange_ = kNever;
    cluster_.draining = false;
    for (auto& [name, node] : std::exchange(timed_, {})) describe(std::move(node));
  }
  model::Decisions decisions;
  if (nextDecision() > cluster_.now) return decisions;
  for (auto& [gang, pods] : podsToMove()) {
    std::ranges::sort(pods);
    requeue(gang, pods, decisions);
  }
  searchedAtVersion_ = cluster_.version;
  searchAgainAt_ = cluster_.now + kSecond;
  return decisions;
}

// Nearly any change may let a gang go that had to stay, so the drained nodes are searched by the clock.
Time Drains::nextDecision() const {
  const bool searches =
      !drained_.empty() && !cluster_.brake.pausesEvictions() && searchedAtVersion_ != cluster_.version;
  return std::min(nextChange_, searches ? std::max(searchAgainAt_, cluster_.now) : kNever);
}

}  // namespace muster::engine
