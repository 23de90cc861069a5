#include <algorithm>
#include <set>

#include "base/shell.h"
#include "base/strings.h"
#include "launch/cloud/objects.h"
#include "live_fleet/support.h"
#include "support/stock_user.h"

namespace muster::test {
namespace {

using manifest::Value;
using Words = std::vector<std::string>;

// Every command is typed by a user who has only the stock edit role, on 16 fake nodes in two racks.
class LiveRun : public testing::Test {
 protected:
  static local::ClusterOptions options() {
    local::ClusterOptions options{.fleet = {.nodeCount = 16, .gpus = 8, .exec = true}};
    options.fleet.nodesPerRack = 8;
    return options;
  }

  RunResult run(const Words& words) const {
    return runProgram(words, {.environment = {"HOME=" + home.path(), "KUBECONFIG=" + kubeconfig, "SSH_AUTH_SOCK="},
                              .timeout = 2 * kMinute});
  }
  RunResult muster(const std::string& line) const { return run(shellWords(shellQuoted(musterBinary()) + " " + line)); }
  RunResult start(const std::string& name, const std::string& flags) const {
    return muster(fmt::format("run --name {} --pod-annotation muster.dev/run-for=1h {} -- true", name, flags));
  }

  std::vector<Value> runningPodsOf(const std::string& prefix) {
    std::vector<Value> pods = cluster.pods();
    std::erase_if(pods, [&](const Value& pod) {
      return !launch::objectName(pod).starts_with(prefix) || pod["status"]["phase"] != "Running";
    });
    return pods;
  }
  bool comesToRun(const std::string& prefix, size_t pods) {
    return cluster.eventually([&] { return runningPodsOf(prefix).size() == pods; }, kMinute);
  }
  std::string names(const std::string& kinds) { return cluster.kubectl({"get", kinds, "-o", "name"}).output; }

  void addJob(const std::string& metadata, const std::string& podMetadata = "annotations: {muster.dev/run-for: 1h}") {
    cluster.apply(
        fmt::format(R"({{apiVersion: batch/v1, kind: Job, metadata: {{{}}}, spec: {{template: {{metadata: {{{}}},
      spec: {{schedulerName: muster, restartPolicy: Never, containers: [{{name: c, image: i, resources: {{limits: {{nvidia.com/gpu: 8}}}}}}]}}}}}}}})",
                    metadata, podMetadata));
  }
  void addClass(const std::string& kind, const std::string& name, int value) {
    const char* version = kind == "PriorityClass" ? "scheduling.k8s.io/v1" : "kueue.x-k8s.io/v1beta2";
    cluster.apply(
        fmt::format("{{apiVersion: {}, kind: {}, metadata: {{name: {}}}, value: {}}}", version, kind, name, value));
  }

  ScratchFolder home;
  LiveCluster cluster{options()};
  const std::string kubeconfig = kubeconfigWithRole(cluster, "edit", home);
};

TEST_F(LiveRun, EachAliasOfASkyPilotTaskReachesThePodOfThatNumber) {
  if (findProgram("ssh").empty() || findProgram("/usr/sbin/sshd").empty()) GTEST_SKIP() << "OpenSSH is not installed";
  ASSERT_TRUE(
      succeeds(cluster.kubectl({"label", "nodes", "--all", "--overwrite", "nvidia.com/gpu.product=NVIDIA-H100-PCIe"})));
  ASSERT_TRUE(cluster.eventually([&] { return muster("run --dry-run --gpus H100 -- true").exitCode == 0; }));
  const std::string task =
      home.write("task.yaml", "name: sky\nnum_nodes: 16\nresources: {accelerators: H100:8}\nrun: sleep 1d\n");
  ASSERT_TRUE(succeeds(muster("run --pod-annotation muster.dev/run-for=1h -f " + task), "sky\n"));
  ASSERT_TRUE(comesToRun("sky-", 16));
  const std::string user(trimmed(run({"id", "-un"}).output));
  for (const Value& pod : runningPodsOf("sky-")) {
    const std::string rank(pod["metadata"]["labels"]["batch.kubernetes.io/job-completion-index"].text());
    const RunResult reached = run({"ssh", "-F", home.path() + "/.ssh/config", "-l", user,
                                   rank == "0" ? "sky" : "sky-worker" + rank, "echo $HOSTNAME $NODE_RANK"});
    EXPECT_EQ(reached.output, fmt::format("sky-node-0-{0} {0}\n", rank)) << reached.errors;
  }
  EXPECT_TRUE(mentions(muster("run --gpus A100:8 -- true").errors, "no GPU model A100; it has NVIDIA-H100-PCIe"));
  EXPECT_TRUE(mentions(muster("run --gpus 16 --dry-run -- true").errors, "no node has more than 8"));
  EXPECT_TRUE(succeeds(muster("run -f " + task), "sky-2\n"));
}

