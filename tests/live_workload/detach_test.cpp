#include "support.h"

namespace muster::test {
namespace {

TEST(Detach, AsksBeforeTakingAVolumeFromJobsThatHaveNoPodsYet) {
  LiveCluster cluster(apiServerOnly());
  const LaunchingUser user(cluster);
  ASSERT_TRUE(
      user.gets("storage attach data --type gcsfuse --size 1 --readonly true --auto-mount false --mount-point /m", 0));
  cluster.apply(R"(
apiVersion: batch/v1
kind: Job
metadata: {name: held}
spec:
  suspend: true
  template:
    spec:
      restartPolicy: Never
      containers: [{name: c, image: i}]
      volumes: [{name: v, persistentVolumeClaim: {claimName: data-pvc}}]
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata:
  name: rayjob-queued-1
  ownerReferences: [{apiVersion: ray.io/v1, kind: RayJob, name: queued, uid: "1", controller: true}]
spec:
  podSets:
    - name: head
      count: 1
      template:
        spec:
          containers: [{name: c, image: i}]
          volumes: [{name: v, persistentVolumeClaim: {claimName: data-pvc}}]
)");
  EXPECT_TRUE(user.gets("storage detach data", 1, "in use by held, queued"));
  EXPECT_EQ(cluster.kubectl({"get", "pvc", "data-pvc"}).exitCode, 0);
  cluster.kubectl({"delete", "job/held", "workload/rayjob-queued-1"});
  EXPECT_TRUE(user.gets("storage detach data", 0));
}

}  // namespace
}  // namespace muster::test
