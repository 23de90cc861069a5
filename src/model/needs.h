#pragma once

#include <memory>
#include <optional>
#include <string>

#include "model/node.h"

namespace muster::model {

struct Toleration {
  // Empty, with anyValue, tolerates every key.
  Symbol key;
  Symbol value;
  bool anyValue = false;
  // Absent tolerates every effect.
  std::optional<TaintEffect> effect;
};

// A node selector term. With no requirement at all it matches no node.
struct NodeTerm {
  Selector labels;
  // matchFields: these are tested against the node's name.
  Selector name;
};

struct PreferredNodeTerm {
  int weight = 0;
  NodeTerm term;
};

// What a pod asks of a node, whatever runs there.
struct NodeFilter {
  Labels selector;
  // Any one term must match.
  std::optional<std::vector<NodeTerm>> required;
  std::vector<PreferredNodeTerm> preferred;
  std::vector<Toleration> tolerations;
};

// Pods in a listed namespace, or in one that namespaceSelector matches. The reader fills in the pod's own namespace.
struct PodMatcher {
  Selector labels;
  std::vector<Symbol> namespaces;
  std::optional<Selector> namespaceSelector;
};

struct PodTerm {
  PodMatcher pods;
  Symbol topologyKey;
  // For preferred terms only; negative for anti-affinity.
  int weight = 0;
};

struct Spread {
  PodMatcher pods;
  Symbol topologyKey;
  int maxSkew = 1;
  int minDomains = 1;
  bool required = true;
  bool honourNodeAffinity = true;
  bool honourTaints = false;
};

struct HostPort {
  // Empty for every address.
  Symbol address;
  Symbol protocol;
  int port = 0;
};

// A slice of each of `devices` GPUs, in thousandths or in MiB. Whole GPUs are ordinary requests.
struct GpuShare {
  int devices = 0;
  int thousandths = 0;
  int64_t memoryMib = 0;
};

// All that decides where a pod fits.
struct Needs {
  // The pod's total. Its own slot in the node's pod count is implied.
  Resources requests;
  GpuShare gpuShare;
  NodeFilter nodes;
  std::vector<HostPort> hostPorts;
  std::vector<PodTerm> affinity;
  std::vector<PodTerm> antiAffinity;
  std::vector<PodTerm> preferredPods;
  std::vector<Spread> spread;
};

// Equal needs share one object, so that its address stands for them.
using SharedNeeds = std::shared_ptr<const Needs>;
SharedNeeds intern(Needs needs);

// Equal exactly when the arguments are.
std::string keyOf(const NodeFilter& filter);
std::string keyOf(const PodMatcher& matcher);

}  // namespace muster::model
