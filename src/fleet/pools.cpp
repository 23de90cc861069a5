#include "fleet/pools.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/files.h"
#include "base/limits.h"
#include "dialect/core/fields.h"
#include "fleet/node_maker.h"
#include "manifest/yaml.h"
#include "sim/autoscaler/provisioner.h"

namespace muster::fleet {
namespace {

using manifest::Value;

NodePool decodePool(const Value& in) {
  static const std::set<std::string_view> kFields{"name", "nodes",     "maxNodes", "whole", "queued",
                                                  "pods", "resources", "labels",   "taints"};
  for (const auto& [field, value] : in.members()) {
    if (!kFields.contains(field)) refuseAt(value.line(), "a node pool has no field \"{}\"", field);
  }
  NodePool pool{.name = std::string(in["name"].text()),
                .nodeCount = dialect::decodeCount(in["nodes"], "nodes", 0),
                .maxNodes = dialect::decodeCount(in["maxNodes"], "maxNodes", 0),
                .whole = in["whole"].boolean(),
                .queued = in["queued"].boolean()};
  pool.pods = dialect::decodeCount(in["pods"], "pods", pool.pods);
  for (const auto& [name, amount] : in["resources"].members()) {
    if (name == "cpu" || name == "memory") {
      (name == "cpu" ? pool.cpu : pool.memory) = quantityText(amount);
    } else {
      pool.resources.push_back(fmt::format("{}={}", name, quantityText(amount)));
    }
  }
  for (const auto& [key, value] : in["labels"].members())
    pool.labels.push_back(fmt::format("{}={}", key, value.text()));
  for (const Value& taint : in["taints"].items()) pool.taints.emplace_back(taint.text());
  return pool;
}

void checkPool(const NodePool& pool) {
  checkName("the node pool's name", pool.name);
  if (pool.nodeCount < 0 || pool.pods < 0) refuse("the node pool {} has a negative count", pool.name);
  if (pool.maxNodes != 0 && pool.maxNodes < pool.nodeCount)
    refuse("the node pool {} has maxNodes below nodes", pool.name);
  if (pool.queued && pool.gainable() == 0)
    refuse("the node pool {} is queued, so it needs maxNodes above nodes", pool.name);
  checkResources(pool.cpu, pool.memory, pool.resources);
  for (const std::string& label : pool.labels) parseLabel(label, "the label");
  for (const std::string& taint : pool.taints) taintOf(taint);
}

void addPairs(Value& object, const std::vector<std::string>& pairs) {
  for (const std::string& pair : pairs) object.at(pair.substr(0, pair.find('='))) = pair.substr(pair.find('=') + 1);
}

}  // namespace

std::vector<NodePool> decodePools(const Value& list) {
  std::vector<NodePool> pools;
  for (const Value& item : list.items()) {
    try {
      checkPool(pools.emplace_back(decodePool(item)));
    } catch (const InputError& error) {
      throw InputError(error.what(), error.line() > 0 ? error.line() : item.line());
    }
  }
  return pools;
}

std::vector<NodePool> readPools(const std::string& file) {
  const std::string text = readFile(file);
  try {
    std::vector<NodePool> pools = decodePools(manifest::parseYaml(text));
    if (pools.empty()) refuse("it lists no node pools");
    return pools;
  } catch (const InputError& error) {
    throw error.inFile(file);
  }
}

void checkPools(const Spec& spec) {
  std::set<std::string_view> names;
  int64_t most = spec.nodeCount;
  for (const NodePool& pool : spec.pools) {
    checkPool(pool);
    if (!names.insert(pool.name).second) refuse("there are two node pools named {}", pool.name);
    if (pool.name == "node" && spec.nodeCount > 0) refuse("a node pool named \"node\" would repeat other nodes' names");
    const int size = pool.nodeCount + pool.gainable();
    parseLabel(fmt::format("kubernetes.io/hostname={}-{}-{}", spec.name, pool.name, size), "a node's label");
    most += size;
  }
  if (static_cast<size_t>(most) > kMaxNodes) refuse("a fleet has at most {} nodes", kMaxNodes);
  if (grows(spec) && spec.controller == ControllerKind::Kwok) refuse("KWOK cannot grow a node pool");
  if (grows(spec) && spec.resourceSlices)
    refuse("the nodes that a pool gains get no resource slices: drop --enable-dra");
}

Value encodePools(const std::vector<NodePool>& pools) {
  Value list = Value::array();
  for (const NodePool& pool : pools) {
    Value& out = list.push(Value::object({{"name", pool.name},
                                          {"nodes", pool.nodeCount},
                                          {"maxNodes", pool.maxNodes},
                                          {"whole", pool.whole},
                                          {"queued", pool.queued},
                                          {"pods", pool.pods}}));
    addPairs(out.add("resources", Value::object({{"cpu", pool.cpu}, {"memory", pool.memory}})), pool.resources);
    addPairs(out.add("labels", Value::object()), pool.labels);
    for (const std::string& taint : pool.taints) out.at("taints").push(taint);
  }
  return list;
}

Value taintOf(std::string_view text) {
  const std::string_view pair = text.substr(0, text.find(':'));
  const std::string_view effect = text.substr(pair.size());
  if (effect != ":NoSchedule" && effect != ":PreferNoSchedule" && effect != ":NoExecute") {
    refuse("the taint \"{}\" must end in :NoSchedule, :PreferNoSchedule or :NoExecute", text);
  }
  const auto [key, value] = parseLabel(fmt::format("{}{}", pair, pair.contains('=') ? "" : "="), "the taint");
  Value taint = Value::object({{"key", key}, {"effect", effect.substr(1)}});
  if (!value.empty()) taint.add("value", value);
  return taint;
}

bool grows(const Spec& spec) { return std::ranges::any_of(spec.pools, &NodePool::gainable); }

int fixedNodeCount(const Spec& spec) {
  int count = spec.nodeCount;
  for (const NodePool& pool : spec.pools) count += pool.nodeCount;
  return count;
}

PoolPlace placeOf(const Spec& spec, int nodeIndex) {
  int rest = nodeIndex - spec.nodeCount;
  for (const bool gained : {false, true}) {
    for (const NodePool& pool : spec.pools) {
      const int size = gained ? pool.gainable() : pool.nodeCount;
      if (rest >= 0 && rest < size) return {&pool, gained ? pool.nodeCount + rest : rest};
      rest -= size;
    }
  }
  return {nullptr, nodeIndex};
}

int firstGainedIndex(const Spec& spec, const NodePool& pool) {
  int index = fixedNodeCount(spec);
  for (const NodePool* earlier = spec.pools.data(); earlier != &pool; ++earlier) index += earlier->gainable();
  return index;
}

bool isGained(const Spec& spec, const Value& node) {
  const Value& labels = node["metadata"]["labels"];
  return labels[sim::kProvisionedLabel] == "true" && std::ranges::any_of(spec.pools, [&](const NodePool& pool) {
           return labels[kPoolLabel] == pool.name && pool.gainable() > 0;
         });
}

}  // namespace muster::fleet
