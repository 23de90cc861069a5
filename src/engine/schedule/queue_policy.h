#pragma once

#include "engine/schedule/starter.h"

namespace muster::engine {

// The parts that all policies share.
struct Mechanism {
  Cluster& cluster;
  GangSearch& search;
  Planner& planner;
  Workloads& workloads;
  WaitList& waitList;
  Holds& holds;
  Starter& starter;
  Patience& patience;
};

// The line whose turn it is under one policy.
struct NextLine {
  // Between policies the smaller goes first, and then the gang that has waited longer.
  enum class Footing { Admitted, InsideGuarantee, Borrowing };

  Line* line = nullptr;
  Footing footing = Footing::Borrowing;
};

// A policy says, for its queues, who is next, what fits and who may be a victim. The mechanism does the rest.
class QueuePolicy {
 public:
  explicit QueuePolicy(const Mechanism& mechanism) : parts_(mechanism), cluster_(mechanism.cluster) {}
  QueuePolicy(const QueuePolicy&) = delete;
  QueuePolicy& operator=(const QueuePolicy&) = delete;
  virtual ~QueuePolicy() = default;

  // The policy is shown each set of changes before it is cleared, and each of its leaves whose lines or use changed.
  virtual void note(const Changes& changes) = 0;
  virtual void refresh(QueueId leaf) = 0;
  // This comes once the changes from outside are in.
  virtual void beginBatch() = 0;
  // The line is null when none is to be served.
  virtual NextLine next() = 0;

  // Tries each way in which the line's first gang could start. Where none does, the line watches what might help. As
  // they stand, this and planReservation() go through the goals of a gang that has its pods.
  virtual Served serve(Line& line);
  virtual std::optional<Plan> planReservation(GangId id);
  // The proposal must outlive the rules.
  virtual std::unique_ptr<VictimRules> victimRules(const Proposal& proposal) = 0;

  // These are quick, and for the line's first gang. The second may say yes wrongly, but never no.
  virtual const std::optional<Footprint>& leastRoomOf(Line& line);
  virtual bool mayBeInsideGuarantee(Line& line);
  virtual bool mayGoOutOfTurn(const Line& /*line*/) const { return true; }

  Served evictFor(const Proposal& proposal);
  // Calls `serve` for as long as it takes decisions back.
  Served serveUntilSettled(GangId id, const std::function<Served()>& serve);
  // This is a quick test, which spares a look at the nodes.
  bool mightEvict(Line& line);

 protected:
  const Charge& chargeOf(Line& line);
  void watchReservations(Line& line, const Proposal& proposal);

  Mechanism parts_;
  Cluster& cluster_;
};

}  // namespace muster::engine
