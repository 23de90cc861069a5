#pragma once

#include <set>

#include "base/deadlines.h"
#include "control/outbox.h"
#include "control/records.h"
#include "control/topologies.h"
#include "dialect/core/stock.h"

// The parts for volumes and for devices have these in common.
namespace muster::control::attachments {

using dialect::Stock;

// This is a namespace and a name.
using QualifiedName = std::pair<Symbol, Symbol>;
// A claim's users are the pods that name it and have not ended, in order of arrival.
using Users = std::map<uint64_t, TrackedPod*>;

// What a pod that has gone leaves behind counts as free for this long, while Kubernetes cleans up.
inline constexpr Duration kCleanUpTime = 2 * kMinute;

inline bool isSeated(const TrackedPod& record) { return !record.pod.node.empty(); }

// This says how far a claim is from being ready for a pod that has been given a node.
struct Progress {
  bool ready = false;
  // This is empty unless the claim will never be ready.
  std::string failure;
  // It waits for another controller, which may take minutes.
  bool slow = false;
};

// The writes that prepare a claim go one at a time.
struct ClaimWrites {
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

struct Host {
  TimedEngine& engine;
  Outbox& outbox;
  const Topologies& topologies;
  // Has the pod looked at again.
  std::function<void(TrackedPod&)> wake;
  Time now = 0;

  Stock::Listener deviceListener() const {
    return [&timed = engine](model::DeviceId id, const model::Device* device) { timed->setDevice(id, device); };
  }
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
