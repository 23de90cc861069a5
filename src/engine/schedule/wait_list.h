#pragma once

#include <set>

#include "engine/schedule/order.h"

namespace muster::engine {

// The waiting gangs that have one signature. If the first cannot start, none can, so they are parked and woken
// together.
//
//   awake ── its first gang fails ──► parked ── a change that it watches, or a retry ──► awake
struct Line {
  uint64_t signature = 0;
  QueueId queue = kNone;
  std::set<Order> gangs;
  bool awake = true;
  // These say, while it is parked, whether evictions or a reservation might help.
  bool mayEvict = false;
  bool mayReserve = false;
  // Its last failure took this much, as Cluster::effort counts, and came at this version of the cluster.
  int64_t effort = 0;
  uint64_t failedAtVersion = 0;
  // These are the least charge of its next goal, and whether that could ever run, once they are worked out.
  std::optional<Charge> charge;
  std::optional<bool> hopeless;
  std::vector<uint64_t> watches;

  const Order& head() const { return *gangs.begin(); }
};

struct ByHead {
  bool operator()(const Line* left, const Line* right) const { return left->head() < right->head(); }
};
using LineSet = std::set<Line*, ByHead>;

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

  explicit WaitList(Cluster& cluster) : cluster_(cluster) { clear(); }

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

  void wake(Line& line);
  void wakeAll(Trigger trigger, uint64_t id = 0);
  void wakeForRoom(NodeId node, const Room& room);
  void wakeForQueue(QueueId leaf);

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

  Cluster& cluster_;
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
