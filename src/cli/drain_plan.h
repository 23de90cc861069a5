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
};

// Rehearses the drain, as if it were due now, on a snapshot of the cluster. Writes nothing.
DrainPlan planDrain(kube::Client& client, const std::set<std::string>& nodes);

}  // namespace muster::cli
