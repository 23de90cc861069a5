#pragma once

#include <map>
#include <string>

#include "sim/cluster.h"
#include "sim/stand_in.h"
#include "sim/store.h"
#include "sim/webhook.h"

namespace muster::sim {

bool isTrainingRuntime(const manifest::Value& object);

// Stands in for Kubeflow Trainer. It makes each TrainJob's JobSet from its runtime, its size and its patches, and ends
// the TrainJob with that JobSet. Of Trainer's plugins, it knows only what changes the number of pods.
class Trainer final : public StandIn {
 public:
  Trainer(Cluster& cluster, Store& store, const Webhook& webhook);

  void observe(StoredObject& object) override;
  void observeUnlisted(const manifest::Value& object) override;
  void settle() override;
  Time nextWake() const override { return changed_.empty() ? kNever : cluster_.now(); }

 private:
  void reconcile(StoredObject& job);
  const manifest::Value* runtimeOf(const StoredObject& job) const;

  Cluster& cluster_;
  Store& store_;
  const Webhook& webhook_;
  const control::Kind& trainJobKind_;
  const control::Kind& jobSetKind_;
  // These are all by key.
  std::map<std::string, manifest::Value> runtimes_;
  std::map<std::string, StoredObject*> changed_;
  std::map<std::string, StoredObject*> lackingRuntime_;
};

}  // namespace muster::sim
