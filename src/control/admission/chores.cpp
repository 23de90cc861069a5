#include "control/admission/chores.h"

#include <fmt/format.h>

#include <algorithm>

#include "manifest/json.h"

namespace muster::control::admission {

void Chores::touchAt(Time time, const std::string& key) {
  Pace& pace = pace_[key];
  if (time >= pace.wakeAt) return;
  timers_.erase({pace.wakeAt, key});
  pace.wakeAt = time;
  timers_.emplace(time, key);
}

std::optional<std::string> Chores::take(Time now) {
  now_ = now;
  while (!timers_.empty() && timers_.begin()->first <= now) {
    const std::string key = timers_.extract(timers_.begin()).value().second;
    pace_[key].wakeAt = kNever;
    touched_.insert(key);
  }
  while (!touched_.empty()) {
    std::string key = std::move(touched_.extract(touched_.begin()).value());
    const auto found = pace_.find(key);
    if (found == pace_.end() || (found->second.underWay == 0 && found->second.retryAt <= now)) return key;
    if (found->second.underWay == 0) touchAt(found->second.retryAt, key);
  }
  return std::nullopt;
}

void Chores::pause(const std::string& key, Pace& pace) {
  constexpr int kLongestPauseExponent = 6;
  pace.retryAt = now_ + (kSecond << std::min(pace.failures++, kLongestPauseExponent));
  pace.last = 0;
  touchAt(pace.retryAt, key);
}

void Chores::send(const std::string& key, const ObjectRef& subject, std::vector<Action> actions) {
  Pace& pace = pace_[key];
  std::string text;
  for (const Action& action : actions) {
    std::visit(
        [&](const auto& write) {
          text += fmt::format("{} {} {}", action.index(), write.object.name, write.object.uid);
        },
        action);
    if (const auto* patch = std::get_if<Patch>(&action)) manifest::appendJson(text, patch->patch);
  }
  const size_t hash = std::hash<std::string>{}(text);
  if (actions.empty()) pace.failures = 0;
  if (std::exchange(pace.last, hash) == hash && !actions.empty()) return pause(key, pace);
  for (Action& action : actions) {
    ++pace.underWay;
    auto onOutcome = [this, key, subject, &pace](WriteOutcome outcome, std::string_view detail) {
      --pace.underWay;
      touch(key);
      if (outcome != WriteOutcome::Refused || pace.retryAt > now_) return;
      if (pace.failures == 0) outbox_.problem(subject, fmt::format("a write for its queue was refused: {}", detail));
      pause(key, pace);
    };
    std::visit([&](auto& write) { outbox_.send(std::move(write), std::move(onOutcome)); }, action);
  }
}

void Chores::forget(const std::string& key) {
  const auto found = pace_.find(key);
  if (found == pace_.end() || found->second.underWay > 0) return;
  timers_.erase({found->second.wakeAt, key});
  pace_.erase(found);
}

Time Chores::next() const {
  if (!touched_.empty()) return 0;
  return timers_.empty() ? kNever : timers_.begin()->first;
}

}  // namespace muster::control::admission
