#include "dialect/native/pod_group.h"

#include <algorithm>

#include "base/error.h"
#include "dialect/core/fields.h"

namespace muster::dialect::native {
namespace {

using manifest::Value;

// 1.36 has a word where later versions have an object.
bool isIndivisible(const Value& mode) { return mode.isText() ? mode.text() == "PodGroup" : !mode["all"].isNull(); }

void putCondition(Value& conditions, std::string_view type, bool holds, std::string_view reason,
                  std::string_view message, Time now) {
  const Value known = findCondition(conditions, type);
  const std::string_view status = holds ? "True" : "False";
  const Value since = known["status"].text() == status ? known["lastTransitionTime"] : Value(formatTimestamp(now));
  Value condition = Value::object(
      {{"type", type}, {"status", status}, {"reason", reason}, {"message", message}, {"lastTransitionTime", since}});
  if (known.isNull()) {
    conditions.push(std::move(condition));
  } else if (known["status"].text() != status || known["message"].text() != message) {
    *std::ranges::find(conditions.editItems(), known) = std::move(condition);
  }
}

}  // namespace

GroupPolicy decodePolicy(const Value& spec, std::string_view minimumField, int unstatedMinimum) {
  const Value& stated = spec["schedulingPolicy"];
  const auto topology = spec["schedulingConstraints"]["topology"].items();
  GroupPolicy policy{.topologyKey = topology.empty() ? "" : topology[0]["key"].text(),
                     .indivisible = isIndivisible(spec["disruptionMode"])};
  if (!stated["gang"].isNull()) {
    policy.minimum = decodeCount(stated["gang"][minimumField], minimumField, unstatedMinimum);
    if (*policy.minimum < 1) refuseAt(stated.line(), "spec.schedulingPolicy.gang.{} must be at least 1", minimumField);
  }
  for (const auto& [name, value] : stated.members()) {
    if (name != "gang" && name != "basic")
      policy.obstacle = fmt::format("spec.schedulingPolicy.{} is not supported", name);
  }
  for (const auto& [name, value] : spec["schedulingConstraints"].members()) {
    if (name != "topology") policy.obstacle = fmt::format("spec.schedulingConstraints.{} is not supported", name);
  }
  if (topology.size() > 1) policy.obstacle = "spec.schedulingConstraints.topology may have only one entry";
  if (!spec["resourceClaims"].items().empty())
    policy.obstacle = "spec.resourceClaims is not supported: give the pods claims of their own";
  return policy;
}

GroupObject decodeGroup(const Value& object, bool composite, Time arrival) {
  const Value& spec = object["spec"];
  if (spec["schedulingPolicy"].members().size() != 1)
    refuseAt(spec.isNull() ? object.line() : spec.line(), "spec.schedulingPolicy must have either basic or gang");
  GroupObject group{.uid = object["metadata"]["uid"].text(),
                    .parent = spec["parentCompositePodGroupName"].text(),
                    .workload = spec["workloadRef"]["workloadName"].text(),
                    .policy = decodePolicy(spec, composite ? "minGroupCount" : "minCount", 0),
                    .priorityClass = spec["priorityClassName"].text(),
                    .created = decodeTime(object["metadata"]["creationTimestamp"], arrival)};
  if (!spec["priority"].isNull()) group.priority = static_cast<int>(spec["priority"].integer());
  if (!spec["preemptionPolicy"].isNull()) group.mayPreempt = spec["preemptionPolicy"].text() != "Never";
  if (group.policy.obstacle.empty()) {
    group.policy.obstacle =
        unsupportedField(spec, {"schedulingPolicy", "schedulingConstraints", "disruptionMode", "priorityClassName",
                                "priority", "preemptionPolicy", "resourceClaims", "workloadRef", "podGroupTemplateRef",
                                "parentCompositePodGroupName"});
  }
  return group;
}

void applyPolicy(const GroupPolicy& policy, SubgroupSpec& subgroup) {
  subgroup.topology = {.required = policy.topologyKey};
  subgroup.indivisible = policy.indivisible;
}

bool wasScheduled(const Value& conditions) {
  return std::ranges::any_of(conditions.items(), [](const Value& it) {
    return it["type"].text().ends_with("Scheduled") && it["status"].text() == "True";
  });
}

Value conditionsFor(Value conditions, std::string_view apiVersion, bool composite, const Standing& standing, Time now) {
  std::string_view type = composite ? "CompositePodGroupInitiallyScheduled" : "PodGroupInitiallyScheduled";
  if (apiVersion.ends_with("/v1alpha2")) type = "PodGroupScheduled";
  if (!wasScheduled(conditions) && (standing.scheduled || !standing.message.empty())) {
    putCondition(conditions, type, standing.scheduled, standing.scheduled ? "Scheduled" : standing.reason,
                 standing.scheduled ? "" : standing.message, now);
  }
  constexpr std::string_view kDisruption = "DisruptionTarget";
  if (!standing.preemption.empty()) {
    putCondition(conditions, kDisruption, true, "PreemptionByScheduler", standing.preemption, now);
  } else if (standing.scheduled && !findCondition(conditions, kDisruption).isNull()) {
    putCondition(conditions, kDisruption, false, "Scheduled", "", now);
  }
  return conditions;
}

}  // namespace muster::dialect::native
