#pragma once

#include <memory>
#include <optional>
#include <string>

#include "model/device.h"

namespace muster::model {

struct Toleration {
  // With anyValue, an empty key tolerates every key.
  Symbol key;
  Symbol value;
  bool anyValue = false;
  // Without an effect it tolerates every effect.
  std::optional<TaintEffect> effect;

  bool tolerates(const Taint& taint) const {
    return (!effect || effect == taint.effect) && (key.empty() || key == taint.key) &&
           (anyValue || value == taint.value);
  }
  bool operator==(const Toleration&) const = default;
};

struct PreferredNodeTerm {
  int weight = 0;
  NodeTerm term;
};

// A reach is the nodes from which something that the pod uses, such as a volume, can be reached. Any one term must
// match.
struct Reach {
  // Messages name this field, such as "spec.volumes[data]".
  Symbol of;
  std::vector<NodeTerm> terms;
};

// A filter is what a pod asks of a node, whatever runs there.
struct NodeFilter {
  Labels selector;
  // Any one term must match.
  std::optional<std::vector<NodeTerm>> required;
  std::vector<PreferredNodeTerm> preferred;
  std::vector<Toleration> tolerations;
  std::vector<Reach> reaches;
};

// This matches pods in a listed namespace, or in one that namespaceSelector matches. The reader fills in the pod's own.
struct PodMatcher {
  Selector labels;
  std::vector<Symbol> namespaces;
  std::optional<Selector> namespaceSelector;
};

struct PodTerm {
  PodMatcher pods;
  Symbol topologyKey;
  // Only preferred terms have a weight, which is negative for anti-affinity.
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
  // This is empty for every address.
  Symbol address;
  Symbol protocol;
  int port = 0;
};

// A share is a slice of each of `devices` GPUs, in thousandths or in MiB. Whole GPUs are ordinary requests.
struct GpuShare {
  int devices = 0;
  int thousandths = 0;
  int64_t memoryMib = 0;
};

struct Volume {
  // The volume counts against this driver's limit on a node's volumes, or against none if this is empty.
  Symbol driver;
  // Pods that give the same name use one volume, which a node attaches once. The name is empty for the pod's own.
  Symbol sharedAs;
  // Only one of those pods may have it at a time.
  bool exclusive = false;
};

// Needs are all that decides where a pod fits.
struct Needs {
  // This is the pod's total. Its own slot in the node's pod count is implied.
  Resources requests;
  // The pod's claims may take this beyond `requests`. Its queue must allow for it, but a node need not have it.
  Resources surcharge;
  GpuShare gpuShare;
  NodeFilter nodes;
  std::vector<HostPort> hostPorts;
  std::vector<PodTerm> affinity;
  std::vector<PodTerm> antiAffinity;
  std::vector<PodTerm> preferredPods;
  std::vector<Spread> spread;
  std::vector<DeviceClaim> claims;
  std::vector<Volume> volumes;
};

bool usesAccelerators(const Needs& needs);

// Equal needs share one object, so that its address stands for them.
using SharedNeeds = std::shared_ptr<const Needs>;
SharedNeeds intern(Needs needs);

// The results are equal exactly when the arguments are.
std::string keyOf(const NodeFilter& filter);
std::string keyOf(const PodMatcher& matcher);

}  // namespace muster::model
