#pragma once

#include <map>
#include <random>
#include <string>

#include "manifest/value.h"

namespace muster::test {

// A pattern is YAML in which <a|b|c> stands for one of a, b and c, and $NAME for one of the parts. Both nest.
class Patterns {
 public:
  using Parts = std::map<std::string_view, std::string_view>;

  Patterns(unsigned seed, const Parts& parts) : random_(seed), parts_(parts) {}

  size_t below(size_t count) { return random_() % count; }
  bool oneIn(size_t count) { return count > 0 && below(count) == 0; }
  // Up to the | or > that ends the present choice.
  std::string expand(std::string_view& pattern);
  manifest::Value pick(std::string_view pattern);
  // Lists are appended.
  static void merge(manifest::Value& target, const manifest::Value& addition);

 private:
  std::mt19937 random_;
  const Parts& parts_;
};

}  // namespace muster::test
