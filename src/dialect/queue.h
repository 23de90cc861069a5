#pragma once

#include <string>

#include "dialect/group.h"
#include "model/queue.h"

namespace muster::dialect {

// Narrows the nodes that a pod may use, on top of its own filter.
struct NodeRestriction {
  model::Selector required;
  std::vector<model::PreferredNodeTerm> preferred;

  bool empty() const { return required.empty() && preferred.empty(); }
  bool operator==(const NodeRestriction& other) const;
  model::SharedNeeds applyTo(const model::Needs& needs) const;
};

struct QueueSpec {
  model::Queue queue;
  NodeRestriction nodes;
  // Why it cannot be used; empty if it can.
  std::string problem;
  // A setting that has no effect.
  std::string notice;

  bool operator==(const QueueSpec&) const = default;
};

// What a Queue's status is made from.
struct QueueFacts {
  // Null for a queue that cannot be used.
  const model::QueueState* state = nullptr;
  std::vector<std::string> children;
  std::string problem;
};

// As in model::Queue: "kai/team-a".
Symbol queueId(Dialect dialect, std::string_view name);
// One column of a queue's amounts, as a map of quantities.
manifest::Value encodeAmounts(const QueueFacts& facts, double (*column)(const model::QueueAmounts&));

}  // namespace muster::dialect
