#include "manifest/guarded_patch.h"

namespace muster::manifest {
namespace {

Value differenceOf(const Value& before, const Value& after) {
  if (!before.isObject() || !after.isObject()) return after;
  Value patch = Value::object();
  for (const auto& [key, value] : after.members()) {
    if (value != before[key]) patch.add(key, differenceOf(before[key], value));
  }
  for (const auto& [key, value] : before.members()) {
    if (!value.isNull() && after[key].isNull()) patch.at(key) = {};
  }
  return patch;
}

}  // namespace

Value guardedPatch(const Value& before, const Value& after) {
  Value patch = differenceOf(before, after);
  const Value& version = before["metadata"]["resourceVersion"];
  if (!version.isNull()) patch.at("metadata").at("resourceVersion") = version;
  return patch;
}

}  // namespace muster::manifest
