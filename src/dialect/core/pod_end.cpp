#include "dialect/core/pod_end.h"

namespace muster::dialect {

bool failedByItself(const Pod& pod) {
  if (pod.phase != PodPhase::Failed) return false;
  const int code = pod.end ? pod.end->exitCode.value_or(0) : 0;
  return !pod.terminating() || (code != 0 && code != 137 && code != 143);
}

bool wentDownWithNode(const Pod& pod, const model::Node* node) {
  if (pod.end && pod.end->rejected) return true;
  // No kubelet has told how it ended.
  if (!pod.end || (!pod.end->exitCode && pod.end->reason.empty())) return node == nullptr || !node->ready;
  if (pod.phase != PodPhase::Failed) return false;
  // After a power cut, the runtime knows nothing of how its containers ended. Terminated is a graceful shutdown.
  const std::string_view reason = pod.end->reason.view();
  if (reason == "Unknown" || reason == "Terminated") return true;
  // A pod that was deleted before it started has this reason too.
  return reason == "ContainerStatusUnknown" && !pod.terminating();
}

}  // namespace muster::dialect
