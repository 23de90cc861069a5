#include "real_nodes/workloads.h"

namespace muster::test {
namespace {

class Agent : public WithWorkloads {};

TEST_F(Agent, ACrashRestartsEveryRanksContainerAndRemakesNoPod) {
  // The job's image has none of muster's libraries.
  ASSERT_TRUE(succeeds(
      runProgram({"bash", "-c", R"sh(cp "$1" $(ldd "$1" | grep -o '/[^ ]*') "$0" && mv "$0"/ld-linux* "$0"/loader)sh",
                  shared(), musterBinary()})));
  ASSERT_TRUE(succeeds(kubectl("create role agent --verb=get,list,watch,patch --resource=pods,jobsets")));
  ASSERT_TRUE(succeeds(kubectl("create rolebinding agent --role=agent --serviceaccount=default:default")));
  cluster().apply(fmt::format(R"(
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata: {{name: train, namespace: default}}
spec:
  failurePolicy: {{restartStrategy: InPlaceRestart, maxRestarts: 1}}
  replicatedJobs:
    - name: w
      template:
        spec:
          parallelism: 2
          completions: 2
          backoffLimit: 2147483647
          podReplacementPolicy: Failed
          template:
            spec:
              schedulerName: muster
              restartPolicy: OnFailure
              containers:
                - name: main
                  image: {0}
                  workingDir: {1}
                  command: [./loader, --library-path, ., ./muster, restart-agent]
                  resources: {{limits: {{nvidia.com/gpu: 8}}}}
                  env:
                    - {{name: JOBSET_NAME, value: train}}
                    - {{name: POD_NAME, valueFrom: {{fieldRef: {{fieldPath: metadata.name}}}}}}
                    - name: WORKER_COMMAND
                      value: echo "$POD_NAME works" >> train.log; until [ -e done ]; do rm crash && exit 3; sleep 0.2; done
)",
                              imageNamed("job"), manifest::toJson(shared())));
  ASSERT_TRUE(soon([&] { return countIn("train.log", "works") == 2; }));
  const std::string first(cluster().pods().at(0)["metadata"]["name"].text());

  writeFile(shared() + "/crash", "", 0644);
  ASSERT_TRUE(soon([&] { return countIn("train.log", "works") == 4; }));
  EXPECT_EQ(countIn("train.log", first), 2);
  EXPECT_EQ(cluster().pods().size(), 2);
  EXPECT_EQ(jobSet("train")["status"]["currentInPlaceRestartAttempt"], 1);

  writeFile(shared() + "/done", "", 0644);
  EXPECT_TRUE(completes("train"));
}

}  // namespace
}  // namespace muster::test
