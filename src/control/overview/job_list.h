#pragma once

#include "control/admission/admission.h"
#include "control/overview/job_summary.h"

namespace muster::control {

struct OwnerEntry;

struct JobFilter {
  // Each of these takes all jobs if it is empty.
  Symbol namespaceName;
  std::string name;
  Symbol user;
};

// The oldest comes first.
std::vector<JobSummary> listJobs(Controller& controller, Context& context, QueuedJobs& admission,
                                 const JobFilter& filter);
// This is the highest owner that muster watches, among this one and those above it.
const OwnerEntry& jobAbove(const Context& context, const OwnerEntry& entry);

}  // namespace muster::control
