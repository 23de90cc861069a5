#include "fleet/node_maker.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <map>

#include "base/assets.h"
#include "base/error.h"
#include "base/files.h"
#include "base/quantity.h"
#include "base/strings.h"
#include "dialect/core/node.h"
#include "dialect/dra/drivers.h"
#include "fleet/addresses.h"
#include "fleet/pools.h"
#include "manifest/csv.h"
#include "manifest/json.h"
#include "manifest/yaml.h"
#include "sim/autoscaler/provisioner.h"

namespace muster::fleet {
namespace {

using manifest::Value;

// 127.1.0.10. The API server dials a node's address for logs and exec, and must reach no other machine that way.
constexpr uint32_t kFirstNodeAddress = 0x7f01000a;

std::string fillPlaceholders(std::string_view text, const std::map<std::string_view, std::string>& values) {
  std::string filled;
  for (size_t open = text.find("{{"); open != std::string_view::npos; open = text.find("{{")) {
    const size_t close = text.find("}}", open);
    if (close == std::string_view::npos) break;
    filled.append(text.substr(0, open));
    const std::string_view name = trimmed(text.substr(open + 2, close - open - 2));
    if (const auto value = values.find(name); value != values.end()) {
      filled += value->second;
    } else if (!trimmed(std::string_view(filled).substr(filled.rfind('\n') + 1)).starts_with('#')) {
      const std::string known = joined(values, ", ", [](const auto& entry) { return entry.first; });
      refuseAt(static_cast<int>(std::ranges::count(filled, '\n')) + 1,
               "{{{{{:.40}}}}} is not a placeholder; there are {}", name, known);
    }
    text.remove_prefix(close + 2);
  }
  return filled.append(text);
}

void setUnlessPresent(Value& object, std::string_view key, Value value) {
  if (std::as_const(object)[key].isNull()) object.at(key) = std::move(value);
}

void checkTemplateNode(const Value& node) {
  if (node["kind"] != "Node" || node["apiVersion"] != "v1") {
    refuseAt(std::max(node.line(), 1), "the template must be a Node of apiVersion v1");
  }
  for (const auto& [key, value] : node["metadata"]["labels"].members()) {
    const std::string label = fmt::format("{}={}", key, value.text());
    try {
      parseLabel(label, "the label");
    } catch (const InputError& error) {
      throw InputError(error.what(), value.line());
    }
  }
  for (const auto& [key, value] : node["metadata"]["annotations"].members()) value.text();
  for (const char* section : {"capacity", "allocatable"}) {
    for (const auto& [name, amount] : node["status"][section].members()) {
      if (parseMilliQuantity(quantityText(amount)).value_or(-1) >= 0) continue;
      refuseAt(amount.line(), "{} \"{}\" is not a quantity such as 64 or 512Gi", name, quantityText(amount));
    }
  }
}

}  // namespace

NodeMaker::NodeMaker(const Spec& spec, Surroundings surroundings)
    : spec_(spec),
      surroundings_(surroundings),
      template_(spec.templateFile.empty() ? std::string(asset("fleet/node.yaml")) : readFile(spec.templateFile)) {
  if (!spec.nodeListFile.empty()) readNodeList();
}

void NodeMaker::readNodeList() {
  const std::string text = readFile(spec_.nodeListFile);
  std::vector<std::string> header;
  const auto readRow = [&](std::span<const std::string> row, int line) {
    if (header.empty()) return header.assign(row.begin(), row.end());
    if (row.size() != header.size()) refuseAt(line, "this row has {} fields, not {}", row.size(), header.size());
    const auto columnOf = [&](std::string_view name) { return std::ranges::find(header, name) - header.begin(); };
    const auto number = [&](std::string_view name) {
      if (columnOf(name) == std::ssize(header)) refuseAt(1, "a node list needs the column {}", name);
      const std::string_view cell = row[columnOf(name)];
      int32_t value = -1;
      if (std::from_chars(cell.begin(), cell.end(), value).ptr != cell.end() || value < 0) {
        refuseAt(line, "{} \"{}\" is not a whole number", name, cell);
      }
      return value;
    };
    listed_.push_back({fmt::format("{}m", number("cpu_milli")), fmt::format("{}Mi", number("memory_mib")),
                       number("gpu"), columnOf("model") < std::ssize(header) ? row[columnOf("model")] : "",
                       spec_.pods});
  };
  try {
    manifest::forEachCsvRow(text, readRow);
    if (listed_.empty()) refuse("it lists no nodes");
  } catch (const InputError& error) {
    throw error.inFile(spec_.nodeListFile);
  }
}

void NodeMaker::check() const {
  const Value first = node(0);
  const Value& name = first["metadata"]["name"];
  if (spec_.nodeCount > 1 && name == node(1)["metadata"]["name"]) {
    throw InputError("every node would get this name: use {{node_name}}", name.line()).inFile(spec_.templateFile);
  }
}

NodeMaker::Shape NodeMaker::shapeOf(int index) const {
  if (const NodePool* pool = placeOf(spec_, index).pool) return {pool->cpu, pool->memory, 0, "", pool->pods};
  return listed_.empty() ? Shape{spec_.cpu, spec_.memory, spec_.gpus, "", spec_.pods} : listed_[index % listed_.size()];
}

bool NodeMaker::isGb200(int index) const { return spec_.gb200 && placeOf(spec_, index).pool == nullptr; }

std::string NodeMaker::nameAt(int index) const {
  const auto [pool, position] = placeOf(spec_, index);
  return fmt::format("{}-{}-{}", spec_.name, pool != nullptr ? pool->name : "node", position);
}

std::string NodeMaker::addressOf(int index) const {
  return spec_.settings.nodeIp.empty() ? formatAddress(kFirstNodeAddress + index) : spec_.settings.nodeIp;
}

std::string NodeMaker::render(int index) const {
  const Shape shape = shapeOf(index);
  const std::string_view text = placeOf(spec_, index).pool != nullptr ? asset("fleet/node.yaml") : template_;
  return fillPlaceholders(text, {{"node_name", nameAt(index)},
                                 {"node_ip", addressOf(index)},
                                 {"node_cpu", shape.cpu},
                                 {"node_memory", shape.memory},
                                 {"node_pods", std::to_string(shape.pods)},
                                 {"node_gpu", std::to_string(shape.gpus)},
                                 {"controller_group", GroupLabel(groupOf(spec_, index)).value}});
}

Value NodeMaker::node(int index) const {
  try {
    Value node = manifest::parseYaml(render(index));
    checkTemplateNode(node);
    addMetadata(node, index);
    addStatus(node, index);
    if (const NodePool* pool = placeOf(spec_, index).pool) {
      for (const std::string& taint : pool->taints) node.at("spec").at("taints").push(taintOf(taint));
    }
    const auto isFakeTaint = [](const Value& taint) { return taint["key"] == kFakeKey; };
    if (std::ranges::none_of(node["spec"]["taints"].items(), isFakeTaint) && (spec_.taint || surroundings_.realNodes)) {
      node.at("spec").at("taints").push(
          Value::object({{"key", kFakeKey}, {"value", "fake"}, {"effect", "NoSchedule"}}));
    }
    return node;
  } catch (const InputError& error) {
    throw error.inFile(spec_.templateFile.empty() ? "the node template" : spec_.templateFile);
  }
}

void NodeMaker::addMetadata(Value& node, int index) const {
  Value& metadata = node.at("metadata");
  setUnlessPresent(metadata, "name", nameAt(index));

  Value& annotations = metadata.at("annotations");
  annotations.at(kFakeKey) = "fake";
  if (surroundings_.ownControllers) annotations.at(kServedByAnnotation) = spec_.name;
  if (surroundings_.realNodes) annotations.at(dialect::kOutsideSharesAnnotation) = "true";

  Value& labels = metadata.at("labels");
  const int rack = index / spec_.nodesPerRack;
  const int block = rack / spec_.racksPerBlock;
  setUnlessPresent(labels, kZoneLabel, fmt::format("zone-{}", block % spec_.zones));
  setUnlessPresent(labels, kBlockLabel, fmt::format("block-{}", block));
  setUnlessPresent(labels, kRackLabel, fmt::format("rack-{}", rack));
  setUnlessPresent(labels, kPoolLabel, spec_.pool);
  if (const std::string model = shapeOf(index).gpuModel; !model.empty()) labels.at("nvidia.com/gpu.product") = model;
  if (isGb200(index)) {
    labels.at("kubernetes.io/arch") = "arm64";
    labels.at("nvidia.com/gpu.product") = "NVIDIA-GB200";
    labels.at(dialect::dra::kCliqueLabel) = fmt::format("{}.{}", spec_.name, rack);
  }
  const auto addLabels = [&](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) {
      const auto [key, value] = parseLabel(text, "the label");
      labels.at(key) = value;
    }
  };
  addLabels(spec_.labels);
  if (const auto [pool, position] = placeOf(spec_, index); pool != nullptr) {
    addLabels(pool->labels);
    labels.at(kPoolLabel) = pool->name;
    if (position >= pool->nodeCount) labels.at(sim::kProvisionedLabel) = "true";
  }
  labels.at(kFleetLabel) = spec_.name;
  const GroupLabel group(groupOf(spec_, index));
  labels.erase(group.key);
  if (spec_.grouped) labels.at(group.key) = group.value;
}

