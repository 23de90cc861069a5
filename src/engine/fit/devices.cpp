#include "engine/fit/devices.h"

#include <boost/unordered/unordered_flat_set.hpp>

#include "base/mix.h"
#include "engine/fit/filter.h"

namespace muster::engine {
namespace {

constexpr int64_t kWrongChoicesPerFit = 20'000;

template <typename Visit>
void forEachCandidate(const Candidates& candidates, Visit visit) {
  for (const auto& options : candidates) {
    for (const auto& devices : options) {
      if (devices) std::ranges::for_each(*devices, std::ref(visit));
    }
  }
}

uint64_t fingerprintOf(const Allocator::Want& want) {
  uint64_t sum = hash_value(want.claim->sharedAs);
  for (const Symbol& attribute : want.claim->sameAttributes) sum = mix(sum, hash_value(attribute));
  for (const Symbol& attribute : want.claim->distinctAttributes) sum = mix(sum, 1, hash_value(attribute));
  for (size_t request = 0; request < want.claim->requests.size(); ++request) {
    for (const model::DeviceOption& option : want.claim->requests[request]) {
      sum = mix(sum, request, option.count);
      for (const int match : option.matches) sum = mix(sum, match);
      for (const int differ : option.differs) sum = mix(sum, -1, differ);
      for (const auto& [name, amount] : option.amounts) sum = mix(sum, hash_value(name), amount);
    }
    for (const auto& devices : (*want.candidates)[request]) sum = mix(sum, devices ? std::ssize(*devices) : -1);
  }
  forEachCandidate(*want.candidates, [&](DeviceId id) { sum = mix(sum, id); });
  return sum;
}

// Returns labels, or with no key names, of which every node that reaches the device has one.
model::Labels anchorsOf(const model::Device& device) {
  if (!device.node.empty() || !device.reach) return {{{}, device.node}};
  model::Labels anchors;
  for (const model::NodeTerm& term : *device.reach) {
    const model::Requirement* labelled = firstInRequirement(term.labels);
    if (labelled == nullptr) return {{}};
    for (const Symbol& value : labelled->values) anchors.push_back({labelled->key, value});
  }
  return anchors;
}

void countResource(HashMap<Symbol, std::map<Symbol, int>>& byNode, const Symbol& node, const Symbol& resource,
                   int sign) {
  std::map<Symbol, int>& counts = byNode[node];
  counts[resource] += sign;
  if (counts[resource] == 0) counts.erase(resource);
  if (counts.empty()) byNode.erase(node);
}

void holdPortion(DeviceState& device, const model::Portion& portion, int sign) {
  auto held = std::ranges::find(device.portions, portion.id, [](const auto& it) { return it.portion.id; });
  if (held == device.portions.end()) held = device.portions.insert(held, {portion});
  held->holders += sign;
  if (held->holders == 0) device.portions.erase(held);
}

// Trials take seats back in reverse, so the item is near the end.
template <typename Item, typename Key, typename Projection = std::identity>
void eraseLast(std::vector<Item>& items, const Key& key, Projection projection = {}) {
  items.erase(std::ranges::find(items.rbegin(), items.rend(), key, projection).base() - 1);
}

}  // namespace

DeviceState& Devices::state(DeviceId id) {
  if (id >= std::ssize(devices_)) devices_.resize(id + 1);
  return devices_[id];
}

const model::Device* Devices::find(DeviceId id) const {
  return id < std::ssize(devices_) && devices_[id].spec ? &*devices_[id].spec : nullptr;
}

void Devices::set(DeviceId id, const model::Device* spec) {
  draw(state(id), -1);
  if (devices_[id].spec) index(id, -1);
  devices_[id].spec = spec != nullptr ? std::optional(*spec) : std::nullopt;
  if (spec != nullptr) index(id, 1);
  draw(devices_[id], 1);
  candidatesAreStale_ = true;
}

void Devices::draw(const DeviceState& device, int sign) {
  if (!device.inUse()) return;
  for (const model::CounterUse& use : device.spec->counters) {
    draws_[use.counter] += sign * use.amount;
    if (draws_[use.counter] == 0) draws_.erase(use.counter);
  }
}

void Devices::index(DeviceId id, int sign) {
  const model::Device& device = *devices_[id].spec;
  for (const auto& [key, value] : anchorsOf(device)) {
    if (!key.empty()) anchorKeys_.insert(key);
    for (const Symbol& kind : device.kinds) {
      std::vector<DeviceId>& listed = byAnchor_[{kind, key, value}];
      if (sign > 0) {
        listed.push_back(id);
      } else if (eraseLast(listed, id); listed.empty()) {
        byAnchor_.erase({kind, key, value});
      }
    }
  }
  for (const model::Portion& portion : device.takenPortions) holdPortion(devices_[id], portion, sign);
  for (const model::CounterUse& use : device.counters) {
    std::vector<DeviceId>& listed = byCounterSet_[use.set];
    if (sign > 0 && (listed.empty() || listed.back() != id)) listed.push_back(id);
    if (sign < 0) std::erase(listed, id);
    if (listed.empty()) byCounterSet_.erase(use.set);
  }
  if (device.node.empty()) {
    roaming_ += sign;
    return;
  }
  for (const Symbol& resource : device.offers) countResource(offersByNode_, device.node, resource, sign);
  if (device.countsAs.empty()) return;
  countedResources_.insert(device.countsAs);
  countResource(countsByNode_, device.node, device.countsAs, sign);
}

void Devices::countOn(model::Node& node) const {
  if (countedResources_.empty() && offersByNode_.empty() && node.fromDevices.empty()) return;
  std::erase_if(node.allocatable, [&](const model::Amount& it) {
    return countedResources_.contains(it.resource) || std::ranges::count(node.fromDevices, it.resource) > 0;
  });
  node.fromDevices.clear();
  if (const auto found = countsByNode_.find(node.name); found != countsByNode_.end()) {
    for (const auto& [resource, devices] : found->second) node.allocatable.push_back({resource, devices});
  }
  const auto offered = offersByNode_.find(node.name);
  if (offered == offersByNode_.end()) return;
  for (const auto& [resource, devices] : offered->second) {
    // A device plugin that has been removed leaves its resource at 0.
    int64_t& amount = model::amountFor(node.allocatable, resource);
    if (amount > 0) continue;
    amount = devices;
    node.fromDevices.push_back(resource);
  }
}

bool Devices::holdsOn(const model::DeviceClaim& claim, NodeId node) const {
  return claim.serves.empty() || std::ranges::count(nodes_[node].spec.fromDevices, claim.serves) > 0;
}

bool Devices::reaches(DeviceId id, NodeId node) const {
  const model::Device* device = find(id);
  if (device == nullptr) return false;
  const model::Node& spec = nodes_[node].spec;
  return device->node.empty() ? !device->reach || matchesAny(*device->reach, spec) : device->node == spec.name;
}

std::vector<DeviceId> Devices::within(const Symbol& kind, NodeId node) const {
  std::vector<DeviceId> found;
  const auto add = [&](const Symbol& key, const Symbol& value) {
    const auto listed = byAnchor_.find({kind, key, value});
    if (listed == byAnchor_.end()) return;
    std::ranges::copy_if(listed->second, std::back_inserter(found), [&](DeviceId id) { return reaches(id, node); });
  };
  add({}, nodes_[node].spec.name);
  if (anyRoaming()) add({}, {});
  for (const Symbol& key : anchorKeys_) {
    if (const Symbol* value = model::findLabel(nodes_[node].spec.labels, key)) add(key, *value);
  }
  // A node's own devices go before those that other nodes could use.
  std::ranges::sort(
      found, {}, [&](DeviceId id) { return std::tuple(devices_[id].spec->size, devices_[id].spec->node.empty(), id); });
  found.erase(std::ranges::unique(found).begin(), found.end());
  return found;
}

Candidates Devices::candidatesFor(const model::DeviceClaim& claim, std::span<const User> users) const {
  const auto onEveryNode = [&](auto holds) { return std::ranges::all_of(users, holds, &User::node); };
  const auto qualifying = [&](const model::DeviceOption& option) -> std::optional<std::vector<DeviceId>> {
    if (option.nodes && !onEveryNode([&](NodeId node) { return matchesAny(*option.nodes, nodes_[node].spec); }))
      return std::nullopt;
    if (!option.barredBy.empty() && !within(option.barredBy, users.front().node).empty()) return std::nullopt;
    std::vector<DeviceId> devices = within(option.kind, users.front().node);
    const size_t unreached = std::erase_if(
        devices, [&](DeviceId id) { return !onEveryNode([&](NodeId node) { return reaches(id, node); }); });
    const auto provisional = [&](DeviceId id) { return devices_[id].spec->provisional; };
    if (option.count == model::kAllDevices &&
        (devices.empty() || unreached > 0 || std::ranges::any_of(devices, provisional)))
      return std::nullopt;
    return devices;
  };
  Candidates candidates;
  for (const auto& options : claim.requests)
    std::ranges::transform(options, std::back_inserter(candidates.emplace_back()), qualifying);
  return candidates;
}

void Devices::hold(std::span<const model::DevicePick> picks, int sign) {
  for (const model::DevicePick& pick : picks) {
    DeviceState& device = state(pick.device);
    draw(device, -1);
    if (pick.portion) holdPortion(device, *pick.portion, sign);
    if (!pick.portion) device.holders += sign;
    draw(device, 1);
  }
}

// Enters the claim with the devices that it has or could have, or takes it out so that it can change.
void Devices::court(int id, int sign) {
  ClaimState& claim = claims_[id];
  if (claim.picks) return hold(*claim.picks, sign);
  if (sign > 0) claim.candidates = candidatesFor(*claim.spec, claim.users);
  forEachCandidate(claim.candidates, [&](DeviceId device) {
    if (sign < 0) return eraseLast(devices_[device].suitors, id);
    devices_[device].suitors.push_back(id);
  });
}

void Devices::catchUp() {
  if (!candidatesAreStale_) return;
  candidatesAreStale_ = false;
  answers_.clear();
  for (int id = 0; id < claims_.end(); ++id) {
    if (claims_[id].spec != nullptr) court(id, -1), court(id, 1);
  }
}

void Devices::count(PodId id, const model::Pod& pod, NodeId node, Presence presence, int sign) {
  if (!answers_.empty()) answers_.clear();
  // A trial may seat a bound pod on another node, where it needs other devices.
  const bool bound = (pod.state == model::PodState::Bound || pod.state == model::PodState::Terminating) &&
                     pod.node == nodes_[node].spec.name;
  if (bound) hold(pod.devices, sign);
  if (pod.needs->claims.empty()) return;
  if (sign < 0) return leave(id);
  enter({id, node, presence}, pod, bound);
}

void Devices::enter(const User& user, const model::Pod& pod, bool bound) {
  std::vector<int>& own = claimsOf_[user.pod];
  for (const model::DeviceClaim& spec : pod.needs->claims) {
    const auto shared = sharedClaims_.find(spec.sharedAs);
    int id = shared == sharedClaims_.end() ? kNone : shared->second;
    if (id != kNone) {
      court(id, -1);
    } else if ((!bound || !spec.sharedAs.empty()) && holdsOn(spec, user.node)) {
      id = claims_.add();
      claims_[id] = {pod.needs, &spec, ++claimsMade_};
      if (!spec.sharedAs.empty()) sharedClaims_.emplace(spec.sharedAs, id);
    }
    if (id != kNone) {
      ClaimState& claim = claims_[id];
      claim.users.push_back(user);
      if (bound && !claim.picks) {
        claim.picks = pod.devices;
        std::erase_if(*claim.picks, [&](const model::DevicePick& pick) { return pick.claim != std::ssize(own); });
      }
      court(id, 1);
    }
    own.push_back(id);
  }
}

void Devices::leave(PodId pod) {
  for (const int id : claimsOf_[pod]) {
    if (id == kNone) continue;
    ClaimState& claim = claims_[id];
    court(id, -1);
    eraseLast(claim.users, pod, &User::pod);
    if (claim.users.empty()) {
      sharedClaims_.erase(claim.spec->sharedAs);
      claims_.remove(id);
    } else {
      court(id, 1);
    }
  }
  claimsOf_.erase(pod);
}

// Returns the unsettled claims that compete with the wants for a free device, or with those that do, oldest first.
std::vector<int> Devices::rivalsOf(std::span<const Allocator::Want> wants, std::span<const int> except) const {
  std::vector<int> rivals;
  boost::unordered_flat_set<DeviceId> seenDevices;
  boost::unordered_flat_set<int> seenClaims(except.begin(), except.end());
  boost::unordered_flat_set<Symbol> seenSets;
  const auto addSuitors = [&](DeviceId id) {
    if (devices_[id].suitors.empty() || !devices_[id].free() || !seenDevices.insert(id).second) return;
    for (const int suitor : devices_[id].suitors) {
      if (seenClaims.insert(suitor).second) rivals.push_back(suitor);
    }
  };
  // Devices that draw on the same counters compete too.
  const auto visit = [&](DeviceId id) {
    addSuitors(id);
    for (const model::CounterUse& use : devices_[id].spec->counters) {
      if (seenSets.insert(use.set).second) std::ranges::for_each(byCounterSet_.at(use.set), addSuitors);
    }
  };
  for (const Allocator::Want& want : wants) forEachCandidate(*want.candidates, visit);
  for (size_t next = 0; next < rivals.size();) forEachCandidate(claims_[rivals[next++]].candidates, visit);
  std::ranges::sort(rivals, {}, [&](int id) { return claims_[id].serial; });
  return rivals;
}

bool Devices::fit(std::span<const model::DeviceClaim> claims, NodeId node) {
  if (claims.empty()) return true;
  catchUp();
  std::vector<Candidates> candidates;
  candidates.reserve(claims.size());
  std::vector<Allocator::Want> own;
  std::vector<int> joined;
  uint64_t question = 0;
  for (const model::DeviceClaim& spec : claims) {
    if (!holdsOn(spec, node)) continue;
    std::vector<User> users;
    if (const auto shared = sharedClaims_.find(spec.sharedAs); shared != sharedClaims_.end()) {
      const ClaimState& claim = claims_[shared->second];
      if (claim.picks) {
        if (!std::ranges::all_of(*claim.picks, [&](const auto& it) { return reaches(it.device, node); })) return false;
        continue;
      }
      joined.push_back(shared->second);
      users = claim.users;
    }
    users.push_back({kNone, node, Presence::Running});
    own.push_back({&spec, &candidates.emplace_back(candidatesFor(spec, users))});
    question = mix(question, fingerprintOf(own.back()));
  }
  if (!allocator_.solve(own, kWrongChoicesPerFit)) return false;
  if (const auto known = answers_.find(question); known != answers_.end()) return known->second;

  std::vector<Allocator::Want> wants;
  for (const int rival : rivalsOf(own, joined)) wants.push_back({claims_[rival].spec, &claims_[rival].candidates});
  if (wants.empty()) return true;
  wants.insert(wants.end(), own.begin(), own.end());
  return answers_[question] = allocator_.solve(wants, kWrongChoicesPerFit).has_value();
}

// Leaves enough for the claims whose pods are present at least as firmly as `weakest`.
bool Devices::settleAmong(std::vector<int> claims, Presence weakest) {
  const auto firmest = [&](int id) { return std::ranges::min(claims_[id].users, {}, &User::presence).presence; };
  std::erase_if(claims, [&](int id) { return firmest(id) > weakest; });
  std::vector<Allocator::Want> wants;
  wants.reserve(claims.size());
  for (const int id : claims) wants.push_back({claims_[id].spec, &claims_[id].candidates});
  const auto picks = allocator_.solve(wants, kWrongChoicesPerFit * (weakest == Presence::Running ? 100 : 1));
  if (!picks) return false;
  for (int index = 0; index < std::ssize(claims); ++index) {
    const int id = claims[index];
    if (firmest(id) != Presence::Running) continue;
    court(id, -1);
    const auto own = std::ranges::equal_range(*picks, index, {}, &model::DevicePick::claim);
    for (model::DevicePick& pick : claims_[id].picks.emplace(own.begin(), own.end())) {
      if (pick.portion) pick.portion->id = ++portionsMade_;
    }
    court(id, 1);
  }
  return true;
}

std::vector<model::DevicePick> Devices::settle(PodId pod) {
  catchUp();
  std::vector<model::DevicePick> picks;
  const std::vector<int>& own = claimsOf_[pod];
  for (int index = 0; index < std::ssize(own); ++index) {
    if (own[index] == kNone) continue;
    const ClaimState& claim = claims_[own[index]];
    if (!claim.picks) {
      const Allocator::Want want{claim.spec, &claim.candidates};
      std::vector<int> all = rivalsOf({&want, 1}, {});
      if (all.empty()) all = {own[index]};
      // A pod may run on room that is held for another, which then waits for it.
      for (const Presence weakest : {Presence::Reserved, Presence::Nominated, Presence::Running}) {
        if (settleAmong(all, weakest)) break;
      }
    }
    if (!claim.picks) continue;
    for (const model::DevicePick& pick : *claim.picks) picks.emplace_back(pick).claim = index;
  }
  return picks;
}

}  // namespace muster::engine
