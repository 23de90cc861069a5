#pragma once

#include <set>

#include "kube/client.h"

namespace muster::cli {

struct DrainedGang {
  std::string namespaceName;
  std::string name;
  std::string queue;
  int pods = 0;
  // The uids of those on the drained nodes.
  std::vector<std::string> stranded;
  std::string outcome;
};

struct DrainPlan {
  std::vector<DrainedGang> gangs;
  // Other schedulers', but for DaemonSets' and static ones.
  int otherPods = 0;
  // As "namespace/name": the pods that it may stop, on any node, and that nothing recreates or that keep data in an
  // emptyDir volume.
  std::vector<std::string> ownerless;
  std::vector<std::string> withLocalData;
};

enum class DrainDue { Now, Later };

// Rehearses the drain, as if it were due now, on a snapshot of the cluster. Writes nothing.
DrainPlan planDrain(kube::Client& client, const std::set<std::string>& nodes, DrainDue due);

}  // namespace muster::cli
