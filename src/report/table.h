#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace muster::report {

// Columns aligned as kubectl prints them. Control characters in a cell are shown, not obeyed.
class Table {
 public:
  // With no headings there is no heading line.
  explicit Table(std::vector<std::string> headings = {});

  void add(std::vector<std::string> row);
  // Each line ends in a newline.
  std::string render(std::string_view indent = {}, size_t gap = 3) const;

 private:
  std::vector<std::vector<std::string>> rows_;
};

// Text from users or servers, made safe for a terminal.
std::string printable(std::string_view text);
// These two take printable text. One that is cut ends in an ellipsis.
size_t displayWidth(std::string_view text);
std::string cutTo(std::string_view text, size_t width);

}  // namespace muster::report
