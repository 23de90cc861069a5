#pragma once

#include <vector>

#include "base/symbol.h"
#include "manifest/value.h"

namespace muster::dialect {

struct TopologyLevel {
  Symbol nodeLabel;
  Symbol alias;

  bool operator==(const TopologyLevel&) const = default;
};

// Widest first.
using Topology = std::vector<TopologyLevel>;

// KAI's and Kueue's Topology objects read alike. Throws InputError.
Topology decodeTopology(const manifest::Value& object);

}  // namespace muster::dialect
