// What muster must not do under its default settings. The checks of one test share a cluster.
#include <algorithm>
#include <atomic>

#include "manifest/yaml.h"
#include "replicas.h"
#include "support/failures.h"
#include "support/queue_texts.h"

namespace muster::test {
namespace {

using manifest::Value;

std::string barePodText(const std::string& name, const std::string& spec, const std::string& metadata = "",
                        const std::string& container = "") {
  return fmt::format(
      "---\n{{apiVersion: v1, kind: Pod, metadata: {{name: {}, {}}}, spec: {{terminationGracePeriodSeconds: 1, "
      "containers: [{{name: c, image: i, {}}}], {}}}}}\n",
      name, metadata, container, spec);
}

bool isBound(LiveCluster& cluster, const std::string& pod) { return !cluster.pod(pod)["spec"]["nodeName"].isNull(); }

int64_t runningPodsOf(LiveCluster& cluster, const std::string& gang) {
  return std::ranges::count_if(cluster.pods("gang=" + gang), [](const Value& pod) {
    return pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].isNull();
  });
}

// The label and the arguments are those of KAI's operator and of Volcano's chart.
std::string deploymentText(const std::string& name, const std::string& app, const std::string& arguments,
                           int replicas = 1) {
  return fmt::format(
      "---\n{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: {0}, labels: {{app: {1}}}}}, spec: {{replicas: "
      "{3}, selector: {{matchLabels: {{app: {1}}}}}, template: {{metadata: {{labels: {{app: {1}}}}}, spec: "
      "{{containers: [{{name: c, image: i, args: [{2}]}}]}}}}}}}}\n",
      name, app, arguments, replicas);
}

void expectNoStart(ReplicatedCluster& cluster, const std::vector<std::string>& flags, std::string_view why) {
  cluster.start("refused", flags);
  EXPECT_TRUE(cluster.eventually([&] { return !cluster.replica("refused").running(); }, 10 * kSecond)) << why;
  EXPECT_EQ(cluster.replica("refused").stop(0), 1);
  EXPECT_TRUE(mentions(cluster.log("refused"), why));
}

// The replica "a" leads, until the obstacle comes. It binds nothing meanwhile, and carries on afterwards.
void expectStandsAside(ReplicatedCluster& cluster, const std::string& pod, const std::function<void(bool)>& obstruct) {
  const auto leads = [&](int value) {
    const std::string line = fmt::format("\nmuster_leader {}\n", value);
    return cluster.eventually([&] { return cluster.scrape("a", "/metrics").contains(line); }, 20 * kSecond);
  };
  ASSERT_TRUE(leads(1));
  obstruct(true);
  EXPECT_TRUE(leads(0)) << pod;
  cluster.apply(barePodText(pod, "schedulerName: volcano"));
  EXPECT_FALSE(cluster.eventually([&] { return isBound(cluster, pod); }, kSecond)) << pod;
  obstruct(false);
  EXPECT_TRUE(cluster.eventually([&] { return isBound(cluster, pod); })) << pod;
}

TEST(LiveHarmless, ServeDecidesOnlyWhereNoOtherSchedulerCan) {
  ReplicatedCluster cluster(1);
  const auto forbid = [&](const std::string& path) {
    cluster.proxy().setRule([path](const std::string&, const kube::Request& request) {
      return !path.empty() && request.path.contains(path) ? Treatment::Forbid : Treatment::Pass;
    });
  };
  forbid("/leases");
  expectNoStart(cluster, {}, "cannot hold an election");
  cluster.start("a", {"--leader-elect=false"});
  EXPECT_TRUE(cluster.eventuallyLogs("a", " ready"));
  cluster.replica("a").stop();
  forbid("/deployments");
  expectNoStart(cluster, {"--scheduler-name=volcano"}, "cannot tell whether another scheduler");
  forbid("");

  const auto volcano = [&](bool runs) {
    cluster.apply(deploymentText("lab-scheduler", "volcano-scheduler", "", runs ? 1 : 0));
  };
  volcano(true);
  cluster.apply(deploymentText("kai-scheduler-pool", "kai-scheduler-pool",
                               "--scheduler-conf=/etc/config/config.yaml, --scheduler-name=kai-scheduler"));
  expectNoStart(cluster, {"--scheduler-name=volcano"}, "Deployment default/lab-scheduler");
  expectNoStart(cluster, {"--scheduler-name=kai-scheduler"}, "Deployment default/kai-scheduler-pool");
  cluster.start("dry", {"--dry-run", "--scheduler-name=volcano"});
  EXPECT_TRUE(cluster.eventuallyLogs("dry", "in all, it would"));
  EXPECT_EQ(cluster.replica("dry").stop(), 0);

  // Neither Volcano's controllers, which a migration keeps, nor a Volcano of another name is in the way.
  volcano(false);
  cluster.apply(deploymentText("lab-controllers", "volcano-controller", "--scheduler-name=volcano") +
                deploymentText("other-scheduler", "volcano-scheduler", "--scheduler-name, other"));
  ASSERT_TRUE(cluster.eventually([&] {
    return cluster.client()
        .get(kube::resources::deployments().path("default", "lab-scheduler"))["status"]["replicas"]
        .isNull();
  }));
  cluster.start("a", {"--scheduler-name=volcano"});
  expectStandsAside(cluster, "without-the-right", [&](bool lost) { forbid(lost ? "/kube-system/leases" : ""); });
  expectStandsAside(cluster, "beside-volcano", volcano);

  // A replica that holds no lease gives way to one that does.
  cluster.replica("a").stop();
  cluster.start("a", {"--scheduler-name=volcano", "--leader-elect=false"});
  expectStandsAside(cluster, "beside-muster", [&](bool runs) {
    if (runs) return cluster.start("b");
    cluster.replica("b").stop();
  });
}

// The Job's two pods are no gang, so that one goes alone, through the Eviction API.
void expectNoFailureIsSpent(ReplicatedCluster& cluster) {
  cluster.apply("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 10}");
  cluster.apply(R"({apiVersion: batch/v1, kind: Job, metadata: {name: sweep}, spec: {parallelism: 2, completions: 2,
    backoffLimit: 0, template: {metadata: {labels: {gang: sweep}, annotations: {muster.dev/run-for: 1h}}, spec: {
    schedulerName: muster, restartPolicy: Never, terminationGracePeriodSeconds: 1,
    nodeSelector: {kubernetes.io/hostname: kwok-node-0},
    containers: [{name: c, image: i, resources: {limits: {nvidia.com/gpu: 4}}}]}}}})");
  ASSERT_TRUE(cluster.eventually([&] { return runningPodsOf(cluster, "sweep") == 2; }, kMinute));
  const auto treatFinalizers = [&](Treatment treatment) {
    cluster.proxy().setRule([treatment](const std::string&, const kube::Request& request) {
      return request.body.contains("deleteFromPrimitiveList/finalizers") ? treatment : Treatment::Pass;
    });
  };
  treatFinalizers(Treatment::Forbid);
  cluster.apply(GangText{.name = "urgent",
                         .gpusEach = 4,
                         .podSpec = "priorityClassName: high, nodeSelector: {kubernetes.io/hostname: kwok-node-0}"}
                    .yaml());
  std::vector<Value> refusals;
  ASSERT_TRUE(cluster.eventually([&] {
    refusals = cluster.client().list("/api/v1/events?fieldSelector=reason%3DEvictionRefused");
    return !refusals.empty();
  }));
  EXPECT_TRUE(mentions(refusals[0]["message"].text(), "finalizer cannot be removed"));
  EXPECT_EQ(runningPodsOf(cluster, "sweep"), 2);

  // A patch that took effect counts, whatever the reply says. The restart ends the pause after a refusal.
  treatFinalizers(Treatment::FailLate);
  cluster.start("a");
  ASSERT_TRUE(cluster.eventually([&] { return runningPodsOf(cluster, "urgent") == 1; }));
  EXPECT_EQ(runningPodsOf(cluster, "sweep"), 1);
  EXPECT_EQ(cluster.client().get(kube::resources::jobs().path("default", "sweep"))["status"]["failed"].integer(), 0);
}

