#include "base/files.h"
#include "support.h"

namespace muster::test {
namespace {

TEST(Inspector, ShowsTheNamesOfVariablesAndNoneOfTheirValues) {
  LiveCluster cluster(apiServerOnly());
  // kubectl copies each object into an annotation.
  const RunResult applied = cluster.kubectl({"apply", "-f", "-"}, R"(
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata: {name: training, annotations: {note: "ask with hf-LEAK1"}}
spec:
  replicatedJobs:
    - name: a
      template:
        spec:
          template:
            spec:
              initContainers: [{name: fetch, image: i, env: [{name: PIN, value: LEAK}]}]
              containers:
                - name: main
                  image: i
                  command: [bash, -c, "WANDB='a LEAK2' python train.py --hf-token LEAK3 api_key=LEAK4 hf-LEAK1 --lr=3"]
                  env:
                    - {name: HF_TOKEN, value: hf-LEAK1}
                    - {name: PEM, value: "first \"LEAK5\"\nsecond LEAK6"}
                    - {name: RUN, value: training}
                    - {name: REFERENCE, valueFrom: {secretKeyRef: {name: vault, key: k}}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: Workload
metadata: {name: other}
spec:
  podSets: [{name: a, count: 1, template: {spec: {containers: [{name: c, image: i, env: [{name: A, value: of-LEAK7}]}]}}}]
---
apiVersion: v1
kind: Event
metadata: {name: refusal}
involvedObject: {kind: Job, namespace: default, name: training-a-0}
reason: FailedCreate
message: 'invalid: hf-LEAK1, "first \"LEAK5\"\nsecond LEAK6" and of-LEAK7'
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: muster, namespace: kube-system}
spec:
  selector: {matchLabels: {a: b}}
  template:
    metadata: {labels: {a: b}}
    spec: {containers: [{name: c, image: i, env: [{name: HTTPS_PROXY, value: "http://me:LEAK8@proxy"}]}]}
)");
  ASSERT_EQ(applied.exitCode, 0) << applied.errors;
  ASSERT_EQ(cluster
                .kubectl({"patch", "workload", "other", "--subresource=status", "--type=merge", "--patch",
                          R"({"status": {"conditions": [{"type": "QuotaReserved", "status": "False",
                                 "reason": "Pending", "message": "bad of-LEAK7",
                                 "lastTransitionTime": "2026-01-01T00:00:00Z"}]}})"})
                .exitCode,
            0);

  const LaunchingUser user(cluster);
  const std::string file = user.cloud.home() + "/report";
  const RunResult result = user.run("inspector --workload training --print-to-terminal --output-file " + file);
  ASSERT_EQ(result.exitCode, 0) << result.errors;
  const std::string report = readFile(file);
  EXPECT_EQ(result.output, report);
  EXPECT_FALSE(mentions(report, "LEAK")) << report;
  for (const char* part : {"name: HF_TOKEN", "name: HTTPS_PROXY", "name: vault", "python train.py", "--lr=3",
                           "last-applied-configuration", "training-a-0", "invalid: [redacted]", "bad [redacted]"}) {
    EXPECT_TRUE(mentions(report, part));
  }
}

}  // namespace
}  // namespace muster::test
