#pragma once

#include <optional>

#include "fleet/node_maker.h"
#include "kube/client.h"

// Fake devices for dynamic resource allocation.
namespace muster::fleet {

// ResourceSlice or DeviceClass, in the newest version that the cluster serves.
std::optional<kube::Resource> findDraResource(kube::Client& client, std::string_view kind);
kube::Resource requireResourceSlices(kube::Client& client);

inline bool hasResourceSlices(const Spec& spec) { return spec.resourceSlices || spec.gb200; }
// What the drivers of one node would publish.
std::vector<manifest::Value> resourceSlicesOf(const Spec& spec, const NodeMaker& maker, int index);
// Makes those slices and their classes, and deletes the fleet's other slices.
void convergeResourceSlices(kube::Client& client, const Spec& spec, const NodeMaker& maker);

}  // namespace muster::fleet
