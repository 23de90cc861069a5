#include "dialect/history/stop.h"

#include <fmt/core.h>

#include "dialect/core/fields.h"
#include "dialect/jobs/job.h"
#include "dialect/owners/owner.h"

namespace muster::dialect {

using manifest::Value;

Stop stopOf(const ObjectRef& ref, const Value& object) {
  using enum Attempt::Ending;
  const Value& metadata = object["metadata"];
  if (const Value& why = metadata["annotations"][kSuspendedForEviction]; !why.isNull()) return {Evicted, why.text()};
  if (ref.kind->name == "Workload" && isTrue(object, "Evicted")) {
    const Value& condition = conditionOf(object, "Evicted");
    return {Evicted, condition["message"].text(condition["reason"].text())};
  }
  const auto end = ref.kind->job != nullptr ? certainEndOf(*ref.kind->job, object) : std::nullopt;
  if (!end) return {};
  if (!end->succeeded) return {Failed, fmt::format("{} {} failed: {}", ref.kind->name, ref.name, end->reason)};
  // Only under a success policy does a Job end while some of its pods still run.
  const bool leavesPods = ref.kind->job->grouping != Grouping::Job || !object["spec"]["successPolicy"].isNull();
  return leavesPods ? Stop{Succeeded} : Stop();
}

}  // namespace muster::dialect
