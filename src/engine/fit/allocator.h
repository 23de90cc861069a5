#pragma once

#include <span>

#include "model/pod.h"

namespace muster::engine {

using model::DeviceId;

struct DeviceState {
  // The spec is absent for an id that is not in use.
  std::optional<model::Device> spec;
  // This many placed pods and settled claims have the device.
  int holders = 0;
  // The device could serve these unsettled claims.
  std::vector<int> suitors;

  bool free() const { return spec && !spec->taken && holders == 0; }
};

// Lists the devices that qualify, free or not, for each request and option of a claim. A closed option has no list.
using Candidates = std::vector<std::vector<std::optional<std::vector<DeviceId>>>>;

// Gives free devices to several claims at once, trying options and attribute values in turn. Under each choice the
// rest is a bipartite matching.
class Allocator {
 public:
  struct Want {
    const model::DeviceClaim* claim;
    const Candidates* candidates;
  };

  explicit Allocator(const std::vector<DeviceState>& devices) : devices_(devices) {}

  // Gives up after that many wrong choices. Each pick's `claim` is an index into the wants.
  std::optional<std::vector<model::DevicePick>> solve(std::span<const Want> wants, int64_t steps);

 private:
  // This is one request, with its chosen option.
  struct ChosenOption {
    int want = 0;
    int request = 0;
    int option = 0;
    uint64_t visited = 0;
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

  const std::vector<DeviceState>& devices_;
  std::span<const Want> wants_;
  int64_t steps_ = 0;
  uint64_t visit_ = 0;
  std::vector<ChosenOption> slots_;
  // Each device is owned by the slot that has it, and by kNone between calls.
  std::vector<int> owners_;
  // Each want has the value of each attribute that must agree, and the choices made so far.
  std::vector<std::vector<const Symbol*>> values_;
  std::vector<std::vector<size_t>> trails_;
};

}  // namespace muster::engine
