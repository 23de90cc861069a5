#pragma once

#include "control/admission/entries.h"

namespace muster::control::admission {

// The writes of one turn, which go together.
struct Batch {
  struct Item {
    std::variant<Create, Patch, Delete> action;
    // Sent once it is done.
    std::vector<Event> events;
    // It evicts the Workload, for this reason.
    std::string eviction;
  };

  std::vector<Item> items;
  // Nothing waits for it, so it gives way to admissions.
  bool chore = false;
  int priority = 0;
};

// Sends an entry's writes, one batch at a time, and paces those that fail or can wait.
class Sender {
 public:
  Sender(Context& context, Entries& entries) : context_(context), entries_(entries) {}

  // If not, it is touched when that changes.
  bool mayWrite(Entry& entry, Time now);
  void send(Entry& entry, Batch batch, Time now);
  // Lets the first of the Workloads that wait to be created go ahead.
  void releaseCreates();
  bool mayReleaseCreates() const;
  const std::map<std::string, int64_t>& evictions() const { return evictions_; }

 private:
  bool postpone(Entry& entry, Time now);
  void backOff(Entry& entry);
  void transmit(Entry& entry, Batch::Item item);

  Context& context_;
  Entries& entries_;
  Time now_ = 0;
  size_t underWay_ = 0;
  size_t creating_ = 0;
  // By falling priority, age and serial.
  std::map<std::tuple<int64_t, Time, uint64_t>, Entries::Key> uncreated_;
  std::set<uint64_t> released_;
  std::map<std::string, int64_t> evictions_;
};

}  // namespace muster::control::admission
