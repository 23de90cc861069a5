#pragma once

#include <set>

#include "control/brakes.h"
#include "control/gang_timers.h"
#include "control/priorities.h"
#include "control/queue_index.h"
#include "control/topologies.h"

namespace muster::control {

class Attachments;

// PodGroups and automatic groups, their members, and the gang that each is in the engine.
class Groups {
 public:
  // This is Workloads::obstacleTo().
  using QuotaCheck = std::function<std::string(const TrackedPod& pod, bool needsQueue)>;

  Groups(const Options& options, TimedEngine& engine, Agenda& agenda, Outbox& outbox, const Brakes& brakes,
         const Priorities& priorities, const QueueIndex& queues, const Topologies& topologies, Attachments& attachments,
         QuotaCheck quotaCheck);

  // Without a spec the PodGroup is malformed, and `problem` says how.
  Group& define(const GroupKey& key, ObjectRef ref, std::optional<dialect::GroupSpec> spec, std::string_view problem);
  void undefine(const GroupKey& key);
  // From now on, the pods annotated with this Workload's name join its gang. Link only one that is `placed`, and unlink
  // it before it leaves the engine.
  void linkWorkload(const Symbol& namespaceName, const Symbol& name, model::GangId id);
  void unlinkWorkload(const Symbol& namespaceName, const Symbol& name);
  // The group of the Workload that the pod names; null if it names none that is linked.
  const Group* workloadGroupOf(TrackedPod& record);
  void forgetWorkloadOf(TrackedPod& record);
  // These are in no order.
  const std::set<TrackedPod*>& podsNaming(const Symbol& namespaceName, const Symbol& workload) const;
  Group* find(const GroupKey& key) const;
  // After a change to the queues, topologies or priority classes that their specs name.
  void lookUpAllAgain();
  // After a change to the volumes or devices that their pod templates may use.
  void lookUpTemplatesAgain();
  void forgetPodPriorities();

  Group& join(TrackedPod& record, const GroupKey& key);
  void leave(TrackedPod& record);
  void setSpec(Group& group, dialect::GroupSpec spec);
  // Brings the group's counts up to date with the pod.
  void count(TrackedPod& record);

  // Tells the engine of changed gangs, and touches the members that this affects.
  void commit();
  // The index of the pod's leaf, or the name of the one that is missing.
  std::variant<int, std::string> leafOf(const TrackedPod& record);
  // The groups touched since the last call.
  std::vector<GroupHandle> takeTouched();
  void eraseIfUnused(Group& group);
  bool changed() const { return !touched_.empty(); }

  // Keeps a pending pod that needs quota and has none from the engine, and says why in its record.
  void holdIfUnqueued(TrackedPod& record, model::Pod& pod) const;
  // Why its gang waits: for the brakes, or as the engine has it.
  model::Explanation explain(const Group& group);
  void beforeDecision();
  void afterDecision(const model::Decisions& decisions, Time now);
  GangTimers& timers() { return timers_; }

 private:
  Group& groupFor(const GroupKey& key);
  void touch(Group& group);
  void markStale(Group& group);
  void rebuild(Group& group);
  model::Gang gangOf(Group& group);
  void applyPriority(const Group& group, bool inKaiQueue, model::Gang& gang) const;
  std::string queueObstacle(const Symbol& id) const;
  std::shared_ptr<const dialect::NodeRestriction> restrictionOf(const Group& group, bool inKaiQueue);
  void adoptWorkload(Group& group);
  std::variant<int, std::string> leafInWorkload(const TrackedPod& record);
  std::optional<int> patternLeaf(Group& group, const dialect::Pod& pod);

  bool requireQueue_;
  TimedEngine& engine_;
  Agenda& agenda_;
  Outbox& outbox_;
  const Brakes& brakes_;
  const Priorities& priorities_;
  const QueueIndex& queues_;
  const Topologies& topologies_;
  Attachments& attachments_;
  QuotaCheck quotaCheck_;
  GangTimers timers_{engine_};
  HashMap<GroupKey, GroupHandle> groups_;
  // Null for a Workload's gang.
  std::vector<const Group*> byGang_;
  // The groups whose templates have volumes or claims, by serial.
  std::map<uint64_t, GroupKey> withAttachments_;
  std::vector<GroupHandle> touched_;
  HashMap<model::GangId, Group*> linked_;
  // The pods that name each Workload, linked or not.
  HashMap<GroupKey, std::set<TrackedPod*>> naming_;
  uint64_t lastSerial_ = 0;
  std::shared_ptr<const dialect::GroupSpec> undefinedSpec_;
  // Most groups are like the one before, and can share these.
  std::shared_ptr<const dialect::GroupSpec> lastSpec_;
  std::shared_ptr<const dialect::NodeRestriction> lastRestriction_;
};

}  // namespace muster::control
