#pragma once

#include <map>
#include <string>

#include "control/admission/workload_index.h"
#include "control/reconciler.h"

namespace muster::control::admission {

// Judges a waiting Workload by its namespace's ResourceQuotas, beyond which the API server would refuse its pods.
class NamespaceLimits {
 public:
  NamespaceLimits(Context& context, WorkloadIndex& index) : context_(context), index_(index) {}

  QuotaShortage shortageOf(const TrackedWorkload& tracked, int priority);
  // Touches the Workloads for which that has changed. Call it before each round of looks.
  void update();

 private:
  int lowestAdmittedPriority(const Symbol& namespaceName);

  Context& context_;
  WorkloadIndex& index_;
  // This lasts for one round.
  std::map<Symbol, int> lowest_;
};

}  // namespace muster::control::admission
