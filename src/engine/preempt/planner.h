#pragma once

#include "engine/place/gang_search.h"
#include "engine/preempt/departures.h"
#include "engine/preempt/evictor.h"

namespace muster::engine {

// What one gang would lose.
struct Victim {
  GangId gang = kNone;
  std::vector<PodId> pods;
  model::EvictionCause cause{};
  // The gang is a workload's, which loses only these pods.
  bool shrinks = false;
};

// Where a gang will run, and what must be gone first.
struct Plan {
  GangId gang = kNone;
  std::shared_ptr<const Candidate> candidate;
  // This is absent where the gang can start at once.
  std::optional<Grounds> grounds;
  std::vector<Placement> placements;
  std::vector<Victim> victims;
  // The gang also waits for the end of these pods.
  std::vector<PodId> awaited;
  // A reservation's quota should be free by then.
  Time quotaFreeAt = 0;
  // The placements cost a queue that shares fairly this much.
  Charge charge;
  bool insideGuarantee = false;
  int borrowLevel = 0;
  // The plan may use the room of these gangs' reservations: for good, or only until they need it.
  std::vector<GangId> passed;
  std::vector<GangId> backfilled;
};

// The one search for victims. It changes nothing.
class Planner {
 public:
  Planner(Cluster& cluster, Picker& picker, GangSearch& search, EvictionGate& gate)
      : cluster_(cluster), picker_(picker), search_(search), gate_(gate), evictor_(cluster) {}

  // Goes through the passes until one has a plan that passes the test, if there is one. The plan has no victims if
  // those that are leaving make enough room.
  std::optional<Plan> planEvictions(const Proposal& proposal, VictimRules& rules,
                                    const std::function<bool(const Plan&)>& test = {});
  // The grounds are Terminating or Wait.
  std::optional<Plan> planWaiting(const Proposal& proposal, Grounds grounds);

 private:
  std::optional<Plan> plan(const Proposal& proposal, Grounds grounds, VictimRules* rules);
  bool findRoom(Victims& victims, bool anyLifted);
  bool seat(RoomMaker* maker);
  bool withinQuota() { return rules_ == nullptr || rules_->withinQuota(placements_); }
  bool takeUntil(Victims& victims, const std::function<bool()>& enough);
  void adopt(const std::vector<Placement>& placements);
  bool owedWithoutLatestStarts();
  void listAwaited(Plan& plan, size_t start, size_t mark) const;
  std::vector<Victim> victimsSince(size_t mark) const;
  void spareVictims(size_t mark);
  void sparePartOf(const Victim& victim);
  bool spare(const Victim& victim);
  bool leavesNoWay(PodId victim);
  bool shiftAround(const Victim& victim);
  void restore(const Victim& victim);
  bool planHolds();
  bool victimsFitElsewhere(std::span<const Victim> victims);

  Cluster& cluster_;
  Picker& picker_;
  GangSearch& search_;
  EvictionGate& gate_;
  Evictor evictor_;
  Departures departures_{cluster_};

  const Proposal* proposal_ = nullptr;
  VictimRules* rules_ = nullptr;
  std::vector<Placement> placements_;
  std::vector<Victim> found_;
  HashMap<PodId, size_t> placementOf_;
  // Says whether each victim is worth a whole new search.
  bool thorough_ = false;
};

}  // namespace muster::engine
