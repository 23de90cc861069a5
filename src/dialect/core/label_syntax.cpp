#include "dialect/core/label_syntax.h"

#include <re2/re2.h>

namespace muster::dialect {

bool isLabelKey(std::string_view text) {
  static const RE2 kKey(R"(([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)");
  return RE2::FullMatch({text.data(), text.size()}, kKey);
}

bool isLabelValue(std::string_view text) {
  static const RE2 kValue(R"(([A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?)?)");
  return RE2::FullMatch({text.data(), text.size()}, kValue);
}

}  // namespace muster::dialect
