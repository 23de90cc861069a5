#pragma once

#include <map>

#include "sim/cluster.h"

namespace muster::sim {

// Makes the ResourceClaims of pods' templates, and frees a claim with the last pod that it is reserved for. As a
// driver would, it also says at once that a device is ready to be bound.
class ClaimController final : public StandIn {
 public:
  ClaimController(Cluster& cluster, Store& store) : cluster_(cluster), store_(store) {}

  void observe(StoredObject& object) override;
  void podCreated(SimPod& pod) override;
  void podChanged(const SimPod& pod) override;
  void settle() override;
  Time nextWake() const override { return unsettled_.empty() ? kNever : cluster_.now(); }

 private:
  void tend(StoredObject& claim);
  void release(StoredObject& claim, const SimPod& pod);

  Cluster& cluster_;
  Store& store_;
  const control::Kind& claimKind_ = *control::findKind("resource.k8s.io/v1", "ResourceClaim");
  const control::Kind& templateKind_ = *control::findKind("resource.k8s.io/v1", "ResourceClaimTemplate");
  // The pods that name a template which does not exist, by serial.
  std::map<size_t, SimPod*> waiting_;
  // These claims are being deleted, or have binding conditions. They are by key.
  std::map<std::string, StoredObject*> unsettled_;
  bool templatesChanged_ = false;
  size_t claimsMade_ = 0;
};

}  // namespace muster::sim
