#include "engine/place/greedy.h"

#include <algorithm>

#include "engine/fit/split.h"
#include "engine/place/bounds.h"
#include "engine/place/domains.h"
#include "engine/place/spare_room.h"

namespace muster::engine {
namespace {

// Each pass after the first starts with the pods that the last one left over.
constexpr int kGreedyPasses = 4;

}  // namespace

bool Greedy::run() {
  for (int pass = 0; pass < kGreedyPasses; ++pass) {
    stuckGroup_ = kNone;
    if (fill(0)) return true;
    if (stuckGroup_ == kNone) return false;
    // Shares of several devices fit most often when spread over the devices.
    if (search_.group(stuckGroup_).shape->request.share.devices > 1 && !emptiestDevices_) {
      emptiestDevices_ = true;
      continue;
    }
    if (greedyIsExact(search_) || (pass == 0 && search_.maker == nullptr && provablyShort(search_)) ||
        !tally_.promote(stuckGroup_))
      return false;
  }
  return false;
}

// This is only a preference: the nodes that it failed on are allowed again one by one, the longest ago first.
bool Greedy::placeAsBefore(GangId gang, const Goal& goal) {
  const Restart& restart = *search_.gang->restart;
  for (std::span<const NodeId> avoided = restart.avoided;; avoided = avoided.subspan(1)) {
    for (Probe& probe : search_.probes) {
      probe.avoided = avoided;
      probe.constrained |= !avoided.empty();
    }
    search_.former = restart.former;
    const bool placed = run();
    search_.former = {};
    if (placed) return true;
    search_.begin(gang, *search_.demand, goal, nullptr);
    emptiestDevices_ = false;
    if (avoided.empty()) return false;
  }
}

// Satisfies the subgroup, or changes nothing.
bool Greedy::fill(int part) {
  if (tally_[part].ok() && tally_[part].owed == 0) return true;
  if (!tally_[part].able()) return false;
  if (search_.needsScope(part))
    return tryScopes(search_, part, Levels::PreferredFirst,
                     [&, first = search_.placements.size()] { return fillInside(part) && hasRoomForSpares(first); });
  const SearchState::Checkpoint start = search_.checkpoint();
  if (fillInside(part)) return true;
  search_.rewind(start);
  return false;
}

// This is for the domain of the placements from that one on.
bool Greedy::hasRoomForSpares(size_t first) {
  if (spares_ == 0 || first == search_.placements.size()) return true;
  const auto sizeOfPod = [&](const Placement& it) { return cluster_.pods[it.pod].shape->size; };
  const SpareRoom room(cluster_, std::ranges::max(std::span(search_.placements).subspan(first), {}, sizeOfPod).pod);
  return room.domain().first == nullptr || std::ssize(room.freeNodes(spares_)) == spares_;
}

bool Greedy::fillInside(int part) {
  const Tally::Branch& branch = tally_[part];
  for (const int index : branch.groups) placeRun(index, branch.minPods - branch.have);
  for (const int child : branch.children) {
    if (tally_[child].forced && !fill(child)) return false;
  }
  int spare = branch.ableChildren - branch.minChildren;
  for (const int child : branch.children) {
    if (branch.okChildren >= branch.minChildren) break;
    if (tally_[child].able() && !fill(child) && --spare < 0) return false;
  }
  if (branch.okChildren < branch.minChildren) return false;
  for (const int child : branch.children) topUp(child, part);
  return branch.ok();
}

// Adds pods beneath `part` while its ancestor `shortPart` lacks some. Returns true if it added any.
bool Greedy::topUp(int part, int shortPart) {
  const auto missing = [&] { return tally_[shortPart].minPods - tally_[shortPart].have; };
  const size_t before = search_.placements.size();
  if (missing() <= 0 || tally_[part].open == 0 || !fill(part)) return false;
  const auto addPods = [&] {
    for (const int index : tally_[part].groups) placeRun(index, missing());
    for (const int child : tally_[part].children) topUp(child, shortPart);
    return search_.placements.size() > before;
  };
  return search_.needsScope(part) ? tryScopes(search_, part, Levels::PreferredFirst, addPods) : addPods();
}

int Greedy::placeRun(int index, int wanted) {
  wanted = std::min(wanted, tally_.open(index));
  if (wanted <= 0) return 0;
  int placed = 0;
  if (Pool* pool = search_.poolFor(index)) {
    const Shape& shape = *search_.group(index).shape;
    if (shape.rules.attaches && !shape.sharedClaim().empty() && placeTogether(*pool, index, wanted)) return wanted;
    if (cluster_.mostFaults > 0 && search_.gang->pods.size() > 1) placed = placeOnSoundest(*pool, index, wanted);
    if (placed < wanted) placed += placeNearby(*pool, index, wanted - placed, search_.maker);
  }
  if (placed < wanted) stuckGroup_ = index;
  return placed;
}

// Fills the nodes with no fault on record, then those with one, and so on. It leaves out the worst.
int Greedy::placeOnSoundest(Pool& pool, int index, int wanted) {
  Probe& probe = search_.probes[index];
  const bool constrained = std::exchange(probe.constrained, true);
  int placed = 0;
  for (probe.mostFaults = 0; probe.mostFaults < cluster_.mostFaults && placed < wanted; ++probe.mostFaults)
    placed += placeNearby(pool, index, wanted - placed, nullptr);
  probe.mostFaults = std::numeric_limits<int>::max();
  probe.constrained = constrained;
  return placed;
}

// Tries the gang's former nodes, then the domains where it is, and then any node of the pool.
int Greedy::placeNearby(Pool& pool, int index, int wanted, RoomMaker* maker) {
  int part = search_.gang->hasTopology ? search_.group(index).leaf : kNone;
  while (part != kNone && !search_.scopes[part]) part = search_.gang->parentOf(part);
  int placed = search_.former.empty() ? 0 : placeOnFormer(pool, index, wanted);
  if (part != kNone)
    placed += placeCompactly(pool, search_.topology(part), search_.scopes[part]->index + 1, index, wanted - placed);
  return placed + placeIn(pool, index, wanted - placed, maker);
}

// Pods that share a claim need one node, unless its devices can be reached from several. So this looks for a node
// that also holds the other groups with that claim, and then for one that holds this group.
bool Greedy::placeTogether(Pool& pool, int index, int wanted) {
  std::vector<int> partners;
  for (int other = 0; other < std::ssize(search_.demand->groups); ++other) {
    if (other != index && tally_.open(other) > 0 &&
        search_.group(other).shape->sharedClaim() == search_.group(index).shape->sharedClaim())
      partners.push_back(other);
  }
  if (partners.empty() && wanted == 1) return false;
  std::vector<NodeId> roomy;
  pool.forEachClass(search_.probes[index].request(), [&](const NodeList& alike) {
    if (cluster_.nodes[alike.lowest()].room.slots(search_.probes[index].request()) < wanted) return true;
    return alike.forEach([&](NodeId node) {
      roomy.push_back(node);
      return true;
    });
  });
  const auto seatOn = [&](NodeId node, int member, int pods) {
    const Probe& probe = search_.probes[member];
    if (!probe.shape->filter->allows(node)) return false;
    for (; pods > 0 && cluster_.refusal(probe, node) == Refusal::None &&
           search_.withinLimits(search_.nextPod(member), node);
         --pods)
      search_.seat(member, node, search_.picker.devicesOn(node, probe.request()), &pool);
    return pods == 0;
  };
  const SearchState::Checkpoint start = search_.checkpoint();
  for (;; partners.clear()) {
    for (const NodeId node : roomy) {
      const bool seated = seatOn(node, index, wanted);
      const SearchState::Checkpoint own = search_.checkpoint();
      const bool fits =
          seated && std::ranges::all_of(partners, [&](int it) { return seatOn(node, it, tally_.open(it)); });
      search_.rewind(fits ? own : start);
      if (fits) return true;
    }
    if (partners.empty()) return false;
  }
}

int Greedy::placeOnFormer(Pool& pool, int index, int wanted) {
  const Probe& probe = search_.probes[index];
  int placed = 0;
  for (const Restart::Home& home : search_.former) {
    if (!pool.contains(home.node)) continue;
    for (int left = search_.vacanciesOn(home); left > 0 && cluster_.refusal(probe, home.node) == Refusal::None;
         --left) {
      if (!search_.withinLimits(search_.nextPod(index), home.node)) return placed;
      search_.seat(index, home.node, search_.picker.devicesOn(home.node, probe.request()), &pool);
      if (++placed == wanted) return placed;
    }
  }
  return placed;
}

// Fills free room in as few domains of each lower level as it can: the roomiest first, and the tightest for the rest.
int Greedy::placeCompactly(Pool& pool, const model::TopologyConstraint& constraint, int index, int groupIndex,
                           int wanted) {
  if (index >= std::ssize(constraint.levels) || constraint.levels[index].view() == model::kHostnameLabel) {
    return placeIn(pool, groupIndex, wanted, nullptr);
  }
  const Level& level = search_.levelAt(constraint, index);
  Split& split = pool.split(level);
  const Lanes lanes = search_.group(groupIndex).shape->request.lanes();
  std::vector<std::pair<double, int>> roomy;
  for (const Split::Domain& domain : split.domains()) {
    if (domain.slots(lanes) > 0) roomy.emplace_back(domain.slots(lanes), domain.id);
  }
  std::ranges::sort(roomy);

  const NodeId neighbour = search_.placements.empty() ? search_.anchors[0] : search_.placements.back().node;
  int placed = 0;
  if (Pool* beside = neighbour == kNone ? nullptr : split.pool(level.domainOf(neighbour))) {
    placed = placeCompactly(*beside, constraint, index + 1, groupIndex, wanted);
  }
  while (placed < wanted && !roomy.empty()) {
    const auto next =
        std::ranges::lower_bound(roomy, std::pair(std::min<double>(wanted - placed, roomy.back().first), -1));
    placed += placeCompactly(*split.pool(next->second), constraint, index + 1, groupIndex, wanted - placed);
    roomy.erase(next);
  }
  return placed;
}

int Greedy::placeIn(Pool& pool, int index, int wanted, RoomMaker* maker) {
  const Probe& probe = search_.probes[index];
  // Like pods fill a node before they look for the next, which keeps neighbouring ranks together.
  const bool staysOnNode = cluster_.settings.policy != model::ScorePolicy::Spread && !probe.ties.prefer();
  NodeId node = kNone;
  for (int placed = 0; placed < wanted; ++placed) {
    const size_t mark = cluster_.mark();
    if (node == kNone || !staysOnNode || cluster_.refusal(probe, node) != Refusal::None)
      node = search_.picker.pick(pool, probe);
    if (node == kNone && maker != nullptr) node = maker->makeRoom(pool, probe);
    if (node == kNone || !search_.withinLimits(search_.nextPod(index), node)) {
      cluster_.undo(mark);
      return placed;
    }
    const Room& room = cluster_.nodes[node].room;
    search_.seat(index, node,
                 emptiestDevices_ ? room.chooseDevices(probe.request(), /*emptiest=*/true)
                                  : search_.picker.devicesOn(node, probe.request()),
                 &pool);
  }
  return wanted;
}

}  // namespace muster::engine
