#pragma once

#include <set>

#include "engine/fit/devices.h"
#include "engine/fit/volumes.h"
#include "engine/state/brake.h"
#include "engine/state/eviction_graph.h"
#include "engine/state/norms.h"
#include "engine/state/turnover.h"

namespace muster::engine {

// This is what happened since the scheduler last looked, so that it can wake only the work that it may help.
struct Changes {
  std::vector<NodeId> freedNodes;
  std::vector<QueueId> easedQueues;
  std::vector<uint64_t> terms;
  std::vector<GangId> gangs;
  // The held room of these gangs no longer stands.
  std::vector<GangId> upsetHolds;
  // These gangs have no more use for what may be held for them.
  std::vector<GangId> endedHolds;
  // A node's or a namespace's description changed, or something came free that several nodes reach.
  bool layout = false;
  // The queue tree was replaced, and with it every QueueId.
  bool queues = false;
  // A pod that would never have ended is gone.
  bool permanentRoom = false;
  // A terminating pod turned out to be running, or to have more time.
  bool evictionUndone = false;
  // A node filter came into use in a named queue, or went out of use.
  bool filters = false;
  // A workload has stopped blocking all admissions.
  bool unblocked = false;
  // A reservation, or quota that was kept, has gone or may have opened to others.
  bool reservations = false;

  // The lists keep their memory.
  void clear() {
    freedNodes.clear();
    easedQueues.clear();
    terms.clear();
    gangs.clear();
    layout = queues = permanentRoom = evictionUndone = filters = unblocked = reservations = false;
  }
};

// A probe is a pod's needs, ready to be tested against nodes.
struct Probe {
  const Shape* shape = nullptr;
  Ties ties;
  // Something on a node other than its room can refuse the pod.
  bool constrained = false;
  // The pod would end by then. This is set only while a drain is yet to come.
  Time endsAt = 0;
  std::span<const NodeId> avoided;
  // The pod avoids the nodes that have had more faults than this.
  int mostFaults = std::numeric_limits<int>::max();
  // This is set only while some node is a spare.
  const model::Pod* pod = nullptr;
  // The pod takes no other gang's spare, even one that it may.
  bool leavesSpares = false;

  const Request& request() const { return shape->request; }
};

// What a pod may do on a node that is another gang's spare.
enum class SpareRight {
  // It takes nothing that the spare is kept for.
  Harmless,
  Borrows,
  // It could have evicted the gang itself.
  Takes,
  Barred,
};

struct LostNodes {
  std::vector<Symbol> nodes;
  // So many of them are in the decisions made so far.
  size_t reported = 0;
  Time listedUntil = 0;
};

// Holds the nodes, pods, gangs and queues, and who sits where. Seats change through a journal, so any trial can be
// undone.
class Cluster {
 public:
  // A pod changed its seat or, where `pod` is kNone, a workload's usage was lifted or put back.
  struct Move {
    PodId pod = kNone;
    GangId workload = kNone;
    Seat before;
    // Only the usage of the workload's shed pods was lifted.
    bool ofShedPods = false;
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
  // Replaces what the workload has of its queue's quota.
  void setUsage(GangId id, Usage usage);
  void setHopeless(GangId id, bool hopeless);
  // Says whether the work of some named queue can use the node, so that it gives a share.
  void setUsable(NodeId id, bool usable);

  void seat(PodId id, Seat seat);
  void unseat(PodId id) { seat(id, {}); }
  // Lifts all the usage that is on its way back.
  void liftStopping();
  void liftUsage(GangId id);
  void putBackUsage(GangId id);
  size_t mark() const { return journal_.size(); }
  void undo(size_t mark);
  std::span<const Move> movesSince(size_t mark) const { return std::span(journal_).subspan(mark); }
  // Makes the journal final. Newly running pods are bound, and newly leaving ones become Terminating.
  void commit();
  // Takes back binds of the current batch.
  void recall(std::span<const PodId> ids);

