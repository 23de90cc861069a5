#include "bench/result.h"

#include "base/error.h"

namespace muster::bench {
namespace {

using manifest::Value;

constexpr std::string_view kResultFormat = "muster.dev/bench-result/v1";

template <typename Number>
Value orNull(const std::optional<Number>& number) {
  return number ? Value(*number) : Value();
}

std::optional<double> optionalNumber(const Value& value) {
  return value.isNull() ? std::nullopt : std::optional(value.number());
}

template <typename Item>
Value listOf(const std::vector<Item>& items) {
  Value list = Value::array();
  for (const Item& item : items) list.push(item);
  return list;
}

std::vector<int64_t> integersOf(const Value& list) {
  std::vector<int64_t> integers;
  for (const Value& item : list.items()) integers.push_back(item.integer());
  return integers;
}

Value encodeLatency(const Latency& latency) {
  const Distribution& times = latency.distribution;
  return Value::object({{"measurement", latency.measurement},
                        {"metric", latency.metric},
                        {"finished", times.finished},
                        {"unfinished", times.unfinished},
                        {"p50", orNull(times.at(50))},
                        {"p90", orNull(times.at(90))},
                        {"p99", orNull(times.at(99))},
                        {"percentiles", listOf(times.percentiles)}});
}

}  // namespace

std::string_view Result::status() const {
  if (!partial.empty()) return "partial";
  return failures.empty() ? "passed" : "failed";
}

const Distribution* Result::latency(std::string_view metric) const {
  for (const Latency& one : latencies) {
    if (one.metric == metric) return &one.distribution;
  }
  return nullptr;
}

std::string Result::load() const {
  const bool pods = scenario["workload_type"].text() == "pod";
  const int64_t size = scenario["gang_size"].integer(1);
  const int64_t gpus = scenario["job_gpu"].integer();
  const double rate = scenario["job_throughput"].number();
  std::string text = fmt::format("{}: {} ", scenario["name"].text(), scenario["job_count"].integer());
  if (size > 1) {
    text += fmt::format("{} of {} pods", pods ? "gangs" : "Jobs", size);
  } else {
    text += pods ? "pods" : "Jobs";
  }
  if (gpus > 0) text += fmt::format(" (job_gpu {})", gpus);
  text += fmt::format(" on {} nodes, ", scenario["node_count"].integer());
  if (scenario["backlog"].boolean()) return text + "as a backlog";
  return text + (rate > 0 ? fmt::format("{} a second", rate) : "unpaced");
}

Value encodeResult(const Result& result) {
  Value latencies = Value::array();
  for (const Latency& latency : result.latencies) latencies.push(encodeLatency(latency));
  const JobCounts& jobs = result.jobs;
  return Value::object({
      {"format", kResultFormat},
      {"status", result.status()},
      {"partial", result.partial},
      {"failures", listOf(result.failures)},
      {"run", result.run},
      {"batch", result.batch},
      {"round", result.round},
      {"scheduler", result.scheduler},
      {"startedAt", formatMicroTimestamp(result.startedAt)},
      {"scenario", result.scenario},
      {"serverVersion", result.serverVersion},
      {"cores", result.cores},
      {"elapsedMs", result.elapsed},
      {"jobs", Value::object({{"planned", jobs.planned},
                              {"done", jobs.done},
                              {"failed", jobs.failed},
                              {"rejected", jobs.rejected},
                              {"unfinished", jobs.unfinished},
                              {"unsubmitted", jobs.unsubmitted}})},
      {"podsCreated", result.podsCreated},
      {"podsScheduled", result.podsScheduled},
      {"jobsPerSecond", orNull(result.jobsPerSecond)},
      {"podsPerSecond", orNull(result.podsPerSecond)},
      {"lastBindSeconds", orNull(result.lastBindSeconds)},
      {"cpuSeconds", orNull(result.cpuSeconds)},
      {"peakMemoryMib", orNull(result.peakMemoryMib)},
      {"podsWithEvent", orNull(result.podsWithEvent)},
      {"lastEventSeconds", orNull(result.lastEventSeconds)},
      {"decisionSeconds", orNull(result.decisionSeconds)},
      {"controlPlaneCpuSeconds", orNull(result.controlPlaneCpuSeconds)},
      {"bindsEachSecond", listOf(result.bindsEachSecond)},
      {"latencies", latencies},
  });
}

Result decodeResult(const Value& value) {
  if (value["format"].text() != kResultFormat) refuse("this is not a result of `muster bench`");
  const auto text = [&](std::string_view key) { return std::string(value[key].text()); };
  const Value& jobs = value["jobs"];
  Result result{
      .run = text("run"),
      .batch = text("batch"),
      .round = static_cast<int>(value["round"].integer()),
      .scheduler = text("scheduler"),
      .startedAt = parseTimestamp(text("startedAt")).value_or(0),
      .scenario = value["scenario"],
      .serverVersion = text("serverVersion"),
      .cores = static_cast<int>(value["cores"].integer()),
      .partial = text("partial"),
      .elapsed = value["elapsedMs"].integer(),
      .jobs = {jobs["planned"].integer(), jobs["done"].integer(), jobs["failed"].integer(), jobs["rejected"].integer(),
               jobs["unfinished"].integer(), jobs["unsubmitted"].integer()},
      .podsCreated = value["podsCreated"].integer(),
      .podsScheduled = value["podsScheduled"].integer(),
      .jobsPerSecond = optionalNumber(value["jobsPerSecond"]),
      .podsPerSecond = optionalNumber(value["podsPerSecond"]),
      .lastBindSeconds = optionalNumber(value["lastBindSeconds"]),
      .bindsEachSecond = integersOf(value["bindsEachSecond"]),
      .cpuSeconds = optionalNumber(value["cpuSeconds"]),
      .peakMemoryMib = optionalNumber(value["peakMemoryMib"]),
      .podsWithEvent = optionalNumber(value["podsWithEvent"]),
      .lastEventSeconds = optionalNumber(value["lastEventSeconds"]),
      .decisionSeconds = optionalNumber(value["decisionSeconds"]),
      .controlPlaneCpuSeconds = optionalNumber(value["controlPlaneCpuSeconds"]),
  };
  for (const Value& failure : value["failures"].items()) result.failures.emplace_back(failure.text());
  for (const Value& latency : value["latencies"].items()) {
    result.latencies.push_back(
        {std::string(latency["measurement"].text()),
         std::string(latency["metric"].text()),
         {latency["finished"].integer(), latency["unfinished"].integer(), integersOf(latency["percentiles"])}});
  }
  // A scenario of the wrong shape is refused here, where the caller can name the file.
  result.load();
  return result;
}

}  // namespace muster::bench
