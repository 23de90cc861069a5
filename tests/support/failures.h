#pragma once

#include <gtest/gtest.h>

#include <string>

#include "base/error.h"

namespace muster::test {

// The message of the error that the action throws, or "nothing was thrown".
template <typename Thrown = Error, typename Action>
std::string messageOf(const Action& action) {
  try {
    action();
  } catch (const Thrown& error) {
    return error.what();
  }
  return "nothing was thrown";
}

inline testing::AssertionResult mentions(std::string_view text, std::string_view part) {
  if (text.contains(part)) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "\"" << part << "\" is not in: " << text;
}

inline size_t timesIn(std::string_view text, std::string_view part) {
  size_t times = 0;
  for (size_t at = text.find(part); at != std::string_view::npos; at = text.find(part, at + 1)) ++times;
  return times;
}

}  // namespace muster::test
