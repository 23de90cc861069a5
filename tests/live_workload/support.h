#pragma once

#include <gtest/gtest.h>

#include "base/shell.h"
#include "manifest/json.h"
#include "support/failures.h"
#include "support/live_cluster.h"
#include "support/stand_in_cloud.h"

namespace muster::test {

// A user at a terminal whose kubeconfig leads to the cluster, and whose gcloud and docker are stand-ins.
class LaunchingUser {
 public:
  explicit LaunchingUser(LiveCluster& cluster)
      : cloud(cluster.kubeconfig()), variables_{"KUBECONFIG=" + cluster.kubeconfig()} {}

  // From here on the cluster is GKE's cluster c, which only gcloud knows the way to.
  void goThroughGcloud() {
    cloud.addCluster("c");
    variables_.clear();
    flags_ = " --cluster c";
  }

  RunResult run(const std::string& line, const std::string& input = "") const {
    return cloud.muster(shellWords(line + flags_), input, variables_);
  }

  testing::AssertionResult gets(const std::string& line, int exitCode, std::string_view text = "",
                                const std::string& input = "") const {
    const RunResult result = run(line, input);
    if (result.exitCode == exitCode) return mentions(result.output + result.errors, text);
    return testing::AssertionFailure() << line << "\nexit " << result.exitCode << "\n"
                                       << result.output << result.errors;
  }

  // Null if `workload list` has no such row.
  manifest::Value row(const std::string& name) const {
    const RunResult result = run("workload list -o json --filter-by-job '^(" + name + ")$'");
    EXPECT_EQ(result.exitCode, 0) << result.errors;
    const manifest::Value rows = manifest::parseJson(result.output)["workloads"];
    return rows.items().empty() ? manifest::Value() : rows.items()[0];
  }

  StandInCloud cloud;

 private:
  Words variables_;
  std::string flags_;
};

}  // namespace muster::test
