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

bool Drains::staysWholeWithout(const GangRecord& gang, std::span<const PodId> pods) {
  const Trial trial(cluster_);
  for (const PodId id : pods) cluster_.unseat(id);
  return gang.running > 0 && gang.intact();
}

void Drains::requeue(GangId id, const std::vector<PodId>& stranded) {
  const GangRecord& gang = cluster_.gangs[id];
  if (gang.spec.frozen || gang.queue == kNone) return;
  const model::Eviction eviction{.gang = id,
                                 .ofWorkload = gang.workload && !gang.workload->spec.shielded,
                                 .cause = model::EvictionCause::Drained,
                                 .message = fmt::format("requeued, since node {} is being drained",
                                                        cluster_.pods[stranded.front()].spec.node.view())};
  const bool goesWhole = eviction.ofWorkload || !staysWholeWithout(gang, stranded);
  if ((goesWhole && gate_.release(eviction, runningPods(cluster_, id))) || eviction.ofWorkload) return;
  // Otherwise the gang loses what it can spare, as fast as its budgets allow.
  std::vector<PodId> spared;
  {
    const Trial trial(cluster_);
    for (const PodId victim : stranded) {
      if (staysWholeWithout(gang, std::span(&victim, 1)) && gate_.take(victim, Urgency::Drain))
        spared.push_back(victim);
    }
  }
  if (!spared.empty()) gate_.release(eviction, spared);
}

void Drains::decide() {
  if (nextChange_ <= cluster_.now || (timed_.empty() && nextChange_ != kNever)) {
    nextChange_ = kNever;
    cluster_.draining = false;
    for (auto& [name, node] : std::exchange(timed_, {})) describe(std::move(node));
  }
  if (nextDecision() > cluster_.now) return;
  for (auto& [gang, pods] : podsToMove()) {
    std::ranges::sort(pods);
    requeue(gang, pods);
  }
  searchedAtVersion_ = cluster_.version;
  searchAgainAt_ = cluster_.now + kSecond;
}

// Nearly any change may let a gang go that had to stay, so the drained nodes are searched by the clock.
Time Drains::nextDecision() const {
  const bool searches =
      !drained_.empty() && !cluster_.brake.settings().evictionsPaused && searchedAtVersion_ != cluster_.version;
  return std::min(nextChange_, searches ? std::max(searchAgainAt_, cluster_.now) : kNever);
}

}  // namespace muster::engine
