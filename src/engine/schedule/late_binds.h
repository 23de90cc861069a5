#pragma once

#include "engine/preempt/gate.h"

namespace muster::engine {

// A deposed leader's bind can land after its room has been given away. The newer gang on that node is then released.
class LateBinds {
 public:
  LateBinds(Cluster& cluster, EvictionGate& gate) : cluster_(cluster), gate_(gate) {}

  // Call this for a pod that muster bound, but not by this engine's decision. It is `witnessed` if the engine knew it
  // in another place.
  void note(PodId id, bool witnessed) { suspects_.push_back({id, cluster_.pods[id].serial, witnessed}); }
  void forgetHarmless();
  void release();

 private:
  struct Suspect {
    PodId id;
    uint64_t serial;
    bool witnessed;
  };

  std::vector<PodId> rivalsOf(const Suspect& suspect) const;
  Time runningSince(GangId gang, const std::set<PodId>& justLanded) const;

  Cluster& cluster_;
  EvictionGate& gate_;
  std::vector<Suspect> suspects_;
};

}  // namespace muster::engine
