#include "support/live_cluster.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "base/files.h"
#include "manifest/yaml.h"

namespace muster::test {

using manifest::Value;

std::vector<Value> upstreamDefinitions() {
  std::vector<Value> definitions;
  for (const char* project : {"kueue", "jobset", "autoscaler"}) {
    const std::string folder = sharedPath(fmt::format("upstream/{}/crds", project));
    if (folder.empty()) return {};
    for (const auto& entry : std::filesystem::directory_iterator(folder)) {
      const std::string file = entry.path();
      definitions.push_back(
          manifest::parseYaml(file.ends_with(".gz") ? runProgram({"gzip", "-dc", file}).output : readFile(file)));
    }
  }
  return definitions;
}

local::ClusterOptions apiServerOnly(local::ClusterOptions options) {
  options.scheduler = local::Scheduler::None;
  options.fleet.controller = fleet::ControllerKind::None;
  options.controllerManager = false;
  return options;
}

LiveCluster::LiveCluster(const local::ClusterOptions& options)
    : cluster_(scratch_.path() + "/cluster", Process::Lifetime::EndsWithParent, musterBinary()) {
  local::ClusterOptions chosen = options;
  chosen.schedulerAccount |= options.scheduler == local::Scheduler::Muster;
  const char* crds = std::getenv("MUSTER_TEST_CRDS");
  if (crds != nullptr && std::string_view(crds) == "upstream" && chosen.definitions.empty()) {
    chosen.definitions = upstreamDefinitions();
    if (chosen.definitions.empty()) fail("MUSTER_TEST_CRDS=upstream needs ../shared/upstream");
  }
  cluster_.start(chosen);
  client_ = std::make_unique<kube::Client>(loop_, kube::loadConfig(kubeconfig()));
}

LiveCluster::~LiveCluster() {
  if (!testing::Test::HasFailure() && std::uncaught_exceptions() == 0) return;
  for (const std::string& name : cluster_.processNames()) {
    const bool isOurs = name != "etcd" && !name.starts_with("kube-");
    fmt::print(stderr, "--- {}\n{}\n", name, cluster_.logTail(name, isOurs ? 30 : 3));
  }
}

std::string LiveCluster::memberKubeconfig() {
  apply(R"(
{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: member},
 rules: [{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: member},
 roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: member}, subjects: [{kind: User, name: member}]})");
  const auto hasRights = [&] { return kubectl({"auth", "can-i", "list", "pods", "--as=member"}).exitCode == 0; };
  if (!eventually(hasRights)) fail("the API server has not given the member their rights");
  Value config = manifest::parseYaml(readFile(kubeconfig()));
  config.at("users").editItems()[0].at("user").at("as") = "member";
  return scratch_.write("member", manifest::toYaml(config));
}

void LiveCluster::apply(std::string_view yaml) {
  manifest::forEachYamlObject(yaml, [&](const Value& object) { client_->apply(object); });
}

Value LiveCluster::pod(std::string_view name, std::string_view space) {
  return client_->find(kube::resources::pods().path(space, name)).value_or(Value());
}

std::vector<Value> LiveCluster::pods(std::string_view labelSelector, std::string_view space) {
  return client_->list(kube::withQuery(kube::resources::pods().path(space), "labelSelector", labelSelector));
}

RunResult LiveCluster::kubectl(std::vector<std::string> arguments, const std::string& input) {
  arguments.insert(arguments.begin(), {"kubectl", "--cache-dir=" + scratch_.path() + "/kubectl"});
  return runProgram(arguments, {.input = input, .environment = {"KUBECONFIG=" + kubeconfig()}, .timeout = 4 * kMinute});
}

RunResult LiveCluster::muster(std::vector<std::string> arguments, const std::string& input) {
  arguments.insert(arguments.begin(), musterBinary());
  return runProgram(arguments, {.input = input, .environment = {"KUBECONFIG=" + kubeconfig()}, .timeout = 4 * kMinute});
}

bool LiveCluster::eventually(const std::function<bool()>& condition, Duration timeout) {
  const Time deadline = steadyClock() + timeout;
  while (!condition()) {
    if (steadyClock() > deadline) return false;
    loop_.runFor(50);
  }
  return true;
}

}  // namespace muster::test
