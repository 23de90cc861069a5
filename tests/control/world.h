#pragma once

#include <map>

#include "control/controller.h"

namespace muster::control {

// A controller whose objects and outcomes the test supplies by hand. Everything is in the namespace `default`.
class World {
 public:
  explicit World(const Options& options = {.schedulerNames = {"default-scheduler"}});

  void apply(const std::string& yaml) { apply(yaml, now); }
  void apply(const std::string& yaml, Time arrival);
  void addNode(const std::string& name, int gpus, const std::string& labels = "");
  // A pod that asks for one GPU. `metadata`, `spec` and `status` are extra members in YAML's flow style.
  void setPod(const std::string& name, const std::string& metadata = "", const std::string& spec = "",
              const std::string& status = "");
  void removePod(const std::string& name) { controller.removePod("default", name); }

  // The writes of one step, unsettled, as "bind a, evict b, suspend j". Nominations are left out.
  std::string step(Duration later = 0);
  // `write` is one of those.
  void settle(const std::string& write, WriteOutcome outcome = WriteOutcome::Done);
  const Write& written(const std::string& write) const { return writes_.at(write); }
  std::string why(const std::string& pod) { return controller.explain("default", pod).message; }
  std::vector<Report> reports(Duration later);

  Controller controller;
  Time now = 1000 * kSecond;
  std::vector<std::string> problems;
  std::vector<OwnerRequest> wantedOwners;
  std::vector<ObjectRef> wantedEvents;

 private:
  std::map<std::string, Write> writes_;
};

std::string ownedBy(const std::string& kind, const std::string& name, const std::string& apiVersion = "batch/v1");
std::string inKaiGroup(const std::string& name);
std::string kaiGroup(const std::string& name, const std::string& spec);
std::string kaiQueue(const std::string& name, int gpuQuota, const std::string& spec = "");

}  // namespace muster::control
