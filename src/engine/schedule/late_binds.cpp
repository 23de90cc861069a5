#include "engine/schedule/late_binds.h"

#include <fmt/core.h>

#include <algorithm>

namespace muster::engine {
namespace {

// A node that is overfull under older pods has lost hardware, which is no reason to stop them.
constexpr Duration kRecentBind = 5 * kMinute;

}  // namespace

// Returns the running pods, the suspect among them, that muster bound to something of which its node has too little.
std::vector<PodId> LateBinds::rivalsOf(const Suspect& suspect) const {
  const PodRecord& late = cluster_.pods[suspect.id];
  if (late.serial != suspect.serial || late.seat.presence != Presence::Running || late.spec.onlyNominated) return {};
  if (!suspect.witnessed && late.spec.started + kRecentBind < cluster_.now) return {};
  const NodeState& node = cluster_.nodes[late.seat.node];
  if (!node.present) return {};
  Room room = node.room;
  for (const PodId id : node.pods) {
    const PodRecord& pod = cluster_.pods[id];
    if (pod.seat.presence != Presence::Running || pod.spec.onlyNominated || pod.spec.standIn)
      room.giveBack(pod.shape->request, pod.seat.devices);
  }
  const auto overfillsWith = [&](const PodRecord& pod) {
    bool overfills = false;
    const auto uses = [](const Request& request, Dim dim) {
      return request.amount(dim) > 0 || (dim == kGpuDim && request.sharesGpus());
    };
    for (Dim dim = 0; dim < cluster_.nodes.dimensions.count(); ++dim)
      overfills |= room.free(dim) < 0 && uses(late.shape->request, dim) && uses(pod.shape->request, dim);
    for (const Room::SharedDevice& device : room.sharedDevices())
      overfills |= device.used > model::kWholeDevice && (late.seat.devices & pod.seat.devices) >> device.index & 1;
    return overfills;
  };
  std::vector<PodId> rivals;
  for (const PodId id : overfillsWith(late) ? node.pods : std::span<const PodId>()) {
    const PodRecord& pod = cluster_.pods[id];
    if (pod.seat.presence == Presence::Running && pod.spec.gang != kNone && pod.spec.boundByMuster &&
        overfillsWith(pod))
      rivals.push_back(id);
  }
  return rivals;
}

void LateBinds::forgetHarmless() {
  std::erase_if(suspects_, [&](const Suspect& suspect) { return rivalsOf(suspect).empty(); });
}

// A late bind carries the time when it was decided, but its pod has done no work yet.
Time LateBinds::runningSince(GangId gang, const std::set<PodId>& justLanded) const {
  Time since = kNever;
  for (const PodId id : cluster_.gangs[gang].pods) {
    const PodRecord& pod = cluster_.pods[id];
    if (pod.seat.presence == Presence::Running && !pod.spec.standIn && !justLanded.contains(id))
      since = std::min(since, pod.spec.started);
  }
  return since;
}

void LateBinds::release() {
  forgetHarmless();
  if (cluster_.brake.isOn()) return;
  std::set<PodId> justLanded;
  for (const Suspect& suspect : suspects_) {
    if (suspect.witnessed) justLanded.insert(suspect.id);
  }
  for (const Suspect& suspect : std::exchange(suspects_, {})) {
    for (std::vector<PodId> rivals = rivalsOf(suspect); !rivals.empty(); rivals = rivalsOf(suspect)) {
      const auto youth = [&](PodId id) {
        const GangId gang = cluster_.pods[id].spec.gang;
        return std::tuple(runningSince(gang, justLanded), std::string_view(cluster_.gangs[gang].spec.name));
      };
      const PodRecord& newest = cluster_.pods[std::ranges::max(rivals, {}, youth)];
      const GangId gang = newest.spec.gang;
      std::string message = fmt::format("released: node {} was given out twice, and gang {} is the newer there",
                                        newest.spec.node.view(), cluster_.gangs[gang].spec.name);
      // An older gang never goes in its place. The kubelet turns away what does not fit.
      if (!gate_.release({.gang = gang, .cause = model::EvictionCause::Overcommitted, .message = std::move(message)},
                         runningPods(cluster_, gang)))
        break;
    }
  }
}

}  // namespace muster::engine
