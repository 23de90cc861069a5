#include "dialect/owners/owner.h"

#include "dialect/core/fields.h"
#include "dialect/jobs/failure_policy.h"
#include "dialect/jobs/job.h"
#include "dialect/owners/shapes.h"

namespace muster::dialect {

Owner decodeOwner(const manifest::Value& object, std::string_view apiVersion, std::string_view kind, Time arrival,
                  std::string_view problem) {
  const manifest::Value& metadata = object["metadata"];
  Owner owner{.self = {apiVersion, kind, metadata["name"].text(), metadata["uid"].text()},
              .parent = decodeController(metadata),
              .labels = decodeLabels(metadata["labels"]),
              .annotations = decodeSchedulingAnnotations(metadata["annotations"]),
              .obstacle = std::string(problem),
              .created = decodeTime(metadata["creationTimestamp"], arrival),
              .deleting = !metadata["deletionTimestamp"].isNull(),
              .suspendedForEviction = isSuspendedForEviction(object)};
  if (!problem.empty()) return owner;
  decodeShapeOf(object, owner);
  owner.timeLimit = timeLimitOf(*owner.kind, object);
  owner.ended = certainEndOf(*owner.kind, object).has_value();
  owner.suspendable = owner.kind->suspendedToEvict && canBeSuspended(*owner.kind, object);
  owner.suspended = owner.suspendable && isSuspended(*owner.kind, object);
  if (owner.kind->grouping == Grouping::Job) {
    owner.podsAreSeparate = hasSeparatePods(object["spec"]);
    owner.failsWithItsPods = failsWithItsPods(object["spec"]);
  }
  return owner;
}

}  // namespace muster::dialect
