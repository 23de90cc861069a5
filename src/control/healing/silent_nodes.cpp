#include "control/healing/silent_nodes.h"

#include <fmt/core.h>

#include <algorithm>

#include "control/attachments.h"
#include "dialect/kueue/names.h"

namespace muster::control {
namespace {

// Kubernetes fails the pods of a deleted node after 40 s, which their Job would count. A kubelet that merely registers
// again is back sooner.
constexpr Duration kRemovedFor = 30 * kSecond;
// A node is found silent up to a minute after it died, and its peers may have failed before that.
constexpr Duration kFailureLead = kMinute;
// After a mass silence, the nodes come back one by one.
constexpr Duration kCalmFor = kMinute;

bool isBeingDeleted(const TrackedPod& record) { return record.pod.terminating() && !record.evictionAssumed; }

}  // namespace

void SilentNodes::noteNode(const Symbol& name, Time now) {
  const model::Node* node = context_.topologies.findNode(name);
  if (node != nullptr ? (node->ready && !node->isMarkedUnreachable()) || node->outside : podsOn(name).empty()) {
    nodes_.erase(name);
    occupied_.erase(name);
    return;
  }
  SilentNode& silent = nodes_.try_emplace(name, SilentNode{.since = now}).first->second;
  const bool disputed = node != nullptr && node->ready;
  if (std::exchange(silent.disputed, disputed) != disputed) silent.since = now;
  silent.removed = node == nullptr ? now : kNever;
  if (node != nullptr && node->silentSince > 0) silent.since = std::min(silent.since, node->silentSince);
  occupied_.insert(name);
  next_ = 0;
}

// That many nodes do not die together. It is the network or the control plane that has failed, and the jobs run on.
void SilentNodes::takeCensus(Time now) {
  const auto exists = [](const auto& entry) { return entry.second.removed == kNever; };
  const auto inside = [](const auto& entry) { return !entry.second.outside; };
  const auto& all = context_.topologies.nodes();
  const auto silent = std::ranges::count_if(nodes_, exists);
  const bool most =
      silent > 0 &&
      2 * silent > (context_.options.nodeSelector.empty() ? std::ssize(all) : std::ranges::count_if(all, inside));
  if (most) {
    massSilenceEnded_ = kNever;
  } else if (massSilenceEnded_ == kNever) {
    massSilenceEnded_ = now;
    next_ = 0;
  }
}

void SilentNodes::notePod(const dialect::Pod& pod) {
  if (nodes_.empty()) return;
  if (isSilent(pod.node)) occupied_.insert(pod.node);
  if (!occupied_.empty() && (pod.health || pod.finished() || isSilent(pod.node))) next_ = 0;
}

std::vector<TrackedPod*> SilentNodes::podsOn(const Symbol& node) const {
  std::vector<TrackedPod*> pods;
  for (const model::PodId id : context_.engine.untimed().podsOn(node)) {
    TrackedPod& record = context_.pods.byId(id);
    if (record.ours && record.group != nullptr && record.pod.node == node) pods.push_back(&record);
  }
  return pods;
}

std::string SilentNodes::safeguardOf(const TrackedPod& record) const {
  if (!record.ownersKnown()) return "its owner has yet to be read";
  if (!record.group->recovery().heals) return "its job says muster.dev/replace-after: never";
  if (dialect::mustNeverRunTwice(record.pod)) return "a StatefulSet's pod must never run twice";
  if (dialect::forbidsForcedDeletion(record.pod))
    return fmt::format("it has {}: \"false\"", dialect::kueue::kSafeToDeleteAnnotation);
  // Another scheduler may have bound a pod with a disk that muster does not support.
  if (record.pod.spec->namesDisk) return "its spec names a disk";
  if (record.pod.spec->volumes.empty()) return {};
  const Symbol volume = context_.pods.attachments().singleWriterVolumeOf(record.pod);
  return volume.empty() ? "" : fmt::format("only one node may write to {}", volume.view());
}

bool SilentNodes::isDrained(const Symbol& node, Time now) const {
  const model::Node* found = context_.topologies.findNode(node);
  return found != nullptr && found->drainBy <= now;
}

Time SilentNodes::dueAt(const TrackedPod& record, Time watchedSince) const {
  if (massSilenceEnded_ == kNever) return kNever;
  const dialect::Pod& pod = record.pod;
  const Group& group = *record.group;
  const SilentNode& silent = nodes_.at(pod.node);
  const Time notBefore = std::max(massSilenceEnded_ + kCalmFor, record.evictAgainAt);
  // The node has most likely just come back, so only a pod that should be gone by now is ended.
  if (silent.disputed) return isBeingDeleted(record) ? std::max(pod.goneBy, notBefore) : kNever;
  const model::Node* node = context_.topologies.findNode(pod.node);
  const Time since = std::max({silent.since, massSilenceEnded_, pod.started});
  const Time tolerated = node != nullptr ? dialect::toleratedUntil(*pod.spec, *node, since) : kNever;

  Time due = std::max(since, watchedSince) + group.recovery().replaceAfter;
  if (isBeingDeleted(record)) due = std::min({due, pod.goneBy, tolerated});
  if (dialect::kindOf(pod.owner).grouping == dialect::Grouping::Job) {
    const Duration headStart = std::min(context_.options.headStart, (tolerated - since) / 4);
    due = std::min({due, tolerated == kNever ? kNever : tolerated - headStart, silent.removed + kRemovedFor});
  }
  // Nothing would make a bare pod again.
  const bool hasFailed = group.failedAt >= since - kFailureLead && group.failedAt >= pod.started;
  if (hasFailed && !pod.owner.kind.empty() && node != nullptr &&
      rescue_.cohesionOf(record) == dialect::Cohesion::Always)
    due = since;
  return std::min(std::max(due, notBefore), kNever);
}

void SilentNodes::excuse(const TrackedPod& record, Time now) {
  if (!nodes_.at(record.pod.node).excused.insert(record.serial).second) return;
  const Silence silence = *describe(record, now);
  context_.outbox.event({record.ref(), /*warning=*/true, "NodeSilent", silence.problem + "; " + silence.outlook});
}

// The gang cannot go on without these either, so it restarts once for all of them.
void SilentNodes::addCompanions(Casualties& lost) const {
  if (massSilenceEnded_ == kNever || rescue_.cohesionOf(*lost.pods.front()) != dialect::Cohesion::Always) return;
  for (const PodHandle& member : lost.group->members) {
    const bool onNode = member->whereabouts == Whereabouts::Placed || member->whereabouts == Whereabouts::Leaving;
    if (onNode && isSilent(member->pod.node) && !nodes_.at(member->pod.node).disputed &&
        !member->pod.owner.kind.empty() && !member->abandoned && std::ranges::count(lost.pods, member) == 0 &&
        safeguardOf(*member).empty())
      lost.pods.push_back(member);
  }
}

bool SilentNodes::giveUp(Time now) {
  leadingSince_ = std::min(leadingSince_, now);
  next_ = kNever;
  std::map<uint64_t, Casualties> byGroup;
  for (const Symbol& node : std::exchange(occupied_, {})) {
    const std::vector<TrackedPod*> pods = podsOn(node);
    if (pods.empty() && nodes_.at(node).removed != kNever) nodes_.erase(node);
    if (!pods.empty()) occupied_.insert(node);
    for (TrackedPod* record : pods) {
      if (record->abandoned) continue;
      Time due = dueAt(*record, std::max(leadingSince_, context_.brakes.resumedAt()));
      // Whoever drains a node knows that it is down.
      if (isBeingDeleted(*record) && isDrained(node, now)) due = record->evictAgainAt;
      if (due > now) {
        next_ = std::min(next_, due);
      } else if (!safeguardOf(*record).empty()) {
        excuse(*record, now);
      } else {
        Casualties& lost = byGroup[record->group->serial];
        if (!lost.group)
          lost = {record->group->shared_from_this(),
                  {},
                  "was lost with that node",
                  std::max(nodes_.at(node).since, record->pod.started)};
        lost.pods.push_back(record->shared_from_this());
      }
    }
  }
  for (auto& [serial, lost] : byGroup) {
    addCompanions(lost);
    rescue_.abandon(lost, now);
  }
  return !byGroup.empty();
}

std::optional<Silence> SilentNodes::describe(const TrackedPod& record, Time now) const {
  const dialect::Pod& pod = record.pod;
  if (!record.ours || record.group == nullptr || pod.finished() || !isSilent(pod.node)) return std::nullopt;
  const auto span = [](Duration duration) {
    return formatDuration(std::max<Duration>(duration, 0) / kSecond * kSecond);
  };
  const Time since = nodes_.at(pod.node).since;
  Silence silence{fmt::format("node {} {}, and pod {} is on it", pod.node.view(),
                              since < now ? "has not answered for " + span(now - since) : "does not answer", pod.name)};
  const std::string safeguard = safeguardOf(record);
  const Time due = dueAt(record, 0);
  if (!safeguard.empty()) {
    silence.outlook = fmt::format(
        "muster does not end that pod, since {}. Once you know that the node is off, run `kubectl delete pod -n {} {} "
        "--force`",
        safeguard, pod.namespaceName.view(), pod.name);
  } else if (due == kNever) {
    silence.outlook = fmt::format(
        "muster waits, since {}. Once you know that the node is off, run `muster drain {}`",
        massSilenceEnded_ == kNever ? "most nodes are silent at once" : "Kubernetes has not deleted the pod",
        pod.node.view());
  } else {
    silence.outlook =
        due > now ? fmt::format("muster gives that pod up in {}, unless the node is back by then", span(due - now))
                  : "muster gives that pod up now, unless it is paused or not running";
  }
  return silence;
}

}  // namespace muster::control
