#include "install/install.h"

#include "base/assets.h"
#include "base/error.h"
#include "base/files.h"
#include "base/process.h"
#include "base/text.h"
#include "install/manifests.h"

namespace muster::install {
namespace {

using kube::Request;
using manifest::Value;

// Not serve's own name, or each would take away the fields that the other has set.
constexpr std::string_view kFieldManager = "muster-install";

std::string nameOf(const Value& object) {
  return fmt::format("{}/{}", lowerCase(object["kind"].text()), object["metadata"]["name"].text());
}

bool isDefinition(const Value& object) { return object["kind"].text() == "CustomResourceDefinition"; }

Value checked(const kube::Response& response, const Value& object) {
  if (!response.ok()) fail("cannot install {}: {}", nameOf(object), response.message);
  return response.value();
}

void applyObject(kube::Client& client, const Value& object) {
  checked(client.call(Request::apply(client.pathOf(object), object, kFieldManager)), object);
}

std::string_view installObject(kube::Client& client, const Value& object) {
  const bool existed = client.find(client.pathOf(object)).has_value();
  if (!isDefinition(object)) {
    applyObject(client, object);
    return existed ? "applied" : "created";
  }
  if (existed) return "kept as it is";
  checked(client.call(Request::post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", object)), object);
  return "created";
}

bool waitUntil(kube::Client& client, Duration timeout, Duration pause, const std::function<bool()>& condition) {
  const Time deadline = steadyClock() + timeout;
  while (!condition()) {
    if (steadyClock() >= deadline) return false;
    client.loop().runFor(pause);
  }
  return true;
}

void awaitDefinition(kube::Client& client, const Value& definition) {
  const auto established = [&] {
    const Value stored = client.get(client.pathOf(definition));
    for (const Value& condition : stored["status"]["conditions"].items()) {
      if (condition["type"].text() == "Established") return condition["status"].text() == "True";
    }
    return false;
  };
  if (!waitUntil(client, kMinute, 50, established)) fail("the cluster does not serve {}", nameOf(definition));
}

// What keeps the Deployment's pods from being ready, a line each.
std::string obstaclesOf(kube::Client& client, const Value& deployment) {
  std::string lines;
  const auto add = [&](const Value& object, const Value& state) {
    if (state.isNull()) return;
    lines += fmt::format("\n  {}: {} {}", nameOf(object), state["reason"].text(), state["message"].text());
  };
  for (const Value& condition : deployment["status"]["conditions"].items()) {
    if (condition["type"].text() == "ReplicaFailure") add(deployment, condition);
  }
  const std::string pods = kube::resources::pods().path(kNamespace);
  for (const Value& pod : client.list(kube::withQuery(pods, "labelSelector", "app.kubernetes.io/name=muster"))) {
    for (const Value& condition : pod["status"]["conditions"].items()) {
      if (condition["type"].text() == "PodScheduled" && condition["status"].text() != "True") add(pod, condition);
    }
    for (const Value& container : pod["status"]["containerStatuses"].items()) add(pod, container["state"]["waiting"]);
  }
  return lines;
}

}  // namespace

void apply(kube::Client& client, const Options& options, const Progress& progress) {
  const std::vector<Value> objects = manifests(options);
  for (const Value& object : objects) {
    const std::string_view outcome = installObject(client, object);
    if (progress) progress(nameOf(object), outcome);
  }
  for (const Value& object : objects) {
    if (isDefinition(object)) awaitDefinition(client, object);
  }
}

void awaitRollout(kube::Client& client, Duration timeout) {
  Value deployment;
  const auto rolledOut = [&] {
    deployment = client.get(kube::resources::deployments().path(kNamespace, kName));
    const Value& status = deployment["status"];
    const int64_t wanted = deployment["spec"]["replicas"].integer();
    return status["observedGeneration"].integer() >= deployment["metadata"]["generation"].integer() &&
           status["replicas"].integer() == wanted && status["updatedReplicas"].integer() == wanted &&
           status["availableReplicas"].integer() == wanted;
  };
  if (waitUntil(client, timeout, 500, rolledOut)) return;
  fail("muster is installed, but not ready after {}{}\nSee: kubectl -n {} logs deployment/{}", formatDuration(timeout),
       obstaclesOf(client, deployment), kNamespace, kName);
}

std::string grantAccess(kube::Client& client) {
  for (const Value& object : accessManifests()) applyObject(client, object);
  Value request = Value::object({{"apiVersion", "authentication.k8s.io/v1"}, {"kind", "TokenRequest"}});
  request.at("spec").at("expirationSeconds") = 365 * 24 * kHour / kSecond;
  const kube::Resource accounts{"v1", "ServiceAccount", "serviceaccounts"};
  const Value reply = client.call(Request::post(accounts.path(kNamespace, kName, "token"), request)).value();
  return std::string(reply["status"]["token"].text());
}

void writeImageContext(const std::string& folder) {
  writeFile(folder + "/Containerfile", asset("deploy/Containerfile"));
  writeFile(folder + "/muster", readFile(ownExecutable()), 0755);
}

}  // namespace muster::install
