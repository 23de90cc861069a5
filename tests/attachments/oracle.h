#pragma once

#include <map>
#include <set>

#include "model/pod.h"

namespace muster::test {

// Judges placements by the model's definitions, and searches by brute force. It shares no code with the engine.
// Nodes have a zone and a pod count; terms name only zones.
struct Oracle {
  std::vector<model::Node> nodes;
  std::vector<model::Device> devices;
  std::map<Symbol, int> attachLimits;

  // What is wrong with these bound pods; empty for nothing.
  std::string faultOf(const std::vector<model::Pod>& placed) const;
  // Whether some nodes and devices would take all the waiting pods too.
  bool fits(std::vector<model::Pod> placed, std::vector<model::Pod> waiting) const;

 private:
  const model::Node& nodeOf(const model::Pod& pod) const;
  bool serves(model::DeviceId id, const model::DeviceOption& option, const model::Pod& pod) const;
  bool satisfies(const model::Pod& pod, int claim, int request) const;
  std::string faultOfVolumes(const std::vector<model::Pod>& placed) const;
  std::string faultOfDevices(const std::vector<model::Pod>& placed) const;
  bool allocate(std::vector<model::Pod>& pods, size_t pod, int claim, int request) const;
};

}  // namespace muster::test
