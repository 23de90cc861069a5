// This part of Workloads carries out the engine's own decisions.
#include <algorithm>

#include "engine/workload/workloads.h"

namespace muster::engine {

// Says whether the nodes of a granted flavor are asked for only afterwards.
bool Workloads::isProvisioned(GangId id, const model::Grant& grant) const {
  const QueueId queue = cluster_.queues.find(cluster_.gangs[id].workload->spec.queue);
  if (!cluster_.queues.byFlavor(queue)) return false;
  const std::vector<Symbol>& provisioned = cluster_.queues[queue].spec.admission->provisionedFlavors;
  return std::ranges::any_of(grant.podSets, [&](const model::PodSetGrant& podSet) {
    return std::ranges::any_of(podSet.charges,
                               [&](const auto& it) { return std::ranges::count(provisioned, it.flavor) > 0; });
  });
}

bool Workloads::needsRoom(GangId id, const model::Grant& grant) {
  if (!cluster_.gangs[id].workload->spec.placed || isProvisioned(id, grant)) return false;
  const bool onPlacement = cluster_.settings.admission.onPlacement;
  bool hasTopology = false;
  for (const model::PodSetGrant& podSet : grant.podSets) {
    for (const model::FlavorCharge& charge : podSet.charges) {
      const model::Flavor* flavor = flavors_.find(charge.flavor);
      if (flavor == nullptr) continue;
      if (flavor->autoscaled || (onPlacement && !flavors_.hasNodes(*flavor))) return false;
      hasTopology |= !flavor->levels.empty();
    }
  }
  return onPlacement || hasTopology;
}

bool Workloads::alwaysNeedsRoom(GangId id) {
  const GangRecord& gang = cluster_.gangs[id];
  const model::AdmissionRules& rules = *cluster_.queues[gang.queue].spec.admission;
  const auto hasFixedNodes = [&](const model::FlavorQuota& quota) {
    const model::Flavor* flavor = flavors_.find(quota.flavor);
    return flavor != nullptr && !flavor->autoscaled && flavors_.hasNodes(*flavor);
  };
  return gang.workload->spec.placed && cluster_.settings.admission.onPlacement && rules.provisionedFlavors.empty() &&
         std::ranges::all_of(rules.quotas, hasFixedNodes);
}

std::shared_ptr<const Candidate> Workloads::candidate(GangId id, const Assignment& assignment,
                                                      const model::Grant& grant) {
  std::optional<model::Gang> layout;
  if (needsRoom(id, assignment.grant)) layout = layOut(cluster_.gangs[id].workload->spec, grant, flavors_, {}).gang;
  return std::make_shared<const Candidate>(cluster_, id, assignment, std::move(layout));
}

void Workloads::admit(GangId id, model::Grant grant, std::span<const StandIns::Spot> spots) {
  WorkloadRecord& record = *cluster_.gangs[id].workload;
  grant.since = cluster_.now;
  record.spec.grant = std::move(grant);
  record.spec.evicting = record.spec.started = false;
  record.spec.blocksOthers = cluster_.settings.admission.oneAtATime;
  record.admittedInBatch = cluster_.batch;
  record.stoppedBeforeAdmission = record.stoppedAt;
  refresh(id);
  if (!spots.empty()) {
    standIns_.seatAt(id, spots);
    recordDomains(record, spots);
  }
  cluster_.decisions.admissions.push_back({id, *record.spec.grant});
  kinMayHaveMoved_ |= tiedToKin_.contains(id);
}

void Workloads::noteHandover(GangId growth) {
  const GangRecord& gang = cluster_.gangs[growth];
  const WorkloadRecord& record = *gang.workload;
  if (record.spec.extends.empty() || !record.spec.grant) return;
  Handover handover{std::string(gang.key()), record.spec.uid};
  for (const PodId id : gang.pods) {
    const PodRecord& pod = cluster_.pods[id];
    if (pod.spec.standIn && pod.seat.presence == Presence::Running)
      handover.spots.push_back({static_cast<int>(record.podSetOf(pod.leaf)), pod.seat.node, pod.seat.devices});
  }
  if (!handover.spots.empty()) handovers_.push_back(std::move(handover));
}

void Workloads::handOverRoom() {
  for (Handover& handover : std::exchange(handovers_, {})) {
    const std::span<const GangId> kin = withKey(handover.key);
    const auto grown =
        std::ranges::find_if(kin, [&](GangId id) { return cluster_.gangs[id].workload->spec.uid == handover.uid; });
    if (grown == kin.end()) continue;
    const WorkloadRecord& record = *cluster_.gangs[*grown].workload;
    // A pod set that is cut into slices is placed afresh, and a node may have gone meanwhile.
    std::erase_if(handover.spots, [&](const StandIns::Spot& spot) {
      return spot.leaf >= std::ssize(record.leaves) || record.leaves[spot.leaf].size() != 1 ||
             !cluster_.nodes[spot.node].present;
    });
    for (StandIns::Spot& spot : handover.spots) spot.leaf = record.leaves[spot.leaf].front().subgroup;
    if (record.spec.grant && !cluster_.gangs[*grown].spec.frozen) standIns_.seatAt(*grown, handover.spots);
  }
}

void Workloads::recall(GangId id) {
  std::erase_if(cluster_.decisions.admissions, [&](const model::Admission& it) { return it.workload == id; });
  WorkloadRecord& record = *cluster_.gangs[id].workload;
  record.stoppedAt = record.stoppedBeforeAdmission;
  model::Workload waiting = record.spec;
  waiting.grant.reset();
  update(id, std::move(waiting));
  standIns_.sync(id);
}

void Workloads::stop(GangId id, std::span<const PodId> evicted) {
  for (const PodId member : evicted) cluster_.pods[member].spec.awaitsStop = true;
  cluster_.gangs[id].workload->spec.evicting = true;
  refresh(id);
  standIns_.sync(id);
}

void Workloads::resume(GangId id) {
  cluster_.gangs[id].workload->spec.evicting = false;
  refresh(id);
  standIns_.sync(id);
}

void Workloads::shed(GangId id, std::span<const PodId> pods, int sign) {
  WorkloadRecord& record = *cluster_.gangs[id].workload;
  for (const PodId pod : pods) record.spec.podSets[record.podSetOf(cluster_.pods[pod].leaf)].shed += sign;
  refresh(id);
  standIns_.sync(id);
}

void Workloads::setSpareUsage(GangId id, const Usage& usage) {
  const GangRecord& gang = cluster_.gangs[id];
  if (std::exchange(gang.workload->spareUsage, usage) == usage || !gang.workload->spec.grant) return;
  refresh(id);
  if (gang.queue != kNone) cluster_.changes.easedQueues.push_back(gang.queue);
}

bool Workloads::isOnTopology(GangId id) const {
  const model::Grant& grant = *cluster_.gangs[id].workload->spec.grant;
  const auto hasLevels = [&](const model::PodSetGrant& it) { return !flavors_.levelsUnder(it).empty(); };
  return std::ranges::any_of(grant.podSets, hasLevels) && !isProvisioned(id, grant);
}

std::optional<model::Grant> Workloads::grantAsSeated(GangId id) {
  const GangRecord& gang = cluster_.gangs[id];
  WorkloadRecord& record = *gang.workload;
  std::vector<StandIns::Spot> spots;
  for (const PodId member : gang.pods) {
    const PodRecord& pod = cluster_.pods[member];
    if (pod.seat.presence == Presence::Running) spots.push_back({pod.leaf, pod.seat.node});
  }
  int64_t granted = 0;
  for (const model::PodSetGrant& podSet : record.spec.grant->podSets) granted += podSet.count;
  if (!isOnTopology(id) || std::ssize(spots) != granted) return std::nullopt;
  for (model::PodSetGrant& podSet : record.spec.grant->podSets) podSet.domains.clear();
  recordDomains(record, spots);
  return record.spec.grant;
}

void Workloads::keepKinTogether() {
  if (!std::exchange(kinMayHaveMoved_, false)) return;
  TextMap<GangId> anchors;
  std::vector<GangId> unplaced;
  for (const GangId id : tiedToKin_) {
    const GangRecord& gang = cluster_.gangs[id];
    if (gang.running == 0) {
      unplaced.push_back(id);
    } else if (gang.workload->spec.grant && !gang.workload->spec.evicting) {
      anchors.try_emplace(std::string(gang.key()), id);
    }
  }
  for (const GangId id : unplaced) {
    const model::Workload& known = cluster_.gangs[id].workload->spec;
    const auto anchor = anchors.find(cluster_.gangs[id].key());
    std::optional<model::Workload> moved;
    for (size_t index = 0; index < known.podSets.size(); ++index) {
      model::Neighbourhood found =
          anchor != anchors.end() ? neighbourhoodOf(anchor->second, index) : model::Neighbourhood();
      if (found == known.podSets[index].neighbourhood) continue;
      if (!moved) moved = known;
      moved->podSets[index].neighbourhood = std::move(found);
    }
    if (moved) replace(id, std::move(*moved));
  }
}

model::Neighbourhood Workloads::neighbourhoodOf(GangId id, size_t podSet) const {
  const GangRecord& gang = cluster_.gangs[id];
  const std::vector<std::vector<RankRange>>& leaves = gang.workload->leaves;
  model::Neighbourhood found;
  if (podSet >= leaves.size() || leaves[podSet].empty()) return found;
  // What is cut into slices gets new slices, so only the constraints above those bear on further pods.
  int part = leaves[podSet].front().subgroup;
  while (gang.spec.subgroups[part].name != gang.workload->spec.podSets[podSet].name.view()) part = gang.parentOf(part);
  for (; part != kNone; part = gang.parentOf(part)) {
    const model::TopologyConstraint& topology = gang.spec.subgroups[part].topology;
    const auto member = std::ranges::find_if(gang.pods, [&](PodId pod) {
      const PodRecord& it = cluster_.pods[pod];
      return it.seat.presence == Presence::Running && it.leaf != kNone && gang.contains(part, it.leaf);
    });
    if (member == gang.pods.end()) continue;
    const model::Labels& labels = cluster_.nodes[cluster_.pods[*member].seat.node].spec.labels;
    for (int level = 0; level <= std::max(topology.required, topology.preferred); ++level) {
      if (const Symbol* value = model::findLabel(labels, topology.levels[level]))
        (level <= topology.required ? found.required : found.preferred).push_back({topology.levels[level], *value});
    }
  }
  return found;
}

void Workloads::recordDomains(WorkloadRecord& record, std::span<const StandIns::Spot> spots) const {
  for (size_t index = 0; index < record.leaves.size(); ++index) {
    model::PodSetGrant& granted = record.spec.grant->podSets[index];
    const std::span<const Symbol> levels = flavors_.levelsUnder(granted);
    if (levels.empty()) continue;
    std::map<std::vector<Symbol>, int> counts;
    for (const StandIns::Spot& spot : spots) {
      if (record.podSetOf(spot.leaf) != index) continue;
      const model::Node& node = cluster_.nodes[spot.node].spec;
      std::vector<Symbol> values;
      for (const Symbol& level : levels) {
        const Symbol* value = model::findLabel(node.labels, level);
        const Symbol fallback = level.view() == model::kHostnameLabel ? node.name : Symbol();
        values.push_back(value != nullptr ? *value : fallback);
      }
      ++counts[values];
    }
    // A host name says all the rest. The hosts are still in the order of their domains, as Kueue lists them.
    const std::ptrdiff_t listed = levels.back().view() == model::kHostnameLabel ? 1 : std::ssize(levels);
    if (!counts.empty()) granted.levels.assign(levels.end() - listed, levels.end());
    for (const auto& [values, count] : counts)
      granted.domains.push_back({{values.end() - listed, values.end()}, count});
  }
}

}  // namespace muster::engine
