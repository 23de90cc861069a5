#include "report/queues.h"

#include "cli/ask.h"
#include "cli/scenario_flags.h"
#include "manifest/json.h"
#include "sim/snapshot.h"

namespace muster::cli {
namespace {

struct QueuesFlags {
  ScenarioFlags source;
  std::string output = "table";
};

int listQueues(QueuesFlags& flags) {
  ScenarioFlags& source = flags.source;
  if (source.input.paths.empty()) {
    source.requireFilesForWhatIf();
    const std::vector<std::string> forbidden = source.loadCluster();
    const std::optional<manifest::Value> own =
        forbidden.empty() ? std::nullopt : askScheduler(source.client(), source.clusterNamespace(), "queues");
    if (own) {
      fmt::print("{}", flags.output == "json" ? manifest::toPrettyJson((*own)["json"]) : (*own)["table"].text());
      return 0;
    }
    sim::requireRights(forbidden);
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
