#include <algorithm>

#include "base/error.h"
#include "base/hash_map.h"
#include "base/limits.h"
#include "base/strings.h"
#include "dialect/core/fields.h"
#include "dialect/kai/kai.h"
#include "dialect/schema.h"

namespace muster::dialect::kai {
namespace {

using manifest::Value;

// The leaf of pods with no subgroup label, and the only one of a group with no subgroups.
constexpr std::string_view kDefaultLeaf = "default";

std::string labelledLeaf(const Shape& /*shape*/, const Pod& pod) {
  const std::string_view name = labelOf(pod, "kai.scheduler/subgroup-name");
  return std::string(name.empty() ? kDefaultLeaf : name);
}

TopologyRequest decodeTopologyConstraint(const Value& constraint) {
  const TopologyRequest request{Dialect::Kai, constraint["topology"].text(), constraint["requiredTopologyLevel"].text(),
                                constraint["preferredTopologyLevel"].text()};
  return request.required.empty() && request.preferred.empty() ? TopologyRequest() : request;
}

// Turns the flat list into a tree with parents first.
class SubgroupTree {
 public:
  explicit SubgroupTree(std::span<const Value> list) {
    for (const Value& subgroup : list) {
      const std::string_view name = subgroup["name"].text();
      if (name.empty()) refuseAt(subgroup.line(), "a subgroup has no name");
      if (!byName_.emplace(name, &subgroup).second) refuseAt(subgroup.line(), "two subgroups are named \"{}\"", name);
      children_[std::string(subgroup["parent"].text())].push_back(&subgroup);
    }
    for (const Value& subgroup : list) checkAncestry(subgroup);
  }

  // Returns how many children it added.
  int addChildren(std::string_view parent, int parentIndex, Shape& shape) const {
    const auto children = children_.find(parent);
    if (children == children_.end()) return 0;
    for (const Value* child : children->second) {
      const std::string_view name = (*child)["name"].text();
      const int index = shape.add({.name = std::string(name),
                                   .parent = parentIndex,
                                   .topology = decodeTopologyConstraint((*child)["topologyConstraint"])});
      const int count = addChildren(name, index, shape);
      setMinimum(*child, count, shape.subgroups[index]);
    }
    return static_cast<int>(children->second.size());
  }

 private:
  void checkAncestry(const Value& subgroup) const {
    std::vector<std::string_view> path{subgroup["name"].text()};
    for (const Value* at = &subgroup; !(*at)["parent"].text().empty();) {
      const Value& parent = (*at)["parent"];
      const auto found = byName_.find(parent.text());
      if (found == byName_.end()) {
        refuseAt(parent.line(), "subgroup \"{}\" names the parent \"{}\", which does not exist", path.back(),
                 parent.text());
      }
      if (std::ranges::count(path, parent.text()) > 0) {
        refuseAt(parent.line(), "the subgroups form a cycle: {} -> {}", joined(path, " -> "), parent.text());
      }
      path.push_back(parent.text());
      if (path.size() > kMaxTreeDepth) refuseAt(subgroup.line(), "subgroups nest more than {} deep", kMaxTreeDepth);
      at = found->second;
    }
  }

  static void setMinimum(const Value& subgroup, int children, SubgroupSpec& spec) {
    const Value& minMember = subgroup["minMember"];
    const Value& minSubGroup = subgroup["minSubGroup"];
    if (!minMember.isNull() && !minSubGroup.isNull()) {
      refuseAt(minSubGroup.line(), "subgroup \"{}\" sets both minMember and minSubGroup", spec.name);
    }
    if (children == 0 && minMember.isNull()) {
      refuseAt(subgroup.line(), "subgroup \"{}\" has no children, so it needs minMember", spec.name);
    }
    if (children == 0) spec.minPods = decodeCount(minMember, "minMember", 0);
    spec.minChildren = decodeCount(minSubGroup, "minSubGroup", model::kAllChildren);
  }

