#pragma once

#include "sim/scenario.h"

namespace muster::sim {

// The openb and ITP traces, in CSV. Faults are thrown as InputError with a line.
class Traces {
 public:
  // Whether the text starts with the header of a trace.
  static bool startsWithHeader(std::string_view text);

  // Returns the number of rows.
  size_t read(std::string_view text);
  // The experiment of "Beware of Fragmentation": the openb pods, shuffled, then copied or dropped until they ask for
  // `ratio` times the GPUs, arrive one at a time and stay.
  void inflate(double ratio, uint64_t seed, int64_t clusterGpus);

  std::vector<NodePlan> takeNodes() { return std::move(nodes_); }
  // An ITP job that is larger than `gpusPerPod` becomes a gang.
  void movePodsTo(Scenario& scenario, const Symbol& namespaceName, int gpusPerPod);

 private:
  class Row;
  struct TrainingJob {
    std::string name;
    Duration arrival = 0;
    Duration duration = 0;
    int gpus = 0;
  };

  void addNode(const Row& row);
  void addPod(const Row& row);
  void addJob(const Row& row);
  std::string uniqueName(const Row& row, std::string_view column);

  std::vector<NodePlan> nodes_;
  std::vector<PodPlan> pods_;
  std::vector<TrainingJob> jobs_;
  TextMap<std::shared_ptr<const dialect::PodSpec>> specs_;
  TextMap<int> nameLines_;
};

}  // namespace muster::sim
