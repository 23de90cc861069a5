#include "fleet/fleet.h"

#include <map>

#include "base/files.h"
#include "base/signals.h"
#include "base/strings.h"
#include "base/text.h"
#include "cli/cluster_flags.h"
#include "cli/fleet_flags.h"
#include "fleet/controller.h"
#include "fleet/drill.h"
#include "fleet/node_maker.h"
#include "fleet/pools.h"
#include "fleet/stored_spec.h"
#include "fleet/validate.h"
#include "local/fleet_host.h"
#include "local/real_nodes.h"
#include "manifest/json.h"
#include "manifest/yaml.h"
#include "report/table.h"

namespace muster::cli {
namespace {

struct FleetArguments {
  ClusterFlags cluster;
  FleetFlags fleet;
  fleet::NodeChoice choice;
  bool dryRun = false;
  double threshold = 1;
  std::string output = "table";
  int groupIndex = 0;
  std::string kubeletClientFile;
};

// A cluster, with its processes if it is a local one.
class FleetSession {
 public:
  explicit FleetSession(const ClusterFlags& flags) : client_(loop_, flags.load(), {.parallelism = 32}) {
    catchStopSignals();
    client_.checkConnection();
  }

  kube::Client& client() { return client_; }
  fleet::ControllerHost* host() {
    if (const auto folder = host_ ? std::nullopt : local::FleetHost::folderOf(client_)) {
      host_.emplace(local_.emplace(*folder, Process::Lifetime::Detached));
    }
    return host_ ? &*host_ : nullptr;
  }
  fleet::PowerSwitch* power() { return host() != nullptr ? &realNodes_.emplace(*local_) : nullptr; }

