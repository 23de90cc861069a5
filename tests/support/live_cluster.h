#pragma once

#include <functional>
#include <string>
#include <vector>

#include "kube/client.h"
#include "local/cluster.h"
#include "support/paths.h"

namespace muster::test {

// Kueue's, JobSet's and the autoscaler's own CRDs, for ClusterOptions::definitions. Empty where ../shared is absent.
// With MUSTER_TEST_CRDS=upstream in the environment, every LiveCluster has them.
std::vector<manifest::Value> upstreamDefinitions();

// The same options with no scheduler, fleet controller or controller manager, so nothing acts on what a test writes.
local::ClusterOptions apiServerOnly(local::ClusterOptions options = {});

// A real control plane, started as `muster up` starts it and stopped with this object. When the test has failed, the
// ends of its logs are printed. Its muster has only the rights that `muster install` grants.
//
//   LiveCluster cluster({.fleet = {.nodeCount = 4, .gpus = 8}});
class LiveCluster {
 public:
  explicit LiveCluster(const local::ClusterOptions& options = {});
  LiveCluster(const LiveCluster&) = delete;
  LiveCluster& operator=(const LiveCluster&) = delete;
  ~LiveCluster();

  local::Cluster& processes() { return cluster_; }
  kube::Client& client() { return *client_; }
  kube::EventLoop& loop() { return loop_; }
  std::string kubeconfig() const { return cluster_.kubeconfig(); }
  // Makes a user who may do anything in the namespace `default` and nothing outside it, and returns their kubeconfig.
  std::string memberKubeconfig();

  // Applies every document of a YAML text, in order. Throws on a refusal.
  void apply(std::string_view yaml);
  // Null if there is none.
  manifest::Value pod(std::string_view name, std::string_view space = "default");
  std::vector<manifest::Value> pods(std::string_view labelSelector = "", std::string_view space = "default");

  // With KUBECONFIG set to this cluster's.
  RunResult kubectl(std::vector<std::string> arguments, const std::string& input = "");
  RunResult muster(std::vector<std::string> arguments, const std::string& input = "");

  // Runs the loop, and asks every 50 ms until the answer is yes. The condition may make blocking calls.
  [[nodiscard]] bool eventually(const std::function<bool()>& condition, Duration timeout = 30 * kSecond);

 private:
  ScratchFolder scratch_;
  local::Cluster cluster_;
  kube::EventLoop loop_;
  std::unique_ptr<kube::Client> client_;
};

}  // namespace muster::test
