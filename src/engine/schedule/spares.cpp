#include "engine/schedule/spares.h"

#include <algorithm>

#include "base/mix.h"

namespace muster::engine {
namespace {

// The stand-ins that carry a charge sit here. No node can have this name.
constexpr std::string_view kNowhere = "(spares)";

// The victims are the gangs that have borrowed the claimant's spares, whichever queues they are in.
class BorrowerVictims final : public VictimRules {
 public:
  BorrowerVictims(Cluster& cluster, GangId claimant, std::vector<GangId> borrowers)
      : VictimRules(cluster, claimant), borrowers_(std::move(borrowers)) {
    const uint64_t fingerprint = mix(TextHash()(kNowhere), claimant);
    pass_ = {.scope = VictimScope::Listed,
             .clearsSpares = true,
             .fingerprint = fingerprint,
             .roughFingerprint = fingerprint,
             .listed = borrowers_};
  }

  bool anyPossible() override { return !borrowers_.empty(); }
  bool nextPass() override { return !std::exchange(tried_, true); }
  bool withinQuota(std::span<const Placement> /*placements*/) override { return true; }
  bool takeForQuota(Victims& /*victims*/, RoomMaker& /*evictor*/) override { return false; }

 private:
  std::optional<model::EvictionCause> causeWithinFamily(GangId /*victim*/, const PodRecord* /*pod*/,
                                                        DimSet /*contended*/) override {
    return std::nullopt;
  }
  bool mayReclaimWithinFamily(QueueId /*leaf*/) override { return false; }

