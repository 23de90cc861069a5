#include <algorithm>
#include <set>

#include "base/files.h"
#include "base/log.h"
#include "base/signals.h"
#include "bench/ceiling.h"
#include "bench/cluster_steps.h"
#include "bench/comparison.h"
#include "bench/dashboard.h"
#include "bench/entrant.h"
#include "bench/execute.h"
#include "bench/run_folder.h"
#include "cli/bench_flags.h"
#include "cli/bench_report.h"
#include "cli/cluster_flags.h"
#include "manifest/yaml.h"

namespace muster::cli {
namespace {

using bench::RunFolder;
using bench::Workload;

class BenchConnection {
 public:
  explicit BenchConnection(const ClusterFlags& flags, kube::ClientOptions options = {})
      : client_(loop_, flags.load(), options) {}
  kube::Client& client() { return client_; }

 private:
  kube::EventLoop loop_;
  kube::Client client_;
};

// The phases, each with the flags it needs. `run` has nearly all.
class BenchPhases {
 public:
  void addConfigure(Command command) {
    addFolder(command).required();
    scenario_.addTo(command);
    command.run([this] {
      const Workload workload(scenario_.load());
      RunFolder(folder_).configure(workload.scenario());
      fmt::print("{}", manifest::toYaml(describe(workload.scenario())));
      return 0;
    });
  }

  void addValidate(Command command) {
    addFolder(command).required();
    addValidation(command);
    command.run([this] {
      const int ready = validate(Workload(RunFolder(folder_).scenario()));
      fmt::print("The API server accepts the templates. Ready nodes: {}\n", ready);
      return 0;
    });
  }

  void addExecute(Command command) {
    addFolder(command).required();
    addValidation(command);
    addExecution(command);
    command.run([this] {
      const Workload workload(RunFolder(folder_).scenario());
      validate(workload);
      if (dryRun_) return printPlan(workload);
      return execute(workload).passed() ? 0 : 1;
    });
  }

  void addCollect(Command command) {
    command.option("-d,--dir,--cl2_report_dir", folder_, "A run's folder, or one that ClusterLoader2 wrote")
        .valueName("DIR")
        .required();
    command.option("--result-file,--result_file", resultFile_, "Instead of standard output").valueName("FILE");
    addRecordFlags(command, comparison_.records);
    scenario_.addTo(command);
    command.run([this] {
      const RunFolder folder(folder_);
      const std::string records = collect(scenario_.load(folder.configured() ? folder.scenario() : bench::Scenario()));
      resultFile_.empty() ? fmt::print("{}", records) : writeFile(resultFile_, records);
      return 0;
    });
  }

  void addCleanup(Command command) {
    addFolder(command).required();
    cluster_.addTo(command);
    addCleanupTimeout(command);
    command.toggle("--dry-run", dryRun_, "Only list what would go");
    command.run([this] {
      const std::vector<std::string> spaces = cleanUp();
      for (const auto& name : spaces) fmt::print("namespace/{} deleted{}\n", name, dryRun_ ? " (dry run)" : "");
      if (spaces.empty()) fmt::print("This cluster holds nothing of that run.\n");
      return 0;
    });
  }

  void addRun(Command command) {
    addFolder(command);
    command.option("--compare", comparison_.schedulers, "Run each on fresh local clusters, not on the kubeconfig's")
        .commaSeparated()
        .oneOf(bench::Entrant::names());
    repeats_ = command.option("--repeats", comparison_.repeats, "Rounds of a comparison").between(1, 1000);
    command.toggle("--ceiling", ceiling_, "--ceiling=false leaves the client that only binds out of a comparison");
    addValidation(command);
    addExecution(command);
    addCleanupTimeout(command);
    scenario_.addTo(command);
    addRecordFlags(command, comparison_.records);
    command.run([this] {
      const Workload workload(scenario_.load());
      // A mistake in --cloud-info should not wait for the end of the run.
      bench::providerOf(comparison_.records);
      if (folder_.empty()) {
        folder_ = fmt::format("bench-results/{}-{}", workload.scenario().name, formatTimestamp(wallClock()));
        std::erase(folder_, ':');
      }
      return comparison_.schedulers.empty() ? runOnCluster(workload) : compare(workload);
    });
  }

  void addCeiling(Command command) {
    cluster_.addTo(command);
    command.run([this] {
      catchStopSignals();
      bench::runCeiling(BenchConnection(cluster_, {.batchUnderLoad = true}).client());
      return 0;
    });
  }

 private:
  Flag addFolder(Command& command) { return command.option("-d,--dir", folder_, "The run's folder").valueName("DIR"); }

  void addValidation(Command& command) {
    cluster_.addTo(command);
    command.toggle("--allow-real-cluster", allowRealCluster_, "Go on although the cluster has real nodes");
    command.duration("--node-timeout", nodeTimeout_, "How long to wait for the nodes");
  }

  void addExecution(Command& command) {
    command.option("--scheduler-pid", schedulerPid_, "Measure the CPU and memory of this local process");
    command.option("-o,--output", format_, "What to print").oneOf({"table", "json"});
    command.toggle("--dry-run", dryRun_, "Validate, and print the first job's objects");
  }

  void addCleanupTimeout(Command& command) {
    command.duration("--cleanup-timeout", cleanupTimeout_, "How long to wait for the namespaces to go");
  }

