#pragma once

#include "dialect/dra/inventory.h"
#include "dialect/kueue/config.h"

// What a pod's devices cost a ClusterQueue. These throw InputError, which says why the pod can have no quota.
namespace muster::dialect::kueue {

// A claim that is `shared` is one that the pod names, and not one that is made for it from a template.
model::Resources chargeOfClaim(const dra::ClaimSpec& spec, bool shared, const Config& config,
                               dra::Inventory& inventory);
// An extended resource that a mapped class stands for is charged under the mapping's name, as a claim would be.
void mapExtendedResources(model::Resources& charge, const Config& config, const dra::Inventory& inventory);

}  // namespace muster::dialect::kueue