bool isCordoned(LiveCluster& cluster, const std::string& node) {
  return cluster.client().get(kube::resources::nodes().path({}, node))["spec"]["unschedulable"].boolean();
}

void expectDrainsAskFirst(ReplicatedCluster& cluster) {
  const auto on = [](int node) {
    return fmt::format("schedulerName: muster, nodeSelector: {{kubernetes.io/hostname: kwok-node-{}}}", node);
  };
  const std::string inPair = "labels: {gang: pair}, annotations: {pod-group-name: pair}";
  cluster.apply(
      "{apiVersion: scheduling.run.ai/v2alpha2, kind: PodGroup, metadata: {name: pair}, spec: {minMember: 2}}\n" +
      barePodText("here", on(1) + ", volumes: [{name: shm, emptyDir: {medium: Memory}}]", inPair,
                  "volumeMounts: [{name: shm, mountPath: /dev/shm}]") +
      barePodText("elsewhere", on(0) + ", volumes: [{name: scratch, emptyDir: {}}]", inPair));
  ASSERT_TRUE(cluster.eventually([&] { return runningPodsOf(cluster, "pair") == 2; }));
  const auto expectRefusal = [&](const std::string& flag, std::string_view why) {
    const RunResult result = cluster.muster({"drain", "kwok-node-1", flag});
    EXPECT_EQ(result.exitCode, 1) << flag;
    EXPECT_TRUE(mentions(result.errors, why));
    EXPECT_FALSE(isCordoned(cluster, "kwok-node-1")) << flag;
    EXPECT_EQ(runningPodsOf(cluster, "pair"), 2) << flag;
  };
  for (const char* flag : {"--dry-run", "--timeout=20s", "--by=1h", "--delete-emptydir-data"}) {
    expectRefusal(flag, "(--force allows that): default/elsewhere, default/here");
  }
  expectRefusal("--force", "(--delete-emptydir-data allows that): default/elsewhere\n");
  const RunResult forced =
      cluster.muster({"drain", "kwok-node-1", "--force", "--delete-emptydir-data", "--timeout=1m"});
  EXPECT_EQ(forced.exitCode, 0) << forced.errors;
  EXPECT_TRUE(cluster.eventually([&] { return cluster.pods("gang=pair").empty(); }));
}

