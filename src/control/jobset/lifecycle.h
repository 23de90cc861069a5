#pragma once

#include <map>

#include "dialect/jobset/job_set.h"

// What a JobSet needs next, worked out from it and its Jobs alone.
namespace muster::control::jobset {

// Stopped is a Job that failed while it was suspended. Kubernetes tries a podFailurePolicy on the pods that the
// suspension stopped too, and their peers fail for want of them. That is no failure of the JobSet, so the Job is made
// again.
enum class ChildState { Unfinished, Complete, Failed, Stopped };

struct Child {
  std::string uid;
  std::string ownerUid;
  // This is absent where its label is.
  std::optional<int> attempt;
  ChildState state = ChildState::Unfinished;
  bool deleting = false;
  bool suspended = false;
  bool hasFrozenTemplate = false;
  bool ready = false;
  bool active = false;
  // The Job is suspended, and the pods that this stopped may yet fail it. If it were resumed now, that would look like
  // its own failure.
  bool stopping = false;
  Time failedAt = 0;
  std::string failureReason;
  std::string failureMessage;
  // These are kept while it is suspended.
  manifest::Value schedulingFields;
};

// The key is the Job's name.
using Children = std::map<std::string, Child, std::less<>>;

// This throws InputError.
Child decodeChild(const manifest::Value& job);

struct JobSetMoves {
  struct JobSlot {
    int role = 0;
    int index = 0;
  };
  struct JobSetEvent {
    bool warning = false;
    std::string reason;
    std::string message;
  };

  // This is the whole status, changed or not.
  manifest::Value status;
  // These are to be told once that status is stored.
  std::vector<JobSetEvent> events;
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
                      Time now);

}  // namespace muster::control::jobset
