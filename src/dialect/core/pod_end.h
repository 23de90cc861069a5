#pragma once

#include "dialect/core/pod.h"
#include "model/node.h"

// These read what kubelets say of how a pod ended.
namespace muster::dialect {

// A pod that was told to stop fails too, of the signal, and that does not count.
bool failedByItself(const Pod& pod);
// This holds if the node went down under the pod, or refused it. News of that comes late, often after the pod's peers
// have failed for want of it. The node is null if it is gone.
bool wentDownWithNode(const Pod& pod, const model::Node* node);

}  // namespace muster::dialect
