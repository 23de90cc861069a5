#pragma once

#include <fmt/core.h>

#include <string>

namespace muster::test {

// A gang of two pods with four GPUs each, which fills a node. The strings are members in YAML's flow style.
struct NodeFiller {
  std::string name;
  std::string space = "default";
  std::string annotations;
  std::string labels;
  std::string podAnnotations = "muster.dev/run-for: 2s";
  std::string podSpec;

  std::string yaml() const {
    return fmt::format(R"(---
apiVersion: batch/v1
kind: Job
metadata: {{name: {}, namespace: {}, annotations: {{{}}}, labels: {{{}}}}}
spec:
  completionMode: Indexed
  parallelism: 2
  completions: 2
  backoffLimit: 0
  template:
    metadata: {{annotations: {{{}}}}}
    spec: {{schedulerName: muster, restartPolicy: Never, terminationGracePeriodSeconds: 1,
      containers: [{{name: main, image: work, resources: {{limits: {{nvidia.com/gpu: 4}}}}}}], {}}}
)",
                       name, space, annotations, labels, podAnnotations, podSpec);
  }
};

}  // namespace muster::test
