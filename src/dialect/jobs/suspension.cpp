#include "dialect/jobs/suspension.h"

#include "base/strings.h"
#include "dialect/jobs/job.h"

namespace muster::dialect {

using manifest::Value;

void suspend(const JobKind& kind, Value& job) { editAt(job, kind.suspend) = true; }

void resume(const JobKind& kind, Value& job) { editAt(job, kind.suspend) = false; }

void thawTemplate(Value& job) { job.at("status").at("startTime") = {}; }

bool hasFrozenTemplate(const JobKind& kind, const Value& job) {
  return kind.grouping == Grouping::Job && !job["status"]["startTime"].isNull();
}

bool isSuspendedForEviction(const Value& job) {
  return !job["metadata"]["annotations"][kSuspendedForEviction].isNull();
}

Value suspensionForEviction(const JobKind& kind, std::string_view why) {
  Value patch;
  patch.at("metadata").at("annotations").at(kSuspendedForEviction) = why;
  suspend(kind, patch);
  return patch;
}

Value resumptionAfterEviction(const JobKind& kind, bool leftToQueue) {
  Value patch;
  patch.at("metadata").at("annotations").at(kSuspendedForEviction) = {};
  if (!leftToQueue) resume(kind, patch);
  return patch;
}

Value guardedResumptionAfterEviction(const JobKind& kind, std::string_view uid, bool leftToQueue) {
  const std::string mark = "/metadata/annotations/" + joined(split(kSuspendedForEviction, '/'), "~1");
  const std::string field = "/" + joined(split(kind.suspend, '.'), "/");
  Value patch = Value::array({Value::object({{"op", "test"}, {"path", "/metadata/uid"}, {"value", uid}}),
                              Value::object({{"op", "remove"}, {"path", mark}})});
  if (!leftToQueue) patch.push(Value::object({{"op", "add"}, {"path", field}, {"value", false}}));
  return patch;
}

}  // namespace muster::dialect
