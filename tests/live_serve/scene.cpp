#include "scene.h"

#include <algorithm>

#include "base/error.h"
#include "base/files.h"

namespace muster::test {
namespace {

std::string podBody(const PodText& text, const std::string& name) {
  return "metadata: {" + (name.empty() ? "" : "name: " + name + ", ") + "labels: {app: " + text.app + ", " +
         text.labels + "}, annotations: {muster.dev/run-for: 1h, " + text.annotations +
         "}}, spec: {schedulerName: muster, restartPolicy: Never, terminationGracePeriodSeconds: " +
         std::to_string(text.graceSeconds) +
         ", containers: [{name: main, image: work, resources: {limits: {nvidia.com/gpu: " + std::to_string(text.gpus) +
         "}}}], " + text.spec + "}";
}

}  // namespace

Scene::Scene(int nodes, int gpusEach, bool installCrds, local::Scheduler scheduler)
    : LiveCluster({.scheduler = scheduler,
                   .fleet = {.nodeCount = nodes, .gpus = gpusEach, .nodesPerRack = 2},
                   .installCrds = installCrds}) {}

void Scene::startScheduler(const std::vector<std::string>& arguments) {
  const std::string log = processes().logPath("scheduler");
  processes().stopProcess("scheduler");
  writeFile(log, "");
  processes().startScheduler(local::Scheduler::Muster, arguments);
  if (!eventually([&] { return readFile(log).contains(" ready"); })) fail("serve did not become ready");
}

std::multiset<std::string> Scene::nodesOf(const std::string& app) {
  std::multiset<std::string> nodes;
  for (const manifest::Value& pod : pods("app=" + app)) {
    const std::string_view node = pod["spec"]["nodeName"].text();
    if (!node.empty() && pod["metadata"]["deletionTimestamp"].isNull()) nodes.emplace(node);
  }
  return nodes;
}

bool Scene::eventuallyBound(const std::string& app, size_t pods, Duration timeout) {
  return eventually([&] { return nodesOf(app).size() == pods; }, timeout);
}

bool Scene::eventuallyTold(const std::string& object, const std::string& reason, const std::string& text) {
  const std::string path =
      kube::withQuery("/api/v1/events", "fieldSelector", "involvedObject.name=" + object + ",reason=" + reason);
  return eventually([&] {
    return std::ranges::any_of(client().list(path),
                               [&](const auto& event) { return event["message"].text().contains(text); });
  });
}

manifest::Value Scene::scheduledCondition(const std::string& pod) {
  const manifest::Value object = this->pod(pod);
  for (const manifest::Value& condition : object["status"]["conditions"].items()) {
    if (condition["type"].text() == "PodScheduled") return condition;
  }
  return {};
}

manifest::Value Scene::job(const std::string& name) {
  return client().get(kube::resources::jobs().path("default", name));
}

std::string PodText::pod(const std::string& name) const {
  return "---\n{apiVersion: v1, kind: Pod, " + podBody(*this, name) + "}\n";
}

std::string PodText::job(int pods, bool indexed, const std::string& jobAnnotations) const {
  return "---\n{apiVersion: batch/v1, kind: Job, metadata: {name: " + app + ", annotations: {" + jobAnnotations +
         "}}, spec: {backoffLimit: 0, completionMode: " + (indexed ? "Indexed" : "NonIndexed") +
         fmt::format(", parallelism: {0}, completions: {0}", pods) + ", template: {" + podBody(*this, "") + "}}}\n";
}

std::string kaiGroupText(const std::string& name, const std::string& spec) {
  return "---\n{apiVersion: scheduling.run.ai/v2alpha2, kind: PodGroup, metadata: {name: " + name + "}, spec: {" +
         spec + "}}\n";
}

std::string kaiQueueText(const std::string& name, int gpuQuota, const std::string& spec) {
  return "---\n{apiVersion: scheduling.run.ai/v2, kind: Queue, metadata: {name: " + name +
         "}, spec: {resources: {gpu: {limit: -1, overQuotaWeight: 1, quota: " + std::to_string(gpuQuota) +
         "}, cpu: {quota: -1, limit: -1}, memory: {quota: -1, limit: -1}}, " + spec + "}}\n";
}

}  // namespace muster::test
