#include "cli/bench_report.h"

#include <charconv>

#include "base/error.h"
#include "base/files.h"
#include "bench/dashboard.h"
#include "bench/figures.h"
#include "bench/run_folder.h"
#include "manifest/json.h"
#include "report/table.h"

namespace muster::cli {
namespace {

struct BenchReportFlags {
  std::vector<std::string> runs;
  std::string html = "dashboard.html";
  std::string baseline;
  std::string maxRegression = "10%";
  std::optional<Flag> maxRegressionFlag;
  std::string format = "table";
};

double parseTolerance(std::string_view text) {
  double percent = -1;
  const auto parsed = std::from_chars(text.begin(), text.end(), percent);
  const bool inRange = percent >= 0 && percent < 1e6;
  if (std::string_view(parsed.ptr, text.end()) != "%" || !inRange) {
    refuse("--max-regression: \"{}\" is not a percentage such as 10%", text);
  }
  return percent / 100;
}

int reportOnRuns(BenchReportFlags& flags) {
  const double tolerance = parseTolerance(flags.maxRegression);
  if (flags.baseline.empty() && flags.maxRegressionFlag->given()) refuse("--max-regression needs --baseline");
  std::optional<std::vector<std::string>> regressions;
  if (!flags.baseline.empty()) {
    regressions = bench::regressionsOf(bench::loadResults(flags.runs), bench::loadResults({flags.baseline}), tolerance);
    flags.runs.push_back(flags.baseline);
  }
  const std::vector<bench::Result> results = bench::loadResults(flags.runs);
  writeFile(flags.html, bench::renderDashboard(results, regressions));
  printBenchResults(results, flags.format);
  fmt::print(stderr, "Wrote {}\n", flags.html);
  if (!regressions) return 0;
  for (const std::string& one : *regressions) fmt::print(stderr, "Regression: {}\n", report::printable(one));
  if (regressions->empty()) fmt::print(stderr, "No regression above {}\n", flags.maxRegression);
  return regressions->empty() ? 0 : 1;
}

}  // namespace

void printBenchResults(std::span<const bench::Result> results, const std::string& format) {
  manifest::Value all = manifest::Value::array();
  for (const bench::Result& result : results) all.push(bench::encodeResult(result));
  fmt::print("{}", format == "json" ? manifest::toPrettyJson(all) : bench::renderSummary(results));
  fflush(stdout);
}

void addBenchReport(Command bench) {
  const auto flags = std::make_shared<BenchReportFlags>();
  Command command = bench.subcommand("report", "Make one HTML dashboard from any number of runs");
  command.option("RUN", flags->runs, "Folders with results at any depth").required();
  command.option("--html", flags->html, "Where the dashboard goes").valueName("FILE");
  command.option("--baseline", flags->baseline, "Exit 1 if the latest runs are worse than this one").valueName("RUN");
  flags->maxRegressionFlag = command.option("--max-regression", flags->maxRegression, "By more than this");
  command.option("-o,--output", flags->format, "What to print").oneOf({"table", "json"});
  command.run([flags] { return reportOnRuns(*flags); });
}

}  // namespace muster::cli
