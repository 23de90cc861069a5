#pragma once

#include <string>
#include <string_view>

#include "launch/cloud/session.h"

namespace muster::launch {

struct Inspection {
  std::string text;
  // The sections that hold an error in place of their content.
  int gaps = 0;
  int sections = 0;
};

// All that someone needs to tell why a cluster, or the named workload, misbehaves. A section that fails stops no other.
// The values of variables are left out.
Inspection inspectCluster(Session& session, const std::string& space, const std::string& workload);

}  // namespace muster::launch
