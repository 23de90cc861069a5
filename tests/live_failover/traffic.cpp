#include "traffic.h"

#include <fmt/core.h>

#include <array>

#include "manifest/json.h"
#include "manifest/yaml.h"

namespace muster::test {
namespace {

using kube::Request;
using manifest::Value;

struct QueueUse {
  const char* labels;
  const char* annotations;
  // The most GPUs that it may have.
  int limit;

  bool isKueue() const { return std::string_view(labels).starts_with("kueue"); }
};

constexpr int kKueueQuota = 32;
constexpr size_t kOpenGangs = 16;
constexpr std::array<QueueUse, 6> kQueueUses{{{"kai.scheduler/queue: vision", "", 32},
                                              {"kai.scheduler/queue: speech", "", 32},
                                              {"", "scheduling.volcano.sh/queue-name: batch", 24},
                                              {"kueue.x-k8s.io/queue-name: research", "", kKueueQuota},
                                              {"kueue.x-k8s.io/queue-name: product", "", kKueueQuota},
                                              {"", "", Traffic::kNodes* ReplicatedCluster::kGpusEach}}};

std::string trafficQueues() {
  std::string yaml = R"(
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: urgent}, value: 90}
---
{apiVersion: scheduling.volcano.sh/v1beta1, kind: Queue, metadata: {name: batch},
  spec: {weight: 1, deserved: {nvidia.com/gpu: 8}, capability: {nvidia.com/gpu: 24}}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: any}}
)";
  for (const std::string name : {"vision", "speech"}) {
    yaml += "---\n{apiVersion: scheduling.run.ai/v2, kind: Queue, metadata: {name: " + name + R"(}, spec: {resources: {
  gpu: {quota: 12, limit: 32, overQuotaWeight: 1}, cpu: {quota: -1, limit: -1}, memory: {quota: -1, limit: -1}}}}
)";
  }
  for (const std::string name : {"research", "product"}) {
    yaml += "---\n{apiVersion: kueue.x-k8s.io/v1beta2, kind: ClusterQueue, metadata: {name: " + name + R"(}, spec: {
  cohortName: all, namespaceSelector: {}, preemption: {reclaimWithinCohort: Any, withinClusterQueue: LowerPriority},
  resourceGroups: [{coveredResources: [nvidia.com/gpu],
    flavors: [{name: any, resources: [{name: nvidia.com/gpu, nominalQuota: 16}]}]}]}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: )";
    yaml.append(name).append("}, spec: {clusterQueue: ").append(name).append("}}\n");
  }
  return yaml;
}

}  // namespace

Traffic::Traffic(LiveCluster& cluster, unsigned seed)
    : cluster_(cluster), random_(seed), checker_(cluster.client(), ReplicatedCluster::kGpusEach, kKueueQuota) {
  cluster.apply(trafficQueues());
}

void Traffic::submit(size_t queue, int pods, int gpusEach, bool urgent) {
  const QueueUse& use = kQueueUses[queue];
  const std::string name = fmt::format("gang-{}-q{}", ++submitted_, queue);
  open_[name] = {
      name, pods, gpusEach, use.labels, use.annotations, use.isKueue(), urgent ? "priorityClassName: urgent" : ""};
  uncreated_.insert(name);
}

bool Traffic::fillQueue(size_t number) {
  if (number < kQueueUses.size()) submit(number, kQueueUses[number].limit / 4, 4, false);
  return number < kQueueUses.size();
}

void Traffic::tend() {
  checker_.review();
  while (submitting_ && open_.size() < kOpenGangs) {
    const size_t queue = random_() % kQueueUses.size();
    const int pods = 2 + static_cast<int>(random_() % 4);
    const int gpusEach = 1 << random_() % 3;
    submit(queue, pods, gpusEach, random_() % 8 == 0);
  }
  std::erase_if(uncreated_, [&](const std::string& name) {
    const kube::Response response = cluster_.client().call(
        Request::post(kube::resources::jobs().path("default"), manifest::parseYaml(open_[name].yaml())));
    return response.ok() || response.conflict();
  });
  for (const auto& [name, gang] : checker_.gangs()) {
    if (!open_.contains(name)) continue;
    if (!gang.complete && (!gang.whole() || gang.onBadNode)) continue;
    const Duration life = submitting_ ? static_cast<Duration>(std::hash<std::string>()(name) % 3000) : 0;
    if (steadyClock() >= endsAt_.emplace(name, steadyClock() + life).first->second) end(name, gang);
  }
}

// Most gangs succeed, and some are cancelled.
void Traffic::end(const std::string& name, const Checker::Gang& gang) {
  kube::Client& client = cluster_.client();
  if (!gang.complete && std::hash<std::string>()(name) / 3000 % 4 != 0) {
    const Value succeeded = manifest::parseJson(R"({"status": {"phase": "Succeeded"}})");
    for (const std::string& pod : gang.running) {
      client.call(Request::patch(kube::resources::pods().path("default", pod, "status"), succeeded));
    }
    return;
  }
  // A finished Job stays, so its quota must be given back without the help of a deletion.
  if (!gang.complete) {
    const kube::Response deleted = client.call(Request::remove(kube::resources::jobs().path("default", name),
                                                               Value::object({{"propagationPolicy", "Background"}})));
    if (!deleted.ok() && !deleted.notFound()) return;
  }
  open_.erase(name);
  endsAt_.erase(name);
  ++ended_;
}

std::string Traffic::reportedUse() {
  std::string use;
  const auto note = [&](const Value& queue, const Value& amount) {
    if (amount.isNull() || amount == "0" || amount == 0) return;
    use += fmt::format("{} has {}; ", queue["metadata"]["name"].text(), manifest::toJson(amount));
  };
  for (const char* path : {"/apis/scheduling.run.ai/v2/queues", "/apis/scheduling.volcano.sh/v1beta1/queues"}) {
    for (const Value& queue : cluster_.client().list(path)) note(queue, queue["status"]["allocated"]["nvidia.com/gpu"]);
  }
  for (const Value& queue : cluster_.client().list("/apis/kueue.x-k8s.io/v1beta2/clusterqueues")) {
    for (const Value& flavor : queue["status"]["flavorsReservation"].items()) {
      for (const Value& resource : flavor["resources"].items()) note(queue, resource["total"]);
    }
  }
  if (checker_.reservedGpus() > 0) use += fmt::format("Workloads have {}", checker_.reservedGpus());
  return use;
}

}  // namespace muster::test
