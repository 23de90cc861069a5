#include "fleet/drill.h"

#include <map>

#include "base/error.h"
#include "fleet/node_maker.h"

namespace muster::fleet {
namespace {

using manifest::Value;

// Whether each is down now.
std::map<std::string, bool> chosenNodes(kube::Client& client, const std::string& fleet, const NodeChoice& choice) {
  std::map<std::string, bool> chosen;
  const auto choose = [&](const Value& node) {
    chosen.emplace(node["metadata"]["name"].text(), node["metadata"]["annotations"][kDownAnnotation] == "true");
  };
  for (const std::string& name : choice.names) {
    const auto node = name.empty() ? std::nullopt : client.find(kube::resources::nodes().path({}, name));
    if (!node) refuse("there is no node \"{}\"", name);
    if (!isFake(*node)) refuse("{} is a real node", name);
    choose(*node);
  }
  std::vector<std::string> selectors;
  selectors.reserve(choice.racks.size());
  for (const std::string& rack : choice.racks) {
    // Racks are rack-0, rack-1 and so on, and the number is enough.
    const bool isNumber = rack.find_first_not_of("0123456789") == std::string::npos;
    selectors.push_back(fmt::format("{}={}{}", kRackLabel, isNumber ? "rack-" : "", rack));
  }
  if (!choice.selector.empty()) selectors.push_back(choice.selector);
  if (choice.all) selectors.emplace_back();
  for (const std::string& selector : selectors) {
    bool matched = false;
    client.forEach(kube::withQuery(kube::resources::nodes().path(), "labelSelector", selector), [&](const Value& node) {
      if (!isFake(node) || node["metadata"]["labels"][kFleetLabel].text(kDefaultFleet) != fleet) return;
      matched = true;
      choose(node);
    });
    if (!matched) refuse("the fleet {} has no nodes{}{}", fleet, selector.empty() ? "" : " with ", selector);
  }
  return chosen;
}

Value drillPatch(bool down) {
  Value patch;
  patch.at("metadata").at("annotations").at(kDownAnnotation) = down ? Value("true") : Value();
  // Coming back is the controller's work. Going down does not wait for the lease to run out.
  if (!down) return patch;
  const std::string now = formatTimestamp(wallClock());
  patch.at("status")
      .at("conditions")
      .push(Value::object({{"type", "Ready"},
                           {"status", "False"},
                           {"reason", "Drill"},
                           {"message", "taken down by muster fleet fail"},
                           {"lastHeartbeatTime", now},
                           {"lastTransitionTime", now}}));
  return patch;
}

}  // namespace

std::vector<std::string> setDown(kube::Client& client, const std::string& fleet, const NodeChoice& choice, bool down,
                                 bool dryRun) {
  std::vector<std::string> changing;
  for (const auto& [name, isDown] : chosenNodes(client, fleet, choice)) {
    if (isDown != down) changing.push_back(name);
  }
  const Value patch = drillPatch(down);
  client.sendAll(dryRun ? 0 : changing.size(), [&](size_t i) {
    return kube::Request::patch(kube::resources::nodes().path({}, changing[i], "status"), patch, kube::kStrategicPatch);
  });
  return changing;
}

}  // namespace muster::fleet
