#pragma once

#include <string_view>

#include "dialect/core/pod.h"

// These read what an admission leaves on a Workload and its pods.
namespace muster::dialect::kueue {

struct Admitted {
  Symbol queueId;
  // These are the flavors of its accelerators if it has any, and else all. Commas are between them.
  Symbol flavors;
  int priority = 0;
  Time created = 0;
};

// This leaves `admitted` as it is if the Workload has no admission now. It throws InputError.
void readAdmission(const manifest::Value& workload, Time arrival, Admitted& admitted);
// This is the id of the ClusterQueue that admitted the pod, or is empty.
Symbol clusterQueueOf(const Pod& pod);
// This is empty for a pod that is in no pod group.
std::string_view podGroupOf(const Pod& pod);

}  // namespace muster::dialect::kueue
