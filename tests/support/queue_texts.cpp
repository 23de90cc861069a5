#include "support/queue_texts.h"

#include <fmt/core.h>

namespace muster::test {

std::string kueueObjectText(const std::string& kind, const std::string& name, const std::string& members) {
  const bool namespaced = kind == "LocalQueue" || kind == "Workload";
  return fmt::format("---\n{{apiVersion: kueue.x-k8s.io/v1beta2, kind: {}, metadata: {{name: {}{}}}, {}}}\n", kind,
                     name, namespaced ? ", namespace: default" : "", members);
}

std::string clusterQueueText(const std::string& name, int cpus, const std::string& spec, const std::string& quota) {
  const std::string flavor =
      fmt::format("{{name: any, resources: [{{name: cpu, nominalQuota: {}, {}}}]}}", cpus, quota);
  return kueueObjectText(
             "ClusterQueue", name,
             fmt::format(
                 "spec: {{namespaceSelector: {{}}, resourceGroups: [{{coveredResources: [cpu], flavors: [{}]}}], {}}}",
                 flavor, spec)) +
         kueueObjectText("LocalQueue", name, fmt::format("spec: {{clusterQueue: {}}}", name));
}

std::string flavorAndClassesText(const std::string& flavorSpec) {
  return kueueObjectText("ResourceFlavor", "any", fmt::format("spec: {{{}}}", flavorSpec)) +
         kueueObjectText("WorkloadPriorityClass", "low", "value: 10") +
         kueueObjectText("WorkloadPriorityClass", "high", "value: 50");
}

std::string configurationText(const std::string& members) {
  return "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n" + members + "\n";
}

std::string QueuedJobText::podTemplate() const {
  return fmt::format(
      "{{metadata: {{annotations: {{{}}}}}, spec: {{restartPolicy: Never, terminationGracePeriodSeconds: 1, "
      "containers: [{{name: main, image: work, resources: {{requests: {{cpu: '1'}}}}}}], {}}}}}",
      podAnnotations, podSpec);
}

std::string QueuedJobText::text() const {
  return fmt::format(
      "---\n{{apiVersion: batch/v1, kind: Job, metadata: {{name: {0}, namespace: default, labels: {{{1}{2}{3}}}, "
      "annotations: {{{4}}}}}, spec: {{suspend: {5}, parallelism: {6}, completions: {6}, template: {7}}}}}\n",
      name, queue.empty() ? "" : "kueue.x-k8s.io/queue-name: " + queue + ", ",
      priority.empty() ? "" : "kueue.x-k8s.io/priority-class: " + priority + ", ", labels, annotations, suspended, pods,
      podTemplate());
}

}  // namespace muster::test
