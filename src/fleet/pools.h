#pragma once

#include <string>
#include <vector>

#include "fleet/spec.h"
#include "manifest/value.h"

// A fleet's named node pools. Nodes are numbered through the fleet: those of no pool, then those that each pool starts
// with, then those that each pool may gain.
namespace muster::fleet {

// These three throw InputError.
std::vector<NodePool> decodePools(const manifest::Value& list);
std::vector<NodePool> readPools(const std::string& file);
void checkPools(const Spec& spec);
manifest::Value encodePools(const std::vector<NodePool>& pools);

// From key[=value]:effect.
manifest::Value taintOf(std::string_view text);

bool grows(const Spec& spec);
// The nodes that exist from the start, in pools or not.
int fixedNodeCount(const Spec& spec);

struct PoolPlace {
  // Null for a node of no pool.
  const NodePool* pool = nullptr;
  int position = 0;
};

PoolPlace placeOf(const Spec& spec, int nodeIndex);
// Of the first node that one of the spec's pools may gain.
int firstGainedIndex(const Spec& spec, const NodePool& pool);
// Whether the provisioner added this node, to a pool that still grows.
bool isGained(const Spec& spec, const manifest::Value& node);

}  // namespace muster::fleet
