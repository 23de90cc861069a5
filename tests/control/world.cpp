#include "world.h"

#include <fmt/core.h>

#include <algorithm>

#include "manifest/yaml.h"

namespace muster::control {
namespace {

std::string summary(const Bind& bind) { return "bind " + bind.pod.name; }
std::string summary(const Evict& evict) { return "evict " + evict.pod.name; }
std::string summary(const Suspend& suspend) { return "suspend " + suspend.workload.name; }
std::string summary(const Resume& resume) { return "resume " + resume.workload.name; }
std::string summary(const Nominate& /*nominate*/) { return {}; }
std::string summary(const Create& create) { return "create " + create.object.name; }
std::string summary(const Patch& patch) { return "patch " + patch.object.name; }
std::string summary(const Delete& removal) { return "delete " + removal.object.name; }

}  // namespace

World::World(const Options& options) : controller(options) { controller.keepReports(); }

void World::apply(const std::string& yaml, Time arrival) {
  manifest::forEachYamlObject(yaml, [&](const manifest::Value& object) {
    controller.apply(*findKind(object["apiVersion"].text(), object["kind"].text()), object, arrival);
  });
}

void World::addNode(const std::string& name, int gpus, const std::string& labels) {
  apply("{apiVersion: v1, kind: Node, metadata: {name: " + name + ", labels: {" + labels +
        "}}, status: {allocatable: {cpu: 64, nvidia.com/gpu: " + std::to_string(gpus) + "}}}");
}

void World::setPod(const std::string& name, const std::string& metadata, const std::string& spec,
                   const std::string& status) {
  apply("{apiVersion: v1, kind: Pod, metadata: {name: " + name + ", " + metadata +
        "}, spec: {containers: [{resources: {limits: {nvidia.com/gpu: 1}}}], restartPolicy: Never, " + spec +
        "}, status: {" + status + "}}");
}

std::string World::step(Duration later) {
  now += later;
  Step step = controller.step(now);
  for (const Problem& problem : step.problems) problems.push_back(problem.object.name + ": " + problem.message);
  wantedOwners = step.wantedOwners;
  wantedEvents = step.wantedEvents;
  std::vector<std::string> summaries;
  for (const Write& write : step.writes) {
    const std::string text = std::visit([](const auto& action) { return summary(action); }, write.action);
    if (text.empty()) continue;
    writes_.insert_or_assign(text, write);
    summaries.push_back(text);
  }
  std::ranges::sort(summaries);
  std::string joined;
  for (const std::string& text : summaries) joined += (joined.empty() ? "" : ", ") + text;
  return joined;
}

void World::settle(const std::string& write, WriteOutcome outcome) {
  controller.settle(written(write).id, outcome, "the server said no");
}

std::vector<Report> World::reports(Duration later) {
  step();
  now += later;
  return controller.takeReports(now, 1000);
}

std::string ownedBy(const std::string& kind, const std::string& name, const std::string& apiVersion) {
  return fmt::format("ownerReferences: [{{apiVersion: {}, kind: {}, name: {}, controller: true}}]", apiVersion, kind,
                     name);
}

std::string inKaiGroup(const std::string& name) { return "annotations: {pod-group-name: " + name + "}"; }

std::string kaiGroup(const std::string& name, const std::string& spec) {
  return "{apiVersion: scheduling.run.ai/v2alpha2, kind: PodGroup, metadata: {name: " + name + "}, spec: {" + spec +
         "}}";
}

std::string kaiQueue(const std::string& name, int gpuQuota, const std::string& spec) {
  return "{apiVersion: scheduling.run.ai/v2, kind: Queue, metadata: {name: " + name +
         "}, spec: {resources: {gpu: {limit: -1, overQuotaWeight: 1, quota: " + std::to_string(gpuQuota) +
         "}, cpu: {quota: -1, limit: -1}, memory: {quota: -1, limit: -1}}, " + spec + "}}";
}

}  // namespace muster::control
