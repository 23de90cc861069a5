#pragma once

#include "engine/preempt/gate.h"

namespace muster::engine {

// Follows the nodes that open or close at a time, and requeues the gangs on those that are drained.
class Drains {
 public:
  Drains(Cluster& cluster, EvictionGate& gate) : cluster_(cluster), gate_(gate) {}

  // Every node reaches the cluster through here. Null removes it.
  void setNode(const Symbol& name, const model::Node* spec);
  // Call this before the scheduler decides.
  void decide();
  Time nextDecision() const;

 private:
  void describe(model::Node node);
  std::map<GangId, std::vector<PodId>> podsToMove() const;
  bool staysWholeWithout(const GangRecord& gang, std::span<const PodId> pods);
  void requeue(GangId id, const std::vector<PodId>& stranded);

  Cluster& cluster_;
  EvictionGate& gate_;
  // These are the nodes as they were given, for as long as a time in them is yet to come.
  std::map<Symbol, model::Node> timed_;
  Time nextChange_ = kNever;
  // Each drained node has the time of its drain.
  std::map<Symbol, Time> drained_;
  uint64_t searchedAtVersion_ = 0;
  Time searchAgainAt_ = 0;
};

}  // namespace muster::engine
