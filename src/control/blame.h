#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/hash_map.h"
#include "base/symbol.h"
#include "base/time.h"

namespace muster::control {

// Tells a node that fails its pods from a job that would fail anywhere.
class Blame {
 public:
  struct NodeVerdict {
    Symbol node;
    // This reads like "3 different jobs failed on it: a, b, c". An empty one takes an earlier verdict back.
    std::string fault;
  };

  // The job's failure began on this node.
  void noteFailure(const Symbol& node, const Symbol& job, bool rejected, Time now);
  // The job's failures say nothing of any node, neither those so far nor the next.
  void excuse(const Symbol& job, Time now);
  // The job's last failure turns out to have begun on another node, which went down.
  void retract(const Symbol& job, Time now);
  void noteSuccess(const Symbol& node, Time started);

  std::vector<NodeVerdict> takeVerdicts(Time now);
  Time nextVerdict() const;

 private:
  struct Strike {
    Symbol job;
    Time at = 0;
    bool rejected = false;
  };
  struct SuspectNode {
    std::vector<Strike> strikes;
    bool convicted = false;
  };
  struct LastFailure {
    // This is empty once the job has failed on several nodes.
    Symbol node;
    Time at = 0;
  };

  static std::string faultOf(const SuspectNode& suspect);
  void forgetOld(Time now);

  HashMap<Symbol, SuspectNode> suspects_;
  HashMap<Symbol, LastFailure> jobs_;
  // This says when each node's verdict is due.
  std::map<Symbol, Time> due_;
  Time sweptAt_ = 0;
};

}  // namespace muster::control
