#include "sim/unused_nodes.h"

#include <algorithm>
#include <boost/unordered/unordered_flat_set.hpp>

#include "base/strings.h"
#include "base/text.h"

namespace muster::sim {
namespace {

// Returns the labels that all the others have. Those on which they agree come with their value.
std::vector<std::string> labelsLacking(const model::Node& added, const std::vector<const model::Node*>& others) {
  std::vector<std::string> lacking;
  for (const auto& [key, value] : others.front()->labels) {
    bool everywhere = true;
    bool agreed = true;
    for (const model::Node* other : others) {
      const Symbol* theirs = model::findLabel(other->labels, key);
      everywhere &= theirs != nullptr;
      agreed &= theirs != nullptr && *theirs == value;
    }
    const Symbol* own = model::findLabel(added.labels, key);
    if (!everywhere || (own != nullptr && (!agreed || *own == value))) continue;
    lacking.push_back(agreed ? fmt::format("{}={}", key.view(), value.view()) : key.str());
  }
  return lacking;
}

std::vector<std::string> differencesFrom(const model::Node& added, const std::vector<const model::Node*>& others) {
  constexpr size_t kMostNamed = 8;
  std::vector<std::string> differences;
  if (const std::vector<std::string> labels = labelsLacking(added, others); !labels.empty())
    differences.push_back(fmt::format("they lack the label{} {}, which label:KEY=VALUE adds",
                                      labels.size() > 1 ? "s" : "", someOf(labels, kMostNamed)));
  std::vector<std::string> resources;
  for (const auto& [resource, amount] : others.front()->allocatable) {
    if (amount > 0 && model::amountOf(added.allocatable, resource.view()) == 0) resources.push_back(resource.str());
  }
  if (!resources.empty()) differences.push_back("they have no " + someOf(resources, kMostNamed));
  if (!added.taints.empty())
    differences.push_back("they have the taint " +
                          joined(added.taints, " and ", [](const model::Taint& taint) { return taint.key.view(); }));
  return differences;
}

}  // namespace

std::vector<std::string> warnOfUnusedNodes(Simulation& simulation) {
  std::vector<std::string> warnings;
  const auto& groups = simulation.addedNodes();
  if (groups.empty()) return warnings;
  boost::unordered_flat_set<Symbol> used;
  for (const SimPod& pod : simulation.cluster().pods()) used.insert(pod.pod.node);
  const std::vector<const GpuLedger::NodeUse*> nodes = simulation.cluster().ledger().nodes();
  for (const AddedNodes& group : groups) {
    if (group.names.empty() || std::ranges::any_of(group.names, [&](const Symbol& it) { return used.contains(it); }))
      continue;
    const model::Node* added = nullptr;
    std::vector<const model::Node*> others;
    for (const GpuLedger::NodeUse* use : nodes) {
      if (use->node.name == group.names.front()) added = &use->node;
      if (used.contains(use->node.name)) others.push_back(&use->node);
    }
    // Where nothing ran at all, each waiting job says why.
    if (added == nullptr || others.empty()) continue;
    const std::vector<std::string> differences = differencesFrom(*added, others);
    warnings.push_back(fmt::format(
        "warning: no work ran on the {} of --nodes {}: {}", counted(std::ssize(group.names), "node"), group.flag,
        differences.empty() ? "none needed them, fitted them or had the quota" : joined(differences, "; ")));
  }
  return warnings;
}

}  // namespace muster::sim