  int validate(const Workload& workload) const {
    if (workload.scenario().backlog) refuse("a backlog needs `muster bench run --compare`, which starts the scheduler");
    if (schedulerPid_ != 0 && !Process::find(schedulerPid_)) refuse("--scheduler-pid: no process {}", schedulerPid_);
    return bench::validateCluster(BenchConnection(cluster_).client(), workload, allowRealCluster_, nodeTimeout_);
  }

  static int printPlan(const Workload& workload) {
    fmt::print("# {} jobs like this one, with {} pods in all\n", workload.scenario().jobCount, workload.podCount());
    for (const manifest::Value& object : workload.objectsOf(0, "id", bench::namespaceOf("id", 0))) {
      fmt::print("---\n{}", manifest::toYaml(object));
    }
    return 0;
  }

  bench::Result execute(const Workload& workload) const {
    bench::ExecuteOptions options{.run = bench::newRunId()};
    if (const auto process = schedulerPid_ != 0 ? Process::find(schedulerPid_) : std::nullopt)
      options.scheduler = {*process};
    const RunFolder folder(folder_);
    catchStopSignals();
    folder.beginRun(options.run);
    log::info("run {} begins, with its results in {}", options.run, folder_);
    bench::Result result = bench::execute(cluster_.load(), workload, options);
    folder.save(result);
    printBenchResults({&result, 1}, format_);
    return result;
  }

  std::string collect(const bench::Scenario& scenario) const {
    return bench::collectRecords(folder_, scenario, comparison_.records, wallClock());
  }

  std::vector<std::string> cleanUp() const {
    const std::string run = RunFolder(folder_).runId();
    return bench::cleanUp(BenchConnection(cluster_).client(), run, cleanupTimeout_, dryRun_);
  }

  void writeDashboard(std::span<const bench::Result> results) const {
    writeFile(folder_ + "/dashboard.html", bench::renderDashboard(results));
    log::info("wrote {}/dashboard.html", folder_);
  }

  int runOnCluster(const Workload& workload) const {
    if (repeats_->given()) refuse("--repeats needs --compare");
    validate(workload);
    if (dryRun_) return printPlan(workload);
    RunFolder(folder_).configure(workload.scenario());
    const bench::Result result = execute(workload);
    try {
      writeFile(folder_ + "/records.jsonl", collect(workload.scenario()));
      writeDashboard({&result, 1});
      clearStopRequest();
      log::info("cleaning up");
      cleanUp();
    } catch (const Error& error) {
      fail("{}; `muster bench cleanup` on {} removes what is left", error.what(), folder_);
    }
    return result.passed() ? 0 : 1;
  }

  int compare(const Workload& workload) {
    auto& names = comparison_.schedulers;
    if (!cluster_.kubeconfig.empty() || !cluster_.context.empty() || schedulerPid_ != 0) {
      refuse("--compare starts clusters of its own, so it takes no --kubeconfig, --context or --scheduler-pid");
    }
    if (std::set(names.begin(), names.end()).size() != names.size()) refuse("--compare names a scheduler twice");
    if (ceiling_ && std::ranges::count(names, bench::kCeiling) == 0) names.emplace_back(bench::kCeiling);
    if (dryRun_) return printPlan(workload);
    catchStopSignals();
    const auto results = bench::compareSchedulers(workload.scenario(), comparison_, folder_);
    if (!results.empty()) {
      printBenchResults(results, format_);
      writeDashboard(results);
    }
    const size_t planned = names.size() * comparison_.repeats;
    if (results.size() < planned) fail("interrupted after {} of {} runs", results.size(), planned);
    return std::ranges::all_of(results, &bench::Result::passed) ? 0 : 1;
  }

  std::string folder_;
  std::string resultFile_;
  std::string format_ = "table";
  BenchScenarioFlags scenario_;
  ClusterFlags cluster_;
  bench::ComparisonOptions comparison_;
  std::optional<Flag> repeats_;
  bool ceiling_ = true;
  bool allowRealCluster_ = false;
  bool dryRun_ = false;
  int schedulerPid_ = 0;
  Duration nodeTimeout_ = 30 * kSecond;
  Duration cleanupTimeout_ = 15 * kMinute;
};

void addBench(Command root) {
  static std::deque<BenchPhases> phases;
  Command bench = root.subcommand("bench", "Measure any scheduler under job load");
  phases.emplace_back().addRun(bench.subcommand("run", "The five phases below, or a comparison on local clusters"));
  phases.emplace_back().addConfigure(bench.subcommand("configure", "Check a scenario and keep it in a run's folder"));
  phases.emplace_back().addValidate(bench.subcommand("validate", "Check the cluster, and try the templates on it"));
  phases.emplace_back().addExecute(bench.subcommand("execute", "Submit the load and measure it"));
  phases.emplace_back().addCollect(bench.subcommand("collect", "Turn the measurements into Telescope's records"));
  phases.emplace_back().addCleanup(bench.subcommand("cleanup", "Remove what the run made"));
  addBenchReport(bench);
  phases.emplace_back().addCeiling(bench.subcommand("ceiling", "Bind a run's pods to fake nodes, checking nothing"));
}

const Registration kBenchRegistration(70, addBench);

}  // namespace
}  // namespace muster::cli
