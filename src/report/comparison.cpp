#include "report/comparison.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "report/section.h"
#include "report/simulation.h"
#include "report/simulation_json.h"

namespace muster::report {
namespace {

using Row = std::vector<std::string>;

Row numberRow(std::string name, double first, double second, int decimals = 0) {
  const std::string one = fmt::format("{:.{}f}", first, decimals);
  const std::string other = fmt::format("{:.{}f}", second, decimals);
  return {std::move(name), one, other, one == other ? "" : fmt::format("{:+.{}f}", second - first, decimals)};
}

Row shareRow(std::string name, double first, double second) {
  Row row = numberRow(std::move(name), 100 * first, 100 * second, 1);
  return {row[0], row[1] + "%", row[2] + "%", row[3].empty() ? "" : row[3] + " points"};
}

Row durationRow(std::string name, Duration first, Duration second) {
  const std::string change = (second > first ? "+" : "-") + roughDuration(std::abs(second - first));
  return {std::move(name), roughDuration(first), roughDuration(second), first == second ? "" : change};
}

std::string fateOf(const std::optional<sim::JobResult>& job) {
  using State = sim::JobResult::State;
  if (!job) return "-";
  std::vector<std::string> parts;
  if (job->startedAt) parts.push_back("starts at " + roughDuration(*job->startedAt));
  if (job->evictions > 0) {
    const double lost = job->gpus.allLost();
    parts.push_back(fmt::format("is evicted{}{}", job->evictions > 1 ? " " + counted(job->evictions, "time") : "",
                                lost >= 0.05 ? fmt::format(" and loses {:.1f} GPU hours", lost) : ""));
  }
  if (job->state == State::Waiting) parts.emplace_back("waits");
  if (job->state == State::Ended) parts.emplace_back("ends");
  if (job->state == State::Running && !job->startedAt) parts.emplace_back(parts.empty() ? "runs on" : "runs again");
  return joined(parts, ", ");
}

std::string changedJobSection(const sim::Summary& first, const sim::Summary& second, std::string title,
                              std::string firstHeading, std::string secondHeading, std::string_view whenEmpty) {
  Section section(std::move(title), {"JOB", "QUEUE", std::move(firstHeading), std::move(secondHeading)});
  for (const sim::JobChange& change : sim::changedJobs(first.jobs, second.jobs)) {
    const sim::JobResult& job = change.either();
    section.add({fmt::format("{}/{}", job.namespaceName.view(), job.name.view()), orDash(job.queue.view()),
                 fateOf(change.before), fateOf(change.after)});
  }
  return section.render(whenEmpty);
}

std::string comparedQueueSection(const sim::Summary& first, const sim::Summary& second) {
  std::map<std::string_view, std::array<sim::QueueResult, 2>, decltype(&ranksBefore)> queues(ranksBefore);
  for (const sim::QueueResult& queue : first.queues) queues[queue.name.view()][0] = queue;
  for (const sim::QueueResult& queue : second.queues) queues[queue.name.view()][1] = queue;
  if (queues.size() < 2) return {};
  const auto arrow = [](const Row& row) { return row[1] == row[2] ? row[1] : row[1] + " → " + row[2]; };
  Section section("Queues", {"QUEUE", "USEFUL GPU HOURS", "LOST", "EVICTIONS", "WAIT P90", "STILL WAITING"});
  for (const auto& [name, runs] : queues) {
    const auto& [one, other] = runs;
    section.add({std::string(name), arrow(numberRow("", one.gpus.useful(), other.gpus.useful(), 1)),
                 arrow(numberRow("", one.gpus.allLost(), other.gpus.allLost(), 1)),
                 arrow(numberRow("", one.evictions, other.evictions)),
                 arrow(durationRow("", sim::percentile(one.waits, 90), sim::percentile(other.waits, 90))),
                 arrow(numberRow("", one.waiting, other.waiting))});
  }
  return section.render();
}

}  // namespace

std::vector<Row> comparedFigures(const sim::Summary& first, const sim::Summary& second) {
  std::vector<Row> rows{numberRow("Nodes", static_cast<double>(first.nodes), static_cast<double>(second.nodes))};
  const auto addDevices = [&](std::string_view name, std::string_view unit, const sim::DeviceSummary& one,
                              const sim::DeviceSummary& other) {
    if (one.count == 0 && other.count == 0) return;
    rows.push_back(numberRow(std::string(name), one.count, other.count));
    rows.push_back(shareRow(fmt::format("Useful {} time", unit), one.useful, other.useful));
    rows.push_back(shareRow(fmt::format("Allocated {} time", unit), one.utilization, other.utilization));
    rows.push_back(numberRow(fmt::format("Useful {} hours", unit), one.hours.useful(), other.hours.useful(), 1));
    rows.push_back(numberRow(fmt::format("{} hours lost", unit), one.hours.allLost(), other.hours.allLost(), 1));
  };
  addDevices("GPUs", "GPU", first.gpus, second.gpus);
  addDevices("TPU chips", "TPU", first.tpus, second.tpus);
  const auto addJobs = [&](std::string name, const auto& amountOf) {
    const auto total = [&](const sim::Summary& run) {
      double sum = 0;
      for (const sim::JobResult& job : run.jobs) sum += amountOf(job);
      return sum;
    };
    rows.push_back(numberRow(std::move(name), total(first), total(second)));
  };
  addJobs("Jobs started", [](const sim::JobResult& job) { return job.startedAt ? 1 : 0; });
  addJobs("Jobs still waiting",
          [](const sim::JobResult& job) { return job.state == sim::JobResult::State::Waiting ? 1 : 0; });
  addJobs("Evictions of jobs", [](const sim::JobResult& job) { return job.evictions; });
  for (const int percent : {50, 90, 99})
    rows.push_back(durationRow(fmt::format("A job's wait, p{}", percent), sim::percentile(first.jobWaits, percent),
                               sim::percentile(second.jobWaits, percent)));
  rows.push_back(durationRow("Last event", first.makespan, second.makespan));
  return rows;
}

std::string comparisonTables(const ComparedRun& first, const ComparedRun& second) {
  Table figures({"", "FIRST", "SECOND", "CHANGE"});
  for (Row& row : comparedFigures(first.summary, second.summary)) figures.add(std::move(row));
  return changedJobSection(first.summary, second.summary, "Jobs that fare differently", "FIRST", "SECOND",
                           "Every job fares the same in both runs.") +
         comparedQueueSection(first.summary, second.summary) +
         fmt::format("First:  {}\nSecond: {}\n\n", first.flags.empty() ? "as given" : "with " + printable(first.flags),
                     "with " + printable(second.flags)) +
         figures.render();
}

manifest::Value comparisonValue(const ComparedRun& first, const ComparedRun& second, bool withJobs) {
  using manifest::Value;
  const auto runValue = [](const ComparedRun& run) {
    return Value::object({{"flags", run.flags}, {"summary", summaryValue(run.summary)}});
  };
  Value value = Value::object({{"runs", Value::array({runValue(first), runValue(second)})}});
  if (withJobs) value.add("changedJobs", changesValue(sim::changedJobs(first.summary.jobs, second.summary.jobs)));
  return value;
}

std::string effectOfChange(const sim::Summary& without, const sim::Summary& with) {
  return changedJobSection(without, with, "The change itself causes", "WITHOUT IT", "WITH IT",
                           "The change itself makes no job start, wait or stop.");
}

}  // namespace muster::report
