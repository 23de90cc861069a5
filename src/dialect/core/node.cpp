#include "dialect/core/node.h"

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"
#include "dialect/core/constraints.h"
#include "dialect/core/fields.h"
#include "dialect/core/node_features.h"

namespace muster::dialect {
namespace {

void readHealth(const manifest::Value& object, model::Node& node) {
  const manifest::Value& status = object["status"];
  if (!node.ready) node.silentSince = decodeTime(findCondition(status["conditions"], "Ready")["lastTransitionTime"], 0);
  // A device plugin counts an unhealthy device in the capacity alone.
  for (const auto& [resource, count] : decodeResources(status["capacity"])) {
    if (!model::isAccelerator(resource.view())) continue;
    const int64_t broken = count - model::amountOf(node.allocatable, resource.view());
    node.brokenDevices += static_cast<int>(std::clamp<int64_t>(broken, 0, 1 << 20));
  }
  const std::string_view faults = object["metadata"]["annotations"][kFaultedAtAnnotation].text();
  if (faults.empty()) return;
  for (const std::string_view text : split(faults, ',')) {
    if (const std::optional<Time> time = parseTimestamp(trimmed(text))) node.faultedAt.push_back(*time);
  }
  std::ranges::sort(node.faultedAt);
}

}  // namespace

model::Node decodeNode(const manifest::Value& object) {
  constexpr int kDefaultPodCount = 110;
  const manifest::Value& metadata = object["metadata"];
  const manifest::Value& status = object["status"];
  model::Node node{.name = metadata["name"].text(),
                   .labels = decodeLabels(metadata["labels"]),
                   .allocatable = decodeResources(status[status["allocatable"].isNull() ? "capacity" : "allocatable"]),
                   .cordoned = object["spec"]["unschedulable"].boolean(),
                   .ready = findCondition(status["conditions"], "Ready")["status"].text("True") == "True",
                   .countsTowardsShares = metadata["annotations"][kOutsideSharesAnnotation].text() != "true"};
  if (std::ranges::count(node.allocatable, Symbol(model::kPods), &model::Amount::resource) == 0) {
    node.allocatable.push_back({model::kPods, kDefaultPodCount});
  }
  for (const manifest::Value& taint : object["spec"]["taints"].items()) {
    if (taint["effect"].isNull()) refuseAt(taint.line(), "the taint {} has no effect", taint["key"].text());
    node.taints.push_back({taint["key"].text(), taint["value"].text(), decodeTaintEffect(taint["effect"]),
                           decodeTime(taint["timeAdded"], 0)});
  }
  addLackedFeatures(status, node);
  readHealth(object, node);
  const auto annotatedTime = [&](std::string_view key) {
    const manifest::Value& text = metadata["annotations"][key];
    const std::optional<Time> time = text.isNull() ? kNever : parseTimestamp(text.text());
    if (!time)
      refuseAt(text.line(), "annotation {}: \"{:.60}\" is not a time such as 2030-01-31T18:00:00Z", key, text.text());
    return *time;
  };
  node.withheldUntil = annotatedTime(kSkippedUntilAnnotation);
  if (node.withheldUntil != kNever) node.withheld = model::Withheld::Failing;
  if (node.cordoned) node.drainBy = annotatedTime(kDrainByAnnotation);
  node.backfills = node.drainBy != kNever && metadata["annotations"][kBackfillAnnotation].text() == "true";
  // KAI rounds down to 100 MiB, so that cards of one model count alike.
  node.gpuMemoryMib = std::max(0, parseInteger(valueOf(node.labels, "nvidia.com/gpu.memory")).value_or(0)) / 100 * 100;
  return node;
}

}  // namespace muster::dialect
