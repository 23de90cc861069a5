#include "fleet/fleet.h"

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"
#include "fleet/addresses.h"
#include "fleet/deployment.h"
#include "fleet/node_plan.h"
#include "fleet/pools.h"
#include "fleet/resource_slices.h"
#include "fleet/stored_spec.h"
#include "fleet/validate.h"

namespace muster::fleet {
namespace {

using manifest::Value;

Spec withDerivedSettings(Spec spec, const ControllerHost* host) {
  spec.settings.addressesPerGroup = addressesPerGroup(spec);
  if (host != nullptr && spec.settings.leaseSeconds == 0) {
    spec.settings.leaseSeconds = host->leaseSecondsFor(fixedNodeCount(spec));
  }
  return spec;
}

std::string kindAndName(const Value& object) {
  return fmt::format("{}/{}", object["kind"].text(), object["metadata"]["name"].text());
}

// Deployments come first, so that controllers stop before they lose their rights.
std::vector<kube::Resource> controllerKinds() {
  const std::string rbac = "rbac.authorization.k8s.io/v1";
  return {kube::resources::deployments(),
          {rbac, "ClusterRoleBinding", "clusterrolebindings", false},
          {rbac, "ClusterRole", "clusterroles", false},
          {rbac, "RoleBinding", "rolebindings"},
          {rbac, "Role", "roles"},
          {"v1", "ServiceAccount", "serviceaccounts"}};
}

// Deletes the fleet's objects of some kinds, apart from those to keep. Returns "Kind/name" of each.
std::vector<std::string> prune(kube::Client& client, const std::string& fleet, const std::vector<kube::Resource>& kinds,
                               const std::vector<Value>& keep, bool dryRun) {
  std::vector<std::string> names;
  std::vector<std::string> paths;
  for (const kube::Resource& kind : kinds) {
    client.forEach(kube::withQuery(kind.path(), "labelSelector", fleetSelector(fleet)), [&](const Value& object) {
      const std::string name = kindAndName(object);
      const std::string_view space = object["metadata"]["namespace"].text();
      if (kind.namespaced && space != kSystemNamespace && space != kNodeLeaseNamespace) return;
      if (std::ranges::any_of(keep, [&](const Value& kept) { return kindAndName(kept) == name; })) return;
      names.push_back(name);
      paths.push_back(kind.path(space, object["metadata"]["name"].text()));
    });
  }
  client.sendAll(
      dryRun ? 0 : paths.size(), [&](size_t i) { return kube::Request::remove(paths[i]); }, kube::checkUnlessGone);
  return names;
}

void refuseOthersObjects(kube::Client& client, const Spec& spec, const std::vector<Value>& objects) {
  for (const Value& object : objects) {
    const auto existing = client.find(client.pathOf(object));
    if (!existing || (*existing)["metadata"]["labels"][kFleetLabel] == spec.name) continue;
    refuse("{} exists and is not this fleet's: choose another --name", kindAndName(object));
  }
}

void waitUntilNone(kube::Client& client, const Spec& spec, std::string_view what, size_t namesShown,
                   const std::function<std::vector<std::string>()>& laggards,
                   const std::function<void(const std::string&)>& showProgress) {
  const Time start = steadyClock();
  std::vector<std::string> shown;
  while (true) {
    const Time asked = steadyClock();
    const std::vector<std::string> names = laggards();
    if (names.empty()) return;
    const Duration waited = steadyClock() - start;
    if (waited >= spec.readyTimeout) {
      fail("after {}, still waiting for {}: {}", formatDuration(spec.readyTimeout), what, someOf(names, namesShown));
    }
    if (showProgress && waited > 3 * kSecond && std::exchange(shown, names) != names) {
      showProgress(fmt::format("Waiting for {}: {}", what, someOf(names)));
    }
    // Asking about a large fleet is work for the server, which is what we are waiting on.
    const Duration pause = std::max(std::clamp<Duration>(waited / 10, 50, 2 * kSecond), steadyClock() - asked);
    client.loop().runFor(std::min(pause, spec.readyTimeout - waited));
  }
}

}  // namespace

std::vector<Value> fleetObjects(const Spec& given, const ControllerHost* host) {
  const Spec spec = withDerivedSettings(given, host);
  std::vector<Value> objects;
  if (host == nullptr && spec.controller != ControllerKind::None) objects = controllerObjects(spec);
  objects.insert(objects.begin(), configMapOf(spec));
  return objects;
}

NodeChanges createFleet(kube::Client& client, const Spec& given, ControllerHost* host, bool dryRun,
                        const std::function<void(const std::string&)>& showProgress) {
  checkSpec(given);
  if (given.exec && host == nullptr) refuse("--exec works only on a cluster from `muster up`");
  const Spec spec = withDerivedSettings(given, host);
  const NodePlan plan(client, spec);
  plan.rehearse();
  const std::vector<Value> objects = fleetObjects(spec, host);
  refuseOthersObjects(client, spec, objects);
  if (dryRun) return plan.changes();

  const Value before = client.find(client.pathOf(objects.front())).value_or(Value());
  for (const Value& object : objects) client.apply(object);
  prune(client, spec.name, controllerKinds(), objects, false);
  if (host != nullptr) host->converge(spec, readOnceIn(before) != readOnceIn(objects.front()));

  const bool served = spec.controller != ControllerKind::None;
  const auto controllers = [&] {
    for (int group = 0; host != nullptr && group < groupCount(spec); ++group) {
      // Nothing will start a process again, so there is no point in waiting for one.
      const std::string problem = host->problemOf(spec, group);
      if (!problem.empty()) fail("{} did not start: {}", controllerName(spec.name, group), problem);
    }
    return laggingControllers(client, spec, host);
  };
  if (served) waitUntilNone(client, spec, "controllers", groupCount(spec), controllers, showProgress);
  plan.carryOut();
  const auto nodes = [&] {
    controllers();
    return nodesWithoutLease(client, spec);
  };
  if (served) waitUntilNone(client, spec, "the leases of nodes", 10, nodes, showProgress);
  return plan.changes();
}

std::vector<std::string> deleteFleet(kube::Client& client, const std::string& name, ControllerHost* host, bool dryRun) {
  checkFleetName(name);
  if (host != nullptr && !dryRun) host->stopAll(name);
  std::vector<std::string> removed = prune(client, name, controllerKinds(), {}, dryRun);

  std::vector<Value> nodes;
  client.forEach(
      kube::withQuery(kube::resources::nodes().path(), "labelSelector", fleetSelector(name)), [&](const Value& node) {
        if (!isFake(node)) return;
        removed.push_back(kindAndName(node));
        nodes.push_back(Value::object({{"name", node["metadata"]["name"]}, {"uid", node["metadata"]["uid"]}}));
      });
  if (!dryRun) removeNodes(client, nodes);

  std::vector<kube::Resource> rest{kube::resources::leases(), kube::resources::configMaps()};
  if (const auto slices = findDraResource(client, "ResourceSlice")) {
    rest.push_back(*slices);
    // The device class serves every fleet, so it stays while another has slices.
    const std::string others = fmt::format("{0},{0}!={1}", kFleetLabel, name);
    if (client.get(kube::withQuery(slices->path() + "?limit=1", "labelSelector", others))["items"].items().empty()) {
      rest.push_back(findDraResource(client, "DeviceClass").value());
    }
  }
  std::ranges::move(prune(client, name, rest, {}, dryRun), std::back_inserter(removed));
  return removed;
}

}  // namespace muster::fleet
