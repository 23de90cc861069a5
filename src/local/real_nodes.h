#pragma once

#include <string>
#include <vector>

#include "fleet/drill.h"
#include "local/cluster.h"

namespace muster::local {

inline constexpr int kMostRealNodes = 16;
// The nodes know the registry by this name. No resolver does, so no program on the host can dial it by mistake.
inline constexpr std::string_view kRegistry = "registry.muster.invalid";
// Where the nodes reach the control plane, and the API server's Service. assets/real-nodes/settings agrees.
inline constexpr std::string_view kBridgeAddress = "10.77.0.1";
inline constexpr std::string_view kApiServiceAddress = "10.96.0.1";
// In the cluster's folder.
inline constexpr std::string_view kRealNodesFolder = "real-nodes";

// Why this machine cannot run real nodes in that folder, which need not exist yet. Empty if it can.
std::string obstacleToRealNodes(const std::string& folder);

// The nodes of a local cluster that have real kubelets, and the network that they share with its control plane. The
// scripts in assets/real-nodes make the namespaces and mounts. Each node is one process of the cluster, with the
// node's name.
class RealNodes : public fleet::PowerSwitch {
 public:
  explicit RealNodes(Cluster& cluster) : cluster_(cluster) {}

  static std::string nameOf(int number);
  // Whether the nodes' file system is in the cache. If not, `prepare` builds it, which takes a minute or two.
  static bool rootIsInstalled();

  // Writes the images, and each node's settings and keys. The cluster's authority must be there.
  void prepare(const ClusterOptions& options, int apiPort) const;
  // Returns once the network is there. The API server's port leads into it from the host's loopback.
  void startNetwork(int apiPort);
  // The same command, run in that network. It may begin with NAME=value.
  std::vector<std::string> inNetwork(const std::vector<std::string>& command) const;
  std::vector<std::string> apiServerFlags() const;
  // DNS and the registry.
  void startServices();
  // Returns at once.
  void boot(const std::string& node);
  // Its /var/log.
  std::string logFolder(const std::string& node) const { return path(node + "/disk/log"); }

  bool controls(const std::string& node) const override;
  bool isOn(const std::string& node) const override { return cluster_.process(node).has_value(); }
  void switchOn(const std::string& node) override;
  void switchOff(const std::string& node) override;

  // For after the processes have been stopped. Their mounts and links end with them, and their cgroups do not.
  void removeCgroups() const;

 private:
  std::string path(std::string_view name) const;
  void writeScripts() const;
  void writeImages() const;
  void writeNode(const ClusterOptions& options, int number, int apiPort) const;
  void awaitLog(const std::string& process, size_t from, std::string_view text) const;
  void removeCgroupsOf(const std::string& node) const;

  Cluster& cluster_;
};

}  // namespace muster::local
