#include "dialect/coscheduling/pod_group.h"

#include <algorithm>

#include "dialect/core/fields.h"
#include "dialect/schema.h"

namespace muster::dialect::coscheduling {
namespace {

std::string_view phaseOf(int minimum, const GroupFacts& facts) {
  const int started = facts.running + facts.succeeded;
  if (facts.succeeded >= minimum) return "Finished";
  if (started >= minimum) return "Running";
  if (facts.failed > 0 && started + facts.failed >= minimum && facts.waiting == 0) return "Failed";
  return facts.waiting + facts.placed + facts.succeeded >= minimum ? "Scheduling" : "Pending";
}

}  // namespace

GroupSpec decodePodGroup(const manifest::Value& object, Time arrival) {
  static const Schema kSchema("coscheduling", "PodGroup");
  const manifest::Value& spec = object["spec"];
  GroupSpec group{.minResources = decodeResources(spec["minResources"]),
                  .created = decodeTime(object["metadata"]["creationTimestamp"], arrival),
                  .obstacle = kSchema.unknownField(object)};
  if (!group.minResources.empty()) group.notice = "spec.minResources has no effect: the group starts once its pods fit";
  group.shape.subgroups[0].minPods = decodeCount(spec["minMember"], "minMember", 0);
  return group;
}

manifest::Value podGroupStatus(manifest::Value status, const GroupSpec& spec, const GroupFacts& facts, Time now) {
  const bool ended = status["phase"].text() == "Finished" || status["phase"].text() == "Failed";
  if (ended && facts.waiting + facts.placed == 0) return status;
  const std::string_view phase = phaseOf(std::max(1, spec.shape.subgroups[0].minPods), facts);
  status.at("phase") = phase;
  status.at("running") = facts.running;
  status.at("succeeded") = facts.succeeded;
  status.at("failed") = facts.failed;
  if (phase != "Pending" && status["scheduleStartTime"].isNull()) status.at("scheduleStartTime") = formatTimestamp(now);
  return status;
}

}  // namespace muster::dialect::coscheduling
