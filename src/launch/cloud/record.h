#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "kube/client.h"
#include "launch/devices/catalogue.h"

namespace muster::launch {

// What `cluster create` makes in every cluster.
inline constexpr std::string_view kClusterQueue = "cluster-queue";
inline constexpr std::string_view kLocalQueue = "multislice-queue";
inline constexpr std::string_view kPathwaysPool = "cpu-np";

enum class Capacity { Unknown, OnDemand, Reservation, Spot, Flex };

// The ConfigMaps NAME-resources-configmap and NAME-metadata-configmap in the default namespace, as xpk writes them.
struct ClusterRecord {
  std::string cluster;
  // Nodes by the device's canonical name.
  std::map<std::string, int64_t> nodes;
  // The accelerator that an autoprovisioned cluster grows, else empty.
  std::string autoprovisioned;
  int64_t minimumChips = 0;
  int64_t maximumChips = 0;
  Capacity capacity = Capacity::Unknown;
  std::string reservation;
  // Cluster Toolkit made it.
  bool blueprint = false;
  // `cluster adapt` found nodes that are not GKE's.
  bool outsideGke = false;
  // As it was typed, which also tells the topology. Empty in a cluster of xpk's.
  std::string deviceType;
  // Its Vertex AI TensorBoard, if it has one.
  std::string tensorboard;
  std::string tensorboardRegion;
};

std::vector<manifest::Value> configMapsOf(const ClusterRecord& record);
// Empty if there is none. Without a name, the cluster's only record.
std::optional<ClusterRecord> readClusterRecord(kube::Client& client, std::string cluster = "");

// ON_DEMAND, RESERVATION, SPOT, FLEX_START or UNKNOWN.
std::string_view nameOf(Capacity capacity);
// The labels of nodes with that capacity, which a pod selects in an autoprovisioned cluster. An object.
manifest::Value capacityLabels(Capacity capacity, std::string_view reservation);

// CLUSTER-np-INDEX, with as much of the cluster's name as GKE's 40 characters leave room for.
std::string nodePoolName(std::string_view cluster, int index);
// Whether such a cluster's flavor has a topology, so that a workload may ask for one.
bool hasGpuTopology(const Device& device, Capacity capacity);

}  // namespace muster::launch