TEST_F(LiveRun, AnArrayTakesWhatQuotaIsFreeAndGrows) {
  addOnlyQueue(cluster, 40);
  ASSERT_TRUE(succeeds(start("rack", "--nodes 3 --gpus 8 --same rack")));
  ASSERT_TRUE(comesToRun("rack-", 3));
  std::set<std::string> racks;
  for (const Value& pod : runningPodsOf("rack-"))
    racks.emplace(
        nodeNamed(cluster, std::string(pod["spec"]["nodeName"].text()))["metadata"]["labels"]["muster.dev/rack"]
            .text());
  EXPECT_EQ(racks.size(), 1U);

  ASSERT_TRUE(succeeds(start("sweep", "--gpus 4 --array 100-299%8")));
  ASSERT_TRUE(comesToRun("sweep-", 4));
  EXPECT_TRUE(succeeds(muster("cancel rack"), "jobset/rack cancelled"));
  ASSERT_TRUE(comesToRun("sweep-", 8));
  EXPECT_TRUE(succeeds(muster("exec sweep --rank 107 -- printenv JOB_COMPLETION_INDEX"), "7\n"));
  EXPECT_EQ(timesIn(muster("logs sweep").output, "started"), 8U);

  // Work of a higher priority takes only the tasks that it needs.
  addClass("PriorityClass", "high", 100);
  ASSERT_TRUE(cluster.eventually([&] { return start("urgent", "--nodes 2 --gpus 8 --priority high").exitCode == 0; }));
  ASSERT_TRUE(comesToRun("urgent-", 2));
  EXPECT_TRUE(comesToRun("sweep-", 6));
  EXPECT_TRUE(
      cluster.client().get(kube::resources::jobs().path("default", "sweep"))["status"]["failedIndexes"].text().empty());
}

TEST_F(LiveRun, LogsWaitForAQueuedJobAndAPriorityLetsItIn) {
  addOnlyQueue(cluster, 8);
  addClass("PriorityClass", "high", 100);
  addClass("PriorityClass", "low", -100);
  addClass("WorkloadPriorityClass", "rush", 200);
  ASSERT_TRUE(succeeds(start("first", "--gpus 8")));
  ASSERT_TRUE(comesToRun("first-", 1));
  const RunResult queued = start("second", "--gpus 8");
  EXPECT_TRUE(mentions(queued.errors, "in line"));
  EXPECT_TRUE(mentions(muster("logs second").errors, "second has no pods"));
  const std::string log = home.path() + "/followed";
  const Process follower = Process::start({musterBinary(), "logs", "-f", "second", "--kubeconfig", kubeconfig}, log,
                                          Process::Lifetime::EndsWithParent);
  const auto hasStarted = [&](size_t times) {
    return cluster.eventually([&] { return timesIn(readFile(log), "/main started") == times; });
  };
  ASSERT_TRUE(cluster.eventually([&] { return readFile(log).contains("Waiting for second"); }));

  EXPECT_TRUE(mentions(muster("priority second hihg").errors, "it has high, low, rush"));
  EXPECT_TRUE(succeeds(muster("priority second high"), "jobset/second has the priority high"));
  EXPECT_TRUE(hasStarted(1));
  EXPECT_TRUE(succeeds(muster("priority second low")));
  // It has evicted the first job, which therefore may not evict it.
  EXPECT_TRUE(succeeds(muster("cancel first")));
  EXPECT_TRUE(succeeds(start("third", "--gpus 8")));
  EXPECT_TRUE(comesToRun("third-", 1));
  EXPECT_TRUE(succeeds(muster("cancel third")));
  EXPECT_TRUE(hasStarted(2));
  EXPECT_TRUE(mentions(muster("priority second rush").errors, "once it is back in line"));
  EXPECT_TRUE(succeeds(start("fourth", "--gpus 8 --priority rush")));
  EXPECT_TRUE(cluster.eventually(
      [&] { return timesIn(cluster.kubectl({"get", "workloads", "-o", "yaml"}).output, "priority: 200") == 2; }));
  EXPECT_TRUE(succeeds(muster("cancel second")));
  EXPECT_EQ(follower.wait(kMinute), 0);
  EXPECT_TRUE(mentions(readFile(log), "second was deleted"));
}

