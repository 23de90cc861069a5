#include "dialect/core/node.h"

#include <algorithm>

#include "base/error.h"
#include "dialect/core/constraints.h"
#include "dialect/core/fields.h"
#include "dialect/core/node_features.h"

namespace muster::dialect {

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
    node.taints.push_back({taint["key"].text(), taint["value"].text(), decodeTaintEffect(taint["effect"])});
  }
  addLackedFeatures(status, node);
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