void expectALatePodIsSpared(ReplicatedCluster& cluster) {
  const auto cordonHeld = std::make_shared<std::atomic<bool>>();
  cluster.proxy().setRule([cordonHeld](const std::string& client, const kube::Request& request) {
    const bool held = client == "drain" && request.method == kube::Method::Patch && !cordonHeld->exchange(true);
    return held ? Treatment::Hold : Treatment::Pass;
  });
  const Process drain = cluster.processes().startProcess(
      "drain", {musterBinary(), "drain", "kwok-node-2", "--kubeconfig", cluster.kubeconfigOf("drain")});
  ASSERT_TRUE(cluster.eventually([&] { return cordonHeld->load(); }));
  cluster.apply(barePodText("late", "schedulerName: muster, nodeSelector: {kubernetes.io/hostname: kwok-node-2}"));
  ASSERT_TRUE(cluster.eventually([&] { return isBound(cluster, "late"); }));
  cluster.proxy().releaseHeld();
  EXPECT_EQ(drain.wait(kMinute), 1);
  EXPECT_TRUE(mentions(cluster.log("drain"), "(--force allows that): default/late"));
  EXPECT_FALSE(isCordoned(cluster, "kwok-node-2"));
  EXPECT_TRUE(isBound(cluster, "late"));
}

