// This part of Cluster moves pods on and off nodes.

#include "engine/state/cluster.h"

namespace muster::engine {
namespace {

bool portsCollide(const model::HostPort& left, const model::HostPort& right) {
  return left.port == right.port && left.protocol == right.protocol &&
         (left.address.empty() || right.address.empty() || left.address == right.address);
}

}  // namespace

void Cluster::seat(PodId id, Seat seat) {
  journal_.push_back({.pod = id, .before = pods[id].seat});
  move(id, seat);
}

void Cluster::liftUsage(GangId id) {
  if (gangs[id].workload->usageLifted) return;
  journal_.push_back({.workload = id});
  toggleUsage(id);
}

void Cluster::putBackUsage(GangId id) {
  journal_.push_back({.workload = id});
  toggleUsage(id);
}

void Cluster::toggleUsage(GangId id) {
  WorkloadRecord& workload = *gangs[id].workload;
  workload.usageLifted = !workload.usageLifted;
  if (!queues.byFlavor(gangs[id].queue)) return;
  const int sign = workload.usageLifted ? -1 : 1;
  ledger.add(gangs[id].queue, workload.usage, sign);
  if (workload.elastic) ledger.add(gangs[id].queue, workload.liftedPart, -sign);
}

void Cluster::liftStopping() {
  for (const GangId id : stoppingWorkloads) liftUsage(id);
  for (const GangId id : shrinkingWorkloads) {
    if (gangs[id].workload->shedUsageLifted) continue;
    journal_.push_back({.workload = id, .ofShedPods = true});
    toggleShedUsage(id);
  }
}

void Cluster::toggleShedUsage(GangId id) {
  WorkloadRecord& workload = *gangs[id].workload;
  workload.shedUsageLifted = !workload.shedUsageLifted;
  liftPart(id, workload.shedUsage, workload.shedUsageLifted ? 1 : -1);
}

void Cluster::liftPart(GangId id, const Usage& part, int sign) {
  WorkloadRecord& workload = *gangs[id].workload;
  for (const Draw& draw : part) drawOn(workload.liftedPart, draw.slot) += sign * draw.amount;
  if (!workload.usageLifted && queues.byFlavor(gangs[id].queue)) ledger.add(gangs[id].queue, part, -sign);
}

Usage Cluster::usageOfMember(const PodRecord& pod) {
  const WorkloadRecord& workload = *gangs[pod.spec.gang].workload;
  const size_t index = workload.podSetOf(pod.leaf);
  Usage usage;
  if (!workload.spec.grant || index >= workload.spec.grant->podSets.size()) return usage;
  const model::PodSetGrant& granted = workload.spec.grant->podSets[index];
  for (const auto& [resource, flavor, amount] : granted.charges)
    drawOn(usage, ledger.slotOf(flavor, resource)) += amount / std::max(granted.count, 1);
  return usage;
}

void Cluster::undo(size_t mark) {
  for (; journal_.size() > mark; journal_.pop_back()) {
    const Move& last = journal_.back();
    if (last.ofShedPods) {
      toggleShedUsage(last.workload);
    } else if (last.pod == kNone) {
      toggleUsage(last.workload);
    } else {
      move(last.pod, last.before);
    }
  }
}

void Cluster::move(PodId id, const Seat& to) {
  count(id, -1);
  pods[id].seat = to;
  count(id, 1);
}

// Adds the pod to an unordered list or takes it out, in constant time.
void Cluster::enlist(std::vector<PodId>& list, PodId id, int PodRecord::* index, int sign) {
  if (sign > 0) {
    pods[id].*index = static_cast<int>(list.size());
    list.push_back(id);
    return;
  }
  pods[list.back()].*index = pods[id].*index;
  list[pods[id].*index] = list.back();
  list.pop_back();
}

// Adds the pod's seat to every total, or takes it out.
void Cluster::count(PodId id, int sign) {
  PodRecord& pod = pods[id];
  const Presence presence = pod.seat.presence;
  if (presence == Presence::Evicted) {
    if (pod.spec.budget != kNone && hasStarted(pod)) budget(pod.spec.budget) -= sign;
    const WorkloadRecord* workload = pod.spec.gang == kNone ? nullptr : gangs[pod.spec.gang].workload.get();
    if (workload != nullptr && workload->elastic) liftPart(pod.spec.gang, usageOfMember(pod), sign);
  }
  if (!takesRoom(presence)) return;

  const Request& request = pod.shape->request;
  NodeState& node = nodes[pod.seat.node];
  if (sign > 0) {
    node.room.take(request, pod.seat.devices);

    for (const model::HostPort& port : pod.shape->needs->hostPorts) node.ports.push_back(&port);
  } else {
    node.room.giveBack(request, pod.seat.devices);

    for (const model::HostPort& port : pod.shape->needs->hostPorts)
      node.ports.erase(std::ranges::find(node.ports, &port));
  }
  enlist(node.pods, id, &PodRecord::indexOnNode, sign);
  nodes.noteRoomChange(pod.seat.node);
  if (pod.shape->rules.attaches || !pod.spec.devices.empty()) countAttachments(id, sign);
  if (rules.any()) rules.count(rules.tiesOf(pod.spec, pod.shape->rules), pod.seat.node, presence, sign);

  GangRecord* gang = pod.spec.gang == kNone ? nullptr : &gangs[pod.spec.gang];
  const int running = presence == Presence::Running ? sign : 0;
  const int nominated = presence == Presence::Nominated ? sign : 0;
  if (gang != nullptr) {
    gang->running += running;
    gang->nominated += nominated;
    for (int part = pod.leaf; part != kNone; part = gang->parentOf(part)) {
      gang->parts[part].running += running;
      gang->parts[part].held += isHeld(presence) ? sign : 0;
    }
  }

  const int thousandths = std::min(node.room.thousandths(request.share), model::kWholeDevice);
  if (pod.overage && running + nominated != 0) {
    ledger.add(pod.queue, *pod.overage, sign);
    overages_ += sign;
  }
  // The queues that share fairly divide what all other pods leave.
  if (pod.queue == kNone || queues.byFlavor(pod.queue))
    return countAgainstCapacity(pod.seat.node, request, thousandths, sign);
  if (node.spec.countsTowardsShares) {
    queues.addUse(gang->queue, request, thousandths,
                  {sign, gang->spec.preemptible ? 0 : sign, running + nominated, running});
  } else {
    queues.addDemand(gang->queue, request, pod.thousandths, -sign);
  }
}

void Cluster::countAgainstCapacity(NodeId id, const Request& request, int thousandths, int sign) {
  const NodeState& node = nodes[id];
  if (!node.present || !node.spec.ready || !node.spec.countsTowardsShares) return;
  queues.addCapacity(request, thousandths, -sign);
  if (id < std::ssize(unusable_) && unusable_[id]) queues.addUnusable(request, thousandths, -sign);
}

void Cluster::countAttachments(PodId id, int sign) {
  const PodRecord& pod = pods[id];
  devices.count(id, pod.spec, pod.seat.node, pod.seat.presence, sign);
  volumes.count(pod.shape->needs->volumes, pod.seat.node, sign);
}

// Says whether the pod's leaving may let another onto a different node.
bool Cluster::sharesAcrossNodes(const PodRecord& pod) const {
  const model::Needs& needs = *pod.shape->needs;
  const auto roams = [&](const model::DevicePick& pick) {
    return devices.find(pick.device) != nullptr && devices.find(pick.device)->node.empty();
  };
  return std::ranges::any_of(pod.spec.devices, roams) ||
         std::ranges::any_of(needs.volumes, &model::Volume::exclusive) ||
         std::ranges::any_of(needs.claims,
                             [&](const auto& it) { return devices.anyRoaming() || !it.sharedAs.empty(); });
}

// This follows the pod's state and not its seat, so trials leave it alone.
void Cluster::listAsPreemptible(PodId id, int sign) {
  const GangRecord& gang = gangs[pods[id].spec.gang];
  if (gang.queue == kNone || !gang.spec.preemptible) return;
  auto& byPriority = queues[gang.queue].preemptible;
  std::vector<PodId>& peers = byPriority[gang.podPriority()];
  enlist(peers, id, &PodRecord::indexAmongPreemptible, sign);
  if (peers.empty()) byPriority.erase(gang.podPriority());
}

void Cluster::commit() {
  for (const auto& [id, workload, before, ofShedPods] : journal_) {
    PodRecord& pod = pods[id];
    noteMove(id, before);
    if (pod.spec.gang == kNone) continue;
    GangRecord& gang = gangs[pod.spec.gang];
    if (isHeld(before.presence) && pod.seat.presence == Presence::None) gang.demandIsStale = true;
    const bool arrives = pod.seat.presence == Presence::Running && before.presence == Presence::None;
    if (arrives && pod.spec.state == model::PodState::Pending) {
      bind(id);
    } else if (pod.seat.presence == Presence::Leaving && pod.spec.state == model::PodState::Bound) {
      pod.spec.state = model::PodState::Terminating;
      pod.spec.goneBy = now + pod.spec.gracePeriod;
      terminating.insert(id);
      listAsPreemptible(id, -1);
      if (pod.spec.budget != kNone) --budget(pod.spec.budget);
      gang.lastEvicted = now;
      gang.demandIsStale |= gang.hasMaximum;
    }
  }
  journal_.clear();
}

void Cluster::bind(PodId id) {
  PodRecord& pod = pods[id];
  setHopeless(pod.spec.gang, false);
  const bool hasClaims = pod.shape->rules.attaches && !pod.shape->needs->claims.empty();
  if (hasClaims) {
    pod.spec.devices = devices.settle(id);
    countAttachments(id, -1);
  }
  pod.spec.state = model::PodState::Bound;
  pod.spec.node = nodes[pod.seat.node].spec.name;
  if (hasClaims) countAttachments(id, 1);
  pod.spec.started = now;
  pod.spec.boundByMuster = true;
  pod.boundInBatch = batch;
  if (pod.shape->request.sharesGpus()) pod.spec.gpus = deviceIndices(pod.seat.devices);
  --gangs[pod.spec.gang].pending;
  listAsPreemptible(id, 1);
  if (!pod.spec.standIn) decisions.bindings.push_back({id, pod.spec.node, deviceIndices(pod.seat.devices)});
}

void Cluster::recall(std::span<const PodId> ids) {
  for (const PodId id : ids) {
    model::Pod pending = pods[id].spec;
    pending.state = model::PodState::Pending;
    pending.node = {};
    pending.gpus.clear();
    pending.devices.clear();
    pending.started = 0;
    pending.boundByMuster = false;
    updatePod(id, std::move(pending));
    if (!pods[id].spec.standIn) decisions.nominations.push_back({id, {}});
  }
  if (ids.empty()) return;
  std::erase_if(decisions.bindings, [&](const model::Binding& binding) {
    return pods[binding.pod].spec.state == model::PodState::Pending;
  });
}

void Cluster::noteMove(PodId id, const Seat& before) {
  const PodRecord& pod = pods[id];
  ++version;
  if (pod.spec.gang != kNone) noteGangChange(pod.spec.gang);
  if (takesRoom(before.presence) && pod.seat.node != before.node) {
    if (changes.freedNodes.empty() || changes.freedNodes.back() != before.node)
      changes.freedNodes.push_back(before.node);
    changes.permanentRoom |= pod.spec.neverEnds;
    if (pod.shape->rules.attaches || !pod.spec.devices.empty()) changes.layout |= sharesAcrossNodes(pod);
    const QueueId queue = pod.spec.gang == kNone ? kNone : gangs[pod.spec.gang].queue;
    // A workload's quota goes with its grant, and not with its pods.
    const bool eases = queues.byFlavor(queue) ? pod.overage != nullptr : queue > kDefaultQueue;
    if (eases) changes.easedQueues.push_back(queue);
  }
  if (!rules.any() || (before.node == kNone && pod.seat.node == kNone)) return;
  for (const Term* term : rules.tiesOf(pod.spec, pod.shape->rules).matched) changes.terms.push_back(term->serial);
  for (const SharedTerm& term : pod.shape->rules.antiAffinity) changes.terms.push_back(term->serial);
}

void Cluster::noteGangChange(GangId id) {
  ++version;
  if (!gangs[id].changed) changes.gangs.push_back(id);
  gangs[id].changed = true;
}

bool Cluster::hasStarted(GangId id, std::span<const PodId> members) const {
  if (const auto& workload = gangs[id].workload) return workload->spec.grant && workload->admittedInBatch != batch;
  return std::ranges::any_of(members, [&](PodId member) { return hasStarted(pods[member]); });
}

bool Cluster::borrowsByGrants(QueueId leaf, Slot slot) const {
  WideAmount nominated = 0;
  for (const GangId id : nominatedWorkloads) {
    if (gangs[id].queue != leaf || gangs[id].workload->usageLifted) continue;
    for (const Draw& draw : gangs[id].workload->usage) nominated += draw.slot == slot ? draw.amount : 0;
  }
  return ledger.borrows(leaf, slot, -nominated);
}

bool Cluster::mayPlace(const GangRecord& gang) const {
  return gang.live && !gang.spec.frozen && gang.queue != kNone &&
         (queues[gang.queue].open || gang.hasStarted() || gang.spec.holdsWithoutPods);
}

int& Cluster::budget(model::BudgetId id) {
  if (id >= std::ssize(budgets_)) budgets_.resize(id + 1);
  return budgets_[id];
}

const Demand& Cluster::demand(GangId id) {
  GangRecord& gang = gangs[id];
  if (gang.demandIsStale) {
    gang.demandIsStale = false;
    std::vector<PodId> waiting;
    waiting.reserve(gang.pending);
    for (const PodId member : gang.pending > 0 ? gang.pods : std::span<const PodId>()) {
      const PodRecord& pod = pods[member];
      if (pod.spec.state == model::PodState::Pending && pod.seat.node == kNone && pod.leaf != kNone)
        waiting.push_back(member);
    }
    if (gang.hasMaximum) keepWithinMaximum(gang, waiting);
    gang.demand = demandOf(std::move(waiting));
  }
  for (MemberSet& group : gang.demand.groups) {
    while (group.remaining() > 0 && pods[group.pods[group.next]].seat.node != kNone) ++group.next;
  }
  std::erase_if(gang.demand.groups, [](const MemberSet& group) { return group.remaining() == 0; });
  return gang.demand;
}

// The lowest ranks get the places that a leaf has left. A pod with an overage may never get quota, so it comes last.
void Cluster::keepWithinMaximum(const GangRecord& gang, std::vector<PodId>& waiting) const {
  std::ranges::stable_sort(waiting, ranksBefore, [&](PodId id) -> std::string_view { return pods[id].spec.name; });
  std::ranges::stable_partition(waiting, [&](PodId id) { return pods[id].overage == nullptr; });
  std::vector<int> added(gang.parts.size());
  std::erase_if(waiting, [&](PodId id) {
    const int leaf = pods[id].leaf;
    return gang.parts[leaf].running + gang.parts[leaf].held + added[leaf]++ >= gang.spec.subgroups[leaf].maxPods;
  });
}

Demand Cluster::demandOf(std::vector<PodId> members) const {
  const auto byRank = [&](PodId left, PodId right) { return ranksBefore(pods[left].spec.name, pods[right].spec.name); };
  if (!std::ranges::is_sorted(members, byRank)) std::ranges::stable_sort(members, byRank);
  Demand demand;
  std::map<std::tuple<int, uint64_t, uint64_t, int>, size_t> known;
  size_t at = 0;
  const auto keyOf = [](const MemberSet& it) {
    return std::tuple(it.leaf, it.shape->serial, it.labelClass, it.taskPriority);
  };
  for (const PodId id : members) {
    const PodRecord& pod = pods[id];
    const MemberSet wanted{pod.leaf, pod.shape, rules.labelClass(pod.spec), pod.spec.taskPriority};
    if (!demand.groups.empty() && keyOf(demand.groups[at]) != keyOf(wanted)) {
      known.emplace(keyOf(demand.groups[at]), at);
      at = known.emplace(keyOf(wanted), demand.groups.size()).first->second;
    }
    if (at == demand.groups.size()) demand.groups.push_back(wanted);
    demand.groups[at].pods.push_back(id);
    demand.oldest = std::min(demand.oldest, pod.spec.created);
    demand.timeLimit = std::max(demand.timeLimit, pod.spec.timeLimit);
  }
  return demand;
}

Probe Cluster::probe(const model::Pod& pod, const Shape& shape) const {
  Probe made{&shape, rules.tiesOf(pod, shape.rules)};
  made.constrained = made.ties.constrain() || !shape.needs->hostPorts.empty();
  if (draining && !shape.filter->tiedToNode()) {
    made.constrained = true;
    made.endsAt = std::min(now + std::max<Duration>(pod.timeLimit, 1), kNever);
  }
  if (spareNodes > 0) {
    made.constrained = true;
    made.pod = &pod;
  }
  return made;
}

SpareRight Cluster::rightToSpare(const model::Pod& pod, const Shape& shape, GangId holder) const {
  const GangRecord& kept = gangs[holder];
  const bool isForAccelerators = kept.pods.empty() || std::ranges::any_of(kept.pods, [&](PodId member) {
                                   return model::usesAccelerators(*pods[member].spec.needs);
                                 });
  if (shape.filter->tiedToNode() || (!model::usesAccelerators(*pod.needs) && (isForAccelerators || pod.gang == kNone)))
    return SpareRight::Harmless;
  if (pod.gang == kNone) return SpareRight::Takes;
  const GangRecord& gang = gangs[ownerOf(pod.gang)];
  if (&gang == &kept) return SpareRight::Harmless;
  if (gang.queue == kNone || kept.queue == kNone || gang.spec.critical) return SpareRight::Takes;

  const auto borrows = [&](QueueId leaf) {
    return queues.byFlavor(leaf) ? ledger.borrowsAtAll(leaf) : queues.isAboveQuota(leaf);
  };
  const bool anyUnqueued = gang.queue == kDefaultQueue || kept.queue == kDefaultQueue;
  bool outranks = false;
  if (gang.queue == kept.queue || (anyUnqueued && (gang.workload || kept.workload))) {
    outranks =
        gang.queue == kept.queue ? gang.spec.priority > kept.spec.priority : gang.podPriority() > kept.podPriority();
  } else if (anyUnqueued) {
    outranks = kept.queue == kDefaultQueue && gang.spec.priority >= kept.spec.priority;
  } else {
    outranks = borrows(kept.queue) && !borrows(gang.queue);
  }
  if (outranks && kept.spec.preemptible && gang.spec.mayPreempt) return SpareRight::Takes;
  const bool shielded = !gang.spec.preemptible || !pod.evictable || (gang.workload && gang.workload->spec.shielded);
  return shielded ? SpareRight::Barred : SpareRight::Borrows;
}

Refusal Cluster::refusal(const Probe& probe, NodeId node, bool lasting) {
  if (!nodes[node].room.fits(probe.request())) return Refusal::Room;
  if (!probe.constrained) return Refusal::None;
  if (draining && probe.endsAt > nodes[node].spec.drainBy) return Refusal::Draining;
  if (std::ranges::find(probe.avoided, node) != probe.avoided.end() || nodes[node].spec.faults > probe.mostFaults)
    return Refusal::Avoided;
  if (probe.pod != nullptr && nodes[node].spareOf != kNone) {
    const SpareRight right = rightToSpare(*probe.pod, *probe.shape, nodes[node].spareOf);
    if (right == SpareRight::Barred || (probe.leavesSpares && right != SpareRight::Harmless)) return Refusal::Spare;
  }
  for (const model::HostPort& wanted : probe.shape->needs->hostPorts) {
    if (std::ranges::any_of(nodes[node].ports, [&](const auto* taken) { return portsCollide(wanted, *taken); }))
      return Refusal::HostPort;
  }
  Refusal found = rules.check(probe.ties, node, lasting);
  if (found != Refusal::None || !probe.shape->rules.attaches) return found;
  found = volumes.check(probe.shape->needs->volumes, node);
  return found != Refusal::None || devices.fit(probe.shape->needs->claims, node) ? found : Refusal::Devices;
}

Breach Cluster::breach(PodId id, NodeId node) {
  const PodRecord& pod = pods[id];
  const GangRecord& gang = gangs[pod.spec.gang];
  if (gang.workload) return flavorBreach(pod);
  if (gang.candidateOf != kNone || (node != kNone && !nodes[node].spec.countsTowardsShares)) return {};
  const int thousandths = node == kNone ? pod.thousandths : nodes[node].room.thousandths(pod.shape->request.share);
  return queues.breach(gang.queue, pod.shape->request, thousandths, gang.spec.preemptible);
}

// A grant covers its pods unless some have an overage. The limit then holds for the pods that are bound: grants with no
// pod running give way, or workloads that fill the quota between them could all wait for ever.
Breach Cluster::flavorBreach(const PodRecord& pod) {
  if (pod.spec.standIn || (!pod.overage && overages_ == 0) || !queues.byFlavor(pod.queue)) return {};
  const SupposedUsage seated(ledger, pod.queue, pod.overage ? *pod.overage : Usage(), 1);
  const WorkloadRecord& workload = *gangs[pod.spec.gang].workload;
  // A plan lifts its claimant's usage.
  const SupposedUsage own(ledger, pod.queue, workload.usageLifted ? workload.usage : Usage(), 1);
  Usage drawn = workload.usage;
  if (pod.overage) drawn.insert(drawn.end(), pod.overage->begin(), pod.overage->end());
  const auto overdrawn = [&](const Draw& draw) { return draw.amount > 0 && ledger.free(pod.queue, draw.slot) < 0; };
  if (std::ranges::none_of(drawn, overdrawn)) return {};

  const Trial trial(*this);
  const auto runs = [&](PodId id) { return pods[id].seat.presence == Presence::Running && !pods[id].spec.standIn; };
  ledger.forEachLeaf(ledger.topOf(pod.queue), [&](QueueId leaf) {
    for (const GangId holder : queues[leaf].holders) {
      const GangRecord& other = gangs[holder];
      if (holder != pod.spec.gang && other.workload->spec.placed && std::ranges::none_of(other.pods, runs))
        liftUsage(holder);
    }
  });
  const auto found = std::ranges::find_if(drawn, overdrawn);
  if (found == drawn.end()) return {};
  return {.queue = ledger.topOf(pod.queue), .dim = dimOf(found->slot), .allowed = model::kUnlimited, .ofFlavor = true};
}

}  // namespace muster::engine
