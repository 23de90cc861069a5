#pragma once

#include "manifest/value.h"

// Kueue deletes a running pod that it cannot match to its Workload. These let either controller take the other's pods.
namespace muster::dialect::kueue {

// Gives a new pod of a group the name that Kueue would give its pod set. The pod is as the API server sent it, since
// the order of its fields counts. Any other object is left alone.
void addRoleHash(manifest::Value& object);

// The name of the pod, if this is the Workload of one that is in no group. Otherwise empty.
std::string_view lonePodOf(const manifest::Value& object);
// What Kueue compares, from the whole pod into its Workload.
void copyComparedFields(const manifest::Value& pod, manifest::Value& workload);

}  // namespace muster::dialect::kueue
