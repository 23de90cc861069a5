#include "live_install/own_network.h"

#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

#include <fstream>

#include "base/files.h"
#include "base/strings.h"
#include "manifest/yaml.h"

namespace muster::test {

bool enterOwnNetwork() {
  const uid_t user = getuid();
  if (unshare(CLONE_NEWNET) != 0) {
    if (unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0) return false;
    std::ofstream("/proc/self/uid_map") << "0 " << user << " 1";
  }
  return runProgram({"ip", "link", "set", "lo", "up"}).exitCode == 0 &&
         runProgram({"ip", "address", "add", kPodAddress, "dev", "lo"}).exitCode == 0;
}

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
