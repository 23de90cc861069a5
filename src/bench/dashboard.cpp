#include "bench/dashboard.h"

#include <algorithm>
#include <cmath>

#include "base/assets.h"
#include "base/error.h"
#include "base/text.h"
#include "bench/figures.h"
#include "report/page.h"
#include "report/table.h"

namespace muster::bench {
namespace {

using manifest::Value;

std::string problemsOf(const Result& run) {
  std::string text = run.partial;
  for (const std::string& failure : run.failures) text += (text.empty() ? "" : "; ") + failure;
  return text;
}

Value cellsOf(std::span<const std::string> texts) {
  Value cells;
  for (const std::string& text : texts) cells.push(Value::object({{"text", text}}));
  return cells;
}

Value runRow(const Result& run) {
  return Value::object({{"time", formatTimestamp(run.startedAt)},
                        {"scheduler", run.scheduler},
                        {"status", run.status()},
                        {"tone", run.passed() ? "good" : "bad"},
                        {"done", fmt::format("{} of {}", run.jobs.done, run.jobs.planned)},
                        {"rate", run.podsPerSecond ? formatFigure(*run.podsPerSecond, "") : "-"},
                        {"setting", fmt::format("{}, {} cores", run.serverVersion, run.cores)},
                        {"problems", problemsOf(run)}});
}

Value sectionOf(const Contest& contest, std::span<const Result> results) {
  const auto table = tabulate(contest);
  Value section = Value::object({{"load", contest.load}, {"headings", cellsOf(std::span(table[0]).subspan(1))}});
  for (const auto& row : std::span(table).subspan(1)) {
    const bool percentile = row[0].ends_with(" p50") || row[0].ends_with(" p90") || row[0].ends_with(" p99");
    section.at(percentile ? "latencyRows" : "rows")
        .push(Value::object({{"name", row[0]}, {"cells", cellsOf(std::span(row).subspan(1))}}));
  }
  section.at("incomplete") = !std::ranges::all_of(contest.contenders, &Contender::passed);
  for (const Result& run : results) {
    if (run.load() == contest.load) section.at("runs").push(runRow(run));
  }
  std::ranges::reverse(section.at("runs").editItems());
  return section;
}

// Every run gives the trend its figures; only the latest ones bring their curves.
Value chartDataOf(const Contest& contest, std::span<const Result> results) {
  Value data = Value::object({{"figures", Value::array()}});
  for (const Figure& figure : contest.figures()) {
    data.at("figures").push(Value::object({{"name", figure.name}, {"unit", figure.unit}}));
  }
  for (const Contender& contender : contest.contenders) {
    data.at("schedulers").push(contender.scheduler);
    for (const Result* run : contender.runs) data.at("latest").push(encodeResult(*run));
  }
  for (const Result& run : results) {
    if (run.load() != contest.load) continue;
    Value figures = Value::object();
    for (const Figure& figure : figuresOf(run)) {
      if (std::isfinite(figure.value)) figures.add(figure.name, figure.value);
    }
    data.at("history").push(Value::object({{"scheduler", run.scheduler},
                                           {"time", formatTimestamp(run.startedAt)},
                                           {"status", run.status()},
                                           {"figures", figures}}));
  }
  return data;
}

}  // namespace

std::string renderDashboard(std::span<const Result> results,
                            const std::optional<std::vector<std::string>>& regressions) {
  Value view = Value::object(
      {{"runCount", counted(results.size(), "run")}, {"withinBaseline", regressions && regressions->empty()}});
  if (regressions) view.at("regressions") = cellsOf(*regressions);
  Value charts = Value::array();
  for (const Contest& contest : contestsOf(results)) {
    view.at("sections").push(sectionOf(contest, results));
    charts.push(chartDataOf(contest, results));
  }
  return report::renderPage({.title = "Scheduler benchmark",
                             .body = report::renderTemplate(asset("bench/dashboard.html"), view),
                             .data = charts,
                             .script = asset("bench/dashboard.js")});
}

std::string renderSummary(std::span<const Result> results) {
  std::string text;
  for (const Contest& contest : contestsOf(results)) {
    // Ratios get a table of their own, to fit a terminal.
    const auto ratiosFrom = std::ssize(contest.contenders) + 1;
    report::Table values;
    report::Table ratios;
    for (const auto& row : tabulate(contest)) {
      values.add({row.begin(), row.begin() + ratiosFrom});
      std::vector<std::string> rest(row.begin() + ratiosFrom - 1, row.end());
      rest[0] = row[0];
      if (rest.size() > 1 && !rest[1].empty()) ratios.add(rest);
    }
    text += fmt::format("{}{}\n\n{}", text.empty() ? "" : "\n", report::printable(contest.load), values.render());
    if (contest.contenders.size() > 1) text += "\n" + ratios.render();
    for (const Contender& contender : contest.contenders) {
      for (const Result* run : contender.runs) {
        if (run->passed()) continue;
        const std::string line =
            fmt::format("{}: {}, round {}: {}", run->status(), run->scheduler, run->round, problemsOf(*run));
        text += "\n" + report::printable(line) + "\n";
      }
    }
  }
  return text;
}

}  // namespace muster::bench
