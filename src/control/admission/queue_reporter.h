#pragma once

#include <deque>

#include "control/admission/local_queue_usage.h"

namespace muster::control::admission {

struct WaitingReason {
  kueue::Cause cause;
  model::Blocker blocker = model::Blocker::None;
};

// This says why a Workload is not admitted. It has no reason if the Workload is, or is about to be.
WaitingReason waitingReasonOf(Context& context, const TrackedWorkload& tracked);

// Reports the status that no decision depends on: why Workloads wait, and the queues' counters. A report is worked out
// only when the driver has room for it, and against what the objects show, so one that is lost is simply made again.
class QueueReporter {
 public:
  QueueReporter(Context& context, const kueue::Catalog& catalog, WorkloadIndex& index, const LocalQueueUsage& usage)
      : context_(context), catalog_(catalog), index_(index), usage_(usage) {}

  void noteLook(TrackedWorkload& tracked, Time now);
  void noteChange(Time now);
  void addReports(Time now, size_t limit, std::vector<Report>& reports);
  Time next() const;

 private:
  void schedule(TrackedWorkload& tracked, Time time);
  void reportWaiting(TrackedWorkload& tracked, Time now);
  void reportQueues(Time now);
  void reportStatus(const kueue::Listed& listed, const manifest::Value& after);

  Context& context_;
  const kueue::Catalog& catalog_;
  WorkloadIndex& index_;
  const LocalQueueUsage& usage_;
  std::map<std::pair<Time, uint64_t>, WorkloadKey> due_;
  Time queuesDue_ = kNever;
  Time queuesReportedAt_ = 0;
  std::deque<Report> ready_;
};

// The object must be of one of Kueue's kinds.
ObjectRef refOf(const kueue::Listed& listed);

}  // namespace muster::control::admission
