#include "dialect/core/policies.h"

#include <algorithm>

#include "base/error.h"
#include "dialect/core/fields.h"

namespace muster::dialect {

using manifest::Value;

PriorityClass decodePriorityClass(const Value& object) {
  const int64_t value = object["value"].integer();
  if (!std::in_range<int>(value)) refuseAt(object["value"].line(), "the priority {} does not fit in 32 bits", value);
  return {static_cast<int>(value), object["preemptionPolicy"].text() != "Never", object["globalDefault"].boolean()};
}

int DisruptionBudget::desiredHealthy(int expected) const {
  const int pods = isPercentage ? static_cast<int>((int64_t{bound} * expected + 99) / 100) : bound;
  return boundsUnavailable ? std::max(0, expected - pods) : pods;
}

DisruptionBudget decodeDisruptionBudget(const Value& object) {
  const Value& spec = object["spec"];
  DisruptionBudget budget{.selector = decodeLabelSelector(spec["selector"]),
                          .boundsUnavailable = !spec["maxUnavailable"].isNull()};
  if (budget.boundsUnavailable && !spec["minAvailable"].isNull()) {
    refuseAt(spec["maxUnavailable"].line(), "minAvailable and maxUnavailable cannot both be set");
  }
  const std::string_view field = budget.boundsUnavailable ? "maxUnavailable" : "minAvailable";
  if (spec[field].isText()) {
    const std::string_view text = spec[field].text();
    const auto percent = text.ends_with('%') ? parseInteger(text.substr(0, text.size() - 1)) : std::nullopt;
    if (!percent || *percent < 0 || *percent > 100) {
      refuseAt(spec[field].line(), "{} must be a number or a percentage, not \"{:.60}\"", field, text);
    }
    budget.bound = *percent;
    budget.isPercentage = true;
  } else {
    budget.bound = decodeCount(spec[field], field, 0);
  }
  const Value& status = object["status"];
  if (status["observedGeneration"].integer() >= object["metadata"]["generation"].integer()) {
    budget.reportedAllowed = decodeCount(status["disruptionsAllowed"], "disruptionsAllowed", 0);
    budget.reportedDesiredHealthy = decodeCount(status["desiredHealthy"], "desiredHealthy", 0);
  }
  return budget;
}

}  // namespace muster::dialect
