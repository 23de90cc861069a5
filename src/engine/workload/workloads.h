#pragma once

#include "engine/templates/stand_ins.h"
#include "engine/workload/candidate.h"
#include "engine/workload/layout.h"

namespace muster::engine {

// Keeps each workload's gang and its usage in step with its grant. It decides nothing.
class Workloads {
 public:
  Workloads(Cluster& cluster, StandIns& standIns) : cluster_(cluster), standIns_(standIns), flavors_(cluster.nodes) {}

  // These are as in Engine.
  void setFlavors(std::vector<model::Flavor> flavors);
  GangId add(model::Workload spec);
  void update(GangId id, model::Workload spec);
  void remove(GangId id);
  int leafOf(GangId id, const Symbol& podSet, int job, int index) const;
  std::vector<GangId> takeReshaped() { return std::exchange(reshaped_, {}); }

  // Call this after the queues were replaced.
  void reshapeAll();
  // Seats the pods that workloads have grown by where room was held for them. Call this before anyone is served.
  void handOverRoom();
  // Holds each workload that has no room yet to the domains where its kin run.
  void keepKinTogether();
  // Removes the gangs of removed workloads once their pods have left.
  void sweep();
  // Holds a member to its workload's grant: a pending one to the flavor's nodes, and a bound one to its end.
  void adapt(model::Pod& pod) const;

  // The candidate has a gang only if its pods must fit before it is admitted. `grant` may leave pod sets out.
  std::shared_ptr<const Candidate> candidate(GangId id, const Assignment& assignment, const model::Grant& grant);
  // Says whether the workload's pods must fit before it is admitted, whichever flavors it gets.
  bool alwaysNeedsRoom(GangId id);
  // Grants the quota, and seats the workload's members at the spots, if there are any.
  void admit(GangId id, model::Grant grant, std::span<const StandIns::Spot> spots);
  // Takes back an admission of the current batch.
  void recall(GangId id);
  // The evicted members must be terminating already. The workload keeps its quota until the grant is taken away.
  void stop(GangId id, std::span<const PodId> evicted);
  // Takes back a stop of the current batch.
  void resume(GangId id);

  // The workload goes on without these pods, which are terminating. A sign of -1 takes that back.
  void shed(GangId id, std::span<const PodId> pods, int sign);
  // Charges the workload's queue this much beyond its grant.
  void setSpareUsage(GangId id, const Usage& usage);
  // These two are for an admitted workload. The first says whether it has a flavor with a topology.
  bool isOnTopology(GangId id) const;
  // Records the domains where its members now are. The result is absent without a topology, or if some have no seat.
  std::optional<model::Grant> grantAsSeated(GangId id);
  // These lost their grant a while ago, and still have pods that nobody is deleting.
  std::vector<GangId> takeOverdueStops();
  // Says when that will be, if the workload has such pods.
  std::optional<Time> stopDueAt(GangId id) const;
  Time nextOverdueStop() const;

  Flavors& flavors() { return flavors_; }
  // No workload is admitted until the pods of this one are ready. It is kNone if there is no such workload.
  GangId blocker() const { return blockers_.empty() ? kNone : *blockers_.begin(); }
  // These are the workloads whose GangRecord::key() that is.
  std::span<const GangId> withKey(std::string_view key) const;

 private:
  // The room that was found for a workload's growth, which has now become a part of it. Each leaf is a pod set's index.
  struct Handover {
    std::string key;
    std::string uid;
    std::vector<StandIns::Spot> spots;
  };

  void noteHandover(GangId growth);
  // Says where further pods of that pod set of an admitted workload belong, by where its members are.
  model::Neighbourhood neighbourhoodOf(GangId id, size_t podSet) const;
  void replace(GangId id, model::Workload spec);
  void dropKey(GangId id);
  void refresh(GangId id);
  void reshape(GangId id);
  void adaptMembers(GangId id);
  bool isProvisioned(GangId id, const model::Grant& grant) const;
  bool needsRoom(GangId id, const model::Grant& grant);
  void recordDomains(WorkloadRecord& record, std::span<const StandIns::Spot> spots) const;

  Cluster& cluster_;
  StandIns& standIns_;
  Flavors flavors_;
  TextMap<std::vector<GangId>> byKey_;
  std::vector<Handover> handovers_;
  // These stay with their kin, and have a topology.
  std::set<GangId> tiedToKin_;
  bool kinMayHaveMoved_ = true;
  std::set<GangId> blockers_;
  std::vector<GangId> reshaped_;
  std::vector<GangId> orphans_;
  std::map<GangId, Time> stopsDueAt_;
};

}  // namespace muster::engine
