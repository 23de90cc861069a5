#pragma once

#include <map>

#include "dialect/jobset/job_set.h"

// What a JobSet needs next, worked out from it and its Jobs alone.
namespace muster::control::jobset {

struct Child {
  // Stopped is a Job that failed while it was suspended. Kubernetes tries a podFailurePolicy on the pods that the
  // suspension stopped too, and their peers fail for want of them. That is no failure of the JobSet, so the Job is made
  // again.
  enum class State { Unfinished, Complete, Failed, Stopped };

  std::string uid;
  std::string ownerUid;
  // Absent where its label is.
  std::optional<int> attempt;
  State state = State::Unfinished;
  bool deleting = false;
  bool suspended = false;
  bool hasStartTime = false;
  bool ready = false;
  bool active = false;
  // It is suspended, and the pods that this stopped may yet fail it. Resumed now, that would look like its own failure.
  bool stopping = false;
  Time failedAt = 0;
  std::string failureReason;
  std::string failureMessage;
  // Kept while it is suspended.
  manifest::Value schedulingFields;
};

// By name.
using Children = std::map<std::string, Child, std::less<>>;

// Throws InputError.
Child decodeChild(const manifest::Value& job);

struct Moves {
  struct Slot {
    int role = 0;
    int index = 0;
  };
  struct Notice {
    bool warning = false;
    std::string reason;
    std::string message;
  };

  // The whole of it, changed or not.
  manifest::Value status;
  // To be told once that status is stored.
  std::vector<Notice> notices;
  int attempt = 0;
  std::vector<Slot> create;
  std::vector<Slot> resume;
  std::vector<std::string> suspend;
  std::vector<std::string> remove;
  // It has not finished, and is not about to.
  bool goesOn = false;
  // When the JobSet itself is to be deleted.
  Time expires = kNever;
};

// A restart or an end changes the status alone. Jobs are deleted only once that is stored, so that neither can be lost.
// Throws InputError.
Moves nextMoves(const manifest::Value& object, const dialect::jobset::JobSet& set, const Children& children, Time now);

}  // namespace muster::control::jobset
