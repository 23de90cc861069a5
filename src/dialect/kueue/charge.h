#pragma once

#include <map>
#include <string>

#include "dialect/kueue/config.h"
#include "model/resources.h"

// What a pod costs its queue.
namespace muster::dialect::kueue {

// The requests, less the excluded resources and after the transformations.
model::Resources chargeFor(const model::Resources& requests, const Config& config);

}  // namespace muster::dialect::kueue
