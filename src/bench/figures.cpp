#include "bench/figures.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.h"
#include "bench/ceiling.h"

namespace muster::bench {
namespace {

std::optional<double> figureValue(const Result& result, std::string_view name) {
  for (const Figure& figure : figuresOf(result)) {
    if (figure.name == name) return figure.value;
  }
  return std::nullopt;
}

std::string formatNumber(double value) {
  int decimals = value < 10 ? 2 : 1;
  if (value >= 100 || value == std::floor(value)) decimals = 0;
  return fmt::format("{:.{}f}", value, decimals);
}

std::string formatSpread(const std::optional<Spread>& spread, std::string_view unit) {
  if (!spread) return "-";
  std::string median = formatFigure(spread->median, unit);
  if (spread->least == spread->most) return median;
  const double scale = unit == "ms" && spread->median >= kSecond ? kSecond : 1;
  return fmt::format("{} ({} to {})", median, formatFigure(spread->least / scale, ""),
                     formatFigure(spread->most / scale, ""));
}

template <typename Item>
Item& findOrAdd(std::vector<Item>& items, std::string Item::* key, const std::string& value) {
  const auto found = std::ranges::find(items, value, key);
  if (found != items.end()) return *found;
  items.emplace_back().*key = value;
  return items.back();
}

const Contender* findContender(const std::vector<Contest>& contests, const std::string& load, const std::string& name) {
  const auto contest = std::ranges::find(contests, load, &Contest::load);
  if (contest == contests.end()) return nullptr;
  const auto found = std::ranges::find(contest->contenders, name, &Contender::scheduler);
  return found == contest->contenders.end() ? nullptr : &*found;
}

std::optional<std::string> regressionIn(const Figure& figure, const Contender& now, const Contender& before,
                                        double tolerance) {
  const auto current = now.spread(figure.name);
  const auto earlier = before.spread(figure.name);
  if (figure.context || !current || !earlier) return std::nullopt;
  const double loss = (current->median - earlier->median) * (figure.higherIsBetter ? -1 : 1);
  if (loss <= std::max(figure.resolution, earlier->median * tolerance)) return std::nullopt;
  return fmt::format("{} went from {} to {}", figure.name, formatFigure(earlier->median, figure.unit),
                     formatFigure(current->median, figure.unit));
}

}  // namespace

std::vector<Figure> figuresOf(const Result& result) {
  std::vector<Figure> figures;
  const auto add = [&](std::optional<double> value, Figure figure) {
    if (!value) return;
    figure.value = *value;
    figures.push_back(std::move(figure));
  };
  add(result.podsPerSecond, {.name = "pods scheduled a second", .higherIsBetter = true});
  const auto pods = static_cast<double>(std::max<int64_t>(result.podsScheduled, 1));
  const auto perPod = [&](std::optional<double> seconds, double scale) {
    return seconds && result.podsScheduled > 0 ? std::optional(*seconds * scale / pods) : std::nullopt;
  };
  // The kernel counts CPU time in ticks of 10 ms.
  add(perPod(result.cpuSeconds, 1e3), {.name = "CPU per pod", .unit = "ms", .resolution = 20 / pods});
  add(result.peakMemoryMib, {.name = "peak memory", .unit = "MiB"});
  add(perPod(result.decisionSeconds, 1e6), {.name = "decision time per pod", .unit = "µs", .context = true});
  add(perPod(result.controlPlaneCpuSeconds, 1e3),
      {.name = "control plane's CPU per pod", .unit = "ms", .context = true});
  add(result.lastBindSeconds, {.name = "last bind after", .unit = "s", .context = true});
  add(result.lastEventSeconds, {.name = "last Scheduled event after", .unit = "s", .context = true});
  add(result.podsScheduled, {.name = "pods scheduled", .context = true});
  add(result.podsWithEvent, {.name = "pods with their event", .context = true});
  add(result.jobs.planned - result.jobs.done, {.name = "jobs not done", .context = true});
  add(result.jobsPerSecond, {.name = "jobs submitted a second", .context = true});
  for (const Latency& latency : result.latencies) {
    for (const int percent : {50, 90, 99}) {
      const auto time = latency.distribution.at(percent);
      add(time ? static_cast<double>(*time) : std::numeric_limits<double>::infinity(),
          {.name = fmt::format("{} p{}", latency.metric, percent),
           .unit = "ms",
           .resolution = 5,
           .context = latency.measurement == "SubmissionLatency"});
    }
  }
  return figures;
}

std::string formatFigure(double value, std::string_view unit) {
  if (std::isinf(value)) return "unfinished";
  if (unit == "ms" && value >= kSecond) return formatFigure(value / kSecond, "s");
  return fmt::format("{}{}{}", formatNumber(value), unit.empty() || unit == "x" ? "" : " ", unit);
}

bool Contender::passed() const { return std::ranges::all_of(runs, &Result::passed); }

std::optional<Spread> Contender::spread(std::string_view figure) const {
  std::vector<double> values;
  for (const Result* run : runs) {
    if (const auto value = figureValue(*run, figure)) values.push_back(*value);
  }
  return values.empty() ? std::nullopt : std::optional(spreadOf(values));
}

std::vector<Figure> Contest::figures() const {
  std::vector<Figure> all;
  for (const Contender& contender : contenders) {
    for (const Result* run : contender.runs) {
      for (const Figure& figure : figuresOf(*run)) findOrAdd(all, &Figure::name, figure.name) = figure;
    }
  }
  return all;
}

std::vector<Contest> contestsOf(std::span<const Result> results) {
  std::vector<Contest> contests;
  for (const Result& result : results) {
    Contest& contest = findOrAdd(contests, &Contest::load, result.load());
    auto& runs = findOrAdd(contest.contenders, &Contender::scheduler, result.scheduler).runs;
    if (!runs.empty() && runs.front()->batch != result.batch) runs.clear();
    runs.push_back(&result);
  }
  return contests;
}

std::optional<Spread> ratioOf(const Contender& first, const Contender& second, std::string_view figure) {
  std::vector<double> ratios;
  for (const Result* run : first.runs) {
    const auto other = std::ranges::find(second.runs, run->round, &Result::round);
    if (other == second.runs.end() || !run->passed() || !(*other)->passed()) continue;
    const auto above = figureValue(*run, figure);
    const auto below = figureValue(**other, figure);
    if (above && below && *below > 0 && std::isfinite(*above + *below)) ratios.push_back(*above / *below);
  }
  return ratios.empty() ? std::nullopt : std::optional(spreadOf(ratios));
}

std::vector<std::vector<std::string>> tabulate(const Contest& contest) {
  const Contender& first = contest.contenders.front();
  const auto others = std::span(contest.contenders).subspan(1);
  std::vector<std::vector<std::string>> rows = {{""}, {"runs passed"}};
  for (const Contender& contender : contest.contenders) {
    rows[0].push_back(contender.scheduler);
    rows[1].push_back(
        fmt::format("{} of {}", std::ranges::count_if(contender.runs, &Result::passed), contender.runs.size()));
  }
  for (const Contender& other : others) rows[0].push_back(first.scheduler + " / " + other.scheduler);
  rows[1].resize(rows[0].size());
  for (const Figure& figure : contest.figures()) {
    std::vector<std::string>& row = rows.emplace_back(1, figure.name);
    for (const Contender& contender : contest.contenders) {
      row.push_back(formatSpread(contender.spread(figure.name), figure.unit));
    }
    for (const Contender& other : others) {
      row.push_back(figure.context ? "" : formatSpread(ratioOf(first, other, figure.name), "x"));
    }
  }
  return rows;
}

std::vector<std::string> regressionsOf(std::span<const Result> results, std::span<const Result> baseline,
                                       double tolerance) {
  std::vector<Result> candidates;
  for (const Result& result : results) {
    if (std::ranges::count(baseline, result.run, &Result::run) == 0) candidates.push_back(result);
  }
  const std::vector<Contest> earlier = contestsOf(baseline);
  std::vector<std::string> found;
  bool compared = false;
  for (const Contest& contest : contestsOf(candidates)) {
    for (const Contender& now : contest.contenders) {
      const std::string who = fmt::format("{} in {}", now.scheduler, contest.load);
      if (!now.passed()) found.push_back(who + ": a run failed or is partial");
      const Contender* before = findContender(earlier, contest.load, now.scheduler);
      // The ceiling measures the machine.
      if (before == nullptr || now.scheduler == kCeiling) continue;
      if (!before->passed()) refuse("the baseline for {} failed or is partial", who);
      compared = true;
      for (const Figure& figure : contest.figures()) {
        if (const auto change = regressionIn(figure, now, *before, tolerance)) found.push_back(who + ": " + *change);
      }
    }
  }
  if (!compared) refuse("no other run has the baseline's scheduler, scenario name and size");
  return found;
}

}  // namespace muster::bench
