#pragma once

#include "manifest/value.h"
#include "model/resources.h"

namespace muster::dialect {

// What a pod takes from its node, as kube-scheduler counts it after the API server's defaults.
model::Resources decodeRequests(const manifest::Value& pod);
// The same, leaving out whatever cannot be read.
model::Resources salvageRequests(const manifest::Value& pod);

bool isSidecar(const manifest::Value& initContainer);

}  // namespace muster::dialect
