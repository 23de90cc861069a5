#pragma once

#include <map>

#include "dialect/kueue/config.h"
#include "sim/cluster.h"

namespace muster::sim {

// Stands in for the operators of the jobs that a simulation does not expand into pods. Such a job is ready as
// soon as the run lets it start. If muster does not queue its kind, its operator also gives back its quota when it is
// evicted.
class Operators final : public StandIn {
 public:
  // The jobs with these keys are expanded.
  Operators(Cluster& cluster, Store& store, const control::Options& options, const std::set<std::string>& expanded);

  void observe(StoredObject& object) override;
  void settle() override;

 private:
  void showReadiness(StoredObject& job);
  void tend(StoredObject& workload);
  bool isQueuedByMuster(const manifest::Value& workload) const;

  Cluster& cluster_;
  Store& store_;
  dialect::kueue::Config config_;
  const std::set<std::string>& expanded_;
  // By key, which fixes the order.
  std::map<std::string, StoredObject*> changed_;
};

}  // namespace muster::sim
