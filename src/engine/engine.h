#pragma once

#include <memory>

#include "model/decisions.h"
#include "model/gang.h"
#include "model/node_demand.h"
#include "model/queue.h"
#include "model/recovery.h"

namespace muster::engine {

// Decides who gets which hardware. Feed it every change of an instant, in any order, then call decide().
class Engine {
 public:
  explicit Engine(const model::Settings& settings);
  ~Engine();

  // Pods may be bound to a node that is not there yet, or no longer.
  void setNode(const model::Node& node);
  void removeNode(const Symbol& name);
  // The caller numbers the devices, from 0. Null removes one.
  void setDevice(model::DeviceId id, const model::Device* device);
  // The limits say how many volumes the node's pods may have, by driver.
  void setAttachLimits(const Symbol& node, model::Resources limits);
  void setNamespaceLabels(const Symbol& name, const model::Labels& labels);

  // Replaces the whole tree. A queue that does not reach the top through its parents is left out.
  void setQueues(const std::vector<model::Queue>& queues);

  model::GangId addGang(model::Gang gang);
  // Update the members too, before the next decide(), if their subgroups' indices changed.
  void updateGang(model::GangId id, model::Gang gang);
  // The gang must have no pods left.
  void removeGang(model::GangId id);
  const model::Gang& gang(model::GangId id) const;

  model::PodId addPod(model::Pod pod);
  void updatePod(model::PodId id, model::Pod pod);
  void removePod(model::PodId id);
  // The result has the engine's own decisions applied.
  const model::Pod& pod(model::PodId id) const;

  // Call this for a pod that has just been lost, before it is removed. For a while, its gang is placed elsewhere if it
  // can be.
  void avoidNodeOf(model::PodId id, Time now);
  // Call this likewise. The gang prefers the nodes that it has now, and their room is kept for it briefly as its pods
  // go.
  void keepNodesOf(model::PodId id, Time now);
  // The failure of this pod's gang did not begin on that node after all.
  void stopAvoiding(model::PodId id, const Symbol& node);
  // The gang's pods will not be replaced.
  void stopKeeping(model::GangId id);
  // The engine reads the checkpoints, and whether the gang may be moved. Spares are a part of the gang itself.
  void setRecovery(model::GangId id, const model::Recovery& recovery);
  // Stops the eviction's pods or, if it lists none, all that its gang still runs. The next decide() reports that. It
  // returns false, and changes nothing, if a disruption budget or a pause forbids it.
  bool release(model::Eviction eviction, Time now);
  // Returns the pods that run on the node or are leaving it, in the order of their ids.
  std::vector<model::PodId> podsOn(const Symbol& node) const;
  // Returns the gangs that have spares or lack nodes that they lost. Only those parts of each history are set.
  std::vector<std::pair<model::GangId, model::GangHistory>> healing() const;

  // Replaces them all. A queue's flavor that is not among them is never granted.
  void setFlavors(std::vector<model::Flavor> flavors);
  // A workload is a gang, which its pods join.
  model::GangId addWorkload(model::Workload workload);
  void updateWorkload(model::GangId id, model::Workload workload);
  // The workload's gang lasts until its pods have left it.
  void removeWorkload(model::GangId id);
  // The result has the engine's own decisions applied.
  const model::Workload& workload(model::GangId id) const;
  bool isWorkload(model::GangId id) const;
  // Returns the subgroup for a pod of that job and index, either of which may be -1, or kNone if there is no such pod
  // set.
  int leafOf(model::GangId id, const Symbol& podSet, int job, int index) const;
  // Returns the workloads whose gangs have changed since the last call. Update their pods.
  std::vector<model::GangId> takeReshapedWorkloads();

  // The caller numbers the budgets, from 0. Each eviction lowers `allowed` until it is set again.
  void setBudget(model::BudgetId id, int allowed);

  // Each decision lowers the allowance by what it evicts, until it is set again.
  void setBrakes(const model::BrakeSettings& brakes);
  // Says whether the gang has a plan that waits for an allowance.
  bool heldByBrake(model::GangId id) const;
  // Like claimants count as one.
  int plansHeld() const;
  // Counts those of all nodes. This costs a pass over them, if one has changed.
  int64_t accelerators();
  // Returns the gangs that will be released for running below their minimum, and since when they do.
  std::vector<std::pair<model::GangId, Time>> staleGangs() const;
  model::GangHistory history(model::GangId id) const;
  // This adds to what the engine knows. Restore `shortSince` only once the gang's pods are in.
  void restoreHistory(model::GangId id, const model::GangHistory& history);
  // The record that keeps evictions from forming a cycle knows gangs by these keys.
  std::string_view keyOf(model::GangId id) const;
  void restoreEviction(std::string_view victim, std::string_view claimant, Time at);

  model::Decisions decide(Time now);
  // Digests the changes so far and decides nothing, for a standby.
  void catchUp(Time now);
  // Returns when decide() should next run if nothing changes, or kNever once at rest.
  Time nextDecision() const;

  // Says why a workload has no grant, or why a gang's pending pods wait. Costs a pass over the nodes, shared by like
  // gangs until something changes.
  model::Explanation explain(model::GangId id);
  // This is far costlier: it tries changes, and undoes them.
  model::Advice advise(model::GangId id);
  // By gang, this gives the place in its queue's line from 1 on, or 0. It costs a sort of all that wait.
  std::vector<int> placesInLine() const;
  // This costs a pass over all pods and gangs.
  model::NodeDemand nodeDemand();
  model::QuotaState quotaState(const Symbol& queue);
  // Returns, by name, every node that could take this pending pod now, its gang aside.
  std::vector<Symbol> feasibleNodes(model::PodId id);
  model::GpuCounts gpuCounts();
  // Parents come before their children, and siblings by name.
  std::vector<model::QueueState> queues();

  model::UsageHistory usageHistory() const;
  void restoreUsageHistory(const model::UsageHistory& history);

  // Recounts all that is kept up to date by change, and throws std::logic_error at a difference. It is for tests.
  void checkInvariants();

 private:
  struct Assembly;
  std::unique_ptr<Assembly> parts_;
};

}  // namespace muster::engine
