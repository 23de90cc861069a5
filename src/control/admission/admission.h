#pragma once

#include "control/reconciler.h"

namespace muster::dialect::kueue {
class Catalog;
}

namespace muster::control {

struct TrackedPod;

// Kueue's objects, and the life of each queued job. This also observes pods as objects, since it must patch those that
// wait in a queue.
class QueuedJobs : public Reconciler {
 public:
  // This says why a pending pod that is in no Workload's gang may not be bound, and is empty if it may. A pod needs a
  // queue if --require-queue applies to it and no other dialect has given it one.
  virtual std::string obstacleTo(const TrackedPod& pod, bool needsQueue) = 0;

  // Controller passes these questions on. The first adds reports until there are about `limit`.
  virtual void addReports(Time now, size_t limit, std::vector<Report>& reports) = 0;
  virtual Time nextReport() const = 0;
  virtual std::optional<Queueing> queueing(const ObjectRef& object, bool withAdvice) = 0;
  virtual std::map<std::string, int64_t> evictions() const = 0;

  virtual const dialect::kueue::Catalog& catalog() const = 0;
  // These are the Workloads that the engine knows.
  virtual std::vector<model::GangId> workloadIds() = 0;
};

std::unique_ptr<QueuedJobs> makeQueuedJobs(Context& context);

}  // namespace muster::control
