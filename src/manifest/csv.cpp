#include "manifest/csv.h"

#include <csv.h>

#include <algorithm>
#include <cctype>
#include <memory>
#include <vector>

#include "base/error.h"
#include "base/limits.h"

namespace muster::manifest {
namespace {

// Spreadsheets write semicolons where the comma marks decimals, and tabs when cells are pasted.
char likeliestDelimiter(std::string_view text) {
  return std::ranges::max({',', ';', '\t'}, {},
                          [&](char mark) { return std::ranges::count(text.substr(0, 4096), mark); });
}

struct CsvRow {
  std::vector<std::string> fields;
  bool complete = false;
};

void keepCsvField(void* bytes, size_t size, void* row) {
  static_cast<CsvRow*>(row)->fields.emplace_back(std::string_view(static_cast<const char*>(bytes), size));
}

void endCsvRow(int /*terminator*/, void* row) { static_cast<CsvRow*>(row)->complete = true; }

}  // namespace

void forEachCsvRow(std::string_view text, const std::function<void(std::span<const std::string>, int line)>& take) {
  if (text.substr(0, 64).contains('\0')) refuseAt(1, "not UTF-8 text; save the file as CSV in UTF-8");
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  csv_parser parser{};
  csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI);
  const std::unique_ptr<csv_parser, void (*)(csv_parser*)> cleanup(&parser, csv_free);
  csv_set_delim(&parser, likeliestDelimiter(text));

  CsvRow row;
  int line = 0;
  int rowLine = 1;
  size_t rowBytes = 0;
  const auto handOver = [&] {
    if (!std::ranges::all_of(row.fields, &std::string::empty)) take(row.fields, rowLine);
    row.fields.clear();
    row.complete = false;
    rowBytes = 0;
  };
  // A line at a time, so that each row has its line and no exception crosses the C library.
  while (!text.empty()) {
    size_t size = std::min(text.find_first_of("\r\n"), text.size() - 1) + 1;
    if (text.substr(size - 1).starts_with("\r\n")) ++size;
    ++line;
    if (rowBytes == 0) rowLine = line;
    if (rowBytes > 0 || text.find_first_not_of(" \t\r\n") < size) rowBytes += size;
    if (rowBytes > kMaxObjectBytes) refuseAt(rowLine, "the row is larger than {} MiB", kMaxObjectBytes >> 20);
    if (csv_parse(&parser, text.data(), size, keepCsvField, endCsvRow, &row) != size) {
      refuseAt(line, "invalid CSV: a quote in the middle of a field");
    }
    text.remove_prefix(size);
    if (row.complete) handOver();
  }
  if (csv_fini(&parser, keepCsvField, endCsvRow, &row) != 0) refuseAt(rowLine, "invalid CSV: a quote is never closed");
  handOver();
}

size_t leastCsvRows(std::string_view text, std::string_view heading) {
  size_t rows = 0;
  size_t quote = text.find('"');
  bool quoted = false;
  for (size_t at = 0; at < text.size(); at = std::min(text.find('\n', at), text.size()) + 1) {
    for (; quote < at; quote = text.find('"', quote + 1)) quoted = !quoted;
    if (!quoted && std::isalnum(static_cast<unsigned char>(text[at])) != 0 && !text.substr(at).starts_with(heading))
      ++rows;
  }
  return rows;
}

std::string toCsvField(std::string_view text) {
  const bool padded = text.starts_with(' ') || text.ends_with(' ');
  if (!padded && text.find_first_of(",;\t\"\r\n") == std::string_view::npos) return std::string(text);
  std::string quoted(2 * text.size() + 2, '\0');
  quoted.resize(csv_write(quoted.data(), quoted.size(), text.data(), text.size()));
  return quoted;
}

}  // namespace muster::manifest
