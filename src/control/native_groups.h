#pragma once

#include <functional>

#include "base/deadlines.h"
#include "control/reconciler.h"
#include "control/records.h"
#include "dialect/native/directory.h"

namespace muster::control {

// This keeps Kubernetes' own PodGroups, knows the pods that name each, and writes their conditions. They name no queue,
// so each becomes the shape of an automatic group.
class NativeGroups final : public Reconciler {
 public:
  // Both are about a pod that the engine knows, or that waits.
  struct Hooks {
    std::function<std::string(const TrackedPod& pod)> whyWaiting;
    std::function<const TrackedPod&(model::PodId id)> podWithId;
  };

  NativeGroups(TimedEngine& engine, Agenda& agenda, Outbox& outbox, const dialect::Priorities& priorities, Hooks hooks)
      : engine_(engine), agenda_(agenda), outbox_(outbox), priorities_(priorities), hooks_(std::move(hooks)) {}

  void observe(const ObjectRef& ref, const manifest::Value& object, Time arrival) override;
  void forget(const ObjectRef& ref) override;
  void prepare(Time now) override { now_ = now; }
  void conclude(const model::Decisions& decisions, Time now) override;
  Time nextStep() const override { return kNever; }

  // These four are for a pod with a schedulingGroup. The first returns null if that asks nothing of a scheduler.
  std::shared_ptr<const dialect::native::GroupTree> enter(TrackedPod& record);
  void leave(TrackedPod& record);
  void noteChange(const TrackedPod& record);
  // This says why the pod must wait, apart from what its gang says, or is empty.
  std::string obstacleTo(const TrackedPod& record);

  // These are in no order.
  std::vector<const TrackedPod*> podsOf(const ObjectRef& group) const;
  void addReports(Time now, size_t limit, std::vector<Report>& reports);
  Time nextReport() const { return due_.next(); }

 private:
  using GroupId = dialect::native::GroupId;
  struct Members {
    // These are by serial.
    std::map<uint64_t, TrackedPod*> pods;
    std::map<Symbol, int> bySchedulerName;
  };
  struct Shown {
    ObjectRef ref;
    std::string apiVersion;
    manifest::Value conditions;
    // It has lost its pods for this reason, and has not started again.
    std::string preemption;
    Time dueAt = kNever;
  };

  static GroupId idOf(const ObjectRef& ref);
  void set(const GroupId& id, std::optional<dialect::native::GroupObject> object);
  void reportAt(const GroupId& id, Time time);
  std::vector<const TrackedPod*> podsBeneath(const GroupId& id) const;
  std::string disagreement(const TrackedPod& record) const;
  bool runs(const GroupId& id) const;
  dialect::native::Standing standingOf(const GroupId& id, const std::vector<const TrackedPod*>& pods);

  TimedEngine& engine_;
  Agenda& agenda_;
  Outbox& outbox_;
  const dialect::Priorities& priorities_;
  Hooks hooks_;
  dialect::native::GroupDirectory directory_;
  std::map<GroupId, Members> members_;
  std::map<GroupId, Shown> shown_;
  Deadlines<GroupId> due_;
  Time now_ = 0;
};

}  // namespace muster::control
