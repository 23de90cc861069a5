#pragma once

#include <string>
#include <vector>

#include "base/time.h"

namespace muster::fleet {

// A node is fake if this annotation is "fake". The same key and value make the taint of fake nodes.
inline constexpr std::string_view kFakeKey = "kwok.x-k8s.io/node";
// On everything a fleet makes, with the fleet's name.
inline constexpr std::string_view kFleetLabel = "muster.dev/fleet";
inline constexpr std::string_view kGroupLabel = "kwok-controller-group";
inline constexpr std::string_view kZoneLabel = "topology.kubernetes.io/zone";
inline constexpr std::string_view kBlockLabel = "muster.dev/block";
inline constexpr std::string_view kRackLabel = "muster.dev/rack";
inline constexpr std::string_view kPoolLabel = "muster.dev/node-pool";
// Names the fleet whose controllers serve a fake node. Without it, the default fleet's do.
inline constexpr std::string_view kServedByAnnotation = "muster.dev/served-by";
// "true" while a drill keeps the node down.
inline constexpr std::string_view kDownAnnotation = "muster.dev/down";
inline constexpr std::string_view kFieldManager = "muster-fleet";
inline constexpr std::string_view kGpuResource = "nvidia.com/gpu";
inline constexpr std::string_view kDefaultFleet = "kwok";
// For the fleet's ConfigMap, its controllers and their own leases.
inline constexpr std::string_view kSystemNamespace = "kube-system";
inline constexpr std::string_view kNodeLeaseNamespace = "kube-node-lease";

enum class ControllerKind { Muster, Kwok, None };

// What all the controllers of a fleet share.
struct Settings {
  // Requests in flight for each controller.
  int parallelism = 16;
  std::string podCidr = "100.64.0.0/10";
  // Each group takes this many addresses of the range. createFleet works it out.
  int64_t addressesPerGroup = 0;
  // 0 is 40 s, or on a local cluster longer above 1,000 nodes.
  int leaseSeconds = 0;
  // For pods of Jobs that have no muster.dev/run-for.
  Duration jobRunFor = 0;
  // These three are optional.
  std::string nodeIp;
  double qps = 0;
  int burst = 0;
  // For pools that grow: how long nodes take to come, how long they stay when idle, and how many
  // ProvisioningRequests fail before one succeeds.
  Duration provisionAfter = 2 * kSecond;
  Duration scaleDownAfter = kMinute;
  int refusals = 0;

  int leaseSecondsOrDefault() const { return leaseSeconds > 0 ? leaseSeconds : 40; }
};

// Nodes of one kind, named <fleet>-<pool>-<index>.
struct NodePool {
  std::string name;
  int nodeCount = 0;
  // Above nodeCount, the fleet plays the pool's autoscaler.
  int maxNodes = 0;
  // It grows to its full size in one step, as a TPU slice does.
  bool whole = false;
  // It grows only for a ProvisioningRequest. Other pools also grow for pods that fit nowhere.
  bool queued = false;
  std::string cpu = "32";
  std::string memory = "256Gi";
  int pods = 110;
  // name=quantity, key=value and key[=value]:effect.
  std::vector<std::string> resources;
  std::vector<std::string> labels;
  std::vector<std::string> taints;

  int gainable() const { return maxNodes > nodeCount ? maxNodes - nodeCount : 0; }
};

struct Spec {
  // Nodes are named <name>-node-<index>. Fleets with different names leave each other alone.
  std::string name{kDefaultFleet};
  int nodeCount = 0;
  // Their nodes come on top of nodeCount, and take neither the sizes nor the files below.
  std::vector<NodePool> pools;

  std::string cpu = "32";
  std::string memory = "256Gi";
  int pods = 110;
  int gpus = 0;
  // name=quantity.
  std::vector<std::string> resources;
  // A Node manifest with placeholders, in place of the built-in one.
  std::string templateFile;
  // An openb node list. Its rows, repeated as needed, give the CPU, memory and GPUs.
  std::string nodeListFile;

  int nodesPerRack = 16;
  int racksPerBlock = 8;
  int zones = 1;
  std::string pool = "default";
  // key=value.
  std::vector<std::string> labels;
  bool resourceSlices = false;
  // Each rack is one NVLink clique, and each node has a ComputeDomain's devices. The pools' nodes are not meant.
  bool gb200 = false;
  // Nodes are always tainted in a cluster that has real ones.
  bool taint = false;
  bool allowRealCluster = false;
  // On a local cluster only: serve the pods' logs, and run what `kubectl exec` asks for on this machine.
  bool exec = false;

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

// Gives the spec the sizes of a GB200 NVL72 rack.
void takeGb200Sizes(Spec& spec);

// Throws InputError for a spec that cannot work, with file and line for a bad template. Needs no cluster.
void checkSpec(const Spec& spec);
void checkSettings(const Settings& settings);
void checkFleetName(std::string_view name);
void checkName(std::string_view what, std::string_view name);
void checkResources(std::string_view cpu, std::string_view memory, const std::vector<std::string>& others);

// Splits key=value, and refuses what Kubernetes would not take as a label. `what` names it in the message.
std::pair<std::string, std::string> parseLabel(std::string_view text, std::string_view what);

std::string_view nameOf(ControllerKind kind);
ControllerKind controllerKindNamed(std::string_view name);

// An ungrouped fleet is one group, number 0.
int groupCount(const Spec& spec);
int groupOf(const Spec& spec, int nodeIndex);

// The one source of both the label on a group's nodes and its controller's selector.
struct GroupLabel {
  explicit GroupLabel(int group) : value(std::to_string(group)) {}
  std::string selector() const { return std::string(key) + "=" + value; }

  std::string_view key = kGroupLabel;
  std::string value;
};

// Of the fleet's ConfigMap and roles.
std::string sharedName(std::string_view fleet);
// Of a controller's Deployment and its own lease.
std::string controllerName(std::string_view fleet, int group);
// Selects everything that the fleet made.
std::string fleetSelector(std::string_view fleet);

}  // namespace muster::fleet
