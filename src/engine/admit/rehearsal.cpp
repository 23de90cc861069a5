#include "engine/admit/rehearsal.h"

#include <algorithm>

namespace muster::engine {

Rehearsal::Rehearsal(Cluster& cluster, model::Gang gang) : cluster_(cluster) {
  const uint64_t version = cluster_.version;
  const std::vector<model::Template> templates = std::exchange(gang.templates, {});
  gang_ = cluster_.addGang(gang);
  std::vector<PodId> members;
  for (const model::Template& each : templates) {
    model::Pod pod = standInFor(gang, each);
    pod.gang = gang_;
    pod.created = cluster_.now;
    for (int index = 0; index < each.count; ++index) {
      pod.name = std::to_string(members.size());
      members.push_back(cluster_.addPod(pod));
    }
  }
  demand_ = cluster_.demandOf(std::move(members));
  // Nobody else can tell that it is there, so it must wake nobody.
  cluster_.version = version;
}

Rehearsal::~Rehearsal() {
  if (held_) {
    lift();
    cluster_.commit();
  }
  const uint64_t version = cluster_.version;
  const std::vector<PodId>& members = cluster_.gangs[gang_].pods;
  while (!members.empty()) cluster_.removePod(members.back());
  cluster_.removeGang(gang_);
  cluster_.version = version;
}

bool Rehearsal::fits(GangSearch& search) {
  if (demand_.groups.empty()) return true;
  const Trial trial(cluster_);
  if (search.run(gang_, demand_, {}) != Outcome::Placed) return false;
  placements_ = search.placements();
  return true;
}

std::optional<std::vector<PodId>> Rehearsal::fitsOnceOthersEnd(Planner& planner, GangSearch& search) {
  if (demand_.groups.empty()) return std::nullopt;
  std::optional<Plan> plan = planner.plan(gang_, demand_, {}, search.leastCharge(gang_, demand_, {}), Grounds::Wait);
  planner.takeRetryTime();
  if (!plan) return std::nullopt;
  placements_ = std::move(plan->placements);
  return std::move(plan->awaited);
}

std::vector<StandIns::Spot> Rehearsal::spots() const {
  std::vector<StandIns::Spot> spots;
  spots.reserve(placements_.size());
  for (const Placement& it : placements_) spots.push_back({cluster_.pods[it.pod].leaf, it.node, it.devices});
  return spots;
}

void Rehearsal::hold(Presence presence) {
  held_ = true;
  for (const Placement& it : placements_)
    cluster_.seat(it.pod, {it.node, presence, cluster_.pods[it.pod].shape->request.sharesGpus() ? it.devices : 0});
  cluster_.commit();
}

void Rehearsal::lift() {
  for (const PodId member : cluster_.gangs[gang_].pods) {
    if (cluster_.pods[member].seat.node != kNone) cluster_.unseat(member);
  }
}

bool Rehearsal::holdsOnUsableNodes() const {
  return std::ranges::all_of(placements_,
                             [&](const Placement& it) { return cluster_.pods[it.pod].shape->filter->allows(it.node); });
}

}  // namespace muster::engine
