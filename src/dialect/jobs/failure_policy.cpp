#include "dialect/jobs/failure_policy.h"

#include <limits>

namespace muster::dialect {

using manifest::Value;

// The first rule that matches a pod decides.
Remedy remedyFor(const Value& policy) {
  bool sparesDisrupted = false;
  for (const Value& rule : policy["rules"].items()) {
    if (rule["action"].text() == "FailJob") return sparesDisrupted ? Remedy::Condition : Remedy::Unlabel;
    for (const Value& condition : rule["onPodConditions"].items()) {
      sparesDisrupted |= condition["type"].text() == "DisruptionTarget" && condition["status"].text("True") == "True";
    }
  }
  return Remedy::None;
}

bool hasSeparatePods(const Value& spec) {
  const int64_t parallelism = spec["parallelism"].integer(1);
  return !spec["backoffLimitPerIndex"].isNull() || spec["completions"].integer(parallelism) > parallelism;
}

bool failsWithItsPods(const Value& spec) {
  constexpr int kDefaultBackoffLimit = 6;
  const int64_t limit = spec["backoffLimit"].integer(kDefaultBackoffLimit);
  // JobSet asks for this limit where pods restart in place.
  if (limit == std::numeric_limits<int>::max()) return false;
  return limit < spec["parallelism"].integer(1) || remedyFor(spec["podFailurePolicy"]) != Remedy::None;
}

}  // namespace muster::dialect
