#pragma once

#include "base/time.h"
#include "model/labels.h"
#include "model/resources.h"

namespace muster::model {

enum class TaintEffect { NoSchedule, PreferNoSchedule, NoExecute };

struct Taint {
  Symbol key;
  Symbol value;
  TaintEffect effect = TaintEffect::NoSchedule;

  bool operator==(const Taint&) const = default;
};

// This says why a node takes no pod, whatever that tolerates, except one that is tied to it as a DaemonSet's is.
enum class Withheld : uint8_t { No, Failing, LostAccelerators, Drained };

struct Node {
  Symbol name;
  Labels labels;
  std::vector<Taint> taints;
  Resources allocatable;
  // The engine has added these resources to it, from what the node's devices offer.
  std::vector<Symbol> fromDevices;
  // Each keeps off the pods that do not tolerate the matching node.kubernetes.io taint.
  bool cordoned = false;
  bool ready = true;
  // This is the memory of one GPU, or 0 if that is unknown.
  int64_t gpuMemoryMib = 0;
  // This is false for a fake node in a real cluster. It and its pods then count towards no queue.
  bool countsTowardsShares = true;
  // The node is not among those that serve is confined to, so it takes no pod and loses none.
  bool outside = false;
  Withheld withheld = Withheld::No;
  // The cordon is the drain's own, and lets in the work that ends by drainBy.
  bool backfills = false;
  Time withheldUntil = kNever;
  // The gangs on the node are requeued at this time.
  Time drainBy = kNever;

  bool operator==(const Node&) const = default;
};

}  // namespace muster::model
