// The part of GangSearch that proves, by counting, that no arrangement can succeed.
#include <algorithm>

#include "engine/place/gang_search.h"

namespace muster::engine {
namespace {

constexpr size_t kMostShapesToProve = 64;

bool asksAtLeast(const Request& larger, const Request& smaller) {
  bool covered = !smaller.sharesGpus() || larger.fingerprint == smaller.fingerprint;
  smaller.forEach([&](Dim dim, int64_t amount) { covered &= larger.amount(dim) >= amount; });
  return covered;
}

}  // namespace

bool GangSearch::provablyShort() {
  std::vector<const Shape*> shapes;
  for (const Group& it : demand_->groups) {
    if (shapes.size() < kMostShapesToProve && std::ranges::find(shapes, it.shape) == shapes.end())
      shapes.push_back(it.shape);
  }
  return std::ranges::any_of(shapes, [&](const Shape* it) { return lacksSlots(*it) || lacksScarceResource(*it); }) ||
         lacksAllowance(shapes) || lacksTotal(shapes);
}

int GangSearch::leastOf(const Shape& shape) const {
  return tally_.leastPods(0, [&](int index) { return group(index).shape == &shape; });
}

// Each pod that is at least as large as the shape, on the same nodes, takes one of the shape's slots.
bool GangSearch::lacksSlots(const Shape& shape) {
  const int asLarge = tally_.leastPods(0, [&](int index) {
    return group(index).shape->filter == shape.filter && asksAtLeast(group(index).shape->request, shape.request);
  });
  return asLarge > 0 && shape.filter->pool().slots(shape.request, asLarge) < asLarge;
}

// The same by one resource alone, the shape's device or else its CPU, so that pods count however they differ otherwise.
bool GangSearch::lacksScarceResource(const Shape& shape) {
  Request floor = shape.request;
  const Dim scarce = floor.fixed[kGpuDim] > 0 ? kGpuDim : floor.others.empty() ? kCpuDim : floor.others.back().dim;
  floor.share = {};
  for (Dim dim = 0; dim < kPodsDim; ++dim) floor.fixed[dim] = dim == scarce ? floor.fixed[dim] : 0;
  std::erase_if(floor.others, [&](const Request::Other& other) { return other.dim != scarce; });
  const int rivals = tally_.leastPods(0, [&](int index) {
    const Shape& other = *group(index).shape;
    return other.filter == shape.filter && other.request.amount(scarce) >= shape.request.amount(scarce);
  });
  return rivals > 0 && shape.filter->pool().slots(floor, rivals) < rivals;
}

// The pods cost more than is left under the first limit that the search met.
bool GangSearch::lacksAllowance(std::span<const Shape* const> shapes) {
  if (breaches_.empty()) return false;
  Charge charge;
  for (const Shape* shape : shapes)
    cluster_.queues.addTo(charge, shape->request, shape->request.share.thousandths, leastOf(*shape));
  const Breach& breach = breaches_.front();
  const Account& account = cluster_.queues[breach.queue].accounts[breach.dim];
  return (breach.ofQuota ? account.chargedNonPreemptible : account.charged) + charge[breach.dim] >
         breach.allowed + 1e-6;
}

// The pods that have the first shape's nodes ask for more, in all, than is free there.
bool GangSearch::lacksTotal(std::span<const Shape* const> shapes) {
  Lanes total{};
  for (const Shape* shape : shapes) {
    const int own = shape->filter == shapes.front()->filter ? leastOf(*shape) : 0;
    for (size_t lane = 0; lane < total.size(); ++lane)
      total[lane] += own * std::min<int64_t>(shape->request.lanes()[lane], 1LL << 42);
  }
  Request anyPod;
  anyPod.fixed[kPodsDim] = 1;
  shapes.front()->filter->pool().forEachClass(anyPod, [&](const NodeList& alike) {
    const Lanes free = cluster_.nodes[alike.lowest()].room.lanes();
    for (size_t lane = 0; lane < total.size(); ++lane) {
      if (total[lane] > 0) total[lane] -= std::min(free[lane], total[lane] / std::ssize(alike) + 1) * std::ssize(alike);
    }
    return std::ranges::max(total) > 0;
  });
  return std::ranges::max(total) > 0;
}

}  // namespace muster::engine
