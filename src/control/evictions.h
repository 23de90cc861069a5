#pragma once

#include <list>

#include "control/pods.h"

namespace muster::control {

// Carries out the engine's evictions, and resumes the workloads that it suspended for them.
class Evictions {
 public:
  Evictions(Agenda& agenda, Outbox& outbox, Owners& owners, Pods& pods, Brakes& brakes)
      : agenda_(agenda), outbox_(outbox), owners_(owners), pods_(pods), brakes_(brakes) {}

  void start(const std::vector<model::Eviction>& evictions);
  // After any change to a workload. This is also how suspensions are found again after a restart.
  void observe(OwnerEntry& workload);
  // Call it each step, before start().
  void advance(Time now);
  Time nextTimer() const;

 private:
  // One write's worth of victims: a pod, or all the running pods of a workload.
  struct Removal {
    std::vector<PodHandle> victims;
    std::shared_ptr<OwnerEntry> workload;
    bool guarded = false;
  };
  struct GangLoss {
    model::Eviction eviction;
    // The first is under a disruption budget, if any is.
    std::vector<Removal> removals;
  };
  // The gangs that make way for one claimant, those under a disruption budget first.
  using Plan = std::list<std::shared_ptr<const GangLoss>>;
  struct Suspension {
    std::shared_ptr<OwnerEntry> workload;
    Symbol uid;
    // Null for one found after a restart.
    std::shared_ptr<const GangLoss> loss;
    std::vector<PodHandle> victims;
    // kNever until the first step after it took effect.
    Time since = kNever;
    // When to look again; kNever while only a change can help.
    Time wakeAt = 0;
    Time resumeAgainAt = 0;
    bool seen = false;
    bool resuming = false;
    bool over = false;
  };
  using OnRefusal = std::function<void(bool refused)>;

  GangLoss planLoss(const model::Eviction& eviction);
  OwnerEntry* suspendable(const TrackedPod& victim);
  void carryOut(Plan plan);
  void remove(const std::shared_ptr<const GangLoss>& loss, const Removal& removal, bool force, const OnRefusal& then);
  void evict(const std::shared_ptr<const GangLoss>& loss, const PodHandle& victim, bool force, const OnRefusal& then);
  void announce(const GangLoss& loss, const TrackedPod& victim);
  void spare(TrackedPod& victim, bool refused);
  void advance(const std::shared_ptr<Suspension>& suspension);
  void finish(Suspension& suspension);

  Agenda& agenda_;
  Outbox& outbox_;
  Owners& owners_;
  Pods& pods_;
  Brakes& brakes_;
  std::vector<std::shared_ptr<Suspension>> suspensions_;
  Time now_ = 0;
};

}  // namespace muster::control
