// What the waiting work would run on more nodes. An autoscaler sees only pods, and knows nothing of gangs or queues.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "model/ids.h"
#include "model/needs.h"

namespace muster::model {

// The pods that name the same subgroup must share a domain of this node label.
struct SharedDomain {
  Symbol label;
  int subgroup = 0;
  bool exclusive = false;
};

// So many like pods need nodes.
struct WantedPods {
  int count = 0;
  Symbol namespaceName;
  std::shared_ptr<const Labels> labels;
  SharedNeeds needs;
  std::vector<SharedDomain> domains;
};

// No pending pod shows what this gang needs: some of its members do not exist, or they must stay close.
struct UnseenGang {
  // This outlasts a restart.
  std::string key;
  std::string name;
  std::vector<WantedPods> pods;
  // These exist, and are counted above.
  std::vector<PodId> covered;
};

struct NodeDemand {
  std::vector<UnseenGang> unseen;
  // These pending pods would pass their queue's limit, once the work before them had nodes.
  std::vector<PodId> overLimit;
  // Room is held on these nodes for pods that are not there yet.
  std::vector<Symbol> held;
};

}  // namespace muster::model
