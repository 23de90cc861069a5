#pragma once

#include <set>

#include "base/strings.h"
#include "sim/run.h"

// Input for the tests of jobs that meet faults.
namespace muster::test {

// A node of 8 GPUs from that moment on. `condition` is its Ready condition's status.
inline std::string nodeAt(const std::string& name, const std::string& at, const std::string& condition = "True",
                          const std::string& rack = "a", const std::string& more = "") {
  return fmt::format(
      "---\n{{apiVersion: v1, kind: Node, metadata: {{name: {0}, labels: {{kubernetes.io/hostname: {0}, rack: {3}}}, "
      "annotations: {{muster.dev/arrive-at: {1}}}}}, status: {{allocatable: {{cpu: 64, nvidia.com/gpu: 8}}, "
      "conditions: [{{type: Ready, status: '{2}'}}]}}, {4}}}\n",
      name, at, condition, rack, more);
}

inline std::string silentAt(const std::string& name, const std::string& at, const std::string& rack = "a") {
  return nodeAt(name, at, "Unknown", rack);
}

// The nodes n0, n1 and so on. Those after the first `early` come a minute late, so that a job starts on those.
inline std::string nodesOf(int count, int early) {
  std::string nodes;
  for (int index = 0; index < count; ++index) nodes += nodeAt(fmt::format("n{}", index), index < early ? "0s" : "1m");
  return nodes;
}

struct Training {
  std::string name = "train";
  int pods = 2;
  std::string labels;
  std::string annotations;
  std::string policy = "maxRestarts: 0";
  std::string job = "backoffLimit: 0";
  Shape pod{.gpus = 8};

  std::string yaml() const {
    return fmt::format(
        "---\n{{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: {{name: {0}, labels: {{{2}}}, "
        "annotations: {{{3}}}}}, spec: {{failurePolicy: {{{4}}}, replicatedJobs: [{{name: w, template: {{spec: "
        "{{parallelism: {1}, completions: {1}, {5}, {6}}}}}}}]}}}}\n",
        name, pods, labels, annotations, policy, job, podTemplate(pod));
  }
};

inline const std::string kInTeam = "kueue.x-k8s.io/queue-name: team";
inline const std::string kInPlaceJob = "backoffLimit: 2147483647, podReplacementPolicy: Failed";

// The nodes of the running pods whose names start with the prefix, in order and with spaces between them.
inline std::string nodesUnder(const Simulated& run, std::string_view prefix = "train") {
  std::multiset<std::string_view> nodes;
  for (const manifest::Value& pod : run.json["pods"].items()) {
    if (pod["name"].text().starts_with(prefix) && pod["phase"] == "Running") nodes.insert(pod["node"].text());
  }
  return joined(nodes, " ");
}

}  // namespace muster::test
