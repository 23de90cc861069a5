#pragma once

#include <memory>

#include "model/decisions.h"
#include "model/gang.h"
#include "model/queue.h"

namespace muster::engine {

// Decides who gets which hardware. Feed it every change of an instant, in any order, then call decide().
class Engine {
 public:
  explicit Engine(const model::Settings& settings);
  ~Engine();

  // Pods may be bound to a node that is not there yet, or no longer.
  void setNode(const model::Node& node);
  void removeNode(const Symbol& name);
  void setNamespaceLabels(const Symbol& name, const model::Labels& labels);

  // Replaces the whole tree. A queue that does not reach the top through its parents is left out.
  void setQueues(const std::vector<model::Queue>& queues);

  model::GangId addGang(model::Gang gang);
  // Update the members too, before the next decide(), if their subgroups' indices changed.
  void updateGang(model::GangId id, model::Gang gang);
  // It must have no pods left.
  void removeGang(model::GangId id);

  model::PodId addPod(model::Pod pod);
  void updatePod(model::PodId id, model::Pod pod);
  void removePod(model::PodId id);
  // With the engine's own decisions applied.
  const model::Pod& pod(model::PodId id) const;

  // The caller numbers the budgets, from 0. Each eviction lowers `allowed` until it is set again.
  void setBudget(model::BudgetId id, int allowed);

  model::Decisions decide(Time now);
  // When decide() should next run if nothing changes; kNever once at rest.
  Time nextDecision() const;

  // Why the gang's pending pods wait. Costs a pass over the nodes, shared by like gangs until something changes.
  model::Explanation explain(model::GangId id);
  // Far costlier: it tries changes, and undoes them.
  model::Advice advise(model::GangId id);
  // Every node that could take this pending pod now, its gang aside. By name.
  std::vector<Symbol> feasibleNodes(model::PodId id);
  // Parents before their children, siblings by name.
  std::vector<model::QueueState> queues();

  model::UsageHistory usageHistory() const;
  void restoreUsageHistory(const model::UsageHistory& history);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace muster::engine
