#pragma once

#include "engine/flavor/chooser.h"

namespace muster::engine {

// Quota that a waiting workload is short of, and that those after it must leave alone.
struct KeptQuota {
  GangId gang = kNone;
  Usage usage;
};

// Searches the flavors and sizes of one waiting workload for a plan. It changes nothing.
class AdmissionSearch {
 public:
  // If a line is given, it watches for the room that was lacking.
  AdmissionSearch(const Mechanism& mechanism, GangId id, std::span<const KeptQuota> kept = {}, Line* line = nullptr);

  // The plan starts the workload at once, or evicts for it.
  std::optional<Plan> planAdmission();
  std::optional<Plan> planReservation();

  // A workload in stages is proposed as the stage that needs the most room.
  Proposal proposalFor(const Assignment& assignment);
  bool couldEverFit(const Proposal& proposal);
  // The room is free, or is reserved and open to the workload.
  std::optional<Plan> findRoom(const Proposal& proposal);
  std::optional<Plan> tryToStart(const Assignment& assignment);
  // This returns kNone unless quota that is kept for another workload stands in the plan's way.
  GangId keeperAgainst(const Proposal& proposal, const Plan& plan);
  // Says whether some size of the workload could have its quota if nothing else ran.
  bool isHopeful() const { return hopeful_; }
  bool ranOut() const { return ranOut_; }
  // This is the first workload whose kept quota stood in the way, or kNone.
  GangId keeper() const { return keeper_; }

 private:
  using Way = std::optional<Plan> (AdmissionSearch::*)(const Assignment&);

  std::optional<Plan> planAt(std::vector<int> counts);
  std::optional<Plan> search(FlavorChooser& chooser, QuotaFit least, Way way, const Assignment& tried);
  std::optional<Plan> tryToEvict(const Assignment& assignment);
  std::optional<Plan> tryToReserve(const Assignment& assignment);
  std::vector<model::Grant> stagesOf(const model::Grant& grant) const;
  bool otherStages(const Assignment& assignment, const std::function<bool(const Proposal&)>& fit);
  Usage quotaKeptBy(GangId reserver, const Plan& plan) const;
  bool passesBorrower(GangId reserver) const;
  bool mustDrainFor(const Holds::Hold& hold) const;
  std::optional<Time> whenQuotaIsFree(const Usage& usage);

  Mechanism parts_;
  Cluster& cluster_;
  GangId id_;
  const GangRecord& gang_;
  const model::Workload& workload_;
  std::span<const KeptQuota> kept_;
  Line* line_;
  bool hopeful_ = false;
  bool ranOut_ = false;
  GangId keeper_ = kNone;
};

}  // namespace muster::engine
