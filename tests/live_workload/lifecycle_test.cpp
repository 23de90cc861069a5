#include <algorithm>

#include "base/files.h"
#include "launch/cloud/objects.h"
#include "launch/storage/storage.h"
#include "live_workload/support.h"
#include "manifest/yaml.h"

namespace muster::test {
namespace {

using manifest::Value;

constexpr Duration kPatience = 2 * kMinute;

std::vector<Value> podsOf(LiveCluster& cluster, const std::string& workload) {
  return cluster.pods("xpk.google.com/workload=" + workload);
}

bool runs(LiveCluster& cluster, const std::string& workload, int pods) {
  const auto running = [](const Value& pod) {
    return pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].isNull();
  };
  return cluster.eventually([&] { return std::ranges::count_if(podsOf(cluster, workload), running) == pods; },
                            kPatience);
}

bool reaches(LiveCluster& cluster, const LaunchingUser& user, const std::string& workload, std::string_view state,
             std::string_view message = "") {
  return cluster.eventually(
      [&] {
        const Value row = user.row(workload);
        return row["state"] == state && row["message"].text().contains(message);
      },
      kPatience);
}

// One slice of v5litepod-8.
fleet::NodePool slicePool() {
  return {.name = "slice",
          .nodeCount = 2,
          .resources = {"google.com/tpu=4"},
          .labels = {"cloud.google.com/gke-nodepool=slice", "cloud.google.com/gke-tpu-accelerator=tpu-v5-lite-podslice",
                     "cloud.google.com/gke-tpu-topology=2x4"}};
}

constexpr std::string_view kQueues = R"(
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: v5e}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: all}
spec:
  namespaceSelector: {}
  resourceGroups: [{coveredResources: [google.com/tpu], flavors: [{name: v5e, resources: [{name: google.com/tpu, nominalQuota: 8}]}]}]
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: multislice-queue}, spec: {clusterQueue: all}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: team}})";

TEST(QueuedWorkloads, WaitStopResumeEndAndGo) {
  LiveCluster cluster({.fleet = {.pools = {slicePool()}}});
  cluster.apply(kQueues);
  const LaunchingUser user(cluster);
  const std::string create = "workload create --tpu-type v5litepod-8 --command x --workload ";
  const std::string forLong = " --pod-annotation muster.dev/run-for=1h";

  EXPECT_TRUE(user.gets(create + "big --num-slices 2", 1, "can never run in this cluster"));
  EXPECT_TRUE(user.gets(create + "w --queue typo", 1, "give --queue one of multislice-queue"));
  EXPECT_TRUE(user.gets(create + "w -n team", 1, "namespace team has no LocalQueue"));
  EXPECT_TRUE(user.gets(create + "w --priority high", 2, "no PriorityClass high"));
  EXPECT_TRUE(user.gets(create + "w --storage data", 1, "no storage data"));
  ASSERT_TRUE(
      cluster.eventually([&] { return user.gets(create + "w --dry-run", 0, "schedulerName: muster"); }, kPatience));
  EXPECT_TRUE(user.row(".*").isNull());

  ASSERT_TRUE(user.gets(create + "first" + forLong, 0, "workload first created"));
  ASSERT_TRUE(runs(cluster, "first", 2));
  EXPECT_TRUE(user.gets(create + "first", 1, "exists already"));
  ASSERT_TRUE(user.gets(create + "second", 0));
  EXPECT_TRUE(reaches(cluster, user, "second", "QUEUED", "google.com/tpu"));
  EXPECT_TRUE(cluster.eventually(
      [&] { return user.gets("info --clusterqueue", 0, "all     1                    1                   8/8"); }));
  EXPECT_TRUE(user.gets("workload list --wait-for-job-completion second --timeout 0", 124, "Pending"));
  EXPECT_TRUE(user.gets("workload list --wait-for-job-completion sec", 1, "no workload sec"));

  EXPECT_TRUE(user.gets("workload stop first", 0));
  EXPECT_TRUE(user.gets("workload list --wait-for-job-completion second --timeout 120", 0, "Finished"));
  EXPECT_TRUE(reaches(cluster, user, "first", "STOPPED"));
  EXPECT_TRUE(runs(cluster, "first", 0));
  EXPECT_TRUE(user.gets("workload stop second", 1, "has finished"));

  ASSERT_TRUE(user.gets(create + "broken --max-restarts 5 --pod-annotation muster.dev/fail-after=0s" + forLong, 0));
  EXPECT_TRUE(user.gets("workload list --wait-for-job-completion broken --timeout 120", 125, "failed"));
  ASSERT_TRUE(user.gets(create + "slow --time-limit 1s" + forLong, 0));
  EXPECT_TRUE(user.gets("workload list --wait-for-job-completion slow --timeout 120", 125, "was stopped"));
  EXPECT_TRUE(user.gets("workload resume --workload first", 0));
  EXPECT_TRUE(runs(cluster, "first", 2));
  EXPECT_TRUE(reaches(cluster, user, "broken", "FAILED"));

  const std::string report = user.cloud.home() + "/report";
  ASSERT_TRUE(user.gets("inspector --workload first --output-file " + report, 0, report));
  for (const char* part : {"slice   2       2", "nominalQuota", "first-slice-job-0-1-", "kind: Workload"})
    EXPECT_TRUE(mentions(readFile(report), part));

  EXPECT_TRUE(user.gets("workload delete", 1, "workload first (running)"));
  EXPECT_TRUE(user.gets("workload delete --filter-by-status FINISHED", 0, "workload broken deleted", "y\n"));
  EXPECT_TRUE(user.gets("workload delete --workload slow", 0));
  EXPECT_TRUE(cluster.eventually([&] { return user.row("second|broken|slow").isNull(); }, kPatience));
  EXPECT_EQ(user.row("first")["state"], "RUNNING");
  EXPECT_TRUE(user.cloud.calls().empty());

  // One who may touch only the JobSets and Workloads of a namespace.
  cluster.apply(R"(
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: researcher}
rules: [{apiGroups: [jobset.x-k8s.io, kueue.x-k8s.io], resources: [jobsets, workloads], verbs: ["*"]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: researcher}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: researcher}
subjects: [{kind: User, name: researcher}])");
  Value config = manifest::parseYaml(readFile(cluster.kubeconfig()));
  config.at("users").editItems()[0].at("user").at("as") = "researcher";
  const std::string limited = " --kubeconfig " + user.cloud.home() + "/limited";
  writeFile(user.cloud.home() + "/limited", manifest::toYaml(config), 0600);
  EXPECT_TRUE(cluster.eventually([&] { return user.gets("workload list" + limited, 0, "first"); }));
  EXPECT_TRUE(user.gets(create + "mine --docker-image i" + limited, 0,
                        "did not check that the workload fits: you may not list"));
  EXPECT_TRUE(user.gets("workload delete mine" + limited, 0));
}

