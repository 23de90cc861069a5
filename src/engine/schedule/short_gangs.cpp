#include "engine/schedule/short_gangs.h"

#include <fmt/core.h>

namespace muster::engine {
namespace {

constexpr Duration kHalfBoundFor = 60 * kSecond;
// A bind counts as done until it is refused, so a gang that was whole for less than this may never have been.
constexpr Duration kBindSettles = 10 * kSecond;

bool isInShortSubgroup(const GangRecord& gang, int leaf) {
  for (int part = leaf; part != kNone; part = gang.parentOf(part)) {
    if (!gang.satisfied(part)) return true;
  }
  return false;
}

}  // namespace

bool isHalfBound(const Cluster& cluster, const GangRecord& gang) {
  if (gang.hasRun) return false;
  Time firstBind = kNever;
  Time oldestUnbound = kNever;
  for (const PodId id : gang.pods) {
    const PodRecord& pod = cluster.pods[id];
    if (pod.spec.state == model::PodState::Bound && pod.spec.boundByMuster)
      firstBind = std::min(firstBind, pod.spec.started);
    const bool unbound = pod.spec.state == model::PodState::Pending || pod.spec.state == model::PodState::Gated;
    if (unbound && pod.leaf != kNone && (!gang.satisfied(pod.leaf) || gang.parts[0].have() < gang.parts[0].minPods)) {
      oldestUnbound = std::min(oldestUnbound, pod.spec.created);
    }
  }
  return firstBind < kNever && oldestUnbound < firstBind;
}

void ShortGangs::review(GangId id) {
  GangRecord& gang = cluster_.gangs[id];
  const Time now = cluster_.now;
  if (!gangs_.empty()) gangs_.erase(id);
  if (gang.shortSinceRestored && (gang.running == 0 || gang.satisfied())) {
    gang.shortSinceRestored = false;
    gang.shortSince.reset();
  }
  const bool broken = gang.parts.size() > 1 && gang.running > 0 && gang.satisfied() && !gang.intact();
  gang.brokenSince = broken ? std::optional(gang.brokenSince.value_or(now)) : std::nullopt;
  if (broken && gang.spec.releaseWhenShortFor < kNever && !gang.spec.frozen && gang.queue != kNone)
    gangs_[id] = {*gang.brokenSince + gang.spec.releaseWhenShortFor, model::EvictionCause::StaleGang};
  if (gang.running == 0) {
    gang.wholeSince = gang.shortSince = std::nullopt;
    gang.hasRun = false;
    return;
  }
  if (gang.satisfied()) {
    gang.wholeSince = gang.wholeSince.value_or(now);
    return;
  }
  const Duration wholeFor = now - std::exchange(gang.wholeSince, std::nullopt).value_or(now);
  gang.hasRun |= wholeFor > kHalfBoundFor;
  if (!gang.shortSince || wholeFor > kBindSettles) gang.shortSince = now;
  if (gang.spec.frozen || gang.queue == kNone || gang.parts[0].succeeded > 0) return;

  if (isHalfBound(cluster_, gang)) {
    gangs_[id] = {*gang.shortSince + kHalfBoundFor, model::EvictionCause::HalfBoundGang};
  } else if (gang.spec.releaseWhenShortFor < kNever) {
    gangs_[id] = {*gang.shortSince + gang.spec.releaseWhenShortFor, model::EvictionCause::StaleGang};
  }
}

void ShortGangs::restartClocks() {
  for (auto& [id, state] : gangs_) {
    GangRecord& gang = cluster_.gangs[id];
    if (gang.shortSinceRestored) continue;
    std::optional<Time>& since = gang.brokenSince ? gang.brokenSince : gang.shortSince;
    state.deadline += cluster_.now - *since;
    since = cluster_.now;
  }
}

std::vector<std::pair<GangId, Time>> ShortGangs::stale() const {
  std::vector<std::pair<GangId, Time>> found;
  for (const auto& [id, state] : gangs_) {
    if (state.cause == model::EvictionCause::StaleGang && !cluster_.gangs[id].brokenSince)
      found.emplace_back(id, *cluster_.gangs[id].shortSince);
  }
  return found;
}

bool ShortGangs::releaseNext() {
  for (const auto& [id, state] : gangs_) {
    const auto holds = holds_.of(id);
    if (state.deadline > cluster_.now || (!holds.empty() && !holds.front().reserved)) continue;
    const GangRecord& gang = cluster_.gangs[id];
    std::vector<PodId> pods = runningPods(cluster_, id);
    if (gang.brokenSince)
      std::erase_if(pods, [&](PodId pod) { return !isInShortSubgroup(gang, cluster_.pods[pod].leaf); });
    std::string message =
        fmt::format("released: {}gang {} {} for {}", gang.brokenSince ? "a subgroup of " : "", gang.spec.name,
                    state.cause == model::EvictionCause::StaleGang ? "ran below its minimum" : "stayed half-bound",
                    formatDuration(cluster_.now - (gang.brokenSince ? *gang.brokenSince : *gang.shortSince)));
    if (!gate_.release({.gang = id, .cause = state.cause, .message = std::move(message)}, pods)) continue;
    holds_.drop(id);
    gangs_.erase(GangId{id});
    return true;
  }
  return false;
}

Time ShortGangs::nextDeadline() const {
  Time next = kNever;
  for (const auto& [id, state] : gangs_) {
    // A gang that is overdue waits for a budget, the brake or a nomination, and not for the clock.
    if (state.deadline > cluster_.now) next = std::min(next, state.deadline);
  }
  return next;
}

}  // namespace muster::engine
