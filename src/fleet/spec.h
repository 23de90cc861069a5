#pragma once

#include <string>
#include <vector>

#include "base/time.h"
#include "manifest/value.h"

namespace muster::fleet {

// A node is fake if this annotation is "fake". The same key and value make the taint of fake nodes.
inline constexpr std::string_view kFakeKey = "kwok.x-k8s.io/node";
// On everything a fleet makes, with the fleet's name.
inline constexpr std::string_view kFleetLabel = "muster.dev/fleet";
inline constexpr std::string_view kGroupLabel = "kwok-controller-group";

enum class ControllerKind { Muster, Kwok, None };

// What all the controllers of a fleet share. It is kept in a ConfigMap.
struct Settings {
  // Requests in flight for each controller.
  int parallelism = 16;
  std::string podCidr = "100.64.0.0/10";
  // Each group takes this many addresses of the range. 0 gives one group all of them.
  int64_t addressesPerGroup = 0;
  int leaseSeconds = 40;
  // For pods of Jobs that have no muster.dev/run-for.
  Duration jobRunFor = 0;
  // These three are optional.
  std::string nodeIp;
  double qps = 0;
  int burst = 0;
};

struct Spec {
  // Nodes are named <name>-node-<index>. Fleets with different names leave each other alone.
  std::string name = "kwok";
  int nodeCount = 0;

  std::string cpu = "32";
  std::string memory = "256Gi";
  int pods = 110;
  int gpus = 0;
  // A Node manifest with placeholders, in place of the built-in one.
  std::string templateFile;
  // Node objects to imitate, in place of the shape above: their names, labels, taints and capacity.
  std::vector<manifest::Value> listedNodes;

  int nodesPerRack = 16;
  int racksPerBlock = 8;
  int zones = 1;
  std::string pool = "default";
  // key=value.
  std::vector<std::string> labels;
  bool resourceSlices = false;
  // Nodes are always tainted in a cluster that has real ones.
  bool taint = false;
  bool allowRealCluster = false;

  bool grouped = false;
  int nodesPerController = 100;
  ControllerKind controller = ControllerKind::Muster;
  Settings settings;
  Duration readyTimeout = 15 * kMinute;
  // For controllers that run as Deployments. The selector is key=value, a toleration key[=value][:effect].
  std::string image;
  std::vector<std::string> nodeSelector;
  std::vector<std::string> tolerations;
};

// Throws InputError for a spec that cannot work, with file and line for a bad template. Needs no cluster.
void checkSpec(const Spec& spec);

}  // namespace muster::fleet
