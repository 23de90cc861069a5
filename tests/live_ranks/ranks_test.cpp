#include <algorithm>
#include <future>
#include <numeric>
#include <random>

#include "base/certificates.h"
#include "base/files.h"
#include "live_fleet/support.h"
#include "manifest/json.h"

namespace muster::test {
namespace {

using manifest::Value;
using Words = std::vector<std::string>;

// Everything runs with a HOME of its own, and ssh is always given its config.
class LiveRanks : public testing::Test {
 protected:
  RunResult run(const Words& words, const std::string& input = "") const {
    return runProgram(words, {.input = input, .environment = environment, .timeout = 4 * kMinute});
  }
  RunResult workload(Words words, const std::string& input = "") const {
    words.insert(words.begin(), {musterBinary(), "workload"});
    return run(words, input);
  }
  RunResult ssh(const std::string& alias, const std::string& command, const std::string& input = "") const {
    // The alias must not depend on the current context.
    return run({"env", "KUBECONFIG=/nonexistent", "ssh", "-F", home.path() + "/.ssh/config", alias, command}, input);
  }

  static std::string podName(int rank) {
    return rank == 0 ? "my-workers-head" : fmt::format("my-workers-worker{}", rank);
  }
  void addPod(int rank) {
    cluster.apply(
        boundPod(podName(rank), fmt::format("kwok-node-{}", rank % 3), "labels: {skypilot-cluster: my-workers}"));
    ASSERT_TRUE(reachesPhase(cluster, podName(rank), "Running"));
  }

