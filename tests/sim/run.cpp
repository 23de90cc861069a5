#include "sim/run.h"

#include <algorithm>

#include "base/error.h"

namespace muster::test {
namespace {

std::string joined(std::initializer_list<std::string> parts) {
  std::string text;
  for (const std::string& part : parts) text += part.empty() ? "" : part + ", ";
  return text;
}

std::string arrival(const Shape& shape) {
  return shape.arriveAt.empty() ? "" : "muster.dev/arrive-at: " + shape.arriveAt;
}

std::string podBody(const Shape& shape, const std::string& name, const std::string& annotation) {
  return fmt::format(
      "metadata: {{{} labels: {{{}}}, annotations: {{{}}}}}, spec: {{{} containers: [{{name: c, image: i, resources: "
      "{{limits: {{nvidia.com/gpu: {}}}}}}}]}}",
      joined({name}), shape.labels,
      joined({shape.runFor.empty() ? "" : "muster.dev/run-for: " + shape.runFor, shape.annotations, annotation}),
      joined({shape.podSpec}), shape.gpus);
}

}  // namespace

RunResult runMuster(Arguments arguments, const std::string& input) {
  arguments.insert(arguments.begin(), musterBinary());
  return runProgram(arguments, {.input = input, .timeout = 2 * kMinute});
}

manifest::Value askMuster(Arguments arguments, const std::string& input) {
  arguments.insert(arguments.end(), {"-f", "-", "-o", "json"});
  const RunResult result = runMuster(arguments, input);
  if (result.exitCode != 0) fail("exit {}: {}", result.exitCode, result.errors);
  return manifest::parseJson(result.output);
}

std::string refusalOf(const std::string& input, Arguments arguments) {
  arguments.insert(arguments.begin(), {"simulate", "-f", "-"});
  const RunResult result = runMuster(arguments, input);
  EXPECT_EQ(result.exitCode, 2) << result.errors;
  EXPECT_EQ(result.output, "");
  EXPECT_EQ(std::ranges::count(result.errors, '\n'), 1) << result.errors;
  return result.errors;
}

Simulated::Simulated(const std::string& input, Arguments arguments) {
  arguments.insert(arguments.begin(), "simulate");
  json = askMuster(arguments, input);
}

Times Simulated::times(std::string_view type, std::string_view prefix) const {
  Times found;
  for (const manifest::Value& event : json["events"].items()) {
    if (event["type"].text() == type && event["pod"].text().starts_with(prefix)) found.push_back(event["t"].number());
  }
  return found;
}

int Simulated::count(std::string_view phase, std::string_view prefix) const {
  return static_cast<int>(std::ranges::count(field("phase", prefix), phase));
}

std::vector<std::string> Simulated::field(std::string_view name, std::string_view prefix) const {
  std::vector<std::string> found;
  for (const manifest::Value& pod : json["pods"].items()) {
    if (pod["name"].text().starts_with(prefix)) found.emplace_back(pod[name].text());
  }
  return found;
}

std::string gpuNode(const std::string& name, int gpus, const std::string& labels) {
  return fmt::format(
      "---\n{{apiVersion: v1, kind: Node, metadata: {{name: {}, labels: {{{}}}}}, "
      "status: {{allocatable: {{cpu: 64, nvidia.com/gpu: {}}}}}}}\n",
      name, labels, gpus);
}

std::string podTemplate(const Shape& shape) { return "template: {" + podBody(shape, "", "") + "}"; }

std::string barePod(const std::string& name, const Shape& shape) {
  return "---\n{apiVersion: v1, kind: Pod, " + podBody(shape, "name: " + name, arrival(shape)) + "}\n";
}

std::string workload(const std::string& kind, const std::string& name, const std::string& spec, const Shape& shape) {
  const std::string apiVersion = kind == "Job" ? "batch/v1" : kind == "JobSet" ? "jobset.x-k8s.io/v1alpha2" : "apps/v1";
  return fmt::format("---\n{{apiVersion: {}, kind: {}, metadata: {{name: {}, annotations: {{{}}}}}, spec: {{{}}}}}\n",
                     apiVersion, kind, name, joined({arrival(shape), kind == "JobSet" ? shape.annotations : ""}),
                     joined({spec, kind == "JobSet" ? "" : podTemplate(shape)}));
}

std::string urgentPod(int gpus, const std::string& arriveAt, const std::string& runFor) {
  return "---\n{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: urgent}, value: 1000}\n" +
         barePod("urgent",
                 {.gpus = gpus, .runFor = runFor, .arriveAt = arriveAt, .podSpec = "priorityClassName: urgent"});
}

std::string kaiQueue(const std::string& name, int quota, int limit, int weight, const std::string& more) {
  return fmt::format(
      "---\n{{apiVersion: scheduling.run.ai/v2, kind: Queue, metadata: {{name: {}}}, spec: {{{} resources: {{gpu: "
      "{{quota: {}, limit: {}, overQuotaWeight: {}}}, cpu: {{quota: -1, limit: -1}}, memory: {{quota: -1, limit: "
      "-1}}}}}}}}\n",
      name, joined({more}), quota, limit, weight);
}

std::string queueOfGpus(int gpus) {
  return fmt::format(R"(---
{{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {{name: any}}}}
---
{{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {{name: team}}, spec: {{namespaceSelector: {{}},
  resourceGroups: [{{coveredResources: [nvidia.com/gpu, cpu, memory], flavors: [{{name: any, resources: [
    {{name: nvidia.com/gpu, nominalQuota: {}}}, {{name: cpu, nominalQuota: 9}}, {{name: memory, nominalQuota: 9Gi}}]}}]}}]}}}}
---
{{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {{name: team}}, spec: {{clusterQueue: team}}}}
)",
                     gpus);
}

}  // namespace muster::test
