#include "dialect/translate/topology_directory.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/strings.h"

namespace muster::dialect {
namespace {

// The result is -1 if the topology has no such level.
int levelIndex(const Topology& topology, const Symbol& name) {
  if (name.empty()) return -1;
  const auto found =
      std::ranges::find_if(topology, [&](const auto& it) { return it.nodeLabel == name || it.alias == name; });
  return found == topology.end() ? -1 : static_cast<int>(found - topology.begin());
}

}  // namespace

void TopologyDirectory::set(Dialect dialect, const Symbol& name, const manifest::Value& object) {
  if (dialect == Dialect::Volcano) {
    // This is set first, since a malformed HyperNode is a change too.
    const bool changedBefore = std::exchange(labelsChanged_, true);
    labelsChanged_ = hyperNodes_.set(object) || changedBefore;
    return;
  }
  Topology topology = decodeTopology(object);
  const auto [found, added] = (dialect == Dialect::Kai ? kai_ : kueue_).try_emplace(name);
  changed_ |= added || found->second != topology;
  found->second = std::move(topology);
}

void TopologyDirectory::remove(Dialect dialect, const Symbol& name) {
  if (dialect == Dialect::Volcano) {
    hyperNodes_.remove(name.view());
    labelsChanged_ = true;
    return;
  }
  changed_ |= (dialect == Dialect::Kai ? kai_ : kueue_).erase(name) > 0;
}

void TopologyDirectory::commit() {
  if (labelsChanged_) hyperNodes_.index();
  changed_ = labelsChanged_ = false;
}

const Topology& TopologyDirectory::topologyFor(const TopologyRequest& request) const {
  const Symbol& level = request.required.empty() ? request.preferred : request.required;
  if (request.dialect == Dialect::Kueue) {
    for (const auto* topologies : {&kueue_, &kai_}) {
      for (const auto& [name, topology] : *topologies) {
        if (levelIndex(topology, level) >= 0) return topology;
      }
    }
    refuse("no Topology has the level \"{}\"", level.view());
  }
  if (request.topology.empty()) refuse("the topology level \"{}\" needs the name of a Topology", level.view());
  for (const auto* topologies : {&kai_, &kueue_}) {
    if (const auto found = topologies->find(request.topology); found != topologies->end()) return found->second;
  }
  refuse("the Topology \"{}\" does not exist", request.topology.view());
}

model::TopologyConstraint TopologyDirectory::resolve(const TopologyRequest& request) const {
  if (request.dialect == Dialect::Core && request.required.empty()) return {};
  if (request.dialect == Dialect::Core) return {.levels = {request.required}, .required = 0};
  if (request.dialect == Dialect::Volcano) return hyperNodes_.constraint(request.required.view());
  // As in KAI, a preference means nothing without a Topology.
  if (request.dialect == Dialect::Kai && request.topology.empty() && request.required.empty()) return {};
  const Topology& topology = topologyFor(request);
  for (const Symbol& level : {request.required, request.preferred}) {
    if (level.empty() || levelIndex(topology, level) >= 0) continue;
    const std::string known = joined(topology, ", ", [](const auto& each) { return each.nodeLabel.view(); });
    refuse("the topology has no level \"{}\"; its levels are {}", level.view(), known);
  }
  model::TopologyConstraint constraint{.required = levelIndex(topology, request.required),
                                       .preferred = levelIndex(topology, request.preferred)};
  for (const auto& level : topology) constraint.levels.push_back(level.nodeLabel);
  return constraint;
}

}  // namespace muster::dialect
