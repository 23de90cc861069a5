#include "fleet/drill.h"

#include <map>

#include "base/error.h"
#include "fleet/node_maker.h"

namespace muster::fleet {
namespace {

using manifest::Value;

struct DrilledNode {
  bool fake = false;
  bool down = false;
};

std::map<std::string, DrilledNode> chosenNodes(kube::Client& client, const std::string& fleet, const NodeChoice& choice,
                                               const PowerSwitch* power) {
  std::map<std::string, DrilledNode> chosen;
  const auto canDrill = [&](const Value& node) {
    return isFake(node) || (power != nullptr && power->controls(std::string(node["metadata"]["name"].text())));
  };
  const auto choose = [&](const Value& node) {
    const std::string name(node["metadata"]["name"].text());
    const bool down = isFake(node) ? node["metadata"]["annotations"][kDownAnnotation] == "true" : !power->isOn(name);
    chosen[name] = {.fake = isFake(node), .down = down};
  };
  for (const std::string& name : choice.names) {
    const auto node = name.empty() ? std::nullopt : client.find(kube::resources::nodes().path({}, name));
    if (!node) refuse("there is no node \"{}\"", name);
    if (!canDrill(*node)) refuse("{} is a real node, and not one that `muster up` started here", name);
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
      if (!canDrill(node) || node["metadata"]["labels"][kFleetLabel].text(kDefaultFleet) != fleet) return;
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
                                 bool dryRun, PowerSwitch* power) {
  std::vector<std::string> changing;
  std::vector<std::string> fake;
  for (const auto& [name, node] : chosenNodes(client, fleet, choice, power)) {
    if (node.down == down) continue;
    changing.push_back(name);
    if (dryRun) continue;
    if (node.fake) {
      fake.push_back(name);
    } else if (down) {
      power->switchOff(name);
    } else {
      power->switchOn(name);
    }
  }
  const Value patch = drillPatch(down);
  client.sendAll(fake.size(), [&](size_t i) {
    return kube::Request::patch(kube::resources::nodes().path({}, fake[i], "status"), patch, kube::kStrategicPatch);
  });
  return changing;
}

}  // namespace muster::fleet
