#include "launch/cluster/cluster.h"

#include <algorithm>

#include "base/process.h"
#include "base/signals.h"
#include "cli/cluster_create.h"
#include "cli/cluster_target.h"
#include "launch/cloud/names.h"
#include "launch/cluster/inventory.h"
#include "manifest/json.h"
#include "report/table.h"

namespace muster::cli {
namespace {

struct ClusterArguments {
  TargetFlags target;
  DeviceFlags device;
  bool local = false;
  std::string stateBucket;
  std::string image;
  std::string cacheKey = "containerimage";
  std::string output = "table";
};

// A column for each heading and field.
void printRecords(const manifest::Value& records, const std::vector<std::pair<std::string, std::string>>& columns) {
  std::vector<std::string> cells(columns.size());
  std::ranges::transform(columns, cells.begin(), [](const auto& column) { return column.first; });
  report::Table table(cells);
  for (const manifest::Value& record : records.items()) {
    std::ranges::transform(columns, cells.begin(), [&](const auto& column) {
      const manifest::Value& value = record[column.second];
      return value.isInteger() ? std::to_string(value.integer())
                               : std::string(value.text().empty() ? "-" : value.text());
    });
    table.add(cells);
  }
  fmt::print("{}", table.render());
}

int runClusterList(const ClusterArguments& arguments) {
  const launch::Target target = arguments.target.resolved();
  launch::Session session(target);
  manifest::Value clusters = launch::listLocalClusters();
  const bool onlyLocal = !clusters.items().empty() && findProgram("gcloud").empty() && !session.dryRun();
  if (!arguments.local && onlyLocal) fmt::print(stderr, "gcloud is not on PATH, so GKE clusters are left out.\n");
  if (!arguments.local && !onlyLocal) {
    const manifest::Value onGke = launch::listGkeClusters(session, !target.zone.empty());
    if (session.dryRun()) return 0;
    for (const manifest::Value& cluster : onGke.items()) clusters.push(cluster);
  }
  if (arguments.output == "json") {
    fmt::print("{}", manifest::toPrettyJson(manifest::Value::object({{"clusters", clusters}})));
  } else {
    printRecords(
        clusters,
        {{"NAME", "name"}, {"LOCATION", "location"}, {"STATUS", "status"}, {"VERSION", "version"}, {"NODES", "nodes"}});
  }
  return 0;
}

int runClusterDescribe(const ClusterArguments& arguments) {
  launch::Session session(arguments.target.resolved());
  if (session.dryRun()) {
    if (session.isGke()) session.ask(session.credentialsCommand());
    launch::Plan plan(session);
    plan.add({.title = "Count nodes and pods", .equivalent = {"kubectl", "get", "nodes,pods"}});
    plan.carryOut();
    return 0;
  }
  const manifest::Value described = launch::describeNodePools(session.client(), session.cluster());
  if (arguments.output == "json") {
    fmt::print("{}", manifest::toPrettyJson(described));
    return 0;
  }
  printRecords(described["nodePools"], {{"NODEPOOL_NAME", "name"},
                                        {"SLICE", "slice"},
                                        {"TYPE", "type"},
                                        {"EXPECTED_HEALTHY_NODES", "expectedHealthyNodes"},
                                        {"ACTUAL_HEALTHY_NODES", "healthyNodes"},
                                        {"TOTAL_NODES", "nodes"}});
  fmt::print("\nTPU nodes: {}\nGPU nodes: {}\nRunning pods: {}\n", described["tpuNodes"].integer(),
             described["gpuNodes"].integer(), described["runningPods"].integer());
  return 0;
}

int runClusterDelete(const ClusterArguments& arguments) {
  catchStopSignals();
  launch::Target target = arguments.target.resolved();
  // Never the default of `muster config`.
  target.cluster = arguments.target.cluster;
  if (arguments.local && target.cluster.empty()) target.cluster = kUsualLocalCluster;
  launch::checkName("cluster", target.cluster, 63);
  launch::Session session(target);
  if (arguments.local || session.isLocal()) {
    launch::deleteLocalCluster(session);
  } else if (!target.kubeconfig.empty() || !target.context.empty()) {
    refuse("muster deletes GKE and local clusters by their name: leave out --kubeconfig and --context");
  } else {
    launch::deleteGkeCluster(session, stateBucketOf(arguments.stateBucket));
  }
  if (!session.dryRun()) fmt::print("Deleted cluster {}\n", target.cluster);
  return 0;
}

int runCacheImage(const ClusterArguments& arguments) {
  launch::Session session(arguments.target.resolved());
  launch::cacheImage(session, arguments.device.device(), arguments.image, arguments.cacheKey);
  return 0;
}

void addClusterCommand(Command root) {
  Command cluster = root.subcommand("cluster", "Create and delete accelerator clusters, on GKE or on this machine");
  addClusterMakers(cluster);
  const auto arguments = std::make_shared<ClusterArguments>();
  const auto add = [&](const std::string& name, const std::string& summary, int (*run)(const ClusterArguments&)) {
    Command command = cluster.subcommand(name, summary);
    arguments->target.addTo(command);
    command.run([arguments, run] { return run(*arguments); });
    return command;
  };
  Command describe = add("describe", "Show a cluster's node pools and their health", runClusterDescribe);
  describe.option("-o,--output", arguments->output, "The format").oneOf({"table", "json"});

  Command list = add("list", "List local clusters, and the project's GKE clusters", runClusterList);
  list.toggle("--local", arguments->local, "Only local clusters");
  list.option("-o,--output", arguments->output, "The format").oneOf({"table", "json"});

  Command remove = add("delete", "Delete a cluster", runClusterDelete);
  remove.toggle("--local", arguments->local, "Only a local cluster");
  arguments->target.addForce(remove);
  addStateBucketFlag(remove, arguments->stateBucket);

  Command cache =
      add("cacheimage", "Keep an image on every accelerator node, so that jobs start sooner", runCacheImage);
  arguments->device.addTo(cache);
  arguments->target.addForce(cache);
  cache.option("--docker-image", arguments->image, "The image").required().valueName("IMAGE");
  cache.option("--cache-key", arguments->cacheKey, "Another key keeps another image beside it").valueName("NAME");
}

const Registration kClusterRegistration(80, addClusterCommand);

}  // namespace
}  // namespace muster::cli