TEST_F(LiveRun, APriorityChangesOutsideAQueueToo) {
  addClass("PriorityClass", "high", 100);
  ASSERT_TRUE(succeeds(start("first", "--nodes 16 --gpus 8")));
  ASSERT_TRUE(comesToRun("first-", 16));
  addJob("name: second");
  ASSERT_TRUE(cluster.eventually([&] { return cluster.pods("job-name=second").size() == 1; }));
  EXPECT_TRUE(succeeds(muster("priority second high")));
  EXPECT_TRUE(comesToRun("second-", 1));
}

TEST_F(LiveRun, AnyJobIsFoundByItsBareName) {
  addOnlyQueue(cluster, 64);
  // No stock role may write Volcano's PodGroups.
  cluster.kubectl({"create", "role", "groups", "--verb=create,delete", "--resource=podgroups.scheduling.volcano.sh"});
  cluster.kubectl({"create", "rolebinding", "groups", "--role=groups", "--user=edit-user"});
  addJob("name: batch, labels: {kueue.x-k8s.io/queue-name: lab}");
  addJob("name: twin");
  cluster.apply(R"(
{apiVersion: v1, kind: Pod, metadata: {name: twin}, spec: {schedulerName: muster, containers: [{name: c, image: i}]}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 2, selector: {matchLabels: {app: web}},
 template: {metadata: {labels: {app: web}}, spec: {schedulerName: muster, containers: [{name: c, image: i}]}}}}
---
{apiVersion: v1, kind: ReplicationController, metadata: {name: unknown}, spec: {selector: {app: u},
 template: {metadata: {labels: {app: u}}, spec: {schedulerName: muster, containers: [{name: c, image: i}]}}}}
---
{apiVersion: scheduling.volcano.sh/v1beta1, kind: PodGroup, metadata: {name: gang}, spec: {minMember: 2}})");
  for (const char* name : {"member-a", "member-b"})
    addJob(fmt::format("name: {}", name), "annotations: {muster.dev/run-for: 1h, scheduling.k8s.io/group-name: gang}");
  ASSERT_TRUE(comesToRun("", 8));
  EXPECT_TRUE(succeeds(muster("logs unknown"), "started"));

  EXPECT_TRUE(mentions(muster("logs twin").errors, "say job/twin or pod/twin"));
  EXPECT_TRUE(succeeds(muster("exec pod/twin -- printenv HOSTNAME"), "twin\n"));
  EXPECT_EQ(muster("exec batch -- sh -c 'exit 7'").exitCode, 7);
  for (const char* name : {"web", "gang"})
    EXPECT_EQ(timesIn(muster(fmt::format("logs {}", name)).output, "started"), 2U) << name;

  EXPECT_TRUE(mentions(muster("rerun batch").errors, "batch has not ended"));
  EXPECT_TRUE(mentions(muster("rerun web").errors, "no end to a Deployment"));
  EXPECT_TRUE(succeeds(muster("rerun pod/twin --name triplet")));
  EXPECT_TRUE(succeeds(muster("rerun gang --name again")));
  EXPECT_TRUE(comesToRun("triplet", 1));
  EXPECT_TRUE(comesToRun("again-", 2));
  EXPECT_EQ(timesIn(muster("logs again").output, "started"), 2U);

  // The copy must not be tied to the flavor that the first one got.
  EXPECT_FALSE(muster("rerun batch --name copy --dry-run").output.contains("kubernetes.io/os"));
  EXPECT_TRUE(succeeds(cluster.muster({"workload", "stop", "batch"}), "workload batch stopped"));
  EXPECT_TRUE(comesToRun("batch-", 0));
  EXPECT_TRUE(succeeds(muster("rerun batch"), "batch-2\n"));
  EXPECT_TRUE(comesToRun("batch-2-", 1));

  const std::string podOfWeb = launch::objectName(runningPodsOf("web-").front());
  EXPECT_TRUE(mentions(muster("cancel " + podOfWeb).errors, "is a part of deployment/web"));
  EXPECT_EQ(muster("cancel batch absent").exitCode, 1);
  EXPECT_TRUE(succeeds(muster("cancel batch --dry-run"), "job/batch would be cancelled"));
  EXPECT_TRUE(succeeds(muster("cancel batch batch-2 web gang again unknown triplet pod/twin job/twin")));
  EXPECT_TRUE(cluster.eventually([&] { return names("pods,jobs,podgroups.scheduling.volcano.sh").empty(); }));
}