// One Workload bears the name of a pod group. The JSON parser refuses the other, and any list that holds it.
void expectWorkloadsAreLeftAlone(ReplicatedCluster& cluster) {
  const std::string workloads = "/apis/kueue.x-k8s.io/v1beta2/namespaces/default/workloads";
  const auto workloadText = [](const std::string& name, const std::string& podSpec) {
    return kueueObjectText("Workload", name,
                           fmt::format("spec: {{queueName: team, podSets: [{{name: main, count: 1, template: {}}}]}}",
                                       QueuedJobText{.podSpec = podSpec}.podTemplate()));
  };
  cluster.apply(flavorAndClassesText() + clusterQueueText("team", 4));
  kube::Request unreadable = kube::Request::post(workloads, manifest::parseYaml(workloadText("huge", "size: 1234")));
  unreadable.body.replace(unreadable.body.find("1234"), 4, "1e20");
  const kube::Response stored = cluster.client().call(unreadable);
  ASSERT_TRUE(stored.ok()) << stored.message;
  cluster.start("a");
  cluster.apply(workloadText("nightly", ""));
  const auto nightly = [&] { return cluster.client().find(workloads + "/nightly").value_or(Value()); };
  EXPECT_TRUE(cluster.eventually([&] { return !nightly()["status"]["admission"].isNull(); }));

  // Under Kueue's own CRD, the server drops the field.
  EXPECT_EQ(cluster.log("a").contains("skipped an item"), stored.body.contains("\"size\""));

  const Value before = nightly();
  cluster.apply(barePodText("stranger", "schedulingGates: [{name: kueue.x-k8s.io/admission}]",
                            "labels: {kueue.x-k8s.io/queue-name: team, kueue.x-k8s.io/pod-group-name: nightly}, "
                            "annotations: {kueue.x-k8s.io/pod-group-total-count: '1'}"));
  EXPECT_TRUE(cluster.eventually(
      [&] { return !cluster.client().list("/api/v1/events?fieldSelector=reason%3DWorkloadNameConflict").empty(); }));
  EXPECT_TRUE(nightly()["metadata"]["ownerReferences"].isNull());
  cluster.client().remove(kube::resources::pods().path("default", "stranger"));
  EXPECT_FALSE(cluster.eventually([&] { return nightly()["metadata"]["uid"] != before["metadata"]["uid"]; }, kSecond));
}

void expectKaisIdleReservationGoes(ReplicatedCluster& cluster) {
  const auto reservation = [](const std::string& group) {
    return barePodText(
        group, "nodeName: kwok-node-2",
        "namespace: kai-resource-reservation, labels: {app: kai-resource-reservation, runai-gpu-group: " + group + "}");
  };
  cluster.apply("{apiVersion: v1, kind: Namespace, metadata: {name: kai-resource-reservation}}\n" +
                reservation("a-shared") + reservation("b-wide") + reservation("idle") +
                barePodText("sharer", "nodeName: kwok-node-2", "labels: {runai-gpu-group: a-shared}") +
                barePodText("wide", "nodeName: kwok-node-2", "labels: {runai-gpu-group/b-wide: b-wide}"));
  cluster.start("a", {"--scheduler-name=kai-scheduler"});
  EXPECT_TRUE(cluster.eventually([&] { return cluster.pod("idle", "kai-resource-reservation").isNull(); }));
  EXPECT_EQ(cluster.pods("", "kai-resource-reservation").size(), 2U);
  EXPECT_FALSE(cluster.log("a").contains("reservation a-shared") || cluster.log("a").contains("reservation b-wide"));
}

TEST(LiveHarmless, NoWorkIsLost) {
  ReplicatedCluster cluster(3);
  cluster.start("a");
  for (const auto& check : {expectNoFailureIsSpent, expectDrainsAskFirst, expectALatePodIsSpared,
                            expectWorkloadsAreLeftAlone, expectKaisIdleReservationGoes}) {
    check(cluster);
    cluster.proxy().setRule({});
  }
}

}  // namespace
}  // namespace muster::test
