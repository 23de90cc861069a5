#pragma once

#include "dialect/jobset/status.h"

// What a JobSet needs next, worked out from it, its Jobs and their pods alone.
namespace muster::control::jobset {

using dialect::jobset::Children;
using dialect::jobset::RankStates;

struct JobSetMoves {
  struct JobSlot {
    int role = 0;
    int index = 0;
  };

  // This is the whole status, changed or not.
  manifest::Value status;
  // These are to be told once that status is stored.
  std::vector<dialect::jobset::StatusEvent> events;
  int attempt = 0;
  std::vector<JobSlot> create;
  std::vector<JobSlot> resume;
  std::vector<std::string> suspend;
  std::vector<std::string> remove;
  // The JobSet has not finished, and is not about to.
  bool goesOn = false;
  // The JobSet itself is to be deleted then.
  Time expires = kNever;
};

// A restart or an end changes the status alone. Jobs are deleted only once that is stored, so that neither can be lost.
// This throws InputError.
JobSetMoves nextMoves(const manifest::Value& object, const dialect::jobset::JobSet& set, const Children& children,
                      const RankStates& ranks, Time now);

}  // namespace muster::control::jobset