  ScratchFolder home;
  LiveCluster cluster{
      {.scheduler = local::Scheduler::None, .fleet = {.nodeCount = 3, .exec = true}, .installCrds = false}};
  const Words environment{"HOME=" + home.path(), "KUBECONFIG=" + cluster.kubeconfig(), "SSH_AUTH_SOCK="};
};

TEST_F(LiveRanks, EveryRankAndAliasReachesItsOwnPod) {
  if (findProgram("ssh").empty() || findProgram("/usr/sbin/sshd").empty()) GTEST_SKIP() << "OpenSSH is not installed";
  std::vector<int> ranks(16);
  std::iota(ranks.begin(), ranks.end(), 0);
  std::ranges::shuffle(ranks, std::mt19937(6));
  for (const int rank : ranks) addPod(rank);

  const Value listed = manifest::parseJson(workload({"pods", "my-workers", "-o", "json"}).output);
  ASSERT_EQ(listed["pods"].items().size(), 16U);
  const RunResult all = workload({"exec", "my-workers", "--all", "--", "printenv", "HOSTNAME"});
  const RunResult logs = workload({"logs", "my-workers"});
  ASSERT_TRUE(succeeds(workload({"ssh-config", "my-workers"}), "ssh my-workers-worker15"));
  for (const int rank : ranks) {
    const std::string name = podName(rank);
    EXPECT_EQ(listed["pods"].items()[rank]["name"].text(), name);
    EXPECT_TRUE(succeeds(all, fmt::format("[{:2}] {}\n", rank, name)));
    EXPECT_TRUE(succeeds(logs, fmt::format("[{:2}] {}/main started", rank, name)));
    auto one = std::async(
        [&] { return workload({"exec", "my-workers", "--rank", std::to_string(rank), "--", "printenv", "HOSTNAME"}); });
    const RunResult reached = ssh(rank == 0 ? "my-workers" : name, "printenv HOSTNAME");
    EXPECT_EQ(reached.output, name + "\n") << reached.errors;
    EXPECT_EQ(one.get().output, fmt::format("[{}] {}\n", rank, name));
  }

  ASSERT_TRUE(succeeds(cluster.kubectl({"delete", "pod", podName(2)})));
  EXPECT_TRUE(succeeds(workload({"pods", "my-workers"}), "Missing"));
  const RunResult gap = workload({"exec", "my-workers", "--rank", "2-3", "--", "printenv", "HOSTNAME"});
  EXPECT_EQ(gap.exitCode, 1);
  EXPECT_EQ(gap.output + gap.errors, "[3] my-workers-worker3\nmuster: rank 2: no pod\n");
  EXPECT_TRUE(mentions(ssh(podName(2), "true").errors, "rank 2 of my-workers: no pod"));
  addPod(2);
  const std::string bulk = randomHex(500'000);
  const RunResult back = ssh(podName(2), "printenv HOSTNAME; cat; exit 9", bulk);
  EXPECT_EQ(back.exitCode, 9);
  EXPECT_TRUE(back.output == podName(2) + "\n" + bulk) << back.errors;
}

TEST_F(LiveRanks, NamesWhatFailsOrHangsAndServesOnlyTheApiServer) {
  cluster.apply(R"(
{apiVersion: batch/v1, kind: Job, metadata: {name: train}, spec: {completionMode: Indexed, completions: 3, parallelism: 3,
 backoffLimitPerIndex: 0, template: {metadata: {annotations: {muster.dev/run-for: 1h}},
 spec: {nodeName: kwok-node-0, restartPolicy: Never, containers: [{name: main, image: none}]}}}}
---
{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: train}, spec: {replicas: 2, selector: {matchLabels: {app: s}},
 template: {metadata: {labels: {app: s}}, spec: {nodeName: kwok-node-1, containers: [{name: main, image: none}]}}}})");
  ASSERT_TRUE(cluster.eventually([&] {
    return std::ranges::count(cluster.pods(), "Running", [](const Value& pod) { return pod["status"]["phase"]; }) == 5;
  }));
  EXPECT_TRUE(mentions(workload({"pods", "train"}).errors, "say job/train or statefulset/train"));
  EXPECT_TRUE(mentions(workload({"pods", "absent"}).errors, "no job named absent in the namespace default"));
  EXPECT_TRUE(succeeds(workload({"pods", "statefulset/train"}), "1      train-1"));
  EXPECT_EQ(workload({"exec", "job/train", "--rank", "3", "--", "true"}).exitCode, 2);

  const RunResult quoted =
      workload({"exec", "job/train", "--", "printf", "%s|", "a 'b\"", "$(id)", "[x,y]", "", "--all", "pods", "1\n2"});
  EXPECT_EQ(quoted.output, "[0] a 'b\"|$(id)|[x,y]||--all|pods|1\n[0] 2|\n") << quoted.errors;
  EXPECT_EQ(workload({"exec", "job/train", "--rank", "2", "-i", "--", "cat"}, "typed").output, "typed");
  EXPECT_TRUE(mentions(workload({"exec", "job/train", "--", "no-such-program"}).errors, "not on PATH"));
  const RunResult failed = workload(
      {"exec", "job/train", "--all", "--parallel=2", "--", "sh", "-c", "exit $((JOB_COMPLETION_INDEX ? 7 : 0))"});
  EXPECT_EQ(failed.exitCode, 1);
  EXPECT_TRUE(mentions(failed.errors, "muster: ranks 1-2: exit code 7\n"));
  const RunResult hung = workload({"exec", "job/train", "--rank=1", "--timeout=1s", "--", "sleep", "200"});
  EXPECT_EQ(hung.exitCode, 1);
  EXPECT_EQ(hung.errors, "muster: rank 1: still running after 1s\n");

  const std::string followed = home.path() + "/followed";
  const Process follower = Process::start(
      {musterBinary(), "workload", "logs", "job/train", "-f", "--rank=1-2", "--kubeconfig", cluster.kubeconfig()},
      followed, Process::Lifetime::EndsWithParent);
  ASSERT_TRUE(cluster.eventually([&] { return std::ranges::count(readFile(followed), '\n') == 2; }))
      << readFile(followed);
  EXPECT_TRUE(follower.running());
  EXPECT_TRUE(succeeds(cluster.kubectl({"annotate", "pods", "-l", "job-name=train", "muster.dev/fail-after=0s"})));
  EXPECT_EQ(follower.wait(kMinute), 0);
  EXPECT_TRUE(mentions(readFile(followed), "/main exited with code 1\n"));

  // The fleet's own port: the API server's certificate opens it, and one that the cluster's authority signed does not.
  const Value endpoint = nodeNamed(cluster, "kwok-node-1")["status"]["daemonEndpoints"]["kubeletEndpoint"];
  const auto answers = [&](const Certificate& identity) {
    kube::Client direct(cluster.loop(), {.server = fmt::format("https://127.0.0.1:{}", endpoint["Port"].integer()),
                                         .skipTlsVerify = true,
                                         .clientCertificate = identity.certificate,
                                         .clientKey = identity.key});
    return direct.call(kube::Request::get("/containerLogs/default/train-0/main")).status != 0;
  };
  const auto stored = [&](const std::string& name) {
    const std::string path = cluster.processes().folder() + "/config/" + name;
    return Certificate{readFile(path + ".crt"), readFile(path + ".key")};
  };
  EXPECT_TRUE(answers(stored("kubelet-client")));
  EXPECT_FALSE(answers({}));
  EXPECT_FALSE(answers(issueCertificate(stored("ca"), {"kube-apiserver", "system:masters"})));
  EXPECT_TRUE(succeeds(cluster.muster({"fleet", "create", "--node-count=3", "--node-gpu=0"}), "3 unchanged"));
  EXPECT_FALSE(answers(stored("kubelet-client")));
}

}  // namespace
}  // namespace muster::test
