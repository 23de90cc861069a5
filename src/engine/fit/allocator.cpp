#include "engine/fit/allocator.h"

#include <algorithm>

namespace muster::engine {

using model::kNone;

std::optional<std::vector<model::DevicePick>> Allocator::solve(std::span<const Want> wants, int64_t steps) {
  wants_ = wants;
  steps_ = steps;
  owners_.resize(devices_.size(), kNone);
  values_.resize(wants.size());
  trails_.resize(wants.size());
  for (size_t want = 0; want < wants.size(); ++want) {
    values_[want].assign(wants[want].claim->sameAttributes.size(), nullptr);
    trails_[want].clear();
  }
  if (!serve(0, 0, /*tied=*/false)) return std::nullopt;

  std::vector<model::DevicePick> picks = fixedPicks_;
  const bool mixed = !picks.empty();
  while (!fixedPicks_.empty()) unpick();
  for (int index = 0; index < std::ssize(slots_); ++index) {
    const ChosenOption& slot = slots_[index];
    for (const DeviceId device : candidatesOf(slot)) {
      if (owners_[device] != index) continue;
      owners_[device] = kNone;
      picks.push_back({device, slot.want, slot.request, slot.option});
    }
  }
  if (mixed) std::ranges::stable_sort(picks, {}, [](const auto& it) { return std::pair(it.claim, it.request); });
  slots_.clear();
  return picks;
}

const model::DeviceOption& Allocator::optionOf(const ChosenOption& slot) const {
  return wants_[slot.want].claim->requests[slot.request][slot.option];
}

const std::vector<DeviceId>& Allocator::candidatesOf(const ChosenOption& slot) const {
  return *(*wants_[slot.want].candidates)[slot.request][slot.option];
}

// Like claims can swap their choices, so one that is `tied` with the claim before it takes no earlier choice.
template <typename Attempt>
bool Allocator::choose(int want, bool tied, size_t choices, Attempt attempt) {
  std::vector<size_t>& trail = trails_[want];
  const size_t first = tied ? trails_[want - 1][trail.size()] : 0;
  for (size_t choice = first; choice < choices && (choice == first || --steps_ > 0); ++choice) {
    trail.push_back(choice);
    if (attempt(static_cast<int>(choice), tied && choice == first)) return true;
    trail.pop_back();
  }
  return false;
}

bool Allocator::serve(int want, int request, bool tied) {
  if (want == std::ssize(wants_)) return true;
  const auto& [claim, candidates] = wants_[want];
  if (request == std::ssize(claim->requests)) {
    const Want* next = want + 1 < std::ssize(wants_) ? &wants_[want + 1] : nullptr;
    return serve(want + 1, 0, next != nullptr && next->claim == claim && *next->candidates == *candidates);
  }
  const auto& options = (*candidates)[request];
  return choose(want, tied, options.size(), [&](int option, bool stillTied) {
    return options[option].has_value() && agree({want, request, option}, 0, stillTied);
  });
}

// Settles the values of the option's attributes, from the one at `match` on.
bool Allocator::agree(const ChosenOption& slot, size_t match, bool tied) {
  const std::vector<int>& matches = optionOf(slot).matches;
  if (match == matches.size()) return fill(slot, tied);
  const Symbol*& agreed = values_[slot.want][matches[match]];
  if (agreed != nullptr) return agree(slot, match + 1, tied);

  const Symbol& attribute = wants_[slot.want].claim->sameAttributes[matches[match]];
  std::vector<const Symbol*> offered;
  for (const DeviceId id : candidatesOf(slot)) {
    const Symbol* value = devices_[id].free() ? model::findLabel(devices_[id].spec->attributes, attribute) : nullptr;
    if (value != nullptr && std::ranges::none_of(offered, [&](const Symbol* known) { return *known == *value; }))
      offered.push_back(value);
  }
  const bool found = choose(slot.want, tied, offered.size(), [&](int choice, bool stillTied) {
    agreed = offered[choice];
    return agree(slot, match + 1, stillTied);
  });
  if (!found) agreed = nullptr;
  return found;
}

bool Allocator::fill(const ChosenOption& slot, bool tied) {
  const auto index = static_cast<int>(slots_.size());
  slots_.push_back(slot);
  int64_t missing = optionOf(slot).count == model::kAllDevices ? std::ssize(candidatesOf(slot)) : optionOf(slot).count;
  const auto entangled = [&](DeviceId id) { return devices_[id].spec->entangled(); };
  if (!optionOf(slot).differs.empty() || std::ranges::any_of(candidatesOf(slot), entangled)) {
    slots_.back().fixed = true;
    if (tryInTurn(index, 0, missing, tied)) return true;
    slots_.pop_back();
    return false;
  }
  for (++visit_; missing > 0 && augment(index); ++visit_) --missing;
  if (missing == 0 && serve(slot.want, slot.request + 1, tied)) return true;
  // Earlier slots may have been moved to other devices, but each still has its count.
  for (const DeviceId device : candidatesOf(slot)) {
    if (owners_[device] == index) owners_[device] = kNone;
  }
  slots_.pop_back();
  return false;
}

bool Allocator::suits(const ChosenOption& slot, DeviceId device) const {
  return devices_[device].free() && std::ranges::all_of(optionOf(slot).matches, [&](int match) {
           const Symbol* value =
               model::findLabel(devices_[device].spec->attributes, wants_[slot.want].claim->sameAttributes[match]);
           return value != nullptr && *value == *values_[slot.want][match];
         });
}

// Finds the slot one more device: an unused one, or one whose owner can have another.
bool Allocator::augment(int slot) {
  slots_[slot].visited = visit_;
  for (const bool displace : {false, true}) {
    for (const DeviceId device : candidatesOf(slots_[slot])) {
      const int owner = owners_[device];
      if (owner != kNone && (!displace || slots_[owner].fixed || slots_[owner].visited == visit_)) continue;
      if (!suits(slots_[slot], device) || (owner != kNone && !augment(owner))) continue;
      owners_[device] = slot;
      return true;
    }
  }
  return false;
}

// Gives the slot its missing devices from the candidate at `first` on, and then serves the rest.
bool Allocator::tryInTurn(int slot, size_t first, int64_t missing, bool tied) {
  const ChosenOption chosen = slots_[slot];
  if (missing == 0) return serve(chosen.want, chosen.request + 1, tied);
  const std::vector<DeviceId>& candidates = candidatesOf(chosen);
  std::vector<size_t>& trail = trails_[chosen.want];
  const size_t earliest = tied ? trails_[chosen.want - 1][trail.size()] : 0;
  for (size_t at = std::max(first, earliest); at + missing <= candidates.size(); ++at) {
    if (!pick(slot, candidates[at])) continue;
    trail.push_back(at);
    if (tryInTurn(slot, at + 1, missing - 1, tied && at == earliest)) return true;
    trail.pop_back();
    unpick();
    if (--steps_ <= 0) break;
  }
  return false;
}

bool Allocator::differsFromOthers(const ChosenOption& slot, DeviceId device) const {
  const model::DeviceClaim& claim = *wants_[slot.want].claim;
  return std::ranges::all_of(optionOf(slot).differs, [&](int index) {
    const auto valueOf = [&](DeviceId id) {
      return model::findLabel(devices_[id].spec->attributes, claim.distinctAttributes[index]);
    };
    const Symbol* value = valueOf(device);
    return value != nullptr && std::ranges::none_of(fixedPicks_, [&](const model::DevicePick& other) {
             return other.claim == slot.want &&
                    std::ranges::count(claim.requests[other.request][other.option].differs, index) > 0 &&
                    *valueOf(other.device) == *value;
           });
  });
}

std::optional<model::Portion> Allocator::portionLeft(const ChosenOption& slot, DeviceId device) const {
  const DeviceState& state = devices_[device];
  std::optional<model::Resources> amounts = model::portionFor(state.spec->capacities, optionOf(slot).amounts);
  if (!amounts) return std::nullopt;
  for (size_t index = 0; index < amounts->size(); ++index) {
    auto [name, used] = (*amounts)[index];
    for (const DeviceState::HeldPortion& held : state.portions)
      used += model::amountOf(held.portion.amounts, name.view());
    for (const model::DevicePick& other : fixedPicks_)
      used += other.device == device ? other.portion->amounts[index].value : 0;
    if (used > state.spec->capacities[index].total) return std::nullopt;
  }
  return model::Portion{.amounts = std::move(*amounts)};
}

bool Allocator::isFirstUse(DeviceId device) const {
  const DeviceState& state = devices_[device];
  return !state.spec->shareable ||
         (!state.inUse() && std::ranges::count(fixedPicks_, device, &model::DevicePick::device) == 0);
}

bool Allocator::pick(int slot, DeviceId device) {
  const ChosenOption& chosen = slots_[slot];
  const int owner = owners_[device];
  if ((owner != kNone && slots_[owner].fixed) || !suits(chosen, device) || !differsFromOthers(chosen, device))
    return false;
  const model::Device& spec = *devices_[device].spec;
  const std::span<const model::CounterUse> counters =
      isFirstUse(device) ? spec.counters : std::span<const model::CounterUse>();
  if (std::ranges::any_of(counters, [&](const auto& it) { return draws_[it.counter] + it.amount > it.limit; }))
    return false;
  std::optional<model::Portion> portion = spec.shareable ? portionLeft(chosen, device) : std::nullopt;
  if (spec.shareable && !portion) return false;
  ++visit_;
  if (owner != kNone && !augment(owner)) return false;
  if (!spec.shareable) owners_[device] = slot;
  for (const model::CounterUse& use : counters) draws_[use.counter] += use.amount;
  fixedPicks_.push_back({device, chosen.want, chosen.request, chosen.option, std::move(portion)});
  return true;
}

void Allocator::unpick() {
  const DeviceId device = fixedPicks_.back().device;
  fixedPicks_.pop_back();
  owners_[device] = kNone;
  if (!isFirstUse(device)) return;
  for (const model::CounterUse& use : devices_[device].spec->counters) draws_[use.counter] -= use.amount;
}

}  // namespace muster::engine
