#pragma once

#include "dialect/kueue/workload_state.h"

// What a Workload and its job need next, worked out from the objects, the engine's decisions and the time alone. The
// objects are the only record, so a restart between any two writes carries on where the last left off.
namespace muster::control::admission {

namespace kueue = dialect::kueue;

using kueue::Custodian;
using kueue::LifecycleInput;
using kueue::UnwrittenGrant;
using kueue::WorkloadEvent;
using kueue::WorkloadFacts;
using kueue::WorkloadNotes;
using kueue::WorkloadState;

struct WorkloadMoves : kueue::WorkloadAssessment {
  enum class Verb { None, Create, Patch, PatchStatus, Delete };

  // There is one write to the Workload, which is to become `after`, or there are writes to the job, or there are none.
  Verb verb = Verb::None;
  manifest::Value after;
  std::vector<kueue::JobEdit> jobEdits;
  // Nothing waits for the write, so it may give way to admissions.
  bool canWait = false;

  // The job ended before it had a Workload.
  bool neverQueued = false;
  WorkloadNotes notes;
};

// What frees quota is written only after what stops the pods. Bad input is an obstacle and a problem, and throws
// nothing.
WorkloadMoves nextMoves(const LifecycleInput& input);

}  // namespace muster::control::admission
