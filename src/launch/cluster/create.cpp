#include <algorithm>

#include "base/error.h"
#include "base/process.h"
#include "base/quantity.h"
#include "launch/cloud/names.h"
#include "launch/cloud/platform.h"
#include "launch/cluster/blueprint.h"
#include "launch/cluster/cluster.h"
#include "launch/cluster/gke.h"
#include "launch/cluster/software.h"
#include "manifest/json.h"

namespace muster::launch {
namespace {

using manifest::Value;

constexpr std::string_view kRerun = "Run the same command again: it does only what is missing.";

// Fails for one that does not exist, before anything is made.
Value describeReservation(Session& session, const ClusterSpec& spec) {
  if (spec.capacity != Capacity::Reservation) return {};
  const Value labels = capacityLabels(spec.capacity, spec.reservation);
  const std::string name(labels["cloud.google.com/reservation-name"].text());
  const std::string owner(labels["cloud.google.com/reservation-project"].text(session.project()));
  const auto described = session.askIfExists({"gcloud", "beta", "compute", "reservations", "describe", name,
                                              "--project=" + owner, "--zone=" + session.zone(), "--format=json"});
  if (!described && !session.dryRun()) {
    refuse("project {} has no reservation {} in {}. `gcloud compute reservations list` shows those it has", owner, name,
           session.zone());
  }
  return described.value_or("").empty() ? Value() : manifest::parseJson(*described);
}

void checkPathwaysMachine(Session& session, const ClusterSpec& spec) {
  const std::string filter =
      fmt::format("--filter=guestCpus >= 49 AND memoryMb >= 238592 AND zone = '{}'", session.zone());
  const std::vector<std::string> machines = linesOf(session.ask(
      {"gcloud", "compute", "machine-types", "list", filter, "--format=value(name)", "--project=" + session.project()},
      spec.pathwaysMachine));
  if (std::ranges::count(machines, spec.pathwaysMachine) == 0) {
    refuse("--pathways-gce-machine-type {} is not a machine of {} with at least 49 CPUs and 233 GiB",
           spec.pathwaysMachine, session.zone());
  }
}

void noteUnusedByBlueprints(const ClusterSpec& spec) {
  if (!spec.clusterArguments.empty() || !spec.poolArguments.empty()) {
    fmt::print(stderr, "Note: {} comes from a blueprint, which takes no custom gcloud arguments.\n", spec.device.name);
  }
  if (spec.authorizedNetworks.empty()) {
    fmt::print(stderr,
               "Note: its nodes are private, but without --authorized-networks any address may reach the "
               "control plane.\n");
  }
}

// Blueprints have no setting for these add-ons, so they are turned on afterwards.
void planAddOnsAfterBlueprint(Session& session, const ClusterSpec& spec, Plan& plan) {
  if (!spec.features.hasDriver("lustre") && !spec.checkpoints) return;
  ClusterSpec addOns = spec;
  addOns.features = {.legacyLustrePort = spec.features.legacyLustrePort};
  if (spec.features.hasDriver("lustre")) addOns.features.drivers = {"lustre"};
  if (session.dryRun()) return planClusterUpdates(session, addOns, Value::object(), plan);
  // Only now are its pools known. Nothing runs on them yet, so there is nothing to ask.
  const Target target{.project = session.project(), .zone = session.zone(), .cluster = spec.name, .force = true};
  plan.add({.title = "Turn on the remaining add-ons", .action = [target, addOns] {
              Session fresh(target);
              Plan updates(fresh);
              planClusterUpdates(fresh, addOns, describeGkeCluster(fresh), updates);
              updates.carryOut("");
            }});
}

// Those that `cluster create` made, or will have made.
std::vector<std::string> devicePools(const ClusterSpec& spec) {
  std::vector<std::string> pools(spec.pools());
  for (int index = 0; index < spec.pools(); ++index) pools[index] = nodePoolName(spec.name, index);
  return pools;
}

// No label tells the model, so all GPUs count. A node with twice the device type's GPUs counts twice.
int countGpuNodesOutsideGke(kube::Client& client, const Device& device) {
  int64_t count = 0;
  client.forEach(kube::resources::nodes().path(), [&](const Value& node) {
    count += parseQuantity(node["status"]["capacity"][device.resourceName()].text("0")).value_or(0) / device.chipsPerVm;
  });
  if (count == 0)
    refuse("no node has {} of {}: check --device-type, or give --num-nodes", device.chipsPerVm, device.resourceName());
  return static_cast<int>(count);
}

int countGpuNodes(kube::Client* client, const ClusterSpec& spec) {
  const Device& device = spec.device;
  if (client == nullptr) refuse("a dry run cannot count the cluster's GPU nodes: give --num-nodes");
  if (spec.outsideGke) return countGpuNodesOutsideGke(*client, device);
  const std::string selector = fmt::format("{}={}", kGpuAcceleratorLabel, device.accelerator);
  const auto nodes = client->list(kube::withQuery(kube::resources::nodes().path(), "labelSelector", selector));
  if (nodes.empty()) refuse("no node has the label {}: check --device-type, or give --num-nodes", selector);
  return static_cast<int>(nodes.size());
}

// Whether the cluster's queue has other flavors than the step would give it.
bool replacesFlavors(kube::Client& client, const Step& step) {
  const auto flavorsOf = [](const Value& queue) {
    std::vector<std::string> names;
    for (const Value& group : queue["spec"]["resourceGroups"].items()) {
      for (const Value& flavor : group["flavors"].items()) names.emplace_back(flavor["name"].text());
    }
    return names;
  };
  return std::ranges::any_of(step.objects, [&](const Value& object) {
    if (object["kind"].text() != "ClusterQueue") return false;
    const auto present =
        client.find(fmt::format("/apis/{}/clusterqueues/{}", object["apiVersion"].text(), kClusterQueue));
    return present && flavorsOf(*present) != flavorsOf(object);
  });
}

}  // namespace

void createGkeCluster(Session& session, const ClusterSpec& spec) {
  // Their networks and pools are named after the cluster.
  if (spec.device.network != GpuNetwork::None) checkName(spec.device.name + " cluster", spec.name, 32);
  if (session.isLocal()) {
    refuse("a local cluster is called {}, and would get this one's workloads. Delete it, or choose another name",
           spec.name);
  }
  session.assumeGke();
  if (!session.dryRun()) {
    requireProgram("gcloud");
    if (findProgram("gke-gcloud-auth-plugin").empty()) {
      fmt::print(stderr, "Note: signing in to GKE needs `gcloud components install gke-gcloud-auth-plugin`.\n");
    }
  }
  session.project();
  session.zone();
  const Value reservation = describeReservation(session, spec);
  if (spec.pathways) checkPathwaysMachine(session, spec);
  const Value described = settledCluster(session);
  const bool exists = !described.isNull();
  kube::Client* client = exists ? session.reader() : nullptr;

  Plan plan(session);
  const std::string image = planMusterImage(session, spec, client, plan);
  if (spec.device.blueprint) {
    noteUnusedByBlueprints(spec);
    planBlueprint(session, spec, reservation, exists, plan);
    exists ? planClusterUpdates(session, spec, described, plan) : planAddOnsAfterBlueprint(session, spec, plan);
    planAutoprovisioning(session, spec, described, {}, plan);
  } else {
    std::string version(described["currentMasterVersion"].text());
    if (!exists || !spec.gkeVersion.empty()) version = chooseGkeVersion(session, spec);
    if (!exists) plan.add(createClusterStep(session, spec, version));
    planClusterUpdates(session, spec, described, plan);
    const bool resizable = client != nullptr && !spec.device.isTpu();
    planNodePools(session, spec, described,
                  resizable ? client->list(kube::resources::nodes().path()) : std::vector<Value>(), version, plan);
    planAutoprovisioning(session, spec, described, devicePools(spec), plan);
  }
  planCloudExtras(session, spec, plan);
  if (!exists) {
    plan.add({.title = "Get the cluster's credentials",
              .action = [&session] { session.client(); },
              .equivalent = session.credentialsCommand(),
              .tries = 5});
  }
  planControllers(session, spec, client, image, plan);
  plan.add(queuesStep(spec));
  if (spec.device.network == GpuNetwork::Tcpx) plan.add(tcpxNetworksStep(session));
  planAddOns(session, spec, client, plan);
  plan.carryOut(
      fmt::format("{} What exists so far costs money until `muster cluster delete --cluster {}`.", kRerun, spec.name));
}

void adaptCluster(Session& session, ClusterSpec spec) {
  const bool needsCloud = spec.features.needsIdentity() || !spec.features.drivers.empty() || spec.autoprovisioning ||
                          !spec.tensorboard.empty();
  if (needsCloud && !session.isGke()) {
    refuse(
        "drivers, workload identity, autoprovisioning and TensorBoards need a GKE cluster, named by --cluster alone");
  }
  if (session.isGke() && session.dryRun()) session.ask(session.credentialsCommand());
  kube::Client* client = session.reader();
  const auto record = client != nullptr ? readClusterRecord(*client, spec.name) : std::nullopt;
  spec.outsideGke = client != nullptr && !isLikeGke(session, *client, record);
  if (spec.device.isGpu() && spec.gpuNodes == 0) spec.gpuNodes = countGpuNodes(client, spec);
  if (record && spec.capacity == Capacity::Unknown) {
    spec.capacity = record->capacity;
    spec.reservation = record->reservation;
  }
  checkClusterSpec(spec);

  Plan plan(session);
  const std::string image = planMusterImage(session, spec, client, plan);
  if (needsCloud) {
    const Value described = session.dryRun() ? Value::object() : describeGkeCluster(session);
    planFeatures(session, described, spec.features, plan);
    std::vector<std::string> pools = devicePools(spec);
    std::erase_if(pools, [&](const std::string& name) {
      return std::ranges::none_of(described["nodePools"].items(),
                                  [&](const Value& pool) { return pool["name"] == Value(name); });
    });
    planAutoprovisioning(session, spec, described, pools, plan);
    planCloudExtras(session, spec, plan);
  }
  planControllers(session, spec, client, image, plan);
  Step queues = queuesStep(spec);
  if (client != nullptr && replacesFlavors(*client, queues)) {
    queues.destroys = fmt::format("the flavors and quota of ClusterQueue {}", kClusterQueue);
  }
  plan.add(std::move(queues));
  if (session.isGke()) planAddOns(session, spec, client, plan);
  plan.carryOut(kRerun);
}

}  // namespace muster::launch
