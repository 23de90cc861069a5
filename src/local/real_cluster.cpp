#include "local/real_cluster.h"

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"
#include "dialect/core/fields.h"
#include "install/install.h"
#include "local/real_nodes.h"
#include "manifest/yaml.h"

namespace muster::local {
namespace {

using manifest::Value;

constexpr int kReplicas = 2;

void failIfEnded(kube::Client& client, const Value& pod) {
  for (const Value& container : pod["status"]["containerStatuses"].items()) {
    if (container["state"]["terminated"].isNull() && container["lastState"]["terminated"].isNull()) continue;
    const std::string_view name = pod["metadata"]["name"].text();
    const std::string log = kube::resources::pods().path(install::kNamespace, name, "log");
    fail("muster's pod {} stopped. The end of its log:\n{}", name,
         trimmed(client.call({.path = kube::withQuery(log, "tailLines", "5")}).body));
  }
}

bool serviceHasEndpoint(kube::Client& client) {
  const kube::Resource slices{"discovery.k8s.io/v1", "EndpointSlice", "endpointslices"};
  const std::string path =
      kube::withQuery(slices.path(install::kNamespace), "labelSelector", "kubernetes.io/service-name=muster");
  for (const Value& slice : client.list(path)) {
    for (const Value& endpoint : slice["endpoints"].items()) {
      if (endpoint["conditions"]["ready"].boolean()) return true;
    }
  }
  return false;
}

}  // namespace

void createRealNodes(kube::Client& client, const ClusterOptions& options) {
  for (int number = 1; number <= options.realNodes; ++number) {
    Value node = Value::object({{"apiVersion", "v1"}, {"kind", "Node"}});
    node.at("metadata").at("name") = RealNodes::nameOf(number);
    Value& labels = node.at("metadata").at("labels");
    labels.at(fleet::kRackLabel) = fmt::format("rack-{}", (number - 1) / options.fleet.nodesPerRack);
    for (const std::string& label : options.fleet.labels) {
      const auto [key, value] = fleet::parseLabel(label, "--label");
      labels.at(key) = value;
    }
    client.create(node);
  }
}

bool realNodeIsReady(kube::Client& client, const std::string& name, int gpus) {
  const Value node = client.get(kube::resources::nodes().path({}, name));
  const bool hasGpus = node["status"]["allocatable"][fleet::kGpuResource].text("0") == std::to_string(gpus);
  return hasGpus && dialect::isTrue(node, "Ready") && node["spec"]["taints"].items().empty();
}

void installMusterPods(kube::Client& client, const std::vector<std::string>& serveArguments) {
  // Each node has only this machine's CPUs to offer, so muster leaves them to the jobs.
  Value values = manifest::parseYaml("resources: {requests: {cpu: 50m, memory: 128Mi}}");
  values.at("replicas") = kReplicas;
  install::apply(client, {fmt::format("{}/muster:latest", kRegistry), serveArguments, values});
}

bool musterPodsAreReady(kube::Client& client) {
  const std::vector<Value> pods = install::musterPods(client);
  for (const Value& pod : pods) failIfEnded(client, pod);
  const auto ready = std::ranges::count_if(pods, [](const Value& pod) { return dialect::isTrue(pod, "Ready"); });
  if (ready < kReplicas || !serviceHasEndpoint(client)) return false;
  const Value webhook =
      client.get("/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/muster-webhook");
  return !webhook["webhooks"].items().empty();
}

}  // namespace muster::local
