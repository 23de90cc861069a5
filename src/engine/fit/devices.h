#pragma once

#include <set>

#include "engine/fit/allocator.h"
#include "engine/fit/pod_rules.h"

namespace muster::engine {

// Tracks devices and the claims of seated pods. A claim gets its devices only when its pod is bound. Until
// then a newcomer fits if all the claims that compete with it can still be served, so no early choice costs a later
// fit.
class Devices {
 public:
  explicit Devices(const Nodes& nodes) : nodes_(nodes) {}

  // Null removes it.
  void set(DeviceId id, const model::Device* spec);
  const model::Device* find(DeviceId id) const;
  // Replaces what the node has of the resources that devices count as or offer.
  void countOn(model::Node& node) const;
  // Says whether any device is not tied to one node.
  bool anyRoaming() const { return roaming_ > 0; }

  // Adds the pod's seat, or takes it out.
  void count(PodId id, const model::Pod& pod, NodeId node, Presence presence, int sign);
  bool fit(std::span<const model::DeviceClaim> claims, NodeId node);
  // Picks devices for a pod that is seated as running and about to be bound. The caller counts it again with these.
  std::vector<model::DevicePick> settle(PodId id);

 private:
  struct User {
    PodId pod;
    NodeId node;
    Presence presence;
  };
  struct ClaimState {
    model::SharedNeeds needs;
    const model::DeviceClaim* spec = nullptr;
    uint64_t serial = 0;
    std::vector<User> users;
    Candidates candidates;
    // The picks are present once the claim is settled.
    std::optional<std::vector<model::DevicePick>> picks;
  };
  // An anchor is a kind, then a label or, with no key, a node's name. With neither it stands for every node.
  using Anchor = std::tuple<Symbol, Symbol, Symbol>;

  DeviceState& state(DeviceId id);
  void index(DeviceId id, int sign);
  void draw(const DeviceState& device, int sign);
  bool reaches(DeviceId id, NodeId node) const;
  bool holdsOn(const model::DeviceClaim& claim, NodeId node) const;
  std::vector<DeviceId> within(const Symbol& kind, NodeId node) const;
  Candidates candidatesFor(const model::DeviceClaim& claim, std::span<const User> users) const;
  void hold(std::span<const model::DevicePick> picks, int sign);
  void court(int claim, int sign);
  void catchUp();
  void enter(const User& user, const model::Pod& pod, bool bound);
  void leave(PodId id);
  std::vector<int> rivalsOf(std::span<const Allocator::Want> wants, std::span<const int> except) const;
  bool settleAmong(std::vector<int> claims, Presence weakest);

  const Nodes& nodes_;
  std::vector<DeviceState> devices_;
  CounterDraws draws_;
  Allocator allocator_{devices_, draws_};
  HashMap<Symbol, std::vector<DeviceId>> byCounterSet_;
  HashMap<Anchor, std::vector<DeviceId>> byAnchor_;
  std::set<Symbol> anchorKeys_;
  std::set<Symbol> countedResources_;
  HashMap<Symbol, std::map<Symbol, int>> countsByNode_;
  HashMap<Symbol, std::map<Symbol, int>> offersByNode_;
  int roaming_ = 0;

  Slots<ClaimState> claims_;
  uint64_t claimsMade_ = 0;
  uint64_t portionsMade_ = 0;
  HashMap<Symbol, int> sharedClaims_;
  // These follow the pod's needs. A bound pod's own claim is kNone, since the pod itself holds its devices.
  HashMap<PodId, std::vector<int>> claimsOf_;
  bool candidatesAreStale_ = false;
  // Many nodes reach the same devices, so answers are kept by a fingerprint of the question until the next change.
  HashMap<uint64_t, bool> answers_;
};

}  // namespace muster::engine
