#include "launch/ranks/array.h"

#include <set>

#include "base/error.h"
#include "base/shell.h"
#include "base/strings.h"
#include "dialect/core/fields.h"
#include "launch/ranks/order.h"

namespace muster::launch {

TaskArray parseArray(std::string_view text) {
  const auto number = [&](std::string_view digits, int least) {
    const int value = dialect::parseInteger(digits).value_or(-1);
    if (value < least) refuse("--array must be like 0-199%16, 1,3,5 or 0-15:4, not {:.100}", shellQuoted(text));
    return value;
  };
  TaskArray array;
  const size_t percent = text.find('%');
  if (percent != std::string_view::npos) array.atOnce = number(text.substr(percent + 1), 1);
  std::set<int> seen;
  std::vector<std::string> braces;
  for (const std::string_view item : split(text.substr(0, percent), ',')) {
    const size_t colon = item.find(':');
    const std::string_view range = item.substr(0, colon);
    const int step = colon == std::string_view::npos ? 1 : number(item.substr(colon + 1), 1);
    const int first = number(range.substr(0, range.find('-')), 0);
    const int last = number(range.substr(range.find('-') + 1), first);
    if (last >= kMaxRanks) refuse("--array takes indexes below {}, not {}", kMaxRanks, last);
    for (int64_t index = first; index <= last; index += step) {
      if (!seen.insert(static_cast<int>(index)).second) refuse("--array has the index {} twice", index);
      if (std::ssize(seen) > kMostArrayTasks) refuse("--array takes at most {} tasks", kMostArrayTasks);
      array.indexes.push_back(static_cast<int>(index));
    }
    braces.push_back(first == last ? std::to_string(first) : fmt::format("{{{}..{}..{}}}", first, last, step));
  }
  array.braces = joined(braces, " ");
  return array;
}

}  // namespace muster::launch
