#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <string>
#include <string_view>

namespace muster {

// Iteration order is arbitrary, and must never decide anything.
template <typename Key, typename Mapped>
using HashMap = boost::unordered_flat_map<Key, Mapped>;

struct TextHash {
  using is_transparent = void;
  size_t operator()(std::string_view text) const { return std::hash<std::string_view>{}(text); }
};

// Can be searched with a string_view.
template <typename Mapped>
using TextMap = boost::unordered_flat_map<std::string, Mapped, TextHash, std::equal_to<>>;

}  // namespace muster