void NodeMaker::addStatus(Value& node, int index) const {
  Value& status = node.at("status");
  setUnlessPresent(status, "capacity", status["allocatable"]);
  if (status["capacity"].isNull()) {
    const Shape shape = shapeOf(index);
    status.at("capacity") = Value::object(
        {{"cpu", shape.cpu}, {"memory", shape.memory}, {"pods", spec_.pods}, {std::string(kGpuResource), shape.gpus}});
  }
  setUnlessPresent(status, "allocatable", status["capacity"]);
  const NodePool* pool = placeOf(spec_, index).pool;
  for (const std::string& resource : pool != nullptr ? pool->resources : spec_.resources) {
    const size_t equals = resource.find('=');
    for (const char* section : {"capacity", "allocatable"}) {
      status.at(section).at(resource.substr(0, equals)) = resource.substr(equals + 1);
    }
  }
  setUnlessPresent(status, "addresses",
                   Value::array({Value::object({{"type", "InternalIP"}, {"address", addressOf(index)}})}));
  status.at("conditions") = healthyConditions(wallClock());
}

Value healthyConditions(Time now) {
  static constexpr std::array<std::array<const char*, 3>, 5> kConditions{{
      {"MemoryPressure", "False", "KubeletHasSufficientMemory"},
      {"DiskPressure", "False", "KubeletHasNoDiskPressure"},
      {"PIDPressure", "False", "KubeletHasSufficientPID"},
      {"NetworkUnavailable", "False", "RouteCreated"},
      {"Ready", "True", "KubeletReady"},
  }};
  const std::string time = formatTimestamp(now);
  Value conditions;
  for (const auto& [type, status, reason] : kConditions) {
    conditions.push(Value::object({{"type", type},
                                   {"status", status},
                                   {"reason", reason},
                                   {"message", ""},
                                   {"lastHeartbeatTime", time},
                                   {"lastTransitionTime", time}}));
  }
  return conditions;
}

std::string quantityText(const Value& quantity) {
  return quantity.isText() ? std::string(quantity.text()) : manifest::toJson(quantity);
}

bool sameQuantity(const Value& a, const Value& b) {
  return parseMilliQuantity(quantityText(a)) == parseMilliQuantity(quantityText(b)) &&
         parseQuantity(quantityText(a)) == parseQuantity(quantityText(b));
}

bool isFake(const Value& node) { return node["metadata"]["annotations"][kFakeKey] == "fake"; }

}  // namespace muster::fleet
