#include "launch/workload/site.h"

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"
#include "dialect/jobset/job_set.h"
#include "dialect/kueue/names.h"
#include "fleet/spec.h"
#include "launch/cloud/drivers.h"
#include "launch/cloud/objects.h"
#include "launch/cloud/platform.h"

namespace muster::launch {
namespace {

using manifest::Value;

std::vector<std::string> namesOfObjects(const std::vector<Value>& objects) {
  std::vector<std::string> names;
  std::ranges::transform(objects, std::back_inserter(names), objectName);
  return names;
}

// As `cluster create` names them.
std::vector<std::string> usualNetworks(GpuNetwork network) {
  std::vector<std::string> names{"default"};
  if (network == GpuNetwork::Rdma) names.emplace_back("gvnic-1");
  for (int index = 0; index < (network == GpuNetwork::Tcpx ? 4 : 8); ++index) {
    names.push_back(network == GpuNetwork::Rdma ? fmt::format("rdma-{}", index) : fmt::format("vpc{}", index + 1));
  }
  return names;
}

void selectCapacity(Site& site, const Device& device, Capacity capacity, const std::string& reservation) {
  site.nodeLabels = capacityLabels(capacity, reservation);
  site.needsPlacementPolicy = device.workloadPolicy;
  if (device.workloadPolicy) site.nodeLabels.at("cloud.google.com/placement-policy-name") = workloadPolicyName(device);
}

void addTensorboard(Site& site, Session& session, const WorkloadRequest& request, const ClusterRecord& record) {
  if (record.tensorboard.empty())
    fail("the cluster has no Tensorboard; run `muster cluster create` again with --create-vertex-tensorboard");
  site.environment = {
      {"UPLOAD_DATA_TO_TENSORBOARD", "True"},
      {"TENSORBOARD_PROJECT", session.project()},
      {"TENSORBOARD_REGION", record.tensorboardRegion},
      {"TENSORBOARD_NAME", record.tensorboard},
      {"EXPERIMENT_NAME", request.experiment.empty() ? record.cluster + "-" + request.name : request.experiment}};
}

void assumeSite(Site& site, Session& session, const WorkloadRequest& request) {
  site.notes.emplace_back(
      "note: this dry run cannot read the cluster, so it assumes one made by `cluster create`, "
      "and does not check that the workload fits");
  const Device& device = request.device;
  site.topologyAware = hasGpuTopology(device, request.capacity);
  if (request.capacity == Capacity::Unknown && !session.cluster().empty())
    site.gpuPool = nodePoolName(session.cluster(), 0);
  selectCapacity(site, device, request.capacity, request.reservation);
  for (const std::string& name : request.storages) {
    site.storages.push_back({.name = name,
                             .type = "gcsfuse",
                             .mountPoint = "/" + name,
                             .volume = name + "-pv",
                             .claim = name + "-pvc",
                             .space = site.space});
    site.notes.push_back(fmt::format("note: it takes {0} for the bucket {0}, mounted at /{0}", name));
  }
  if (request.tensorboard) {
    addTensorboard(site, session, request,
                   {.cluster = session.cluster(), .tensorboard = "TENSORBOARD", .tensorboardRegion = "REGION"});
  }
}

// muster leaves its settings in the cluster for as long as it is installed.
kube::Response askForSettings(kube::Client& client) {
  return client.call(kube::Request::get(kube::resources::configMaps().path("kube-system", "muster-settings")));
}

void chooseScheduler(Site& site, kube::Client& client) {
  const kube::Response settings = askForSettings(client);
  if (settings.ok()) site.scheduler = "muster";
  if (settings.status == 403)
    site.notes.emplace_back(
        "note: you may not see whether muster is installed, so the pods go to default-scheduler; --scheduler chooses");
}

// Work leaves the queues only where the cluster has none, or the user says so.
void chooseQueue(Site& site, kube::Client& client, const WorkloadRequest& request) {
  if (request.queue.empty()) return;
  const std::optional<kube::Resource> localQueues = kueueResource(client, "LocalQueue");
  const auto found = localQueues ? listIfAllowed(client, localQueues->path(site.space)) : std::vector<Value>();
  if (!found && !request.queueGiven)
    site.notes.push_back(fmt::format(
        "note: you may not list LocalQueues, so it waits in {} whether or not that exists; --queue '' uses none",
        request.queue));
  if (!found) return;
  const std::vector<std::string> names = namesOfObjects(*found);
  if (std::ranges::count(names, request.queue) > 0) return;
  if (!request.queueGiven && std::ranges::count(names, dialect::kueue::kDefaultQueue) > 0) {
    site.queue = dialect::kueue::kDefaultQueue;
    return;
  }
  if (!names.empty())
    fail("namespace {} has no queue {}; give --queue one of {}", site.space, request.queue, joined(names, ", "));
  const std::optional<kube::Resource> clusterQueues = kueueResource(client, "ClusterQueue");
  const auto quotas = clusterQueues ? listIfAllowed(client, clusterQueues->path()) : std::vector<Value>();
  if (request.queueGiven || (quotas && !quotas->empty()))
    fail("namespace {} has no LocalQueue; create {} there, or give --queue '' to use none", site.space, request.queue);
  site.queue.clear();
  site.notes.emplace_back("note: the cluster has no queues, so the workload goes straight to the scheduler");
}

// For a user who may not read PriorityClasses. The server looks for a pod's class, even in a dry run.
bool lacksPriorityClass(kube::Client& client, const std::string& space, const std::string& name) {
  Value pod = Value::object({{"apiVersion", "v1"}, {"kind", "Pod"}});
  pod.at("metadata").at("generateName") = "trial-";
  pod.at("spec").at("priorityClassName") = name;
  pod.at("spec").at("containers").push(Value::object({{"name", "trial"}, {"image", "trial"}}));
  const std::string path = kube::withQuery(kube::resources::pods().path(space), "dryRun", "All");
  return client.call(kube::Request::post(path, pod)).message.contains("no PriorityClass with name");
}

void choosePriority(Site& site, kube::Client& client, const WorkloadRequest& request) {
  if (request.priority.empty()) return;
  const auto classes = listIfAllowed(client, "/apis/scheduling.k8s.io/v1/priorityclasses");
  if (!classes) {
    if (!lacksPriorityClass(client, site.space, request.priority)) return;
    if (request.priorityGiven) refuse("the cluster has no PriorityClass {}", request.priority);
    return site.priority.clear();
  }
  std::vector<std::string> names = namesOfObjects(*classes);
  if (std::ranges::count(names, request.priority) > 0) return;
  std::erase_if(names, [](const std::string& name) { return name.starts_with("system-"); });
  if (request.priorityGiven)
    refuse("the cluster has no PriorityClass {}; it has {}", request.priority,
           names.empty() ? "none" : joined(names, ", "));
  site.priority.clear();
}

bool hasOnlyFakeNodes(Session& session, kube::Client& client) {
  if (session.isGke() || anyNode(client, fmt::format("!{}", fleet::kFleetLabel)) == true) return false;
  return session.isLocal() || anyNode(client, "") == true;
}

void leaveOutGke(Site& site, const WorkloadRequest& request) {
  if (request.pathways.enabled) fail("Pathways needs GKE's node pools, and this cluster's nodes are not GKE's");
  site.notes.emplace_back(
      "note: the nodes are not GKE's, so the workload leaves out GKE's node pools, GPU models and networks");
  if (request.capacity != Capacity::Unknown && request.capacity != Capacity::OnDemand)
    site.notes.emplace_back("note: --reservation, --spot and --flex have no effect outside GKE");
}

void lookAtGpuNetwork(Site& site, kube::Client& client, const Device& device) {
  const auto sets = listIfAllowed(client, "/apis/networking.gke.io/v1/gkenetworkparamsets");
  if (sets && !sets->empty() && device.network != GpuNetwork::Tcpx) {
    site.networks = namesOfObjects(*sets);
    std::erase(site.networks, "default");
    site.networks.insert(site.networks.begin(), "default");
  }
  // Asking for a topology that no flavor has would keep the workload waiting for ever.
  const std::optional<kube::Resource> flavors = kueueResource(client, "ResourceFlavor");
  if (!flavors || site.queue.empty()) return;
  for (const Value& flavor : listIfAllowed(client, flavors->path()).value_or(std::vector<Value>())) {
    const Value& spec = flavor["spec"];
    site.topologyAware |=
        !spec["topologyName"].isNull() && spec["nodeLabels"][kGpuAcceleratorLabel].text() == device.accelerator;
  }
}

void followRecord(Site& site, const std::optional<ClusterRecord>& record, const WorkloadRequest& request) {
  const bool chosen = request.capacity != Capacity::Unknown;
  if (!record) {
    if (chosen) site.nodeLabels = capacityLabels(request.capacity, request.reservation);
  } else if (!record->autoprovisioned.empty()) {
    site.elastic = true;
    selectCapacity(site, request.device, chosen ? request.capacity : record->capacity,
                   chosen ? request.reservation : record->reservation);
  } else {
    site.elastic = record->capacity == Capacity::Flex;
    if (!record->blueprint) site.gpuPool = nodePoolName(record->cluster, 0);
    if (chosen && request.capacity != record->capacity)
      site.notes.push_back(
          fmt::format("note: the cluster's pools are {}; a workload chooses its capacity only in an "
                      "autoprovisioned cluster",
                      nameOf(record->capacity)));
  }
}

}  // namespace

bool showsMuster(kube::Client& client) { return askForSettings(client).ok(); }

Site surveySite(Session& session, const WorkloadRequest& request) {
  Site site{.space = namespaceOf(session, request.space), .queue = request.queue, .priority = request.priority};
  const bool fastNetwork = request.device.network != GpuNetwork::None;
  if (fastNetwork) site.networks = usualNetworks(request.device.network);
  if (!request.scheduler.empty()) site.scheduler = request.scheduler;
  kube::Client* client = session.reader();
  if (client == nullptr) {
    assumeSite(site, session, request);
    return site;
  }

  if (!client->resourceFor(dialect::jobset::kApiVersion, "JobSet"))
    fail("the cluster does not know JobSets; install muster there with `muster install`, or JobSet itself");
  if (client->call(kube::Request::get(kube::resources::namespaces().path("", site.space))).notFound())
    fail("the cluster has no namespace {}", site.space);
  if (request.scheduler.empty()) chooseScheduler(site, *client);
  chooseQueue(site, *client, request);
  choosePriority(site, *client, request);
  const std::optional<ClusterRecord> record = readClusterRecord(*client, session.cluster());
  site.fakeNodes = hasOnlyFakeNodes(session, *client);
  site.likeGke = isLikeGke(session, *client, record);
  if (site.likeGke) {
    followRecord(site, record, request);
    if (fastNetwork) lookAtGpuNetwork(site, *client, request.device);
  } else {
    leaveOutGke(site, request);
  }
  if (!request.pathways.headless) site.storages = storagesToMount(*client, request.storages, site.space);
  const bool manyNodes =
      request.device.isGpu() ? request.nodes > 1 : request.slices > 1 || request.device.vmsPerSlice > 1;
  for (const Storage& storage : site.storages) {
    if (storage.oneNodeOnly && manyNodes && !request.pathways.enabled)
      site.notes.push_back(
          fmt::format("warning: storage {} is ReadWriteOnce, so pods on a second node may never start", storage.name));
  }
  if (request.tensorboard) addTensorboard(site, session, request, record.value_or(ClusterRecord()));
  return site;
}

}  // namespace muster::launch
