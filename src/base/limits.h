#pragma once

#include <cstddef>

namespace muster {

inline constexpr size_t kMaxNodes = 1'000'000;
inline constexpr size_t kMaxPods = 10'000'000;
inline constexpr size_t kMaxObjectBytes = size_t{3} << 20;
inline constexpr int kMaxNesting = 100;
inline constexpr int kMaxTreeDepth = 32;
inline constexpr size_t kMaxAliasExpansion = 100;

}  // namespace muster
