#pragma once

#include "engine/preempt/planner.h"
#include "engine/schedule/footprint.h"

namespace muster::engine {

// Where room keeps coming free by itself, most claimants start without a victim if they wait a little. This says how
// long each waits before it evicts, and how often it searches for victims meanwhile. Elsewhere it holds nobody back.
class Patience {
 public:
  explicit Patience(Cluster& cluster) : cluster_(cluster) {}

  struct Claimant {
    GangId gang = kNone;
    Time waitingSince = 0;
    bool mayBeInsideGuarantee = false;
    bool firstInQueue = false;
  };

  // The rest applies from here to endTurn(), so a question about what a gang could evict is never held back.
  void beginTurn(const Claimant& claimant, const Footprint& footprint);
  // Returns when a gang that found no room is to search next. That is nothing if its nodes have no turnover.
  std::optional<Time> endTurn(bool foundNoRoom);

  // Says whether the gang is about to evict, and so must be tried again before other work starts.
  bool watchesStarts(GangId id, bool mayBeInsideGuarantee) const {
    return mayBeInsideGuarantee && cluster_.gangs[id].deferral.sparesStartsAfter != kNever;
  }

  bool applies() const { return turn_.has_value(); }
  // This is the size of the gang whose turn it is, if that needs rare room, and otherwise 0.
  double rareSize() const { return turn_ ? turn_->rareSize : 0; }
  // Says whether it is too soon for a search for victims.
  bool holdsBack() const { return turn_ && cluster_.now < turn_->searchesFrom; }
  // Says whether the search is to look at what other queues have borrowed.
  bool mayReclaim() const { return !turn_ || turn_->mayReclaim; }
  // Says whether the plan's gain outweighs its loss by now. If not, the gang searches again once it might.
  bool isDue(const Proposal& proposal, const Plan& plan);
  void searchAgainAt(Time time);
  // A victim that the gang passed over may be taken from then on.
  void noteShieldedUntil(GangId id, Time time) { cluster_.gangs[id].deferral.putOffUntil = time; }
  // Returns when a gang that has no turn may carry the plan out.
  Time earliestWithoutTurn(const Plan& plan) const;

 private:
  struct Turn {
    GangId gang = kNone;
    Time since = 0;
    // The nodes free as much room as the gang needs in this time.
    Duration expected = 0;
    bool mayBeInsideGuarantee = false;
    double rareSize = 0;
    bool mayReclaim = false;
    Time searchesFrom = 0;
    Deferral next;
  };

  Time nextSearch(const Deferral& last) const;
  Time whenWorthIt(const Plan& plan);

  Cluster& cluster_;
  std::optional<Turn> turn_;
};

}  // namespace muster::engine
