#include "base/error.h"
#include "cli/scenario_flags.h"
#include "manifest/json.h"
#include "report/answers.h"

namespace muster::cli {
namespace {

struct QueuesFlags {
  ScenarioFlags source;
  std::string output = "table";
};

int listQueues(QueuesFlags& flags) {
  ScenarioFlags& source = flags.source;
  if (source.input.paths.empty()) {
    if (!source.input.nodeGroups.empty()) refuse("--nodes needs -f; for a cluster, use simulate --from-cluster");
    sim::requireRights(source.loadCluster());
    // The cluster as it is, not as the next decision would leave it.
    model::Settings& settings = source.options.settings;
    settings.allocate = settings.reserve = settings.preempt = settings.reclaim = settings.consolidate = false;
    source.scenario.workloads.clear();
    for (sim::PodPlan& plan : source.scenario.pods) plan.runFor = kNever;
  } else {
    source.loadFiles();
  }
  sim::Simulation& simulation = source.start();
  if (source.input.paths.empty()) simulation.controller().setPeers({.kueue = true, .jobSet = true});
  source.runToQuestion();
  source.printRemarks();
  const std::vector<model::QueueState> queues = simulation.controller().queues();
  fmt::print("{}",
             flags.output == "json" ? manifest::toPrettyJson(report::queuesValue(queues)) : report::queueTable(queues));
  return 0;
}

void addQueues(Command root) {
  auto flags = std::make_shared<QueuesFlags>();
  Command command = root.subcommand("queues", "Show the queue tree: quota, fair share, use and backlog");
  flags->source.addTo(command, "With -f, the moment to show, instead of the last arrival");
  command.option("-o,--output", flags->output, "The form of the result").oneOf({"table", "json"}).valueName("FORMAT");
  command.run([flags] { return listQueues(*flags); });
}

const Registration kQueues(40, addQueues);

}  // namespace
}  // namespace muster::cli
