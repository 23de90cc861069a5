#pragma once

#include "base/error.h"
#include "base/files.h"
#include "manifest/yaml.h"
#include "support/live_cluster.h"

namespace muster::test {

// Makes a user who has one of Kubernetes' stock roles in the namespace `default`, and no other rights. Returns the path
// of their kubeconfig, which is in that folder.
inline std::string kubeconfigWithRole(LiveCluster& cluster, const std::string& role, const ScratchFolder& folder) {
  const std::string user = role + "-user";
  cluster.apply(fmt::format(R"({{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {{name: {0}}},
    roleRef: {{apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {1}}}, subjects: [{{kind: User, name: {0}}}]}})",
                            user, role));
  const auto hasRights = [&] {
    return cluster.kubectl({"auth", "can-i", "list", "jobsets", "--as=" + user}).exitCode == 0;
  };
  if (!cluster.eventually(hasRights)) fail("the role {} does not let {} list JobSets", role, user);
  manifest::Value config = manifest::parseYaml(readFile(cluster.kubeconfig()));
  config.at("users").editItems()[0].at("user").at("as") = user;
  return folder.write(user, manifest::toYaml(config));
}

// The namespace `default` gets its only queue, which may hold that many GPUs and preempts by priority.
inline void addOnlyQueue(LiveCluster& cluster, int gpus) {
  cluster.apply(fmt::format(R"(
{{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {{name: any}}, spec: {{nodeLabels: {{kubernetes.io/os: linux}}}}}}
---
{{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {{name: lab}}, spec: {{namespaceSelector: {{}},
  preemption: {{withinClusterQueue: LowerPriority}}, resourceGroups: [{{coveredResources: [nvidia.com/gpu, cpu, memory],
  flavors: [{{name: any, resources: [{{name: nvidia.com/gpu, nominalQuota: {}}}, {{name: cpu, nominalQuota: 1000}},
                                     {{name: memory, nominalQuota: 1Ti}}]}}]}}]}}}}
---
{{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {{name: lab}}, spec: {{clusterQueue: lab}}}})",
                            gpus));
}

}  // namespace muster::test
