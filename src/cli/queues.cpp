#include "report/queues.h"

#include "base/error.h"
#include "cli/scenario_flags.h"
#include "manifest/json.h"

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
  } else {
    source.loadFiles();
  }
  sim::Simulation& simulation =
      source.asksAboutPresent() ? source.observe(std::move(source.scenario)) : source.runToQuestion();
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
