#include "control/healing/rescue.h"

#include <fmt/core.h>

#include <algorithm>

#include "control/healing/fault_log.h"

namespace muster::control {
namespace {

using model::EvictionCause;

std::string wordsFor(const Casualties& casualties) {
  const dialect::Pod& first = casualties.pods.front()->pod;
  return fmt::format("pod {} on node {} {}", first.name, first.node.view(), casualties.cause);
}

}  // namespace

std::set<Symbol> Casualties::nodes() const {
  std::set<Symbol> found;
  for (const PodHandle& record : pods) found.insert(record->pod.node);
  return found;
}

dialect::Cohesion Rescue::cohesionOf(const TrackedPod& record) const {
  if (record.group->minimumPods <= 1) return dialect::Cohesion::Separate;
  return dialect::cohesionOf(context_.owners.chainOf(record));
}

// A Job that can afford its pods' failures gets one new pod, and its other ranks rejoin or fail as they see fit. Any
// other would fail, so it is suspended and resumed, which costs it none of its restarts.
bool Rescue::restartsWhole(const Casualties& lost) const {
  const Group& group = *lost.group;
  if (group.minimumPods <= 1 || (group.key.ofWorkload() && !group.linked)) return false;
  if (group.linked) {
    const model::Workload& workload = context_.engine.untimed().workload(group.id);
    if (workload.shielded || workload.staysWithKin || !workload.grant || workload.evicting) return false;
  }
  bool whole = false;
  for (const PodHandle& member : group.members) {
    const bool lives = member->whereabouts == Whereabouts::Placed;
    if (!lives && std::ranges::count(lost.pods, member) == 0) continue;
    const dialect::OwnerChain owners = context_.owners.chainOf(*member);
    // The job is failing or stopping already, and its own controller takes it from there.
    const auto stops = [](const dialect::Owner* it) { return it->ended || it->deleting || it->suspended; };
    if (std::ranges::any_of(owners, stops) || std::ranges::any_of(member->owners, &OwnerEntry::suspending))
      return false;
    whole |= dialect::mustRestartWhole(owners) && dialect::ownerToSuspend(owners, group.linked);
  }
  return whole;
}

void Rescue::abandon(const Casualties& lost, Time now) {
  log_.begin(lost, now);
  if (restartsWhole(lost)) restarting_.emplace_back(lost.group, "restarted, since " + wordsFor(lost));
  for (const PodHandle& record : lost.pods)
    evictions_.abandon(*record, fmt::format("given up, since node {} does not answer", record->pod.node.view()));
}

void Rescue::stopSurvivors(Time now) {
  for (auto& [group, why] : std::exchange(restarting_, {})) {
    if (group->placed == 0) continue;
    context_.engine->release({.gang = group->id, .cause = EvictionCause::NodeFailures, .message = std::move(why)}, now);
  }
}

bool Rescue::move(const Casualties& ailing, Time now) {
  const std::string why = "moved, since " + wordsFor(ailing);
  model::Eviction eviction{.gang = ailing.group->id, .cause = EvictionCause::NodeFailures, .message = why};
  if (!restartsWhole(ailing)) {
    for (const PodHandle& record : ailing.pods) eviction.pods.push_back(record->id);
  }
  if (!context_.engine->release(std::move(eviction), now)) return false;
  log_.begin(ailing, now);
  for (const PodHandle& record : ailing.pods) {
    record->lostBecause = why;
    context_.engine->avoidNodeOf(record->id, now);
  }
  return true;
}

bool Rescue::backOff(const Casualties& stuck, Time now) {
  const Group& group = *stuck.group;
  const std::string why = "stopped, since " + wordsFor(stuck);
  const model::Eviction eviction{
      .gang = group.id, .ofWorkload = group.linked, .cause = EvictionCause::StuckGang, .message = why};
  if (!context_.engine->release(eviction, now)) return false;
  log_.begin(stuck, now);
  // A Workload's status has its back-off.
  if (group.linked) return true;
  context_.groups.timers().backOff(group, why, now);
  context_.engine->stopKeeping(group.id);
  for (const PodHandle& member : group.members) context_.agenda.touch(*member);
  return true;
}

}  // namespace muster::control