// No JobSet controller runs, so the test ends the JobSet by hand.
TEST(QueuedWorkloads, AreTheSameUnderKueueItself) {
  if (findProgram("kueue").empty()) GTEST_SKIP() << "kueue is not on PATH";
  const ScratchFolder scratch;
  LiveCluster cluster({.scheduler = local::Scheduler::None,
                       .fleet = {.pools = {slicePool()}},
                       .controllerManager = false,
                       .definitions = upstreamDefinitions()});
  cluster.apply(kQueues);
  cluster.apply("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: medium}, value: 500}");
  cluster.processes().startProcess(
      "kueue",
      {"env", "KUBECONFIG=" + cluster.kubeconfig(), sourcePath("scripts/run-kueue"), scratch.path(),
       std::to_string(local::freePorts(1)[0]), "integrations: {frameworks: [batch/job, jobset.x-k8s.io/jobset]}"});
  const LaunchingUser user(cluster);
  const std::string create = "workload create --tpu-type v5litepod-8 --command x --workload ";
  ASSERT_TRUE(user.gets(create + "first", 0));
  ASSERT_TRUE(reaches(cluster, user, "first", "RUNNING"));
  const Value row = user.row("first");
  EXPECT_EQ(Value::array({row["status"], row["priority"], row["needed"], row["running"]}),
            Value::array({"Admitted", "medium", 2, 2}));
  ASSERT_TRUE(user.gets(create + "second", 0));
  EXPECT_TRUE(reaches(cluster, user, "second", "QUEUED", "insufficient unused quota for google.com/tpu"));
  EXPECT_TRUE(cluster.eventually([&] {
    return user.gets("info --localqueue", 0, "multislice-queue   1                    1                   8/8");
  }));

  ASSERT_TRUE(user.gets("workload stop first", 0));
  EXPECT_TRUE(reaches(cluster, user, "second", "RUNNING"));
  EXPECT_TRUE(reaches(cluster, user, "first", "STOPPED", "deactivated"));
  ASSERT_TRUE(user.gets("workload resume first", 0));
  EXPECT_TRUE(reaches(cluster, user, "first", "QUEUED", "insufficient unused quota"));
  const Value completed = manifest::parseJson(R"({"status": {"conditions": [{"type": "Completed", "status": "True",
    "reason": "AllJobsCompleted", "message": "done", "lastTransitionTime": "2026-01-01T00:00:00Z"}]}})");
  cluster.client().call(kube::Request::patch(launch::jobSets().path("default", "second", "status"), completed)).check();
  EXPECT_TRUE(reaches(cluster, user, "second", "SUCCESSFUL"));
  EXPECT_TRUE(reaches(cluster, user, "first", "RUNNING"));
}

