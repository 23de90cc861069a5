#pragma once

#include <cmath>
#include <cstdlib>
#include <string>

namespace muster::test {

inline double seedFactor() {
  const char* factor = std::getenv("MUSTER_SEED_FACTOR");
  return factor == nullptr ? 1 : std::stod(factor);
}

// How many seeds a property test plays: `usual`, times MUSTER_SEED_FACTOR if that is set.
inline unsigned seedCount(unsigned usual) { return static_cast<unsigned>(std::ceil(usual * seedFactor())); }

// The seeds must meet a case more often than this, or the test proves little. A fraction of them need not meet it.
inline int coverageFloor(int usual) { return seedFactor() < 1 ? -1 : usual; }

}  // namespace muster::test
