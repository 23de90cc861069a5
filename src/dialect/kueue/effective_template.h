#pragma once

#include <map>
#include <string>

#include "dialect/kueue/config.h"
#include "model/resources.h"

// A pod template as the API server would complete it, and what such a pod costs its queue.
namespace muster::dialect::kueue {

// Objects by name.
using ObjectsByName = std::map<std::string, manifest::Value, std::less<>>;

// With its namespace's LimitRanges and its RuntimeClass applied. Throws InputError if the server would refuse the pod.
manifest::Value effectiveTemplate(manifest::Value podTemplate, const ObjectsByName& limitRanges,
                                  const ObjectsByName& runtimeClasses);

// The requests, less the excluded resources and after the transformations.
model::Resources chargeFor(const model::Resources& requests, const Config& config);

}  // namespace muster::dialect::kueue
