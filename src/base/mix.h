#pragma once

#include <cstdint>

namespace muster {

// Folds values into a 64-bit fingerprint, which stands for equality wherever a collision could not overcommit a node.
template <typename... Values>
constexpr uint64_t mix(uint64_t seed, Values... values) {
  const auto fold = [&](uint64_t value) {
    seed = (seed * 0x9e3779b97f4a7c15 + 0x632be59bd9b4e019) ^ value;
    seed = (seed ^ (seed >> 32)) * 0xd6e8feb86659fd93;
    seed = (seed ^ (seed >> 32)) * 0xd6e8feb86659fd93;
    seed ^= seed >> 32;
  };
  (fold(static_cast<uint64_t>(values)), ...);
  return seed;
}

}  // namespace muster
