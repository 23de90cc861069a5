#include "report/section.h"

#include <fmt/core.h>

namespace muster::report {
namespace {

constexpr size_t kMostRows = 40;

}  // namespace

void Section::add(std::vector<std::string> row) {
  if (++rows_ <= kMostRows) table_.add(std::move(row));
}

std::string Section::render(std::string_view whenEmpty) const {
  if (rows_ == 0) return whenEmpty.empty() ? "" : fmt::format("{}\n\n", whenEmpty);
  const std::string rest =
      rows_ > kMostRows ? fmt::format("  and {} more; -o json lists all\n", rows_ - kMostRows) : "";
  return fmt::format("{}:\n{}{}\n", title_, table_.render("  "), rest);
}

}  // namespace muster::report