  TextMap<const Value*> byName_;
  TextMap<std::vector<const Value*>> children_;
};

Shape decodeShape(const Value& spec) {
  Shape shape{.leafOf = labelledLeaf};
  const TopologyRequest topology = decodeTopologyConstraint(spec["topologyConstraint"]);
  if (!spec["minMember"].isNull() && !spec["minSubGroup"].isNull()) {
    refuseAt(spec["minSubGroup"].line(), "minMember and minSubGroup cannot both be set");
  }
  if (spec["subGroups"].items().empty()) {
    shape.subgroups[0] = {.name = std::string(kDefaultLeaf),
                          .minPods = decodeCount(spec["minMember"], "minMember", 1),
                          .topology = topology};
    return shape;
  }
  shape.subgroups[0] = {.minChildren = decodeCount(spec["minSubGroup"], "minSubGroup", model::kAllChildren),
                        .topology = topology};
  SubgroupTree(spec["subGroups"].items()).addChildren("", 0, shape);
  return shape;
}

std::string_view reasonFor(const GroupFacts& facts) {
  if (!facts.queueExists) return "QueueDoesNotExist";
  if (facts.explanation.blocker != model::Blocker::Quota) return "PodSchedulingErrors";
  const bool overLimit = facts.preemptible || facts.explanation.message.contains("limit");
  return overLimit ? "OverLimit" : "NonPreemptibleOverQuota";
}

Value schedulingConditions(const Value& before, const GroupSpec& spec, const GroupFacts& facts, Time now) {
  if (facts.waiting == 0) return {};
  const std::string& message = facts.explanation.message;
  const Value& last = findCondition(before, "UnschedulableOnNodePool");
  if (facts.placed > 0 || message.empty() || last["message"].text() == message) return before;
  const int transition = parseInteger(last["transitionID"].text()).value_or(0);
  return Value::array({Value::object({
      {"type", "UnschedulableOnNodePool"},
      {"status", "True"},
      {"nodePool", spec.nodePool.empty() ? "default" : spec.nodePool.view()},
      {"reason", "Unschedulable"},
      {"message", message},
      {"reasons", Value::array({Value::object({{"reason", reasonFor(facts)}, {"message", message}})})},
      {"transitionID", std::to_string(int64_t{transition} + 1)},
      {"lastTransitionTime", formatTimestamp(now)},
  })});
}

}  // namespace

QueueName queueNamed(std::string_view name) {
  return name.empty() ? QueueName() : QueueName{Dialect::Kai, name, name == "default-queue"};
}

model::Requirement nodePoolRequirement(const Symbol& pool) {
  if (pool.empty()) return {.key = kNodePoolLabel, .op = model::Requirement::Operator::DoesNotExist};
  return {.key = kNodePoolLabel, .values = {pool}};
}

std::optional<bool> parsePreemptibility(std::string_view text) {
  if (text == "preemptible" || text == "non-preemptible") return text == "preemptible";
  return std::nullopt;
}

GroupSpec decodePodGroup(const Value& object, Time arrival) {
  static const Schema kSchema("kai", "PodGroup");
  const Value& spec = object["spec"];
  GroupSpec group{
      .shape = decodeShape(spec),
      .queue = queueNamed(spec["queue"].text()),
      .priorityClass = spec["priorityClassName"].text(),
      .preemptible = parsePreemptibility(spec["preemptibility"].text()),
      .preemptionDelay = std::max<Duration>(0, decodeDuration(spec["preemptionDelay"], "preemptionDelay").value_or(0)),
      .markUnschedulable = spec["markUnschedulable"].boolean(true),
      .nodePool = object["metadata"]["labels"][kNodePoolLabel].text(),
      .created = decodeTime(object["metadata"]["creationTimestamp"], arrival),
      .obstacle = kSchema.unknownField(object)};
  if (spec["schedulingBackoff"].integer() > 0)
    group.notice = "spec.schedulingBackoff has no effect: muster keeps trying";
  if (!group.preemptible && !spec["preemptibility"].text().empty()) {
    refuseAt(spec["preemptibility"].line(), "preemptibility must be preemptible or non-preemptible");
  }
  if (const auto grace = decodeDuration(spec["stalenessGracePeriod"], "stalenessGracePeriod")) {
    group.stalenessGrace = *grace < 0 ? kNever : *grace;
  }
  return group;
}

Value podGroupStatus(Value status, const GroupSpec& spec, const GroupFacts& facts, Time now) {
  setOrErase(status, "schedulingConditions", schedulingConditions(status["schedulingConditions"], spec, facts, now));
  Value resources;
  setOrErase(resources, "requested", encodeTotals(facts.requested));
  setOrErase(resources, "allocated", encodeTotals(facts.allocated));
  if (!facts.preemptible) setOrErase(resources, "allocatedNonPreemptible", encodeTotals(facts.allocated));
  setOrErase(status, "resourcesStatus", std::move(resources));
  return status;
}

}  // namespace muster::dialect::kai
