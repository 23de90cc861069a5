#include "base/error.h"
#include "base/quantity.h"
#include "launch/cluster/gke.h"
#include "launch/cluster/software.h"
#include "launch/cluster/template.h"

namespace muster::launch {
namespace {

using manifest::Value;

// GKE installs an add-on's kinds some time after it is turned on.
constexpr int kAddOnTries = 12;

// For A3 Mega, Cluster Toolkit installs them.
std::vector<std::string_view> ncclManifests(const Device& device) {
  if (device.network == GpuNetwork::Tcpx) {
    return {"gpudirect-tcpx/nccl-tcpx-installer.yaml", "gpudirect-tcpx/nccl-config.yaml",
            "nri_device_injector/nri-device-injector.yaml"};
  }
  if (device.network != GpuNetwork::Rdma) return {};
  return {device.arm ? "gpudirect-rdma/nccl-rdma-installer-a4x.yaml" : "gpudirect-rdma/nccl-rdma-installer.yaml"};
}

void planGpuNetworking(const Device& device, Plan& plan) {
  for (const std::string_view file : ncclManifests(device)) {
    plan.add({.title = fmt::format("Install {}", file.substr(file.find('/') + 1)),
              .command = {"kubectl", "apply", "-f",
                          fmt::format("https://raw.githubusercontent.com/GoogleCloudPlatform/"
                                      "container-engine-accelerators/master/{}",
                                      file)},
              .tries = 3});
  }
  if (device.machineType.starts_with("a3-ultragpu")) {
    plan.add({.title = "Tune the GPU nodes' kernel",
              .objects = {clusterTemplate("parts", "mglru", Value::object({{"nodeLabels", device.nodeLabels()}}))}});
  }
}

// A share of the CPU and memory of the first node with that label. Empty without such a node.
Value shareOfNode(kube::Client* client, std::string_view label, std::string_view value, int percent) {
  Value share = Value::object();
  if (client == nullptr) return share;
  const std::string path = kube::withQuery(kube::resources::nodes().path(), "limit", "1");
  const Value nodes = client->get(kube::withQuery(path, "labelSelector", fmt::format("{}={}", label, value)));
  for (const Value& node : nodes["items"].items()) {
    const Value& room = node["status"]["allocatable"];
    share.at("cpu") = fmt::format("{}m", parseMilliQuantity(room["cpu"].text()).value_or(0) * percent / 100);
    share.at("memory") = fmt::format("{}Mi", (parseQuantity(room["memory"].text()).value_or(0) >> 20) * percent / 100);
  }
  return share;
}

std::vector<Value> rayObjects(const ClusterSpec& spec, kube::Client* client) {
  Value worker = shareOfNode(client, kTpuAcceleratorLabel, spec.device.accelerator, 90);
  worker.at(spec.device.resourceName()) = spec.device.chipsPerVm;
  const Value objects =
      clusterTemplate("parts", "ray",
                      Value::object({{"version", spec.rayVersion},
                                     {"slices", spec.slices},
                                     {"hosts", spec.device.vmsPerSlice},
                                     {"nodeLabels", spec.device.nodeLabels()},
                                     {"head", shareOfNode(client, kNodePoolLabel, "default-pool", 50)},
                                     {"worker", worker}}));
  return {objects.items().begin(), objects.items().end()};
}

// KubeRay does not restart pods when their template changes, so another version or shape needs a new RayCluster.
void planRay(Session& session, const ClusterSpec& spec, kube::Client* client, Plan& plan) {
  const std::string path = "/apis/ray.io/v1/namespaces/ray/rayclusters/raycluster";
  const Value present = client == nullptr ? Value() : client->find(path).value_or(Value())["spec"];
  bool replace = !present.isNull() && present["rayVersion"].text() != spec.rayVersion;
  for (const Value& group : present["workerGroupSpecs"].items()) {
    replace |= group["template"]["spec"]["nodeSelector"] != spec.device.nodeLabels();
  }
  if (replace) {
    plan.add({.title = "Delete the old RayCluster",
              .action = [&session, path] { session.client().remove(path); },
              .equivalent = {"kubectl", "delete", "raycluster", "raycluster", "--namespace=ray"},
              .destroys = "RayCluster raycluster, with the jobs on it"});
  }
  plan.add({.title = "Create the RayCluster, with half of a CPU node for its head and 90% of a TPU node for a worker",
            .objects = rayObjects(spec, client),
            .action =
                [&session, spec] {
                  for (const Value& object : rayObjects(spec, &session.client())) session.client().apply(object);
                },
            .tries = kAddOnTries});
}

}  // namespace

Step tcpxNetworksStep(Session& session) {
  Step declare{.title = "Declare the GPUs' networks", .tries = kAddOnTries};
  for (int i = 1; i <= kTcpxNetworks; ++i) {
    const Value pair = clusterTemplate("parts", "gpuNetwork",
                                       Value::object({{"name", fmt::format("vpc{}", i)},
                                                      {"network", tcpxNetworkName(session, i)},
                                                      {"subnet", tcpxSubnetName(session, i)}}));
    declare.objects.insert(declare.objects.end(), pair.items().begin(), pair.items().end());
  }
  return declare;
}

void planAddOns(Session& session, const ClusterSpec& spec, kube::Client* client, Plan& plan) {
  planGpuNetworking(spec.device, plan);
  if (!spec.rayVersion.empty()) planRay(session, spec, client, plan);
  if (!spec.checkpoints) return;
  const Value values = Value::object({{"bucket", spec.checkpointBucket},
                                      {"size", spec.checkpointRamdisk},
                                      {"machine", spec.device.machineType},
                                      {"toleration", spec.checkpointToleration}});
  plan.add({.title = "Configure multi-tier checkpoints",
            .objects = {clusterTemplate("parts", "checkpoints", values)},
            .tries = kAddOnTries});
}

}  // namespace muster::launch
