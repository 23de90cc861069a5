#pragma once

#include "engine/admit/book.h"

namespace muster::engine {

// The workloads that ask for a grant. Like ones share a row: when its first cannot be admitted, the row is parked.
class Waiting {
 public:
  struct Place {
    double precedence = 0;
    int64_t negatedPriority = 0;
    Time queued = 0;
    uint64_t arrival = 0;
    WorkloadId id = kNone;

    auto operator<=>(const Place&) const = default;
  };

  explicit Waiting(Book& book) : book_(book) {}

  void clear();
  void file(WorkloadId id);
  void unfile(WorkloadId id);
  // Equal for workloads of which one can be admitted if the other can. 0 for one that does not wait.
  uint64_t signatureOf(WorkloadId id) const;
  const std::set<Place>& all(QueueId queue) const { return queues_[queue].all; }
  // The first of the first row that is not parked, or kNone.
  WorkloadId next(QueueId queue) const;
  const Place& placeOf(WorkloadId id) const { return filed_[id].place; }
  bool isParked(WorkloadId id) const { return rowOf(id).parked; }
  void park(WorkloadId id, bool lacksRoom);
  // The first of each parked row, in order.
  std::vector<WorkloadId> parkedHeads(QueueId queue) const;
  void wake(QueueId queue);
  // Wakes the rows that lack room, if `helps` says so of their first. Returns their queues.
  std::set<QueueId> wakeForRoom(const std::function<bool(const WorkloadRecord&)>& helps);
  bool hasRow(uint64_t signature) const { return rows_.contains(signature); }
  bool anyLackRoom() const { return !lackingRoom_.empty(); }

 private:
  struct Row {
    QueueId queue = kNone;
    std::set<Place> places;
    bool parked = false;
  };
  struct QueueRows {
    std::set<Place> all;
    // The first of each row.
    std::set<Place> awake;
    std::set<Place> parked;
  };
  struct Filed {
    uint64_t signature = 0;
    Place place;
  };

  uint64_t sign(const WorkloadRecord& record);
  const Row& rowOf(WorkloadId id) const { return rows_.at(filed_[id].signature); }
  void list(const Row& row, bool add);
  void setParked(uint64_t signature, bool parked);

  Book& book_;
  HashMap<uint64_t, Row> rows_;
  std::vector<QueueRows> queues_;
  std::vector<Filed> filed_;
  // By signature.
  std::set<uint64_t> lackingRoom_;
};

}  // namespace muster::engine
