#include "dialect/kueue/admitted.h"

#include <set>
#include <string>

#include "base/strings.h"
#include "dialect/core/fields.h"
#include "dialect/kueue/names.h"
#include "dialect/kueue/queue_objects.h"

namespace muster::dialect::kueue {
namespace {

using manifest::Value;

std::string flavorsOf(const Value& admission) {
  std::set<std::string_view> ofAccelerators;
  std::set<std::string_view> all;
  for (const Value& assignment : admission["podSetAssignments"].items()) {
    for (const auto& [resource, flavor] : assignment["flavors"].members()) {
      all.insert(flavor.text());
      if (resource == model::kGpu || resource == model::kAmdGpu || resource == model::kTpu)
        ofAccelerators.insert(flavor.text());
    }
  }
  return joined(ofAccelerators.empty() ? all : ofAccelerators, ",");
}

}  // namespace

void readAdmission(const Value& workload, Time arrival, Admitted& admitted) {
  const Value& admission = workload["status"]["admission"];
  if (admission.isNull()) return;
  admitted.queueId = clusterQueueId(admission["clusterQueue"].text());
  admitted.flavors = flavorsOf(admission);
  admitted.priority = static_cast<int>(workload["spec"]["priority"].integer());
  admitted.created = decodeTime(workload["metadata"]["creationTimestamp"], arrival);
}

Symbol clusterQueueOf(const Pod& pod) { return clusterQueueId(labelOf(pod, kClusterQueueLabel)); }

std::string_view podGroupOf(const Pod& pod) {
  const std::string_view label = labelOf(pod, kGroupNameLabel);
  return label.empty() ? annotationOf(pod, kGroupNameLabel) : label;
}

}  // namespace muster::dialect::kueue
