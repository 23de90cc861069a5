#pragma once

#include <string>
#include <vector>

#include "base/time.h"
#include "dialect/kueue/pod_additions.h"
#include "manifest/value.h"

// From a Workload to its ProvisioningRequest, and from that request's conditions to the state of an admission check.
// Everything here throws InputError for a malformed object.
namespace muster::dialect::provisioning {

inline constexpr std::string_view kControllerName = "kueue.x-k8s.io/provisioning-request";
inline constexpr std::string_view kRequestVersion = "autoscaling.x-k8s.io/v1";
inline constexpr std::string_view kRequestKind = "ProvisioningRequest";
inline constexpr std::string_view kConfigKind = "ProvisioningRequestConfig";
// On the pods, with the request's name.
inline constexpr std::string_view kConsumeAnnotation = "autoscaling.x-k8s.io/consume-provisioning-request";

// A request's conditions.
inline constexpr std::string_view kAccepted = "Accepted";
inline constexpr std::string_view kProvisioned = "Provisioned";
inline constexpr std::string_view kFailed = "Failed";
inline constexpr std::string_view kBookingExpired = "BookingExpired";
inline constexpr std::string_view kCapacityRevoked = "CapacityRevoked";

// A ProvisioningRequestConfig.
struct Config {
  enum class Merge : uint8_t { Never, IdenticalTemplates, IdenticalRequirements };

  std::string className;
  manifest::Value parameters;
  // Empty for all.
  std::vector<std::string> managedResources;
  int retries = 3;
  Duration backoffBase = kMinute;
  Duration backoffMax = 30 * kMinute;
  // The key of a node selector, and the detail of the request that gives its value.
  std::vector<std::pair<std::string, std::string>> selectors;
  Merge merge = Merge::Never;
};

Config decodeConfig(const manifest::Value& object);

// One entry of a request's podSets.
struct PodGroup {
  std::string templateName;
  manifest::Value podTemplate;
  int64_t count = 0;
  // The Workload's pod sets that it stands for.
  std::vector<std::string> podSets;
};

// What one of a Workload's checks asks of the autoscaler, in its present attempt.
struct Order {
  std::string name;
  // Empty if no pod set uses a managed resource.
  std::vector<PodGroup> groups;
  manifest::Value spec;
};

// `check` is an entry of the Workload's status.admissionChecks. The Workload must hold quota.
Order orderFor(const manifest::Value& workload, const manifest::Value& check, const Config& config,
               const kueue::FlavorLookup& flavor);
manifest::Value requestObject(const Order& order, const manifest::Value& workload);
manifest::Value templateObject(const PodGroup& group, const manifest::Value& workload);
// The result is true if a request's spec has all that the order's has.
bool asksFor(const manifest::Value& spec, const manifest::Value& wanted);
// The ownerReferences of what this object controls.
manifest::Value ownedBy(const manifest::Value& owner);

// The request that made a check ready. Empty if it needed none.
std::string_view grantedRequest(const manifest::Value& check);
// The check after what the request now says. Without an order, it cannot become ready.
manifest::Value checkAfter(manifest::Value check, const manifest::Value& request, const Order* order,
                           const Config& config, bool admitted, Time now);
void setCheckState(manifest::Value& check, std::string_view state, std::string_view message, Time now);

}  // namespace muster::dialect::provisioning
