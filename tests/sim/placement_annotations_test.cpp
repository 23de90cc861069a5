#include "sim/run.h"

namespace muster::test {
namespace {

TEST(SimulatedAnnotations, KaisTopologyIsNotDroppedInAClusterQueue) {
  const auto runWith = [](const std::string& annotation) {
    return Simulated(gpuNode("n1", 8) + R"(
---
apiVersion: batch/v1
kind: Job
metadata: {name: j, labels: {kueue.x-k8s.io/queue-name: research}, annotations: {)" +
                         annotation + R"(}}
spec: {template: {spec: {containers: [{name: c, resources: {limits: {nvidia.com/gpu: 1}}}]}}}
)",
                     {"-f", sourcePath("examples/admission/queues.yaml"), "--until", "1m"});
  };
  EXPECT_EQ(runWith("kai.scheduler/topology-preferred-placement: rack").count("Running"), 1);
  const Simulated required = runWith("kai.scheduler/topology-required-placement: rack");
  ASSERT_EQ(required.count("Pending"), 1);
  EXPECT_HAS(required.field("message", "j-")[0], "topology-required-placement is not supported in a ClusterQueue");
}

}  // namespace
}  // namespace muster::test
