#pragma once

#include <optional>
#include <string>

#include "manifest/value.h"
#include "model/queue.h"

// ResourceFlavor, ClusterQueue, Cohort and LocalQueue, in v1beta2. The decoders throw InputError.
namespace muster::dialect::kueue {

inline constexpr std::string_view kAutoscaledAnnotation = "muster.dev/autoscaled";

enum class StopPolicy { None, Hold, HoldAndDrain };

struct CheckRule {
  std::string name;
  // Empty for all.
  std::vector<Symbol> flavors;
};

// A Cohort has only a parent, quotas and a weight.
struct ClusterQueue {
  model::AdmissionRules rules;
  std::string cohort;
  model::Selector namespaces = model::selectNothing();
  StopPolicy stop = StopPolicy::None;
  std::vector<CheckRule> checks;
  // Its LocalQueues take turns by their past use.
  bool ordersByUsage = false;
  // A field that muster does not implement.
  std::string unsupported;
};

struct LocalQueue {
  std::string clusterQueue;
  StopPolicy stop = StopPolicy::None;
  double weight = 1;
};

// Without the levels of its topology.
model::Flavor decodeFlavor(const manifest::Value& object);
bool isAutoscaled(const manifest::Value& flavor);
ClusterQueue decodeClusterQueue(const manifest::Value& object);
ClusterQueue decodeCohort(const manifest::Value& object);
LocalQueue decodeLocalQueue(const manifest::Value& object);
std::vector<model::Toleration> decodeTolerations(const manifest::Value& tolerations);

// As in model::Queue.
Symbol clusterQueueId(std::string_view name);
Symbol cohortId(std::string_view name);

// For flavorsReservation and flavorsUsage: an entry for every quota, zeros included.
manifest::Value encodeFlavorUses(const std::vector<model::FlavorQuota>& quotas, const std::vector<int64_t>& amounts,
                                 bool withBorrowed);

}  // namespace muster::dialect::kueue
