#pragma once

#include <algorithm>

#include "base/time.h"
#include "model/labels.h"
#include "model/resources.h"

namespace muster::model {

enum class TaintEffect { NoSchedule, PreferNoSchedule, NoExecute };

inline constexpr std::string_view kHostnameLabel = "kubernetes.io/hostname";
inline constexpr std::string_view kNotReadyTaint = "node.kubernetes.io/not-ready";
inline constexpr std::string_view kUnreachableTaint = "node.kubernetes.io/unreachable";

struct Taint {
  Symbol key;
  Symbol value;
  TaintEffect effect = TaintEffect::NoSchedule;
  // A NoExecute taint was added then. This is 0 if that is unknown.
  Time added = 0;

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
  // The node reports so many of its accelerators as unhealthy.
  int brokenDevices = 0;
  // The node has had this many faults of late. Gangs prefer nodes with fewer.
  int faults = 0;
  // Its object records faults at these times.
  std::vector<Time> faultedAt;
  // The node has not been ready since then. This is 0 if it is ready, or does not say.
  Time silentSince = 0;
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

  // The node controller has yet to agree that the node answers.
  bool isMarkedUnreachable() const {
    return std::ranges::any_of(taints, [](const Taint& it) { return it.key.view() == kUnreachableTaint; });
  }
  bool operator==(const Node&) const = default;
};

}  // namespace muster::model
