#include "engine/place/gang_search.h"

#include <algorithm>

#include "engine/fit/prefetch.h"

namespace muster::engine {
namespace {

// Each pass after the first starts with the pods that the last one left over.
constexpr int kGreedyPasses = 4;

// The first, if it has several; empty for none.
Symbol sharedClaimOf(const Shape& shape) {
  for (const model::DeviceClaim& claim : shape.needs->claims) {
    if (!claim.sharedAs.empty()) return claim.sharedAs;
  }
  return {};
}

bool sharesClaim(const Shape& shape) { return shape.rules.attaches && !sharedClaimOf(shape).empty(); }

bool takesSeveral(const model::DeviceClaim& claim) {
  return claim.requests.size() > 1 || std::ranges::any_of(claim.requests, [](const auto& options) {
           return std::ranges::any_of(options, [](const auto& it) { return it.count != 0 && it.count != 1; });
         });
}

}  // namespace

void GangSearch::begin(GangId gang, const Demand& demand, const Goal& goal, RoomMaker* maker) {
  gang_ = &cluster_.gangs[gang];
  demand_ = &demand;
  maker_ = maker;
  // Members with filters of their own are bound for nodes far apart in memory, so those are asked for all at once.
  for (const Group& it : demand.groups.size() > 1 ? std::span(demand.groups) : std::span<const Group>()) {
    const std::vector<NodeId>& allowed = it.shape->filter->pool().members();
    if (!allowed.empty()) prefetchRecord(cluster_.nodes[allowed.front()].room);
  }
  tally_.reset(*gang_, demand, goal);
  probes_.clear();
  for (const Group& it : demand.groups)
    probes_.push_back(cluster_.probe(cluster_.pods[it.pods.back()].spec, *it.shape));
  // The whole gang must end before a drain. One that waits for evictions cannot tell when it will start.
  for (Probe& probe : cluster_.draining ? std::span(probes_) : std::span<Probe>()) {
    if (probe.endsAt > 0)
      probe.endsAt = maker != nullptr ? kNever : std::clamp(cluster_.now + demand.timeLimit, probe.endsAt, kNever);
  }
  placements_.clear();
  placedGroups_.clear();
  breaches_.clear();
  scopes_.assign(gang_->parts.size(), std::nullopt);
  scoped_.clear();
  emptiestDevices_ = false;
  if (gang_->hasTopology) findAnchors();
  if (maker_ != nullptr) maker_->restart();
}

void GangSearch::rewind(const Checkpoint& to) {
  if (maker_ != nullptr && cluster_.mark() > to.mark) maker_->restart();
  cluster_.undo(to.mark);
  for (; placements_.size() > to.placements; placements_.pop_back(), placedGroups_.pop_back())
    tally_.take(placedGroups_.back(), -1);
  for (; scoped_.size() > to.scopes; scoped_.pop_back()) scopes_[scoped_.back()].reset();
}

Outcome GangSearch::run(GangId gang, const Demand& demand, const Goal& goal, RoomMaker* maker) {
  begin(gang, demand, goal, maker);
  if (tally_.doomed()) return Outcome::MissingMembers;
  if (maker == nullptr && gang_->restarts(cluster_.now) && placeAsBefore(gang, goal)) return Outcome::Placed;
  if (greedyPasses()) return Outcome::Placed;
  if (maker_ != nullptr || greedyIsExact() || provablyShort()) return Outcome::NoRoom;
  return backtrack();
}

bool GangSearch::greedyPasses() {
  for (int pass = 0; pass < kGreedyPasses; ++pass) {
    stuckGroup_ = kNone;
    if (fill(0)) return true;
    if (stuckGroup_ == kNone) return false;
    // Shares of several devices fit most often when spread over the devices.
    if (group(stuckGroup_).shape->request.share.devices > 1 && !std::exchange(emptiestDevices_, true)) continue;
    if (greedyIsExact() || (pass == 0 && maker_ == nullptr && provablyShort()) || !tally_.promote(stuckGroup_))
      return false;
  }
  return false;
}

// Satisfies the subgroup, or changes nothing.
bool GangSearch::fill(int part) {
  if (tally_[part].ok() && tally_[part].owed == 0) return true;
  if (!tally_[part].able()) return false;
  if (needsScope(part)) return tryScopes(part, [&] { return fillInside(part); });
  const Checkpoint start = checkpoint();
  if (fillInside(part)) return true;
  rewind(start);
  return false;
}

bool GangSearch::fillInside(int part) {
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

// Adds pods beneath `part` while its ancestor `shortPart` lacks some. True if it added any.
bool GangSearch::topUp(int part, int shortPart) {
  const auto missing = [&] { return tally_[shortPart].minPods - tally_[shortPart].have; };
  const size_t before = placements_.size();
  if (missing() <= 0 || tally_[part].open == 0 || !fill(part)) return false;
  const auto addPods = [&] {
    for (const int index : tally_[part].groups) placeRun(index, missing());
    for (const int child : tally_[part].children) topUp(child, shortPart);
    return placements_.size() > before;
  };
  return needsScope(part) ? tryScopes(part, addPods) : addPods();
}

int GangSearch::placeRun(int index, int wanted) {
  wanted = std::min(wanted, tally_.open(index));
  if (wanted <= 0) return 0;
  int placed = 0;
  if (Pool* pool = narrow(group(index).shape->filter->pool(), group(index).leaf)) {
    if (sharesClaim(*group(index).shape) && placeTogether(*pool, index, wanted)) return wanted;
    int part = gang_->hasTopology ? group(index).leaf : kNone;
    while (part != kNone && !scopes_[part]) part = gang_->parentOf(part);
    if (!former_.empty()) placed = placeOnFormer(*pool, index, wanted);
    if (part != kNone)
      placed += placeCompactly(*pool, topology(part), scopes_[part]->index + 1, index, wanted - placed);
    placed += placeIn(*pool, index, wanted - placed, maker_ != nullptr);
  }
  if (placed < wanted) stuckGroup_ = index;
  return placed;
}

// Pods that share a claim need one node, unless its devices can be reached from several. So this looks for a node
// that also holds the other groups with that claim, and then for one that holds this group.
bool GangSearch::placeTogether(Pool& pool, int index, int wanted) {
  std::vector<int> partners;
  for (int other = 0; other < std::ssize(demand_->groups); ++other) {
    if (other != index && tally_.open(other) > 0 &&
        sharedClaimOf(*group(other).shape) == sharedClaimOf(*group(index).shape))
      partners.push_back(other);
  }
  if (partners.empty() && wanted == 1) return false;
  std::vector<NodeId> roomy;
  pool.forEachClass(probes_[index].request(), [&](const NodeList& alike) {
    if (cluster_.nodes[alike.lowest()].room.slots(probes_[index].request()) < wanted) return true;
    return alike.forEach([&](NodeId node) {
      roomy.push_back(node);
      return true;
    });
  });
  const auto seatOn = [&](NodeId node, int member, int pods) {
    const Probe& probe = probes_[member];
    if (!probe.shape->filter->allows(node)) return false;
    for (; pods > 0 && cluster_.refusal(probe, node) == Refusal::None && withinLimits(nextPod(member), node); --pods)
      seat(member, node, picker_.devicesOn(node, probe.request()), &pool);
    return pods == 0;
  };
  const Checkpoint start = checkpoint();
  for (;; partners.clear()) {
    for (const NodeId node : roomy) {
      const bool seated = seatOn(node, index, wanted);
      const Checkpoint own = checkpoint();
      const bool fits =
          seated && std::ranges::all_of(partners, [&](int it) { return seatOn(node, it, tally_.open(it)); });
      rewind(fits ? own : start);
      if (fits) return true;
    }
    if (partners.empty()) return false;
  }
}

int GangSearch::placeIn(Pool& pool, int index, int wanted, bool makeRoom) {
  const Probe& probe = probes_[index];
  // Like pods fill a node before they look for the next, which keeps neighbouring ranks together.
  const bool staysOnNode = cluster_.settings.policy != model::ScorePolicy::Spread && !probe.ties.prefer();
  NodeId node = kNone;
  for (int placed = 0; placed < wanted; ++placed) {
    const size_t mark = cluster_.mark();
    if (node == kNone || !staysOnNode || cluster_.refusal(probe, node) != Refusal::None)
      node = picker_.pick(pool, probe);
    if (node == kNone && makeRoom) node = maker_->makeRoom(pool, probe);
    if (node == kNone || !withinLimits(nextPod(index), node)) {
      cluster_.undo(mark);
      return placed;
    }
    const Room& room = cluster_.nodes[node].room;
    seat(index, node,
         emptiestDevices_ ? room.chooseDevices(probe.request(), true) : picker_.devicesOn(node, probe.request()),
         &pool);
  }
  return wanted;
}

bool GangSearch::withinLimits(PodId pod, NodeId node) {
  while (const Breach breach = cluster_.breach(pod, node)) {
    if (maker_ != nullptr && maker_->makeQuota(breach)) continue;
    if (std::ranges::find(breaches_, breach.queue, &Breach::queue) == breaches_.end()) breaches_.push_back(breach);
    return false;
  }
  return true;
}

void GangSearch::seat(int index, NodeId node, DeviceSet devices, Pool* pool) {
  const PodId pod = nextPod(index);
  cluster_.seat(pod, {node, Presence::Running, devices});
  placements_.push_back({pod, node, devices, pool});
  placedGroups_.push_back(index);
  tally_.take(index, 1);
}

// Whether, among like pods, the node of one can cost the others more than that one seat.
bool GangSearch::claimsTieNodes() const {
  const Shape& shape = *group(0).shape;
  if (!shape.rules.attaches) return false;
  const std::vector<model::DeviceClaim>& claims = shape.needs->claims;
  if (sharesClaim(shape)) return cluster_.devices.anyRoaming() || demand_->groups.size() > 1 || gang_->parts.size() > 1;
  return cluster_.devices.anyRoaming() && !claims.empty() &&
         (claims.size() > 1 || takesSeveral(claims.front()) || !shape.rules.antiAffinity.empty());
}

// Like pods lose nothing by the choice of node, unless rules tie them or their subgroups compete for domains.
bool GangSearch::greedyIsExact() const {
  const Group& first = group(0);
  if (!std::ranges::all_of(demand_->groups, [&](const Group& it) {
        return it.shape == first.shape && it.labelClass == first.labelClass;
      })) {
    return false;
  }
  // What a share of GPU memory costs the queue depends on the node.
  if (first.shape->request.share.memoryMib > 0 && !breaches_.empty()) return false;
  const Rules& rules = first.shape->rules;
  if (tally_[0].cost > 1 && (rules.dependOnOrder() || rules.antiAffinity.size() > 1 || claimsTieNodes())) return false;

  const Tally::Branch& root = tally_[0];
  int constrained = kNone;
  for (int part = 1; part < std::ssize(gang_->parts); ++part) {
    const Tally::Branch& branch = tally_[part];
    const bool optional = tally_[branch.parent].minChildren < std::ssize(tally_[branch.parent].children);
    if (optional && (root.minPods > 0 || tally_[branch.parent].minPods > 0)) return false;
    if (topology(part).required < 0) continue;
    if (constrained == kNone) constrained = part;
    if (topology(part) != topology(constrained) || branch.cost != tally_[constrained].cost || anchors_[part] != kNone)
      return false;
  }
  if (constrained == kNone) return true;
  // Subgroups of one size, alone under the root, are as alike as single pods are.
  return root.minPods == 0 && rules.antiAffinity.empty() && std::ssize(root.children) + 1 == std::ssize(gang_->parts) &&
         std::ranges::all_of(root.children, [&](int child) { return topology(child).required >= 0; });
}

Charge GangSearch::leastCharge(GangId gang, const Demand& demand, const Goal& goal) {
  tally_.reset(cluster_.gangs[gang], demand, goal);
  Charge charge;
  if (tally_.doomed()) return charge;
  // For each resource: every pod that needs some costs at least the smallest amount, and so on up.
  std::vector<Charge> each(demand.groups.size());
  for (size_t index = 0; index < each.size(); ++index) {
    const Group& it = demand.groups[index];
    cluster_.queues.addTo(each[index], it.shape->request, cluster_.pods[it.pods.back()].thousandths);
  }
  charge.resize(cluster_.nodes.dimensions.count());
  for (Dim dim = 0; dim < std::ssize(charge); ++dim) {
    std::set<double> amounts;
    for (const Charge& it : each) amounts.insert(it[dim]);
    double below = 0;
    for (const double amount : amounts) {
      if (amount > 0)
        charge[dim] += (amount - below) * tally_.leastPods(0, [&](int index) { return each[index][dim] >= amount; });
      below = amount;
    }
  }
  return charge;
}

GangSearch::Shortfall GangSearch::placeWhatFits(GangId gang, const Demand& demand, const Goal& goal) {
  begin(gang, demand, goal, nullptr);
  Shortfall shortfall;
  const auto visit = [&](const auto& self, int part) -> void {
    for (const int index : tally_[part].groups) {
      int wanted = 0;
      for (; tally_.needsPodFrom(index); ++wanted) tally_.take(index, 1);
      tally_.take(index, -wanted);
      const int placed = placeIn(group(index).shape->filter->pool(), index, wanted, false);
      if (placed < wanted && shortfall.stuck == kNone) {
        shortfall.stuck = nextPod(index);
        shortfall.breach = breaches_.empty() ? Breach{} : breaches_.front();
      }
      tally_.take(index, wanted - placed);
      shortfall.needed += wanted;
      shortfall.placed += placed;
    }
    for (const int child : tally_[part].children) self(self, child);
  };
  visit(visit, 0);
  return shortfall;
}

}  // namespace muster::engine
