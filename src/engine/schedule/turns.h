#pragma once

#include "engine/place/gang_search.h"
#include "engine/schedule/lines.h"

namespace muster::engine {

const Charge& chargeOf(Line& line, Cluster& cluster, GangSearch& search);

// Says whose turn it is: at each level of the queue tree, the child that is furthest from its due.
class Turns {
 public:
  Turns(Cluster& cluster, GangSearch& search) : cluster_(cluster), search_(search) {}

  // Call for each leaf whose awake lines or use changed.
  void refresh(QueueId leaf, const Lines& lines);
  // Null when no line is awake.
  Line* next() const { return queues_.empty() ? nullptr : queues_[kRootQueue].next; }

 private:
  // Smaller goes first. Queue ids follow age.
  struct Rank {
    // Of the queue with its next gang: 0 within quota, 1 within its share, 2 over.
    int standing = 0;
    int64_t negatedPriority = 0;
    double dominantRatioAfter = 0;
    double dominantRatio = 0;
    QueueId queue = kNone;

    auto operator<=>(const Rank&) const = default;
  };
  struct Entry {
    Line* next = nullptr;
    std::optional<Rank> rank;
    std::set<Rank> children;
    // Of the next line, which may be gone by the time that an ancestor is ranked again.
    Charge charge;
  };

  Rank rankOf(QueueId queue, const Charge& charge);

  Cluster& cluster_;
  GangSearch& search_;
  std::vector<Entry> queues_;
};

}  // namespace muster::engine
