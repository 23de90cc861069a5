// The part of Cluster that moves pods on and off nodes.

#include "engine/state/cluster.h"

namespace muster::engine {
namespace {

bool portsCollide(const model::HostPort& left, const model::HostPort& right) {
  return left.port == right.port && left.protocol == right.protocol &&
         (left.address.empty() || right.address.empty() || left.address == right.address);
}

}  // namespace

void Cluster::seat(PodId id, Seat seat) {
  journal_.push_back({id, pods[id].seat});
  move(id, seat);
}

void Cluster::undo(size_t mark) {
  for (; journal_.size() > mark; journal_.pop_back()) move(journal_.back().pod, journal_.back().before);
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
  if (presence == Presence::Evicted && pod.spec.budget != kNone) budget(pod.spec.budget) -= sign;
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
  const int claimed = presence == Presence::Claimed ? sign : 0;
  if (gang != nullptr) {
    gang->running += running;
    gang->claimed += claimed;
    for (int part = pod.leaf; part != kNone; part = gang->parentOf(part)) {
      gang->parts[part].running += running;
      gang->parts[part].held += isHeld(presence) ? sign : 0;
    }
  }

  const int thousandths = std::min(node.room.thousandths(request.share), model::kWholeDevice);
  if (gang == nullptr || gang->queue == kNone) {
    if (node.present && node.spec.ready && node.spec.countsTowardsShares)
      queues.addCapacity(request, thousandths, -sign);
    return;
  }
  if (node.spec.countsTowardsShares) {
    queues.addUse(gang->queue, request, thousandths,
                  {sign, gang->spec.preemptible ? 0 : sign, running + claimed, running});
  } else {
    queues.addDemand(gang->queue, request, pod.thousandths, -sign);
  }
}

void Cluster::countAttachments(PodId id, int sign) {
  const PodRecord& pod = pods[id];
  devices.count(id, pod.spec, pod.seat.node, pod.seat.presence, sign);
  volumes.count(pod.shape->needs->volumes, pod.seat.node, sign);
}

// Whether the pod's leaving may let another onto a different node.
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
  std::vector<PodId>& peers = byPriority[gang.spec.priority];
  enlist(peers, id, &PodRecord::indexAmongPreemptible, sign);
  if (peers.empty()) byPriority.erase(gang.spec.priority);
}

void Cluster::commit() {
  for (const auto& [id, before] : journal_) {
    PodRecord& pod = pods[id];
    noteMove(id, before);
    if (pod.spec.gang == kNone) continue;
    GangRecord& gang = gangs[pod.spec.gang];
    if (isHeld(before.presence) && pod.seat.presence == Presence::None) gang.demandIsStale = true;
    if (pod.seat.presence == Presence::Running && pod.spec.state == model::PodState::Pending) {
      const bool hasClaims = pod.shape->rules.attaches && !pod.shape->needs->claims.empty();
      if (hasClaims) pod.spec.devices = devices.settle(id), countAttachments(id, -1);
      pod.spec.state = model::PodState::Bound;
      pod.spec.node = nodes[pod.seat.node].spec.name;
      if (hasClaims) countAttachments(id, 1);
      pod.spec.started = now;
      pod.spec.boundByMuster = true;
      if (pod.shape->request.sharesGpus()) pod.spec.gpus = deviceIndices(pod.seat.devices);
      --gang.pending;
      listAsPreemptible(id, 1);
      gang.lastBoundInBatch = batch;
    } else if (pod.seat.presence == Presence::Leaving && pod.spec.state == model::PodState::Bound) {
      pod.spec.state = model::PodState::Terminating;
      pod.spec.goneBy = now + pod.spec.gracePeriod;
      terminating.insert(id);
      listAsPreemptible(id, -1);
      if (pod.spec.budget != kNone) --budget(pod.spec.budget);
      gang.lastEvicted = now;
    }
  }
  journal_.clear();
}

int64_t Cluster::chargeBrake(PodId id) {
  const PodRecord& pod = pods[id];
  if (pod.spec.standIn) return 0;
  const int64_t before = brake.taken();
  brake.charge(pod.spec.needs->requests, 1);
  brake.chargeShare(pod.thousandths * pod.shape->request.share.devices);
  return brake.taken() - before;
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
    if (queue > kDefaultQueue) changes.easedQueues.push_back(queue);
  }
  if (!rules.any() || (before.node == kNone && pod.seat.node == kNone)) return;
  for (const Term* term : rules.tiesOf(pod.spec, pod.shape->rules).matched) changes.terms.push_back(term->serial);
  for (const SharedTerm& term : pod.shape->rules.antiAffinity) changes.terms.push_back(term->serial);
}

void Cluster::noteGangChange(GangId id) {
  ++version;
  if (!std::exchange(gangs[id].changed, true)) changes.gangs.push_back(id);
}

int& Cluster::budget(model::BudgetId id) {
  if (id >= std::ssize(budgets_)) budgets_.resize(id + 1);
  return budgets_[id];
}

const Demand& Cluster::demand(GangId id) {
  GangRecord& gang = gangs[id];
  if (std::exchange(gang.demandIsStale, false)) {
    std::vector<PodId> waiting;
    waiting.reserve(gang.pending);
    for (const PodId member : gang.pending > 0 ? gang.pods : std::span<const PodId>()) {
      const PodRecord& pod = pods[member];
      if (pod.spec.state == model::PodState::Pending && pod.seat.node == kNone && pod.leaf != kNone)
        waiting.push_back(member);
    }
    gang.demand = demandOf(std::move(waiting));
  }
  for (Group& group : gang.demand.groups) {
    while (group.remaining() > 0 && pods[group.pods[group.next]].seat.node != kNone) ++group.next;
  }
  std::erase_if(gang.demand.groups, [](const Group& group) { return group.remaining() == 0; });
  return gang.demand;
}

Demand Cluster::demandOf(std::vector<PodId> members) const {
  const auto byRank = [&](PodId left, PodId right) { return ranksBefore(pods[left].spec.name, pods[right].spec.name); };
  if (!std::ranges::is_sorted(members, byRank)) std::ranges::stable_sort(members, byRank);
  Demand demand;
  std::map<std::tuple<int, uint64_t, uint64_t, int>, size_t> known;
  size_t at = 0;
  const auto keyOf = [](const Group& it) {
    return std::tuple(it.leaf, it.shape->serial, it.labelClass, it.taskPriority);
  };
  for (const PodId id : members) {
    const PodRecord& pod = pods[id];
    const Group wanted{pod.leaf, pod.shape, rules.labelClass(pod.spec), pod.spec.taskPriority};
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
  return made;
}

Refusal Cluster::refusal(const Probe& probe, NodeId node, bool lasting) {
  if (!nodes[node].room.fits(probe.request())) return Refusal::Room;
  if (!probe.constrained) return Refusal::None;
  if (draining && probe.endsAt > nodes[node].spec.drainBy) return Refusal::Draining;
  if (std::ranges::find(probe.avoided, node) != probe.avoided.end()) return Refusal::Avoided;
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
  if (node != kNone && !nodes[node].spec.countsTowardsShares) return {};
  const int thousandths = node == kNone ? pod.thousandths : nodes[node].room.thousandths(pod.shape->request.share);
  return queues.breach(gang.queue, pod.shape->request, thousandths, gang.spec.preemptible);
}

}  // namespace muster::engine
