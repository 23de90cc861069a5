#include "dialect/jobs/failure_policy.h"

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

}  // namespace muster::dialect
