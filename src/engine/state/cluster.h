#pragma once

#include <set>

#include "engine/fit/devices.h"
#include "engine/fit/volumes.h"
#include "engine/state/brake.h"
#include "engine/state/records.h"

namespace muster::engine {

// What happened since the scheduler last looked, so that it can wake only the work that it may help.
struct Changes {
  std::vector<NodeId> freedNodes;
  std::vector<QueueId> easedQueues;
  std::vector<uint64_t> terms;
  std::vector<GangId> gangs;
  // Gangs whose held room no longer stands.
  std::vector<GangId> upsetHolds;
  // A node's or a namespace's description changed, or something came free that several nodes reach.
  bool layout = false;
  // The queue tree was replaced, and with it every QueueId.
  bool queues = false;
  // A pod that would never have ended is gone.
  bool permanentRoom = false;
  // A terminating pod turned out to be running, or to have more time.
  bool evictionUndone = false;
};

// A pod's needs, ready to be tested against nodes.
struct Probe {
  const Shape* shape = nullptr;
  Ties ties;
  // Whether anything on a node other than its room can refuse the pod.
  bool constrained = false;
  // When it would end at the latest. Set only while a drain is yet to come.
  Time endsAt = 0;
  std::span<const NodeId> avoided;

  const Request& request() const { return shape->request; }
};

// Nodes, pods, gangs and queues, and who sits where. Seats change through a journal, so any trial can be undone.
class Cluster {
 public:
  struct Move {
    PodId pod;
    Seat before;
  };

  explicit Cluster(const model::Settings& chosen);

  // Null removes it.
  void setNode(const Symbol& name, const model::Node* spec);
  void setDevice(DeviceId id, const model::Device* spec);
  void setAttachLimits(const Symbol& node, model::Resources limits);
  void setNamespaceLabels(const Symbol& name, const model::Labels& labels);
  void setQueues(const std::vector<model::Queue>& specs);
  void setBudget(model::BudgetId id, int allowed);
  GangId addGang(model::Gang spec);
  void updateGang(GangId id, model::Gang spec);
  void removeGang(GangId id);
  PodId addPod(model::Pod spec);
  void updatePod(PodId id, model::Pod spec);
  void removePod(PodId id);

  void seat(PodId id, Seat seat);
  void unseat(PodId id) { seat(id, {}); }
  size_t mark() const { return journal_.size(); }
  void undo(size_t mark);
  std::span<const Move> movesSince(size_t mark) const { return std::span(journal_).subspan(mark); }
  // Makes the journal final. Newly running pods become Bound, and newly leaving ones Terminating.
  void commit();

  const Demand& demand(GangId id);
  Demand demandOf(std::vector<PodId> members) const;
  Probe probe(PodId id) const { return probe(pods[id].spec, *pods[id].shape); }
  Probe probe(const model::Pod& pod, const Shape& shape) const;
  // The node must be one that the shape's filter allows.
  Refusal refusal(const Probe& probe, NodeId node, bool lasting = false);
  Breach breach(PodId id, NodeId node);
  int& budget(model::BudgetId id);
  void noteGangChange(GangId id);
  // For a pod that has a seat.
  bool isEvictable(const PodRecord& pod) const { return pod.spec.evictable && !nodes[pod.seat.node].spec.outside; }
  // For a victim. Returns the accelerators that it adds to the count.
  int64_t chargeBrake(PodId id);

  model::Settings settings;
  Time now = 0;
  // Counts the calls of decide().
  uint64_t batch = 0;
  // Rises with every change that is not a trial.
  uint64_t version = 0;
  // Counts the pods and queues that claims have looked at: a measure of work that needs no clock.
  int64_t effort = 0;
  // Some node may have a drainBy.
  bool draining = false;
  Nodes nodes;
  PodRules rules;
  Shapes shapes;
  Devices devices{nodes};
  Volumes volumes{nodes};
  QueueTree queues;
  Slots<PodRecord, PodId> pods;
  Slots<GangRecord, GangId> gangs;
  // The pods whose state is Terminating.
  std::set<PodId> terminating;
  Changes changes;
  Brake brake;

 private:
  void move(PodId id, const Seat& to);
  void enlist(std::vector<PodId>& list, PodId id, int PodRecord::* index, int sign);
  void listAsPreemptible(PodId id, int sign);
  void count(PodId id, int sign);
  void countAttachments(PodId id, int sign);
  bool sharesAcrossNodes(const PodRecord& pod) const;
  void describeNode(NodeId id, std::optional<model::Node> described);
  void noteRoomOn(const Symbol& node);
  void link(PodId id, int sign);
  void indexLabels(PodId id, int sign);
  void install(PodId id, model::Pod spec, const Seat& before);
  void withdraw(PodId id);
  void shapeGang(GangRecord& gang, model::Gang spec);
  void countCapacity(const NodeState& node, int sign);
  void noteMove(PodId id, const Seat& before);
  void forEachPlaced(const model::Requirement* anchor, const PodRules::PlacedPod& visit);

  std::vector<Move> journal_;
  std::vector<int> budgets_;
  std::vector<model::Queue> queueSpecs_;
  // Only for the keys that some pod rule selects by.
  HashMap<Symbol, HashMap<Symbol, std::set<PodId>>> podsByLabel_;
  uint64_t podsMade_ = 0;
  size_t classEpoch_ = 0;
  int64_t smallestGpuMemory_ = 0;
};

// A node that offers GPUs both by count and through claims offers the same ones.
model::Resources countedOnce(model::Resources allocatable);

// Undoes whatever happens during its life, unless the journal was committed.
class Trial {
 public:
  explicit Trial(Cluster& cluster) : cluster_(cluster), mark_(cluster.mark()) {}
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;
  ~Trial() {
    if (!kept_) cluster_.undo(mark_);
  }

  // Leaves the moves in the journal. Returns true, to end a successful attempt with.
  bool keep() { return kept_ = true; }
  size_t mark() const { return mark_; }

 private:
  Cluster& cluster_;
  size_t mark_;
  bool kept_ = false;
};

}  // namespace muster::engine
