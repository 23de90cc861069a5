// A kubelet declares the newer features that it has, and refuses a pod that needs another.
#pragma once

#include "manifest/value.h"
#include "model/needs.h"
#include "model/node.h"

namespace muster::dialect {

// Each gives its side of the match, as a label of the node and a reach of the pod. A node that declares nothing is
// taken to have everything, since its cluster may not use declarations at all.
void addLackedFeatures(const manifest::Value& nodeStatus, model::Node& node);
void addNeededFeatures(const manifest::Value& podSpec, model::Needs& needs);

}  // namespace muster::dialect
