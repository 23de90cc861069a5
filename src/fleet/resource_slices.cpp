#include "fleet/resource_slices.h"

#include <map>

#include "base/error.h"
#include "base/quantity.h"
#include "fleet/deployment.h"
#include "fleet/pools.h"

namespace muster::fleet {
namespace {

using manifest::Value;

constexpr std::string_view kDriver = "gpu.nvidia.com";

Value sliceOf(const kube::Resource& resource, const Spec& spec, const Value& node) {
  const std::string_view name = node["metadata"]["name"].text();
  const auto text = [](std::string_view value) { return Value::object({{"string", value}}); };
  Value devices;
  for (int64_t index = 0; index < gpusOf(node); ++index) {
    const Value attributes =
        Value::object({{"type", text("gpu")},
                       {"index", Value::object({{"int", index}})},
                       {"uuid", text(fmt::format("GPU-{:016x}-{}", std::hash<std::string_view>{}(name), index))},
                       {"productName", text(node["metadata"]["labels"]["nvidia.com/gpu.product"].text("Fake GPU"))}});
    devices.push(Value::object({{"name", fmt::format("gpu-{}", index)},
                                {"attributes", attributes},
                                {"capacity", Value::object({{"memory", Value::object({{"value", "40Gi"}})}})}}));
  }
  Value slice = fleetObject(resource.apiVersion, resource.kind, spec.name, resourceSliceName(name));
  slice.add("spec",
            Value::object({{"driver", kDriver},
                           {"nodeName", name},
                           {"pool", Value::object({{"name", name}, {"generation", 1}, {"resourceSliceCount", 1}})},
                           {"devices", devices}}));
  return slice;
}

// A class that is already there, such as the real driver's, is left as it is.
void ensureDeviceClass(kube::Client& client, const Spec& spec, const std::string& apiVersion) {
  Value deviceClass = fleetObject(apiVersion, "DeviceClass", spec.name, kDriver);
  if (client.find(client.pathOf(deviceClass))) return;
  const std::string expression = fmt::format("device.driver == '{}'", kDriver);
  deviceClass.at("spec").at("selectors").push(Value::object({{"cel", Value::object({{"expression", expression}})}}));
  client.create(deviceClass);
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

void convergeResourceSlices(kube::Client& client, const Spec& spec, const NodeMaker& maker) {
  const auto resource = findDraResource(client, "ResourceSlice");
  if (!resource) return;
  std::map<std::string, int64_t> surplus;
  client.forEach(kube::withQuery(resource->path(), "labelSelector", fleetSelector(spec.name)), [&](const Value& slice) {
    surplus.emplace(slice["metadata"]["name"].text(), std::ssize(slice["spec"]["devices"].items()));
  });

  std::vector<int> toWrite;
  for (int index = 0; spec.resourceSlices && index < fixedNodeCount(spec); ++index) {
    const Value node = maker.node(index);
    if (gpusOf(node) == 0) continue;
    const auto existing = surplus.extract(resourceSliceName(node["metadata"]["name"].text()));
    if (!existing || existing.mapped() != gpusOf(node)) toWrite.push_back(index);
  }
  if (spec.resourceSlices) ensureDeviceClass(client, spec, resource->apiVersion);
  client.sendAll(toWrite.size(), [&](size_t i) {
    const Value slice = sliceOf(*resource, spec, maker.node(toWrite[i]));
    return kube::Request::apply(resource->path({}, slice["metadata"]["name"].text()), slice);
  });
  auto next = surplus.begin();
  client.sendAll(surplus.size(), [&](size_t) { return kube::Request::remove(resource->path({}, (next++)->first)); });
}

std::string resourceSliceName(std::string_view node) { return fmt::format("{}-gpus", node); }

int64_t gpusOf(const Value& node) {
  return parseQuantity(quantityText(node["status"]["capacity"][kGpuResource])).value_or(0);
}

}  // namespace muster::fleet
