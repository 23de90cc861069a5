#pragma once

#include <optional>

#include "fleet/node_maker.h"
#include "kube/client.h"

// Fake GPUs for dynamic resource allocation.
namespace muster::fleet {

// ResourceSlice or DeviceClass, in the newest version that the cluster serves.
std::optional<kube::Resource> findDraResource(kube::Client& client, std::string_view kind);
kube::Resource requireResourceSlices(kube::Client& client);

// One slice for each node that has GPUs, if the spec asks for slices, and none otherwise.
void convergeResourceSlices(kube::Client& client, const Spec& spec, const NodeMaker& maker);
std::string resourceSliceName(std::string_view node);
int64_t gpusOf(const manifest::Value& node);

}  // namespace muster::fleet
