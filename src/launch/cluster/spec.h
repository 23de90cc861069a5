#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "launch/cloud/drivers.h"
#include "launch/cloud/record.h"

namespace muster::launch {

// What `cluster create` and `cluster adapt` were asked for.
struct ClusterSpec {
  std::string name;
  Device device;
  Capacity capacity = Capacity::Unknown;
  std::string reservation;
  int slices = 1;
  // For GPUs, which have one pool of any size.
  int gpuNodes = 2;
  // Its nodes lack GKE's labels.
  bool outsideGke = false;

  std::string gkeVersion;
  std::string maintenanceInterval = "AS_NEEDED";
  std::string systemMachine = "e2-standard-16";
  int systemNodes = 6;
  bool isPrivate = false;
  bool pathways = false;
  std::string pathwaysMachine = "n2-standard-64";
  // More arguments for gcloud.
  Arguments clusterArguments;
  Arguments poolArguments;
  Arguments tpuPoolArguments;
  std::vector<std::string> authorizedNetworks;
  ClusterFeatures features;
  // For Terraform's state.
  std::string stateBucket;

  bool autoprovisioning = false;
  int minimumChips = 0;
  // 0 is what the pools hold.
  int maximumChips = 0;

  // Kueue and JobSet, in place of muster.
  bool kueue = false;
  std::string kueueVersion = "v0.17.1";
  // Empty to build one.
  std::string musterImage;

  // Empty for none.
  std::string rayVersion;
  std::string tensorboard;
  std::string tensorboardRegion = "us-central1";
  // Multi-tier checkpoints.
  bool checkpoints = false;
  std::string checkpointBucket;
  std::string checkpointRamdisk;
  std::string checkpointToleration = "google.com/tpu";

  bool flex() const { return capacity == Capacity::Flex; }
  // Nodes come for a ProvisioningRequest, so the queue has the admission check.
  bool queuedProvisioning() const { return flex() && slices == 1 && !device.isTpu(); }
  int pools() const { return device.isGpu() ? 1 : slices; }
  int nodesPerPool() const { return device.isGpu() ? gpuNodes : device.vmsPerSlice; }
  int64_t nodes() const { return int64_t{pools()} * nodesPerPool(); }
  int flexMaxNodes() const { return device.isTpu() ? device.vmsPerSlice : 1000; }
  int64_t chipQuota() const { return maximumChips > 0 ? maximumChips : nodes() * device.chipsPerVm; }
  int kueueMinorVersion() const;
};

// Throws InputError for what cannot work. Calls nothing.
void checkClusterSpec(const ClusterSpec& spec);
void checkBucketName(std::string_view flag, const std::string& bucket);
void checkImageName(std::string_view flag, const std::string& image);

ClusterRecord recordOf(const ClusterSpec& spec);
// The priority classes, flavors, queues and the check for flex start.
std::vector<manifest::Value> queueObjects(const ClusterSpec& spec);

}  // namespace muster::launch
