#include "dialect/jobset/child_status.h"

#include <algorithm>

#include "dialect/core/fields.h"
#include "dialect/jobs/suspension.h"
#include "dialect/jobset/children.h"

namespace muster::dialect::jobset {

Child decodeChild(const manifest::Value& job) {
  const manifest::Value& metadata = job["metadata"];
  const manifest::Value& spec = job["spec"];
  const manifest::Value& status = job["status"];
  const int64_t parallelism = spec["parallelism"].integer(1);
  const int64_t width = std::min(parallelism, spec["completions"].integer(parallelism));
  Child child{.uid = std::string(metadata["uid"].text()),
              .ownerUid = decodeController(metadata).uid.str(),
              .attempt = parseInteger(metadata["labels"][kAttemptLabel].text()),
              .jobAttempt = parseInteger(metadata["labels"][kJobAttemptLabel].text()).value_or(0),
              .role = std::string(metadata["labels"][kReplicatedJobLabel].text()),
              .index = parseInteger(metadata["labels"][kJobIndexLabel].text()).value_or(-1),
              .deleting = !metadata["deletionTimestamp"].isNull(),
              .suspended = spec["suspend"].boolean(),
              .hasFrozenTemplate = hasFrozenTemplate(*findJobKind("batch", "Job"), job),
              .ready = status["ready"].integer() + status["succeeded"].integer() >= width,
              .active = status["active"].integer() > 0};
  if (child.suspended) child.schedulingFields = schedulingFields(job);
  if (isTrue(job, "Complete")) child.state = ChildState::Complete;
  if (isTrue(job, "Failed")) {
    const manifest::Value& failed = conditionOf(job, "Failed");
    child.state = ChildState::Failed;
    child.failedAt = decodeTime(failed["lastTransitionTime"], 0);
    child.failureReason = failed["reason"].text();
    child.failureMessage = failed["message"].text();
    if (child.suspended && child.failureReason != "DeadlineExceeded") child.state = ChildState::Stopped;
  }
  const bool hasPods = child.active || status["terminating"].integer() > 0;
  child.stopping = child.suspended && ((hasPods && !spec["podFailurePolicy"].isNull()) || isTrue(job, "FailureTarget"));
  return child;
}

}  // namespace muster::dialect::jobset
