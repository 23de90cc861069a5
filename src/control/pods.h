#pragma once

#include <deque>

#include "control/budgets.h"
#include "control/confinement.h"
#include "control/groups.h"
#include "control/owners.h"

namespace muster::control {

class Attachments;
class NativeGroups;
class Setbacks;

// This keeps every pod: which group it is in, what the engine is told of it, and its bind.
class Pods {
 public:
  Pods(const Options& options, const Confinement& confinement, TimedEngine& engine, Agenda& agenda, Outbox& outbox,
       const dialect::Priorities& priorities, Owners& owners, Groups& groups, Budgets& budgets,
       Attachments& attachments, Setbacks& setbacks, NativeGroups& nativeGroups);

  Attachments& attachments() const { return attachments_; }

  void set(dialect::Pod pod);
  void remove(const Symbol& namespaceName, std::string_view name);
  // Call this for a Job that is seen for the first time. The pods that no longer exist count for their gang.
  void expectSuccesses(dialect::SucceededPods pods) { expectedSuccesses_.push_back(std::move(pods)); }
  TrackedPod* find(const Symbol& namespaceName, std::string_view name) const;
  TrackedPod& byId(model::PodId id) const { return *byId_[id]; }
  uint64_t lastSerial() const { return lastSerial_; }
  // The pods come in no order.
  void forEach(const std::function<void(TrackedPod&)>& visit) const;
  void touchNamespaces(const std::vector<Symbol>& namespaces);
  // Call this after a namespace has come into the confinement, or gone out of it.
  void reconsiderOwnership();

  // This brings groups and the engine up to date with the pods on the agenda, and returns the groups that it touched.
  std::vector<GroupHandle> commit(Time now);
  void bind(const model::Binding& binding);
  // These are for a pod whose bind was kept back. There is no reason where the fault was another member's.
  void sendBind(TrackedPod& record, Time now);
  void takeBack(TrackedPod& record, std::string_view reason, Time now);
  void nominate(const model::Nomination& nomination);
  size_t unsentBinds() const { return unsentBinds_.size(); }

  // This says why the pod itself, whatever its gang, is not offered to the engine. It is empty if the pod is.
  static model::Explanation ownObstacle(const TrackedPod& record);
  model::Explanation explainGroup(const Group& group) { return groups_.explain(group); }

 private:
  // The name points into the record.
  using PodName = std::pair<Symbol, std::string_view>;
  struct NameHash {
    size_t operator()(const PodName& key) const {
      return std::hash<std::string_view>{}(key.second) ^ hash_value(key.first);
    }
  };

  bool schedules(const dialect::Pod& pod) const;
  bool isNominatedByAnother(const dialect::Pod& pod) const;
  void shareWithLast(dialect::Pod& pod);
  void update(TrackedPod& record, dialect::Pod pod);
  void regroup(TrackedPod& record);
  void retire(TrackedPod& record);
  void discard(TrackedPod& record);
  PodHandle rememberedPod(dialect::Pod pod);
  void recallFromJobs();
  void recallFromStore();
  void forgetRemembered(Group& group);
  void offer(TrackedPod& record);
  std::string holdOn(TrackedPod& record, int leaf, dialect::OwnerChain owners);
  model::Pod describe(const TrackedPod& record, int leaf, dialect::OwnerChain owners);
  void addAttachments(TrackedPod& record, model::Pod& pod);
  model::SharedNeeds needsOf(const TrackedPod& record);
  void withdraw(TrackedPod& record);
  void noteStops();
  void sendDueBinds();
  bool unassume(TrackedPod& record);
  void settleBind(TrackedPod& record, WriteOutcome outcome, std::string_view detail);

  std::vector<Symbol> schedulerNames_;
  const Confinement& confinement_;
  TimedEngine& engine_;
  Agenda& agenda_;
  Outbox& outbox_;
  const dialect::Priorities& priorities_;
  Owners& owners_;
  Groups& groups_;
  Budgets& budgets_;
  Attachments& attachments_;
  Setbacks& setbacks_;
  NativeGroups& nativeGroups_;
  boost::unordered_flat_map<PodName, PodHandle, NameHash> records_;
  std::vector<TrackedPod*> byId_;
  std::vector<dialect::SucceededPods> expectedSuccesses_;
  std::deque<PodHandle> unsentBinds_;
  // So many more binds may be under way.
  size_t bindsAllowed_;
  uint64_t lastSerial_ = 0;
  Time now_ = 0;

  // Pods of one template tend to arrive together.
  std::shared_ptr<const dialect::PodSpec> lastSpec_;
  std::shared_ptr<const model::Labels> lastLabels_;
  struct {
    model::SharedNeeds needs;
    std::shared_ptr<const dialect::NodeRestriction> nodes;
    model::SharedNeeds result;
  } lastNarrowed_;
};

}  // namespace muster::control