  std::vector<GangId> borrowers_;
  bool tried_ = false;
};

}  // namespace

void Spares::note(const Changes& changes) {
  for (const GangId id : changes.gangs) {
    const GangRecord& gang = cluster_.gangs[id];
    const bool asks = gang.spec.spares > 0 && gang.running > 0 && gang.candidateOf == kNone;
    if (asks || (!holders_.empty() && holders_.contains(id))) due_.insert(id);
  }
  const bool eased = !changes.freedNodes.empty() || !changes.easedQueues.empty();
  for (const auto& [id, holder] : holders_) {
    const auto taken = [&, owner = id](const SpareNode& it) { return isTaken(owner, it.node); };
    if (changes.layout || (eased && holder.lacksSome) || holder.keptUntil <= cluster_.now ||
        (!changes.gangs.empty() && std::ranges::any_of(holder.spares, taken)))
      due_.insert(id);
  }
}

bool Spares::reviewNext() {
  if (due_.empty()) return false;
  const GangId id = due_.extract(due_.begin()).value();
  SpareHolder& holder = holders_[id];
  if (keepsSpares(cluster_.gangs[id])) {
    review(id, holder);
    return true;
  }
  dropIf(id, holder, [](NodeId /*node*/) { return true; });
  holders_.erase(id);
  return true;
}

Time Spares::nextDecision() const {
  Time next = kNever;
  for (const auto& [id, holder] : holders_) next = std::min(next, holder.keptUntil);
  return next;
}

std::vector<std::pair<GangId, std::vector<Symbol>>> Spares::all() const {
  std::vector<std::pair<GangId, std::vector<Symbol>>> found;
  for (const auto& [id, holder] : holders_) {
    std::vector<Symbol>& names = found.emplace_back(id, holder.restored).second;
    for (const SpareNode& spare : holder.spares) names.push_back(spare.name);
  }
  return found;
}

void Spares::restore(GangId id, const std::vector<Symbol>& nodes) {
  holders_[id].restored = nodes;
  due_.insert(id);
}

bool Spares::keepsSpares(const GangRecord& gang) const {
  if (!gang.live || gang.spec.spares == 0 || gang.queue == kNone) return false;
  if (gang.workload) return gang.workload->spec.grant && !gang.workload->spec.evicting;
  return gang.running + gang.nominated > 0 || (gang.restart && gang.restart->keptUntil > cluster_.now);
}

// The gang uses the node now, or work runs there that it could not evict.
bool Spares::isTaken(GangId id, NodeId node) const {
  return std::ranges::any_of(cluster_.nodes[node].pods, [&](PodId resident) {
    const PodRecord& pod = cluster_.pods[resident];
    if (pod.seat.presence != Presence::Running || pod.spec.gang == id) return pod.seat.presence == Presence::Running;
    return cluster_.rightToSpare(pod.spec, *pod.shape, id) >= SpareRight::Takes;
  });
}

// Each domain's spares are for the largest of the gang's pods there.
std::vector<SpareRoom> Spares::roomsOf(GangId id) {
  std::vector<PodId> members = runningPods(cluster_, id);
  std::ranges::stable_sort(members, std::greater(), [&](PodId member) { return cluster_.pods[member].shape->size; });
  std::vector<SpareRoom> rooms;
  std::set<int> leaves;
  for (const PodId member : members) {
    if (!leaves.insert(cluster_.pods[member].leaf).second) continue;
    const SpareRoom room(cluster_, member);
    const bool isLesserRole =
        !rooms.empty() && cluster_.pods[member].shape->size < cluster_.pods[members[0]].shape->size / 2;
    if (!isLesserRole && std::ranges::count(rooms, room.domain(), &SpareRoom::domain) == 0) rooms.push_back(room);
  }
  return rooms;
}

void Spares::review(GangId id, SpareHolder& holder) {
  const GangRecord& gang = cluster_.gangs[id];
  holder.keptUntil = gang.workload || gang.running + gang.nominated > 0 ? kNever : gang.restart->keptUntil;
  dropIf(id, holder, [&](NodeId node) { return cluster_.nodes[node].spareOf != id || isTaken(id, node); });
  holder.lacksSome = true;
  if (gang.satisfied()) return topUp(id, holder);
  if (gang.pending > 0 && !gang.satisfied(0, true) && cluster_.mayPlace(gang)) evictBorrowers(id, holder);
}

void Spares::topUp(GangId id, SpareHolder& holder) {
  const int wanted = cluster_.gangs[id].spec.spares;
  const std::vector<SpareRoom> rooms = roomsOf(id);
  std::vector<int> counts(rooms.size());
  dropIf(id, holder, [&](NodeId node) {
    const auto room = std::ranges::find_if(rooms, [&](const SpareRoom& it) { return it.suits(node); });
    if (room == rooms.end() || counts[room - rooms.begin()] == wanted) return true;
    ++counts[room - rooms.begin()];
    return false;
  });
  const std::vector<Symbol> restored = std::exchange(holder.restored, {});
  holder.lacksSome = false;
  for (size_t index = 0; index < rooms.size(); ++index) {
    int& count = counts[index];
    for (const Symbol& name : restored) {
      const NodeId node = cluster_.nodes.find(name);
      if (count < wanted && node != kNone && cluster_.nodes[node].spareOf == kNone && rooms[index].suits(node) &&
          !isTaken(id, node))
        count += static_cast<int>(add(id, holder, rooms[index], node));
    }
    if (count == wanted) continue;
    for (const NodeId node : rooms[index].freeNodes(wanted - count))
      count += static_cast<int>(add(id, holder, rooms[index], node));
    holder.lacksSome |= count < wanted;
  }
}

// Returns false if the queue may not have that much more.
bool Spares::add(GangId id, SpareHolder& holder, const SpareRoom& room, NodeId node) {
  const GangRecord& gang = cluster_.gangs[id];
  const PodRecord& member = cluster_.pods[room.member()];
  SpareNode spare{node, cluster_.nodes[node].spec.name};
  if (gang.workload) {
    spare.usage = cluster_.usageOfMember(member);
    for (Draw& draw : spare.usage) draw.amount *= room.pods();
    if (!cluster_.ledger.allows(gang.queue, spare.usage)) return false;
  } else if (gang.queue != kDefaultQueue) {
    model::Needs needs{.requests = member.spec.needs->requests};
    for (model::Amount& amount : needs.requests) amount.value *= room.pods();
    if (cluster_.queues.breach(gang.queue, Request(needs, cluster_.nodes.dimensions), 0, gang.spec.preemptible))
      return false;
    model::Pod payer{.namespaceName = member.spec.namespaceName,
                     .needs = model::intern(std::move(needs)),
                     .state = model::PodState::Bound,
                     .node = kNowhere,
                     .neverEnds = true,
                     .evictable = false,
                     .drainable = false,
                     .standIn = true};
    if (holder.payers == kNone) holder.payers = cluster_.addGang(keeperFor(gang.spec));
    payer.gang = holder.payers;
    spare.payer = cluster_.addPod(std::move(payer));
  }
  cluster_.nodes[node].spareOf = id;
  ++cluster_.spareNodes;
  holder.spares.push_back(std::move(spare));
  chargeWorkload(id, holder);
  return true;
}

void Spares::dropIf(GangId id, SpareHolder& holder, const std::function<bool(NodeId)>& goes) {
  const size_t dropped = std::erase_if(holder.spares, [&](const SpareNode& spare) {
    if (!goes(spare.node)) return false;
    if (spare.payer != kNone) cluster_.removePod(spare.payer);
    // A node that is gone has lost its mark, and its id may be another's.
    if (cluster_.nodes[spare.node].spareOf == id) cluster_.nodes[spare.node].spareOf = kNone;
    --cluster_.spareNodes;
    return true;
  });
  if (dropped == 0) return;
  if (holder.spares.empty() && holder.payers != kNone) cluster_.removeGang(std::exchange(holder.payers, kNone));
  cluster_.changes.layout = true;
  chargeWorkload(id, holder);
}

void Spares::chargeWorkload(GangId id, const SpareHolder& holder) {
  if (!cluster_.gangs[id].workload) return;
  Usage usage;
  for (const SpareNode& spare : holder.spares) {
    for (const Draw& draw : spare.usage) drawOn(usage, draw.slot) += draw.amount;
  }
  workloads_.setSpareUsage(id, usage);
}

void Spares::evictBorrowers(GangId id, const SpareHolder& holder) {
  std::vector<GangId> borrowers;
  for (const SpareNode& spare : holder.spares) {
    for (const PodId resident : cluster_.nodes[spare.node].pods) {
      const PodRecord& pod = cluster_.pods[resident];
      if (pod.seat.presence == Presence::Running && pod.spec.gang != kNone) borrowers.push_back(pod.spec.gang);
    }
  }
  if (borrowers.empty()) return;
  const Proposal proposal{id, &cluster_.demand(id), {Goal::Aim::Minimum, kNone, true}};
  if (proposal.demand->groups.empty() || starter_.planOnFreeRoom(proposal)) return;
  BorrowerVictims rules(cluster_, id, std::move(borrowers));
  const std::optional<Plan> plan = starter_.planEvictions(proposal, rules);
  if (plan && starter_.carryOut(*plan) == Served::AfterRecall) due_.insert(id);
}

}  // namespace muster::engine
