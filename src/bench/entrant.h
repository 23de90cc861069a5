#pragma once

#include "bench/workload.h"
#include "kube/client.h"
#include "local/cluster.h"

namespace muster::bench {

// A scheduler that a comparison can run on a local cluster. Each answers to the name default-scheduler.
class Entrant {
 public:
  static std::vector<std::string> names();
  // Throws Error if one of its programs is not on PATH.
  explicit Entrant(std::string name);

  const std::string& name() const { return name_; }
  // The same load, with PodGroups of the only kind that this scheduler reads.
  Scenario adapt(Scenario scenario) const;
  // CRDs that it needs beside muster's.
  std::vector<manifest::Value> definitions() const;
  // Returns at once. The cluster knows the first process as "scheduler".
  std::vector<Process> start(local::Cluster& cluster);
  // Its own count of the time that it has spent choosing nodes; empty if it keeps none.
  std::optional<double> decisionSeconds(const local::Cluster& cluster) const;

 private:
  std::string name_;
  // Its entry in assets/bench/peers.yaml, or null.
  manifest::Value peer_;
  int metricsPort_ = 0;
};

// Those that the scenario's PodGroups name.
void createQueues(kube::Client& client, const Scenario& scenario);

// The value of a metric without labels, in Prometheus' text format.
std::optional<double> metricIn(std::string_view text, std::string_view name);

}  // namespace muster::bench
