#pragma once

#include <span>
#include <string_view>

namespace muster {

// A file from assets/, embedded at build time.
struct Asset {
  std::string_view name;
  std::string_view content;
};

std::span<const Asset> assets();
std::string_view asset(std::string_view name);

}  // namespace muster
