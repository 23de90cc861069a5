#include "sim/fault_trace.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/limits.h"
#include "base/strings.h"
#include "manifest/json.h"

namespace muster::sim {

bool FaultTrace::isTrace(std::string_view text) {
  const std::string_view start = trimmed(text.substr(0, 4096));
  return start.starts_with('[') && start.contains("\"node_id\"") && !start.contains("\"apiVersion\"");
}

void FaultTrace::read(std::string_view text) {
  constexpr double kMostDays = 100 * 365;
  const manifest::Value events = manifest::parseJson(text);
  for (const manifest::Value& event : events.items()) {
    const size_t number = &event - events.items().data() + 1;
    const std::string_view node = event["node_id"].isText() ? event["node_id"].text() : "";
    const std::string_view type = event["event_type"].isText() ? event["event_type"].text() : "";
    const double days = event["event_time"].isNumber() ? event["event_time"].number() : -1;
    if (node.empty()) refuse("event {} needs a node_id, as text", number);
    if (type != "fault_start" && type != "fault_end")
      refuse("event {} needs an event_type of fault_start or fault_end", number);
    if (days < 0 || days > kMostDays)
      refuse("event {} needs an event_time, as a number of days from 0 to {}", number, kMostDays);
    changes_.push_back({std::llround(days * 24 * kHour),
                        numbers_.try_emplace(std::string(node), numbers_.size()).first->second, type == "fault_start"});
    if (changes_.size() > kMaxPods) refuse("more than {} events", kMaxPods);
  }
  std::ranges::stable_sort(changes_, {}, &Change::at);
}

void FaultTrace::addTo(std::vector<NodePlan>& nodes) const {
  if (changes_.empty()) return;
  HashMap<Symbol, size_t> byName;
  for (size_t index = 0; index < nodes.size(); ++index) byName.try_emplace(nodes[index].node.name, index);
  // A node may have several faults at once.
  std::vector<int> faults(numbers_.size());
  for (const Change& change : changes_) {
    const auto known = byName.find(fmt::format("node-{}", change.node));
    if (known == byName.end()) {
      refuse(
          "the fault trace has {} nodes, and there is no node-{}; add them with --nodes "
          "{}:cpu=64,memory=512Gi,nvidia.com/gpu=8",
          numbers_.size(), change.node, numbers_.size());
    }
    int& count = faults[change.node];
    const bool wasReady = count == 0;
    count = std::max(count + (change.starts ? 1 : -1), 0);
    if (wasReady == (count == 0)) continue;
    NodePlan plan = nodes[known->second];
    plan.arrival = std::max(plan.arrival, change.at);
    plan.node.ready = count == 0;
    nodes.push_back(std::move(plan));
  }
}

}  // namespace muster::sim
