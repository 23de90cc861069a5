#pragma once

#include <string>

#include "launch/jobs/find.h"
#include "launch/ranks/order.h"

namespace muster::launch {

struct RankedJob : RankedPods {
  std::string space;
  // In lower case: "jobset", or "skypilot" for a SkyPilot cluster.
  std::string kind;
  std::string name;
  FoundJob found;
};

// From NAME or KIND/NAME. Throws InputError for a bad name or one that fits two jobs, and Error if it fits none.
RankedJob findRankedJob(kube::Client& client, const std::string& space, const std::string& reference);
RankedJob rankedJob(const FoundJob& job, std::vector<manifest::Value> pods);

}  // namespace muster::launch
