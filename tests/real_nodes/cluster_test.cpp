#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>

#include "base/sha256.h"
#include "real_nodes/support.h"

namespace muster::test {
namespace {

// Everything of the host's that a node might change.
std::string hostState(const std::string& clusterFolder) {
  // Other clusters may come and go meanwhile.
  const std::string cgroups = fmt::format("muster-{}-*", sha256Hex(clusterFolder).substr(0, 8));
  return runProgram({"bash", "-c", R"(
      ip -brief link; ip -brief address; ip route show table all; ip netns list; cat /proc/self/mountinfo
      find /sys/fs/cgroup -type d \( -name "$0" -o -name 'kubepods*' \) -print -prune -o -name 'muster-*' -prune | sort
      cd /proc/sys
      grep -r . vm/{overcommit_memory,panic_on_oom} kernel/{panic,panic_on_oops,hostname,keys/root_max*} \
        net/ipv4/{ip_forward,conf/all/route_localnet} net/netfilter/nf_conntrack_max fs/{file-max,nr_open})",
                     cgroups})
      .output;
}

// It goes through the commands, as a user does, and so has a cluster of its own.
struct Cluster : testing::Test {
  void SetUp() override {
    if (const std::string obstacle = obstacleHere(); !obstacle.empty()) GTEST_SKIP() << obstacle;
  }
  void TearDown() override { shell("muster down"); }

  RunResult shell(const std::string& script) const {
    const std::string path =
        fmt::format("PATH={}:{}", std::filesystem::path(musterBinary()).parent_path().string(), std::getenv("PATH"));
    return runProgram(
        {"bash", "-euc", exports + script},
        {.environment = {path, "XDG_STATE_HOME=" + state, "KUBECACHEDIR=" + scratch.path()}, .timeout = 10 * kMinute});
  }

  // What it prints.
  std::string run(const std::string& script) const {
    const RunResult result = shell(script);
    EXPECT_EQ(result.exitCode, 0) << script << "\n" << result.errors;
    return result.output;
  }

  void startPod(const std::string& name, const std::string& node, int gpus) const {
    run(fmt::format(R"(kubectl apply -f - <<POD
apiVersion: v1
kind: Pod
metadata: {{name: {0}, labels: {{app: {0}}}}}
spec:
  schedulerName: muster
  nodeSelector: {{kubernetes.io/hostname: {1}}}
  terminationGracePeriodSeconds: 0
  containers:
    - name: main
      image: $MUSTER_REGISTRY/job
      command: [python3, -u, -m, http.server, "8000", --directory, "$MUSTER_SHARED"]
      readinessProbe: {{tcpSocket: {{port: 8000}}, periodSeconds: 1}}
      resources: {{limits: {{nvidia.com/gpu: {2}}}}}
POD)",
                    name, node, gpus));
  }

  // From the pod `client`, by way of DNS and kube-proxy.
  RunResult fetchFromServer() const {
    return shell(R"(kubectl exec -i client -- python3 <<PYTHON
import urllib.request
print(urllib.request.urlopen('http://server:8000/note', timeout=2).read().decode(), end='')
PYTHON)");
  }

