#include "install/install.h"

#include "base/assets.h"
#include "base/error.h"
#include "base/files.h"
#include "base/own_program.h"
#include "dialect/core/fields.h"
#include "install/crds.h"
#include "install/manifests.h"
#include "install/saved.h"
#include "manifest/yaml.h"

namespace muster::install {
namespace {

using kube::Request;
using manifest::Value;

void applyObject(kube::Client& client, const Value& object) {
  const kube::Response response = client.call(Request::apply(client.pathOf(object), object, kFieldManager));
  if (!response.ok()) fail("cannot install {}: {}", nameOf(object), response.message);
}

std::string_view installObject(kube::Client& client, const Value& object) {
  bool existed = false;
  // A namespace takes a while to go after an uninstall, and nothing can be made in it meanwhile.
  waitUntil(client, 2 * kMinute, 500, [&] {
    const auto present = client.find(client.pathOf(object));
    existed = present.has_value();
    return !existed || object["kind"] != "Namespace" || (*present)["metadata"]["deletionTimestamp"].isNull();
  });
  applyObject(client, object);
  return existed ? "applied" : "created";
}

// What keeps the Deployment's pods from being ready, a line each.
std::string obstaclesOf(kube::Client& client, const Value& deployment) {
  std::string lines;
  const auto add = [&](const Value& object, const Value& state) {
    if (state.isNull()) return;
    lines += fmt::format("\n  {}: {} {}", nameOf(object), state["reason"].text(), state["message"].text());
  };
  add(deployment, dialect::conditionOf(deployment, "ReplicaFailure"));
  for (const Value& pod : musterPods(client)) {
    const Value& scheduled = dialect::conditionOf(pod, "PodScheduled");
    if (scheduled["status"].text() != "True") add(pod, scheduled);
    for (const Value& container : pod["status"]["containerStatuses"].items()) add(pod, container["state"]["waiting"]);
  }
  return lines;
}

}  // namespace

Options withConfiguration(Options options, const std::string& imported) {
  if (!imported.empty() && options.values["config"].isNull()) options.values.at("config") = imported;
  return options;
}

void apply(kube::Client& client, const Options& options, const Progress& progress) {
  const std::vector<Value> objects = manifests(withConfiguration(options, Saved::read(client).configuration));
  const Progress tell = progress ? progress : [](const std::string& /*object*/, std::string_view /*outcome*/) {};
  installCrds(client, tell);
  for (const Value& object : objects) {
    if (!isDefinition(object)) tell(nameOf(object), installObject(client, object));
  }
}

std::vector<Value> manifestsFor(kube::Client& client, const Options& options) {
  std::vector<Value> objects = crdManifestsFor(client);
  for (Value& object : manifests(withConfiguration(options, Saved::read(client).configuration))) {
    if (!isDefinition(object)) objects.push_back(std::move(object));
  }
  return objects;
}

std::vector<Value> musterPods(kube::Client& client) {
  const std::string pods = kube::resources::pods().path(kNamespace);
  return client.list(kube::withQuery(pods, "labelSelector", "app.kubernetes.io/name=muster"));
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

void extendUserRoles(kube::Client& client) {
  manifest::forEachYamlObject(asset("deploy/chart/templates/user-roles.yaml"),
                              [&](const Value& role) { applyObject(client, role); });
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
  writeFile(folder + "/muster", readFile(ownProgramFile()), 0755);
}

}  // namespace muster::install
