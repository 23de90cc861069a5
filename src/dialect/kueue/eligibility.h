#pragma once

#include "dialect/kueue/catalog.h"
#include "dialect/kueue/queued_job.h"

// These say whether a job waits in a queue at all.
namespace muster::dialect::kueue {

// What bears on that beside the job and the queues.
struct JobCircumstances {
  Time created = 0;
  bool hasWorkload = false;
  // The job's controller is a job that may be queued itself.
  bool parentIsQueued = false;
  // The job is older than this run of muster.
  bool foundAtStart = false;
  // The job has been given the default queue before, or may be given it now.
  bool defaulted = false;
  bool mayBeDefaulted = false;
  // Kueue's own controller decides which kinds are queued.
  bool besideKueue = false;
};

struct Eligibility {
  bool queued = false;
  // The job names no queue, and gets the default.
  bool defaulted = false;
  // This says why its queue label has no effect. It is empty if the job is queued, or if its owner is instead.
  std::string whyNot;
};

// This throws InputError.
Eligibility eligibilityOf(const QueuedJob& job, const JobCircumstances& circumstances, const Catalog& catalog);

}  // namespace muster::dialect::kueue