  bool serverAnswersSoon() const {
    const Time deadline = steadyClock() + 90 * kSecond;
    while (fetchFromServer().output != "written in a pod\n") {
      if (steadyClock() > deadline) return false;
      usleep(300'000);
    }
    return true;
  }

  ScratchFolder scratch;
  std::string state = scratch.path() + "/it's mine, all of it";
  std::string exports;
};

TEST_F(Cluster, RunsContainersSurvivesAPowerCutAndLeavesTheHostAsItWas) {
  const std::string before = hostState(state + "/muster/cluster");
  exports =
      run("umask 077; HTTPS_PROXY=http://127.0.0.1:1 NO_PROXY=127.0.0.1 "
          "muster up --real-nodes 2 --node-gpu 4 --label example.com/pool=a -- --log-format json");
  ASSERT_FALSE(HasFailure());
  EXPECT_NE(hostState(state + "/muster/cluster"), before) << "the nodes' cgroups should show";
  EXPECT_EQ(run(R"(kubectl get nodes -l example.com/pool=a -o jsonpath='{..allocatable.nvidia\.com/gpu}')"), "4 4");
  EXPECT_EQ(run("kubectl get mutatingwebhookconfiguration muster-webhook -o "
                "jsonpath='{.webhooks[0].clientConfig.service.name}'"),
            "muster");

  startPod("client", "node-1", 2);
  startPod("server", "node-2", 0);
  run("kubectl expose pod server --port 8000; kubectl wait pod client server --for=condition=Ready --timeout=2m");
  EXPECT_THAT(run("kubectl exec client -- nvidia-smi"), testing::MatchesRegex("(GPU-node-1-[0-3]\n){2}"));
  run(R"(kubectl exec client -- bash -c 'echo written in a pod >"$0/note"' "$MUSTER_SHARED")");
  ASSERT_TRUE(serverAnswersSoon()) << fetchFromServer().errors;
  EXPECT_TRUE(mentions(run("kubectl logs server"), "GET /note"));
  // A pod has its node's route, and the node has none that leads out.
  EXPECT_EQ(
      run(R"(nsenter --net="/proc/$(jq .pid "${KUBECONFIG%/*}/processes/network")/ns/net" ip route show default)"), "");

  EXPECT_EQ(run("muster fleet fail node-2 --dry-run"), "Would take down 1 node: node-2\n");
  EXPECT_EQ(fetchFromServer().exitCode, 0);
  EXPECT_EQ(run("muster fleet fail node-2"), "Took down 1 node: node-2\n");
  // Silence, and no refusal, as after a real power cut.
  EXPECT_TRUE(mentions(fetchFromServer().errors, "timed out"));
  EXPECT_EQ(run("muster fleet recover --all"), "Brought back 1 node: node-2\n");
  ASSERT_TRUE(serverAnswersSoon()) << fetchFromServer().errors;
  // A container runs before its kubelet reports it.
  run("kubectl wait pod server --for=jsonpath='{.status.containerStatuses[0].restartCount}'=1 --timeout=1m");

  EXPECT_TRUE(mentions(run("muster down"), "Kept the files in"));
  EXPECT_EQ(hostState(state + "/muster/cluster"), before);
  EXPECT_EQ(run(R"(cd "$MUSTER_SHARED/.."; find . -mindepth 1 | sort)"), "./shared\n./shared/note\n");
}

struct ClusterGpus : OnRealNodes {
  local::ClusterOptions options() const override { return {.fleet = {.gpus = 2}, .realNodes = 1}; }

  // What its container was given.
  static std::string gpusOf(const std::string& pod) {
    std::string log;
    EXPECT_TRUE(
        cluster().eventually([&] { return !(log = cluster().kubectl({"logs", pod}).output).empty(); }, 2 * kMinute));
    return log;
  }

  static void start(std::string_view name, std::string_view annotations, int gpus) {
    cluster().apply(fmt::format(R"(
apiVersion: v1
kind: Pod
metadata: {{name: {}, annotations: {{{}}}}}
spec:
  schedulerName: muster
  containers:
    - name: main
      image: {}
      command: [bash, -c, "printenv NVIDIA_VISIBLE_DEVICES; sleep 600"]
      resources: {{limits: {{{}}}}})",
                                name, annotations, imageNamed("job"),
                                gpus > 0 ? fmt::format("nvidia.com/gpu: {}", gpus) : ""));
  }
};

TEST_F(ClusterGpus, TwoHalvesShareADeviceThatTheKubeletGivesToNoOtherPod) {
  start("half-1", "gpu-fraction: '0.5'", 0);
  start("half-2", "gpu-fraction: '0.5'", 0);
  start("whole", "", 1);
  const std::string halved = gpusOf("half-1");
  EXPECT_THAT(halved, testing::MatchesRegex("GPU-node-1-[01]\n"));
  EXPECT_EQ(gpusOf("half-2"), halved);
  EXPECT_THAT(gpusOf("whole"), testing::AllOf(testing::StartsWith("GPU-node-1-"), testing::Ne(halved)));
}

}  // namespace
}  // namespace muster::test
