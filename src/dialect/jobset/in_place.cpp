#include "dialect/jobset/in_place.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "base/strings.h"
#include "dialect/core/fields.h"

namespace muster::dialect::jobset {

using manifest::Value;

Barrier barrierOf(const Value& jobSet) {
  const auto attempt = [&](std::string_view field) -> std::optional<int> {
    const Value& stated = jobSet["status"][field];
    if (stated.isNull()) return std::nullopt;
    return std::min(decodeCount(stated, field, 0), std::numeric_limits<int>::max() - 1);
  };
  return {jobSet["spec"]["failurePolicy"]["restartStrategy"].text() == "InPlaceRestart" &&
              jobSet["metadata"]["annotations"]["jobset.sigs.k8s.io/disable-in-place-restart"].isNull(),
          attempt("currentInPlaceRestartAttempt"), attempt("previousInPlaceRestartAttempt")};
}

Uncounted uncountedOf(const Value& jobSet) {
  const auto parts = split(jobSet["metadata"]["annotations"][kUncountedAnnotation].text(), '@');
  const Uncounted read{parseInteger(parts.front()).value_or(-1), parseInteger(parts.back()).value_or(-1)};
  const bool plausible = parts.size() == 2 && read.restarts >= 0 && read.restarts <= read.lastAttempt &&
                         read.lastAttempt <= barrierOf(jobSet).nextAttempt();
  return plausible ? read : Uncounted();
}

Value excuseNextAttempt(const Value& jobSet) {
  const int next = barrierOf(jobSet).nextAttempt();
  const Uncounted before = uncountedOf(jobSet);
  Value patch;
  if (next > 0 && before.lastAttempt < next)
    patch.at("metadata").at("annotations").at(kUncountedAnnotation) = fmt::format("{}@{}", before.restarts + 1, next);
  return patch;
}

}  // namespace muster::dialect::jobset
