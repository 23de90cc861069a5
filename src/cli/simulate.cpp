#include "base/error.h"
#include "base/files.h"
#include "cli/scenario_flags.h"
#include "manifest/json.h"
#include "report/simulation.h"

namespace muster::cli {
namespace {

struct SimulateFlags {
  ScenarioFlags source;
  std::string output = "table";
  std::string reportFile;
  bool fromCluster = false;
  int seed = 42;
};

int simulate(SimulateFlags& flags) {
  ScenarioFlags& source = flags.source;
  source.input.seed = flags.seed;
  if (flags.fromCluster) {
    sim::requireRights(source.loadCluster());
    source.scenario.claimsPendingPods = true;
  } else {
    if (source.input.paths.empty()) refuse("simulate needs -f PATH or --from-cluster (see --help)");
    source.loadFiles();
  }
  // In the experiment nothing waits, moves or is evicted.
  model::Settings& settings = source.options.settings;
  if (source.input.inflate > 0) settings.reserve = settings.preempt = settings.reclaim = settings.consolidate = false;

  sim::Simulation& simulation = source.start();
  if (!flags.reportFile.empty()) simulation.keepSamples();
  simulation.run(source.until);
  source.printRemarks();
  if (flags.output == "json") {
    report::printSimulationJson(stdout, simulation);
  } else if (flags.output == "summary") {
    fmt::print("{}", manifest::toPrettyJson(report::summaryValue(sim::summarise(simulation))));
  } else {
    fmt::print("{}", source.isCluster() ? report::whatIfTables(simulation) : report::simulationTables(simulation));
  }
  if (!flags.reportFile.empty()) writeFile(flags.reportFile, report::simulationPage(simulation));
  return 0;
}

void addSimulate(Command root) {
  auto flags = std::make_shared<SimulateFlags>();
  Command command =
      root.subcommand("simulate", "Run the engine offline on manifests, traces or a snapshot of a cluster");
  flags->source.addTo(command, "End after this much simulated time, instead of when nothing more can happen");
  command.toggle("--from-cluster", flags->fromCluster,
                 "Start from a read-only snapshot, and apply -f to it as a change");
  command.option("-o,--output", flags->output, "The form of the result")
      .oneOf({"table", "json", "summary"})
      .valueName("FORMAT");
  command.option("--report", flags->reportFile, "Also write a page of charts").valueName("FILE.html");
  command
      .option("--inflate", flags->source.input.inflate,
              "Offer an openb pod list until it asks for this many times the GPUs")
      .between(0.001, 1000)
      .valueName("RATIO");
  command.option("--seed", flags->seed, "For the order and the copies of --inflate").valueName("N");
  command.run([flags] {
    // Freeing a large run piece by piece takes seconds, and the process is about to end.
    [[maybe_unused]] static const void* volatile kept = flags->fromCluster ? nullptr : new std::shared_ptr(flags);
    return simulate(*flags);
  });
}

const Registration kSimulate(10, addSimulate);

}  // namespace
}  // namespace muster::cli
