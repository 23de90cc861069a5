#pragma once

#include "sim/scenario.h"

namespace muster::sim {

// The InfiniteHBD trace of node faults, in JSON. Faults in the file are thrown as InputError.
class FaultTrace {
 public:
  static bool isTrace(std::string_view text);

  void read(std::string_view text);
  // The trace's nodes are node-0, node-1 and so on, in order of first appearance. Each is silent during its faults.
  void addTo(std::vector<NodePlan>& nodes) const;

 private:
  struct Change {
    Duration at = 0;
    size_t node = 0;
    bool starts = false;
  };

  TextMap<size_t> numbers_;
  std::vector<Change> changes_;
};

}  // namespace muster::sim
