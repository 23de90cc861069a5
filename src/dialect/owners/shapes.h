#pragma once

#include "dialect/owners/owner.h"

namespace muster::dialect {

inline constexpr std::string_view kTopologyAnnotation = "kai.scheduler/topology";
inline constexpr std::string_view kRequiredPlacement = "kai.scheduler/topology-required-placement";
inline constexpr std::string_view kSegmentSize = "kai.scheduler/segment-size";
inline constexpr std::string_view kBatchMinimum = "kai.scheduler/batch-min-member";

// Reads the gang that a job's spec describes, by the grouping of its kind. Throws InputError.
void decodeShapeOf(const manifest::Value& object, Owner& owner);

// KAI's topology annotations, else Kueue's. `topology` stands in where they name no Topology.
TopologyRequest annotatedTopology(const model::Labels& annotations, std::string_view topology = {});

}  // namespace muster::dialect
