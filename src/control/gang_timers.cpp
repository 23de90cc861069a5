#include "control/gang_timers.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "dialect/core/fields.h"

namespace muster::control {
namespace {

using manifest::Value;

// In the order of dialect::Dialect.
constexpr std::array<std::string_view, 5> kTimedDialects{"core", "kai", "volcano", "coscheduling", "kueue"};
// Of each sort, so that they fit in a ConfigMap. The rest start afresh.
constexpr size_t kMostSavedTimers = 500;

Value encodeTimer(const GroupKey& key, Time at) {
  return Value::object({{"dialect", kTimedDialects[static_cast<size_t>(key.dialect)]},
                        {"namespace", key.namespaceName.view()},
                        {"name", key.name},
                        {"ownerKind", key.ownerKind.view()},
                        {"ownerUid", key.ownerUid.view()},
                        {"at", formatMicroTimestamp(at)}});
}

GroupKey decodeTimerKey(const Value& timer) {
  const auto* found = std::ranges::find(kTimedDialects, timer["dialect"].text());
  if (found == kTimedDialects.end()) refuse("unknown dialect \"{:.60}\"", timer["dialect"].text());
  return {static_cast<dialect::Dialect>(found - kTimedDialects.begin()), timer["namespace"].text(),
          std::string(timer["name"].text()), timer["ownerKind"].text(), timer["ownerUid"].text()};
}

}  // namespace

void GangTimers::remind(const Group& group) {
  if (evicted_.empty()) return;
  const auto found = evicted_.find(group.key);
  if (found != evicted_.end()) engine_->restoreHistory(group.id, {.lastEvicted = found->second.at});
}

void GangTimers::noteEviction(const Group& group, Time now) {
  if (group.spec->preemptionDelay <= 0) return;
  evicted_[group.key] = {now, now + group.spec->preemptionDelay};
  nextExpiry_ = std::min(nextExpiry_, now + group.spec->preemptionDelay);
  ++revision_;
}

void GangTimers::noteStale(const std::vector<std::pair<const Group*, Time>>& stale, Time now) {
  if (nextExpiry_ <= now) {
    boost::unordered::erase_if(evicted_, [&](const auto& entry) { return entry.second.mattersUntil <= now; });
    nextExpiry_ = kNever;
    for (const auto& [key, eviction] : evicted_) nextExpiry_ = std::min(nextExpiry_, eviction.mattersUntil);
    ++revision_;
  }
  const auto same = [](const auto& is, const auto& was) {
    return is.first->key == was.first && is.second == was.second;
  };
  if (std::ranges::equal(stale, stale_, same)) return;
  stale_.clear();
  for (const auto& [group, since] : stale) stale_.emplace_back(group->key, since);
  ++revision_;
}

void GangTimers::saveTo(Value& state) const {
  std::vector<std::pair<const GroupKey*, Eviction>> latest;
  latest.reserve(evicted_.size());
  for (const auto& [key, eviction] : evicted_) latest.emplace_back(&key, eviction);
  std::ranges::sort(latest, {}, [](const auto& entry) {
    return std::tuple(-entry.second.mattersUntil, entry.first->namespaceName.view(),
                      std::string_view(entry.first->name));
  });
  for (const auto& [key, eviction] : std::span(latest).first(std::min(latest.size(), kMostSavedTimers))) {
    Value& timer = state.at("evictedGangs").push(encodeTimer(*key, eviction.at));
    timer.add("until", formatMicroTimestamp(eviction.mattersUntil));
  }
  for (const auto& [key, since] : std::span(stale_).first(std::min(stale_.size(), kMostSavedTimers))) {
    state.at("staleGangs").push(encodeTimer(key, since));
  }
}

void GangTimers::restore(const Value& state) {
  restored_ = true;
  for (const Value& timer : state["evictedGangs"].items()) {
    const Eviction eviction{dialect::decodeTime(timer["at"], 0), dialect::decodeTime(timer["until"], 0)};
    evicted_[decodeTimerKey(timer)] = eviction;
    nextExpiry_ = std::min(nextExpiry_, eviction.mattersUntil);
  }
  for (const Value& timer : state["staleGangs"].items()) {
    stale_.emplace_back(decodeTimerKey(timer), dialect::decodeTime(timer["at"], 0));
  }
}

void GangTimers::applyRestored(const std::function<const Group*(const GroupKey&)>& find) {
  if (!std::exchange(restored_, false)) return;
  for (const auto& [key, eviction] : evicted_) {
    if (const Group* group = find(key); group != nullptr && group->id != model::kNone) remind(*group);
  }
  for (const auto& [key, since] : stale_) {
    const Group* group = find(key);
    if (group == nullptr || group->id == model::kNone) continue;
    // With a member that started later, it may have been whole meanwhile.
    const auto startedLater = [at = since](const PodHandle& member) { return member->pod.started > at; };
    if (std::ranges::none_of(group->members, startedLater)) engine_->restoreHistory(group->id, {.shortSince = since});
  }
}

}  // namespace muster::control
