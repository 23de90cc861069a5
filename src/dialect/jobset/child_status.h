#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/time.h"
#include "manifest/value.h"

// What a JobSet needs to know of one of its Jobs.
namespace muster::dialect::jobset {

// Stopped is a Job that failed while it was suspended. Kubernetes tries a podFailurePolicy on the pods that the
// suspension stopped too, and their peers fail for want of them. That is no failure of the JobSet, so the Job is made
// again.
enum class ChildState { Unfinished, Complete, Failed, Stopped };

struct Child {
  std::string uid;
  std::string ownerUid;
  // This is absent where its label is.
  std::optional<int> attempt;
  // The Job alone had been made again so often. Its place is from its labels.
  int jobAttempt = 0;
  std::string role;
  int index = -1;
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

}  // namespace muster::dialect::jobset
