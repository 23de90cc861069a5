#pragma once

#include <map>

#include "sim/attempt_log.h"
#include "sim/fault_trace.h"
#include "sim/traces.h"

namespace muster::sim {

// What a second run must not read again: a pipe is empty by then, and a cluster has moved on.
struct KeptInput {
  enum class Scope { Cluster, All };

  Scope scope = Scope::All;
  // These are by file.
  TextMap<std::string> texts;
  // These are of a live cluster, once it has been listed.
  std::vector<manifest::Value> objects;
  std::optional<Time> listedAt;
  manifest::Value stored;
};

struct Input {
  // What -f names.
  std::vector<std::string> paths;
  // The objects of these files are merged into those of the same name.
  std::vector<std::string> changes;
  // As --nodes takes them.
  std::vector<std::string> nodeGroups;
  // For objects that name none.
  std::string defaultNamespace = "default";
  // Above 0, the inflation experiment.
  double inflate = 0;
  uint64_t seed = 42;
  // Even a pod that names no queue, and has no default one, waits for admission.
  bool queuesEverything = false;
  // Of a cluster and the files and nodes that change it, only the cluster counts.
  bool leavesOutChanges = false;
  // If this is set, these attempts take the place of a live cluster's work.
  std::shared_ptr<const std::vector<dialect::Attempt>> history;
  // This is null unless another run shares the input.
  std::shared_ptr<KeptInput> kept;
};

// Gathers manifests, traces, logs and a live cluster's objects into a scenario. Faults in files are thrown as
// InputError.
class Loader {
 public:
  // With `asChanges`, a file's object is merged into the live one of the same name, as kubectl apply would.
  explicit Loader(Input input, bool asChanges = false);

  // A fault in one of these is a warning, since the user cannot mend it in a file.
  void addLive(manifest::Value object);
  void setLiveTime(Time now) { liveTime_ = now; }
  Time liveTime() const { return liveTime_.value_or(0); }
  void remark(std::string text) { scenario_.remarks.push_back(std::move(text)); }

  Scenario finish();

 private:
  struct Change {
    manifest::Value object;
    std::string file;
    bool merged = false;
  };
  struct Sighting {
    Duration arrival = 0;
    // In the scenario's list for its kind.
    size_t index = 0;
  };

  std::vector<std::pair<std::string, std::string>> readFiles(const std::vector<std::string>& paths) const;
  void readInputFile(const std::string& file, const std::string& text, bool asChanges);
  void readSnapshot(const std::string& file, const std::string& text);
  // Fills in the name and the namespace, and returns what identifies the object.
  std::string identify(manifest::Value& object);
  void add(manifest::Value object, const std::string& file, bool changesLive = false);
  void mergeChangesInto(manifest::Value object, const std::string& key);
  void addUnlisted(manifest::Value object, const std::string& file, Duration arrival);
  // Where the plan goes: over the one of the same name and arrival, else at the end.
  template <typename Plan>
  Plan& slot(std::vector<Plan>& plans, const std::string& key, Duration arrival);
  void addGeneratedNodes();
  void foldChildrenIntoParents();
  bool checkOperated(const manifest::Value& object, const std::string& key);
  void chooseOperated();
  void remarkOnLeftovers();

  Input input_;
  Scenario scenario_;
  Traces traces_;
  FaultTrace faults_;
  AttemptLog log_;
  std::optional<Time> liveTime_;
  std::vector<Change> changes_;
  TextMap<std::vector<size_t>> changesByKey_;
  TextMap<Sighting> seen_;
  TextMap<size_t> generatedNames_;
  // So many pods come of each JobSet and each operator's job.
  TextMap<size_t> laterPods_;
  // Keeping each pod whole is costly, and needless without a queue to take it or a rule to change it.
  bool keepsPods_ = false;
  // Names, by kind.
  std::map<std::string, std::vector<std::string>> skipped_, unexpanded_, unapplied_;
  std::vector<std::string> repeated_, misnamed_;
};

// Five letters that follow each other in order, standing in for the API server's random ones.
std::string nameSuffix(std::string_view prefix, size_t serial);

}  // namespace muster::sim
