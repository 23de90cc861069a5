#pragma once

#include <span>

namespace muster::engine {

struct Contender {
  double quota = 0;
  // This is capped by the queue's limit already.
  double demand = 0;
  double weight = 0;
  int priority = 0;
  // This is a fraction of the cluster.
  double pastUse = 0;
  // This is the result.
  double share = 0;
};

// Divides one resource among sibling queues, given oldest first: quotas, then the rest by priority and weight, in
// whole units. Past use lowers a weight, the more so the higher usageWeight is.
void divide(double amount, double unit, double usageWeight, std::span<Contender> contenders);

}  // namespace muster::engine