TEST(WorkloadsWithStorage, RunOnAPlainClusterAndKeepTheirData) {
  LiveCluster cluster({.fleet = {.nodeCount = 2, .gpus = 8}});
  const LaunchingUser user(cluster);
  std::string manifest = readFile(sourcePath("examples/storage/lustre.yaml"));
  manifest.replace(manifest.find("Retain"), 6, "Delete");
  while (manifest.contains("Many")) manifest.replace(manifest.find("Many"), 4, "Once");
  ASSERT_TRUE(user.gets(
      "storage attach data --type gcsfuse --size 1 --mount-point /data --readonly true --auto-mount true", 0));
  ASSERT_TRUE(user.gets(
      "storage attach scratch --type lustre --manifest - --mount-point /scratch --readonly false --auto-mount false", 0,
      "", manifest));
  EXPECT_TRUE(user.gets("storage list", 0, "data      gcsfuse   true         /data         true"));

  const std::string create = "workload create --device-type h100-80gb-8 --command x --workload ";
  EXPECT_TRUE(user.gets(create + "big --num-nodes 3", 1, "nvidia.com/gpu"));
  EXPECT_TRUE(user.gets(create + "w --num-nodes 2 --storage scratch --dry-run", 0, "scratch is ReadWriteOnce"));
  ASSERT_TRUE(user.gets(create + "train --num-nodes 2 --storage scratch --pod-annotation muster.dev/run-for=1h", 0,
                        "no queues"));
  ASSERT_TRUE(runs(cluster, "train", 2));
  const Value pod = podsOf(cluster, "train")[0];
  const std::string mounts = manifest::toJson(pod["spec"]["containers"].items()[0]["volumeMounts"]);
  EXPECT_TRUE(mentions(
      mounts,
      R"({"name":"data-pv","readOnly":true,"mountPath":"/data"},{"name":"checkpoints","mountPath":"/scratch"})"));
  EXPECT_EQ(pod["spec"]["serviceAccountName"], "xpk-sa");
  EXPECT_EQ(pod["metadata"]["annotations"]["gke-gcsfuse/volumes"], "true");
  EXPECT_TRUE(pod["spec"]["initContainers"].isNull());

  ASSERT_TRUE(user.gets(create + "next", 0));
  EXPECT_TRUE(reaches(cluster, user, "next", "RUNNING", "nvidia.com/gpu"));
  EXPECT_TRUE(user.gets("storage detach scratch", 1, "in use by train"));
  EXPECT_TRUE(user.gets("workload stop train", 0));
  EXPECT_TRUE(user.gets("workload list --wait-for-job-completion next --timeout 120", 0));
  EXPECT_EQ(user.row("train")["state"], "STOPPED");
  EXPECT_TRUE(user.gets("workload delete train", 0));

  // The pod of `next` has ended, and still names the claim.
  ASSERT_TRUE(cluster.eventually([&] { return podsOf(cluster, "train").empty(); }, kPatience));
  const std::string volume = launch::persistentVolumes().path("", "checkpoints");
  cluster.client()
      .call(
          kube::Request::patch(volume, manifest::parseJson(R"({"metadata": {"finalizers": ["example.com/witness"]}})")))
      .check();
  EXPECT_TRUE(user.gets("storage detach scratch", 0));
  EXPECT_EQ(cluster.client().get(volume)["spec"]["persistentVolumeReclaimPolicy"], "Retain");
  EXPECT_TRUE(user.gets("storage detach data", 0));
  EXPECT_TRUE(cluster.eventually(
      [&] { return !cluster.client().find(launch::persistentVolumes().path("", "data-pv")); }, kPatience));
  EXPECT_TRUE(cluster.client().list(launch::volumeClaims().path()).empty());
  EXPECT_TRUE(launch::listStorages(cluster.client()).empty());
}

}  // namespace
}  // namespace muster::test