  const Demand& demand(GangId id);
  Demand demandOf(std::vector<PodId> members) const;
  Probe probe(PodId id) const { return probe(pods[id].spec, *pods[id].shape); }
  Probe probe(const model::Pod& pod, const Shape& shape) const;
  // The node must be one that the shape's filter allows.
  Refusal refusal(const Probe& probe, NodeId node, bool lasting = false);
  Breach breach(PodId id, NodeId node);
  SpareRight rightToSpare(const model::Pod& pod, const Shape& shape, GangId holder) const;
  // The gang has lost a member with the node.
  void noteLostNode(GangId id, const Symbol& node);
  // Returns what one member of a workload has of its grant.
  Usage usageOfMember(const PodRecord& pod);
  int& budget(model::BudgetId id);
  void noteGangChange(GangId id);
  // Says whether its definition and its queue let the gang place pods at all.
  bool mayPlace(const GangRecord& gang) const;
  // Says whether the pod runs as far as anyone else knows.
  bool hasStarted(const PodRecord& pod) const {
    return pod.spec.state == model::PodState::Bound && pod.boundInBatch != batch;
  }
  // Says whether any of the gang's pods has started, or it has a grant that others know of.
  bool hasStarted(GangId id, std::span<const PodId> members) const;
  // A queue's nominated workloads may yet be dropped, so they do not put its running work at risk.
  bool borrowsByGrants(QueueId leaf, Slot slot) const;
  Dim dimOf(Slot slot) { return queues.chargedAs(nodes.dimensions.of(ledger.resourceOf(slot))); }
  // The workload's gang for that of a candidate, and otherwise the same.
  GangId ownerOf(GangId id) const { return gangs[id].candidateOf == kNone ? id : gangs[id].candidateOf; }

  model::Settings settings;
  Time now = 0;
  // This rises at the start and at the end of each decision.
  uint64_t batch = 1;
  // A survey of victims may be reused while this stays the same.
  uint64_t surveyEpoch = 1;
  // What started earlier did so before muster did.
  Time firstDecision = 0;
  // This rises whenever a workload's usage changes, other than in a trial.
  uint64_t usageVersion = 0;
  // This rises with every change that is not a trial.
  uint64_t version = 0;
  // This counts the pods and queues that searches for victims have looked at. It is a measure of work that needs no
  // clock.
  int64_t effort = 0;
  // Some node may have a drainBy.
  bool draining = false;
  int spareNodes = 0;
  // No node has had more faults than this.
  int mostFaults = 0;
  Nodes nodes;
  PodRules rules;
  Shapes shapes;
  Devices devices{nodes};
  Volumes volumes{nodes};
  QueueTree queues;
  FlavorLedger ledger{queues};
  Slots<PodRecord, PodId> pods;
  Slots<GangRecord, GangId> gangs;
  EvictionGraph evictionGraph{now};
  Turnover turnover{settings};
  // This is kept current only while the turnover is steady.
  Norms norms;
  // These pods have the state Terminating.
  std::set<PodId> terminating;
  // The workloads that are stopping, that have shed pods, and that are nominated. All still have usage.
  std::set<GangId> stoppingWorkloads;
  std::set<GangId> shrinkingWorkloads;
  std::set<GangId> nominatedWorkloads;
  // These gangs have yet to replace members that they lost with their nodes.
  std::map<GangId, LostNodes> lostNodes;
  Changes changes;
  // What the current batch has decided so far.
  model::Decisions decisions;
  Brake brake;

 private:
  void move(PodId id, const Seat& to);
  void enlist(std::vector<PodId>& list, PodId id, int PodRecord::* index, int sign);
  void listAsPreemptible(PodId id, int sign);
  void count(PodId id, int sign);
  void countDemand(const PodRecord& pod, int sign);
  void toggleUsage(GangId id);
  void toggleShedUsage(GangId id);
  void liftPart(GangId id, const Usage& part, int sign);
  void keepWithinMaximum(const GangRecord& gang, std::vector<PodId>& waiting) const;
  void countUsage(GangId id, int sign);
  void countAgainstCapacity(NodeId id, const Request& request, int thousandths, int sign);
  std::unique_ptr<Usage> overageOf(const PodRecord& pod);
  Breach flavorBreach(const PodRecord& pod);
  void bind(PodId id);
  void countAttachments(PodId id, int sign);
  bool sharesAcrossNodes(const PodRecord& pod) const;
  void describeNode(NodeId id, std::optional<model::Node> described);
  void noteRoomOn(const Symbol& node);
  void link(PodId id, int sign);
  void indexLabels(PodId id, int sign);
  void install(PodId id, model::Pod spec, const Seat& before);
  void withdraw(PodId id);
  void shapeGang(GangRecord& gang, model::Gang spec);
  void countCapacity(NodeId id, int sign);
  void noteMove(PodId id, const Seat& before);
  void forEachPlaced(const model::Requirement* anchor, const PodRules::PlacedPod& visit);

  std::vector<Move> journal_;
  std::vector<int> budgets_;
  std::vector<bool> unusable_;
  // The seated pods that have an overage.
  int overages_ = 0;
  std::vector<model::Queue> queueSpecs_;
  // This has only the keys that some pod rule selects by.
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
  void liftUsage(GangId id);
  void putBackUsage(GangId id);
  size_t mark() const { return mark_; }

 private:
  Cluster& cluster_;
  size_t mark_;
  bool kept_ = false;
};

}  // namespace muster::engine