TEST_F(LiveRun, AWorkdirIsHiddenFromViewersAndNeverOutlastsItsJob) {
  const ScratchFolder code;
  code.write("train.py", "the secret recipe");
  ASSERT_TRUE(succeeds(muster("run --name kept --follow --workdir " + code.path() + " -- true")));
  const std::string viewer = "--kubeconfig=" + kubeconfigWithRole(cluster, "view", home);
  EXPECT_TRUE(mentions(cluster.kubectl({"get", "secrets", viewer}).errors, "forbidden"));
  ASSERT_TRUE(succeeds(muster("rerun kept --follow")));
  EXPECT_TRUE(succeeds(muster("cancel kept")));
  EXPECT_TRUE(cluster.eventually([&] { return timesIn(names("secrets"), "\n") == 1; }, kMinute));
  EXPECT_TRUE(mentions(names("secrets"), "secret/kept-2-workdir-"));

  cluster.apply("{apiVersion: v1, kind: ResourceQuota, metadata: {name: few}, spec: {hard: {secrets: 1}}}");
  const RunResult refused = muster("run --name refused --workdir " + code.path() + " -- true");
  EXPECT_TRUE(mentions(refused.errors, "nothing was submitted"));
  EXPECT_EQ(names("jobsets"), "jobset.jobset.x-k8s.io/kept-2\n");
  EXPECT_TRUE(mentions(muster("run --name kept-2 -- true").errors, "there is a job named kept-2 already"));
}

TEST_F(LiveRun, ATimeLimitDoesNotRunWhileAJobWaitsForAnother) {
  ASSERT_TRUE(succeeds(muster("run --name first --pod-annotation muster.dev/run-for=12s -- true")));
  EXPECT_TRUE(succeeds(muster("run --after first --time-limit 8s --follow -- true"), "exited with code 0"));
}

TEST_F(LiveRun, FollowEndsWithAFailureOrATimeLimit) {
  addOnlyQueue(cluster, 8);
  const RunResult failed = muster(
      "run --name bad --follow --pod-annotation muster.dev/fail-after=1s --pod-annotation muster.dev/exit-code=3 -- "
      "true");
  EXPECT_EQ(failed.exitCode, 3);
  EXPECT_TRUE(mentions(failed.errors, "bad failed: rank 0: exit code 3"));
  EXPECT_TRUE(mentions(muster("run --after bad -- true").errors, "would never start"));
  const RunResult late = start("late", "--follow --time-limit 2s");
  EXPECT_EQ(late.exitCode, 1);
  EXPECT_TRUE(mentions(late.errors, "late was stopped"));

  ASSERT_TRUE(
      succeeds(cluster.kubectl({"label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted"})));
  const RunResult confined = muster("run --follow -- true");
  EXPECT_TRUE(succeeds(confined, "exited with code 0"));
  EXPECT_TRUE(mentions(confined.errors, "runs as user 1000"));
}

}  // namespace
}  // namespace muster::test
