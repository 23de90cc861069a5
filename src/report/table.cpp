#include "report/table.h"

#include <fmt/core.h>
#include <utf8proc.h>

#include <algorithm>

namespace muster::report {
namespace {

// Calls back with each character's code point, or -1 for a byte that is not UTF-8, and its bytes.
template <typename Visit>
void forEachCharacter(std::string_view text, const Visit& visit) {
  while (!text.empty()) {
    utf8proc_int32_t code = -1;
    const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
    const size_t size = std::max<utf8proc_ssize_t>(1, utf8proc_iterate(bytes, std::ssize(text), &code));
    visit(code, text.substr(0, size));
    text.remove_prefix(size);
  }
}

bool isPlainAscii(std::string_view text) {
  return std::ranges::all_of(text, [](char byte) { return byte >= ' ' && byte <= '~'; });
}

}  // namespace

size_t displayWidth(std::string_view text) {
  if (isPlainAscii(text)) return text.size();
  size_t width = 0;
  forEachCharacter(text, [&](int code, std::string_view /*bytes*/) { width += utf8proc_charwidth(code); });
  return width;
}

std::string cutTo(std::string_view text, size_t width) {
  if (displayWidth(text) <= width) return std::string(text);
  std::string kept;
  size_t used = 0;
  forEachCharacter(text, [&](int code, std::string_view bytes) {
    used += utf8proc_charwidth(code);
    if (used < width) kept += bytes;
  });
  return kept + "…";
}

std::string printable(std::string_view text) {
  if (isPlainAscii(text)) return std::string(text);
  std::string shown;
  forEachCharacter(text, [&](int code, std::string_view bytes) {
    if (code >= 0 && utf8proc_category(code) != UTF8PROC_CATEGORY_CC) {
      shown += bytes;
      return;
    }
    for (const char byte : bytes) shown += fmt::format("\\x{:02x}", static_cast<unsigned char>(byte));
  });
  return shown;
}

Table::Table(std::vector<std::string> headings) {
  if (!headings.empty()) add(std::move(headings));
}

void Table::add(std::vector<std::string> row) {
  for (std::string& cell : row) cell = printable(cell);
  rows_.push_back(std::move(row));
}

std::string Table::render(std::string_view indent, size_t gap) const {
  std::vector<size_t> widths;
  for (const auto& row : rows_) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], displayWidth(row[column]));
    }
  }
  std::string text;
  for (const auto& row : rows_) {
    std::string line(indent);
    for (size_t column = 0; column < row.size(); ++column) {
      line += row[column];
      if (column + 1 < row.size()) line.append(widths[column] + gap - displayWidth(row[column]), ' ');
    }
    line.erase(line.find_last_not_of(' ') + 1);
    text += line + '\n';
  }
  return text;
}

}  // namespace muster::report
