#include "engine/place/backtrack.h"

#include <algorithm>

#include "base/mix.h"
#include "engine/place/domains.h"

namespace muster::engine {
namespace {

constexpr int64_t kStepBudget = 50'000;
// Up to this many pods and nodes the search runs to its end.
constexpr int kAlwaysSolved = 8;
// Each placed pod is a level of recursion.
constexpr size_t kDeepest = 2'000;
constexpr size_t kMostGroupsLookedAhead = 16;

class Backtracker {
 public:
  explicit Backtracker(SearchState& search) : search_(search) {}
  Outcome run();

 private:
  bool isOrderSensitive(int index) const;
  bool explore(uint64_t state, bool orderMatters);
  bool exploreOpenGroups(uint64_t state, bool orderMatters);
  bool branchOn(int index, uint64_t state, bool orderMatters);
  std::vector<NodeId> distinctNodes(Pool& pool, const Probe& probe);
  bool hasLastingFit(int index);

  SearchState& search_;
  Cluster& cluster_ = search_.cluster;
  Tally& tally_ = search_.tally;
  int64_t stepsLeft_ = 0;
  std::vector<int> groupOrder_;
  std::vector<bool> orderSensitive_;
  boost::unordered_flat_set<uint64_t> explored_;
};

Outcome Backtracker::run() {
  const bool small =
      tally_[0].open <= kAlwaysSolved && std::ranges::all_of(search_.demand->groups, [](const MemberSet& it) {
        return std::ssize(it.shape->filter->pool().members()) <= kAlwaysSolved;
      });
  stepsLeft_ = small ? std::numeric_limits<int64_t>::max() : kStepBudget;
  const auto list = [&](const auto& self, int part) -> void {
    std::ranges::copy(tally_[part].groups, std::back_inserter(groupOrder_));
    for (const int child : tally_[part].children) self(self, child);
  };
  list(list, 0);
  for (int index = 0; index < std::ssize(search_.demand->groups); ++index)
    orderSensitive_.push_back(isOrderSensitive(index));

  if (explore(0, std::ranges::count(orderSensitive_, true) > 0)) return Outcome::Placed;
  return stepsLeft_ > 0 ? Outcome::NoRoom : Outcome::OutOfSteps;
}

// Says whether the group has an affinity or spread rule, or counts for a fellow member's.
bool Backtracker::isOrderSensitive(int index) const {
  const Ties& ties = search_.probes[index].ties;
  return ties.own->dependOnOrder() ||
         (!ties.matched.empty() && std::ranges::any_of(search_.demand->groups, [&](const MemberSet& other) {
           const Rules& rules = other.shape->rules;
           return std::ranges::any_of(rules.affinity, [&](const SharedTerm& term) { return ties.matches(*term); }) ||
                  std::ranges::any_of(rules.spread, [&](const Rules::Skew& skew) { return ties.matches(*skew.term); });
         }));
}

// `state` is a sum over the choices made, so it is the same in whatever order they were made.
bool Backtracker::explore(uint64_t state, bool orderMatters) {
  if (tally_.done()) return true;
  if (tally_.doomed() || stepsLeft_ <= 0 || !explored_.insert(state).second) return false;
  if (search_.placements.size() >= kDeepest) stepsLeft_ = 0;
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

bool Backtracker::exploreOpenGroups(uint64_t state, bool orderMatters) {
  std::vector<std::pair<int, int>> closed;
  const auto close = [&](int index) {
    closed.emplace_back(index, tally_.open(index));
    tally_.withhold(index, tally_.open(index));
  };
  if (orderMatters) {
    // These are tried in every order, and even beyond the minimum, since one may be what lets another in.
    for (const int index : groupOrder_) {
      if (orderSensitive_[index] && tally_.open(index) > 0 && branchOn(index, state, /*orderMatters=*/true))
        return true;
    }
    for (const int index : groupOrder_) {
      if (orderSensitive_[index]) close(index);
    }
    state += mix(1, 0);
  }
  for (const int index : groupOrder_) {
    if (tally_.doomed() || stepsLeft_ <= 0) break;
    if (!tally_.needsPodFrom(index)) continue;
    if (branchOn(index, state, /*orderMatters=*/false)) return true;
    close(index);
    state += mix(2, index);
  }
  for (const auto& [index, pods] : closed) tally_.withhold(index, -pods);
  return false;
}

bool Backtracker::branchOn(int index, uint64_t state, bool orderMatters) {
  if (stepsLeft_ <= 0) return false;
  int outermost = kNone;
  for (int part = search_.group(index).leaf; part != kNone; part = search_.gang->parentOf(part)) {
    if (search_.needsScope(part)) outermost = part;
  }
  if (outermost != kNone) {
    return tryScopes(search_, outermost, Levels::RequiredOnly, [&] {
      --stepsLeft_;
      return branchOn(index, state + mix(3, outermost, search_.scopes[outermost]->domain), orderMatters);
    });
  }

  Pool* pool = search_.poolFor(index);
  if (pool == nullptr) return false;
  const Request& request = search_.probes[index].request();
  const SearchState::Checkpoint start = search_.checkpoint();
  for (const NodeId node : distinctNodes(*pool, search_.probes[index])) {
    if (!search_.withinLimits(search_.nextPod(index), node)) continue;
    for (const DeviceSet devices : cluster_.nodes[node].room.deviceChoices(request)) {
      search_.seat(index, node, devices, pool);
      if (explore(state + mix(4, index, node, request.sharesGpus() ? devices : 0), orderMatters)) return true;
      search_.rewind(start);
      if (--stepsLeft_ <= 0) return false;
    }
  }
  return false;
}

// Returns the nodes that take the pod, leaving out those that no member of the gang could tell from an earlier one.
std::vector<NodeId> Backtracker::distinctNodes(Pool& pool, const Probe& probe) {
  const bool tied = std::ranges::any_of(search_.probes, &Probe::constrained);
  const bool oneFilter = std::ranges::all_of(
      search_.demand->groups, [&](const MemberSet& it) { return it.shape->filter == probe.shape->filter; });
  std::vector<const Level*> levels;
  for (int part = 0; search_.gang->hasTopology && part < std::ssize(search_.gang->parts); ++part) {
    if (search_.topology(part).required < 0) continue;
    const Level* level = &search_.levelAt(search_.topology(part), search_.topology(part).required);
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
      for (const MemberSet& other : oneFilter ? std::span<const MemberSet>() : search_.demand->groups) {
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

// Returns false if the group has no node left, whatever else is placed.
bool Backtracker::hasLastingFit(int index) {
  const Probe& probe = search_.probes[index];
  for (const SharedTerm& term : probe.shape->rules.affinity) {
    const auto couldCome = [&](int other) {
      return tally_.open(other) > 0 && search_.probes[other].ties.matches(*term);
    };
    if (term->matching.empty() && std::ranges::none_of(groupOrder_, couldCome)) return false;
  }
  Pool* pool = search_.poolFor(index);
  bool found = false;
  if (pool == nullptr) return false;
  pool->forEachClass(probe.request(), [&](const NodeList& alike) {
    found =
        !alike.forEach([&](NodeId node) { return cluster_.refusal(probe, node, /*lasting=*/true) != Refusal::None; });
    return !found;
  });
  return found;
}

}  // namespace

Outcome backtrack(SearchState& search) { return Backtracker(search).run(); }

}  // namespace muster::engine
