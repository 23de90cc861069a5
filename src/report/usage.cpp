#include "report/usage.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <map>

#include "base/text.h"
#include "control/queue_index.h"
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

}  // namespace

void Usage::Row::add(const dialect::Attempt& attempt) {
  ++attempts;
  const std::array seconds{attempt.gpus.seconds, attempt.gpus.borrowedSeconds, attempt.tpus.seconds,
                           attempt.tpus.borrowedSeconds};
  for (size_t column = 0; column < hours.size(); ++column) hours[column] += seconds[column] / toSeconds(kHour);
}

Usage::Usage(const std::vector<dialect::Attempt>& attempts, std::string by) : by_(std::move(by)) {
  std::map<std::string, Row> byName;
  for (const dialect::Attempt& attempt : attempts) {
    std::string name(by_ == "queue" ? control::queueNameOf(attempt.queueId) : attempt.namespaceName.view());
    if (by_ == "job") name += fmt::format("/{}", attempt.name.view());
    byName.try_emplace(name, Row{name}).first->second.add(attempt);
    total_.add(attempt);
    from_ = std::min(from_, attempt.started);
    to_ = std::max(to_, attempt.ended);
  }
  for (auto& [name, row] : byName) rows_.push_back(std::move(row));
}

std::string Usage::table() const {
  if (rows_.empty()) return "No attempt has ended in these logs.\n";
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
  return fmt::format("{}\n{} from {} to {}.\n", table.render(), counted(total_.attempts, "attempt"),
                     formatTimestamp(from_), formatTimestamp(to_));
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
  return Value::object({{"from", rows_.empty() ? Value() : formatTimestamp(from_)},
                        {"to", rows_.empty() ? Value() : formatTimestamp(to_)},
                        {"rows", std::move(rows)},
                        {"total", withFigures({}, total_)}});
}

}  // namespace muster::report
