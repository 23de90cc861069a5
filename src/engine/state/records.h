#pragma once

#include "engine/fit/shapes.h"
#include "engine/share/queue_tree.h"
#include "model/gang.h"

namespace muster::engine {

struct Seat {
  NodeId node = kNone;
  Presence presence = Presence::None;
  DeviceSet devices = 0;
};

struct PodRecord {
  Seat seat;
  const Shape* shape = nullptr;
  // kNone if the gang has no such leaf.
  int leaf = kNone;
  // Its gang's, kept here for the loops over a node's pods.
  QueueId queue = kNone;
  int indexAmongPreemptible = 0;
  int indexOnNode = 0;
  int indexInGang = 0;
  // What its GPU share is expected to take of a device, before it has a node.
  int thousandths = 0;
  // Tells it from a later pod with the same id. 0 in a free slot.
  uint64_t serial = 0;
  model::Pod spec;

  Time declaredEnd() const { return std::min(spec.started + spec.timeLimit, kNever); }
};

// Pods of one gang that can stand in for each other, by rank.
struct Group {
  int leaf = 0;
  const Shape* shape = nullptr;
  uint64_t labelClass = 0;
  int taskPriority = 0;
  std::vector<PodId> pods;
  // Those before it have a place.
  int next = 0;

  int remaining() const { return static_cast<int>(pods.size()) - next; }
};

// The pods to be placed.
struct Demand {
  std::vector<Group> groups;
  Time oldest = kNever;
  Duration timeLimit = 0;
};

// A subgroup, with counts over all its leaves.
struct Part {
  std::vector<int> children;
  int minPods = 0;
  int minChildren = 0;
  int running = 0;
  int succeeded = 0;
  int held = 0;

  int have(bool withHeld = false) const { return running + succeeded + (withHeld ? held : 0); }
};

// What a gang that lost a member knows of the nodes.
struct Restart {
  struct Home {
    NodeId node = kNone;
    int pods = 0;
  };

  // Where it ran, by rank.
  std::vector<Home> former;
  // Where it failed, the latest last.
  std::vector<NodeId> avoided;
  // The room of the pods that it had at `since` is kept as they go.
  Time since = 0;
  Time keptUntil = 0;
  // When it is all forgotten.
  Time until = 0;
};

struct GangRecord {
  bool live = false;
  // kNone unless its queue is a leaf of the tree.
  QueueId queue = kNone;
  int running = 0;
  int claimed = 0;
  int pending = 0;
  // Whether it is listed in Changes::gangs.
  bool changed = false;
  bool hasTopology = false;
  uint64_t lastBoundInBatch = 0;
  std::optional<Time> lastEvicted;
  // Kept by ShortGangs.
  std::optional<Time> wholeSince;
  std::optional<Time> shortSince;
  bool shortSinceRestored = false;
  bool hasRun = false;
  std::vector<Part> parts;
  std::vector<PodId> pods;
  // Read through Cluster::demand.
  Demand demand;
  bool demandIsStale = true;
  model::Gang spec;
  // Kept by Restarts.
  std::unique_ptr<Restart> restart;

  int parentOf(int part) const { return spec.subgroups[part].parent; }
  bool contains(int part, int descendant) const;
  bool satisfied(int part = 0, bool withHeld = false) const;
  // It has its minimum, and no subgroup runs below its own.
  bool intact(int part = 0) const;
  bool restarts(Time now) const { return restart && now < restart->until; }
  bool hasStarted() const { return running > 0 || parts[0].succeeded > 0; }
};

// "w-2" before "w-10".
bool ranksBefore(std::string_view left, std::string_view right);

}  // namespace muster::engine
