#include "sim/faults.h"

namespace muster::test {
namespace {

// The job needs both nodes, and every pod on the second fails soon after its start.
std::string gangBesideABadNode(const std::string& labels) {
  const std::string bad =
      "---\n{apiVersion: v1, kind: Node, metadata: {name: bad, annotations: {muster.dev/fail-after: 1m}}, "
      "status: {allocatable: {nvidia.com/gpu: 8}}}\n";
  return nodeAt("n0", "0s") + bad + queueOfGpus(16) + Training{.labels = labels, .job = "backoffLimit: 99"}.yaml();
}

TEST(StuckGangs, ARankThatKeepsFailingHoldsItsPeersForAtMostTenMinutesQueuedOrNot) {
  for (const std::string& labels : {std::string(), kInTeam}) {
    const Simulated run(gangBesideABadNode(labels), {"--until", "10m"});
    const Times stops = run.times("evict", "train");
    ASSERT_EQ(stops.size(), 1) << labels;
    EXPECT_GT(stops[0], 240) << labels;
    EXPECT_LE(stops[0], 570) << labels;
  }
}

TEST(StuckGangs, AConfiguredWaitForPodsReadyWins) {
  const ScratchFolder scratch;
  const std::string config =
      scratch.write("config.yaml", R"({apiVersion: config.kueue.x-k8s.io/v1beta2, kind: Configuration,
    waitForPodsReady: {timeout: 1h, recoveryTimeout: 1h}})");
  EXPECT_EQ(Simulated(gangBesideABadNode(kInTeam), {"--until", "30m", "--config", config}).times("evict", "train"),
            Times{});
}

}  // namespace
}  // namespace muster::test
