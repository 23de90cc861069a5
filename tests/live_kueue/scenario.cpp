#include "live_kueue/scenario.h"

#include <set>

#include "base/error.h"
#include "dialect/core/fields.h"
#include "manifest/json.h"
#include "manifest/yaml.h"

namespace muster::test {
namespace {

using manifest::Value;

constexpr std::string_view kQueueApi = "kueue.x-k8s.io/v1beta2";

Value objectOf(std::string_view kind, std::string_view name, const Value& spec,
               std::string_view apiVersion = kQueueApi) {
  return Value::object(
      {{"apiVersion", apiVersion}, {"kind", kind}, {"metadata", Value::object({{"name", name}})}, {"spec", spec}});
}

kube::Request patchOfSpec(const char* plural, std::string_view space, std::string_view name, const Value& spec) {
  const kube::Resource resource{std::string(kQueueApi), "", plural};
  return kube::Request::patch(resource.path(space, name), Value::object({{"spec", spec}}));
}

// No Job controller runs, so a Job has no pods to wait for.
Value completedStatus() {
  return manifest::parseYaml(
      fmt::format("status: {{startTime: '{0}', completionTime: '{0}', conditions: [{{type: SuccessCriteriaMet, status: "
                  "'True'}}, {{type: Complete, status: 'True'}}]}}",
                  formatTimestamp(wallClock())));
}

bool conditionHolds(const Value& workload, std::string_view type) {
  return dialect::findCondition(workload["status"]["conditions"], type)["status"] == "True";
}

}  // namespace

std::vector<Value> sharedQueueObjects() {
  std::vector<Value> objects{objectOf(
      "Topology", "racks", manifest::parseYaml("levels: [{nodeLabel: rack}, {nodeLabel: kubernetes.io/hostname}]"))};
  for (const int priority : {1, 5, 9}) {
    Value& added = objects.emplace_back(objectOf("WorkloadPriorityClass", fmt::format("priority-{}", priority), {}));
    added.erase("spec");
    added.at("value") = priority;
  }
  return objects;
}

std::string QueueScenario::stepText(size_t step) const { return manifest::toJson(description_["steps"].items()[step]); }

Value QueueScenario::expandSpec(Value spec) const {
  for (const char* field : {"cohortName", "parentName"}) {
    if (!spec[field].isNull()) spec.at(field) = scoped(spec[field].text());
  }
  for (const auto& [shorthand, resource] : {std::pair{"gpus", "nvidia.com/gpu"}, {"cpus", "cpu"}}) {
    if (spec[shorthand].isNull()) continue;
    Value group = Value::object({{"coveredResources", Value::array({resource})}});
    for (const auto& [flavor, given] : spec[shorthand].members()) {
      Value quota = given.isObject() ? given : Value::object({{"nominalQuota", given}});
      quota.at("name") = resource;
      group.at("flavors").push(Value::object({{"name", scoped(flavor)}, {"resources", Value::array({quota})}}));
    }
    spec.erase(shorthand);
    spec.at("resourceGroups").push(group);
  }
  return spec;
}

// Tainted, or muster would hold them for the pods of other scenarios.
void QueueScenario::addRacks(std::vector<Value>& objects) const {
  int racks = 0;
  for (const Value& rack : description_["racks"].items()) {
    ++racks;
    for (const Value& gpus : rack.items()) {
      objects.push_back(
          manifest::parseYaml(fmt::format("{{apiVersion: v1, kind: Node, metadata: {{name: {0}-{1}, labels: "
                                          "{{kubernetes.io/hostname: {0}-{1}, scenario: {0}, rack: {0}-{2}}}}},"
                                          " spec: {{taints: [{{key: racked, effect: NoSchedule}}]}},"
                                          " status: {{allocatable: {{cpu: 64, pods: 110, nvidia.com/gpu: {3}}}, "
                                          "conditions: [{{type: Ready, status: 'True'}}]}}}}",
                                          name_, objects.size(), racks, gpus.integer())));
    }
  }
}

std::vector<Value> QueueScenario::objects() const {
  std::vector<Value> objects{objectOf("Namespace", name_, Value::object(), "v1")};
  addRacks(objects);
  std::set<std::string> flavors;
  for (const auto& [name, spec] : description_["queues"].members()) {
    for (const char* group : {"gpus", "cpus"}) {
      for (const manifest::Member& flavor : spec[group].members()) flavors.insert(flavor.key);
    }
  }
  for (const std::string& flavor : flavors) {
    Value spec = description_["flavors"][flavor].isNull() ? Value::object() : description_["flavors"][flavor];
    if (flavor == "racked")
      spec = manifest::parseYaml(fmt::format(
          "{{topologyName: racks, tolerations: [{{key: racked, operator: Exists}}], nodeLabels: {{scenario: {}}}}}",
          name_));
    objects.push_back(objectOf("ResourceFlavor", scoped(flavor), spec));
  }
  for (const auto& [name, spec] : description_["cohorts"].members())
    objects.push_back(objectOf("Cohort", scoped(name), expandSpec(spec)));
  for (const auto& [name, given] : description_["queues"].members()) {
    Value spec = expandSpec(given);
    if (spec["namespaceSelector"].isNull()) spec.at("namespaceSelector") = Value::object();
    objects.push_back(objectOf("ClusterQueue", scoped(name), spec));
    objects.emplace_back(objectOf("LocalQueue", name, Value::object({{"clusterQueue", scoped(name)}})))
        .at("metadata")
        .at("namespace") = name_;
  }
  return objects;
}

Value QueueScenario::job(const Value& step) const {
  const std::string_view name = step["job"].text();
  Value job =
      objectOf("Job", name,
               manifest::parseYaml("template: {spec: {restartPolicy: Never, containers: [{name: main, image: none}]}}"),
               "batch/v1");
  Value& metadata = job.at("metadata");
  metadata.at("labels").at("kueue.x-k8s.io/queue-name") = name.substr(0, 1);
  if (!step["priority"].isNull()) {
    metadata.at("labels").at("kueue.x-k8s.io/priority-class") = fmt::format("priority-{}", step["priority"].integer());
  }
  if (!step["atLeast"].isNull())
    metadata.at("annotations").at("kueue.x-k8s.io/job-min-parallelism") = manifest::toJson(step["atLeast"]);
  Value& spec = job.at("spec");
  spec.at("parallelism") = step["pods"].integer(1);
  spec.at("completions") = step["pods"].integer(1);
  for (const auto& [strength, level] : step["topology"].members()) {
    spec.at("template")
        .at("metadata")
        .at("annotations")
        .at(fmt::format("kueue.x-k8s.io/podset-{}-topology", strength)) = level;
  }
  Value& pod = spec.at("template").at("spec");
  for (const auto& [field, value] : step["pod"].members()) pod.at(field) = value;
  Value& limits = pod.at("containers").editItems()[0].at("resources").at("limits");
  limits.at("nvidia.com/gpu") = step["gpus"];
  if (!step["cpus"].isNull()) limits.at("cpu") = step["cpus"];
  return job;
}

kube::Request QueueScenario::request(size_t index, const std::map<std::string, Value>& workloads) const {
  const Value& step = description_["steps"].items()[index];
  const auto& [action, target] = step.members()[0];
  if (action == "job") return kube::Request::post(kube::resources::jobs().path(name_), job(step));
  if (action == "finish")
    return kube::Request::patch(kube::resources::jobs().path(name_, target.text(), "status"), completedStatus());
  if (action == "queue") return patchOfSpec("clusterqueues", "", scoped(target.text()), expandSpec(step["spec"]));
  if (action == "localQueue") return patchOfSpec("localqueues", name_, target.text(), step["spec"]);
  if (action != "workload") fail("{}: no step starts with {}", name_, action);
  return patchOfSpec("workloads", name_, workloads.at(std::string(target.text()))["metadata"]["name"].text(),
                     step["spec"]);
}

std::string QueueScenario::decisions(const std::map<std::string, Value>& workloads) const {
  std::string text;
  for (const auto& [jobName, workload] : workloads) {
    text += (text.empty() ? "" : "; ") + jobName;
    if (conditionHolds(workload, "Finished")) {
      text += " done";
      continue;
    }
    if (!conditionHolds(workload, "Admitted")) text += " waits";
    for (const Value& podSet : workload["status"]["admission"]["podSetAssignments"].items()) {
      if (podSet["count"].integer() > 1) text += fmt::format(" x{}", podSet["count"].integer());
      for (const char* resource : {"nvidia.com/gpu", "cpu"}) {
        const std::string_view flavor = podSet["flavors"][resource].text();
        if (!flavor.empty()) text += fmt::format(" on {}", flavor.substr(name_.size() + 1));
      }
    }
    for (const Value& evictions : workload["status"]["schedulingStats"]["evictions"].items()) {
      text += fmt::format(", {} {}", evictions["count"].integer(), evictions["reason"].text());
    }
    if (conditionHolds(workload, "Preempted")) {
      text +=
          fmt::format(" {}", dialect::findCondition(workload["status"]["conditions"], "Preempted")["reason"].text());
    }
  }
  return text;
}

}  // namespace muster::test
