#pragma once

#include <functional>
#include <set>

#include "sim/workload.h"

namespace muster::sim {

// The state just after one instant.
struct Sample {
  Duration at = 0;
  double gpus = 0;
  double gpusAllocated = 0;
  std::vector<model::QueueState> queues;
};

// Runs the controller on a virtual clock, and applies its writes in memory. Durations count from the start.
class Simulation {
 public:
  Simulation(Scenario scenario, control::Options options);

  // Keeps a few hundred samples, spread over the run.
  void keepSamples() { sampling_ = true; }
  // Runs through the instant `until`; with kNever, until nothing more can happen. `done` is asked after each instant.
  // Throws InputError for an object that the controller refuses.
  void run(Duration until, const std::function<bool()>& done = {});
  // From here on nothing arrives, and only declared limits end a pod: what the scheduler itself can foresee.
  void forgetFuture();

  Time origin() const { return scenario_.origin; }
  Duration elapsed() const { return cluster_.now() - origin(); }
  // Up to `until`, or else to the last change: timers that came to nothing do not lengthen a run.
  Duration length() const { return measured_.length; }
  Duration lastArrival() const { return arrivals_.empty() ? 0 : arrivals_.back().at; }
  // The allocated share of GPU time over that length; where it is 0, that of the GPUs.
  double gpuUtilization() const;

  control::Controller& controller() { return controller_; }
  Cluster& cluster() { return cluster_; }
  const Scenario& scenario() const { return scenario_; }
  const std::deque<Workload>& workloads() const { return workloads_; }
  // By objectKey; null if there is none.
  Workload* findWorkload(std::string_view key);
  const std::vector<Sample>& samples() const { return samples_; }
  const std::vector<std::string>& remarks() const { return scenario_.remarks; }

 private:
  struct Arrival {
    // At one instant, pods come before the workloads that adopt them.
    enum class What { Node, Object, Pod, Workload };

    Duration at = 0;
    What what = What::Node;
    size_t index = 0;

    auto operator<=>(const Arrival&) const = default;
  };

  void planArrivals();
  std::pair<Workload*, int> keeperOf(const dialect::Pod& pod) const;
  void arrive(const Arrival& arrival);
  void applyObject(control::Controller& controller, const ObjectPlan& plan);
  Time nextInstant();
  void moveClockTo(Time time);
  void runInstant();
  void settleWorkloads();
  void wake(Workload& workload);
  void carryOut(const control::Write& write);
  void report(const control::Problem& problem);
  bool restless();
  void takeSample(Time next);

  Scenario scenario_;
  control::Controller controller_;
  Cluster cluster_;
  std::vector<Arrival> arrivals_;
  size_t arrived_ = 0;
  bool begun_ = false;

  std::deque<Workload> workloads_;
  TextMap<Workload*> workloadsByKey_;
  TextMap<std::pair<Workload*, int>> setsByOwner_;
  // Each workload's number, and when it is next reconciled.
  HashMap<const Workload*, std::pair<size_t, Time>> wakeOf_;
  std::set<std::pair<Time, size_t>> wakes_;
  TextMap<const ObjectPlan*> objectsByKey_;

  struct Totals {
    Duration length = 0;
    double gpuTime = 0;
    double allocatedGpuTime = 0;
  };
  // Up to now, and up to the run's length.
  Totals totals_;
  Totals measured_;
  // Arrivals and successes so far, and what has happened since that last grew.
  size_t progress_ = 0;
  size_t eventsSeen_ = 0;
  int busyInstants_ = 0;
  int idleInstants_ = 0;

  bool sampling_ = false;
  Duration sampleInterval_ = 0;
  std::vector<Sample> samples_;
};

}  // namespace muster::sim
