#pragma once

#include <set>

#include "support/live_cluster.h"

namespace muster::test {

// A live cluster with two GPU nodes to a rack, and short ways to ask about it. Everything is in `default`.
class Scene : public LiveCluster {
 public:
  Scene(int nodes, int gpusEach, bool installCrds = true, local::Scheduler scheduler = local::Scheduler::Muster);

  // Waits until it is ready.
  void startScheduler(const std::vector<std::string>& arguments = {});
  // Of the pods labelled app=NAME that are bound and not terminating.
  std::multiset<std::string> nodesOf(const std::string& app);
  [[nodiscard]] bool eventuallyBound(const std::string& app, size_t pods, Duration timeout = 30 * kSecond);
  // Whether an event on the object has that reason, and that text in its message.
  [[nodiscard]] bool eventuallyTold(const std::string& object, const std::string& reason, const std::string& text = "");
  manifest::Value scheduledCondition(const std::string& pod);
  manifest::Value job(const std::string& name);
};

// In YAML's flow style. `labels`, `annotations` and `spec` are extra members.
struct PodText {
  std::string app;
  int gpus = 1;
  std::string labels;
  std::string annotations;
  std::string spec;
  int graceSeconds = 1;

  std::string pod(const std::string& name) const;
  // Named after the app, with a backoffLimit of 0. An indexed one is a gang.
  std::string job(int pods, bool indexed, const std::string& jobAnnotations = "") const;
};

std::string kaiGroupText(const std::string& name, const std::string& spec);
std::string kaiQueueText(const std::string& name, int gpuQuota, const std::string& spec = "");

}  // namespace muster::test
