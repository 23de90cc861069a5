#pragma once

#include <list>

#include "control/pods.h"

namespace muster::control {

// Carries out the engine's evictions, and resumes the jobs that it suspended for them.
class Evictions {
 public:
  Evictions(TimedEngine& engine, Agenda& agenda, Outbox& outbox, Owners& owners, Pods& pods, Brakes& brakes)
      : engine_(engine), agenda_(agenda), outbox_(outbox), owners_(owners), pods_(pods), brakes_(brakes) {}

  void start(const std::vector<model::Eviction>& evictions);
  // Ends a pod on a silent node, whose kubelet will not.
  void abandon(TrackedPod& record, const std::string& why);
  // Call this after any change to a job. This is also how suspensions are found again after a restart.
  void observe(OwnerEntry& job);
  // Call it each step, before start().
  void advance(Time now);
  Time nextTimer() const;

 private:
  // One write removes these victims: a pod, or all the running pods of a job.
  struct Removal {
    std::vector<PodHandle> victims;
    std::shared_ptr<OwnerEntry> job;
    bool guarded = false;
  };
  struct GangLoss {
    model::Eviction eviction;
    // The first is under a disruption budget, if any is.
    std::vector<Removal> removals;
  };
  // These gangs make way for one claimant. Any under a disruption budget come first.
  using LossList = std::list<std::shared_ptr<const GangLoss>>;
  struct Suspension {
    std::shared_ptr<OwnerEntry> job;
    Symbol uid;
    // This is null for a suspension found after a restart.
    std::shared_ptr<const GangLoss> loss;
    std::vector<PodHandle> victims;
    // This is kNever until the first step after it took effect.
    Time since = kNever;
    // Look again then. This is kNever while only a change can help.
    Time wakeAt = 0;
    Time resumeAgainAt = 0;
    bool seen = false;
    bool resuming = false;
    bool over = false;
  };
  // Once part of a gang is gone, no disruption budget may save the rest.
  enum class Budgeting { Ask, Override };
  using OnRefusal = std::function<void(bool refused)>;

  GangLoss planLoss(const model::Eviction& eviction);
  OwnerEntry* suspendable(const TrackedPod& victim, model::EvictionCause cause);
  void carryOut(LossList losses);
  void remove(const std::shared_ptr<const GangLoss>& loss, const Removal& removal, Budgeting budgeting,
              const OnRefusal& then);
  void evict(const std::shared_ptr<const GangLoss>& loss, const PodHandle& victim, Budgeting budgeting,
             const OnRefusal& then);
  void warn(const ObjectRef& object, std::string_view reason, std::string_view message);
  void announce(const GangLoss& loss, const TrackedPod& victim);
  // The result is false if the pod was no longer a victim.
  bool spare(TrackedPod& victim);
  void spareForAWhile(TrackedPod& victim);
  void advance(const std::shared_ptr<Suspension>& suspension);
  void finish(Suspension& suspension);

  TimedEngine& engine_;
  Agenda& agenda_;
  Outbox& outbox_;
  Owners& owners_;
  Pods& pods_;
  Brakes& brakes_;
  std::vector<std::shared_ptr<Suspension>> suspensions_;
  Time now_ = 0;
};

}  // namespace muster::control
