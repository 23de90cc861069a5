#include "dialect/topology.h"

#include <algorithm>

#include "base/error.h"
#include "dialect/schema.h"

namespace muster::dialect {

Topology decodeTopology(const manifest::Value& object) {
  constexpr size_t kMaxLevels = 16;
  static const Schema kSchema("kai", "Topology");
  kSchema.refuseUnknownFields(object);
  const auto levels = object["spec"]["levels"].items();
  if (levels.empty() || levels.size() > kMaxLevels) {
    refuseAt(object.line(), "spec.levels must list from 1 to {} levels", kMaxLevels);
  }
  Topology topology;
  for (const manifest::Value& level : levels) {
    const Symbol label = level["nodeLabel"].text();
    if (label.empty()) refuseAt(level.line(), "a level has no nodeLabel");
    if (std::ranges::count(topology, label, &TopologyLevel::nodeLabel) > 0) {
      refuseAt(level.line(), "two levels have the nodeLabel {}", label.view());
    }
    if (label.view() == "kubernetes.io/hostname" && &level != &levels.back()) {
      refuseAt(level.line(), "kubernetes.io/hostname must be the last level");
    }
    topology.push_back({label, level["alias"].text()});
  }
  return topology;
}

}  // namespace muster::dialect
