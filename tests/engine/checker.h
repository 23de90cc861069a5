#pragma once

#include <map>
#include <string>

#include "model/gang.h"
#include "model/pod.h"
#include "model/queue.h"

// The rules of scheduling, written plainly and slowly, with no code from the engine or from the model's helpers.
namespace muster::test {

struct Snapshot {
  std::map<std::string, model::Node> nodes;
  std::map<model::GangId, model::Gang> gangs;
  std::map<model::PodId, model::Pod> pods;
  std::vector<model::Queue> queues;
};

// Why the pending pod may not be bound there now; empty if it may. `gpus` matters only for a share.
std::string whyNotBindable(const Snapshot& cluster, model::PodId pod, const std::string& node,
                           const std::vector<int>& gpus);
bool hasMinimum(const Snapshot& cluster, model::GangId gang, int subgroup = 0);
// Whether every subgroup from the pod's leaf up to the root has its minimum.
bool isInWholeSubgroups(const Snapshot& cluster, model::PodId pod);
// Tries every choice of pods, order, node and device for a way to start at least one of the gang's pending pods.
bool canStart(Snapshot cluster, model::GangId gang);
// By the queue and those beneath it, in the units of a quota.
double usedBy(const Snapshot& cluster, const Symbol& queue, const Symbol& resource, bool withTerminating,
              bool onlyNonPreemptible = false);

}  // namespace muster::test
