#include "control/healing/node_faults.h"

#include <algorithm>

#include "base/strings.h"
#include "control/outbox.h"
#include "control/topologies.h"
#include "dialect/core/node.h"

namespace muster::control {
namespace {

constexpr Duration kFaultCountsFor = 30 * (24 * kHour);
constexpr size_t kMostFaults = 8;
// Nodes that lose the control plane together are found silent within this long of each other.
constexpr Duration kSilenceCountsAfter = kMinute;

}  // namespace

// The annotation decides, so removing it clears the record of a node that has been repaired.
void NodeFaults::noteNode(const Symbol& name, Time now) {
  const model::Node* node = context_.topologies.findNode(name);
  if (node == nullptr) return void(records_.erase(name));
  if (node->faultedAt.empty() && !records_.contains(name)) return;
  FaultRecord& record = records_[name];
  if (record.stated == node->faultedAt) return;
  record.times = record.stated = node->faultedAt;
  count(name, now);
}

void NodeFaults::count(const Symbol& name, Time now) {
  const auto found = records_.find(name);
  if (found == records_.end()) return;
  std::vector<Time>& times = found->second.times;
  std::erase_if(times, [&](Time time) { return time + kFaultCountsFor <= now; });
  if (times.size() > kMostFaults) times.erase(times.begin(), times.end() - kMostFaults);
  if (!times.empty()) expiries_.add(times.front() + kFaultCountsFor, name);
  context_.topologies.setFaults(name, static_cast<int>(times.size()));
}

void NodeFaults::add(const Symbol& name, Time at, Time now) {
  const model::Node* node = context_.topologies.findNode(name);
  if (node == nullptr || node->outside) return;
  std::vector<Time>& times = records_[name].times;
  times.insert(std::ranges::upper_bound(times, at), at);
  count(name, now);
  manifest::Value patch;
  patch.at("metadata").at("annotations").at(dialect::kFaultedAtAnnotation) = joined(times, ",", formatTimestamp);
  context_.outbox.send(Patch{{&kindFor(Role::Node), {}, name.str()}, std::move(patch)});
}

// A cordoned node is being worked on.
void NodeFaults::noteSilence(const Symbol& name, Time now) {
  const model::Node* node = context_.topologies.findNode(name);
  if (node != nullptr && !node->cordoned) silences_.emplace_back(now, name);
}

void NodeFaults::advance(Time massSilenceEnded, Time now) {
  for (; next() <= now; silences_.pop_front()) {
    const auto& [at, name] = silences_.front();
    if (massSilenceEnded < at) add(name, at, now);
  }
  while (expiries_.next() <= now) count(expiries_.takeNext(), now);
}

Time NodeFaults::next() const { return silences_.empty() ? kNever : silences_.front().first + kSilenceCountsAfter; }

}  // namespace muster::control
