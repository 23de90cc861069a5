#pragma once

#include <string_view>

#include "base/symbol.h"

// What muster knows of particular drivers and classes of devices, by their names.
namespace muster::dialect::dra {

// Nodes that share NVLink have the same value of this label.
inline constexpr std::string_view kCliqueLabel = "nvidia.com/gpu.clique";

// The resource under which nodes and queues count a driver's devices.
Symbol resourceOf(const Symbol& driver);
// This is the name that the same GPUs have under their maker's device plugin. It is empty for any other driver.
std::string_view pluginResourceOf(std::string_view driver);
// The name is a driver's or a class's, such as tpu.google.com.
bool namesAccelerator(std::string_view name);
// The class gives a pod a channel of one of NVIDIA's ComputeDomains.
bool isChannelClass(std::string_view className);

// Under these names a queue that shares fairly counts a class's devices, and one of their capacities.
Symbol countResourceOf(const Symbol& className);
Symbol capacityResourceOf(const Symbol& className, const Symbol& capacity);
// The result is empty unless the resource has one of those names.
std::string_view classCountedBy(std::string_view resource);

}  // namespace muster::dialect::dra
