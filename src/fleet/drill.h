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

// The power of a local cluster's real nodes. They count as nodes of the default fleet.
class PowerSwitch {
 public:
  virtual ~PowerSwitch() = default;

  virtual bool controls(const std::string& node) const = 0;
  virtual bool isOn(const std::string& node) const = 0;
  virtual void switchOn(const std::string& node) = 0;
  virtual void switchOff(const std::string& node) = 0;
};

// Takes nodes down or brings them back, and returns the names of those that changed. If the choice names a node that
// is missing, or is real and has no switch, or if it matches nothing, it throws InputError and changes nothing.
std::vector<std::string> setDown(kube::Client& client, const std::string& fleet, const NodeChoice& choice, bool down,
                                 bool dryRun = false, PowerSwitch* power = nullptr);

}  // namespace muster::fleet
