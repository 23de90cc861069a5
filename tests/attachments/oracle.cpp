#include "attachments/oracle.h"

#include <algorithm>

namespace muster::test {
namespace {

using model::DeviceId;
using model::Pod;

bool inZone(const std::optional<std::vector<model::NodeTerm>>& terms, const model::Node& node) {
  return !terms || terms->at(0).labels.at(0).values.at(0) == node.labels.at(0).value;
}

std::string nameOfClaim(const Pod& pod, int claim) {
  const Symbol& shared = pod.needs->claims[claim].sharedAs;
  return shared.empty() ? pod.name + "/" + std::to_string(claim) : shared.str();
}

std::vector<model::DevicePick> picksOf(const Pod& pod, int claim, int request) {
  std::vector<model::DevicePick> picks = pod.devices;
  std::erase_if(picks, [&](const auto& it) { return it.claim != claim || it.request != request; });
  return picks;
}

}  // namespace

const model::Node& Oracle::nodeOf(const Pod& pod) const {
  return *std::ranges::find(nodes, pod.node, &model::Node::name);
}

bool Oracle::serves(DeviceId id, const model::DeviceOption& option, const Pod& pod) const {
  const model::Device& device = devices[id];
  return std::ranges::count(device.kinds, option.kind) > 0 &&
         (device.node.empty() ? inZone(device.reach, nodeOf(pod)) : device.node == pod.node);
}

// The request has the right devices, and they agree with those of the claim's earlier requests.
bool Oracle::satisfies(const Pod& pod, int claim, int request) const {
  const auto& requests = pod.needs->claims[claim].requests;
  const std::vector<model::DevicePick> picks = picksOf(pod, claim, request);
  if (picks.empty()) {
    return std::ranges::any_of(requests[request],
                               [&](const auto& it) { return it.count == 0 && inZone(it.nodes, nodeOf(pod)); });
  }
  const model::DeviceOption& option = requests[request][picks[0].option];
  int within = 0;
  for (DeviceId id{}; id < std::ssize(devices); ++id) within += serves(id, option, pod) ? 1 : 0;
  if (std::ssize(picks) != (option.count == model::kAllDevices ? within : option.count)) return false;
  if (!std::ranges::all_of(picks, [&](const auto& it) { return serves(it.device, option, pod); })) return false;
  std::set<Symbol> values;
  for (const model::DevicePick& pick : pod.devices) {
    if (pick.claim != claim || requests[pick.request][pick.option].matches.empty()) continue;
    if (devices[pick.device].attributes.empty()) return false;
    values.insert(devices[pick.device].attributes[0].value);
  }
  return values.size() <= 1;
}

std::string Oracle::faultOfVolumes(const std::vector<Pod>& placed) const {
  std::map<Symbol, std::set<std::string>> attached;
  std::map<Symbol, int> podsOn;
  std::set<Symbol> exclusive;
  for (const Pod& pod : placed) {
    if (++podsOn[pod.node] > model::amountOf(nodeOf(pod).allocatable, model::kPods)) return "too many pods";
    for (const model::Reach& reach : pod.needs->nodes.reaches) {
      if (!inZone(reach.terms, nodeOf(pod))) return pod.name + " cannot reach its volume";
    }
    for (const model::Volume& volume : pod.needs->volumes) {
      if (volume.exclusive && !exclusive.insert(volume.sharedAs).second) return "an exclusive volume is shared";
      attached[pod.node].insert(volume.sharedAs.empty() ? pod.name : volume.sharedAs.str());
    }
  }
  for (const auto& [node, limit] : attachLimits) {
    if (std::ssize(attached[node]) > limit) return "too many volumes";
  }
  return {};
}

std::string Oracle::faultOfDevices(const std::vector<Pod>& placed) const {
  std::map<DeviceId, std::string> owners;
  std::map<std::string, std::set<DeviceId>> byClaim;
  for (const Pod& pod : placed) {
    std::set<DeviceId> own;
    std::map<int, std::set<DeviceId>> ofClaim;
    for (const model::DevicePick& pick : pod.devices) {
      const std::string claim = nameOfClaim(pod, pick.claim);
      if (devices[pick.device].taken || !own.insert(pick.device).second ||
          owners.emplace(pick.device, claim).first->second != claim)
        return "a device is given twice";
      ofClaim[pick.claim].insert(pick.device);
    }
    for (const auto& [claim, given] : ofClaim) {
      if (byClaim.emplace(nameOfClaim(pod, claim), given).first->second != given)
        return "sharers have different devices";
    }
  }
  return {};
}

std::string Oracle::faultOf(const std::vector<Pod>& placed) const {
  for (const Pod& pod : placed) {
    for (int claim = 0; claim < std::ssize(pod.needs->claims); ++claim) {
      for (int request = 0; request < std::ssize(pod.needs->claims[claim].requests); ++request) {
        if (!satisfies(pod, claim, request)) return pod.name + " has the wrong devices";
      }
    }
  }
  return faultOfVolumes(placed) + faultOfDevices(placed);
}

// Tries every subset of the devices for this request and those after it.
bool Oracle::allocate(std::vector<Pod>& pods, size_t pod, int claim, int request) const {
  if (pod == pods.size()) return faultOfDevices(pods).empty();
  const std::vector<model::DeviceClaim>& claims = pods[pod].needs->claims;
  if (claim == std::ssize(claims)) return faultOfDevices(pods).empty() && allocate(pods, pod + 1, 0, 0);
  if (request == std::ssize(claims[claim].requests)) return allocate(pods, pod, claim + 1, 0);
  const size_t before = pods[pod].devices.size();
  for (int option = 0; option < std::ssize(claims[claim].requests[request]); ++option) {
    std::vector<DeviceId> within;
    for (DeviceId id{}; id < std::ssize(devices); ++id) {
      if (serves(id, claims[claim].requests[request][option], pods[pod])) within.push_back(id);
    }
    for (unsigned subset = 0; subset < 1U << within.size(); ++subset) {
      for (size_t at = 0; at < within.size(); ++at) {
        if ((subset >> at & 1) != 0) pods[pod].devices.push_back({within[at], claim, request, option});
      }
      if (satisfies(pods[pod], claim, request) && allocate(pods, pod, claim, request + 1)) return true;
      pods[pod].devices.resize(before);
    }
  }
  return false;
}

bool Oracle::fits(std::vector<Pod> placed, std::vector<Pod> waiting) const {
  const size_t first = placed.size();
  const auto place = [&](const auto& self) -> bool {
    if (!faultOfVolumes(placed).empty()) return false;
    std::vector<Pod> trial = placed;
    if (!allocate(trial, first, 0, 0)) return false;
    if (placed.size() == first + waiting.size()) return true;
    placed.push_back(waiting[placed.size() - first]);
    for (const model::Node& node : nodes) {
      placed.back().node = node.name;
      if (self(self)) return true;
    }
    placed.pop_back();
    return false;
  };
  return place(place);
}

}  // namespace muster::test
