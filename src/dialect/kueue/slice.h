#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "dialect/jobs/job_kind.h"
#include "manifest/value.h"
#include "model/admission.h"

// An elastic job has a Workload for each size that it grows to, called a slice. A larger slice replaces the one before
// it once it is admitted. A slice shrinks in place.
namespace muster::dialect::kueue {

inline constexpr std::string_view kSliceReplaced = "WorkloadSliceReplaced";

bool isElastic(const JobKind& kind, const manifest::Value& job);
// Throws InputError if the job asks to be elastic and cannot, or needs to be and is not.
void checkElasticity(const JobKind& kind, const manifest::Value& job);

bool isSlice(const manifest::Value& workload);
// Pods know all the slices of their job by this name, which is the first one's. Any other Workload has its own name.
std::string_view chainOf(const manifest::Value& workload);
// This is the name of the slice that it is to replace, or is empty.
std::string_view predecessorOf(const manifest::Value& workload);
// It took over from a slice that was running, and has not been stopped since.
bool hasGrown(const manifest::Value& workload);

// This holds for a slice, and for the Workload of a StatefulSet. A count below the admission's gives quota back.
bool resizesInPlace(const manifest::Value& workload);
// So many pods of that pod set it holds quota for, or else asks for.
int sizeOf(const manifest::Value& workload, std::string_view podSet);
// The counts are in the order of its pod sets.
void setCounts(manifest::Value& workload, const std::vector<int>& counts);

// The slice that would replace this one. `attempt` tells it from earlier ones that were made for the same purpose.
manifest::Value nextSlice(const manifest::Value& current, const std::vector<int>& counts, int attempt);

// The engine knows a larger slice only by the pods that it adds. These two go from its whole grant to that part of it,
// and back.
model::Grant grantBeyond(model::Grant whole, const model::Grant& base);
model::Grant grantWith(model::Grant base, const model::Grant& added);

}  // namespace muster::dialect::kueue
