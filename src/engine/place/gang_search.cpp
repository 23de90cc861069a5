#include "engine/place/gang_search.h"

#include <algorithm>

namespace muster::engine {
namespace {

// Each pass after the first starts with the pods that the last one left over.
constexpr int kGreedyPasses = 4;
constexpr size_t kMostShapesToProve = 64;

bool asksAtLeast(const Request& larger, const Request& smaller) {
  bool covered = !smaller.sharesGpus() || larger.fingerprint == smaller.fingerprint;
  smaller.forEach([&](Dim dim, int64_t amount) { covered &= larger.amount(dim) >= amount; });
  return covered;
}

}  // namespace

void GangSearch::begin(GangId gang, const Demand& demand, const Goal& goal, RoomMaker* maker) {
  gang_ = &cluster_.gangs[gang];
  demand_ = &demand;
  maker_ = maker;
  tally_.reset(*gang_, demand, goal);
  probes_.clear();
  for (const Group& it : demand.groups)
    probes_.push_back(cluster_.probe(cluster_.pods[it.pods.back()].spec, *it.shape));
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
    int part = gang_->hasTopology ? group(index).leaf : kNone;
    while (part != kNone && !scopes_[part]) part = gang_->parentOf(part);
    if (part != kNone) placed = placeCompactly(*pool, topology(part), scopes_[part]->index + 1, index, wanted);
    placed += placeIn(*pool, index, wanted - placed, maker_ != nullptr);
  }
  if (placed < wanted) stuckGroup_ = index;
  return placed;
}

int GangSearch::placeIn(Pool& pool, int index, int wanted, bool makeRoom) {
  const Probe& probe = probes_[index];
  // Like pods fill a node before they look for the next, which keeps neighbouring ranks together.
  const bool staysOnNode = cluster_.settings.policy != model::Policy::Spread && !probe.ties.prefer();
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
  if (tally_[0].cost > 1 && (rules.dependOnOrder() || rules.antiAffinity.size() > 1)) return false;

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

// Looks for a set of pods that are needed in greater number, or with more of a resource, than there is room for.
bool GangSearch::provablyShort() {
  std::vector<const Shape*> shapes;
  for (const Group& it : demand_->groups) {
    if (shapes.size() < kMostShapesToProve && std::ranges::find(shapes, it.shape) == shapes.end())
      shapes.push_back(it.shape);
  }
  Charge charge;
  Lanes total{};
  for (const Shape* shape : shapes) {
    Pool& pool = shape->filter->pool();
    const auto sameNodes = [&](int index) { return group(index).shape->filter == shape->filter; };
    const int asLarge = tally_.leastPods(
        0, [&](int index) { return sameNodes(index) && asksAtLeast(group(index).shape->request, shape->request); });
    if (asLarge > 0 && pool.slots(shape->request, asLarge) < asLarge) return true;

    // Pods that each take over half of some resource of any node cannot share one, however they differ otherwise.
    Request floor = shape->request;
    const Dim scarce = floor.fixed[kGpuDim] > 0 ? kGpuDim : floor.others.empty() ? kCpuDim : floor.others.back().dim;
    const auto rivals = [&](int index) {
      return sameNodes(index) && group(index).shape->request.amount(scarce) >= shape->request.amount(scarce);
    };
    floor.share = {};
    for (Dim dim = 0; dim < kPodsDim; ++dim) floor.fixed[dim] = dim == scarce ? floor.fixed[dim] : 0;
    std::erase_if(floor.others, [&](const Request::Other& other) { return other.dim != scarce; });
    const int count = tally_.leastPods(0, rivals);
    if (count > 0 && pool.slots(floor, count) < count) return true;

    if (shape->filter != shapes.front()->filter) continue;
    const int own = tally_.leastPods(0, [&](int index) { return group(index).shape == shape; });
    for (size_t lane = 0; lane < total.size(); ++lane)
      total[lane] += own * std::min<int64_t>(shape->request.lanes()[lane], 1LL << 42);
  }
  if (!breaches_.empty()) {
    const Breach& breach = breaches_.front();
    const Account& account = cluster_.queues[breach.queue].accounts[breach.dim];
    for (const Shape* shape : shapes) {
      cluster_.queues.addTo(charge, shape->request, shape->request.share.thousandths,
                            tally_.leastPods(0, [&](int index) { return group(index).shape == shape; }));
    }
    if ((breach.ofQuota ? account.chargedNonPreemptible : account.charged) + charge[breach.dim] > breach.allowed + 1e-6)
      return true;
  }
  Request anyPod;
  anyPod.fixed[kPodsDim] = 1;
  shapes.front()->filter->pool().forEachClass(anyPod, [&](std::span<const NodeId> alike) {
    const Lanes free = cluster_.nodes[alike.back()].room.lanes();
    for (size_t lane = 0; lane < total.size(); ++lane) {
      if (total[lane] > 0) total[lane] -= std::min(free[lane], total[lane] / std::ssize(alike) + 1) * std::ssize(alike);
    }
    return std::ranges::max(total) > 0;
  });
  return std::ranges::max(total) > 0;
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
