#include "cli/scenario_flags.h"

#include "base/error.h"
#include "base/text.h"
#include "dialect/kueue/config.h"
#include "report/table.h"
#include "serve/stored_brakes.h"
#include "serve/stored_state.h"
#include "sim/snapshot.h"
#include "sim/unused_nodes.h"

namespace muster::cli {

void ScenarioFlags::addTo(Command command, const std::string& untilHelp) {
  command.option("-f,--filename", input.paths, "Manifests or a trace: a file, a folder, or - for standard input")
      .valueName("PATH");
  command
      .option("--nodes", input.nodeGroups,
              "Add nodes: 4:cpu=64,memory=512Gi,nvidia.com/gpu=8, with any label:KEY=VALUE and taint:KEY=VALUE:EFFECT")
      .valueName("COUNT:RESOURCES");
  command.duration("--until", until, untilHelp);
  command.option("-n,--namespace", namespace_, "The namespace of what names none").valueName("NAME");
  command.duration("--provision-after", provisionAfter_, "How long a ProvisioningRequest waits for its nodes");
  engine_.addTo(command);
  cluster_.addTo(command);
}

kube::Client& ScenarioFlags::client() {
  if (!client_) client_.emplace(loop_.emplace(), cluster_.load()).checkConnection();
  return *client_;
}

void ScenarioFlags::takeScenario(sim::Scenario loaded) {
  scenario = std::move(loaded);
  scenario.provisionAfter = provisionAfter_;
  present_ = scenario.ofCluster && !scenario.changesCluster && until == kNever;
}

void ScenarioFlags::loadFiles() {
  if (namesNamespace()) input.defaultNamespace = namespace_;
  engine_.applyTo(options);
  input.queuesEverything = options.kueue && options.kueue->manageJobsWithoutQueueName;
  takeScenario(sim::Loader(input).finish());
  if (scenario.snapshot.isNull()) return;
  scenario.claimsPendingPods = true;
  startFromStoredState(scenario.snapshot["stored"]);
}

void ScenarioFlags::startFromStoredState(manifest::Value stored) {
  stored_ = stored.isNull() ? manifest::Value::object() : std::move(stored);
  const std::optional<control::Options> running = serve::settingsIn(stored_);
  if (!running)
    scenario.remarks.emplace_back(
        "note: could not read the settings of muster serve; using the defaults, for every pod");
  options = running.value_or(control::Options());
  engine_.applyTo(options);
}

std::vector<std::string> ScenarioFlags::loadCluster() {
  input.defaultNamespace = clusterNamespace();
  sim::Loader loader(input, true);
  sim::KeptInput own;
  sim::KeptInput& kept = input.kept ? *input.kept : own;
  if (kept.listedAt) {
    for (manifest::Value& object : std::exchange(kept.objects, {})) loader.addLive(std::move(object));
    loader.setLiveTime(*kept.listedAt);
  } else {
    const auto keep = [&](const manifest::Value& object) {
      if (input.kept) kept.objects.push_back(object);
    };
    std::vector<std::string> forbidden = sim::takeSnapshot(client(), loader, {}, keep);
    if (!forbidden.empty()) return forbidden;
    kept.listedAt = loader.liveTime();
    kept.stored = serve::readStoredState(client());
  }
  takeScenario(loader.finish());
  startFromStoredState(kept.stored);
  return {};
}

void ScenarioFlags::loadOwnNamespace() {
  sim::Loader loader({.defaultNamespace = input.defaultNamespace});
  const std::vector<std::string> forbidden = sim::takeSnapshot(client(), loader, input.defaultNamespace);
  if (std::ranges::count(forbidden, "pods") > 0) fail("you may not list pods in namespace {}", input.defaultNamespace);
  takeScenario(loader.finish());
}

void ScenarioFlags::loadObjects(std::vector<manifest::Value> objects) {
  sim::Loader loader({.defaultNamespace = clusterNamespace()});
  for (manifest::Value& object : objects) loader.addLive(std::move(object));
  loader.setLiveTime(wallClock());
  takeScenario(loader.finish());
}

void ScenarioFlags::requireFilesForWhatIf() const {
  if (!input.nodeGroups.empty()) refuse("--nodes needs -f; for a cluster, use simulate --from-cluster");
  if (until != kNever) refuse("--until needs -f; for a cluster's future, use simulate --from-cluster");
}

sim::Simulation& ScenarioFlags::begin(sim::Scenario loaded, control::Pause pause) {
  simulation_.reset();
  simulation_ = std::make_unique<sim::Simulation>(std::move(loaded), options);
  if (options.settings.usageHalfLife > 0) serve::restoreUsage(stored_, simulation_->controller());
  serve::restoreBrakeState(stored_[control::kBrakesMap], simulation_->controller());
  simulation_->controller().brakes().setPause(pause);
  return *simulation_;
}

sim::Simulation& ScenarioFlags::start() {
  const control::Pause pause = serve::orderIn(stored_[control::kBrakesMap]).pause;
  if (pause != control::Pause::None && !obeysPause)
    scenario.remarks.emplace_back("note: muster is paused; this is how it would go on after `muster resume`");
  return begin(std::move(scenario), obeysPause ? pause : control::Pause::None);
}

sim::Simulation& ScenarioFlags::observe(sim::Scenario seen) {
  if (serve::orderIn(stored_[control::kBrakesMap]).pause != control::Pause::None)
    seen.remarks.emplace_back("note: muster is paused");
  seen.claimsPendingPods = false;
  seen.provisionAfter = kNever;
  seen.obeysTaints = false;
  seen.workloads.clear();
  sim::Simulation& simulation = begin(std::move(seen), control::Pause::All);
  simulation.cluster().forgetRunTimes();
  // JobSets are only read. So are Workloads, for a user who cannot see their queues.
  simulation.controller().setPeers({.kueue = !isCluster(), .jobSet = true});
  simulation.run(0);
  return simulation;
}

sim::Simulation& ScenarioFlags::observeUnpaused() {
  sim::Simulation& simulation = observe(std::move(scenario));
  control::Brakes& brakes = simulation.controller().brakes();
  brakes.setPause(serve::orderIn(stored_[control::kBrakesMap]).pause);
  brakes.apply();
  return simulation;
}

sim::Simulation& ScenarioFlags::runToQuestion() {
  if (present_) {
    scenario.claimsPendingPods = false;
    // Nobody knows when a real autoscaler will bring nodes.
    scenario.provisionAfter = kNever;
  }
  sim::Simulation& simulation = start();
  if (present_) simulation.cluster().forgetRunTimes();
  simulation.run(until != kNever ? until : simulation.lastArrival());
  return simulation;
}

std::vector<std::string> ScenarioFlags::printRemarks(const std::vector<std::string>& printed) const {
  constexpr size_t kMostRemarks = 30;
  std::vector<std::string> all = sim::warnOfUnusedNodes(*simulation_);
  all.insert(all.end(), simulation_->remarks().begin(), simulation_->remarks().end());
  const std::set<std::string_view> known(printed.begin(), printed.end());
  std::vector<std::string> remarks = all;
  std::erase_if(remarks, [&](const std::string& remark) { return known.contains(remark); });
  for (size_t index = 0; index < std::min(remarks.size(), kMostRemarks); ++index) {
    fmt::print(stderr, "{}\n", report::printable(remarks[index]));
  }
  if (remarks.size() > kMostRemarks) fmt::print(stderr, "and {} more warnings\n", remarks.size() - kMostRemarks);
  const control::BrakeStatus brakes = simulation_->controller().brakes().status();
  if (const int64_t trips = brakes.general.trips + brakes.guarantees.trips; trips > 0)
    fmt::print(stderr, "note: the eviction brake tripped {}\n", counted(trips, "time"));
  return all;
}

}  // namespace muster::cli
