#pragma once

#include <deque>

#include "base/deadlines.h"
#include "control/reconciler.h"

namespace muster::control {

// Keeps each node's record of faults, on the node itself, and tells the engine how many are recent.
class NodeFaults {
 public:
  explicit NodeFaults(Context& context) : context_(context) {}

  // Call this for a node whose object may say something new.
  void noteNode(const Symbol& name, Time now);
  void add(const Symbol& name, Time at, Time now);
  // The node has gone silent. That counts a while later, unless most nodes did so too.
  void noteSilence(const Symbol& name, Time now);
  void advance(Time massSilenceEnded, Time now);
  // Old faults are dropped in whichever step comes next, so they need no timer.
  Time next() const;

 private:
  struct FaultRecord {
    std::vector<Time> times;
    // The node's object last said this.
    std::vector<Time> stated;
  };

  void count(const Symbol& name, Time now);

  Context& context_;
  HashMap<Symbol, FaultRecord> records_;
  std::deque<std::pair<Time, Symbol>> silences_;
  Deadlines<Symbol> expiries_;
};

}  // namespace muster::control
