#pragma once

#include "engine/fit/filter.h"
#include "engine/fit/pod_rules.h"

namespace muster::engine {

// A shape is a pod's needs, compiled once for all the pods that have them.
struct Shape {
  Request request;
  std::shared_ptr<Filter> filter;
  Rules rules;
  model::SharedNeeds needs;
  // A serial is never reused.
  uint64_t serial = 0;
  // The size is roughly in GPUs, with 32 CPUs or 256 GiB to one.
  double size = 0;
  int uses = 0;

  // Returns the first claim that it shares with other pods, or an empty symbol.
  Symbol sharedClaim() const;
};

class Shapes {
 public:
  Shapes(Nodes& nodes, PodRules& rules) : nodes_(nodes), rules_(rules) {}

  Shape& acquire(const model::SharedNeeds& needs);
  void release(const Shape& shape);
  // Frees the shapes that went out of use a while ago. Recent ones tend to come back, and their indexes are dear.
  void sweep();

 private:
  std::shared_ptr<Filter> filterFor(const model::NodeFilter& spec);

  Nodes& nodes_;
  PodRules& rules_;
  TextMap<std::weak_ptr<Filter>> filters_;
  HashMap<const model::Needs*, std::unique_ptr<Shape>> shapes_;
  std::vector<const model::Needs*> idle_;
  uint64_t made_ = 0;
};

}  // namespace muster::engine
