#include "engine/place/bounds.h"

#include <algorithm>

#include "engine/fit/split.h"

namespace muster::engine {
namespace {

constexpr size_t kMostShapesToProve = 64;

bool asksAtLeast(const Request& larger, const Request& smaller) {
  bool covered = !smaller.sharesGpus() || larger.fingerprint == smaller.fingerprint;
  smaller.forEach([&](Dim dim, int64_t amount) { covered &= larger.amount(dim) >= amount; });
  return covered;
}

bool takesSeveral(const model::DeviceClaim& claim) {
  return claim.requests.size() > 1 || std::ranges::any_of(claim.requests, [](const auto& options) {
           return std::ranges::any_of(options, [](const auto& it) { return it.count != 0 && it.count != 1; });
         });
}

int leastOf(const SearchState& search, const Shape& shape) {
  return search.tally.leastPods(0, [&](int index) { return search.group(index).shape == &shape; });
}

// Each pod that is at least as large as the shape, on the same nodes, takes one of the shape's slots.
bool lacksSlots(SearchState& search, const Shape& shape) {
  const int asLarge = search.tally.leastPods(0, [&](int index) {
    return search.group(index).shape->filter == shape.filter &&
           asksAtLeast(search.group(index).shape->request, shape.request);
  });
  return asLarge > 0 && shape.filter->pool().slots(shape.request, asLarge) < asLarge;
}

// Counts slots by the shape's device or else its CPU alone, so that pods count however they differ otherwise.
bool lacksScarceResource(SearchState& search, const Shape& shape) {
  Request floor = shape.request;
  const Dim besidesGpus = floor.others.empty() ? kCpuDim : floor.others.back().dim;
  const Dim scarce = floor.fixed[kGpuDim] > 0 ? kGpuDim : besidesGpus;
  floor.share = {};
  for (Dim dim = 0; dim < kPodsDim; ++dim) floor.fixed[dim] = dim == scarce ? floor.fixed[dim] : 0;
  std::erase_if(floor.others, [&](const Request::Other& other) { return other.dim != scarce; });
  const int rivals = search.tally.leastPods(0, [&](int index) {
    const Shape& other = *search.group(index).shape;
    return other.filter == shape.filter && other.request.amount(scarce) >= shape.request.amount(scarce);
  });
  return rivals > 0 && shape.filter->pool().slots(floor, rivals) < rivals;
}

bool lacksAllowance(SearchState& search, std::span<const Shape* const> shapes) {
  if (search.breaches.empty()) return false;
  Charge charge;
  for (const Shape* shape : shapes)
    search.cluster.queues.addTo(charge, shape->request, shape->request.share.thousandths, leastOf(search, *shape));
  return exceedsAllowance(search, charge);
}

// The pods that have the first shape's nodes ask for more, in all, than is free there.
bool lacksTotal(SearchState& search, std::span<const Shape* const> shapes) {
  Lanes total{};
  for (const Shape* shape : shapes) {
    const int own = shape->filter == shapes.front()->filter ? leastOf(search, *shape) : 0;
    for (size_t lane = 0; lane < total.size(); ++lane)
      total[lane] += own * std::min<int64_t>(shape->request.lanes()[lane], 1LL << 42);
  }
  Request anyPod;
  anyPod.fixed[kPodsDim] = 1;
  shapes.front()->filter->pool().forEachClass(anyPod, [&](const NodeList& alike) {
    const Lanes free = search.cluster.nodes[alike.lowest()].room.lanes();
    for (size_t lane = 0; lane < total.size(); ++lane) {
      if (total[lane] > 0) total[lane] -= std::min(free[lane], total[lane] / std::ssize(alike) + 1) * std::ssize(alike);
    }
    return std::ranges::max(total) > 0;
  });
  return std::ranges::max(total) > 0;
}

// Subgroups that each need one domain of a level need enough domains with room, and exclusive ones a domain each.
bool lacksDomains(SearchState& search) {
  int first = kNone;
  int subgroups = 0;
  int leastPods = std::numeric_limits<int>::max();
  for (int part = 1; search.gang->hasTopology && part < std::ssize(search.gang->parts); ++part) {
    const Tally::Branch& branch = search.tally[part];
    if (search.topology(part).required < 0 || !branch.mandatory || branch.cost == 0 || branch.groups.empty()) continue;
    if (first == kNone) first = part;
    const Shape& lead = *search.group(search.tally[first].groups.front()).shape;
    const auto isAsLarge = [&](int index) {
      const Shape& shape = *search.group(index).shape;
      return shape.filter == lead.filter && asksAtLeast(shape.request, lead.request);
    };
    if (search.topology(part) != search.topology(first) || !std::ranges::all_of(branch.groups, isAsLarge)) continue;
    ++subgroups;
    leastPods = std::min(leastPods, branch.cost);
  }
  if (subgroups == 0) return false;
  const model::TopologyConstraint& topology = search.topology(first);
  const Shape& lead = *search.group(search.tally[first].groups.front()).shape;
  const auto& ascending =
      lead.filter->pool().split(search.levelAt(topology, topology.required)).vacancies(lead.request).ascending;
  int64_t places = 0;
  for (auto at = ascending.rbegin(); at != ascending.rend() && at->first >= leastPods && places < subgroups; ++at)
    places += topology.exclusive ? 1 : at->first / leastPods;
  return places < subgroups;
}

// Says whether, among like pods, the node of one can cost the others more than that one seat.
bool claimsTieNodes(const SearchState& search) {
  const Shape& shape = *search.group(0).shape;
  if (!shape.rules.attaches) return false;
  const std::vector<model::DeviceClaim>& claims = shape.needs->claims;
  if (!shape.sharedClaim().empty())
    return search.cluster.devices.anyRoaming() || search.demand->groups.size() > 1 || search.gang->parts.size() > 1;
  return search.cluster.devices.anyRoaming() && !claims.empty() &&
         (claims.size() > 1 || takesSeveral(claims.front()) || !shape.rules.antiAffinity.empty());
}

}  // namespace

bool provablyShort(SearchState& search) {
  std::vector<const Shape*> shapes;
  for (const MemberSet& it : search.demand->groups) {
    if (shapes.size() < kMostShapesToProve && std::ranges::find(shapes, it.shape) == shapes.end())
      shapes.push_back(it.shape);
  }
  return std::ranges::any_of(
             shapes, [&](const Shape* it) { return lacksSlots(search, *it) || lacksScarceResource(search, *it); }) ||
         lacksAllowance(search, shapes) || lacksTotal(search, shapes) || lacksDomains(search);
}

bool exceedsAllowance(const SearchState& search, const Charge& charge) {
  return std::ranges::any_of(search.breaches, [&](const Breach& breach) {
    const Account& account = search.cluster.queues[breach.queue].accounts[breach.dim];
    const double charged = breach.ofQuota ? account.chargedNonPreemptible : account.charged;
    return charged + charge[breach.dim] > breach.allowed + 1e-6;
  });
}

// Like pods lose nothing by the choice of node, unless rules tie them or their subgroups compete for domains.
bool greedyIsExact(const SearchState& search) {
  const MemberSet& first = search.group(0);
  if (!std::ranges::all_of(search.demand->groups, [&](const MemberSet& it) {
        return it.shape == first.shape && it.labelClass == first.labelClass;
      })) {
    return false;
  }
  // What a share of GPU memory costs the queue depends on the node.
  if (first.shape->request.share.memoryMib > 0 && !search.breaches.empty()) return false;
  const Rules& rules = first.shape->rules;
  if (search.tally[0].cost > 1 && (rules.dependOnOrder() || rules.antiAffinity.size() > 1 || claimsTieNodes(search)))
    return false;

  const Tally::Branch& root = search.tally[0];
  int constrained = kNone;
  for (int part = 1; part < std::ssize(search.gang->parts); ++part) {
    const Tally::Branch& branch = search.tally[part];
    const bool optional = search.tally[branch.parent].minChildren < std::ssize(search.tally[branch.parent].children);
    if (optional && (root.minPods > 0 || search.tally[branch.parent].minPods > 0)) return false;
    if (search.topology(part).required < 0) continue;
    if (constrained == kNone) constrained = part;
    if (search.topology(part) != search.topology(constrained) || branch.cost != search.tally[constrained].cost ||
        search.anchors[part] != kNone)
      return false;
  }
  if (constrained == kNone) return true;
  // Subgroups of one size, alone under the root, are as alike as single pods are.
  return root.minPods == 0 && rules.antiAffinity.empty() &&
         std::ssize(root.children) + 1 == std::ssize(search.gang->parts) &&
         std::ranges::all_of(root.children, [&](int child) { return search.topology(child).required >= 0; });
}

}  // namespace muster::engine
