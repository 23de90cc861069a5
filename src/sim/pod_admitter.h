#pragma once

#include <map>
#include <set>
#include <string>

#include "base/hash_map.h"
#include "dialect/core/pod_admission.h"
#include "dialect/core/resource_quota.h"
#include "sim/scenario.h"
#include "sim/stand_in.h"

namespace muster::sim {

// Stands in for the API server's admission of pods: LimitRange, RuntimeClass, ResourceQuota and the toleration of
// extended resources. It also keeps each ResourceQuota's status.
class PodAdmitter final : public StandIn {
 public:
  PodAdmitter(const Scenario& scenario, bool addsTolerations, Store& store);

  // Changes a new pod as the server would. The result says why it is refused, or is empty.
  std::string admit(PodPlan& plan);
  // Says whether a pod that was refused may do better now than at the last call.
  bool takeEasing() { return std::exchange(eased_, false); }

  void observe(StoredObject& object) override;
  void podCreated(SimPod& pod) override;
  void podChanged(const SimPod& pod) override;
  void settle() override;

 private:
  struct Quota {
    dialect::ResourceQuota rules;
    StoredObject* object = nullptr;
    // Its status counts the pods of the input already.
    bool countsInput = false;
  };

  struct Admitted {
    std::shared_ptr<const dialect::PodSpec> before;
    std::shared_ptr<const dialect::PodSpec> spec;
    std::shared_ptr<const manifest::Value> source;
    std::shared_ptr<const dialect::QuotaCharge> charge;
  };

  Admitted complete(const PodPlan& plan) const;
  void count(const Symbol& namespaceName, const dialect::QuotaCharge& charge, int sign, bool ofInput);

  Store& store_;
  dialect::PodAdmission rules_;
  // These namespaces have a ResourceQuota at some time in the run.
  std::map<Symbol, std::map<std::string, Quota>> quotas_;
  HashMap<const SimPod*, std::shared_ptr<const dialect::QuotaCharge>> charges_;
  // The pods of one template come together.
  Admitted last_;
  std::set<Symbol> changed_;
  // The next pod to be created is the one that was admitted last.
  bool justAdmitted_ = false;
  bool writing_ = false;
  bool eased_ = false;
};

// A file says nothing of the API server, so it is taken for a cloud's. A cluster shows it in its nodes and pods.
bool addsTolerationsIn(const Scenario& scenario);

}  // namespace muster::sim