 private:
  kube::EventLoop loop_;
  kube::Client client_;
  std::optional<local::Cluster> local_;
  std::optional<local::FleetHost> host_;
  std::optional<local::RealNodes> realNodes_;
};

fleet::Spec specToCreate(const FleetFlags& flags) {
  fleet::Spec spec = flags.spec();
  if (!flags.countGiven()) {
    if (spec.nodeListFile.empty() && spec.pools.empty()) refuse("give --node-count, --node-list or --node-pools");
    spec.nodeCount = fleet::NodeMaker(spec).listedNodes();
  }
  fleet::checkSpec(spec);
  return spec;
}

int runFleetCreate(const FleetArguments& arguments) {
  const fleet::Spec spec = specToCreate(arguments.fleet);
  FleetSession session(arguments.cluster);
  const fleet::NodeChanges changes =
      fleet::createFleet(session.client(), spec, session.host(), arguments.dryRun,
                         [](const std::string& message) { fmt::print(stderr, "{}\n", message); });
  const int controllers = fleet::groupCount(spec);
  const std::string summary = fmt::format(
      "{} ({} created, {} updated, {} unchanged, {} removed) in {}", counted(fleet::fixedNodeCount(spec), "node"),
      changes.created, changes.updated, changes.unchanged, changes.removed, counted(controllers, "group"));
  if (arguments.dryRun) {
    fmt::print("# Dry run. The fleet would have {}, and these objects.\n", summary);
    for (const auto& object : fleet::fleetObjects(spec, session.host()))
      fmt::print("---\n{}", manifest::toYaml(object));
    return 0;
  }
  fmt::print("The fleet has {}.\n", summary);
  if (spec.controller == fleet::ControllerKind::None) {
    fmt::print("Start the controller{}: muster fleet run --name {}{}\n",
               spec.grouped ? fmt::format(" of each group I from 0 to {}", controllers - 1) : "", spec.name,
               spec.grouped ? " --group-index I" : "");
  }
  return 0;
}

int runFleetValidate(const FleetArguments& arguments) {
  const bool isShare = arguments.threshold > 0 && arguments.threshold <= 1;
  if (!isShare) refuse("--success-threshold must be above 0, and at most 1");
  FleetSession session(arguments.cluster);
  const auto stored = fleet::storedSpec(session.client(), arguments.fleet.name());
  if (!stored && !arguments.fleet.countGiven()) fail("this cluster has no fleet named {}", arguments.fleet.name());
  const fleet::Spec spec = stored ? arguments.fleet.over(*stored) : arguments.fleet.spec();

  bool passed = true;
  report::Table table({"CHECK", "RESULT", "DETAIL"});
  manifest::Value checks;
  for (const fleet::Check& check : fleet::validateFleet(session.client(), spec, session.host(), arguments.threshold)) {
    passed = passed && check.passed;
    table.add({check.name, check.passed ? "ok" : "FAILED", check.detail});
    checks.push(manifest::Value::object({{"name", check.name}, {"passed", check.passed}, {"detail", check.detail}}));
  }
  const auto result = manifest::Value::object({{"passed", passed}, {"checks", checks}});
  fmt::print("{}", arguments.output == "json" ? manifest::toPrettyJson(result) : table.render());
  return passed ? 0 : 1;
}

int runFleetController(const FleetArguments& arguments, bool grouped) {
  fleet::ControllerOptions options{.fleet = arguments.fleet.name()};
  fleet::checkFleetName(options.fleet);
  if (!arguments.kubeletClientFile.empty()) {
    options.kubeletClientCertificate = readFile(arguments.kubeletClientFile);
    if (!options.kubeletClientCertificate.contains("BEGIN CERTIFICATE")) {
      refuse("{} holds no certificate in PEM", arguments.kubeletClientFile);
    }
  }
  if (grouped) options.group = arguments.groupIndex;
  {
    FleetSession session(arguments.cluster);
    const auto stored = fleet::storedSpec(session.client(), options.fleet);
    options.settings = arguments.fleet.over(stored.value_or(fleet::Spec())).settings;
    // The stored share is of the stored range, and is all of it for an ungrouped fleet.
    if (!stored || !stored->grouped || stored->settings.podCidr != options.settings.podCidr) {
      options.settings.addressesPerGroup = 0;
    }
    if (stored && fleet::grows(*stored) && arguments.groupIndex == 0) options.growing = arguments.fleet.over(*stored);
  }
  fleet::runController(arguments.cluster.load(), options);
  return 0;
}

int runFleetDelete(const FleetArguments& arguments) {
  FleetSession session(arguments.cluster);
  std::map<std::string, std::vector<std::string>> byKind;
  for (const std::string& object :
       fleet::deleteFleet(session.client(), arguments.fleet.name(), session.host(), arguments.dryRun)) {
    byKind[object.substr(0, object.find('/'))].push_back(object.substr(object.find('/') + 1));
  }
  if (byKind.empty()) fmt::print("This cluster has no fleet named {}.\n", arguments.fleet.name());
  for (const auto& [kind, names] : byKind) {
    fmt::print("{} {} {}\n", arguments.dryRun ? "Would delete" : "Deleted", kind, someOf(names));
  }
  return 0;
}

int runFleetDrill(const FleetArguments& arguments, bool down) {
  const fleet::NodeChoice& choice = arguments.choice;
  if (choice.names.empty() && choice.racks.empty() && choice.selector.empty() && !choice.all) {
    refuse("name some nodes, or give --rack, --selector or --all");
  }
  FleetSession session(arguments.cluster);
  const auto names =
      fleet::setDown(session.client(), arguments.fleet.name(), choice, down, arguments.dryRun, session.power());
  const char* done = down ? "Took down" : "Brought back";
  const char* planned = down ? "Would take down" : "Would bring back";
  fmt::print("{} {}{}{}\n", arguments.dryRun ? planned : done, counted(std::ssize(names), "node"),
             names.empty() ? "" : ": ", someOf(names, 8));
  return 0;
}

std::shared_ptr<FleetArguments> addFleetBasics(Command& command, bool changesCluster) {
  auto arguments = std::make_shared<FleetArguments>();
  arguments->cluster.addTo(command);
  arguments->fleet.addName(command);
  if (changesCluster) command.toggle("--dry-run", arguments->dryRun, "Show what would change, and change nothing");
  return arguments;
}

std::shared_ptr<FleetArguments> addFleetDescription(Command& command, bool changesCluster) {
  auto arguments = addFleetBasics(command, changesCluster);
  arguments->fleet.addCount(command);
  arguments->fleet.addShape(command);
  arguments->fleet.addGroups(command);
  arguments->fleet.addSettings(command);
  arguments->fleet.addPlacement(command);
  // `create` takes it too, so that one list of arguments serves both commands.
  command
      .option("--success-threshold,--validate-success-threshold", arguments->threshold,
              "For validate: the share of nodes that must be ready")
      .valueName("SHARE");
  return arguments;
}

void addFleetDrill(Command command, bool down) {
  const auto arguments = addFleetBasics(command, true);
  command.option("NODE", arguments->choice.names, "Nodes, by name");
  command.option("--rack", arguments->choice.racks, "Every node of this rack").valueName("RACK");
  command.option("-l,--selector", arguments->choice.selector, "Every node with these labels").valueName("SELECTOR");
  command.toggle("--all", arguments->choice.all, "Every node of the fleet");
  command.run([arguments, down] { return runFleetDrill(*arguments, down); });
}

void addFleetCommands(Command root) {
  Command group = root.subcommand("fleet", "Fake nodes, sharded over controller groups");

  Command create = group.subcommand("create", "Make a fleet and its controllers, or bring one up to date");
  create.run([arguments = addFleetDescription(create, true)] { return runFleetCreate(*arguments); });

  Command validate = group.subcommand("validate", "Check a fleet; flags left out are as it was created");
  const auto validation = addFleetDescription(validate, false);
  validate.option("-o,--output", validation->output, "The format").oneOf({"table", "json"});
  validate.run([validation] { return runFleetValidate(*validation); });

  Command run = group.subcommand("run", "Be the kubelet of fake nodes; settings left out are the fleet's");
  const auto running = addFleetBasics(run, false);
  const Flag index =
      run.option("--group-index", running->groupIndex, "Serve this group only").valueName("I").between(0, 1e6);
  running->fleet.addSettings(run);
  run.option("--exec-client-certificate", running->kubeletClientFile,
             "Serve logs, and run commands on this machine, for the API server that has this certificate")
      .valueName("FILE");
  run.run([running, index] { return runFleetController(*running, index.given()); });

  addFleetDrill(group.subcommand("fail", "Take fake nodes down, or cut the power of local real ones, for a drill"),
                true);
  addFleetDrill(group.subcommand("recover", "Bring them back"), false);

  Command remove = group.subcommand("delete", "Remove what a fleet made");
  remove.run([arguments = addFleetBasics(remove, true)] { return runFleetDelete(*arguments); });
}

const Registration kFleetRegistration(60, addFleetCommands);

}  // namespace
}  // namespace muster::cli
