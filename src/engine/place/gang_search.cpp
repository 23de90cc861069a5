#include "engine/place/gang_search.h"

#include <set>

#include "engine/place/backtrack.h"
#include "engine/place/bounds.h"
#include "engine/place/greedy.h"
#include "engine/place/roles.h"

namespace muster::engine {

Outcome GangSearch::run(GangId gang, const Demand& demand, const Goal& goal, RoomMaker* maker) {
  const bool anySpares = search_.cluster.spareNodes > 0 || search_.cluster.gangs[gang].spec.spares > 0;
  if (anySpares && maker == nullptr && placeMindingSpares(gang, demand, goal)) return Outcome::Placed;
  search_.begin(gang, demand, goal, maker);
  if (search_.tally.doomed()) return Outcome::MissingMembers;
  Greedy greedy(search_);
  const bool restarts = maker == nullptr && search_.gang->restarts(search_.cluster.now);
  if ((restarts && greedy.placeAsBefore(gang, goal)) || greedy.run()) return Outcome::Placed;
  if (maker != nullptr || greedyIsExact(search_) || provablyShort(search_)) return Outcome::NoRoom;
  const Outcome byRoles = placeByRoles(search_);
  return byRoles == Outcome::OutOfSteps ? backtrack(search_) : byRoles;
}

// A gang borrows spares only if it fits nowhere else, and starts where there is room for its own if it can.
bool GangSearch::placeMindingSpares(GangId gang, const Demand& demand, const Goal& goal) {
  search_.leavesSpares = true;
  search_.begin(gang, demand, goal, nullptr);
  Greedy greedy(search_);
  const bool restarts = search_.gang->restarts(search_.cluster.now);
  if (!restarts && search_.gang->running == 0) greedy.leaveRoomFor(search_.gang->spec.spares);
  const bool placed = !search_.tally.doomed() && (restarts ? greedy.placeAsBefore(gang, goal) : greedy.run());
  search_.leavesSpares = false;
  return placed;
}

Charge GangSearch::leastCharge(GangId gang, const Demand& demand, const Goal& goal) {
  search_.tally.reset(search_.cluster.gangs[gang], demand, goal);
  Charge charge;
  if (search_.tally.doomed()) return charge;
  // For each resource, every pod that needs some costs at least the smallest amount, and so on up.
  std::vector<Charge> each(demand.groups.size());
  for (size_t index = 0; index < each.size(); ++index) {
    const MemberSet& it = demand.groups[index];
    search_.cluster.queues.addTo(each[index], it.shape->request, search_.cluster.pods[it.pods.back()].thousandths);
  }
  charge.resize(search_.cluster.nodes.dimensions.count());
  if (each.size() == 1) {
    const int pods = search_.tally.leastPods(0, [](int) { return true; });
    for (Dim dim = 0; dim < std::ssize(charge); ++dim) charge[dim] = each[0][dim] * pods;
    return charge;
  }
  for (Dim dim = 0; dim < std::ssize(charge); ++dim) {
    std::set<double> amounts;
    for (const Charge& it : each) amounts.insert(it[dim]);
    double below = 0;
    for (const double amount : amounts) {
      if (amount > 0)
        charge[dim] +=
            (amount - below) * search_.tally.leastPods(0, [&](int index) { return each[index][dim] >= amount; });
      below = amount;
    }
  }
  return charge;
}

GangSearch::Shortfall GangSearch::placeWhatFits(GangId gang, const Demand& demand, const Goal& goal) {
  search_.begin(gang, demand, goal, nullptr);
  Shortfall shortfall;
  const auto visit = [&](const auto& self, int part) -> void {
    for (const int index : search_.tally[part].groups) {
      int wanted = 0;
      for (; search_.tally.needsPodFrom(index); ++wanted) search_.tally.take(index, 1);
      search_.tally.take(index, -wanted);
      const int placed = Greedy(search_).placeIn(search_.group(index).shape->filter->pool(), index, wanted, nullptr);
      if (placed < wanted && shortfall.stuck == kNone) {
        shortfall.stuck = search_.nextPod(index);
        shortfall.breach = search_.breaches.empty() ? Breach{} : search_.breaches.front();
      }
      search_.tally.take(index, wanted - placed);
      shortfall.needed += wanted;
      shortfall.placed += placed;
    }
    for (const int child : search_.tally[part].children) self(self, child);
  };
  visit(visit, 0);
  return shortfall;
}

}  // namespace muster::engine
