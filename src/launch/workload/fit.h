#pragma once

#include <string>
#include <vector>

#include "kube/client.h"

namespace muster::launch {

struct Fit {
  enum class Verdict {
    Fits,
    // Its quota allows it, and today's nodes do not, in a cluster that may add some.
    OnceGrown,
    Never,
    Unknown,
  };

  Verdict verdict = Verdict::Fits;
  std::string reason;
};

// Rehearses the JobSet, alone, on a copy of the cluster in which every node is healthy and every queue open.
// `objects` are its nodes, queues and the like. `elastic` says that its pools are known to grow.
Fit rehearse(std::vector<manifest::Value> objects, manifest::Value jobSet, bool elastic);
// The same, reading the objects from the cluster.
Fit checkFit(kube::Client& client, const manifest::Value& jobSet, bool elastic);

}  // namespace muster::launch
