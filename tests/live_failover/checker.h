#pragma once

#include <map>
#include <set>

#include "kube/watch.h"

namespace muster::test {

// Watches the cluster as its administrator, and judges it by the objects alone. It shares no code with the scheduler.
class Checker {
 public:
  // muster's 60 s for a half-bound gang, and time for the faults that fall within them.
  static constexpr Duration kPatience = 90 * kSecond;

  struct Gang {
    int size = 0;
    bool complete = false;
    // By index.
    std::set<std::string> succeeded;
    // The names of the pods that are bound, and neither finished nor terminating.
    std::vector<std::string> running;
    bool onBadNode = false;

    bool whole() const { return std::ssize(running) + std::ssize(succeeded) >= size; }
  };
  // How often something wrong was seen, and how long it lasted at most.
  struct Spells {
    int count = 0;
    Duration longest = 0;
  };

  // `kueueQuota` is the GPUs of all ClusterQueues together.
  Checker(kube::Client& client, int gpusEach, int kueueQuota);

  // Brings gangs() up to date, and adds to violations().
  void review();
  // While there is no API server, nothing can be put right, so that time does not count.
  void setOutage(bool outage) { outage_ = outage; }
  // Of the Jobs that exist.
  const std::map<std::string, Gang>& gangs() const { return gangs_; }
  std::vector<std::string> podsOn(std::string_view node) const;
  int unfinishedOn(std::string_view node) const;
  // GPUs that unfinished Workloads have reserved.
  int64_t reservedGpus() const;
  const std::set<std::string>& violations() const { return violations_; }
  // By "overcommitted node", "half gang" and "overdrawn cohort".
  const std::map<std::string, Spells>& spells() const { return spells_; }

 private:
  // Follows a collection of the default namespace, by name.
  struct Mirror {
    Mirror(kube::Client& client, kube::Resource resource, std::function<void()> onChange = {});

    std::map<std::string, manifest::Value> objects;
    std::map<std::string, manifest::Value> listed;
    bool listing = false;
    kube::Watch watch;
  };

  void reviewWorkloads();
  void endure(const std::set<std::pair<std::string, std::string>>& wrongs);

  int gpusEach_;
  int kueueQuota_;
  Mirror pods_;
  Mirror jobs_;
  Mirror workloads_;
  bool outage_ = false;
  Time reviewedAt_ = steadyClock();
  // Leaves out the outages.
  Time clock_ = 0;
  std::map<std::string, Gang> gangs_;
  std::map<std::pair<std::string, std::string>, Time> wrongSince_;
  std::map<std::string, Spells> spells_;
  std::set<std::string> violations_;
};

}  // namespace muster::test
