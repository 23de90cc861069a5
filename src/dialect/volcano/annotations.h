#pragma once

#include <string>

#include "dialect/core/pod.h"

// What Volcano's plugins read from pods, their owners and PodGroups.
namespace muster::dialect::volcano {

inline constexpr std::string_view kPreemptable = "volcano.sh/preemptable";
inline constexpr std::string_view kTopologyMode = "volcano.sh/network-topology-mode";
inline constexpr std::string_view kHighestTier = "volcano.sh/network-topology-highest-tier";

// Whether the object opts out of eviction, or asks for a protection that only never evicting it can give. `label` is
// its value of kPreemptable.
bool forbidsEviction(const model::Labels& annotations, std::string_view label = {});
// Names a wish that muster does not act on, or is empty.
std::string idleAnnotation(const model::Labels& annotations);
// Names a need that only Volcano's own scheduler can meet, or is empty.
std::string unsupportedNeed(const Pod& pod);

}  // namespace muster::dialect::volcano
