#include "fleet/stored_spec.h"

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "fleet/deployment.h"
#include "fleet/pools.h"
#include "manifest/yaml.h"

namespace muster::fleet {
namespace {

using manifest::Value;

std::string absolutePath(const std::string& path) {
  const std::unique_ptr<char, void (*)(void*)> resolved(realpath(path.c_str(), nullptr), std::free);
  return resolved ? resolved.get() : path;
}

Value describeSettings(const Settings& settings) {
  Value out = Value::object({{"parallelism", settings.parallelism},
                             {"cidr", settings.podCidr},
                             {"addressesPerGroup", settings.addressesPerGroup},
                             {"nodeLeaseDurationSeconds", settings.leaseSecondsOrDefault()},
                             {"jobRunForMilliseconds", settings.jobRunFor}});
  if (!settings.nodeIp.empty()) out.add("nodeIP", settings.nodeIp);
  if (settings.qps > 0) out.add("kubeConnectionQPS", settings.qps);
  if (settings.burst > 0) out.add("kubeConnectionBurst", settings.burst);
  return out;
}

Settings readSettings(const Value& in) {
  const Settings usual;
  return {.parallelism = static_cast<int>(in["parallelism"].integer(usual.parallelism)),
          .podCidr = std::string(in["cidr"].text(usual.podCidr)),
          .addressesPerGroup = in["addressesPerGroup"].integer(),
          .leaseSeconds = static_cast<int>(in["nodeLeaseDurationSeconds"].integer()),
          .jobRunFor = in["jobRunForMilliseconds"].integer(),
          .nodeIp = std::string(in["nodeIP"].text()),
          .qps = in["kubeConnectionQPS"].number(),
          .burst = static_cast<int>(in["kubeConnectionBurst"].integer())};
}

Value describeNodes(const Spec& spec) {
  Value out = Value::object({{"count", spec.nodeCount},
                             {"cpu", spec.cpu},
                             {"memory", spec.memory},
                             {"pods", spec.pods},
                             {"gpus", spec.gpus},
                             {"resourceSlices", spec.resourceSlices},
                             {"grouped", spec.grouped},
                             {"nodesPerController", spec.nodesPerController},
                             {"controller", nameOf(spec.controller)}});
  for (const std::string& resource : spec.resources) out.at("resources").push(resource);
  if (spec.gb200) out.add("gb200", true);
  if (!spec.templateFile.empty()) out.add("template", absolutePath(spec.templateFile));
  if (!spec.nodeListFile.empty()) out.add("nodeList", absolutePath(spec.nodeListFile));
  return out;
}

void readNodes(const Value& in, Spec& spec) {
  spec.nodeCount = static_cast<int>(in["count"].integer());
  spec.cpu = in["cpu"].text(spec.cpu);
  spec.memory = in["memory"].text(spec.memory);
  spec.pods = static_cast<int>(in["pods"].integer(spec.pods));
  spec.gpus = static_cast<int>(in["gpus"].integer());
  spec.resourceSlices = in["resourceSlices"].boolean();
  spec.gb200 = in["gb200"].boolean();
  spec.grouped = in["grouped"].boolean();
  spec.nodesPerController = static_cast<int>(in["nodesPerController"].integer(spec.nodesPerController));
  spec.controller = controllerKindNamed(in["controller"].text("muster"));
  for (const Value& resource : in["resources"].items()) spec.resources.emplace_back(resource.text());
  spec.templateFile = in["template"].text();
  spec.nodeListFile = in["nodeList"].text();
}

// All that the provisioner needs to make a pool's nodes.
Value describePools(const Spec& spec) {
  Value out = Value::object({{"pools", encodePools(spec.pools)},
                             {"otherNodes", spec.nodeCount},
                             {"nodesPerRack", spec.nodesPerRack},
                             {"racksPerBlock", spec.racksPerBlock},
                             {"zones", spec.zones},
                             {"taint", spec.taint},
                             {"provisionAfterMilliseconds", spec.settings.provisionAfter},
                             {"scaleDownAfterMilliseconds", spec.settings.scaleDownAfter},
                             {"refusals", spec.settings.refusals}});
  for (const std::string& label : spec.labels) out.at("labels").push(label);
  return out;
}

void readStoredPools(const Value& in, Spec& spec) {
  const auto positive = [&](std::string_view name, int usual) {
    return std::max(static_cast<int>(in[name].integer(usual)), 1);
  };
  spec.pools = decodePools(in["pools"]);
  spec.nodesPerRack = positive("nodesPerRack", spec.nodesPerRack);
  spec.racksPerBlock = positive("racksPerBlock", spec.racksPerBlock);
  spec.zones = positive("zones", spec.zones);
  spec.taint = in["taint"].boolean();
  for (const Value& label : in["labels"].items()) spec.labels.emplace_back(label.text());
  spec.settings.provisionAfter = in["provisionAfterMilliseconds"].integer(spec.settings.provisionAfter);
  spec.settings.scaleDownAfter = in["scaleDownAfterMilliseconds"].integer(spec.settings.scaleDownAfter);
  spec.settings.refusals = static_cast<int>(in["refusals"].integer());
}

}  // namespace

Value configMapOf(const Spec& spec) {
  Value configMap = fleetObject("v1", "ConfigMap", spec.name, sharedName(spec.name), kSystemNamespace);
  Value& data = configMap.at("data");
  data.add("settings.yaml", manifest::toYaml(describeSettings(spec.settings)));
  data.add("nodes.yaml", manifest::toYaml(describeNodes(spec)));
  if (!spec.pools.empty()) data.add("pools.yaml", manifest::toYaml(describePools(spec)));
  if (spec.controller == ControllerKind::Kwok) data.add("kwok.yaml", kwokConfig(spec.settings));
  return configMap;
}

Spec specIn(const Value& configMap) {
  const Value& metadata = configMap["metadata"];
  try {
    Spec spec{.name = std::string(metadata["labels"][kFleetLabel].text())};
    readNodes(manifest::parseYaml(configMap["data"]["nodes.yaml"].text()), spec);
    spec.settings = readSettings(manifest::parseYaml(configMap["data"]["settings.yaml"].text()));
    readStoredPools(manifest::parseYaml(configMap["data"]["pools.yaml"].text()), spec);
    checkSettings(spec.settings);
    return spec;
  } catch (const InputError& error) {
    fail("ConfigMap {}/{}: {}", kSystemNamespace, metadata["name"].text(), error.what());
  }
}

std::string readOnceIn(const Value& configMap) {
  return fmt::format("{}{}", configMap["data"]["settings.yaml"].text(), configMap["data"]["pools.yaml"].text());
}

std::optional<Spec> storedSpec(kube::Client& client, const std::string& fleet) {
  const auto configMap = client.find(kube::resources::configMaps().path(kSystemNamespace, sharedName(fleet)));
  return configMap ? std::optional(specIn(*configMap)) : std::nullopt;
}

}  // namespace muster::fleet
