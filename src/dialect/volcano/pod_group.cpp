#include <algorithm>

#include "base/error.h"
#include "dialect/core/fields.h"
#include "dialect/schema.h"
#include "dialect/volcano/annotations.h"
#include "dialect/volcano/volcano.h"

namespace muster::dialect::volcano {
namespace {

using manifest::Value;

// The leaf of the pods that no role or policy claims. No label has such a value.
constexpr std::string_view kOtherRoles = "(other)";

std::string leafOfRole(const Shape& shape, const Pod& pod) {
  constexpr std::string_view kRole = "volcano.sh/task-spec";
  const std::string_view role = annotationOf(pod, kRole).empty() ? labelOf(pod, kRole) : annotationOf(pod, kRole);
  const bool hasLeaf = !role.empty() && std::ranges::count(shape.subgroups, role, &SubgroupSpec::name) > 0;
  return std::string(hasLeaf ? role : kOtherRoles);
}

TopologyRequest decodeNetworkTopology(const Value& topology) {
  if (topology.isNull()) return {};
  const std::string_view mode = topology["mode"].text("hard");
  if (mode != "hard" && mode != "soft") refuseAt(topology["mode"].line(), "networkTopology.mode must be hard or soft");
  if (topology["highestTierAllowed"].isNull()) return networkTopology(mode, topology["highestTierName"].text());
  return networkTopology(mode, std::to_string(decodeCount(topology["highestTierAllowed"], "highestTierAllowed", 0)));
}

void addRoles(const Value& minimums, Shape& shape) {
  std::vector<SubgroupSpec> roles;
  int64_t total = 0;
  for (const auto& [role, minimum] : minimums.members()) {
    roles.push_back({.name = role, .parent = 0, .minPods = decodeCount(minimum, "minTaskMember", 0)});
    total += roles.back().minPods;
  }
  // Volcano disregards role minimums that add up to more than minMember.
  if (total > shape.subgroups[0].minPods) return;
  std::ranges::sort(roles, {}, &SubgroupSpec::name);
  for (SubgroupSpec& role : roles) {
    if (role.minPods > 0) shape.add(std::move(role));
  }
}

// A pod is in one leaf only, so beside role minimums a policy must split one role. Volcano's Jobs name it after that.
void addPolicies(const Value& spec, GroupSpec& group) {
  Shape& shape = group.shape;
  const bool hasRoles = shape.subgroups.size() > 1;
  for (const Value& policy : spec["subGroupPolicy"].items()) {
    const std::string name(policy["name"].text());
    if (hasRoles && spec["minTaskMember"][name].isNull()) {
      group.obstacle =
          fmt::format("spec.subGroupPolicy \"{}\" beside spec.minTaskMember must be named after a role", name);
    }
    const auto role = std::ranges::find(shape.subgroups.begin() + 1, shape.subgroups.end(), name, &SubgroupSpec::name);
    const int parent = role == shape.subgroups.end() ? shape.add({.name = name, .parent = 0})
                                                     : static_cast<int>(role - shape.subgroups.begin());
    shape.subgroups[parent].minChildren = decodeCount(policy["minSubGroups"], "minSubGroups", 0);
    LeafPattern pattern{.leaf = {.name = name,
                                 .parent = parent,
                                 .minPods = decodeCount(policy["subGroupSize"], "subGroupSize", 1),
                                 .topology = decodeNetworkTopology(policy["networkTopology"])}};
    if (!policy["labelSelector"].isNull()) pattern.selector = decodeLabelSelector(policy["labelSelector"]);
    for (const Value& key : policy["matchLabelKeys"].items()) pattern.keys.emplace_back(key.text());
    shape.patterns.push_back(std::move(pattern));
  }
}

std::string_view phaseOf(std::string_view before, int minimum, const GroupFacts& facts) {
  const int finished = facts.succeeded + facts.failed;
  const bool hasMinimum = facts.placed + facts.succeeded >= std::max(1, minimum);
  if (facts.running > 0 && !hasMinimum && facts.explanation.blocker != model::Blocker::None) return "Unknown";
  if (facts.waiting + facts.placed == 0 && (finished >= std::max(1, minimum) || before == "Completed"))
    return "Completed";
  if (hasMinimum) return "Running";
  return facts.admitted || before == "Inqueue" ? "Inqueue" : "Pending";
}

Value groupConditions(const Value& before, std::string_view phase, const GroupFacts& facts, Time now) {
  const bool scheduled = phase == "Running" || phase == "Completed";
  if (!scheduled && facts.explanation.message.empty()) return before;
  const std::string_view type = scheduled ? "Scheduled" : "Unschedulable";
  const std::string message = scheduled ? "the minimum is placed" : facts.explanation.message;
  if (before.items().size() == 1 && findCondition(before, type)["message"].text() == message) return before;
  const bool lacksPods = facts.explanation.blocker == model::Blocker::MissingMembers;
  const std::string_view waitingReason = lacksPods ? "NotEnoughTasks" : "NotEnoughResources";
  return Value::array({Value::object({{"type", type},
                                      {"status", "True"},
                                      {"reason", scheduled ? "Scheduled" : waitingReason},
                                      {"message", message},
                                      {"transitionID", std::to_string(now)},
                                      {"lastTransitionTime", formatTimestamp(now)}})});
}

}  // namespace

QueueName queueNamed(std::string_view name) {
  return {Dialect::Volcano, name.empty() ? kDefaultQueue : name, name.empty() || name == kDefaultQueue};
}

TopologyRequest networkTopology(std::string_view mode, std::string_view tier) {
  if (mode == "soft") return {.dialect = Dialect::Volcano};
  return {.dialect = Dialect::Volcano, .required = tier.empty() ? "1" : tier};
}

GroupSpec decodePodGroup(const Value& object, Time arrival) {
  static const Schema kSchema("volcano", "PodGroup");
  const Value& spec = object["spec"];
  const model::Labels annotations = decodeSchedulingAnnotations(object["metadata"]["annotations"]);
  GroupSpec group{.queue = queueNamed(spec["queue"].text()),
                  .priorityClass = spec["priorityClassName"].text(),
                  .minResources = decodeResources(spec["minResources"]),
                  .created = decodeTime(object["metadata"]["creationTimestamp"], arrival),
                  .obstacle = kSchema.unknownField(object),
                  .notice = idleAnnotation(annotations)};
  if (forbidsEviction(annotations, object["metadata"]["labels"][kPreemptable].text())) group.preemptible = false;
  group.shape.subgroups[0] = {.minPods = decodeCount(spec["minMember"], "minMember", 0),
                              .topology = decodeNetworkTopology(spec["networkTopology"])};
  addRoles(spec["minTaskMember"], group.shape);
  addPolicies(spec, group);
  if (group.shape.subgroups.size() > 1) {
    group.shape.add({.name = std::string(kOtherRoles), .parent = 0});
    group.shape.leafOf = leafOfRole;
  }
  return group;
}

Value podGroupStatus(Value status, const GroupSpec& spec, const GroupFacts& facts, Time now) {
  const std::string_view phase = phaseOf(status["phase"].text(), spec.shape.subgroups[0].minPods, facts);
  setOrErase(status, "conditions", groupConditions(status["conditions"], phase, facts, now));
  status.at("phase") = phase;
  // Volcano leaves out a count of 0.
  const auto count = [](int pods) { return pods > 0 ? Value(pods) : Value(); };
  setOrErase(status, "running", count(facts.running));
  setOrErase(status, "succeeded", count(facts.succeeded));
  setOrErase(status, "failed", count(facts.failed));
  return status;
}

}  // namespace muster::dialect::volcano
