#pragma once

#include <boost/unordered/unordered_flat_set.hpp>
#include <deque>
#include <queue>

#include "control/controller.h"
#include "sim/gpu_ledger.h"
#include "sim/scenario.h"
#include "sim/slim_pod.h"
#include "sim/stand_in.h"
#include "sim/webhook.h"

namespace muster::sim {

class PodAdmitter;
class Provisioner;
class Workload;

// Why pods are removed, for their events.
struct Cause {
  std::string reason;
  std::string message;
};

// A pod's place in the workload that keeps it.
struct Seat {
  Workload* workload = nullptr;
  int index = 0;
  // The workload still counts it, and counts it as running.
  bool held = false;
  bool running = false;
  // It counts as a failure once it is gone.
  bool failureOwed = false;
};

// How far a pod has come that says how it saves its work. Checkpoints keeps this.
struct PodWork {
  model::Recovery recovery;
  // So much of its time on its node is in checkpoints.
  Duration kept = 0;
  // It last started then. This is kNever while it does not work.
  Time since = kNever;

  // The work since its last checkpoint counts too.
  Duration keptBy(Time now) const { return kept + std::max<Duration>(now - since - recovery.startUp, 0); }
};

struct SimPod {
  // In order of creation.
  size_t serial = 0;
  SlimPod pod;
  Duration runFor = kNever;
  bool deletedAtEnd = false;
  bool runsOnce = false;
  bool gone = false;
  bool boundInRun = false;
  // A result lists it as Failed although it was deleted, so that a Job's failure leaves a trace.
  bool failedWithJob = false;
  // An event says that it was evicted.
  bool evicted = false;
  // This is null for most.
  std::unique_ptr<PodWork> work;
  Seat seat;
  // Only for a pod that waits in a queue or behind a gate, which controllers read whole and patch.
  StoredObject* object = nullptr;
  GpuLedger::Grant gpus;
  // When it left its node; 0 if it never held one in this run, kNever while it does.
  Time leftAt = 0;
  // How long its job had waited for admission when it was made.
  Duration queuedFor = 0;
  // As of its bind, since the controller forgets a pod that is gone.
  Symbol group;
  Symbol queue;
  // Why it failed or was evicted.
  Symbol message;

  bool live() const { return !gone && !pod.finished(); }
  bool holdsNode() const { return live() && !pod.node.empty(); }
  // An owner reference to it.
  manifest::Value asOwner() const;
};

std::string_view nameOf(dialect::PodPhase phase);

struct Event {
  enum class Type { Bind, Evict, Finish, Admit };

  Time at = 0;
  Type type = Type::Bind;
  // Null for an admission.
  const SimPod* pod = nullptr;
  Symbol reason;
  Symbol message;
  // Of an admission: the job, or else the Workload, and its ClusterQueue.
  Symbol namespaceName;
  Symbol workload;
  Symbol queue;
};

// Stands in for the API server's pods and nodes and for the kubelets, and tells the controller of every change.
class Cluster {
 public:
  Cluster(control::Controller& controller, Store& store, const Webhook& webhook, Time now)
      : controller_(controller), store_(store), webhook_(webhook), now_(now) {}

  // It is told of nodes and pods too, and must outlive the cluster.
  void tell(Provisioner& provisioner) { provisioner_ = &provisioner; }
  void tell(StandIn& standIn) { standIns_.push_back(&standIn); }
  void askFirst(PodAdmitter& admitter) { admitter_ = &admitter; }
  Time now() const { return now_; }
  // Ends the pods whose time has come.
  void advanceTo(Time time);
  // When a pod next ends by itself, or kNever.
  Time nextEnd();
  // From here on, only declared limits end a pod.
  void forgetRunTimes() { knowsRunTimes_ = false; }
  // A forecast takes a pod to need all of its own time limit, and not to fail by it.
  void takeLimitsAsRunTimes() { limitsAreRunTimes_ = true; }
  bool knowsRunTimes() const { return knowsRunTimes_; }

