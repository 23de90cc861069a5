#pragma once

#include "control/controller.h"
#include "kube/client.h"
#include "sim/takeover.h"

namespace muster::cli {

// What `check` and `serve --dry-run` find out about the schedulers and controllers that muster would replace.
struct Incumbents {
  std::vector<sim::Finding> unsupported;
  std::vector<std::string> warnings;
};

// Options without a Configuration of Kueue's get the cluster's, as `install --take-over` would give them.
Incumbents inspectIncumbents(kube::Client& client, control::Options& options);

}  // namespace muster::cli
