#pragma once

#include "control/healing/broken_devices.h"
#include "control/healing/fault_log.h"
#include "control/healing/stuck_gangs.h"

namespace muster::control {

// Gets gangs going again after faults. It hands the news of pods and nodes to its parts, and lets them act in turn.
class Healer final : public Reconciler {
 public:
  Healer(Context& context, Evictions& evictions) : context_(context), rescue_(context, evictions, log_) {}

  void observe(const ObjectRef& ref, const manifest::Value& object, Time arrival) override;
  void forget(const ObjectRef& ref) override { log_.forget(ref); }
  void observePod(const dialect::Pod& pod) override;
  void forgetPod(const Symbol& namespaceName, std::string_view name) override;
  void prepare(Time /*now*/) override {}
  void conclude(const model::Decisions& /*decisions*/, Time now) override { log_.advance(now); }
  Time nextStep() const override;

  // Call this once pods have reached their groups, in a standby too.
  void follow(Time now, bool leading);
  // Call these two in order before the engine decides. If the first returns true, commit the pods in between.
  bool giveUpLostPods(Time now);
  void releaseGangs(Time now);

  void answerEvents(const ObjectRef& pod, std::span<const manifest::Value> events);
  std::optional<Silence> silenceOf(const TrackedPod& record, Time now) const { return silent_.describe(record, now); }

 private:
  struct HealthChange {
    Symbol namespaceName;
    std::string name;
    // One of its containers has just failed.
    bool failed = false;
  };

  bool paused() const { return context_.brakes.pause() != Pause::None; }
  bool watchesAny() const { return stuck_.watchesAny() || devices_.watchesAny(); }
  bool watches(const TrackedPod& record) const { return stuck_.watches(record) || devices_.watches(record); }
  void notePod(TrackedPod& record, Time now);
  void followNodes(Time now, bool leading);

  Context& context_;
  SilentNodes silent_{context_, rescue_};
  FaultLog log_{context_, silent_};
  Rescue rescue_;
  NodeFaults faults_{context_};
  StuckGangs stuck_{context_, rescue_, silent_, faults_};
  BrokenDevices devices_{context_, rescue_, faults_};
  std::vector<HealthChange> changed_;
  std::vector<PodHandle> gone_;
};

}  // namespace muster::control
