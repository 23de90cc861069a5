#include "engine/workload/flavors.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/fit/filter.h"

namespace muster::engine {
namespace {

// A flavor speaks only for its own label keys. Real nodes decide the rest.
bool agreesOnItsKeys(const model::NodeFilter& filter, const model::Labels& labels) {
  const auto selectorAgrees = [&](const model::Label& wanted) {
    const Symbol* value = model::findLabel(labels, wanted.key);
    return value == nullptr || *value == wanted.value;
  };
  const auto termAgrees = [&](const model::NodeTerm& term) {
    return std::ranges::all_of(term.labels, [&](const model::Requirement& requirement) {
      const Symbol* value = model::findLabel(labels, requirement.key);
      return value == nullptr || requirement.holdsFor(value);
    });
  };
  return std::ranges::all_of(filter.selector, selectorAgrees) &&
         (!filter.required || filter.required->empty() || std::ranges::any_of(*filter.required, termAgrees));
}

// The result is empty if the flavor has every level that is asked for.
Symbol missingLevel(const model::PodSetTopology& topology, const model::Flavor& flavor) {
  std::vector asked{topology.required, topology.preferred};
  for (const model::Slicing& slicing : topology.slices) asked.push_back(slicing.level);
  const auto found = std::ranges::find_if(
      asked, [&](const Symbol& it) { return !it.empty() && std::ranges::count(flavor.levels, it) == 0; });
  return found == asked.end() ? Symbol() : *found;
}

template <typename Item>
void addMissing(std::vector<Item>& to, const std::vector<Item>& items) {
  for (const Item& item : items) {
    if (std::ranges::count(to, item) == 0) to.push_back(item);
  }
}

}  // namespace

void Flavors::replace(std::vector<model::Flavor> flavors) {
  flavors_.clear();
  onNodes_.clear();
  for (model::Flavor& flavor : flavors) flavors_.emplace(Symbol(flavor.name), std::move(flavor));
}

const model::Flavor* Flavors::find(const Symbol& name) const {
  const auto found = flavors_.find(name);
  return found == flavors_.end() ? nullptr : &found->second;
}

bool Flavors::hasNodes(const model::Flavor& flavor) {
  if (flavor.nodeLabels.empty()) return nodes_.presentCount() > 0;
  const auto [found, added] = onNodes_.try_emplace(flavor.name);
  if (added) {
    const model::NodeFilter filter{.selector = flavor.nodeLabels};
    found->second = std::ranges::any_of(nodes_.withLabel(flavor.nodeLabels[0].key, flavor.nodeLabels[0].value),
                                        [&](NodeId node) { return matchesSelector(filter, nodes_[node].spec); });
  }
  return found->second;
}

bool Flavors::allHaveTopology(const model::AdmissionRules& rules) const {
  return std::ranges::all_of(rules.quotas, [&](const model::FlavorQuota& quota) {
    const model::Flavor* flavor = find(quota.flavor);
    return flavor != nullptr && !flavor->levels.empty();
  });
}

std::string Flavors::mismatch(const model::AdmissionRules& rules, const model::PodSet& podSet, const Symbol& name,
                              bool needsTopology) const {
  const model::Flavor* flavor = find(name);
  if (flavor == nullptr) return fmt::format("flavor {} does not exist", name.view());
  if (!podSet.flavors.empty() && std::ranges::count(podSet.flavors, name) == 0)
    return fmt::format("flavor {} is not one that its running pods have", name.view());
  if (needsTopology || (podSet.topology.stated() && !flavor->levels.empty())) {
    if (flavor->levels.empty()) return fmt::format("flavor {} has no topology", name.view());
    if (const Symbol level = missingLevel(podSet.topology, *flavor); !level.empty())
      return fmt::format("the topology of flavor {} has no level {}", name.view(), level.view());
  } else if (!flavor->levels.empty() && !allHaveTopology(rules)) {
    return fmt::format("flavor {} is only for pods with a topology annotation", name.view());
  }
  if (!flavor->taints.empty()) {
    model::NodeFilter filter{.tolerations = podSet.needs->nodes.tolerations};
    addMissing(filter.tolerations, flavor->tolerations);
    const model::Node node{.taints = flavor->taints};
    if (const model::Taint* taint = untoleratedTaint(filter, node))
      return fmt::format("the taint {} of flavor {} is not tolerated", taint->key.view(), name.view());
  }
  if (agreesOnItsKeys(podSet.needs->nodes, flavor->nodeLabels)) return {};
  return fmt::format("flavor {} doesn't match the nodeSelector or nodeAffinity", name.view());
}

model::Labels Flavors::labelsUnder(const model::PodSetGrant& grant) const {
  model::Labels labels;
  for (const model::FlavorCharge& charge : grant.charges) {
    if (const model::Flavor* flavor = find(charge.flavor)) addMissing(labels, flavor->nodeLabels);
  }
  return labels;
}

std::vector<model::Toleration> Flavors::tolerationsUnder(const model::PodSetGrant& grant) const {
  std::vector<model::Toleration> tolerations;
  for (const model::FlavorCharge& charge : grant.charges) {
    if (const model::Flavor* flavor = find(charge.flavor)) addMissing(tolerations, flavor->tolerations);
  }
  return tolerations;
}

model::SharedNeeds Flavors::needsUnder(const model::PodSet& podSet, const model::PodSetGrant& grant,
                                       bool preferDomains) const {
  model::Needs needs = *podSet.needs;
  addMissing(needs.nodes.selector, labelsUnder(grant));
  addMissing(needs.nodes.tolerations, tolerationsUnder(grant));
  addMissing(needs.nodes.selector, grant.nodeSelector);
  addMissing(needs.nodes.tolerations, grant.tolerations);
  addMissing(needs.nodes.selector, podSet.neighbourhood.required);
  for (const auto& [key, value] : podSet.neighbourhood.preferred)
    needs.nodes.preferred.push_back({100, {.labels = {{.key = key, .values = {value}}}}});
  if (preferDomains && !grant.levels.empty() && !grant.domains.empty()) {
    model::Requirement inDomains{grant.levels.back()};
    for (const model::DomainCount& domain : grant.domains) {
      if (!domain.values.empty()) inDomains.values.push_back(domain.values.back());
    }
    needs.nodes.preferred.push_back({100, {.labels = {std::move(inDomains)}}});
  }
  return model::intern(std::move(needs));
}

std::span<const Symbol> Flavors::levelsUnder(const model::PodSetGrant& grant) const {
  for (const model::FlavorCharge& charge : grant.charges) {
    const model::Flavor* flavor = find(charge.flavor);
    if (flavor != nullptr && !flavor->levels.empty()) return flavor->levels;
  }
  return {};
}

}  // namespace muster::engine
