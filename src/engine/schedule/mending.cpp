#include "engine/schedule/mending.h"

#include <algorithm>

#include "base/strings.h"

namespace muster::engine {
namespace {

// This leaves a moment for the node to come back, and for the news of other nodes that went with it.
constexpr Duration kFirstLookAfter = 5 * kSecond;
constexpr Duration kLookEvery = 30 * kSecond;
// This is time for a reboot or an autoscaler, and with the pods' grace it is under 10 minutes.
constexpr Duration kUnmendedFor = 8 * kMinute;
// A lost node is listed for this long even if it is replaced at once, so that whoever watches the Workload hears of it.
constexpr Duration kListedFor = kSecond;

}  // namespace

bool Mending::needsMending(GangId id) const {
  const GangRecord& gang = cluster_.gangs[id];
  if (gang.pending == 0 || (gang.running == 0 && !gang.workload)) return false;
  const bool lostNode = cluster_.lostNodes.contains(id);
  if (!lostNode && (!gang.hasTopology || gang.running == 0 || gang.parts[0].succeeded > 0)) return false;
  if (!cluster_.mayPlace(gang) || gang.satisfied() || (gang.recovery && !gang.recovery->heals)) return false;
  if (!gang.workload) return lostNode || !isHalfBound(cluster_, gang);
  // A service or an elastic job is of use without the member.
  const model::Workload& workload = gang.workload->spec;
  return lostNode && workload.grant && !workload.evicting && !workload.shielded && !workload.staysWithKin;
}

Duration Mending::patienceWith(GangId id) const {
  const GangRecord& gang = cluster_.gangs[id];
  // Kueue evicts a workload with a topology at once, and leaves any other to its timeout for readiness.
  if (gang.workload && workloads_.isOnTopology(id)) return kFirstLookAfter;
  if (gang.workload) return cluster_.settings.admission.statesReadinessTimeout ? kNever : kUnmendedFor;
  return cluster_.lostNodes.contains(id) && gang.spec.releaseWhenShortFor == kNever ? kUnmendedFor : kNever;
}

void Mending::review(GangId id) {
  if (!needsMending(id)) {
    if (!gangs_.empty()) gangs_.erase(id);
    return;
  }
  Unmended& state = gangs_.try_emplace(id, Unmended{.lookAt = cluster_.now + kFirstLookAfter}).first->second;
  state.giveUpAt = std::min(state.giveUpAt, cluster_.now + patienceWith(id));
}

bool Mending::fitsWhole(GangId id) {
  std::vector<PodId> members = cluster_.gangs[id].pods;
  std::erase_if(members, [&](PodId member) {
    const PodRecord& pod = cluster_.pods[member];
    return pod.leaf == kNone || (pod.spec.state != model::PodState::Pending && pod.seat.presence != Presence::Running);
  });
  const Trial trial(cluster_);
  for (const PodId member : members) cluster_.unseat(member);
  return search_.run(id, cluster_.demandOf(members), {Goal::Aim::Minimum, kNone, true}) == Outcome::Placed;
}

bool Mending::release(GangId id, bool fits) {
  const GangRecord& gang = cluster_.gangs[id];
  const std::vector<PodId> pods = runningPods(cluster_, id);
  const auto comesBack = [&](PodId pod) {
    return cluster_.pods[pod].spec.recreated || cluster_.pods[pod].spec.standIn;
  };
  if (!gang.workload && !std::ranges::all_of(pods, comesBack)) return false;
  const auto lost = cluster_.lostNodes.find(id);
  std::vector<std::string> names;
  for (const Symbol& node : lost != cluster_.lostNodes.end() ? lost->second.nodes : std::span<const Symbol>())
    names.push_back(node.str());
  const std::string loss = names.empty() ? "a member" : (names.size() == 1 ? "node " : "nodes ") + someOf(names);
  const std::string message =
      fmt::format("{}, since it lost {} and {}", fits ? "moved" : "requeued", loss,
                  fits ? "has no room for a replacement where it runs" : "no other node can take its pods");
  if (!gate_.release({.gang = id,
                      .ofWorkload = gang.workload != nullptr,
                      .cause = model::EvictionCause::NodeFailures,
                      .message = message},
                     pods))
    return false;
  holds_.drop(id);
  return true;
}

bool Mending::releaseNext() {
  for (auto& [id, state] : gangs_) {
    const bool overdue = state.giveUpAt <= cluster_.now;
    const auto holds = holds_.of(id);
    if (state.lookAt > cluster_.now || (state.lookedAtVersion == cluster_.version && !overdue)) continue;
    state.lookAt = std::min(cluster_.now + kLookEvery, overdue ? kNever : state.giveUpAt);
    state.lookedAtVersion = cluster_.version;
    // The replacement has a node, where others have yet to leave.
    if (!holds.empty() && !holds.front().reserved) continue;
    const bool fits = cluster_.gangs[id].running > 0 && fitsWhole(id);
    if ((!fits && !overdue) || !release(id, fits)) continue;
    gangs_.erase(GangId{id});
    return true;
  }
  return false;
}

void Mending::report() {
  const auto isOver = [&](GangId id, LostNodes& lost) {
    const GangRecord& gang = cluster_.gangs[id];
    if (!gang.workload) return gang.running == 0 || gang.satisfied();
    if (!gang.workload->spec.grant || gang.workload->spec.evicting) return true;
    if (std::exchange(lost.reported, lost.nodes.size()) != lost.nodes.size()) {
      cluster_.decisions.repairs.push_back({.workload = id, .lostNodes = lost.nodes});
      lost.listedUntil = cluster_.now + kListedFor;
    }
    if (!gang.satisfied() || cluster_.now < lost.listedUntil) return false;
    cluster_.decisions.repairs.push_back({.workload = id, .grant = workloads_.grantAsSeated(id)});
    return true;
  };
  for (auto entry = cluster_.lostNodes.begin(); entry != cluster_.lostNodes.end();)
    entry = isOver(entry->first, entry->second) ? cluster_.lostNodes.erase(entry) : std::next(entry);
}

Time Mending::nextDecision() const {
  Time next = kNever;
  for (const auto& [id, state] : gangs_) {
    // One that is overdue waits for a budget, a nomination or the end of a pause.
    if (state.giveUpAt > cluster_.now) next = std::min(next, state.giveUpAt);
    if (state.lookedAtVersion != cluster_.version) next = std::min(next, state.lookAt);
  }
  for (const auto& [id, lost] : cluster_.lostNodes) {
    if (lost.listedUntil > cluster_.now) next = std::min(next, lost.listedUntil);
  }
  return next;
}

}  // namespace muster::engine
