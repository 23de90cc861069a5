#include "base/files.h"
#include "live_fleet/support.h"
#include "manifest/yaml.h"

namespace muster::test {
namespace {

using manifest::Value;

// Runs a Deployment's container as its pod would: with its arguments, and with its service account's token.
Process runAsDeployed(LiveCluster& cluster, const ScratchFolder& scratch, const std::string& name) {
  const Value deployment = cluster.client().get(kube::resources::deployments().path("kube-system", name));
  const Value& pod = deployment["spec"]["template"]["spec"];
  const RunResult token =
      cluster.kubectl({"create", "token", "-n", "kube-system", std::string(pod["serviceAccountName"].text())});
  Value kubeconfig = manifest::parseYaml(readFile(cluster.kubeconfig()));
  kubeconfig.at("users").editItems()[0].at("user") =
      Value::object({{"tokenFile", scratch.write(name + ".token", token.output)}});
  std::vector<std::string> command{musterBinary()};
  for (const Value& argument : pod["containers"].items()[0]["args"].items()) command.emplace_back(argument.text());
  command.push_back("--kubeconfig=" + scratch.write(name, manifest::toYaml(kubeconfig)));
  return cluster.processes().startProcess(name, command);
}

std::string everything(LiveCluster& cluster) {
  const std::string kinds =
      "nodes,deployments,configmaps,serviceaccounts,roles,rolebindings,clusterroles,clusterrolebindings,leases,"
      "resourceslices,deviceclasses";
  return cluster.kubectl({"get", kinds, "-A", "-o", "name"}).output;
}

TEST(LiveFleet, RunsInARealClusterAndLeavesNoTrace) {
  LiveCluster cluster(apiServerOnly({.installCrds = false}));
  const ScratchFolder scratch;
  // Without these, it is a cluster like any other.
  ASSERT_TRUE(succeeds(
      cluster.kubectl({"delete", "-n", "kube-system", "configmap", "muster-local-cluster", "muster-fleet-kwok"})));
  cluster.apply(R"({apiVersion: v1, kind: Node, metadata: {name: taken-node-0, labels: {muster.dev/fleet: kwok}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: kube-system, labels: {pod-security.kubernetes.io/warn: restricted}}})");
  const std::string before = everything(cluster);
  const auto create = [&](std::vector<std::string> flags) {
    flags.insert(flags.begin(), {"fleet", "create", "--allow-real-cluster", "--group", "--nodes-per-controller=100",
                                 "--node-selector=pool=system", "--toleration=kwok=true:NoSchedule"});
    return cluster.muster(flags);
  };

  const RunResult refused = cluster.muster({"fleet", "create", "--node-count=1"});
  EXPECT_EQ(refused.exitCode, 2);
  EXPECT_TRUE(
      mentions(refused.errors, "real nodes (taken-node-0); to add fake ones beside them, give --allow-real-cluster"));
  EXPECT_TRUE(mentions(create({"--node-count=1", "--name=taken"}).errors, "is not this fleet's"));
  const std::string misspelt = scratch.write("t.yaml", "{apiVersion: v1, kind: Node, spec: {taint: []}}");
  EXPECT_TRUE(mentions(create({"--node-count=1", "--template", misspelt}).errors, "unknown field \"spec.taint\""));
  EXPECT_EQ(cluster.muster({"fleet", "fail", "taken-node-0"}).exitCode, 2);
  for (const char* controller : {"muster", "kwok"}) {
    const RunResult rendered = create({"--node-count=250", "--dry-run", "--controller", controller});
    const RunResult accepted =
        cluster.kubectl({"apply", "--dry-run=server", "--warnings-as-errors", "-f", "-"}, rendered.output);
    EXPECT_TRUE(succeeds(accepted, "deployment.apps/kwok-controller-2 created"));
  }
  EXPECT_EQ(everything(cluster), before);

  const RunResult timedOut = create({"--node-count=250", "--timeout=0s"});
  EXPECT_EQ(timedOut.exitCode, 1);
  EXPECT_TRUE(mentions(timedOut.errors, "kwok-controller-2 (group 2: no available replica)"));
  EXPECT_TRUE(nodeNamed(cluster, "kwok-node-0").isNull());
  for (const char* name : {"kwok-controller-0", "kwok-controller-1", "kwok-controller-2"})
    runAsDeployed(cluster, scratch, name);
  ASSERT_TRUE(succeeds(create({"--node-count=250", "--label=old=yes", "--timeout=1m"}), "250 created"));
  EXPECT_TRUE(succeeds(cluster.muster({"fleet", "validate"}), "sizes 100, 100, 50"));
  EXPECT_TRUE(mentions(cluster.muster({"fleet", "validate", "--node-cpu=1"}).output, "cpu 32, not 1"));
  EXPECT_TRUE(mentions(cluster.muster({"fleet", "validate", "--node-count=251"}).output, "missing: kwok-node-250"));
  EXPECT_TRUE(mentions(cluster.muster({"fleet", "validate", "--nodes-per-controller=125"}).output, "wrong label"));
  const Value node = nodeNamed(cluster, "kwok-node-249");
  EXPECT_EQ(node["spec"]["taints"].items()[0]["key"].text(), "kwok.x-k8s.io/node");
  EXPECT_EQ(node["metadata"]["annotations"]["muster.dev/outside-shares"].text(), "true");

  cluster.apply(boundPod("p", "kwok-node-249"));
  EXPECT_TRUE(reachesPhase(cluster, "p", "Running"));
  EXPECT_TRUE(succeeds(cluster.kubectl({"delete", "pod", "p", "--timeout=30s"})));
  EXPECT_EQ(cluster.processes().stopProcess("kwok-controller-2"), 0);
  EXPECT_FALSE(cluster.processes().logTail("kwok-controller-2").contains("warn"));
  EXPECT_TRUE(mentions(cluster.muster({"fleet", "validate"}).output, "not ready: kwok-controller-2 "));
  cluster.processes().stopProcess("kwok-controller-1");

  EXPECT_TRUE(succeeds(cluster.kubectl({"label", "node", "kwok-node-1", "mine=yes", "kwok-controller-group-"})));
  const std::vector<std::string> smaller{"--node-count=20", "--node-gpu=2", "--enable-dra", "--timeout=1m"};
  EXPECT_TRUE(succeeds(create(smaller), "0 created, 20 updated, 0 unchanged, 230 removed"));
  EXPECT_TRUE(succeeds(create(smaller), "20 unchanged"));
  EXPECT_TRUE(succeeds(cluster.muster({"fleet", "validate"}), "slices        ok       20 of 20"));
  const Value labels = nodeNamed(cluster, "kwok-node-1")["metadata"]["labels"];
  EXPECT_TRUE(labels["old"].isNull());
  EXPECT_EQ(labels["mine"].text(), "yes");
  EXPECT_EQ(cluster.client().list(kube::resources::deployments().path()).size(), 1U);

  cluster.processes().stopProcess("kwok-controller-0");
  EXPECT_TRUE(succeeds(cluster.muster({"fleet", "delete", "--dry-run"}), "Would delete Node"));
  EXPECT_TRUE(
      succeeds(cluster.muster({"fleet", "delete"}), "Deleted Node kwok-node-0, kwok-node-1, kwok-node-10 and 17 more"));
  EXPECT_EQ(everything(cluster), before);
}

}  // namespace
}  // namespace muster::test
