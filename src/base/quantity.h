#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace muster {

// Larger quantities are capped, so that sums cannot overflow.
inline constexpr int64_t kMaxQuantity = int64_t{1} << 54;

// A Kubernetes quantity ("500m", "1.5Gi", "1e3"), rounded away from zero to a whole number or to thousandths.
std::optional<int64_t> parseQuantity(std::string_view text);
std::optional<int64_t> parseMilliQuantity(std::string_view text);

// For people: "1.5Gi".
std::string formatBytes(double bytes);

}  // namespace muster
