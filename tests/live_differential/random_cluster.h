#pragma once

#include <string>
#include <vector>

#include "manifest/value.h"

namespace muster::test {

// Two pending pods that differ in one feature. If their feasible nodes differ, that feature decided something.
struct ProbePair {
  std::string feature;
  manifest::Value with;
  manifest::Value without;
};

struct RandomCluster {
  std::vector<manifest::Value> nodes;
  std::vector<manifest::Value> boundPods;
  std::vector<ProbePair> probes;
  // Made after the pods, each with its status. A reference to a pod has the pod's name for a uid.
  std::vector<manifest::Value> others;
};

// The namespaces and the RuntimeClass that the pods refer to, as YAML.
std::string_view supportingObjects();
std::vector<std::string> featureNames();
RandomCluster randomCluster(unsigned seed);

}  // namespace muster::test
