#pragma once

#include "dialect/core/pod.h"
#include "dialect/dra/devices.h"

// Resource claims, and what a scheduler writes to them. The readers throw InputError.
namespace muster::dialect::dra {

inline constexpr size_t kMostConsumers = 256;
inline constexpr std::string_view kFinalizer = "resource.kubernetes.io/delete-protection";

struct Option {
  // As an allocation names it: "gpu", or "gpu/large" among alternatives.
  std::string name;
  Symbol className;
  std::vector<std::string> selectors;
  // Or model::kAllDevices.
  int count = 1;
  // Indices into the spec's matchAttributes.
  std::vector<int> matches;
  // Indices into its distinctAttributes.
  std::vector<int> differs;
  // Of each device's capacities, in thousandths.
  model::Resources amounts;
  manifest::Value tolerations;
  bool adminAccess = false;
};

struct ClaimSpec {
  // Each with its alternatives, best first.
  std::vector<std::vector<Option>> requests;
  std::vector<Symbol> matchAttributes;
  std::vector<Symbol> distinctAttributes;
  manifest::Value config;
  // What muster cannot honour in it, naming the field.
  std::string problem;
};

struct Consumer {
  // Empty unless it is a pod.
  std::string pod;
  std::string uid;

  static Consumer of(const Pod& pod) { return {pod.name, pod.uid}; }
  // A simulation's objects may have no uids.
  bool is(const Consumer& other) const {
    return pod == other.pod && (uid == other.uid || uid.empty() || other.uid.empty());
  }
};

struct AllocatedDevice {
  // As deviceKey gives it.
  Symbol key;
  // As Option::name.
  std::string request;
  // Absent if the claim has the whole device.
  std::optional<model::Portion> portion;
  // As in Device.
  manifest::Value bindingConditions;
  manifest::Value failureConditions;

  bool operator==(const AllocatedDevice&) const = default;
};

struct Allocation {
  // Those taken for admin access are left out: others may have them too.
  std::vector<AllocatedDevice> devices;
  // Absent for every node.
  std::optional<std::vector<model::NodeTerm>> nodes;
};

struct Claim {
  std::string uid;
  std::string resourceVersion;
  OwnerReference owner;
  bool deleting = false;
  // It has the scheduler's finalizer, so Kubernetes frees its devices when its last pod ends.
  bool protectedByFinalizer = false;
  std::shared_ptr<const ClaimSpec> spec;
  std::optional<Allocation> allocation;
  std::vector<Consumer> reservedFor;
  // A binding condition of an allocated device that is not yet true, and a failure condition that is. Either may be
  // empty.
  std::string awaitedCondition;
  std::string failedCondition;
};

Symbol deviceKey(std::string_view driver, std::string_view pool, std::string_view device);
ClaimSpec decodeClaimSpec(const manifest::Value& spec);
// Empty unless it asks for more devices than a claim can hold.
std::string whyTooLarge(const ClaimSpec& spec);
// Null if no request has an option of that name.
const Option* findOption(const ClaimSpec& spec, std::string_view name);
Claim decodeClaim(const manifest::Value& object);
Allocation decodeAllocation(const manifest::Value& allocation);

// One device for one option of the claim.
struct Grant {
  const Option* option;
  const DeviceClass* deviceClass;
  const Slice* slice;
  const Device* device;
  const std::optional<model::Portion>* portion;
};

// The grants of one request are together. They are for a pod on that node, and the text tells this claim from others.
manifest::Value encodeAllocation(const ClaimSpec& spec, std::span<const Grant> grants, const Symbol& node,
                                 std::string_view identity, Time now);

// Strategic merge patches. The last two are for the status; the allocation may be null.
manifest::Value finalizerPatch(const Claim& claim);
manifest::Value reservationPatch(const Claim& claim, const manifest::Value& allocation, std::span<const Consumer> pods);
manifest::Value deallocationPatch(const Claim& claim);

}  // namespace muster::dialect::dra