  void setNode(const model::Node& node, Duration failsPodsAfter = kNever);
  // Only the node's taints have changed.
  void retaint(const model::Node& node) { controller_.setNode(node); }
  // No pod on such a node ends or goes, since no kubelet says so.
  bool isSilent(const Symbol& node) const { return !parked_.empty() && parked_.contains(node); }
  // It holds no pod.
  void removeNode(const Symbol& name);
  // A ResourceSlice, or null for one that is gone.
  void setSlice(const std::string& name, const manifest::Value& slice) { gpus_.setSlice(name, slice); }
  // Once the controller is at rest, and so knows which devices the pods that have just started were given.
  void countClaimedGpus();
  // For a pod that is about to be created. The result says why the API server would refuse it, or is empty.
  std::string admit(PodPlan& plan);
  // Says whether a pod that was refused may do better now than at the last call.
  bool takeEasing();
  SimPod& create(PodPlan plan);
  // Null if there is none, or it is gone.
  SimPod* find(const Symbol& namespaceName, std::string_view name);

  void bind(SimPod& pod, const control::Bind& bind);
  void nominate(SimPod& pod, const Symbol& node);
  // Takes its spec and labels from its object, after a patch.
  void reread(SimPod& pod);
  // Tells everyone of a change to it.
  void publish(SimPod& pod);
  // Deletes it, with an evict event if it was running. On a silent node, that comes only once the pod goes.
  void evict(SimPod& pod, const Cause& why);
  // Ends a pod that is stuck on a silent node.
  void abandon(SimPod& pod, const Cause& why);
  // The pod with that serial has done its work.
  void complete(size_t serial) { end(pods_[serial], Timer::Cause::Done); }
  // A running pod holds its node for the grace period.
  void remove(SimPod& pod, Duration gracePeriod);
  void recordFinish(const SimPod& pod, std::string_view reason);
  void record(Event event) { events_.push_back(std::move(event)); }

  // The pods of workloads that were bound, have ended or are gone since the last call.
  std::vector<SimPod*> takeChanged() { return std::exchange(changed_, {}); }
  bool hasChanged() const { return !changed_.empty(); }
  const std::deque<SimPod>& pods() const { return pods_; }
  const std::vector<Event>& events() const { return events_; }
  const GpuLedger& ledger() const { return gpus_; }
  // Grows whenever a pod is bound, is evicted, ends or goes.
  size_t changes() const { return events_.size() + erased_; }
  size_t successes() const { return successes_; }

 private:
  struct Timer {
    // At one instant, a pod that is done succeeds before its deadline can fail it.
    enum class Cause { Done, Deadline, Fault, GraceOver };

    Time at = 0;
    Cause cause = Cause::Done;
    size_t serial = 0;

    auto operator<=>(const Timer&) const = default;
  };

  // Finds a pod by its namespace and name.
  struct ByName {
    using is_transparent = void;  // NOLINT(readability-identifier-naming)
    using Name = std::pair<const Symbol&, std::string_view>;

    static Name of(const Name& name) { return name; }
    static Name of(const SimPod* pod) { return {pod->pod.namespaceName, pod->pod.name}; }
    size_t operator()(const auto& one) const { return TextHash()(of(one).second) ^ hash_value(of(one).first); }
    bool operator()(const auto& one, const auto& other) const { return of(one) == of(other); }
  };

  void keepWhole(SimPod& pod, const manifest::Value& source);
  void start(SimPod& pod);
  void end(SimPod& pod, Timer::Cause cause);
  void recordEviction(SimPod& pod, const Cause& why);
  void leaveNode(SimPod& pod);
  void erase(SimPod& pod);
  void noteChange(SimPod& pod);

  control::Controller& controller_;
  Store& store_;
  const Webhook& webhook_;
  Provisioner* provisioner_ = nullptr;
  PodAdmitter* admitter_ = nullptr;
  std::vector<StandIn*> standIns_;
  Time now_;
  bool knowsRunTimes_ = true;
  bool limitsAreRunTimes_ = false;
  std::deque<SimPod> pods_;
  boost::unordered_flat_set<SimPod*, ByName, ByName> byName_;
  std::priority_queue<Timer, std::vector<Timer>, std::greater<>> timers_;
  std::vector<SimPod*> changed_;
  std::vector<SimPod*> newClaimants_;
  std::vector<Event> events_;
  GpuLedger gpus_;
  HashMap<Symbol, Duration> faultyNodes_;
  // Each silent node has the timers that came due meanwhile.
  HashMap<Symbol, std::vector<Timer>> parked_;
  // These pods, by serial, were deleted while their nodes were silent.
  HashMap<size_t, Cause> stuck_;
  size_t successes_ = 0;
  size_t erased_ = 0;
};

}  // namespace muster::sim
