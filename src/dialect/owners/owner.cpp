#include "dialect/owners/owner.h"

#include "base/error.h"
#include "dialect/core/fields.h"
#include "dialect/core/job_annotations.h"
#include "dialect/core/requests.h"
#include "dialect/jobs/failure_policy.h"
#include "dialect/jobs/job.h"
#include "dialect/owners/shapes.h"

namespace muster::dialect {
namespace {

int64_t acceleratorsAskedFor(const JobKind& kind, const manifest::Value& job) try {
  int64_t total = 0;
  for (const JobPodSet& podSet : podSetsOf(kind, job)) {
    const int64_t each = model::acceleratorsIn(salvageRequests(*podSet.podTemplate));
    total += std::min<int64_t>(each, std::numeric_limits<int16_t>::max()) * podSet.count;
  }
  return total;
} catch (const InputError&) {
  // The figure is only shown, so it must not make a job invalid.
  return 0;
}

}  // namespace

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
  if (!recordsUser(*owner.kind))
    std::erase_if(owner.annotations, [](const model::Label& it) { return it.key.view() == kUserAnnotation; });
  if (!problem.empty()) return owner;
  decodeShapeOf(object, owner);
  owner.timeLimit = timeLimitOf(*owner.kind, object);
  if (const std::optional<JobEnd> end = certainEndOf(*owner.kind, object)) {
    owner.ended = true;
    const std::span<const manifest::Value> conditions = object["status"]["conditions"].items();
    if (!conditions.empty())
      owner.endedAt = parseTimestamp(conditions.back()["lastTransitionTime"].text()).value_or(kNever);
    if (!end->succeeded) owner.failure = end->reason.empty() ? "Failed" : end->reason;
  }
  owner.suspendable = owner.kind->suspendedToEvict && canBeSuspended(*owner.kind, object);
  owner.suspended = owner.suspendable && isSuspended(*owner.kind, object);
  // At other times it has pods to tell this.
  if (owner.ended || owner.suspended) owner.accelerators = acceleratorsAskedFor(*owner.kind, object);
  if (owner.kind->grouping == Grouping::Job) {
    owner.completions = object["spec"]["completions"].integer();
    owner.podsAreSeparate = hasSeparatePods(object["spec"]);
    owner.failsWithItsPods = failsWithItsPods(object["spec"]);
  }
  return owner;
}

}  // namespace muster::dialect
