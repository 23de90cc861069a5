#include "control/brakes.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "dialect/core/fields.h"

namespace muster::control {

using manifest::Value;

int64_t evictionLimitOf(const Options& options) {
  return options.maxEvicted.value_or(options.live ? kAutomaticEvictionLimit : kNoEvictionLimit);
}

int64_t Brakes::currentLimit() const {
  constexpr int64_t kLeastAutomaticLimit = 64;
  if (maxEvicted_ != kAutomaticEvictionLimit) return maxEvicted_;
  return std::max<int64_t>(kLeastAutomaticLimit, engine_.untimed().accelerators() / 4);
}

void Brakes::setPause(Pause pause) {
  if (pause == status_.pause) return;
  resuming_ |= std::exchange(status_.pause, pause) == Pause::All;
  changed_ = true;
}

bool Brakes::advance(Time now) {
  now_ = now;
  const bool changed = std::exchange(changed_, false) || nextTimer() <= now;
  if (std::exchange(resuming_, false)) {
    resumedAt_ = now;
    ++revision_;
  }
  for (; nextTimer() <= now; window_.pop_front()) status_.evicted -= window_.front().accelerators;
  return changed;
}

void Brakes::apply() {
  status_.limit = currentLimit();
  model::BrakeSettings brakes{.paused = status_.pause == Pause::All, .evictionsPaused = status_.pause != Pause::None};
  if (status_.limit != kNoEvictionLimit) brakes.evictionAllowance = status_.limit - status_.evicted;
  engine_->setBrakes(brakes);
  status_.tripped &= status_.evicted >= status_.limit;
}

void Brakes::count(const model::Decisions& decisions) {
  int64_t evicted = 0;
  for (const model::Eviction& eviction : decisions.evictions) evicted += eviction.accelerators;
  // Only a live cluster shows the window when there is no limit.
  if (evicted > 0 && (outbox_.live() || maxEvicted_ != kNoEvictionLimit)) {
    const Time at = (now_ + kSecond - 1) / kSecond * kSecond;
    if (window_.empty() || window_.back().at < at) window_.push_back({.at = at});
    window_.back().accelerators += evicted;
    status_.evicted += evicted;
    ++revision_;
  }
  if (status_.evicted == 0 || status_.evicted < status_.limit || std::exchange(status_.tripped, true)) return;
  ++status_.trips;
  static constexpr Kind kConfigMap{.version = "v1", .name = "ConfigMap", .plural = "configmaps"};
  outbox_.event({{&kConfigMap, "kube-system", std::string(kBrakesMap)}, true, "EvictionBrake", describeTrip()});
}

void Brakes::refund(int64_t accelerators) {
  while (accelerators > 0 && !window_.empty()) {
    const int64_t part = std::min(accelerators, window_.back().accelerators);
    accelerators -= part;
    status_.evicted -= part;
    window_.back().accelerators -= part;
    if (window_.back().accelerators == 0) window_.pop_back();
    changed_ = true;
    ++revision_;
  }
}

std::string Brakes::describeTrip() const {
  int64_t left = status_.evicted;
  Time until = now_;
  for (const Toll& toll : window_) {
    if (left < status_.limit) break;
    left -= toll.accelerators;
    until = toll.at + kEvictionWindow;
  }
  return fmt::format("evictions have taken {} within {}, and --max-evicted is {}: further ones wait until {}",
                     counted(status_.evicted, "accelerator"), formatDuration(kEvictionWindow), status_.limit,
                     formatTimestamp(until));
}

// These hold no figure that moves, since each new message is written to every pod.
model::Explanation Brakes::explain(bool planHeld) const {
  if (status_.pause == Pause::All) {
    return {.blocker = model::Blocker::Paused, .message = "muster is paused, and starts nothing until `muster resume`"};
  }
  if (!planHeld) return {};
  return {.blocker = model::Blocker::EvictionBrake,
          .message = status_.pause == Pause::Evictions
                         ? "it needs to evict other work, and evictions are paused until `muster resume`"
                         : fmt::format("it needs to evict other work, and waits for the eviction brake: evictions "
                                       "have reached --max-evicted within {}",
                                       formatDuration(kEvictionWindow))};
}

model::Explanation Brakes::explainGang(model::GangId id) const { return explain(engine_.untimed().heldByBrake(id)); }

BrakeStatus Brakes::status() const {
  BrakeStatus status = status_;
  status.plansHeld = engine_.untimed().plansHeld();
  return status;
}

void Brakes::saveTo(Value& state) const {
  if (resumedAt_ > 0) state.at("resumedAt") = formatMicroTimestamp(resumedAt_);
  for (const Toll& toll : window_) {
    state.at("evicted").push(Value::object({{"at", formatTimestamp(toll.at)}, {"accelerators", toll.accelerators}}));
  }
}

void Brakes::restore(const Value& state) {
  std::deque<Toll> window;
  int64_t evicted = 0;
  for (const Value& toll : state["evicted"].items()) {
    window.push_back(
        {dialect::decodeTime(toll["at"], 0), dialect::decodeCount(toll["accelerators"], "accelerators", 0)});
    evicted += window.back().accelerators;
  }
  if (!std::ranges::is_sorted(window, {}, &Toll::at)) refuse("the evictions are not in order of time");
  resumedAt_ = dialect::decodeTime(state["resumedAt"], 0);
  window_ = std::move(window);
  status_.evicted = evicted;
  // If so, that has been announced. If not, apply() finds out.
  status_.tripped = evicted > 0;
  changed_ = true;
}

}  // namespace muster::control
