#pragma once

#include <map>

#include "kube/client.h"

namespace muster::test {

// One scenario of scenarios.yaml, as objects and requests. Its name is its namespace, and starts its other names.
class QueueScenario {
 public:
  QueueScenario(std::string name, manifest::Value description)
      : name_(std::move(name)), description_(std::move(description)) {}

  const std::string& name() const { return name_; }
  size_t stepCount() const { return description_["steps"].items().size(); }
  std::string stepText(size_t step) const;
  std::vector<manifest::Value> objects() const;
  // The Workloads are this scenario's, by the name of their Job.
  kube::Request request(size_t step, const std::map<std::string, manifest::Value>& workloads) const;
  // "a1 x2 on f; a2 waits, 1 Preempted InClusterQueue; a3 done"
  std::string decisions(const std::map<std::string, manifest::Value>& workloads) const;

 private:
  std::string scoped(std::string_view name) const { return name_ + "." + std::string(name); }
  manifest::Value expandSpec(manifest::Value spec) const;
  manifest::Value job(const manifest::Value& step) const;
  void addRacks(std::vector<manifest::Value>& objects) const;

  std::string name_;
  manifest::Value description_;
};

// What the scenarios have in common.
std::vector<manifest::Value> sharedQueueObjects();

}  // namespace muster::test
