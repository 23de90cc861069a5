#pragma once

#include <string_view>

namespace muster::test {

// These are alpha in Kubernetes 1.34. DeviceTaintRules also need the API resource.k8s.io/v1alpha3.
inline constexpr std::string_view kNewerDeviceGates =
    "DRAExtendedResource=true,DRADeviceTaints=true,DRAPartitionableDevices=true,DRAConsumableCapacity=true,"
    "DRADeviceBindingConditions=true,DRAResourceClaimDeviceStatus=true";

}  // namespace muster::test
