#include "sim/node_lifecycle.h"

#include <fmt/core.h>

#include <algorithm>

#include "dialect/owners/recovery.h"

namespace muster::sim {
namespace {

bool evictsPods(const model::Taint& taint) { return taint.effect == model::TaintEffect::NoExecute; }

bool marksSilence(const model::Taint& taint) {
  return evictsPods(taint) &&
         (taint.key.view() == model::kNotReadyTaint || taint.key.view() == model::kUnreachableTaint);
}

}  // namespace

bool NodeLifecycle::concerns(const model::Node& node) {
  return !node.ready || std::ranges::any_of(node.taints, evictsPods);
}

void NodeLifecycle::nodeChanged(const Symbol& name, const model::Node* node) {
  const bool mayEndMassSilence = silent_.erase(name) > 0 || !nodes_.contains(name);
  if (mayEndMassSilence) changed_.insert(silent_.begin(), silent_.end());
  if (node == nullptr) return void(nodes_.erase(name));
  nodes_[name].node = *node;
  if (!node->ready) silent_.insert(name);
  changed_.insert(name);
}

void NodeLifecycle::podChanged(const SimPod& pod) {
  const auto known = nodes_.find(pod.pod.node);
  if (known == nodes_.end()) return;
  if (!pod.holdsNode()) return void(known->second.pods.erase(pod.serial));
  if (known->second.pods.insert(pod.serial).second && concerns(known->second.node)) changed_.insert(pod.pod.node);
}

// Kubernetes adds no taint while most nodes are silent.
void NodeLifecycle::completeTaints(KnownNode& known) {
  model::Node node = known.node;
  if (addsTaints_ && !node.ready && !known.pods.empty() && 2 * silent_.size() <= nodes_.size() &&
      std::ranges::none_of(node.taints, marksSilence))
    node.taints.push_back({.key = model::kNotReadyTaint, .effect = model::TaintEffect::NoExecute});
  const std::map<Symbol, Time> before = std::exchange(known.taintedAt, {});
  for (model::Taint& taint : node.taints) {
    if (!evictsPods(taint)) continue;
    if (taint.added == 0) taint.added = before.contains(taint.key) ? before.at(taint.key) : cluster_.now();
    known.taintedAt[taint.key] = taint.added;
  }
  if (node == known.node) return;
  known.node = std::move(node);
  cluster_.retaint(known.node);
}

Time NodeLifecycle::deletionOf(const SimPod& pod) const {
  const auto known = nodes_.find(pod.pod.node);
  if (known == nodes_.end() || !pod.holdsNode() || pod.pod.terminating()) return kNever;
  return dialect::toleratedUntil(*pod.pod.spec, known->second.node, pod.pod.started);
}

void NodeLifecycle::settle() {
  for (const Symbol& name : std::exchange(changed_, {})) {
    const auto known = nodes_.find(name);
    if (known == nodes_.end()) continue;
    completeTaints(known->second);
    for (const size_t serial : known->second.pods) {
      const Time time = deletionOf(cluster_.pods()[serial]);
      if (time != kNever) due_.add(std::max(time, cluster_.now()), serial);
    }
  }
}

bool NodeLifecycle::deleteDuePods() {
  bool any = false;
  while (due_.next() <= cluster_.now()) {
    const SimPod& due = cluster_.pods()[due_.takeNext()];
    if (deletionOf(due) > cluster_.now()) continue;
    any = true;
    workloads_.evict(*cluster_.find(due.pod.namespaceName, due.pod.name),
                     {"TaintManagerEviction",
                      fmt::format("it does not tolerate a NoExecute taint of node {} any longer", due.pod.node.view())},
                     /*counted=*/true);
  }
  return any;
}

}  // namespace muster::sim
