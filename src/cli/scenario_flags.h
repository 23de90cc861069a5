#pragma once

#include "cli/cluster_flags.h"
#include "cli/engine_flags.h"
#include "control/brakes.h"
#include "kube/client.h"
#include "sim/loader.h"
#include "sim/simulation.h"

namespace muster::cli {

// What simulate, explain and queues have in common: they load files or a cluster, and run the engine on them.
class ScenarioFlags {
 public:
  sim::Input input;
  Duration until = kNever;
  // Otherwise a paused cluster is shown as it would go on once resumed.
  bool obeysPause = false;

  // `untilHelp` says what --until means for this command.
  void addTo(Command command, const std::string& untilHelp);

  bool namesNamespace() const { return !namespace_.empty(); }

  // This is the namespace that the user named, or else that of the kubeconfig's context.
  std::string clusterNamespace() { return namesNamespace() ? namespace_ : client().config().defaultNamespace; }
  // The running scheduler cannot answer for other settings than its own.
  bool changesSettings() const { return engine_.given(); }
  // Throws InputError for a flag that asks about more than a cluster as it is.
  void requireFilesForWhatIf() const;

  // Lets another run load the same input. Call these before either loads.
  void keepInput(sim::KeptInput::Scope scope) { input.kept = std::make_shared<sim::KeptInput>(scope); }
  void shareInputWith(const ScenarioFlags& other) { input.kept = other.input.kept; }

  // Each of these four fills in the next two.
  void loadFiles();
  // Applies the files as changes, and starts from the running scheduler's settings. Returns what the user may not
  // list; unless that is empty, nothing is loaded.
  std::vector<std::string> loadCluster();
  void loadOwnNamespace();
  // This takes some objects of a cluster, and nothing else of it.
  void loadObjects(std::vector<manifest::Value> objects);
  sim::Scenario scenario;
  control::Options options;

  // Whether it was loaded from a cluster, or from a saved snapshot of one.
  bool isCluster() const { return !stored_.isNull(); }

  kube::Client& client();
  // Takes the scenario.
  sim::Simulation& start();
  // Whether the question is about a cluster as it is, or was when its snapshot was taken, with no change to it.
  bool asksAboutPresent() const { return present_; }
  // Shows such a cluster as it stands: nothing is decided, made or ended. `seen` is the scenario, or a copy of it.
  sim::Simulation& observe(sim::Scenario seen);
  // Takes the scenario and does the same, but the engine then says why work waits, unless the cluster itself is paused.
  sim::Simulation& observeUnpaused();
  // Takes the scenario and runs it to --until, else until the last of the input has arrived. For a cluster, that is
  // what its scheduler should decide now. The simulation that observe() gave is destroyed.
  sim::Simulation& runToQuestion();
  // Leaves out those that were printed already, and returns them all.
  std::vector<std::string> printRemarks(const std::vector<std::string>& printed = {}) const;

 private:
  void startFromStoredState(manifest::Value stored);
  void takeScenario(sim::Scenario loaded);
  sim::Simulation& begin(sim::Scenario loaded, control::Pause pause);

  // What serve keeps in that cluster.
  manifest::Value stored_;
  bool present_ = false;
  std::string namespace_;
  Duration provisionAfter_ = kMinute;
  ClusterFlags cluster_;
  EngineFlags engine_;
  std::optional<kube::EventLoop> loop_;
  std::optional<kube::Client> client_;
  std::unique_ptr<sim::Simulation> simulation_;
};

}  // namespace muster::cli
