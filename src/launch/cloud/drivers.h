#pragma once

#include <span>
#include <string_view>

#include "launch/cloud/plan.h"
#include "launch/devices/catalogue.h"

// The GKE features that both clusters and workloads turn on.
namespace muster::launch {

struct CsiDriver {
  // As in `storage attach --type` and --enable-TYPE-csi-driver.
  std::string_view type;
  std::string_view addon;
  // Under addonsConfig in the cluster's description.
  std::string_view setting;
};

std::span<const CsiDriver> csiDrivers();

struct ClusterFeatures {
  // Types of CsiDriver. gcsfuse implies workload identity.
  std::vector<std::string> drivers;
  bool workloadIdentity = false;
  bool legacyLustrePort = false;

  bool hasDriver(std::string_view type) const;
  bool needsIdentity() const { return workloadIdentity || hasDriver("gcsfuse"); }
};

// `gcloud container clusters describe`, decoded. Null in a dry run.
manifest::Value describeGkeCluster(Session& session);
// Adds the steps that turn on what the described cluster lacks. Those that replace its nodes ask first.
void planFeatures(Session& session, const manifest::Value& described, const ClusterFeatures& features, Plan& plan);

// gcloud's --member flag for a Kubernetes ServiceAccount.
std::string memberFlag(std::string_view project, std::string_view projectNumber, std::string_view space,
                       std::string_view account);

// For a device with `workloadPolicy`. The step is added unless the region has the policy.
std::string workloadPolicyName(const Device& device);
void planWorkloadPolicy(Session& session, const Device& device, Plan& plan);

}  // namespace muster::launch
