#pragma once

#include <map>
#include <set>

#include "control/reconciler.h"
#include "dialect/kueue/queue_objects.h"
#include "dialect/kueue/workload.h"
#include "dialect/kueue/workload_status.h"

namespace muster::control::admission {

namespace kueue = dialect::kueue;

struct Listed {
  ObjectRef ref;
  // As last seen, with its status.
  manifest::Value object;
  // Why it is malformed. What was decoded before then stays in force.
  std::string problem;
  Time created = 0;
  // The catalogue's revision at its last change.
  uint64_t revision = 0;
};

struct ListedFlavor : Listed {
  model::Flavor spec;
};

struct ListedQueue : Listed {
  kueue::ClusterQueue spec;
  // Without a reason while it is active.
  kueue::Cause inactive;
};

struct ListedLocalQueue : Listed {
  kueue::LocalQueue spec;
};

template <typename Item>
using ByName = std::map<std::string, Item, std::less<>>;

template <typename Item>
const Item* findByName(const ByName<Item>& items, std::string_view name) {
  const auto found = items.find(name);
  return found == items.end() ? nullptr : &found->second;
}

struct Space {
  model::Labels labels;
  kueue::ObjectsByName limitRanges;
  ByName<ListedLocalQueue> localQueues;
};

// The objects that set the terms of admission: all but Workloads and jobs.
class Catalogue {
 public:
  // Whose Workloads must be looked at again.
  struct Changes {
    bool everywhere = false;
    std::set<Symbol> namespaces;
  };

  explicit Catalogue(Context& context);

  // Other kinds are passed over. Throws InputError, having recorded the object as malformed.
  void observe(const ObjectRef& ref, const manifest::Value& object, Time arrival);
  void forget(const ObjectRef& ref);
  // Hands the flavors and the queue tree to the engine.
  Changes commit();
  bool changed() const { return changes_.everywhere || !changes_.namespaces.empty(); }
  uint64_t revision() const { return revision_; }

  const kueue::Config& config() const { return config_; }
  bool managesNamespace(const Symbol& name) const;
  const ListedLocalQueue* localQueue(const Symbol& namespaceName, std::string_view name) const;
  kueue::TemplateDefaults templateDefaults(const Symbol& namespaceName) const;
  // Why that LocalQueue, and the ClusterQueue behind it, take no Workload now. Without a reason if they do.
  kueue::Cause obstacleIn(const Symbol& namespaceName, std::string_view queueName) const;
  // The admission checks that apply to a status.admission.
  std::vector<std::string> checksFor(const manifest::Value& admission) const;

  ByName<ListedFlavor> flavors;
  ByName<ListedQueue> clusterQueues;
  ByName<ListedQueue> cohorts;
  ByName<Listed> topologies;
  ByName<Listed> checks;
  ByName<Listed> priorityClasses;
  std::map<Symbol, Space> spaces;

 private:
  template <typename Item, typename Decode>
  void list(ByName<Item>& items, const ObjectRef& ref, const manifest::Value& object, Time arrival, Decode decode);
  void noteChange(const ObjectRef& ref);
  model::Labels labelsOf(const Symbol& namespaceName) const;
  std::string cohortProblem(const std::string& name) const;
  kueue::Cause inactivityOf(const ListedQueue& queue) const;
  model::Queue modelOf(const ListedQueue& queue) const;
  void commitFlavors();
  void commitQueues();

  Context& context_;
  kueue::Config config_;
  model::Selector managedNamespaces_;
  kueue::ObjectsByName runtimeClasses_;
  Changes changes_;
  bool treeChanged_ = false;
  uint64_t revision_ = 0;
};

}  // namespace muster::control::admission
