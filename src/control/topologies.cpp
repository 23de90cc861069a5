#include "control/topologies.h"

#include <algorithm>

namespace muster::control {

bool Topologies::setNode(model::Node node) {
  model::Node& known = nodes_[node.name];
  if (known == node) return false;
  for (const model::Amount& had : known.allocatable) {
    if (model::isAccelerator(had.resource.view()) && model::amountOf(node.allocatable, had.resource.view()) < had.value)
      shrunk_.emplace(node.name, had);
  }
  if (known.name.empty() || !known.ready || !node.ready || known.brokenDevices != node.brokenDevices ||
      known.faultedAt != node.faultedAt || known.isMarkedUnreachable() != node.isMarkedUnreachable())
    healthChanges_.insert(node.name);
  // A node that joins is not ready at first, which is no fault.
  if (known.ready && !known.name.empty() && !node.ready) fallen_.push_back(node.name);
  known = std::move(node);
  if (!directory_.labelsChanged()) tellEngine(known);
  return true;
}

bool Topologies::removeNode(const Symbol& name) {
  if (nodes_.erase(name) == 0) return false;
  withheld_.erase(name);
  shrunk_.erase(name);
  faults_.erase(name);
  healthChanges_.insert(name);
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

void Topologies::setFaults(const Symbol& name, int faults) {
  const model::Node* node = findNode(name);
  if (node == nullptr || std::exchange(faults_[name], faults) == faults) return;
  withheldChanged_ = true;
  tellEngine(*node);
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
  if (const auto found = faults_.find(node.name); found != faults_.end()) labelled.faults = found->second;
  directory_.addLabels(labelled);
  engine_->setNode(labelled);
}

bool Topologies::commit() {
  withheldChanged_ = false;
  const bool changed = directory_.changed();
  const bool relabel = directory_.labelsChanged();
  directory_.commit();
  if (!relabel) return changed;
  std::vector<const model::Node*> nodes;
  nodes.reserve(nodes_.size());
  for (const auto& [name, node] : nodes_) nodes.push_back(&node);
  std::ranges::sort(nodes, {}, &model::Node::name);
  for (const model::Node* node : nodes) tellEngine(*node);
  return changed;
}

}  // namespace muster::control
