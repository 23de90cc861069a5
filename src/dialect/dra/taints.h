#pragma once

#include <optional>
#include <span>

#include "dialect/dra/devices.h"

// Taints on devices, and what lets a request have such a device. The readers throw InputError.
namespace muster::dialect::dra {

// A DeviceTaintRule. It reaches the devices that have each of the names that it gives.
struct TaintRule {
  // This is empty for a rule that keeps no device from anyone.
  std::vector<DeviceTaint> taints;
  Symbol driver;
  Symbol pool;
  Symbol device;
  // Only Kubernetes 1.34 and earlier have these two.
  Symbol className;
  std::vector<std::string> selectors;
};

// The result is absent for a taint whose effect keeps no device from being allocated.
std::optional<DeviceTaint> decodeTaint(const manifest::Value& taint);
TaintRule decodeTaintRule(const manifest::Value& object);
// The result is null if the request's tolerations cover them all.
const DeviceTaint* untolerated(std::span<const DeviceTaint> taints, const manifest::Value& tolerations);

}  // namespace muster::dialect::dra
