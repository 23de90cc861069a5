#pragma once

#include <optional>
#include <vector>

#include "model/ids.h"
#include "model/node.h"

// Devices, and what pods ask of them. The amounts of counters and capacities are in thousandths.
namespace muster::model {

// A term with no requirement at all matches no node.
struct NodeTerm {
  Selector labels;
  // These come from matchFields, and are tested against the node's name.
  Selector name;
};

inline constexpr int kAllDevices = -1;

// An option is one way to satisfy a request for devices.
struct DeviceOption {
  // This is one of Device::kinds.
  Symbol kind;
  // kAllDevices asks for every one within the node's reach, and at least one.
  int count = 1;
  // These are indices into the claim's sameAttributes.
  std::vector<int> matches;
  // If present, the option is open only on these nodes.
  std::optional<std::vector<NodeTerm>> nodes;
  // These are indices into the claim's distinctAttributes.
  std::vector<int> differs;
  // It asks this much of each device's capacities.
  Resources amounts;
  // The option is closed on a node that reaches a device of this kind.
  Symbol barredBy;
};

// A claim's devices are chosen together.
struct DeviceClaim {
  // Messages name this field, such as "spec.resourceClaims[gpu]".
  Symbol of;
  // Pods that give the same name share the devices, and must all reach them. The name is empty for the pod's own.
  Symbol sharedAs;
  // Each takes the first of its options that can be had.
  std::vector<std::vector<DeviceOption>> requests;
  // For each, all the devices under the options that list it must have the attribute: with one value, or all different.
  std::vector<Symbol> sameAttributes;
  std::vector<Symbol> distinctAttributes;
  // If set, the claim holds only on the nodes that have this resource through their devices.
  Symbol serves;
};

// The devices that are in use draw no more than the limit from a counter between them, as the parts of one GPU do.
struct CounterUse {
  // Both names are unique in the cluster. A set is the counters of one piece of hardware.
  Symbol set;
  Symbol counter;
  int64_t amount = 0;
  int64_t limit = 0;
};

// A device has this much of something, and gives it out in these portions.
struct Capacity {
  Symbol name;
  // A request may also use this name.
  Symbol alias;
  int64_t total = 0;
  // A request that does not name the capacity takes this much.
  int64_t byDefault = 0;
  // If there are any, a request is rounded up to one of these, which ascend.
  std::vector<int64_t> sizes;
  // Otherwise it is rounded up to `least`, and from there to a multiple of the step.
  int64_t least = 0;
  int64_t step = 1;
  int64_t most = 0;
};

// One claim has this part of a shareable device.
struct Portion {
  // This tells it from the device's other portions, and is never 0.
  uint64_t id = 0;
  Resources amounts;

  bool operator==(const Portion&) const = default;
};

// A device is a thing that claims take: an accelerator, a network card, or a volume that nobody owns yet.
struct Device {
  // If the node is empty, the terms say which nodes reach the device. With neither, all do.
  Symbol node;
  std::optional<std::vector<NodeTerm>> reach;
  // If set, its node has one more of this resource. A pod may request as many as its own claims are sure to take,
  // which lets searches skip full nodes and charges its queue.
  Symbol countsAs;
  // A queue may be charged one of this resource for it. It is the same as the last, or that is empty.
  Symbol chargedAs;
  // Its node also has one more of each of these, unless it offers that resource by itself.
  std::vector<Symbol> offers;
  // The device is in these sets.
  std::vector<Symbol> kinds;
  Labels attributes;
  // Smaller ones go first.
  int64_t size = 0;
  // Something other than a placed pod has it.
  bool taken = false;
  // The device's set is still being listed, so nobody can be given all of it.
  bool provisional = false;

  std::vector<CounterUse> counters;
  // Several claims may have it, while its capacities last.
  bool shareable = false;
  std::vector<Capacity> capacities;
  // Something other than a placed pod has these.
  std::vector<Portion> takenPortions;

  // Whether it is free depends on more than who has it.
  bool entangled() const { return shareable || !counters.empty(); }
};

// A pick is a device that a pod has, with the indices of what it satisfies.
struct DevicePick {
  DeviceId device{};
  int claim = 0;
  int request = 0;
  int option = 0;
  // This is absent for a device that is taken whole.
  std::optional<Portion> portion;

  bool operator==(const DevicePick&) const = default;
};

// Returns what a request takes of the capacity, or nothing if no portion is large enough.
std::optional<int64_t> roundedRequest(const Capacity& capacity, int64_t asked);
// Returns what the request takes of each of the capacities, in their order, or nothing if they cannot serve it.
std::optional<Resources> portionFor(const std::vector<Capacity>& capacities, const Resources& asked);

}  // namespace muster::model
