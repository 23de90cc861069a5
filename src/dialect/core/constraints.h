#pragma once

#include "manifest/value.h"
#include "model/needs.h"

namespace muster::dialect {

// Fills in the node filter, host ports, affinity and spread. Terms may refer to the pod's own namespace and labels.
void decodeConstraints(const manifest::Value& podSpec, const Symbol& namespaceName, const model::Labels& labels,
                       model::Needs& needs);
std::vector<model::NodeTerm> decodeNodeSelector(const manifest::Value& selector);
model::TaintEffect decodeTaintEffect(const manifest::Value& effect);

}  // namespace muster::dialect
