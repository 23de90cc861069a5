#include "engine/place/roles.h"

#include <algorithm>
#include <map>

#include "base/mix.h"
#include "engine/place/bounds.h"
#include "engine/place/domains.h"
#include "engine/place/pattern_cover.h"

namespace muster::engine {
namespace {

constexpr int64_t kRoleSteps = 8'000'000;
// Trying one more pod on a node takes about as long as this many steps of PatternCover.
constexpr int kStepsPerTry = 8;
constexpr size_t kMostShapesListed = 8;
constexpr size_t kLastRole = kMostRoles - 1;

// The pods of these groups take the same room on the same nodes. The goal needs from `least` to `most` of them.
struct GangRole {
  std::vector<int> groups;
  int least = 0;
  int most = 0;
};

class RoleSearch {
 public:
  explicit RoleSearch(SearchState& search) : search_(search) {}

  Outcome run() {
    if (!findRoles()) return Outcome::OutOfSteps;
    if (placeBeneath(search_.group(roles_.back().groups[0]).leaf)) return Outcome::Placed;
    return proven_ ? Outcome::NoRoom : Outcome::OutOfSteps;
  }

 private:
  const Probe& probeOf(const GangRole& role) const { return search_.probes[role.groups[0]]; }

  // Returns the subgroup or its nearest ancestor that requires a domain and has none yet.
  int unscoped(int part) const {
    while (part != kNone && (search_.topology(part).required < 0 || search_.scopes[part]))
      part = search_.gang->parentOf(part);
    return part;
  }

  bool findRoles() {
    for (int index = 0; index < std::ssize(search_.probes); ++index) {
      const Probe& probe = search_.probes[index];
      auto role = std::ranges::find_if(roles_, [&](const GangRole& it) {
        return probeOf(it).shape == probe.shape && probeOf(it).ties.matched == probe.ties.matched;
      });
      if (role == roles_.end()) role = roles_.emplace(role);
      role->groups.push_back(index);
      role->most += search_.tally.open(index);
      if (roles_.size() > kMostShapesListed || unscoped(search_.group(index).leaf) != unscoped(search_.group(0).leaf))
        return false;
    }
    if (roles_.size() == 1) return false;
    for (GangRole& role : roles_) {
      role.least = search_.tally.leastPods(0, [&](int it) { return std::ranges::binary_search(role.groups, it); });
      total_ += role.least;
      std::ranges::stable_sort(role.groups, std::greater(), [&](int it) { return search_.group(it).taskPriority; });
    }
    const int ofAnyRole = search_.tally.leastPods(0, [](int) { return true; });
    if (ofAnyRole <= total_) std::erase_if(roles_, [](const GangRole& it) { return it.least == 0; });
    total_ = std::max(total_, ofAnyRole);
    if (roles_.empty() || roles_.size() > kMostRoles) return false;
    // The last role is only counted and never tried pod by pod, so it should be the smallest.
    std::ranges::stable_sort(roles_, std::greater(), [&](const GangRole& it) { return probeOf(it).shape->size; });
    roles_.insert(roles_.begin(), kMostRoles - roles_.size(), {});
    return true;
  }

  // Chooses the required domains from the outermost in, and then packs the innermost.
  bool placeBeneath(int leaf) {
    int outermost = kNone;
    for (int part = unscoped(leaf); part != kNone; part = unscoped(search_.gang->parentOf(part))) outermost = part;
    if (outermost == kNone) return placeInScope();
    return tryScopes(search_, outermost, Levels::RequiredOnly, [&] { return placeBeneath(leaf); });
  }

  // Tries each way to make up the total from the roles. There is only one unless the gang has a surplus.
  bool placeInScope() {
    const std::vector<LikeNodes> classes = classifyNodes();
    proven_ &= steps_ > 0;
    if (steps_ <= 0) return false;
    PatternCover cover(classes, steps_);
    for (int first = std::min(roles_[0].most, total_); first >= roles_[0].least; --first) {
      for (int second = std::min(roles_[1].most, total_ - first - roles_[2].least);
           second >= std::max(roles_[1].least, total_ - first - roles_[2].most); --second) {
        const RoleCounts wanted{first, second, total_ - first - second};
        const Outcome outcome = isOverLimit(wanted) ? Outcome::NoRoom : cover.solve(wanted);
        if (outcome == Outcome::Placed && seatAll(cover.fillings(), wanted)) return true;
        if (outcome == Outcome::NoRoom || isOverLimit(wanted)) continue;
        proven_ = false;
        return false;
      }
    }
    return false;
  }

  bool isOverLimit(const RoleCounts& pods) const {
    Charge charge;
    for (size_t role = 0; role < kMostRoles && !search_.breaches.empty(); ++role) {
      if (roles_[role].groups.empty()) continue;
      const Request& request = probeOf(roles_[role]).request();
      search_.cluster.queues.addTo(charge, request, request.share.thousandths, pods[role]);
    }
    return exceedsAllowance(search_, charge);
  }

