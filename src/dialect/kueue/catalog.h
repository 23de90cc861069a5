#pragma once

#include <map>
#include <set>

#include "dialect/kueue/queue_objects.h"
#include "dialect/kueue/workload.h"
#include "dialect/kueue/workload_status.h"

namespace muster::dialect::kueue {

// This names one object. The namespace is empty for a kind that has none.
struct ObjectName {
  std::string_view kind;
  Symbol namespaceName;
  std::string name;
  std::string uid;
};

struct Listed {
  ObjectName id;
  // This is the object as last seen, with its status.
  manifest::Value object;
  // This says why the object is malformed. What was decoded before then stays in force.
  std::string problem;
  Time created = 0;
  // The catalog had this revision at the object's last change.
  uint64_t revision = 0;
};

struct ListedFlavor : Listed {
  model::Flavor spec;
};

struct ListedQueue : Listed {
  ClusterQueue spec;
  // This has no reason while the queue is active.
  Cause inactive;
};

struct ListedLocalQueue : Listed {
  LocalQueue spec;
};

template <typename Item>
using ByName = std::map<std::string, Item, std::less<>>;

template <typename Item>
const Item* findByName(const ByName<Item>& items, std::string_view name) {
  const auto found = items.find(name);
  return found == items.end() ? nullptr : &found->second;
}

struct ListedNamespace {
  model::Labels labels;
  bool terminating = false;
  ByName<ListedLocalQueue> localQueues;
};

// What has changed in a catalog since it was last asked.
struct CatalogChanges {
  // These say whose Workloads must be looked at again.
  bool everywhere = false;
  std::set<Symbol> namespaces;
  // The flavors or the queue tree have changed.
  bool tree = false;
  // These ClusterQueues and Cohorts are well formed, and have just become unusable for a new reason.
  std::vector<const ListedQueue*> closed;
};

// The objects that set the terms of admission: all but Workloads and jobs.
class Catalog {
 public:
  explicit Catalog(Config config);

  // Both pass over a kind that sets no terms. observe() records a malformed object, and then throws InputError.
  void observe(std::string_view apiGroup, const ObjectName& id, const manifest::Value& object, Time arrival);
  void forget(std::string_view apiGroup, const ObjectName& id);
  // This works out which queues are active, so call it before the questions below.
  CatalogChanges takeChanges();
  bool changed() const { return changes_.everywhere || !changes_.namespaces.empty(); }
  uint64_t revision() const { return revision_; }

  std::vector<model::Flavor> modelFlavors() const;
  std::vector<model::Queue> modelQueues() const;

  const Config& config() const { return config_; }
  bool managesNamespace(const Symbol& name) const;
  const ListedLocalQueue* localQueue(const Symbol& namespaceName, std::string_view name) const;
  // The result is empty if there is no such LocalQueue.
  std::string_view clusterQueueBehind(const Symbol& namespaceName, std::string_view localQueueName) const;
  bool isTerminating(const Symbol& namespaceName) const;
  // This says why that LocalQueue, or the ClusterQueue behind it, takes no Workload. It has no reason if both do.
  Cause obstacleIn(const Symbol& namespaceName, std::string_view queueName) const;
  // This says why a Workload that holds quota must give it back for its queues' sake. It has no reason if it need not.
  Cause whyQuotaMustGo(const Symbol& namespaceName, const manifest::Value& workload) const;
  // A Workload without quota lists the checks that apply whichever flavors it gets, and keeps those that it has.
  std::vector<std::string> checksWhileWaiting(const Symbol& namespaceName, const manifest::Value& workload) const;
  // These admission checks apply to a status.admission.
  std::vector<std::string> checksFor(const manifest::Value& admission) const;

  ByName<ListedFlavor> flavors;
  ByName<ListedQueue> clusterQueues;
  ByName<ListedQueue> cohorts;
  ByName<Listed> topologies;
  ByName<Listed> checks;
  ByName<Listed> priorityClasses;
  std::map<Symbol, ListedNamespace> namespaces;

 private:
  template <typename Item, typename Decode>
  void list(ByName<Item>& items, const ObjectName& id, const manifest::Value& object, Time arrival, Decode decode);
  void observeOwnKind(const ObjectName& id, const manifest::Value& object, Time arrival);
  bool forgetOwnKind(const ObjectName& id);
  void noteChange(std::string_view apiGroup, const ObjectName& id);
  model::Labels labelsOf(const Symbol& namespaceName) const;
  std::string cohortProblem(const std::string& name) const;
  Cause inactivityOf(const ListedQueue& queue) const;
  model::Queue modelOf(const ListedQueue& queue) const;

  Config config_;
  model::Selector managedNamespaces_;
  CatalogChanges changes_;
  uint64_t revision_ = 0;
};

}  // namespace muster::dialect::kueue
