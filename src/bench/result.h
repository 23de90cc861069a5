#pragma once

#include <string>

#include "bench/statistics.h"
#include "manifest/value.h"

namespace muster::bench {

struct Latency {
  // As ClusterLoader2 names them: PodStartupLatency, create_to_schedule.
  std::string measurement;
  std::string metric;
  Distribution distribution;

  bool operator==(const Latency&) const = default;
};

// The last five add up to the first.
struct JobCounts {
  int64_t planned = 0;
  int64_t done = 0;
  int64_t failed = 0;
  int64_t rejected = 0;
  int64_t unfinished = 0;
  int64_t unsubmitted = 0;

  bool operator==(const JobCounts&) const = default;
};

// All that one run measured. Times count from the first submission or, with a backlog, from the scheduler's start.
struct Result {
  std::string run;
  // Runs of one comparison share this.
  std::string batch;
  int round = 1;
  std::string scheduler;
  Time startedAt = 0;
  manifest::Value scenario;
  std::string serverVersion;
  int cores = 0;

  // Why it was cut short; empty if it ran to its end.
  std::string partial;
  std::vector<std::string> failures;

  Duration elapsed = 0;
  JobCounts jobs;
  int64_t podsCreated = 0;
  int64_t podsScheduled = 0;
  std::optional<double> jobsPerSecond;
  // From the first bind to the last.
  std::optional<double> podsPerSecond;
  std::optional<double> lastBindSeconds;
  std::vector<int64_t> bindsEachSecond;
  std::vector<Latency> latencies;

  // For a scheduler on this machine.
  std::optional<double> cpuSeconds;
  std::optional<double> peakMemoryMib;
  std::optional<double> podsWithEvent;
  std::optional<double> lastEventSeconds;
  // In a comparison: the scheduler's own count of its time in choosing nodes, and what etcd and the API server used
  // from the first bind to the last.
  std::optional<double> decisionSeconds;
  std::optional<double> controlPlaneCpuSeconds;

  bool passed() const { return partial.empty() && failures.empty(); }
  // "passed", "failed" or "partial".
  std::string_view status() const;
  // Null if it was not measured.
  const Distribution* latency(std::string_view metric) const;
  // The scenario's name and size. Only runs that agree in this are compared.
  std::string load() const;

  bool operator==(const Result&) const = default;
};

manifest::Value encodeResult(const Result& result);
// Throws InputError.
Result decodeResult(const manifest::Value& value);

}  // namespace muster::bench