  std::vector<LikeNodes> classifyNodes() {
    std::map<NodeId, RoleCounts> allowed;
    for (size_t role = 0; role < kMostRoles; ++role) {
      Pool* pool = roles_[role].groups.empty() ? nullptr : search_.poolFor(roles_[role].groups[0]);
      if (pool == nullptr) continue;
      for (const NodeId node : pool->members()) {
        if (search_.cluster.refusal(probeOf(roles_[role]), node, /*lasting=*/true) == Refusal::None)
          allowed[node][role] = roles_[role].most;
      }
    }
    std::vector<LikeNodes> classes;
    std::map<std::vector<RoleCounts>, size_t> byPatterns;
    HashMap<uint64_t, size_t> byRoom;
    for (const auto& [node, most] : allowed) {
      const auto [known, added] = byRoom.try_emplace(keyOf(node, most));
      if (added) {
        const auto [found, unlike] = byPatterns.try_emplace(patternsOf(node, most), classes.size());
        if (unlike) classes.push_back({found->first});
        known->second = found->second;
      }
      classes[known->second].nodes.push_back(node);
    }
    return classes;
  }

  uint64_t keyOf(NodeId node, const RoleCounts& pods) {
    return mix(search_.cluster.nodes.fingerprint(node), pods[0], pods[1], pods[2]);
  }

  // Lists the counts that fit on the node and leave room for no other pod.
  std::vector<RoleCounts> patternsOf(NodeId node, const RoleCounts& most) {
    std::map<std::pair<int, int>, int> lastRole;
    forEachFilling(node, most, [&](const RoleCounts& pods) {
      int& best = lastRole[{pods[0], pods[1]}];
      best = std::max(best, pods[2]);
      steps_ -= kStepsPerTry;
      return steps_ <= 0;
    });
    const auto holds = [&](int first, int second, int last) {
      const auto found = lastRole.find({first, second});
      return found != lastRole.end() && found->second >= last;
    };
    std::vector<RoleCounts> patterns;
    for (const auto& [others, last] : lastRole) {
      const auto [first, second] = others;
      if (!holds(first + 1, second, last) && !holds(first, second + 1, last)) patterns.push_back({first, second, last});
    }
    return patterns;
  }

  // Visits each way to fill the node with at most those pods, until `stop` returns true. Returns that way, as the
  // index into Room::deviceChoices for each pod but those of the last role.
  std::vector<size_t> forEachFilling(NodeId node, const RoleCounts& most,
                                     const std::function<bool(const RoleCounts&)>& stop) {
    Room room = search_.cluster.nodes[node].room;
    std::vector<size_t> trail;
    boost::unordered_flat_set<uint64_t> seen;
    const auto walk = [&](const auto& self, size_t role, RoleCounts pods) -> bool {
      if (role == kLastRole) {
        pods[role] = static_cast<int>(std::min<int64_t>(room.slots(probeOf(roles_[role]).request()), most[role]));
        return stop(pods);
      }
      if (!seen.insert(mix(room.fingerprint(), role, pods[0], pods[1])).second) return false;
      if (pods[role] < most[role] && room.fits(probeOf(roles_[role]).request())) {
        const Request& request = probeOf(roles_[role]).request();
        RoleCounts more = pods;
        ++more[role];
        trail.push_back(0);
        for (const DeviceSet devices : room.deviceChoices(request)) {
          room.take(request, devices);
          if (self(self, role, more)) return true;
          room.giveBack(request, devices);
          ++trail.back();
        }
        trail.pop_back();
      }
      return self(self, role + 1, pods);
    };
    walk(walk, 0, {});
    return trail;
  }

  // Seats the wanted pods with every rule and limit checked, or changes nothing.
  bool seatAll(const std::map<NodeId, RoleCounts>& fillings, RoleCounts wanted) {
    const SearchState::Checkpoint start = search_.checkpoint();
    const bool seated = std::ranges::all_of(fillings, [&](const auto& filling) {
      const RoleCounts before = std::exchange(wanted, without(wanted, filling.second));
      return seatOn(filling.first, without(before, wanted));
    });
    if (seated && search_.tally.done()) return true;
    search_.rewind(start);
    return false;
  }

  bool seatOn(NodeId node, const RoleCounts& pods) {
    const auto [trail, added] = trails_.try_emplace(keyOf(node, pods));
    if (added) trail->second = forEachFilling(node, pods, [&](const RoleCounts& it) { return it == pods; });
    if (std::ssize(trail->second) != pods[0] + pods[1]) return false;
    const Room& room = search_.cluster.nodes[node].room;
    auto choice = trail->second.begin();
    for (size_t role = 0; role < kMostRoles; ++role) {
      const std::vector<int>& groups = roles_[role].groups;
      for (int left = pods[role]; left > 0; --left) {
        const auto index = std::ranges::find_if(groups, [&](int it) { return search_.tally.needsPodFrom(it); });
        if (index == groups.end() || search_.cluster.refusal(search_.probes[*index], node) != Refusal::None ||
            !search_.withinLimits(search_.nextPod(*index), node))
          return false;
        const Request& request = search_.probes[*index].request();
        const DeviceSet devices = role == kLastRole ? room.chooseDevices(request, request.share.devices > 1)
                                                    : room.deviceChoices(request).at(*choice++);
        search_.seat(*index, node, devices, search_.poolFor(*index));
      }
    }
    return true;
  }

  SearchState& search_;
  // Roles without groups pad the front.
  std::vector<GangRole> roles_;
  int total_ = 0;
  int64_t steps_ = kRoleSteps;
  // Every failure so far has been proved.
  bool proven_ = true;
  HashMap<uint64_t, std::vector<size_t>> trails_;
};

}  // namespace

Outcome placeByRoles(SearchState& search) { return RoleSearch(search).run(); }

}  // namespace muster::engine
