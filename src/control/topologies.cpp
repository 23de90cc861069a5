#include "control/topologies.h"

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"

namespace muster::control {
namespace {

// -1 if it has no such level.
int levelIndex(const dialect::Topology& topology, const Symbol& name) {
  if (name.empty()) return -1;
  const auto found =
      std::ranges::find_if(topology, [&](const auto& it) { return it.nodeLabel == name || it.alias == name; });
  return found == topology.end() ? -1 : static_cast<int>(found - topology.begin());
}

}  // namespace

bool Topologies::setNode(model::Node node) {
  model::Node& known = nodes_[node.name];
  if (known == node) return false;
  for (const model::Amount& had : known.allocatable) {
    if (model::isAccelerator(had.resource.view()) && model::amountOf(node.allocatable, had.resource.view()) < had.value)
      shrunk_.emplace(node.name, had);
  }
  known = std::move(node);
  if (!hyperNodesChanged_) tellEngine(known);
  return true;
}

bool Topologies::removeNode(const Symbol& name) {
  if (nodes_.erase(name) == 0) return false;
  withheld_.erase(name);
  shrunk_.erase(name);
  engine_->removeNode(name);
  return true;
}

const model::Node* Topologies::findNode(const Symbol& name) const {
  const auto found = nodes_.find(name);
  return found == nodes_.end() ? nullptr : &found->second;
}

void Topologies::withhold(const Symbol& name, model::Withheld why, Time until) {
  withheld_[name] = {why, until};
  withheldChanged_ = true;
  tellEngine(nodes_.at(name));
}

void Topologies::release(const Symbol& name, model::Withheld why) {
  const auto found = withheld_.find(name);
  if (found == withheld_.end() || found->second.first != why) return;
  withheld_.erase(found);
  withheldChanged_ = true;
  tellEngine(nodes_.at(name));
}

bool Topologies::isWithheld(const model::Node& node, Time now) const {
  const auto found = withheld_.find(node.name);
  return (found != withheld_.end() && found->second.second > now) ||
         (node.withheld != model::Withheld::No && node.withheldUntil > now);
}

void Topologies::tellEngine(const model::Node& node) {
  model::Node labelled = node;
  if (const auto found = withheld_.find(node.name); found != withheld_.end()) {
    if (node.withheld == model::Withheld::No || node.withheldUntil < found->second.second)
      std::tie(labelled.withheld, labelled.withheldUntil) = found->second;
  }
  hyperNodes_.addLabels(labelled);
  engine_->setNode(labelled);
}

void Topologies::setTopology(dialect::Dialect dialect, const Symbol& name, std::optional<dialect::Topology> topology) {
  auto& topologies = dialect == dialect::Dialect::Kai ? kai_ : kueue_;
  const auto known = topologies.find(name);
  if (known != topologies.end() ? known->second == topology : !topology) return;
  changed_ = true;
  topologies.erase(name);
  if (topology) topologies.emplace(name, std::move(*topology));
}

void Topologies::setHyperNode(const manifest::Value& object) {
  // Set first, since a malformed one is a change too.
  const bool changedBefore = std::exchange(hyperNodesChanged_, true);
  hyperNodesChanged_ = hyperNodes_.set(object) || changedBefore;
}

void Topologies::removeHyperNode(std::string_view name) {
  hyperNodes_.remove(name);
  hyperNodesChanged_ = true;
}

bool Topologies::commit() {
  withheldChanged_ = false;
  if (std::exchange(hyperNodesChanged_, false)) {
    changed_ = true;
    hyperNodes_.index();
    std::vector<const model::Node*> nodes;
    nodes.reserve(nodes_.size());
    for (const auto& [name, node] : nodes_) nodes.push_back(&node);
    std::ranges::sort(nodes, {}, &model::Node::name);
    for (const model::Node* node : nodes) tellEngine(*node);
  }
  return std::exchange(changed_, false);
}

const dialect::Topology& Topologies::topologyFor(const dialect::TopologyRequest& request) const {
  const Symbol& level = request.required.empty() ? request.preferred : request.required;
  if (request.dialect == dialect::Dialect::Kueue) {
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

model::TopologyConstraint Topologies::resolve(const dialect::TopologyRequest& request) const {
  if (request.dialect == dialect::Dialect::Core) return {};
  if (request.dialect == dialect::Dialect::Volcano) return hyperNodes_.constraint(request.required.view());
  // As in KAI, a preference means nothing without a Topology.
  if (request.dialect == dialect::Dialect::Kai && request.topology.empty() && request.required.empty()) return {};
  const dialect::Topology& topology = topologyFor(request);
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

}  // namespace muster::control
