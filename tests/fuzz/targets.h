#pragma once

#include <span>
#include <string_view>

namespace muster::test {

// Gives bytes to a parser. It throws Error where that refuses them. Any other exception is a finding.
struct FuzzTarget {
  // Also the folder of its seeds.
  std::string_view name;
  void (*run)(std::string_view input);
};

std::span<const FuzzTarget> fuzzTargets();

}  // namespace muster::test
