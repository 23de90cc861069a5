#pragma once

#include <deque>

#include "control/admission/past_use.h"

namespace muster::control::admission {

struct WaitingReason {
  kueue::Cause cause;
  model::Blocker blocker = model::Blocker::None;
};

// Why it is not admitted. Without a reason if it is, or is about to be.
WaitingReason waitingReasonOf(Desk& desk, const Entry& entry);

// The status that no decision depends on: why Workloads wait, and the queues' counters. It is worked out only when
// the driver has room for it, and against what the objects show, so a lost report is simply made again.
class Bulletin {
 public:
  Bulletin(Desk& desk, const PastUse& pastUse) : desk_(desk), pastUse_(pastUse) {}

  void noteTurn(Entry& entry, Time now);
  void noteChange(Time now);
  void addReports(Time now, size_t limit, std::vector<Report>& reports);
  Time next() const;

 private:
  struct Tally;

  void schedule(Entry& entry, Time time);
  void reportWaiting(Entry& entry, Time now);
  void reportQueues(Time now);
  void reportClusterQueue(const ListedQueue& queue, const Tally& tally, Time now);
  void reportLocalQueue(const ListedLocalQueue& local, const Tally& tally, Time now);
  void reportStatus(const Listed& listed, const manifest::Value& after);
  void keepFinalizers(const std::set<std::string>& queuesInUse);
  void keepFinalizer(const Listed& listed, bool inUse, bool add);

  Desk& desk_;
  const PastUse& pastUse_;
  std::map<std::pair<Time, uint64_t>, Entries::Key> due_;
  Time queuesDue_ = kNever;
  Time queuesReportedAt_ = 0;
  std::deque<Report> ready_;
};

}  // namespace muster::control::admission
