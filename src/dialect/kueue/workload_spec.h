#pragma once
#include <functional>

#include "base/error.h"
#include "dialect/core/policies.h"
#include "dialect/core/priorities.h"
#include "dialect/kueue/catalog.h"
#include "dialect/kueue/queued_job.h"

// What a Workload's spec takes from its job and from the priority classes. These throw InputError.
namespace muster::dialect::kueue {

class MissingWorkloadPriorityClass : public InputError {
 public:
  using InputError::InputError;
};

bool hasPrebuiltWorkload(const QueuedJob& job);
// Sets priority and priorityClassRef.
void setPriority(manifest::Value& spec, const QueuedJob& job, const Catalog& catalog, const Priorities& priorities);
// Passes on a change to the Workload's WorkloadPriorityClass that came after that revision of the catalog, and returns
// the revision that is now dealt with. Only changes count, since an administrator may set a priority by hand.
uint64_t followPriorityClass(manifest::Value& workload, const Catalog& catalog, uint64_t revision);
// Brings the owners, the priority class and whatever else may still change in line with the job.
void followJob(manifest::Value& workload, const QueuedJob& job, std::string_view queue, const Catalog& catalog,
               const Priorities& priorities);

}  // namespace muster::dialect::kueue
