#include "live_neighbours/neighbour.h"

#include <fmt/core.h>

#include <filesystem>

#include "base/files.h"
#include "manifest/yaml.h"
#include "support/own_network.h"
#include "support/queue_texts.h"

namespace muster::test {
namespace {

std::filesystem::path crdFolderOf(const std::string& program) {
  return std::filesystem::path(findProgram(program)).parent_path() / "crds" / program;
}

}  // namespace

std::string prepareFor(const std::string& program) {
  if (findProgram(program).empty()) return program + " is not on PATH";
  if (!std::filesystem::exists(crdFolderOf(program))) return "there is no folder " + crdFolderOf(program).string();
  return enterOwnNetwork() ? "" : "cannot make a network namespace";
}

local::ClusterOptions clusterFor(const std::string& program, int nodes) {
  local::ClusterOptions options{.fleet = {.nodeCount = nodes, .gpus = 8}};
  for (const auto& entry : std::filesystem::directory_iterator(crdFolderOf(program))) {
    manifest::forEachYamlObject(readFile(entry.path()),
                                [&](const manifest::Value& object) { options.definitions.push_back(object); });
  }
  return options;
}

void startNeighbour(LiveCluster& cluster, const std::vector<std::string>& command,
                    const std::vector<std::string>& environment) {
  std::vector<std::string> arguments = {"env", "KUBECONFIG=" + cluster.kubeconfig()};
  arguments.insert(arguments.end(), environment.begin(), environment.end());
  arguments.insert(arguments.end(), command.begin(), command.end());
  cluster.processes().startProcess(command[0], arguments);
}

std::string podSpecText(int gpus, std::string_view container, std::string_view members) {
  return fmt::format(
      "schedulerName: muster, terminationGracePeriodSeconds: 1, containers: [{{name: {}, image: work, "
      "resources: {{limits: {{cpu: '1', memory: 1Gi, nvidia.com/gpu: {}}}}}}}], {}",
      container, gpus, members);
}

std::string gpuQueueText(int gpus) {
  return flavorAndClassesText() +
         kueueObjectText("ClusterQueue", "team",
                         fmt::format(R"(spec: {{namespaceSelector: {{}},
           preemption: {{withinClusterQueue: LowerPriority}},
           resourceGroups: [{{coveredResources: [cpu, memory, nvidia.com/gpu], flavors: [{{name: any, resources: [
             {{name: cpu, nominalQuota: 100}}, {{name: memory, nominalQuota: 100Gi}},
             {{name: nvidia.com/gpu, nominalQuota: {}}}]}}]}}]}})",
                                     gpus)) +
         kueueObjectText("LocalQueue", "team", "spec: {clusterQueue: team}");
}

bool isRunning(const manifest::Value& pod) {
  return pod["status"]["phase"].text() == "Running" && pod["metadata"]["deletionTimestamp"].isNull();
}

bool isBound(const manifest::Value& pod) { return !pod["spec"]["nodeName"].text().empty(); }

}  // namespace muster::test
