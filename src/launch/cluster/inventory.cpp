#include "launch/cluster/inventory.h"

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "base/error.h"
#include "base/strings.h"
#include "dialect/core/fields.h"
#include "launch/cloud/names.h"
#include "launch/cloud/objects.h"
#include "launch/cloud/record.h"
#include "local/cluster.h"

namespace muster::launch {
namespace {

using manifest::Value;

struct PoolCount {
  std::string slice;
  std::string machine;
  int64_t expected = 0;
  int64_t healthy = 0;
  int64_t nodes = 0;
};

// The nodes of a whole slice, or 0 for a node that is not part of a multi-host one.
int64_t sliceSizeOf(const Value& node) {
  int64_t chips = 1;
  for (const std::string_view side : split(node["metadata"]["labels"][kTpuTopologyLabel].text(), 'x'))
    chips *= std::clamp(dialect::parseInteger(side).value_or(1), 1, 256);
  const int64_t perNode = dialect::parseInteger(node["status"]["capacity"]["google.com/tpu"].text()).value_or(0);
  return perNode > 0 && chips > perNode ? chips / perNode : 0;
}

// A flex pool has no nodes to tell of it.
void addEmptyPools(const ClusterRecord& record, std::map<std::string, PoolCount>& pools) {
  const std::optional<Device> device = findDevice(record.deviceType);
  if (!device || device->blueprint || !record.nodes.contains(device->canonicalName)) return;
  const int64_t nodes = record.nodes.at(device->canonicalName);
  const int64_t count = device->isGpu() ? 1 : std::min<int64_t>(nodes / device->vmsPerSlice, 10'000);
  for (int index = 0; record.capacity == Capacity::Flex && index < count; ++index) {
    pools.try_emplace(nodePoolName(record.cluster, index),
                      PoolCount{device->isTpu() ? device->topology : "", device->machineType});
  }
}

}  // namespace

Value listLocalClusters() {
  std::set<std::filesystem::path> folders;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(localClusterFolder(""), absent))
    folders.insert(entry.path());
  Value clusters = Value::array();
  for (const std::filesystem::path& folder : folders) {
    const local::Cluster cluster(folder);
    if (!cluster.exists()) continue;
    clusters.push(Value::object({{"name", folder.filename().string()},
                                 {"location", "local"},
                                 {"status", cluster.process("kube-apiserver") ? "RUNNING" : "STOPPED"}}));
  }
  return clusters;
}

Value listGkeClusters(Session& session, bool onlyRegion) {
  Arguments command{"gcloud",
                    "container",
                    "clusters",
                    "list",
                    "--project=" + session.project(),
                    "--format=csv[no-heading](name,location,status,currentMasterVersion,currentNodeCount)"};
  if (onlyRegion) command.push_back(fmt::format("--filter=location~^{}(-|$)", session.region()));
  Value clusters = Value::array();
  for (const std::string& line : linesOf(session.ask(command))) {
    std::vector<std::string_view> cells = split(line, ',');
    cells.resize(5);
    clusters.push(Value::object({{"name", cells[0]},
                                 {"location", cells[1]},
                                 {"status", cells[2]},
                                 {"version", cells[3]},
                                 {"nodes", dialect::parseInteger(cells[4]).value_or(0)}}));
  }
  return clusters;
}

Value describeNodePools(kube::Client& client, const std::string& cluster) {
  std::map<std::string, PoolCount> pools;
  int64_t tpuNodes = 0;
  int64_t gpuNodes = 0;
  client.forEach(kube::resources::nodes().path(), [&](const Value& node) {
    const Value& labels = node["metadata"]["labels"];
    PoolCount& pool = pools[std::string(labels[kNodePoolLabel].text("<none>"))];
    pool.slice = labels[kTpuTopologyLabel].text();
    pool.machine = labels["node.kubernetes.io/instance-type"].text();
    pool.healthy += trueCondition(node, "Ready").isNull() ? 0 : 1;
    pool.expected = std::max(++pool.nodes, sliceSizeOf(node));
    tpuNodes += labels[kTpuAcceleratorLabel].isNull() ? 0 : 1;
    gpuNodes += labels[kGpuAcceleratorLabel].isNull() ? 0 : 1;
  });
  if (const auto record = readClusterRecord(client, cluster)) addEmptyPools(*record, pools);
  int64_t runningPods = 0;
  client.forEach(kube::withQuery(kube::resources::pods().path(client.config().defaultNamespace), "fieldSelector",
                                 "status.phase=Running"),
                 [&](const Value&) { ++runningPods; });

  Value rows = Value::array();
  for (const auto& [name, pool] : pools) {
    rows.push(Value::object({{"name", name},
                             {"slice", pool.slice},
                             {"type", pool.machine},
                             {"expectedHealthyNodes", pool.expected},
                             {"healthyNodes", pool.healthy},
                             {"nodes", pool.nodes}}));
  }
  return Value::object(
      {{"nodePools", rows}, {"tpuNodes", tpuNodes}, {"gpuNodes", gpuNodes}, {"runningPods", runningPods}});
}

}  // namespace muster::launch
