#pragma once

#include <string>
#include <vector>

#include "kube/client.h"

namespace muster::fleet {

// Nodes that are named, in one of the racks, or that match the selector.
struct NodeChoice {
  std::vector<std::string> names;
  std::vector<std::string> racks;
  std::string selector;
  bool all = false;
};

// Takes fake nodes down or brings them back, and returns the names of those that changed. If the choice names a node
// that is missing or real, or matches nothing, it throws InputError and changes nothing.
std::vector<std::string> setDown(kube::Client& client, const std::string& fleet, const NodeChoice& choice, bool down,
                                 bool dryRun = false);

}  // namespace muster::fleet
