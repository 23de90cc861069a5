#pragma once

#include "engine/schedule/short_lines.h"

namespace muster::engine {

// Every waiting gang and workload is here, in a line that is awake or is parked until a change that could help it.
class WaitList {
 public:
  struct QueueLines {
    LineSet awake;
    LineSet claimants;
    LineSet reservers;
    // These ask for a grant, whether they are awake or not.
    LineSet forGrant;
    bool touched = false;
  };
  // A line can watch one shape, queue or term, or any change of the other kinds.
  enum class Trigger { Shape, Queue, Term, Layout, Reservation, Brake };

  WaitList(Cluster& cluster, const Holds& holds);

  void clear();
  void file(Order order, uint64_t signature, QueueId queue);
  void unfile(GangId gang);
  // These return null for none.
  Line* find(uint64_t signature) const;
  Line* lineOf(GangId gang) const { return gang < std::ssize(filed_) ? filed_[gang].line : nullptr; }

  // A queue that is newer than the last decision has no lines, like the root.
  const QueueLines& of(QueueId queue) const { return queues_[queue < std::ssize(queues_) ? queue : kRootQueue]; }
  bool anyClaimants() const { return claimantCount_ > 0; }
  // Returns the queues whose lines changed since the last call.
  std::vector<QueueId> takeTouched();
  void touch(QueueId queue);

  void watch(Line& line, Trigger trigger, uint64_t id = 0) { sleepersOf(line, trigger, id); }
  // The line watches for room where one of the pods fits, and for changes to what their rules count. This returns false
  // if no node could hold any of them.
  bool watchRoom(Line& line, const GangRecord& gang, const Demand& demand);
  // A line that watches nothing sleeps until its gangs change.
  void park(Line& line, bool mayEvict, bool mayReserve);
  void setMayReserve(Line& line, bool mayReserve);
  // Call these for a patient line that has just been parked. The second replaces all that the line watches with its
  // footprint, unless that fits already.
  void wakeAt(Line& line, Time time);
  bool awaitFootprint(Line& line, bool mayUseReserved);
  ShortLines& shortLines() { return shortLines_; }
  Time nextWake() const { return timers_.next(); }

  void wake(Line& line);
  void wakeAll(Trigger trigger, uint64_t id = 0);
  void wakeForRoom(NodeId node, const Room& room);
  void wakeForQueue(QueueId leaf);
  void wakeForTime();

  bool isHeldByBrake(GangId gang) const;
  int countHeldByBrake() const;

 private:
  struct Filing {
    Line* line = nullptr;
    std::set<Order>::iterator order;
  };
  struct Sleepers {
    std::set<Line*> lines;
    // For a shape, this is its slot in the tree of parked shapes.
    int slot = kNone;
  };

  static uint64_t keyOf(Trigger trigger, uint64_t id) { return id << 3 | static_cast<uint64_t>(trigger); }
  void list(Line& line);
  void unlist(Line& line);
  Sleepers& sleepersOf(Line& line, Trigger trigger, uint64_t id);
  void stopWatching(Line& line);
  void setAwake(Line& line, bool awake);

  Cluster& cluster_;
  ShortLines shortLines_;
  // The subjects are signatures.
  Deadlines<uint64_t> timers_;
  HashMap<uint64_t, std::unique_ptr<Line>> lines_;
  std::vector<Filing> filed_;
  std::vector<QueueLines> queues_;
  std::vector<QueueId> touched_;
  int64_t claimantCount_ = 0;
  HashMap<uint64_t, Sleepers> sleepers_;
  // This holds negated requests, so that a search for large lanes finds the small requests.
  MaxTree parkedShapes_;
  // Each of these is acquired, since a workload's pods may not exist.
  Slots<const Shape*> shapeInSlot_;
};

}  // namespace muster::engine
