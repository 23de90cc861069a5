#include "fleet/resource_slices.h"

#include <map>

#include "base/error.h"
#include "base/quantity.h"
#include "fleet/deployment.h"
#include "fleet/pools.h"

namespace muster::fleet {
namespace {

using manifest::Value;

constexpr std::string_view kGpuDriver = "gpu.nvidia.com";
constexpr std::string_view kDomainDriver = "compute-domain.nvidia.com";

Value textAttribute(std::string_view value) { return Value::object({{"string", value}}); }

Value gpuDevices(const Value& node, std::string_view memory) {
  const size_t hash = std::hash<std::string_view>{}(node["metadata"]["name"].text());
  const std::string_view product = node["metadata"]["labels"]["nvidia.com/gpu.product"].text("Fake GPU");
  const int64_t count = parseQuantity(quantityText(node["status"]["capacity"][kGpuResource])).value_or(0);
  Value devices;
  for (int64_t index = 0; index < count; ++index) {
    const Value attributes = Value::object({{"type", textAttribute("gpu")},
                                            {"index", Value::object({{"int", index}})},
                                            {"uuid", textAttribute(fmt::format("GPU-{:016x}-{}", hash, index))},
                                            {"productName", textAttribute(product)}});
    devices.push(Value::object({{"name", fmt::format("gpu-{}", index)},
                                {"attributes", attributes},
                                {"capacity", Value::object({{"memory", Value::object({{"value", memory}})}})}}));
  }
  return devices;
}

// NVIDIA's driver offers one channel on each node, so a node takes one pod that claims it.
Value domainDevices() {
  Value devices;
  for (const std::string_view type : {"channel", "daemon"}) {
    const Value attributes = Value::object({{"type", textAttribute(type)}, {"id", Value::object({{"int", 0}})}});
    devices.push(Value::object({{"name", fmt::format("{}-0", type)}, {"attributes", attributes}}));
  }
  return devices;
}

// It changes with the number of devices and with their model.
size_t digestOf(const Value& slice) {
  std::string models;
  for (const Value& device : slice["spec"]["devices"].items())
    models += fmt::format("{}\n", device["attributes"]["productName"]["string"].text());
  return std::hash<std::string>{}(models);
}

// A class that is already there, such as the real driver's, is left as it is.
void ensureDeviceClasses(kube::Client& client, const Spec& spec, const std::string& apiVersion) {
  const auto ensure = [&](std::string_view name, const std::string& expression) {
    Value deviceClass = fleetObject(apiVersion, "DeviceClass", spec.name, name);
    if (client.find(client.pathOf(deviceClass))) return;
    deviceClass.at("spec").at("selectors").push(Value::object({{"cel", Value::object({{"expression", expression}})}}));
    client.create(deviceClass);
  };
  if (spec.resourceSlices) ensure(kGpuDriver, fmt::format("device.driver == '{}'", kGpuDriver));
  if (!spec.gb200) return;
  const auto ofType = [](std::string_view type) {
    return fmt::format("device.driver == '{0}' && device.attributes['{0}'].type == '{1}'", kDomainDriver, type);
  };
  ensure("compute-domain-default-channel.nvidia.com", ofType("channel"));
  ensure("compute-domain-daemon.nvidia.com", ofType("daemon"));
}

}  // namespace

std::optional<kube::Resource> findDraResource(kube::Client& client, std::string_view kind) {
  const auto stable = client.resourceFor("resource.k8s.io/v1", kind);
  return stable ? stable : client.resourceFor("resource.k8s.io/v1beta2", kind);
}

kube::Resource requireResourceSlices(kube::Client& client) {
  const auto resource = findDraResource(client, "ResourceSlice");
  if (!resource) fail("resource slices need resource.k8s.io v1 or v1beta2, and this cluster serves neither");
  return *resource;
}

std::vector<Value> resourceSlicesOf(const Spec& spec, const NodeMaker& maker, int index) {
  if (!hasResourceSlices(spec)) return {};
  const Value node = maker.node(index);
  const std::string_view name = node["metadata"]["name"].text();
  std::vector<Value> slices;
  const auto add = [&](std::string_view suffix, std::string_view driver, const Value& devices) {
    if (devices.items().empty()) return;
    Value slice = fleetObject("resource.k8s.io/v1", "ResourceSlice", spec.name, fmt::format("{}-{}", name, suffix));
    const Value pool = Value::object({{"name", name}, {"generation", 1}, {"resourceSliceCount", 1}});
    slice.add("spec", Value::object({{"driver", driver}, {"nodeName", name}, {"pool", pool}, {"devices", devices}}));
    slices.push_back(std::move(slice));
  };
  if (spec.resourceSlices) add("gpus", kGpuDriver, gpuDevices(node, maker.isGb200(index) ? "186Gi" : "40Gi"));
  if (maker.isGb200(index)) add("compute-domain", kDomainDriver, domainDevices());
  return slices;
}

void convergeResourceSlices(kube::Client& client, const Spec& spec, const NodeMaker& maker) {
  const auto resource = findDraResource(client, "ResourceSlice");
  if (!resource) return;
  std::map<std::string, size_t> surplus;
  client.forEach(kube::withQuery(resource->path(), "labelSelector", fleetSelector(spec.name)),
                 [&](const Value& slice) { surplus.emplace(slice["metadata"]["name"].text(), digestOf(slice)); });

  // The slices of a large fleet are not all held at once. This is each one's node, and its place among the node's.
  std::vector<std::pair<int, size_t>> toWrite;
  for (int index = 0; index < fixedNodeCount(spec); ++index) {
    const std::vector<Value> slices = resourceSlicesOf(spec, maker, index);
    for (size_t at = 0; at < slices.size(); ++at) {
      const auto existing = surplus.extract(std::string(slices[at]["metadata"]["name"].text()));
      if (!existing || existing.mapped() != digestOf(slices[at])) toWrite.emplace_back(index, at);
    }
  }
  ensureDeviceClasses(client, spec, resource->apiVersion);
  client.sendAll(toWrite.size(), [&](size_t i) {
    Value slice = resourceSlicesOf(spec, maker, toWrite[i].first)[toWrite[i].second];
    slice.at("apiVersion") = resource->apiVersion;
    return kube::Request::apply(resource->path({}, slice["metadata"]["name"].text()), slice);
  });
  auto next = surplus.begin();
  client.sendAll(surplus.size(), [&](size_t) { return kube::Request::remove(resource->path({}, (next++)->first)); });
}

}  // namespace muster::fleet
