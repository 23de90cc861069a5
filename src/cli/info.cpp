#include "base/error.h"
#include "cli/cluster_target.h"
#include "launch/cloud/objects.h"
#include "launch/inspect/queue_usage.h"
#include "manifest/json.h"

namespace muster::cli {
namespace {

struct InfoFlags {
  TargetFlags target;
  std::string space;
  bool localQueues = false;
  bool clusterQueues = false;
  std::string output = "table";
};

int showQueueUsage(const InfoFlags& flags) {
  launch::Session session(flags.target.resolved());
  kube::Client* client = launch::readerOf(session, "localqueues,clusterqueues");
  if (client == nullptr) return 0;
  if (!launch::kueueResource(*client, "ClusterQueue"))
    fail("the cluster has no ClusterQueues; `muster queues` shows queues of other kinds");
  const std::vector<manifest::Value> quotas = launch::listKueue(*client, "ClusterQueue");
  manifest::Value usage;
  std::string text;
  if (flags.localQueues || !flags.clusterQueues) {
    const std::string space = launch::namespaceOf(session, flags.space);
    usage.at("localQueues") = launch::queueUsage(launch::listKueue(*client, "LocalQueue", space), quotas);
    text = fmt::format("Local queues of namespace {}\n{}", space, launch::queueUsageTable(usage["localQueues"]));
  }
  if (flags.clusterQueues || !flags.localQueues) {
    usage.at("clusterQueues") = launch::queueUsage(quotas, quotas);
    text +=
        fmt::format("{}Cluster queues\n{}", text.empty() ? "" : "\n", launch::queueUsageTable(usage["clusterQueues"]));
  }
  fmt::print("{}", flags.output == "json" ? manifest::toPrettyJson(usage) : text);
  return 0;
}

void addInfoCommand(Command root) {
  auto flags = std::make_shared<InfoFlags>();
  Command command = root.subcommand("info", "Show each queue's workloads, and how much of its quota is reserved");
  command.toggle("--localqueue", flags->localQueues, "Only LocalQueues");
  command.toggle("--clusterqueue", flags->clusterQueues, "Only ClusterQueues");
  command.option("-n,--namespace", flags->space, "Of the LocalQueues, instead of the context's").valueName("NAME");
  command.option("-o,--output", flags->output, "The form of the result").oneOf({"table", "json"}).valueName("FORMAT");
  flags->target.addTo(command);
  command.run([flags] { return showQueueUsage(*flags); });
}

const Registration kInfoCommand(84, addInfoCommand);

}  // namespace
}  // namespace muster::cli
