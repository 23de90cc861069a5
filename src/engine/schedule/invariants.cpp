#include "engine/schedule/invariants.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace muster::engine {
namespace {

using model::PodState;

void require(bool holds, std::string_view what, std::string_view about) {
  if (!holds) throw std::logic_error(fmt::format("broken invariant: {} ({})", what, about));
}

void checkNodes(const Cluster& cluster) {
  for (NodeId id{}; id < cluster.nodes.end(); ++id) {
    const NodeState& node = cluster.nodes[id];
    Room room = node.whole;
    for (const PodId resident : node.pods) {
      const PodRecord& pod = cluster.pods[resident];
      require(pod.seat.node == id && takesRoom(pod.seat.presence), "a node lists the pods that sit on it",
              pod.spec.name);
      room.take(pod.shape->request, pod.seat.devices);
    }
    require(!node.present || room.lanes() == node.room.lanes(), "a node's room is what its pods leave",
            node.spec.name.view());
  }
}

void checkPod(const Mechanism& parts, PodId id) {
  const Cluster& cluster = parts.cluster;
  const PodRecord& pod = cluster.pods[id];
  const Presence presence = pod.seat.presence;
  const std::string& name = pod.spec.name;
  require(presence != Presence::Evicted, "no eviction is left half made", name);
  require((pod.spec.state == PodState::Bound) == (presence == Presence::Running), "bound pods run", name);
  require((pod.spec.state == PodState::Terminating) == (presence == Presence::Leaving), "terminating pods leave", name);
  require((presence == Presence::Leaving) == cluster.terminating.contains(id), "terminating pods are listed", name);
  if (!isHeld(presence)) return;
  const auto covers = [&](const Holds::Hold& hold) {
    return hold.reserved == (presence == Presence::Reserved) &&
           std::ranges::count(hold.placements, id, &Placement::pod) == 1;
  };
  require(std::ranges::any_of(parts.holds.of(cluster.ownerOf(pod.spec.gang)), covers), "held room has a hold", name);
}

void checkGang(const Mechanism& parts, GangId id) {
  const Cluster& cluster = parts.cluster;
  const GangRecord& gang = cluster.gangs[id];
  const std::string& name = gang.spec.name;
  const auto count = [&](const auto& test) {
    return std::ranges::count_if(gang.pods, [&](PodId member) { return test(cluster.pods[member]); });
  };
  require(count([&](const PodRecord& it) { return it.spec.gang != id; }) == 0, "a gang lists its own pods", name);
  require(count([](const PodRecord& it) { return it.seat.presence == Presence::Running; }) == gang.running,
          "a gang counts its running pods", name);
  require(count([](const PodRecord& it) { return it.seat.presence == Presence::Nominated; }) == gang.nominated,
          "a gang counts its nominated pods", name);
  require(count([](const PodRecord& it) { return it.spec.state == PodState::Pending; }) == gang.pending,
          "a gang counts its pending pods", name);
  for (int part = 0; part < std::ssize(gang.parts); ++part) {
    const auto runs = [&](const PodRecord& it) {
      return it.seat.presence == Presence::Running && it.leaf != kNone && gang.contains(part, it.leaf);
    };
    require(count(runs) == gang.parts[part].running, "a subgroup counts its running pods", name);
  }
  const auto holds = parts.holds.of(cluster.ownerOf(id));
  if (gang.candidateOf != kNone)
    require(!holds.empty() && holds.front().candidate && holds.front().candidate->gang() == id,
            "only a held candidate outlives a decision", name);
  const Line* line = parts.waitList.lineOf(id);
  require(line == nullptr || line->queue == gang.queue, "a gang waits in its own queue", name);
  if (!gang.workload) return;
  const bool nominated = !holds.empty() && holds.front().candidate && !holds.front().reserved;
  require(!gang.workload->usageLifted && !gang.workload->shedUsageLifted, "no usage is left lifted", name);
  require(gang.workload->usage.empty() || gang.workload->spec.grant || nominated,
          "usage comes from a grant or a nomination", name);
  const bool rests = gang.restsUntil > cluster.now || parts.workloads.stopDueAt(id);
  require(!waitsForGrant(cluster, gang) || line != nullptr || nominated || rests, "a waiting workload is in line",
          name);
}

void checkQueue(Cluster& cluster, QueueId leaf) {
  Charge running(cluster.queues.dims());
  Usage usage;
  for (PodId id{}; id < cluster.pods.end(); ++id) {
    const PodRecord& pod = cluster.pods[id];
    if (pod.queue != leaf || !takesRoom(pod.seat.presence)) continue;
    const bool uses = pod.seat.presence == Presence::Running || pod.seat.presence == Presence::Nominated;
    for (const Draw& draw : pod.overage&& uses ? *pod.overage : Usage()) drawOn(usage, draw.slot) += draw.amount;
    const NodeState& node = cluster.nodes[pod.seat.node];
    if (!cluster.queues.byFlavor(leaf) && node.spec.countsTowardsShares)
      cluster.queues.addTo(running, pod.shape->request,
                           std::min(node.room.thousandths(pod.shape->request.share), model::kWholeDevice));
  }
  const QueueNode& queue = cluster.queues[leaf];
  for (Dim dim = 0; dim < cluster.queues.dims(); ++dim)
    require(std::abs(running[dim] - queue.accounts[dim].charged) < 1, "a queue is charged for its pods",
            queue.spec.name);
  for (GangId id{}; id < cluster.gangs.end(); ++id) {
    const GangRecord& gang = cluster.gangs[id];
    if (gang.queue != leaf || !gang.workload) continue;
    for (const Draw& draw : gang.workload->usage) drawOn(usage, draw.slot) += draw.amount;
  }
  for (Slot slot = 0; cluster.queues.byFlavor(leaf) && slot < cluster.ledger.slots(); ++slot)
    require(drawOn(usage, slot) == cluster.ledger.used(leaf, slot), "a queue is charged for its workloads",
            queue.spec.name);
}

}  // namespace

void checkInvariants(const Mechanism& mechanism) {
  Cluster& cluster = mechanism.cluster;
  require(cluster.mark() == 0, "no trial is open", "the journal");
  checkNodes(cluster);
  for (PodId id{}; id < cluster.pods.end(); ++id) {
    if (cluster.pods[id].serial != 0) checkPod(mechanism, id);
  }
  for (GangId id{}; id < cluster.gangs.end(); ++id) {
    if (cluster.gangs[id].live && !cluster.gangs[id].changed) checkGang(mechanism, id);
  }
  for (QueueId id = kDefaultQueue; id < cluster.queues.end(); ++id) {
    if (cluster.queues[id].children.empty()) checkQueue(cluster, id);
  }
}

}  // namespace muster::engine
