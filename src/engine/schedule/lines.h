#pragma once

#include "engine/schedule/step.h"

namespace muster::engine {

// Waiting gangs with one signature. If the first cannot be placed, none can, so they sleep and wake together.
struct Line {
  uint64_t signature = 0;
  QueueId queue = kNone;
  std::set<Order> gangs;
  bool awake = true;
  // While parked: whether evictions, or a reservation, might help.
  bool mayClaim = false;
  bool mayReserve = false;
  // What its last failed claim took, as Cluster::effort counts.
  int64_t claimEffort = 0;
  // The least charge of its next goal, once worked out.
  std::optional<Charge> charge;
  std::vector<uint64_t> wakeKeys;

  const Order& head() const { return *gangs.begin(); }
};

struct ByHead {
  bool operator()(const Line* left, const Line* right) const { return left->head() < right->head(); }
};

using LineSet = std::set<Line*, ByHead>;

// Every waiting gang, in lines that are awake or parked until a change that could help them.
class Lines {
 public:
  struct QueueLines {
    LineSet awake;
    LineSet claimants;
    LineSet reservers;
    bool touched = false;
  };

  explicit Lines(Cluster& cluster) : cluster_(cluster) { clear(); }

  void clear();
  void file(Order order, uint64_t signature, QueueId queue);
  void unfile(GangId gang);
  Line* find(uint64_t signature);
  const QueueLines& of(QueueId queue) const { return queues_[queue]; }
  bool anyClaimants() const { return claimantCount_ > 0; }
  // The queues whose lines changed since the last call.
  std::vector<QueueId> takeTouched();
  void touch(QueueId queue);

  // Until room frees where one of the pods fits, or one of those queues' use falls, or what its rules count changes.
  void park(Line& line, const GangRecord& gang, const Demand& demand, std::span<const Breach> breaches);
  // Until the gang itself changes.
  void parkForGood(Line& line);
  void setMayReserve(Line& line, bool mayReserve);
  void wake(Line& line);
  void wakeForRoom(NodeId node, const Room& room);
  void wakeForQueue(QueueId leaf);
  void wakeForTerm(uint64_t serial);
  void wakeForLayout();
  // For a line that is about to be parked.
  void holdForBrake(Line& line);
  bool isHeldByBrake(GangId gang) const;
  int countHeldByBrake() const;
  void wakeForBrake();

 private:
  enum class Cause { Shape, Queue, Term, Layout, Brake };
  struct Filed {
    Line* line = nullptr;
    std::set<Order>::iterator entry;
  };
  struct Sleepers {
    std::set<Line*> lines;
    // In the tree of parked shapes, for a shape's key.
    int slot = kNone;
  };

  static uint64_t keyOf(Cause cause, uint64_t id);
  void list(Line& line, bool add);
  Sleepers& subscribe(Line& line, Cause cause, uint64_t id);
  void unsubscribe(Line& line);
  void wakeAll(Cause cause, uint64_t id);

  Cluster& cluster_;
  HashMap<uint64_t, std::unique_ptr<Line>> lines_;
  std::vector<Filed> filed_;
  std::vector<QueueLines> queues_;
  std::vector<QueueId> touched_;
  int64_t claimantCount_ = 0;
  HashMap<uint64_t, Sleepers> sleepers_;
  // Holds negated requests, so that a search for large lanes finds the small requests.
  MaxTree parkedShapes_;
  Slots<const Shape*> shapeInSlot_;
};

}  // namespace muster::engine
