#pragma once

#include <functional>
#include <set>

#include "sim/workloads.h"

namespace muster::sim {

class NodeLifecycle;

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
  ~Simulation();

  // Keeps a few hundred samples, spread over the run.
  void keepSamples() { sampling_ = true; }
  // Runs through the instant `until`; with kNever, until nothing more can happen. `done` is asked after each instant.
  // Throws InputError for an object that the controller refuses.
  void run(Duration until, const std::function<bool()>& done = {});
  // From here on nothing arrives, and only declared limits end a pod: what the scheduler itself can foresee.
  void forgetFuture();
  // From here on, the engine's invariants are checked after each decision.
  void checkEachDecision() { checking_ = true; }
  // Puts a new controller in place, which knows only what a new leader would read from the cluster, and lets it decide.
  // A simulation keeps no copy of its nodes, so the caller gives them.
  void restartController(const std::vector<model::Node>& nodes);

  Time origin() const { return scenario_.origin; }
  Duration elapsed() const { return cluster_.now() - origin(); }
  // Up to `until`, or else to the last change: timers that came to nothing do not lengthen a run.
  Duration length() const { return measured_.length; }
  Duration lastArrival() const { return arrivals_.empty() ? 0 : arrivals_.back().at; }
  // The allocated share of their time over that length; where it is 0, that of the devices.
  double gpuUtilization() const { return measured_.gpus.share(cluster_.ledger().gpus()); }
  double tpuUtilization() const { return measured_.tpus.share(cluster_.ledger().tpus()); }
  double gpuHoursOffered() const { return measured_.gpus.offered / 3600 / model::kWholeDevice; }
  double tpuHoursOffered() const { return measured_.tpus.offered / 3600 / model::kWholeDevice; }

  control::Controller& controller() { return controller_; }
  Cluster& cluster() { return cluster_; }
  const Store& store() const { return store_; }
  // By objectKey; null if there is none.
  Workload* findWorkload(std::string_view key) { return workloads_.find(key); }
  std::vector<const Workload*> refusedWorkloads() const { return workloads_.refused(); }
  const std::vector<Sample>& samples() const { return samples_; }
  bool isOfCluster() const { return scenario_.ofCluster; }
  const std::vector<AddedNodes>& addedNodes() const { return scenario_.addedNodes; }
  const Observations& observations() const { return scenario_.observations; }
  const std::vector<std::string>& remarks() const { return scenario_.remarks; }

 private:
  struct Arrival {
    // At one instant, what the webhook reads comes before jobs, and pods before the workloads that adopt them.
    enum class What { Node, Setting, Object, Pod, Workload };

    Duration at = 0;
    What what = What::Node;
    size_t index = 0;

    auto operator<=>(const Arrival&) const = default;
  };

  void introduceCluster();
  void planArrivals();
  void arrive(const Arrival& arrival);
  void arrive(ObjectPlan& plan);
  void deliver(StoredObject& object);
  void tellStandIns(StoredObject& object);
  void applyObject(control::Controller& controller, const control::Kind* kind, const manifest::Value& object,
                   const ObjectPlan* source);
  void checkLatecomers();
  void remarkOnSuspended();
  Time nextInstant(Duration until);
  Time nextWake() const;
  void settle();
  void moveClockTo(Time time);
  void runInstant();
  bool deleteForTaints();
  void answer(const control::OwnerRequest& request);
  void report(const control::Problem& problem);

  // These two return whether they did anything.
  bool provision();
  bool carryOut(control::Step step);
  Store::Answer carryOut(const control::Bind& bind);
  Store::Answer carryOut(const control::Nominate& nominate);
  Store::Answer carryOut(const control::Evict& evict);
  Store::Answer carryOut(const control::Suspend& suspend);
  Store::Answer carryOut(const control::Resume& resume);
  Store::Answer carryOut(const control::Create& create);
  Store::Answer carryOut(const control::Patch& patch);
  Store::Answer carryOut(const control::Delete& removal);

  bool requeuesForEver() const;
  bool restless();
  void takeSample(Time next);

  Scenario scenario_;
  control::Options options_;
  control::Controller controller_;
  Store store_;
  Webhook webhook_;
  Cluster cluster_;
  Workloads workloads_;
  std::vector<std::unique_ptr<StandIn>> standIns_;
  // This is one of those, or null where no node is silent or has a NoExecute taint.
  NodeLifecycle* lifecycle_ = nullptr;
  // Only where the input has an admission check.
  std::unique_ptr<Provisioner> provisioner_;
  // Those that the input uses, whether or not it gives their objects.
  std::set<Symbol> namespaces_;
  std::vector<Arrival> arrivals_;
  size_t arrived_ = 0;
  bool begun_ = false;
  bool checking_ = false;
  // The Workload that was last admitted after many timeouts of its pods, or null.
  const StoredObject* neverReady_ = nullptr;
  // The owners of kinds that the controller does not list, by objectKey. It asks for those that it needs.
  TextMap<const ObjectPlan*> unlistedOwners_;
  // Where each object of a file was last given.
  HashMap<const StoredObject*, const ObjectPlan*> sources_;

  struct DeviceTime {
    double offered = 0;
    double allocated = 0;

    void add(const GpuLedger::Count& count, double seconds);
    double share(const GpuLedger::Count& now) const { return offered > 0 ? allocated / offered : now.share(); }
  };
  struct Totals {
    Duration length = 0;
    DeviceTime gpus;
    DeviceTime tpus;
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
