#pragma once

#include <string>
#include <vector>

#include "manifest/value.h"

// Between Kueue's two API versions. These use no Symbol, so any thread may call them.
namespace muster::dialect::kueue {

inline constexpr std::string_view kV1beta1 = "kueue.x-k8s.io/v1beta1";
inline constexpr std::string_view kV1beta2 = "kueue.x-k8s.io/v1beta2";

// Both go by the fields that are there, whatever the apiVersion says: with no conversion webhook, an API server only
// relabels an object. So decode every object through toV1beta2. It needs its `kind`. Lines are kept.
// They throw InputError for a field of the wrong type.
manifest::Value toV1beta2(manifest::Value object);
manifest::Value toV1beta1(manifest::Value object);

struct AssignedDomain {
  // One for each level.
  std::vector<std::string> values;
  int count = 0;

  bool operator==(const AssignedDomain&) const = default;
};

// A pod set's topologyAssignment: read in either version's form, written in v1beta2's.
std::vector<AssignedDomain> decodeAssignedDomains(const manifest::Value& topologyAssignment);
manifest::Value encodeTopologyAssignment(const std::vector<std::string>& levels,
                                         const std::vector<AssignedDomain>& domains);

}  // namespace muster::dialect::kueue
