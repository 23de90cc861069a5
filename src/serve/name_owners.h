#pragma once

#include <string>
#include <vector>

#include "kube/client.h"

// Whether another scheduler is at work under one of the names that muster is to answer to. Each would bind and evict
// the same pods, unaware of the other.
namespace muster::serve {

struct NameOwners {
  // Each is a sentence. An owner that holds a live lease.
  std::vector<std::string> certain;
  // One that runs without a lease, and what could not be found out.
  std::vector<std::string> possible;
};

// It only reads, and blocks. A muster that is `elected` shares its own name with its other replicas.
NameOwners findNameOwners(kube::Client& client, const std::vector<std::string>& names, bool elected);
// Logs each owner that takes up its lease from now on, for as long as the loop runs.
void warnOfNewNameOwners(kube::Client& client, const std::vector<std::string>& names, bool elected);

}  // namespace muster::serve
