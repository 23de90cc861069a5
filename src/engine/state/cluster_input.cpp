// This part of Cluster takes in changes from outside.
#include <bit>

#include "engine/state/cluster.h"

namespace muster::engine {
namespace {

using model::PodState;

bool sitsAlike(const model::Pod& known, const model::Pod& update) {
  const bool sameLabels =
      known.labels == update.labels || (known.labels && update.labels && *known.labels == *update.labels);
  const bool samePlace =
      known.state == PodState::Pending || (known.node == update.node && known.devices == update.devices &&
                                           (update.gpus.empty() || update.gpus == known.gpus));
  return known.state == update.state && known.needs == update.needs && known.gang == update.gang &&
         known.subgroup == update.subgroup && known.taskPriority == update.taskPriority &&
         known.namespaceName == update.namespaceName && sameLabels && samePlace;
}

DeviceSet statedDevices(const model::Pod& pod) {
  DeviceSet devices = 0;
  for (const int index : pod.gpus) devices |= index >= 0 && index < 64 ? DeviceSet{1} << index : 0;
  return std::popcount(devices) == pod.needs->gpuShare.devices ? devices : 0;
}

}  // namespace

model::Resources countedOnce(model::Resources allocatable) {
  if (model::amountOf(allocatable, model::kGpu) + model::amountOf(allocatable, model::kAmdGpu) > 0)
    std::erase_if(allocatable, [](const model::Amount& it) { return it.resource.view() == model::kClaimedGpu; });
  return allocatable;
}

Cluster::Cluster(const model::Settings& chosen)
    : settings(chosen),
      rules(nodes, [this](const auto* anchor, const auto& visit) { forEachPlaced(anchor, visit); }),
      shapes(nodes, rules),
      queues(nodes.dimensions, settings) {}

void Cluster::setNode(const Symbol& name, const model::Node* spec) {
  const NodeId id = spec != nullptr ? nodes.findOrAdd(name) : nodes.find(name);
  if (id != kNone) describeNode(id, spec != nullptr ? std::optional(withImpliedTaints(*spec)) : std::nullopt);
}

void Cluster::describeNode(NodeId id, std::optional<model::Node> described) {
  NodeState& node = nodes[id];
  if (described) devices.countOn(*described);
  if (node.present && node.spec == described) return;

  const std::vector<PodId> residents = node.pods;
  for (const PodId pod : residents) count(pod, -1);
  countCapacity(id, -1);
  nodes.describe(id, described ? &*described : nullptr);
  countCapacity(id, 1);
  for (const PodId pod : residents) {
    count(pod, 1);
    if (isHeld(pods[pod].seat.presence)) changes.upsetHolds.push_back(pods[pod].spec.gang);
  }
  if (const int64_t memory = node.spec.gpuMemoryMib;
      memory > 0 && (smallestGpuMemory_ == 0 || memory < smallestGpuMemory_))
    smallestGpuMemory_ = memory;
  mostFaults = std::max(mostFaults, node.spec.faults);
  changes.freedNodes.push_back(id);
  changes.layout = true;
  evictionGraph.noteOutsideChange();
  ++version;
  nodes.forgetIfUnused(id);
}

void Cluster::countCapacity(NodeId id, int sign) {
  if (nodes[id].present)
    countAgainstCapacity(id, Request({.requests = countedOnce(nodes[id].spec.allocatable)}, nodes.dimensions), 0,
                         -sign);
}

void Cluster::setUsable(NodeId id, bool usable) {
  if (id >= std::ssize(unusable_)) unusable_.resize(nodes.end());
  if (unusable_[id] != usable) return;
  const auto countAll = [&](int sign) {
    countCapacity(id, sign);
    for (const PodId resident : nodes[id].pods) {
      const PodRecord& pod = pods[resident];
      if (pod.queue != kNone && !queues.byFlavor(pod.queue)) continue;
      const int thousandths = std::min(nodes[id].room.thousandths(pod.shape->request.share), model::kWholeDevice);
      countAgainstCapacity(id, pod.shape->request, thousandths, sign);
    }
  };
  countAll(-1);
  unusable_[id] = !usable;
  countAll(1);
}

void Cluster::setDevice(DeviceId id, const model::Device* spec) {
  const model::Device* known = devices.find(id);
  const Symbol formerNode = known != nullptr ? known->node : Symbol();
  devices.set(id, spec);
  for (const Symbol& name : {formerNode, spec != nullptr ? spec->node : Symbol()}) {
    if (const NodeId node = nodes.find(name); node != kNone && nodes[node].present)
      describeNode(node, nodes[node].spec);
  }
  ++version;
  // Even a device that goes can help: a claim for all of them then asks for fewer.
  if (spec == nullptr || !spec->taken) noteRoomOn(spec != nullptr ? spec->node : formerNode);
}

void Cluster::setAttachLimits(const Symbol& node, model::Resources limits) {
  volumes.setLimits(node, std::move(limits));
  ++version;
  noteRoomOn(node);
}

// Something that no pod held came free there or, with no name, for several nodes.
void Cluster::noteRoomOn(const Symbol& node) {
  if (const NodeId id = nodes.find(node); id != kNone) changes.freedNodes.push_back(id);
  changes.layout |= node.empty();
  changes.permanentRoom = true;
}

void Cluster::setNamespaceLabels(const Symbol& name, const model::Labels& labels) {
  rules.setNamespaceLabels(name, labels);
  changes.layout |= rules.any();
  ++version;
}

void Cluster::setQueues(const std::vector<model::Queue>& specs) {
  if (specs == queueSpecs_) return;
  queueSpecs_ = specs;
  const auto forEachMember = [&](auto visit) {
    for (PodId id{}; id < pods.end(); ++id) {
      if (pods[id].spec.gang != kNone) visit(id);
    }
  };
  forEachMember([&](PodId id) { count(id, -1), link(id, -1); });
  queues.replace(specs);
  ledger.reset();
  ++usageVersion;
  changes.easedQueues.clear();
  for (GangId id{}; id < gangs.end(); ++id) {
    if (!gangs[id].live) continue;
    shapeGang(gangs[id], gangs[id].spec);
    if (gangs[id].workload) countUsage(id, 1);
    noteGangChange(id);
  }
  forEachMember([&](PodId id) {
    link(id, 1), count(id, 1);
    if (isHeld(pods[id].seat.presence)) changes.upsetHolds.push_back(pods[id].spec.gang);
  });
  changes.queues = true;
  ++version;
}

void Cluster::setUsage(GangId id, Usage usage) {
  WorkloadRecord& workload = *gangs[id].workload;
  const bool holds = !usage.empty();
  stoppingWorkloads.erase(id);
  nominatedWorkloads.erase(id);
  shrinkingWorkloads.erase(id);
  if (holds && !workload.shedUsage.empty()) shrinkingWorkloads.insert(id);
  if (holds && !workload.spec.grant) nominatedWorkloads.insert(id);
  if (holds && workload.spec.grant && workload.spec.evicting) stoppingWorkloads.insert(id);
  if (usage == workload.usage) return;
  countUsage(id, -1);
  workload.usage = std::move(usage);
  countUsage(id, 1);
  ++usageVersion;
  ++version;
}

void Cluster::countUsage(GangId id, int sign) {
  const GangRecord& gang = gangs[id];
  if (!queues.byFlavor(gang.queue) || gang.workload->usage.empty()) return;
  ledger.add(gang.queue, gang.workload->usage, sign);
  if (sign > 0) {
    queues[gang.queue].holders.insert(id);
  } else {
    queues[gang.queue].holders.erase(id);
  }
}

void Cluster::setHopeless(GangId id, bool hopeless) {
  GangRecord& gang = gangs[id];
  if (gang.hopeless == hopeless) return;
  gang.hopeless = hopeless;
  for (const PodId member : gang.pods) {
    if (pods[member].spec.state == PodState::Pending) countDemand(pods[member], hopeless ? -1 : 1);
  }
}

void Cluster::noteLostNode(GangId id, const Symbol& node) {
  std::vector<Symbol>& lost = lostNodes[id].nodes;
  if (std::ranges::count(lost, node) == 0) lost.push_back(node);
  noteGangChange(id);
}

void Cluster::setBudget(model::BudgetId id, int allowed) {
  if (budget(id) != allowed) ++version;
  budget(id) = allowed;
}

void Cluster::shapeGang(GangRecord& gang, model::Gang spec) {
  gang.spec = std::move(spec);
  gang.live = true;
  gang.queue = queues.find(gang.spec.queue);
  if (gang.queue != kNone && !queues[gang.queue].children.empty()) gang.queue = kNone;
  gang.parts.assign(gang.spec.subgroups.size(), {});
  gang.hasTopology = gang.hasMaximum = false;
  for (int index = 1; index < std::ssize(gang.parts); ++index)
    gang.parts[gang.parentOf(index)].children.push_back(index);
  for (size_t index = 0; index < gang.parts.size(); ++index) {
    const model::Subgroup& subgroup = gang.spec.subgroups[index];
    Part& part = gang.parts[index];
    part.minPods = subgroup.minPods;
    part.released = subgroup.released;
    part.minChildren =
        subgroup.minChildren == model::kAllChildren ? static_cast<int>(part.children.size()) : subgroup.minChildren;
    gang.hasMaximum |= subgroup.maxPods != model::kAnyNumber;
    gang.hasTopology |= subgroup.topology.required >= 0 || subgroup.topology.preferred >= 0;
  }
}

GangId Cluster::addGang(model::Gang spec) {
  const GangId id = gangs.add();
  shapeGang(gangs[id], std::move(spec));
  noteGangChange(id);
  return id;
}

void Cluster::updateGang(GangId id, model::Gang spec) {
  GangRecord& gang = gangs[id];
  if (gang.spec == spec) return;
  if (gang.parts[0].held > 0) changes.upsetHolds.push_back(id);
  const std::vector<PodId> members = gang.pods;
  for (const PodId pod : members) count(pod, -1), link(pod, -1);
  if (queues.isNamedFairShare(gang.queue)) changes.easedQueues.push_back(gang.queue);
  shapeGang(gang, std::move(spec));
  for (const PodId pod : members) link(pod, 1), count(pod, 1);
  noteGangChange(id);
}

void Cluster::removeGang(GangId id) {
  noteGangChange(id);
  if (!lostNodes.empty()) lostNodes.erase(id);
  gangs.remove(id);
  gangs[id].changed = true;
}

// Adds the pod to its gang and to its queue's demand, or takes it out.
void Cluster::link(PodId id, int sign) {
  PodRecord& pod = pods[id];
  if (pod.spec.gang == kNone) return;
  GangRecord& gang = gangs[pod.spec.gang];
  if (sign > 0) {
    const int subgroup = pod.spec.subgroup;
    pod.leaf =
        subgroup >= 0 && subgroup < std::ssize(gang.parts) && gang.parts[subgroup].children.empty() ? subgroup : kNone;
  }
  pod.queue = gang.queue;
  enlist(gang.pods, id, &PodRecord::indexInGang, sign);
  if (pod.spec.state == PodState::Bound) listAsPreemptible(id, sign);
  if (pod.spec.state == PodState::Pending) gang.pending += sign;
  gang.demandIsStale |= pod.spec.state == PodState::Pending || gang.hasMaximum;
  pod.overage = sign > 0 && gang.workload && !pod.spec.standIn ? overageOf(pod) : nullptr;
  if (pod.spec.state == PodState::Succeeded) {
    for (int part = pod.leaf; part != kNone; part = gang.parentOf(part)) gang.parts[part].succeeded += sign;
  } else if (pod.spec.state != PodState::Gated && (!gang.hopeless || pod.spec.state != PodState::Pending)) {
    // Terminating pods count, or a victim's queue would lose share for having lost work.
    countDemand(pod, sign);
  }
  if (sign < 0) pod.queue = kNone;
  noteGangChange(pod.spec.gang);
}

void Cluster::countDemand(const PodRecord& pod, int sign) {
  if (pod.queue == kNone || queues.byFlavor(pod.queue)) return;
  queues.addDemand(pod.queue, pod.shape->request, pod.thousandths, sign);
  if (pod.queue == kDefaultQueue) return;
  auto& filters = queues[pod.queue].filters;
  const int count = filters[pod.shape->filter] += sign;
  if (count == 0) filters.erase(pod.shape->filter);
  changes.filters |= count == (sign > 0 ? 1 : 0);
}

// A real pod may ask for more than its template said, as when a webhook adds a sidecar.
std::unique_ptr<Usage> Cluster::overageOf(const PodRecord& pod) {
  const GangRecord& gang = gangs[pod.spec.gang];
  const WorkloadRecord& workload = *gang.workload;
  const size_t index = workload.podSetOf(pod.leaf);
  if (!queues.byFlavor(gang.queue) || !workload.spec.grant ||
      index >= std::min(workload.spec.podSets.size(), workload.spec.grant->podSets.size()))
    return nullptr;
  const model::Resources& expected = workload.spec.podSets[index].needs->requests;
  const std::vector<model::FlavorCharge>& granted = workload.spec.grant->podSets[index].charges;
  Usage overage;
  for (const model::FlavorGroup& group : queues[gang.queue].spec.admission->groups) {
    const auto sibling = std::ranges::find_first_of(granted, group.resources, {}, &model::FlavorCharge::resource);
    for (const Symbol& resource : group.flavors.empty() ? std::span<const Symbol>() : group.resources) {
      const int64_t more =
          model::amountOf(pod.spec.needs->requests, resource.view()) - model::amountOf(expected, resource.view());
      const Symbol& flavor = sibling != granted.end() ? sibling->flavor : group.flavors.front();
      if (more > 0) overage.push_back({ledger.slotOf(flavor, resource), more});
    }
  }
  return overage.empty() ? nullptr : std::make_unique<Usage>(std::move(overage));
}

PodId Cluster::addPod(model::Pod spec) {
  const PodId id = pods.add();
  pods[id].serial = ++podsMade_;
  install(id, std::move(spec), {});
  return id;
}

void Cluster::updatePod(PodId id, model::Pod spec) {
  PodRecord& pod = pods[id];
  if (pod.spec.state == PodState::Terminating && (spec.state == PodState::Bound || spec.goneBy != pod.spec.goneBy)) {
    changes.evictionUndone = true;
  }
  if (sitsAlike(pod.spec, spec)) {
    if (spec.gpus.empty()) spec.gpus = pod.spec.gpus;
    if (spec.evictable != pod.spec.evictable || spec.drainable != pod.spec.drainable || spec.budget != pod.spec.budget)
      ++version;
    if (spec.state == PodState::Pending && spec.timeLimit != pod.spec.timeLimit) link(id, -1), link(id, 1);
    pod.spec = std::move(spec);
    return;
  }
  const Seat before = pod.seat;
  const Shape& oldShape = *pod.shape;
  withdraw(id);
  install(id, std::move(spec), before);
  shapes.release(oldShape);
  if (before.node != kNone) nodes.forgetIfUnused(before.node);
}

void Cluster::removePod(PodId id) {
  const NodeId node = pods[id].seat.node;
  withdraw(id);
  shapes.release(*pods[id].shape);
  pods.remove(id);
  if (node != kNone) nodes.forgetIfUnused(node);
}

void Cluster::install(PodId id, model::Pod spec, const Seat& before) {
  PodRecord& pod = pods[id];
  const bool sameNeeds = pod.shape != nullptr && pod.shape->needs == spec.needs;
  pod.spec = std::move(spec);
  pod.shape = &shapes.acquire(pod.spec.needs);
  const Request& request = pod.shape->request;
  Room typical;
  typical.setGpuMemory(smallestGpuMemory_);
  pod.thousandths = std::min(typical.thousandths(request.share), model::kWholeDevice);
  link(id, 1);
  indexLabels(id, 1);
  ++version;

  if (classEpoch_ != rules.classEpoch()) {
    classEpoch_ = rules.classEpoch();
    for (GangId gang{}; gang < gangs.end(); ++gang) {
      if (gangs[gang].pending == 0) continue;
      gangs[gang].demandIsStale = true;
      noteGangChange(gang);
    }
  }
  const PodState state = pod.spec.state;
  if (state == PodState::Pending && !pod.spec.node.empty() && pod.spec.gang != kNone)
    changes.upsetHolds.push_back(pod.spec.gang);
  if (state != PodState::Bound && state != PodState::Terminating) return;

  if (state == PodState::Terminating) terminating.insert(id);
  Seat seat{nodes.findOrAdd(pod.spec.node), state == PodState::Bound ? Presence::Running : Presence::Leaving};
  if (request.sharesGpus()) seat.devices = statedDevices(pod.spec);
  if (seat.devices == 0 && sameNeeds && before.node == seat.node) seat.devices = before.devices;
  if (seat.devices == 0) seat.devices = nodes[seat.node].room.chooseDevices(request);
  move(id, seat);
  noteMove(id, {});
  // Another leader's reservations are not on record, so a gang that waited long enough for one is taken to have had it.
  const Duration waited = pod.spec.started - pod.spec.created;
  if (pod.spec.boundByMuster && pod.spec.gang != kNone && before.presence != Presence::Running &&
      state == PodState::Bound && settings.reserve && waited >= settings.reserveAfter)
    gangs[pod.spec.gang].shieldFor(pod.spec.started, pod.spec.created);
}

void Cluster::withdraw(PodId id) {
  const Seat before = pods[id].seat;
  // A placed pod leaves its gang's demand only when that is next read, which must be while it has its seat.
  if (const GangId gang = pods[id].spec.gang; gang != kNone && !gangs[gang].demandIsStale) demand(gang);
  if (isHeld(before.presence)) changes.upsetHolds.push_back(pods[id].spec.gang);
  move(id, {});
  noteMove(id, before);
  link(id, -1);
  indexLabels(id, -1);
  terminating.erase(id);
}

void Cluster::indexLabels(PodId id, int sign) {
  if (podsByLabel_.empty() || !pods[id].spec.labels) return;
  for (const auto& [key, value] : *pods[id].spec.labels) {
    const auto indexed = podsByLabel_.find(key);
    if (indexed == podsByLabel_.end()) continue;
    std::set<PodId>& holders = indexed->second[value];
    if (sign > 0) {
      holders.insert(id);
    } else if (holders.erase(id); holders.empty()) {
      indexed->second.erase(value);
    }
  }
}

void Cluster::forEachPlaced(const model::Requirement* anchor, const PodRules::PlacedPod& visit) {
  const auto offer = [&](PodId id) {
    const PodRecord& pod = pods[id];
    if (takesRoom(pod.seat.presence)) visit(pod.spec, pod.seat.node, pod.seat.presence);
  };
  if (anchor == nullptr) {
    for (PodId id{}; id < pods.end(); ++id) offer(id);
    return;
  }
  const auto [indexed, added] = podsByLabel_.try_emplace(anchor->key);
  for (PodId id{}; added && id < pods.end(); ++id) {
    const auto& labels = pods[id].spec.labels;
    if (!labels) continue;
    if (const Symbol* value = model::findLabel(*labels, anchor->key)) indexed->second[*value].insert(id);
  }
  for (const Symbol& value : std::set(anchor->values.begin(), anchor->values.end())) {
    if (const auto found = indexed->second.find(value); found != indexed->second.end())
      std::ranges::for_each(found->second, offer);
  }
}

}  // namespace muster::engine
