#include "control/brakes.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "dialect/core/fields.h"

namespace muster::control {

using manifest::Value;

int64_t evictionLimitOf(const Options& options) { return options.maxEvicted.value_or(kAutomaticEvictionLimit); }

int64_t Brakes::currentLimit() const {
  constexpr int64_t kLeastAutomaticLimit = 64;
  if (maxEvicted_ != kAutomaticEvictionLimit) return maxEvicted_;
  return std::max<int64_t>(kLeastAutomaticLimit, engine_.untimed().accelerators() / 4);
}

BrakeAllowance Brakes::allowanceFor(bool forGuarantee) const {
  return forGuarantee && maxEvicted_ == kAutomaticEvictionLimit ? BrakeAllowance::Guarantees : BrakeAllowance::General;
}

AllowanceUse& Brakes::useOf(BrakeAllowance allowance) {
  return allowance == BrakeAllowance::General ? status_.general : status_.guarantees;
}

void Brakes::setPause(Pause pause) {
  if (pause == status_.pause) return;
  resuming_ |= status_.pause == Pause::All;
  status_.pause = pause;
  changed_ = true;
}

bool Brakes::advance(Time now) {
  now_ = now;
  const bool changed = changed_ || nextTimer() <= now;
  changed_ = false;
  if (resuming_) {
    resuming_ = false;
    resumedAt_ = now;
    ++revision_;
  }
  for (; nextTimer() <= now; window_.pop_front())
    useOf(window_.front().allowance).evicted -= window_.front().accelerators;
  return changed;
}

void Brakes::apply() {
  status_.limit = currentLimit();
  model::BrakeSettings brakes{.paused = status_.pause == Pause::All, .evictionsPaused = status_.pause != Pause::None};
  if (status_.limit != kNoEvictionLimit) brakes.evictionAllowance = status_.limit - status_.general.evicted;
  if (maxEvicted_ == kAutomaticEvictionLimit) brakes.guaranteeAllowance = status_.limit - status_.guarantees.evicted;
  engine_->setBrakes(brakes);
  for (AllowanceUse* use : {&status_.general, &status_.guarantees}) use->tripped &= use->evicted >= status_.limit;
}

void Brakes::count(const model::Decisions& decisions) {
  for (const BrakeAllowance allowance : {BrakeAllowance::General, BrakeAllowance::Guarantees}) {
    for (const model::Eviction& eviction : decisions.evictions) {
      if (allowanceFor(eviction.forGuarantee) == allowance) charge(allowance, eviction.accelerators);
    }
    AllowanceUse& use = useOf(allowance);
    if (use.tripped || use.evicted == 0 || use.evicted < status_.limit) continue;
    use.tripped = true;
    ++use.trips;
    static constexpr Kind kConfigMap{.version = "v1", .name = "ConfigMap", .plural = "configmaps"};
    outbox_.event({.object = {&kConfigMap, "kube-system", std::string(kBrakesMap)},
                   .warning = true,
                   .reason = "EvictionBrake",
                   .message = describeTrip(allowance)});
  }
}

void Brakes::charge(BrakeAllowance allowance, int64_t accelerators) {
  if (accelerators == 0) return;
  const Time at = std::max((now_ + kSecond - 1) / kSecond * kSecond, window_.empty() ? 0 : window_.back().at);
  if (window_.empty() || window_.back().at < at || window_.back().allowance != allowance) {
    window_.push_back({.at = at, .allowance = allowance});
  }
  window_.back().accelerators += accelerators;
  useOf(allowance).evicted += accelerators;
  ++revision_;
}

void Brakes::refund(const model::Eviction& eviction) {
  const BrakeAllowance allowance = allowanceFor(eviction.forGuarantee);
  int64_t owed = eviction.accelerators;
  for (auto toll = window_.rbegin(); owed > 0 && toll != window_.rend(); ++toll) {
    if (toll->allowance != allowance) continue;
    const int64_t part = std::min(owed, toll->accelerators);
    owed -= part;
    toll->accelerators -= part;
    useOf(allowance).evicted -= part;
    changed_ = true;
    ++revision_;
  }
  std::erase_if(window_, [](const Toll& toll) { return toll.accelerators == 0; });
}

std::string Brakes::describeTrip(BrakeAllowance allowance) const {
  const bool general = allowance == BrakeAllowance::General;
  const int64_t evicted = (general ? status_.general : status_.guarantees).evicted;
  int64_t left = evicted;
  Time until = now_;
  for (const Toll& toll : window_) {
    if (left < status_.limit) break;
    if (toll.allowance != allowance) continue;
    left -= toll.accelerators;
    until = toll.at + kEvictionWindow;
  }
  const bool sparesGuarantees = general && maxEvicted_ == kAutomaticEvictionLimit;
  return fmt::format("evictions {}have taken {} within {}, and --max-evicted is {}: further ones wait until {}{}",
                     general ? "" : "for stated guarantees ", counted(evicted, "accelerator"),
                     formatDuration(kEvictionWindow), status_.limit, formatTimestamp(until),
                     sparesGuarantees ? ", except for stated guarantees, which have their own allowance" : "");
}

// The messages hold no figure that moves, since each new one is written to every pod.
model::Explanation Brakes::explainGang(model::GangId id) const {
  using enum model::Blocker;
  if (status_.pause == Pause::All) {
    return {.blocker = Paused, .message = "muster is paused, and starts nothing until `muster resume`"};
  }
  if (!engine_.untimed().heldByBrake(id)) return {};
  if (status_.pause == Pause::Evictions) {
    return {.blocker = EvictionBrake,
            .message = "it needs to evict other work, and evictions are paused until `muster resume`"};
  }
  std::string_view which = "evictions";
  if (status_.guarantees.tripped) {
    which = status_.general.tripped ? "both evictions for stated guarantees and other evictions"
                                    : "evictions for stated guarantees";
  }
  return {.blocker = EvictionBrake,
          .message = fmt::format("it needs to evict other work, and waits for the eviction brake: {} have reached "
                                 "--max-evicted within {}",
                                 which, formatDuration(kEvictionWindow))};
}

BrakeStatus Brakes::status() const {
  BrakeStatus status = status_;
  status.plansHeld = engine_.untimed().plansHeld();
  return status;
}

void Brakes::saveTo(Value& state) const {
  if (resumedAt_ > 0) state.at("resumedAt") = formatMicroTimestamp(resumedAt_);
  for (const Toll& toll : window_) {
    Value& stored = state.at("evicted").push(
        Value::object({{"at", formatTimestamp(toll.at)}, {"accelerators", toll.accelerators}}));
    if (toll.allowance == BrakeAllowance::Guarantees) stored.add("forGuarantee", true);
  }
}

void Brakes::restore(const Value& state) {
  std::deque<Toll> window;
  for (const Value& toll : state["evicted"].items()) {
    window.push_back({.at = dialect::decodeTime(toll["at"], 0),
                      .accelerators = dialect::decodeCount(toll["accelerators"], "accelerators", 0),
                      .allowance = allowanceFor(toll["forGuarantee"].boolean())});
  }
  if (!std::ranges::is_sorted(window, {}, &Toll::at)) refuse("the evictions are not in order of time");
  resumedAt_ = dialect::decodeTime(state["resumedAt"], 0);
  window_ = std::move(window);
  status_.general.evicted = status_.guarantees.evicted = 0;
  for (const Toll& toll : window_) useOf(toll.allowance).evicted += toll.accelerators;
  // An allowance that is used up has been announced already. apply() clears this for one that is not.
  for (AllowanceUse* use : {&status_.general, &status_.guarantees}) use->tripped = use->evicted > 0;
  changed_ = true;
}

}  // namespace muster::control
