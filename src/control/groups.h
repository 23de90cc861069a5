#pragma once

#include <functional>
#include <set>

#include "control/brakes.h"
#include "control/gang_timers.h"
#include "control/queue_index.h"
#include "control/topologies.h"

namespace muster::control {

class Attachments;
class PodForecasts;

// This keeps PodGroups, automatic groups and Workloads' groups, their members, and the gang that each is in the engine.
class Groups {
 public:
  // This is QueuedJobs::obstacleTo().
  using QuotaCheck = std::function<std::string(const TrackedPod& pod, bool needsQueue)>;

  Groups(const Options& options, TimedEngine& engine, Agenda& agenda, Outbox& outbox, const Brakes& brakes,
         const dialect::Directories& directories, Attachments& attachments, PodForecasts& forecasts,
         QuotaCheck quotaCheck);

  // Without a spec the PodGroup is malformed, and `problem` says how.
  Group& define(ObjectRef ref, std::optional<dialect::GroupSpec> spec, std::string_view problem);
  void undefine(const GroupKey& key);
  // From now on, the pods annotated with this Workload's name join its gang. Link only one that is `placed`, and unlink
  // it before it leaves the engine. The pods beneath `job`, which may be null, join it too if they name their role.
  void linkWorkload(const Symbol& namespaceName, const Symbol& name, model::GangId id, const OwnerEntry* job);
  void unlinkWorkload(const Symbol& namespaceName, const Symbol& name);
  // The result is null if the pod names no Workload that is linked.
  const Group* workloadGroupOf(TrackedPod& record, dialect::OwnerChain owners);
  void forgetWorkloadOf(TrackedPod& record);
  // These are in no order.
  const std::set<TrackedPod*>& podsNaming(const Symbol& namespaceName, const Symbol& workload) const;
  // This says which quota a pending pod with these needs must have and lacks, or is empty.
  std::string missingQuota(const TrackedPod& record, const model::Needs& needs) const;
  Group* find(const GroupKey& key) const;
  // The groups come in no order.
  void forEach(const std::function<void(const Group&)>& visit) const {
    for (const auto& [key, group] : groups_) visit(*group);
  }
  // The result is null for a gang without a group.
  Group* ofGang(model::GangId id) const { return id < std::ssize(byGang_) ? byGang_[id] : nullptr; }
  // Call this after a change to the queues, topologies or priority classes that specs name.
  void lookUpAllAgain();
  // Call this after a change to the volumes, devices or admission rules that bear on pod templates.
  void lookUpTemplatesAgain();
  void forgetPodPriorities();

  Group& join(TrackedPod& record, const GroupKey& key);
  void leave(TrackedPod& record);
  void setSpec(Group& group, dialect::GroupSpec spec);
  // Call the first for a pod that has joined its group or changed, and the second for a PodGroup that has.
  void noteAnnotations(const TrackedPod& record);
  void setAnnotations(Group& group, model::Labels annotations);
  // Unless it names a topology, the gang then keeps to one NVLink clique where it can.
  void preferClique(Group& group);
  // This brings the group's counts up to date with the pod.
  void count(TrackedPod& record);

  // This tells the engine of changed gangs, and touches the members that this affects.
  void commit();
  dialect::LeafOrName leafOf(const TrackedPod& record);
  // These are the groups that were touched since the last call.
  std::vector<GroupHandle> takeTouched();
  void eraseIfUnused(Group& group);
  bool changed() const { return !touched_.empty(); }

  // This says why the group's gang waits: for an obstacle of its own, for the brakes, or as the engine has it.
  model::Explanation explain(const Group& group);
  void beforeDecision();
  void afterDecision(const model::Decisions& decisions, Time now);
  GangTimers& timers() { return timers_; }

 private:
  struct TemplateWatch {
    GroupKey key;
    // This is a PodForecasts::Watcher.
    std::shared_ptr<std::function<void()>> watcher;
  };

  Group& groupFor(const GroupKey& key);
  void setGang(Group& group, model::GangId id);
  void touch(Group& group);
  void markStale(Group& group);
  void rebuild(Group& group);
  void readRecovery(Group& group);
  model::Gang gangOf(Group& group);
  void foreseeTemplates(Group& group, model::Gang& gang);
  void setObstacle(Group& group, const std::string& fault, model::Gang& gang);
  void setRestriction(Group& group, dialect::NodeRestriction nodes);
  void adoptWorkload(Group& group);
  dialect::LeafOrName leafInWorkload(const TrackedPod& record);

  bool requireQueue_;
  TimedEngine& engine_;
  Agenda& agenda_;
  Outbox& outbox_;
  const Brakes& brakes_;
  dialect::Directories directories_;
  Attachments& attachments_;
  PodForecasts& forecasts_;
  QuotaCheck quotaCheck_;
  GangTimers timers_{engine_};
  HashMap<GroupKey, GroupHandle> groups_;
  std::vector<Group*> byGang_;
  // These groups have templates. They are by serial.
  std::map<uint64_t, TemplateWatch> withTemplates_;
  // These are the linked Workloads, by the uids of their jobs.
  HashMap<Symbol, Symbol> workloadOfJob_;
  std::vector<GroupHandle> touched_;
  // These pods name each Workload, whether or not it is linked.
  HashMap<GroupKey, std::set<TrackedPod*>> naming_;
  uint64_t lastSerial_ = 0;
  std::shared_ptr<const dialect::GroupSpec> undefinedSpec_ = std::make_shared<dialect::GroupSpec>();
  // Most groups are like the one before, and can share these.
  std::shared_ptr<const dialect::GroupSpec> lastSpec_ = undefinedSpec_;
  std::shared_ptr<const dialect::NodeRestriction> lastRestriction_;
};

}  // namespace muster::control
