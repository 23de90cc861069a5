#include "live_install/own_network.h"

#include <fmt/core.h>

#include "base/files.h"
#include "base/strings.h"
#include "manifest/yaml.h"

namespace muster::test {

void routeToOwnAddress(LiveCluster& cluster, std::string_view service, int64_t port) {
  cluster.apply(fmt::format(R"({{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4,
    metadata: {{name: {0}, namespace: kube-system, labels: {{kubernetes.io/service-name: {0}}}}},
    endpoints: [{{addresses: [{1}], conditions: {{ready: true}}}}], ports: [{{name: webhook, port: {2}}}]}})",
                            service, kPodAddress, port));
}

std::string kubeconfigOfAccount(LiveCluster& cluster, const ScratchFolder& scratch, const std::string& account) {
  manifest::Value kubeconfig = manifest::parseYaml(readFile(cluster.kubeconfig()));
  const std::string token = cluster.kubectl({"create", "token", account, "--namespace=kube-system"}).output;
  kubeconfig.at("users").editItems()[0].at("user") = manifest::Value::object({{"token", trimmed(token)}});
  return scratch.write(account + ".kubeconfig", manifest::toYaml(kubeconfig));
}

}  // namespace muster::test
