#pragma once

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "base/process.h"
#include "manifest/json.h"
#include "support/paths.h"

#define EXPECT_HAS(text, part) EXPECT_PRED_FORMAT2(testing::IsSubstring, part, text)

// These tests run the program as a user does, with the input on standard input.
namespace muster::test {

using Arguments = std::vector<std::string>;
using Times = std::vector<double>;

RunResult runMuster(Arguments arguments, const std::string& input = "");
// With -f - -o json. Throws unless it exits with 0.
manifest::Value askMuster(Arguments arguments, const std::string& input);
// All that it prints, provided that it exits with 2 and prints one line.
std::string refusalOf(const std::string& input, Arguments arguments = {});

class Simulated {
 public:
  explicit Simulated(const std::string& input, Arguments arguments = {});

  // Of the pods whose names start with the prefix.
  Times times(std::string_view type, std::string_view prefix) const;
  int count(std::string_view phase, std::string_view prefix = "") const;
  std::vector<std::string> field(std::string_view name, std::string_view prefix) const;

  manifest::Value json;
};

// The strings are YAML in flow style, each a few members with no braces.
struct Shape {
  int gpus = 1;
  std::string runFor;
  std::string arriveAt;
  std::string labels;
  std::string annotations;
  std::string podSpec;
};

std::string gpuNode(const std::string& name, int gpus, const std::string& labels = "");
std::string podTemplate(const Shape& shape);
std::string barePod(const std::string& name, const Shape& shape = {});
// A Job, JobSet, Deployment, ReplicaSet or StatefulSet. A JobSet's templates are in `spec`.
std::string workload(const std::string& kind, const std::string& name, const std::string& spec,
                     const Shape& shape = {});
// A pod that preempts what it must.
std::string urgentPod(int gpus, const std::string& arriveAt, const std::string& runFor);
std::string kaiQueue(const std::string& name, int quota, int limit, int weight = 1, const std::string& more = "");
// The ClusterQueue and LocalQueue "team", with 9 CPUs and 9Gi beside the GPUs.
std::string queueOfGpus(int gpus);

}  // namespace muster::test
