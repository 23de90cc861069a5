#include "replicas.h"

#include "base/error.h"
#include "base/files.h"
#include "install/install.h"

namespace muster::test {
namespace {

kube::Config asServiceAccount(kube::Client& administrator) {
  kube::Config config = administrator.config();
  config.token = install::grantAccess(administrator);
  return config;
}

}  // namespace

ReplicatedCluster::ReplicatedCluster(int nodes)
    : LiveCluster({.scheduler = local::Scheduler::None, .fleet = {.nodeCount = nodes, .gpus = kGpusEach}}),
      proxy_(asServiceAccount(client())) {}

// Before the proxy goes, so that their logs end with what the test saw.
ReplicatedCluster::~ReplicatedCluster() {
  for (const auto& [name, process] : replicas_) process.stop(0);
}

std::string ReplicatedCluster::kubeconfigOf(const std::string& name) {
  return kubeconfigs_.write(name,
                            "{current-context: a, contexts: [{name: a, context: {cluster: a}}], clusters: [{name: a, "
                            "cluster: {server: '" +
                                proxy_.url(name) + "'}}]}");
}

void ReplicatedCluster::start(const std::string& name, const std::vector<std::string>& flags) {
  std::vector<std::string> command{musterBinary(),
                                   "serve",
                                   "--kubeconfig",
                                   kubeconfigOf(name),
                                   "--leader-elect-lease-duration=3s",
                                   "--max-evicted=unlimited",
                                   "--metrics-address=127.0.0.1:0"};
  command.insert(command.end(), flags.begin(), flags.end());
  processes().stopProcess(name, 0);
  writeFile(processes().logPath(name), "");
  replicas_.insert_or_assign(name, processes().startProcess(name, command));
}

std::string ReplicatedCluster::log(const std::string& name) { return readFile(processes().logPath(name)); }

bool ReplicatedCluster::eventuallyLogs(const std::string& name, std::string_view text) {
  return eventually([&] { return log(name).contains(text); }, kMinute);
}

std::string ReplicatedCluster::leader() {
  const kube::Response lease =
      client().call(kube::Request::get(kube::resources::leases().path("kube-system", "muster")));
  const std::string holder(lease.ok() ? lease.value()["spec"]["holderIdentity"].text() : "");
  for (const auto& [name, process] : replicas_) {
    if (!holder.empty() && process.running() && log(name).contains("the lease as " + holder)) return name;
  }
  return "";
}

std::string ReplicatedCluster::scrape(const std::string& name, const std::string& path) {
  constexpr std::string_view kAnnouncement = "metrics on port ";
  if (!eventuallyLogs(name, kAnnouncement)) fail("{} serves no metrics", name);
  const std::string text = log(name);
  const int port = std::stoi(text.substr(text.find(kAnnouncement) + kAnnouncement.size()));
  return runProgram({"curl", "--silent", "--noproxy", "*", "--write-out", "%{http_code}",
                     fmt::format("http://127.0.0.1:{}{}", port, path)})
      .output;
}

std::string GangText::yaml() const {
  return fmt::format(R"(---
apiVersion: batch/v1
kind: Job
metadata: {{name: {0}, labels: {{{3}}}, annotations: {{{4}}}}}
spec:
  completionMode: Indexed
  parallelism: {1}
  completions: {1}
  backoffLimit: 1000
  suspend: {5}
  template:
    metadata: {{labels: {{gang: {0}}}, annotations: {{muster.dev/run-for: 24h, muster.dev/replace-after: 1s}}}}
    spec: {{schedulerName: muster, restartPolicy: Never, terminationGracePeriodSeconds: 1,
      containers: [{{name: main, image: work, resources: {{limits: {{nvidia.com/gpu: {2}}}}}}}], {6}}}
)",
                     name, pods, gpusEach, labels, annotations, suspended, podSpec);
}

}  // namespace muster::test
