#pragma once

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

struct Node {
  Symbol name;
  Labels labels;
  std::vector<Taint> taints;
  Resources allocatable;
  // Each keeps off the pods that do not tolerate the matching node.kubernetes.io taint.
  bool cordoned = false;
  bool ready = true;
  // Of one GPU; 0 if unknown.
  int64_t gpuMemoryMib = 0;
  // False for a fake node in a real cluster: it and its pods then count towards no queue.
  bool countsTowardsShares = true;

  bool operator==(const Node&) const = default;
};

}  // namespace muster::model
