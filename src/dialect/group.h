#pragma once

#include <optional>
#include <string>
#include <vector>

#include "dialect/core/pod.h"
#include "model/decisions.h"
#include "model/gang.h"

namespace muster::dialect {

enum class Dialect { Core, Kai, Volcano, Coscheduling, Kueue };

// Levels by name, to be looked up among the dialect's topology objects. Volcano's are tiers, by number or name.
struct TopologyRequest {
  // Under Core, the required level is a plain node label, or is empty for none.
  Dialect dialect = Dialect::Core;
  Symbol topology;
  Symbol required;
  Symbol preferred;

  bool operator==(const TopologyRequest&) const = default;
};

struct SubgroupSpec {
  std::string name;
  int parent = -1;
  int minPods = 0;
  int minChildren = model::kAllChildren;
  TopologyRequest topology;
  // In place of a topology: it gets a domain of this node label to itself.
  Symbol exclusiveLabel;
  bool indivisible = false;

  bool operator==(const SubgroupSpec&) const = default;
};

// Gives the pods that match a leaf for each combination of their values for the keys.
struct LeafPattern {
  model::Selector selector;
  std::vector<Symbol> keys;
  SubgroupSpec leaf;

  bool operator==(const LeafPattern& other) const;
};

// A tree of subgroups, and the rule that puts a pod in one of its leaves.
struct Shape {
  // The root comes first, and parents before their children.
  std::vector<SubgroupSpec> subgroups{{.minPods = 1}};
  // Null where the root is the only leaf.
  std::string (*leafOf)(const Shape& shape, const Pod& pod) = nullptr;
  // Tried before leafOf.
  std::vector<LeafPattern> patterns;
  // Above 0, workers are cut by index into leaves of this size.
  int segmentSize = 0;
  int firstWorkerIndex = 0;
  // Only where some pods are created after others have a node.
  std::vector<model::Template> templates;
  // For each of those, the pod template that it was read from.
  std::vector<manifest::Value> podTemplates;

  // Returns its index.
  int add(SubgroupSpec subgroup);
  bool operator==(const Shape&) const = default;
};

struct QueueName {
  // Core for the default queue.
  Dialect dialect = Dialect::Core;
  Symbol name;
  // If it does not exist, the default queue stands in.
  bool optional = false;

  bool operator==(const QueueName&) const = default;
};

// A gang as a PodGroup or a workload states it, before the names in it are looked up.
struct GroupSpec {
  Shape shape;
  QueueName queue;
  // A PodGroup's own.
  Symbol priorityClass;
  // A job's annotation names this one, which counts unless it is rationed.
  Symbol annotatedPriorityClass;
  // In a KAI queue, the first of these that exists stands in for it. Elsewhere the pods' priority does.
  std::vector<Symbol> kaiPriorityClasses;
  std::optional<bool> preemptible;
  Duration preemptionDelay = 0;
  // In a KAI queue, how long it may stay below its minimum.
  Duration stalenessGrace = 60 * kSecond;
  bool markUnschedulable = true;
  Symbol nodePool;
  model::Resources minResources;
  Time created = 0;
  // A field that cannot be honoured.
  std::string obstacle;
  // A setting that has no effect.
  std::string notice;

  bool operator==(const GroupSpec&) const = default;
};

struct GroupName {
  // Core if the pod names none.
  Dialect dialect = Dialect::Core;
  std::string_view name;
};

GroupName groupNamedBy(const Pod& pod);

struct ResourceTotal {
  Symbol resource;
  // In the units of model::Amount; GPUs may be fractional.
  double amount = 0;
};

// What a PodGroup's status is made from.
struct GroupFacts {
  int waiting = 0;
  // Bound and not finished; `running` is those of them that have started.
  int placed = 0;
  int running = 0;
  int succeeded = 0;
  int failed = 0;
  // Its queue takes it, whether or not it has pods.
  bool admitted = false;
  bool queueExists = true;
  bool preemptible = true;
  model::Explanation explanation;
  std::vector<ResourceTotal> requested;
  std::vector<ResourceTotal> allocated;
};

void addRequests(const model::Needs& needs, std::vector<ResourceTotal>& totals);
// Null if every amount is 0.
manifest::Value encodeTotals(const std::vector<ResourceTotal>& totals);
// The status with that member set, or without it if the value is null.
void setOrErase(manifest::Value& status, std::string_view key, manifest::Value value);

}  // namespace muster::dialect
