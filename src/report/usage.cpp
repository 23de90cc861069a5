#include "report/usage.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <map>

#include "base/text.h"
#include "manifest/csv.h"
#include "report/table.h"

namespace muster::report {
namespace {

constexpr std::array<std::string_view, 4> kHourFields{"gpuHours", "borrowedGpuHours", "tpuHours", "borrowedTpuHours"};

double toMillionths(double hours) { return std::round(hours * 1e6) / 1e6; }

// A short run must not look like none.
std::string hoursCell(double hours) { return fmt::format("{:.{}f}", hours, hours > 0 && hours < 1 ? 4 : 1); }

// A spreadsheet runs what starts like a formula, even in quotes. Quotes tell its import that 1e5 is a name.
std::string textField(const std::string& text) {
  const size_t first = text.find_first_not_of(" \t\r\n");
  const bool formula = first != 0 || std::string_view("=+-@").contains(text[0]);
  const std::string field = manifest::toCsvField(formula ? "'" + text : text);
  return std::isdigit(static_cast<unsigned char>(field[0])) != 0 ? '"' + field + '"' : field;
}

std::string nameOfRow(const dialect::UseRow& row, std::string_view by) {
  if (by == "queue") return row.queue.str();
  if (by == "namespace") return row.namespaceName.str();
  if (by == "job") return fmt::format("{}/{}", row.namespaceName.view(), row.job.view());
  const Symbol& name = by == "user" ? row.user : row.model;
  return name.empty() ? "<none>" : name.str();
}

}  // namespace

void Usage::Row::add(const dialect::UseRow& use) {
  attempts += use.attempts;
  for (size_t column = 0; column < hours.size(); ++column) hours[column] += use.seconds[column] / toSeconds(kHour);
}

Usage::Usage(const dialect::UseReport& use, std::string by)
    : by_(std::move(by)),
      from_(std::min(use.from, use.to)),
      to_(use.to),
      running_(use.running),
      warnings_(use.warnings) {
  std::map<std::string, Row> byName;
  for (const dialect::UseRow& row : use.rows) {
    const std::string name = nameOfRow(row, by_);
    byName.try_emplace(name, Row{name}).first->second.add(row);
    total_.add(row);
  }
  for (auto& [name, row] : byName) rows_.push_back(std::move(row));
}

std::string Usage::table() const {
  // TPUs get columns only where there are any.
  const size_t columns = total_.hours[2] > 0 ? 4 : 2;
  std::vector<std::string> headings{by_, "ATTEMPTS", "GPU HOURS", "BORROWED", "TPU HOURS", "BORROWED"};
  for (char& letter : headings[0]) letter = static_cast<char>(std::toupper(letter));
  headings.resize(2 + columns);
  Table table(std::move(headings));
  const auto addRow = [&](const std::string& name, const Row& row) {
    std::vector<std::string> cells{name, std::to_string(row.attempts)};
    for (size_t column = 0; column < columns; ++column) cells.push_back(hoursCell(row.hours[column]));
    table.add(std::move(cells));
  };
  for (const Row& row : rows_) addRow(row.name, row);
  if (rows_.size() > 1) addRow("TOTAL", total_);
  return fmt::format("{}\n{} from {} to {}.{}\n", table.render(), counted(total_.attempts, "attempt"),
                     formatTimestamp(from_), formatTimestamp(to_),
                     running_ > 0 ? fmt::format(" {} still running.", running_) : "");
}

std::string Usage::csv() const {
  std::string text = by_ + ",attempts";
  for (const std::string_view field : kHourFields) text += fmt::format(",{}", field);
  for (const Row& row : rows_) {
    text += fmt::format("\n{},{}", textField(row.name), row.attempts);
    for (const double hours : row.hours) text += fmt::format(",{:.6f}", hours);
  }
  return text + '\n';
}

manifest::Value Usage::value() const {
  using manifest::Value;
  const auto withFigures = [](Value object, const Row& row) {
    object.add("attempts", row.attempts);
    for (size_t column = 0; column < row.hours.size(); ++column)
      object.at(kHourFields[column]) = toMillionths(row.hours[column]);
    return object;
  };
  Value rows = Value::array();
  for (const Row& row : rows_) rows.push(withFigures(Value::object({{by_, row.name}}), row));
  Value warnings = Value::array();
  for (const std::string& warning : warnings_) warnings.push(warning);
  return Value::object({{"from", rows_.empty() ? Value() : formatTimestamp(from_)},
                        {"to", rows_.empty() ? Value() : formatTimestamp(to_)},
                        {"rows", std::move(rows)},
                        {"total", withFigures({}, total_)},
                        {"running", running_},
                        {"warnings", std::move(warnings)}});
}

}  // namespace muster::report
