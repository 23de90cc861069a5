#pragma once

#include "report/table.h"

namespace muster::report {

// A titled table of bounded length; nothing at all if it has no rows.
class Section {
 public:
  Section(std::string title, std::vector<std::string> headings)
      : title_(std::move(title)), table_(std::move(headings)) {}

  void add(std::vector<std::string> row);
  std::string render(std::string_view whenEmpty = {}) const;

 private:
  std::string title_;
  Table table_;
  size_t rows_ = 0;
};

inline std::string orDash(std::string_view text) { return std::string(text.empty() ? "-" : text); }

}  // namespace muster::report
