#include "bench/cluster_steps.h"

#include <re2/re2.h>

#include <algorithm>

#include "base/error.h"
#include "dialect/core/fields.h"
#include "fleet/fleet.h"

namespace muster::bench {
namespace {

using manifest::Value;

std::string collectionOf(kube::Client& client, const Value& object, const std::string& file) {
  const Value& kind = object["kind"];
  const auto resource = client.resourceFor(object["apiVersion"].text(), kind.text());
  if (resource) return resource->path(object["metadata"]["namespace"].text());
  const InputError error(fmt::format("the cluster serves no {} {}", object["apiVersion"].text(), kind.text()),
                         kind.line());
  throw kind.line() > 0 ? error.inFile(file) : error;
}

void tryOnServer(kube::Client& client, const Value& object, const std::string& file) {
  const std::string path = collectionOf(client, object, file) + "?dryRun=All&fieldValidation=Strict";
  const kube::Response response = client.call(kube::Request::post(path, object));
  // The name is taken in the namespace that stands in for the run's own, which says nothing about the template.
  if (response.conflict()) return;
  if (response.status != 400 && response.status != 422) return response.check();
  // The server names the field in one of three ways.
  static const RE2 kField(R"re((?:unknown field "|is invalid: \[?|Go struct field \w*\.)([^\s":]+))re");
  std::string field;
  RE2::PartialMatch(response.message, kField, &field);
  throw InputError(response.message, lineOfField(object, field)).inFile(file);
}

int countReadyNodes(kube::Client& client) {
  int ready = 0;
  client.forEach(kube::resources::nodes().path(), [&](const Value& node) { ready += takesPods(node) ? 1 : 0; });
  return ready;
}

std::vector<std::string> namespacesOfRun(kube::Client& client, const std::string& run) {
  const std::string path =
      kube::withQuery(kube::resources::namespaces().path(), "labelSelector", fmt::format("{}={}", kRunLabel, run));
  std::vector<std::string> names;
  client.forEach(path, [&](const Value& space) {
    const std::string_view name = space["metadata"]["name"].text();
    // Labels get copied, so the name must agree too.
    if (name.starts_with(fmt::format("bench-{}-", run))) names.emplace_back(name);
  });
  return names;
}

}  // namespace

bool takesPods(const Value& node) {
  const auto holds = [&](std::string_view type) { return dialect::isTrue(node, type); };
  const bool unfit = std::ranges::any_of(node["spec"]["taints"].items(), [](const Value& taint) {
    const std::string_view key = taint["key"].text();
    return taint["effect"].text() != "PreferNoSchedule" &&
           (key.starts_with("node.kubernetes.io/") || key.starts_with("node.cloudprovider.kubernetes.io/"));
  });
  return holds("Ready") && !holds("NetworkUnavailable") && !node["spec"]["unschedulable"].boolean() && !unfit;
}

int validateCluster(kube::Client& client, const Workload& workload, bool allowRealCluster, Duration nodeTimeout) {
  client.checkConnection();
  fleet::checkForRealNodes(client, allowRealCluster);
  const Scenario& scenario = workload.scenario();
  const std::string& space = client.config().defaultNamespace;
  for (int job = 0; job < workload.sampleCount(); ++job) {
    const std::vector<Value> objects = workload.objectsOf(job, "sample", space);
    if (objects.size() > 1) tryOnServer(client, objects.front(), workload.fileOf(job));
    tryOnServer(client, objects.back(), workload.fileOf(job));
  }
  if (scenario.draEnabled) tryOnServer(client, workload.claimTemplate("sample", space), scenario.claimTemplate);

  const Time deadline = steadyClock() + nodeTimeout;
  while (true) {
    const int ready = countReadyNodes(client);
    if (ready >= scenario.nodeCount) return ready;
    if (steadyClock() >= deadline) {
      fail("{} ready and the scenario needs {}; `muster fleet create --node-count {}` makes fake ones",
           ready == 1 ? "1 node is" : fmt::format("{} nodes are", ready), scenario.nodeCount, scenario.nodeCount);
    }
    client.loop().runFor(std::min(2 * kSecond, nodeTimeout));
  }
}

void createNamespaces(kube::Client& client, const Workload& workload, const std::string& run) {
  const auto named = [&](std::string_view kind, const std::string& name) {
    const Value labels = Value::object({{std::string(kRunLabel), run}});
    return Value::object(
        {{"apiVersion", "v1"}, {"kind", kind}, {"metadata", Value::object({{"name", name}, {"labels", labels}})}});
  };
  const auto nameOf = [&](size_t index) { return namespaceOf(run, static_cast<int>(index)); };
  const size_t count = workload.namespaceCount();
  client.sendAll(count, [&](size_t index) {
    return kube::Request::post(kube::resources::namespaces().path(), named("Namespace", nameOf(index)));
  });
  // Pods are refused until this account exists, and its controller may be late.
  const kube::Resource accounts{"v1", "ServiceAccount", "serviceaccounts"};
  client.sendAll(
      count,
      [&](size_t index) { return kube::Request::post(accounts.path(nameOf(index)), named(accounts.kind, "default")); },
      [](size_t /*index*/, const kube::Response& response) {
        if (!response.conflict()) response.check();
      });
  if (!workload.scenario().draEnabled) return;
  for (size_t index = 0; index < count; ++index) client.create(workload.claimTemplate(run, nameOf(index)));
}

std::vector<std::string> cleanUp(kube::Client& client, const std::string& run, Duration timeout, bool dryRun) {
  std::vector<std::string> names = namespacesOfRun(client, run);
  if (dryRun) return names;
  client.sendAll(
      names.size(),
      [&](size_t index) { return kube::Request::remove(kube::resources::namespaces().path({}, names[index])); },
      [](size_t /*index*/, const kube::Response& response) {
        if (!response.notFound() && !response.conflict()) response.check();
      });
  const Time deadline = steadyClock() + timeout;
  for (auto left = names; !left.empty(); left = namespacesOfRun(client, run)) {
    if (steadyClock() >= deadline) {
      fail("{} namespaces are still being deleted after {}, first {}", left.size(), formatDuration(timeout), left[0]);
    }
    client.loop().runFor(kSecond / 2);
  }
  return names;
}

}  // namespace muster::bench
