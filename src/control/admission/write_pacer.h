#pragma once

#include "control/admission/workload_index.h"

namespace muster::control::admission {

// Sends the writes of one look at a Workload together, and paces those that fail or can wait.
class WritePacer {
 public:
  WritePacer(Context& context, WorkloadIndex& index) : context_(context), index_(index) {}

  // If the answer is no, the Workload is touched when that changes.
  bool mayWrite(TrackedWorkload& tracked, Time now);
  void send(TrackedWorkload& tracked, const LifecycleInput& input, WorkloadMoves& moves);
  // Lets the first of the Workloads that wait to be created go ahead.
  void releaseCreates();
  bool mayReleaseCreates() const;
  const std::map<std::string, int64_t>& evictions() const { return evictions_; }

 private:
  struct PacedWrite {
    std::variant<Create, Patch, Delete> action;
    // Once the write is done, these are told and counted.
    std::vector<Event> events;
    std::string eviction;
  };

  static std::vector<PacedWrite> writesOf(const TrackedWorkload& tracked, const LifecycleInput& input,
                                          WorkloadMoves& moves);
  bool postpone(TrackedWorkload& tracked);
  void backOff(TrackedWorkload& tracked) const;
  void transmit(TrackedWorkload& tracked, PacedWrite write);

  Context& context_;
  WorkloadIndex& index_;
  Time now_ = 0;
  size_t underWay_ = 0;
  size_t creating_ = 0;
  // These are in order of falling priority, age and serial.
  std::map<std::tuple<int64_t, Time, uint64_t>, WorkloadKey> uncreated_;
  std::set<uint64_t> released_;
  std::map<std::string, int64_t> evictions_;
};

}  // namespace muster::control::admission
