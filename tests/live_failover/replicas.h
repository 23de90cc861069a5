#pragma once

#include "proxy.h"
#include "support/live_cluster.h"

namespace muster::test {

// A live cluster with replicas of serve, which reach it through a proxy under the chart's account.
class ReplicatedCluster : public LiveCluster {
 public:
  static constexpr int kGpusEach = 8;

  explicit ReplicatedCluster(int nodes);
  ~ReplicatedCluster();

  Proxy& proxy() { return proxy_; }
  // A kubeconfig for the proxy's client of that name.
  std::string kubeconfigOf(const std::string& name);
  // With a lease of 3 s, unless the flags say otherwise. It begins a new log.
  void start(const std::string& name, const std::vector<std::string>& flags = {});
  const Process& replica(const std::string& name) const { return replicas_.at(name); }
  std::string log(const std::string& name);
  [[nodiscard]] bool eventuallyLogs(const std::string& name, std::string_view text);
  // The replica that holds the lease; empty if none that runs does.
  std::string leader();
  // A GET from its --metrics-address. The reply ends in its status code.
  std::string scrape(const std::string& name, const std::string& path);

 private:
  ScratchFolder kubeconfigs_;
  Proxy proxy_;
  std::map<std::string, Process> replicas_;
};

// An Indexed Job, which is one gang, that runs until it is told otherwise. `labels` and `annotations` are members of
// YAML's flow style.
struct GangText {
  std::string name;
  int pods = 1;
  int gpusEach = 1;
  std::string labels;
  std::string annotations;
  bool suspended = false;
  std::string podSpec;

  std::string yaml() const;
};

}  // namespace muster::test
