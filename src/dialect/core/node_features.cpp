#include "dialect/core/node_features.h"

#include <fmt/format.h>

#include <algorithm>

namespace muster::dialect {
namespace {

using manifest::Value;

constexpr std::string_view kRestartAll = "RestartAllContainersOnContainerExits";
constexpr std::string_view kUserNamespaceOnHost = "UserNamespacesHostNetworkSupport";

Symbol lackLabelOf(std::string_view feature) { return fmt::format("muster.dev/lacks-{}", feature); }

bool restartsAllContainers(const Value& container) {
  return std::ranges::any_of(container["restartPolicyRules"].items(),
                             [](const Value& rule) { return rule["action"].text() == "RestartAllContainers"; });
}

}  // namespace

void addLackedFeatures(const Value& nodeStatus, model::Node& node) {
  const auto declared = nodeStatus["declaredFeatures"].items();
  if (declared.empty()) return;
  for (const std::string_view feature : {kRestartAll, kUserNamespaceOnHost}) {
    if (std::ranges::count(declared, Value(feature)) == 0) node.labels.push_back({lackLabelOf(feature), "true"});
  }
  std::ranges::sort(node.labels, {}, &model::Label::key);
}

void addNeededFeatures(const Value& podSpec, model::Needs& needs) {
  const auto need = [&](std::string_view feature, std::string_view field) {
    const model::NodeTerm has{.labels = {{lackLabelOf(feature), model::Requirement::Operator::DoesNotExist}}};
    needs.nodes.reaches.push_back({fmt::format("the feature {}, for {}", feature, field), {has}});
  };
  if (std::ranges::any_of(podSpec["containers"].items(), restartsAllContainers) ||
      std::ranges::any_of(podSpec["initContainers"].items(), restartsAllContainers)) {
    need(kRestartAll, "restartPolicyRules");
  }
  if (podSpec["hostNetwork"].boolean() && !podSpec["hostUsers"].boolean(true))
    need(kUserNamespaceOnHost, "spec.hostUsers");
}

}  // namespace muster::dialect
