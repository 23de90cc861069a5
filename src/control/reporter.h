#pragma once

#include <deque>

#include "control/pods.h"

namespace muster::control {

// This tells users why pods wait, and keeps the status of PodGroups and Queues. It works only when asked for reports.
class Reporter {
 public:
  // This is Growth::requestOf().
  using RequestCheck = std::function<NodeRequest(const TrackedPod& record, Time now)>;

  Reporter(TimedEngine& engine, Outbox& outbox, QueueIndex& queues, Groups& groups, Pods& pods, RequestCheck requestOf)
      : engine_(engine),
        outbox_(outbox),
        queues_(queues),
        groups_(groups),
        pods_(pods),
        requestOf_(std::move(requestOf)) {}

  // Something changed somewhere, so any explanation may have.
  void noteChange(Time now);
  void noteGroup(Group& group, Time now);

  std::vector<Report> take(Time now, size_t limit);
  Time next() const;
  void retry(const Report& report);

 private:
  void schedule(Group& group, Time time);
  void reportGroup(Group& group);
  void reportPod(TrackedPod& record, const model::Explanation& ofGroup);
  // This returns whether the group's queue has yet to admit it.
  bool reportStatus(Group& group, const model::Explanation& explanation);
  void reportQueues();
  void sendStatus(StatusHolder& object, manifest::Value status);

  TimedEngine& engine_;
  Outbox& outbox_;
  QueueIndex& queues_;
  Groups& groups_;
  Pods& pods_;
  RequestCheck requestOf_;
  // The groups are in order of time and serial.
  std::map<std::pair<Time, uint64_t>, std::weak_ptr<Group>> due_;
  std::deque<Report> ready_;
  Time queuesDue_ = kNever;
  uint64_t epoch_ = 1;
  Time now_ = 0;
};

}  // namespace muster::control
