#pragma once

#include "dialect/core/pod.h"

namespace muster::sim {

// A dialect::Pod in less than half the room, since a run may keep millions. The fields are as they are there.
struct SlimPod {
  // Shares the rest with `like`, which may be null, if that is the same.
  SlimPod(dialect::Pod pod, const SlimPod* like);

  Symbol namespaceName;
  std::string name;
  std::shared_ptr<const model::Labels> labels;
  std::shared_ptr<const dialect::PodSpec> spec;
  Time created = 0;
  Time started = 0;
  Time goneBy = kNever;
  Symbol node;
  Symbol nominatedNode;
  dialect::PodPhase phase = dialect::PodPhase::Pending;
  bool boundByMuster = false;

  bool terminating() const { return goneBy != kNever; }
  bool finished() const { return phase == dialect::PodPhase::Succeeded || phase == dialect::PodPhase::Failed; }
  // For the other fields only.
  const dialect::Pod& rest() const { return *rest_; }
  dialect::Pod& editRest();
  dialect::Pod whole() const;

 private:
  std::shared_ptr<dialect::Pod> rest_;
};

}  // namespace muster::sim
