#pragma once

#include <gtest/gtest.h>

#include <memory>

#include "support/failures.h"
#include "support/live_cluster.h"

namespace muster::test {

// Why these tests cannot run on this machine, or empty.
std::string obstacleHere();
// The Python environment with PyTorch and JAX that MUSTER_TRAINING_ENV names, or empty.
std::string trainingEnvironment();
// "job" or "muster", as the nodes pull it.
std::string imageNamed(std::string_view name);

// The tests of a suite share one cluster of real nodes, which starts with the first of them. They are skipped where
// the machine cannot run real nodes. Each leaves the nodes on, and takes its work away.
class OnRealNodes : public testing::Test {
 protected:
  // Three nodes of 8 GPUs, and muster as pods.
  virtual local::ClusterOptions options() const;
  void SetUp() override;
  void TearDown() override;
  static void TearDownTestSuite();

  static LiveCluster& cluster();
  // A new folder for this test, which the host and every container see at this path.
  const std::string& shared() const { return shared_; }

 private:
  std::string shared_;
};

}  // namespace muster::test
