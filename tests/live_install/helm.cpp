#include "live_install/helm.h"

#include "base/files.h"
#include "live_install/own_network.h"

namespace muster::test {

using manifest::Value;

RunResult runAsPod(LiveCluster& cluster, const Value& podSpec) {
  const ScratchFolder scratch;
  std::vector<std::string> arguments;
  for (const Value& word : podSpec["containers"].items()[0]["args"].items()) arguments.emplace_back(word.text());
  const std::string account(podSpec["serviceAccountName"].text());
  arguments.push_back("--kubeconfig=" + kubeconfigOfAccount(cluster, scratch, account));
  return cluster.muster(arguments);
}

RunResult runHelm(LiveCluster& cluster, const std::vector<std::string>& arguments) {
  const ScratchFolder home;
  std::vector<std::string> command{"env",          "HOME=" + home.path(), "helm", "--namespace=kube-system",
                                   "--kubeconfig", cluster.kubeconfig()};
  command.insert(command.end(), arguments.begin(), arguments.end());
  const std::string log = home.path() + "/log";
  const Process helm = Process::start(command, log, Process::Lifetime::EndsWithParent);
  std::string printed;
  // Helm ends by itself, since it waits for a hook only so long.
  while (true) {
    if (const std::optional<int> exitCode = helm.wait(100)) {
      return {.exitCode = *exitCode, .output = printed + readFile(log)};
    }
    for (const Value& pod : cluster.pods("app.kubernetes.io/name in (muster-crds,muster-uninstall)", "kube-system")) {
      if (pod["status"]["phase"] != "Running") continue;
      const RunResult result = runAsPod(cluster, pod["spec"]);
      printed += result.output + result.errors;
      Value ended;
      ended.at("status").at("phase") = result.exitCode == 0 ? "Succeeded" : "Failed";
      cluster.client().call(kube::Request::patch(cluster.client().pathOf(pod) + "/status", ended)).check();
    }
  }
}

}  // namespace muster::test
