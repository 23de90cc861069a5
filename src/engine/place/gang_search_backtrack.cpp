// The part of GangSearch that tries every arrangement, within a budget of steps.
#include <algorithm>

#include "engine/fit/mix.h"
#include "engine/place/gang_search.h"

namespace muster::engine {
namespace {

constexpr int64_t kStepBudget = 50'000;
// Up to this many pods and nodes the search runs to its end.
constexpr int kAlwaysSolved = 8;
// Each placed pod is a level of recursion.
constexpr size_t kDeepest = 2'000;
constexpr size_t kMostGroupsLookedAhead = 16;

}  // namespace

Outcome GangSearch::backtrack() {
  const bool small = tally_[0].open <= kAlwaysSolved && std::ranges::all_of(demand_->groups, [](const Group& it) {
                       return std::ssize(it.shape->filter->pool().members()) <= kAlwaysSolved;
                     });
  stepsLeft_ = small ? std::numeric_limits<int64_t>::max() : kStepBudget;
  explored_.clear();
  groupOrder_.clear();
  const auto list = [&](const auto& self, int part) -> void {
    std::ranges::copy(tally_[part].groups, std::back_inserter(groupOrder_));
    for (const int child : tally_[part].children) self(self, child);
  };
  list(list, 0);
  orderSensitive_.clear();
  for (int index = 0; index < std::ssize(demand_->groups); ++index) orderSensitive_.push_back(isOrderSensitive(index));

  const bool found = explore(0, std::ranges::count(orderSensitive_, true) > 0);
  const bool finished = std::exchange(stepsLeft_, 0) > 0;
  return found ? Outcome::Placed : finished ? Outcome::NoRoom : Outcome::OutOfSteps;
}

// Whether the group has an affinity or spread rule, or counts for a fellow member's.
bool GangSearch::isOrderSensitive(int index) const {
  const Ties& ties = probes_[index].ties;
  return ties.own->dependOnOrder() ||
         (!ties.matched.empty() && std::ranges::any_of(demand_->groups, [&](const Group& other) {
           const Rules& rules = other.shape->rules;
           return std::ranges::any_of(rules.affinity, [&](const SharedTerm& term) { return ties.matches(*term); }) ||
                  std::ranges::any_of(rules.spread, [&](const Rules::Skew& skew) { return ties.matches(*skew.term); });
         }));
}

// `state` is a sum over the choices made, so it is the same in whatever order they were made.
bool GangSearch::explore(uint64_t state, bool orderMatters) {
  if (tally_.done()) return true;
  if (tally_.doomed() || stepsLeft_ <= 0 || !explored_.insert(state).second) return false;
  if (placements_.size() >= kDeepest) stepsLeft_ = 0;
  stepsLeft_ -= 1 + std::ssize(groupOrder_) / 8;

  std::vector<std::pair<int, int>> shutOut;
  for (const int index : groupOrder_.size() <= kMostGroupsLookedAhead ? groupOrder_ : std::span<const int>()) {
    if (tally_.open(index) == 0 || hasLastingFit(index)) continue;
    shutOut.emplace_back(index, tally_.open(index));
    tally_.withhold(index, tally_.open(index));
  }
  if (!tally_.doomed() && exploreOpenGroups(state, orderMatters)) return true;
  for (const auto& [index, pods] : shutOut) tally_.withhold(index, -pods);
  return false;
}

bool GangSearch::exploreOpenGroups(uint64_t state, bool orderMatters) {
  std::vector<std::pair<int, int>> closed;
  const auto close = [&](int index) {
    closed.emplace_back(index, tally_.open(index));
    tally_.withhold(index, tally_.open(index));
  };
  if (orderMatters) {
    // These are tried in every order, and even beyond the minimum, since one may be what lets another in.
    for (const int index : groupOrder_) {
      if (orderSensitive_[index] && tally_.open(index) > 0 && branchOn(index, state, true)) return true;
    }
    for (const int index : groupOrder_) {
      if (orderSensitive_[index]) close(index);
    }
    state += mix(1, 0);
  }
  for (const int index : groupOrder_) {
    if (tally_.doomed() || stepsLeft_ <= 0) break;
    if (!tally_.needsPodFrom(index)) continue;
    if (branchOn(index, state, false)) return true;
    close(index);
    state += mix(2, index);
  }
  for (const auto& [index, pods] : closed) tally_.withhold(index, -pods);
  return false;
}

bool GangSearch::branchOn(int index, uint64_t state, bool orderMatters) {
  if (stepsLeft_ <= 0) return false;
  int outermost = kNone;
  for (int part = group(index).leaf; part != kNone; part = gang_->parentOf(part)) {
    if (needsScope(part)) outermost = part;
  }
  if (outermost != kNone) {
    return tryScopes(outermost, [&] {
      --stepsLeft_;
      return branchOn(index, state + mix(3, outermost, scopes_[outermost]->domain), orderMatters);
    });
  }

  Pool* pool = narrow(group(index).shape->filter->pool(), group(index).leaf);
  if (pool == nullptr) return false;
  const Request& request = probes_[index].request();
  const Checkpoint start = checkpoint();
  for (const NodeId node : distinctNodes(*pool, probes_[index])) {
    if (!withinLimits(nextPod(index), node)) continue;
    for (const DeviceSet devices : cluster_.nodes[node].room.deviceChoices(request)) {
      seat(index, node, devices, pool);
      if (explore(state + mix(4, index, node, request.sharesGpus() ? devices : 0), orderMatters)) return true;
      rewind(start);
      if (--stepsLeft_ <= 0) return false;
    }
  }
  return false;
}

// The nodes that take the pod, leaving out those that no member of the gang could tell from an earlier one.
std::vector<NodeId> GangSearch::distinctNodes(Pool& pool, const Probe& probe) {
  const bool tied = std::ranges::any_of(probes_, &Probe::constrained);
  const bool oneFilter =
      std::ranges::all_of(demand_->groups, [&](const Group& it) { return it.shape->filter == probe.shape->filter; });
  std::vector<const Level*> levels;
  for (int part = 0; gang_->hasTopology && part < std::ssize(gang_->parts); ++part) {
    if (topology(part).required < 0) continue;
    const Level* level = &levelAt(topology(part), topology(part).required);
    if (std::ranges::find(levels, level) == levels.end()) levels.push_back(level);
  }

  std::vector<NodeId> found;
  boost::unordered_flat_set<uint64_t> looks;
  int64_t visited = 0;
  pool.forEachClass(probe.request(), [&](const NodeList& alike) {
    alike.forEach([&](NodeId node) {
      ++visited;
      if (tied) {
        if (cluster_.refusal(probe, node) == Refusal::None) found.push_back(node);
        return true;
      }
      uint64_t look = cluster_.nodes.fingerprint(node);
      for (const Level* level : levels) look = mix(look, level->domainOf(node));
      for (const Group& other : oneFilter ? std::span<const Group>() : demand_->groups) {
        look = mix(look, other.shape->filter->pool().contains(node));
      }
      if (looks.insert(look).second) found.push_back(node);
      return !oneFilter || !levels.empty();
    });
    return true;
  });
  stepsLeft_ -= visited / 16;
  return found;
}

// False if the group has no node left, whatever else is placed.
bool GangSearch::hasLastingFit(int index) {
  const Probe& probe = probes_[index];
  for (const SharedTerm& term : probe.shape->rules.affinity) {
    const auto couldCome = [&](int other) { return tally_.open(other) > 0 && probes_[other].ties.matches(*term); };
    if (term->matching.empty() && std::ranges::none_of(groupOrder_, couldCome)) return false;
  }
  Pool* pool = narrow(probe.shape->filter->pool(), group(index).leaf);
  bool found = false;
  if (pool == nullptr) return false;
  pool->forEachClass(probe.request(), [&](const NodeList& alike) {
    found = !alike.forEach([&](NodeId node) { return cluster_.refusal(probe, node, true) != Refusal::None; });
    return !found;
  });
  return found;
}

}  // namespace muster::engine
