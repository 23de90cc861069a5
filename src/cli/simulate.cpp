#include "base/error.h"
#include "base/files.h"
#include "base/strings.h"
#include "cli/history_source.h"
#include "cli/scenario_flags.h"
#include "manifest/json.h"
#include "report/comparison.h"
#include "report/simulation.h"
#include "report/simulation_json.h"
#include "report/table.h"
#include "sim/replay.h"
#include "sim/snapshot.h"

namespace muster::cli {
namespace {

using Arguments = std::vector<std::string>;

constexpr std::string_view kCompareFlag = "--compare";

struct SimulateFlags {
  ScenarioFlags source;
  std::string output = "table";
  std::string reportFile;
  bool fromCluster = false;
  std::string history;
  bool compares = false;
  int seed = 42;
};

void declareSimulateFlags(Command command, SimulateFlags& flags) {
  flags.source.addTo(command, "End after this much simulated time, instead of when nothing more can happen");
  command.toggle("--from-cluster", flags.fromCluster,
                 "Start from a read-only snapshot, and apply -f to it as a change");
  command
      .option("--history", flags.history,
              "Replay what the cluster has run in this long, such as 7d, on its own nodes and queues")
      .valueName("DURATION");
  command.toggle(std::string(kCompareFlag), flags.compares,
                 "Run again with the flags that follow, and set the two runs side by side");
  command.option("-o,--output", flags.output, "The form of the result")
      .oneOf({"table", "json", "summary"})
      .valueName("FORMAT");
  command.option("--report", flags.reportFile, "Also write a page of charts").valueName("FILE.html");
  command
      .option("--inflate", flags.source.input.inflate,
              "Offer an openb pod list until it asks for this many times the GPUs")
      .between(0.001, 1000)
      .valueName("RATIO");
  command.option("--seed", flags.seed, "For the order and the copies of --inflate").valueName("N");
}

std::unique_ptr<SimulateFlags> simulateFlagsFrom(const Arguments& arguments) {
  auto flags = std::make_unique<SimulateFlags>();
  parseAgain(arguments, [&](Command command) { declareSimulateFlags(command, *flags); });
  return flags;
}

void readHistory(SimulateFlags& flags) {
  if (flags.fromCluster) refuse("--history replays the past and --from-cluster goes on from the present: give one");
  const Time since = parseMoment("--history", flags.history, wallClock());
  serve::PastAttempts past = HistorySource(flags.source.client()).allAttempts({since});
  for (const std::string& warning : past.warnings) fmt::print(stderr, "warning: {}\n", report::printable(warning));
  if (past.attempts.empty()) fail("the history has no attempt since {}", formatTimestamp(since));
  sim::cutOffBefore(since, past.attempts);
  flags.source.input.history = std::make_shared<const std::vector<dialect::Attempt>>(std::move(past.attempts));
}

void load(SimulateFlags& flags) {
  ScenarioFlags& source = flags.source;
  source.input.seed = flags.seed;
  if (!flags.history.empty() && !source.input.history) readHistory(flags);
  if (flags.fromCluster || source.input.history) {
    sim::requireRights(source.loadCluster());
    source.scenario.claimsPendingPods = true;
  } else {
    if (source.input.paths.empty() && source.input.changes.empty())
      refuse("simulate needs -f PATH, --from-cluster or --history (see --help)");
    source.loadFiles();
  }
  // In the experiment nothing waits, moves or is evicted.
  model::Settings& settings = source.options.settings;
  if (source.input.inflate > 0) settings.reserve = settings.preempt = settings.reclaim = settings.consolidate = false;
}

sim::Simulation& runToEnd(ScenarioFlags& source, bool keepsSamples) {
  sim::Simulation& simulation = source.start();
  if (keepsSamples) simulation.keepSamples();
  simulation.run(source.until);
  return simulation;
}

// The same cluster at the same moment, under the same flags, with none of the files and nodes that change it.
sim::Summary summaryWithoutChange(const SimulateFlags& changed) {
  const auto flags = simulateFlagsFrom(typedFlags("simulate"));
  flags->source.shareInputWith(changed.source);
  flags->source.input.history = changed.source.input.history;
  flags->source.input.leavesOutChanges = true;
  load(*flags);
  return sim::summarise(runToEnd(flags->source, /*keepsSamples=*/false));
}

int simulateOnce(SimulateFlags& flags) {
  ScenarioFlags& source = flags.source;
  const bool mayBeWhatIf =
      flags.output != "summary" && (!source.input.paths.empty() || !source.input.nodeGroups.empty());
  if (mayBeWhatIf) source.keepInput(sim::KeptInput::Scope::Cluster);
  load(flags);
  std::optional<sim::Summary> without;
  if (mayBeWhatIf && source.scenario.changesCluster) without = summaryWithoutChange(flags);

  sim::Simulation& simulation = runToEnd(source, !flags.reportFile.empty());
  source.printRemarks();
  const sim::Summary summary = sim::summarise(simulation);
  if (flags.output == "json") {
    report::printSimulationJson(stdout, simulation, summary,
                                without ? std::optional(sim::changedJobs(without->jobs, summary.jobs)) : std::nullopt);
  } else if (flags.output == "summary") {
    fmt::print("{}", manifest::toPrettyJson(report::summaryValue(summary)));
  } else if (source.input.history) {
    fmt::print("{}{}", report::simulationTables(simulation, summary),
               without ? report::effectOfChange(*without, summary) : "");
  } else if (source.isCluster()) {
    fmt::print("{}",
               report::whatIfTables(simulation, summary, without ? report::effectOfChange(*without, summary) : ""));
  } else {
    fmt::print("{}", report::simulationTables(simulation, summary));
  }
  if (!flags.reportFile.empty()) writeFile(flags.reportFile, report::simulationPage(simulation, summary));
  return 0;
}

// One run's own flags come after those that both have, and so win. Its files are changes to theirs.
std::unique_ptr<SimulateFlags> flagsOfRun(Arguments common, const Arguments& own) {
  const auto namesActions = [](const std::string& word) {
    return word == "--actions" || word.starts_with("--actions=");
  };
  // A list would otherwise be added to.
  while (std::ranges::any_of(own, namesActions) && std::ranges::any_of(common, namesActions)) {
    const auto given = std::ranges::find_if(common, namesActions);
    common.erase(given, given + (*given == "--actions" && given + 1 != common.end() ? 2 : 1));
  }
  const auto commonPaths = std::ssize(simulateFlagsFrom(common)->source.input.paths);
  common.insert(common.end(), own.begin(), own.end());
  auto flags = simulateFlagsFrom(common);
  sim::Input& input = flags->source.input;
  input.changes.assign(input.paths.begin() + commonPaths, input.paths.end());
  input.paths.resize(commonPaths);
  return flags;
}

// The flags that only say how the result is shown are no part of a run's name.
std::string nameOfRun(const Arguments& flags) {
  Arguments shown;
  for (size_t index = 0; index < flags.size(); ++index) {
    const std::string_view flag = std::string_view(flags[index]).substr(0, flags[index].find('='));
    if (flag != "-o" && flag != "--output" && flag != "--report") {
      shown.push_back(flags[index]);
    } else if (flag == flags[index]) {
      ++index;
    }
  }
  return joined(shown, " ");
}

// `shown` has all the flags, and says how the result is to be shown.
int compare(const SimulateFlags& shown) {
  std::vector<Arguments> groups(1);
  for (std::string& word : typedFlags("simulate")) {
    if (word == kCompareFlag) {
      groups.emplace_back();
    } else {
      groups.back().push_back(std::move(word));
    }
  }
  if (groups.size() == 2) groups.emplace(groups.begin() + 1);
  if (groups.size() != 3 || groups.back().empty())
    refuse("--compare comes once or twice, each time before the flags of one run: --compare --patience 0");

  auto first = flagsOfRun(groups[0], groups[1]);
  const auto second = flagsOfRun(groups[0], groups[2]);
  first->source.keepInput(sim::KeptInput::Scope::All);
  second->source.shareInputWith(first->source);
  // A fault in either input is found before the first run.
  load(*first);
  if (second->history == first->history) second->source.input.history = first->source.input.history;
  load(*second);
  const report::ComparedRun one{nameOfRun(groups[1]), sim::summarise(runToEnd(first->source, /*keepsSamples=*/false))};
  const std::vector<std::string> remarks = first->source.printRemarks();
  first.reset();
  sim::Simulation& simulation = runToEnd(second->source, !shown.reportFile.empty());
  const report::ComparedRun other{nameOfRun(groups[2]), sim::summarise(simulation)};
  second->source.printRemarks(remarks);

  fmt::print("{}", shown.output == "table"
                       ? report::comparisonTables(one, other)
                       : manifest::toPrettyJson(report::comparisonValue(one, other, shown.output == "json")));
  if (!shown.reportFile.empty()) writeFile(shown.reportFile, report::simulationPage(simulation, one, other));
  return 0;
}

void addSimulate(Command root) {
  auto flags = std::make_shared<SimulateFlags>();
  Command command =
      root.subcommand("simulate", "Run the engine offline on manifests, traces or a snapshot of a cluster");
  declareSimulateFlags(command, *flags);
  command.run([flags] {
    // Freeing a large run piece by piece takes seconds, and the process is about to end.
    [[maybe_unused]] static const void* volatile kept =
        flags->fromCluster || !flags->history.empty() ? nullptr : new std::shared_ptr(flags);
    return flags->compares ? compare(*flags) : simulateOnce(*flags);
  });
}

const Registration kSimulate(10, addSimulate);

}  // namespace
}  // namespace muster::cli
