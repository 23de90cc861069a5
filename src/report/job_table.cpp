#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "report/jobs.h"
#include "report/simulation.h"
#include "report/table.h"

namespace muster::report {
namespace {

using manifest::Value;

constexpr size_t kJobTableWidth = 120;

struct JobColumn {
  std::string heading;
  // A cell may be cut to the first width, and if the table is still too wide, to the second. With 0 it is never cut.
  size_t fair = 0;
  size_t least = 0;
};

std::string spanIn(const Value& seconds) {
  return seconds.integer() == 0 ? "0s" : roughDuration(seconds.integer() * kSecond);
}

// "ada@example.org" and "system:serviceaccount:team:ada" are both "ada".
std::string shortUser(std::string_view user) {
  if (user.starts_with("system:serviceaccount:")) user.remove_prefix(user.rfind(':') + 1);
  return std::string(user.substr(0, user.find('@')));
}

std::string gpusCell(const Value& job) {
  std::string_view model = job["model"].text();
  for (const std::string_view maker : {"nvidia-", "tesla-"}) {
    if (lowerCase(model).starts_with(maker)) model.remove_prefix(maker.size());
  }
  const double gpus = job["gpus"].number();
  return fmt::format("{:g}{}{}", gpus, model.empty() || gpus == 0 ? "" : " ", gpus == 0 ? "" : model);
}

std::string timeCell(const Value& job) {
  if (!job["runSeconds"].isNull()) return "ran " + spanIn(job["runSeconds"]);
  if (!job["notBeforeSeconds"].isNull()) return "in >" + spanIn(job["notBeforeSeconds"]);
  const Value& start = job["expectedStartSeconds"];
  if (start.isNull()) return {};
  return start.integer() == 0 ? "now" : "in " + spanIn(start);
}

// This narrows the columns, the widest of those that may be cut first, and returns the gap that fits between them.
size_t fitColumns(const std::vector<JobColumn>& columns, std::vector<size_t>& widths) {
  const auto fits = [&](size_t gap) {
    return std::accumulate(widths.begin(), widths.end(), gap * (widths.size() - 1)) <= kJobTableWidth;
  };
  const auto narrow = [&](size_t JobColumn::* floor, size_t gap) {
    while (!fits(gap)) {
      size_t* widest = nullptr;
      for (size_t index = 0; index < columns.size(); ++index) {
        const bool gives = columns[index].*floor > 0 && widths[index] > columns[index].*floor;
        if (gives && (widest == nullptr || widths[index] > *widest)) widest = &widths[index];
      }
      if (widest == nullptr) return false;
      --*widest;
    }
    return true;
  };
  if (narrow(&JobColumn::fair, 3)) return 3;
  return narrow(&JobColumn::least, 2) ? 2 : 1;
}

}  // namespace

std::string jobTable(std::span<const Value> jobs, bool withNamespace) {
  std::vector<JobColumn> columns{{"NAME"},  {"USER", 10, 5}, {"QUEUE", 10, 5}, {"GPUS", 12, 5},
                                 {"STATE"}, {"PLACE"},       {"TIME"},         {"REASON", 24, 8}};
  if (withNamespace) columns.insert(columns.begin(), {"NAMESPACE"});
  std::vector<std::vector<std::string>> rows(1);
  for (const JobColumn& column : columns) rows[0].push_back(column.heading);
  for (const Value& job : jobs) {
    std::vector<std::string>& row = rows.emplace_back();
    if (withNamespace) row.emplace_back(job["namespace"].text());
    row.insert(row.end(), {std::string(job["name"].text()), shortUser(job["user"].text()),
                           std::string(job["queue"].text()), gpusCell(job), std::string(job["state"].text()),
                           job["place"].isNull() ? "" : std::to_string(job["place"].integer()), timeCell(job),
                           std::string(job["reason"].text())});
  }
  std::vector<size_t> widths(columns.size());
  for (std::vector<std::string>& row : rows) {
    for (size_t index = 0; index < row.size(); ++index) {
      row[index] = row[index].empty() && index + 1 < row.size() ? "-" : printable(row[index]);
      widths[index] = std::min(std::max(widths[index], displayWidth(row[index])), 2 * kJobTableWidth + 16);
    }
  }
  const size_t gap = fitColumns(columns, widths);
  Table table;
  for (std::vector<std::string>& row : rows) {
    for (size_t index = 0; index < row.size(); ++index) row[index] = cutTo(row[index], widths[index]);
    table.add(std::move(row));
  }
  return table.render({}, gap);
}

bool isSettled(const Value& job) {
  if (job.isNull()) return false;
  if (job["state"].text() == "Starting") return !job["runSeconds"].isNull();
  if (job["state"].text() != "Waiting") return true;
  return job["place"].isNull() ? !job["message"].text().empty() : job["expectedStartSeconds"] != Value(0);
}

std::string prospectsText(const Value& job) {
  const std::string_view state = job["state"].text();
  if (state != "Waiting")
    return state == "Failed" ? "It has failed."
                             : fmt::format("It is {}.", state == "Succeeded" ? "done" : lowerCase(state));
  if (job["place"].isNull()) return printable(fmt::format("It is not in line yet: {}.", job["message"].text()));
  const std::string place =
      fmt::format("It is number {} in line in queue {}", job["place"].integer(), job["queue"].text());
  const Value& start = job["expectedStartSeconds"];
  if (start == Value(0)) return printable(place + ", and should start now.");
  if (!start.isNull()) return printable(fmt::format("{}, and should start in {}.", place, spanIn(start)));
  if (!job["notBeforeSeconds"].isNull())
    return printable(fmt::format("{}, and should not start within {}.", place, spanIn(job["notBeforeSeconds"])));
  return printable(fmt::format("{}, with no expected start: {}. `muster explain {}` has more.", place,
                               job["message"].text(), job["name"].text()));
}

}  // namespace muster::report
