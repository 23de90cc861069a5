#include <unistd.h>

#include <filesystem>
#include <sstream>

#include "base/shell.h"
#include "base/signals.h"
#include "base/text.h"
#include "cli/fleet_flags.h"
#include "dialect/core/fields.h"
#include "fleet/node_maker.h"
#include "fleet/pools.h"
#include "launch/cloud/names.h"
#include "local/real_nodes.h"
#include "local/startup.h"

// `up` and `down`.
namespace muster::cli {
namespace {

struct UpArguments {
  std::string folder;
  std::string nodes = "8";
  int realNodes = 0;
  std::string sharedFolder;
  std::string scheduler = "muster";
  std::vector<std::string> schedulerArguments;
  FleetFlags fleet;
  bool dryRun = false;

  std::string chosenFolder() const { return folder.empty() ? launch::stateFolder() + "/cluster" : folder; }
};

int wholeNumberIn(std::string_view part, std::string_view nodes) {
  const int number = dialect::parseInteger(part).value_or(-1);
  if (number < 0) {
    refuse("--nodes \"{}\" is not a count such as 8, or 8:cpu=64,memory=512Gi,nvidia.com/gpu=8", nodes);
  }
  return number;
}

// COUNT, or COUNT:name=quantity,... as in `simulate`.
void applyNodesFlag(const std::string& nodes, fleet::Spec& spec) {
  const size_t colon = nodes.find(':');
  spec.nodeCount = wholeNumberIn(nodes.substr(0, colon), nodes);
  if (colon == std::string::npos) return;
  spec.gpus = 0;
  std::istringstream resources(nodes.substr(colon + 1));
  for (std::string resource; std::getline(resources, resource, ',');) {
    const size_t equals = resource.find('=');
    const std::string name = resource.substr(0, equals);
    const std::string amount = equals == std::string::npos ? "" : resource.substr(equals + 1);
    if (name == "cpu" || name == "memory") {
      (name == "cpu" ? spec.cpu : spec.memory) = amount;
    } else if (name == "pods" || name == fleet::kGpuResource) {
      (name == "pods" ? spec.pods : spec.gpus) = wholeNumberIn(amount, nodes);
    } else {
      spec.resources.push_back(resource);
    }
  }
}

void checkRealNodeFlags(const UpArguments& arguments, bool nodesGiven) {
  if (arguments.realNodes == 0) {
    if (!arguments.sharedFolder.empty()) refuse("--shared needs --real-nodes");
    return;
  }
  if (nodesGiven) refuse("--nodes is for fake nodes: give either it or --real-nodes");
  for (const std::string& flag : arguments.fleet.given()) {
    if (flag == "--node-gpu" || flag == "--label" || flag == "--nodes-per-rack") continue;
    refuse("{} is for fake nodes. Real ones take --node-gpu, --label and --nodes-per-rack.", flag);
  }
}

int runUp(const UpArguments& arguments, bool nodesGiven) {
  checkRealNodeFlags(arguments, nodesGiven);
  local::ClusterOptions options{.schedulerArguments = arguments.schedulerArguments,
                                .fleet = arguments.fleet.spec(),
                                .showProgress = true,
                                .realNodes = arguments.realNodes,
                                .sharedFolder = arguments.sharedFolder};
  if (arguments.scheduler == "kube-scheduler") options.scheduler = local::Scheduler::KubeScheduler;
  if (arguments.scheduler == "none") options.scheduler = local::Scheduler::None;
  applyNodesFlag(arguments.nodes, options.fleet);
  options.fleet = arguments.fleet.over(options.fleet);
  if (!nodesGiven && !options.fleet.nodeListFile.empty()) {
    options.fleet.nodeCount = fleet::NodeMaker(options.fleet).listedNodes();
  } else if (!nodesGiven && !options.fleet.pools.empty()) {
    options.fleet.nodeCount = 0;
  }

  local::Cluster cluster(arguments.chosenFolder(), Process::Lifetime::Detached);
  const bool real = options.realNodes > 0;
  const std::string nodes =
      real ? counted(options.realNodes, "real node") : counted(fleet::fixedNodeCount(options.fleet), "fake node");
  if (arguments.dryRun) {
    local::checkOptions(cluster, options);
    fmt::print("Would start a cluster with {} in {}\n", nodes, cluster.folder());
    return 0;
  }
  catchStopSignals();
  cluster.start(options);
  fmt::print(stderr, "The cluster is up, with {}. Stop it with `muster down{}`. To point kubectl and muster at it:\n",
             nodes, arguments.folder.empty() ? "" : " --dir " + shellQuoted(cluster.folder()));
  fmt::print("export KUBECONFIG={}\n", shellQuoted(cluster.kubeconfig()));
  if (real) {
    fmt::print("export MUSTER_REGISTRY={}\n", local::kRegistry);
    fmt::print("export MUSTER_SHARED={}\n", shellQuoted(cluster.sharedFolder(options)));
  }
  return 0;
}

int runDown(const UpArguments& arguments) {
  local::Cluster cluster(arguments.chosenFolder());
  if (access(cluster.folder().c_str(), X_OK) != 0 && errno == EACCES) {
    fail("{} is another user's. A cluster of real nodes is stopped by root.", cluster.folder());
  }
  if (!cluster.exists()) {
    fmt::print("There is no cluster in {}\n", cluster.folder());
  } else if (arguments.dryRun) {
    fmt::print("Would stop and remove the cluster in {}\n", cluster.folder());
  } else {
    cluster.stop();
    fmt::print("Stopped and removed the cluster in {}\n", cluster.folder());
    if (std::filesystem::exists(cluster.sharedFolder())) fmt::print("Kept the files in {}\n", cluster.sharedFolder());
  }
  return 0;
}

std::shared_ptr<UpArguments> addLocalBasics(Command& command) {
  auto arguments = std::make_shared<UpArguments>();
  command.option("--dir", arguments->folder, "The cluster's folder, instead of ~/.local/state/muster/cluster")
      .valueName("FOLDER");
  command.toggle("--dry-run", arguments->dryRun, "Say what would happen, and do nothing");
  return arguments;
}

void addUpCommand(Command root) {
  Command command = root.subcommand("up", "Start a local cluster with fake or real nodes, and the scheduler");
  const auto arguments = addLocalBasics(command);
  const Flag nodes = command.option("--nodes", arguments->nodes, "How many fake nodes, and if you like, of what size")
                         .valueName("N[:cpu=64,...]");
  command
      .option("--real-nodes", arguments->realNodes, "In place of fake nodes, this many with real kubelets; needs root")
      .valueName("N")
      .between(1, local::kMostRealNodes);
  command.option("--shared", arguments->sharedFolder, "With --real-nodes, the folder that every container sees")
      .valueName("FOLDER");
  command.option("--scheduler", arguments->scheduler, "What schedules the pods")
      .oneOf({"muster", "kube-scheduler", "none"});
  arguments->fleet.addShape(command);
  arguments->fleet.addGroups(command);
  arguments->fleet.addSettings(command);
  command.option("SCHEDULER_FLAGS", arguments->schedulerArguments, "After --, flags for the scheduler");
  command.run([arguments, nodes] { return runUp(*arguments, nodes.given()); });
}

void addDownCommand(Command root) {
  Command command = root.subcommand("down", "Stop the local cluster and remove its files");
  command.run([arguments = addLocalBasics(command)] { return runDown(*arguments); });
}

const Registration kUpRegistration(50, addUpCommand);
const Registration kDownRegistration(51, addDownCommand);

}  // namespace
}  // namespace muster::cli
