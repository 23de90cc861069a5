#pragma once

#include <set>

#include "control/outbox.h"
#include "control/records.h"
#include "control/topologies.h"

// What the volumes' and the devices' parts have in common.
namespace muster::control::attachments {

// A namespace and a name.
using Key = std::pair<Symbol, Symbol>;
// The pods that name a claim and have not ended, in order of arrival.
using Users = std::map<uint64_t, TrackedPod*>;

// What a pod that has gone leaves behind counts as free for this long, while Kubernetes cleans up.
inline constexpr Duration kCleanUpTime = 2 * kMinute;

inline bool isSeated(const TrackedPod& record) { return !record.pod.node.empty(); }

// How far a claim is from being ready for a pod that has been given a node.
struct Progress {
  bool ready = false;
  // Not empty if it will not get there.
  std::string failure;
};

// The writes that prepare one claim, one at a time.
struct Errand {
  bool inFlight = false;
  int conflicts = 0;
  std::string refusal;

  void settle(WriteOutcome outcome, std::string_view detail) {
    constexpr int kMostConflicts = 8;
    inFlight = false;
    conflicts = outcome == WriteOutcome::Obsolete ? conflicts + 1 : 0;
    if (outcome == WriteOutcome::Refused) refusal = "could not be written: " + std::string(detail);
    if (conflicts >= kMostConflicts) refusal = "keeps changing";
  }
};

// Keys that fall due at a time.
template <typename Item>
class Deadlines {
 public:
  void add(Time time, const Item& item) { due_.emplace(time, item); }
  void cancel(Time time, const Item& item) { due_.erase({time, item}); }
  Time next() const { return due_.empty() ? kNever : due_.begin()->first; }
  void moveDue(Time now, std::set<Item>& into) {
    while (next() <= now) into.insert(due_.extract(due_.begin()).value().second);
  }

 private:
  std::set<std::pair<Time, Item>> due_;
};

struct Host {
  TimedEngine& engine;
  Outbox& outbox;
  const Topologies& topologies;
  // Has the pod looked at again.
  std::function<void(TrackedPod&)> wake;
  Time now = 0;

  void wakeAll(const Users& users) const {
    for (const auto& [serial, record] : users) wake(*record);
  }
  void wakeWaiting(const Users& users) const {
    for (const auto& [serial, record] : users) {
      if (!isSeated(*record)) wake(*record);
    }
  }
};

}  // namespace muster::control::attachments
