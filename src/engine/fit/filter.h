#pragma once

#include "engine/fit/pool.h"

namespace muster::engine {

// Returns null if there is none.
const model::Requirement* firstInRequirement(const model::Selector& selector);
bool matchesAny(const std::vector<model::NodeTerm>& terms, const model::Node& node);
bool matchesSelector(const model::NodeFilter& filter, const model::Node& node);
bool matchesAffinity(const model::NodeFilter& filter, const model::Node& node);
// Returns the first taint that keeps the pod off, or null.
const model::Taint* untoleratedTaint(const model::NodeFilter& filter, const model::Node& node);
// Returns the first thing that the pod could not reach from the node, or null.
const model::Reach* unreached(const model::NodeFilter& filter, const model::Node& node);
// Says whether the pod, as a DaemonSet's does, names its node and tolerates a cordon.
bool tiesToNode(const model::NodeFilter& filter);

// A filter is a pod's selector, node affinity, tolerations and reaches, with the nodes that they allow.
class Filter {
 public:
  Filter(Nodes& nodes, model::NodeFilter spec)
      : nodes_(nodes), spec_(std::move(spec)), tiedToNode_(tiesToNode(spec_)) {}

  const model::NodeFilter& spec() const { return spec_; }
  bool tiedToNode() const { return tiedToNode_; }
  bool allows(NodeId node) const;
  // The pool is valid until a node's description changes.
  Pool& pool();
  // Divides this filter's pool, or a part of it, by preference. Returns nothing if all nodes are equally preferred.
  std::span<const std::unique_ptr<Pool>> tiers(Pool& part);

 private:
  int preference(const model::Node& node) const;
  std::optional<std::vector<NodeId>> candidatesFromLabels();
  std::optional<std::vector<NodeId>> candidatesFrom(const std::vector<model::NodeTerm>& terms);

  Nodes& nodes_;
  model::NodeFilter spec_;
  bool tiedToNode_;
  std::unique_ptr<Pool> pool_;
  uint64_t position_ = 0;
};

}  // namespace muster::engine
