#pragma once

#include <span>

#include "base/hash_map.h"
#include "model/pod.h"

namespace muster::engine {

using model::DeviceId;

struct DeviceState {
  struct HeldPortion {
    model::Portion portion;
    // Each pod of a claim holds its portion, which counts once.
    int holders = 0;
  };

  // The spec is absent for an id that is not in use.
  std::optional<model::Device> spec;
  // This many placed pods and settled claims have the whole device.
  int holders = 0;
  std::vector<HeldPortion> portions;
  // The device could serve these unsettled claims.
  std::vector<int> suitors;

  bool free() const { return spec && !spec->taken && holders == 0 && (portions.empty() || spec->shareable); }
  // A device that is in use draws on its counters.
  bool inUse() const { return spec && (spec->taken || holders > 0 || !portions.empty()); }
};

// The devices in use draw this much on each counter.
using CounterDraws = HashMap<Symbol, int64_t>;

// Lists the devices that qualify, free or not, for each request and option of a claim. A closed option has no list.
using Candidates = std::vector<std::vector<std::optional<std::vector<DeviceId>>>>;

// Gives free devices to several claims at once, trying options and attribute values in turn. Under each choice the
// rest is a bipartite matching, except that entangled devices and those that must differ are tried in turn too.
class Allocator {
 public:
  struct Want {
    const model::DeviceClaim* claim;
    const Candidates* candidates;
  };

  Allocator(const std::vector<DeviceState>& devices, CounterDraws& draws) : devices_(devices), draws_(draws) {}

  // Gives up after that many wrong choices. Each pick's `claim` is an index into the wants, and its portion has no
  // id yet.
  std::optional<std::vector<model::DevicePick>> solve(std::span<const Want> wants, int64_t steps);

 private:
  // This is one request, with its chosen option.
  struct ChosenOption {
    int want = 0;
    int request = 0;
    int option = 0;
    uint64_t visited = 0;
    // Its devices are tried in turn, so the matching cannot move them.
    bool fixed = false;
  };

  const model::DeviceOption& optionOf(const ChosenOption& slot) const;
  const std::vector<DeviceId>& candidatesOf(const ChosenOption& slot) const;
  template <typename Attempt>
  bool choose(int want, bool tied, size_t choices, Attempt attempt);
  bool serve(int want, int request, bool tied);
  bool agree(const ChosenOption& slot, size_t match, bool tied);
  bool fill(const ChosenOption& slot, bool tied);
  bool suits(const ChosenOption& slot, DeviceId device) const;
  bool augment(int slot);
  bool tryInTurn(int slot, size_t first, int64_t missing, bool tied);
  bool differsFromOthers(const ChosenOption& slot, DeviceId device) const;
  std::optional<model::Portion> portionLeft(const ChosenOption& slot, DeviceId device) const;
  bool isFirstUse(DeviceId device) const;
  bool pick(int slot, DeviceId device);
  void unpick();

  const std::vector<DeviceState>& devices_;
  // A search draws on these too, and leaves them as they were.
  CounterDraws& draws_;
  std::span<const Want> wants_;
  int64_t steps_ = 0;
  uint64_t visit_ = 0;
  std::vector<ChosenOption> slots_;
  // Each device is owned by the slot that has it, and by kNone between calls.
  std::vector<int> owners_;
  // The fixed slots have these, in order.
  std::vector<model::DevicePick> fixedPicks_;
  // Each want has the value of each attribute that must agree, and the choices made so far.
  std::vector<std::vector<const Symbol*>> values_;
  std::vector<std::vector<size_t>> trails_;
};

}  // namespace muster::engine
