#pragma once

#include "engine/fit/nodes.h"
#include "model/admission.h"
#include "model/quota.h"

namespace muster::engine {

// Holds the flavors, and says what follows for the pods that get one.
class Flavors {
 public:
  explicit Flavors(Nodes& nodes) : nodes_(nodes) {}

  void replace(std::vector<model::Flavor> flavors);
  // This returns null for an unknown name.
  const model::Flavor* find(const Symbol& name) const;
  void noteLayoutChange() { onNodes_.clear(); }
  // Says whether any node has its labels, whatever state that is in.
  bool hasNodes(const model::Flavor& flavor);

  // Says why the pod set cannot have the flavor. The result is empty if it can.
  std::string mismatch(const model::AdmissionRules& rules, const model::PodSet& podSet, const Symbol& name,
                       bool needsTopology) const;
  // The node labels of the granted flavors.
  model::Labels labelsUnder(const model::PodSetGrant& grant) const;
  std::vector<model::Toleration> tolerationsUnder(const model::PodSetGrant& grant) const;
  model::SharedNeeds needsUnder(const model::PodSet& podSet, const model::PodSetGrant& grant, bool preferDomains) const;
  // Returns the levels of the first granted flavor that has a topology.
  std::span<const Symbol> levelsUnder(const model::PodSetGrant& grant) const;

 private:
  bool allHaveTopology(const model::AdmissionRules& rules) const;

  Nodes& nodes_;
  HashMap<Symbol, model::Flavor> flavors_;
  HashMap<Symbol, bool> onNodes_;
};

}  // namespace muster::engine
