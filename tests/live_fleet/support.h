#pragma once

#include <string>

#include "support/failures.h"
#include "support/live_cluster.h"

namespace muster::test {

inline std::string boundPod(std::string_view name, std::string_view node, std::string_view metadata = "",
                            std::string_view spec = "") {
  return fmt::format(
      "---\n{{apiVersion: v1, kind: Pod, metadata: {{name: {}, {}}},"
      " spec: {{nodeName: {}, containers: [{{name: main, image: none}}], {}}}}}\n",
      name, metadata, node, spec);
}

inline std::string conditionOf(const manifest::Value& object, std::string_view type) {
  for (const manifest::Value& condition : object["status"]["conditions"].items()) {
    if (condition["type"] == type) return std::string(condition["status"].text());
  }
  return "";
}

inline bool reachesPhase(LiveCluster& cluster, std::string_view pod, std::string_view phase) {
  return cluster.eventually([&] { return cluster.pod(pod)["status"]["phase"] == phase; });
}

inline manifest::Value nodeNamed(LiveCluster& cluster, std::string_view name) {
  return cluster.client().find(kube::resources::nodes().path({}, name)).value_or(manifest::Value());
}

inline testing::AssertionResult succeeds(const RunResult& result, std::string_view outputPart = "") {
  if (result.exitCode == 0) return mentions(result.output, outputPart);
  return testing::AssertionFailure() << "exit code " << result.exitCode << "\n" << result.output << result.errors;
}

}  // namespace muster::test
