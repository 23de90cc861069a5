#include "dialect/core/fields.h"
#include "local/real_nodes.h"
#include "manifest/yaml.h"
#include "real_nodes/workloads.h"
#include "support/stock_user.h"

namespace muster::test {
namespace {

// The real PyTorch and JAX, with programs that know nothing of muster.
class Training : public WithWorkloads {
 protected:
  void SetUp() override {
    if (trainingEnvironment().empty()) GTEST_SKIP() << "MUSTER_TRAINING_ENV names no Python with PyTorch and JAX";
    WithWorkloads::SetUp();
    if (IsSkipped()) return;
    std::filesystem::copy(sourcePath("examples/training/train.py"), shared());
  }

  RunResult launch(const std::string& name, const std::string& flags, const std::string& command) const {
    const std::string path = shellQuoted("PATH=" + trainingEnvironment() + "/bin:/usr/bin");
    return create(name, flags + " --env " + path,
                  fmt::format("set -o pipefail && {} 2>&1 | tee -a {}.log", command, name));
  }

  // A line of train.log has come for the nth time.
  testing::AssertionResult prints(std::string_view text, int times = 1) const {
    soon([&] { return countIn("train.log", text) >= times || hasEnded("train"); });
    if (countIn("train.log", text) == times) return testing::AssertionSuccess();
    return testing::AssertionFailure() << text << ": " << manifest::toJson(jobSet("train")["status"]);
  }

  // The job pulls its image at each start, and its pods tolerate a silent node for so long.
  void launchFragile(int tolerationSeconds, const std::string& replaceAfter = "") const {
    const std::string file = shared() + "/manifest";
    ASSERT_TRUE(
        succeeds(launch("train", twoNodes_ + " --max-restarts 2 --dry-run --output-manifest-file " + shellQuoted(file),
                        "torchrun train.py model.pt 100000")));
    Value set = manifest::parseYaml(readFile(file));
    if (!replaceAfter.empty()) set.at("metadata").at("annotations").at("muster.dev/replace-after") = replaceAfter;
    Value& pod = set.at("spec").at("replicatedJobs").editItems()[0].at("template").at("spec").at("template").at("spec");
    pod.at("containers").editItems()[0].at("imagePullPolicy") = "Always";
    pod.at("tolerations")
        .push(Value::object({{"key", "node.kubernetes.io/unreachable"},
                             {"operator", "Exists"},
                             {"effect", "NoExecute"},
                             {"tolerationSeconds", tolerationSeconds}}));
    cluster().apply(manifest::toYaml(set));
  }

  // Starts a pod that runs the script among the node's own processes, with the node's /etc at /node-etc.
  static void startOnNode(const std::string& name, const std::string& node, const std::string& script) {
    cluster().apply(fmt::format(R"({{apiVersion: v1, kind: Pod, metadata: {{name: {}, namespace: kube-system}}, spec: {{
      nodeName: {}, hostPID: true, restartPolicy: Never, volumes: [{{name: etc, hostPath: {{path: /etc}}}}],
      containers: [{{name: c, image: {}, imagePullPolicy: IfNotPresent, command: [bash, -c, {}],
                     volumeMounts: [{{name: etc, mountPath: /node-etc}}]}}]}}}})",
                                name, node, imageNamed("job"), manifest::toJson(script)));
  }

  static bool hasRunOnNode(const std::string& name) {
    return soon([&] { return cluster().pod(name, "kube-system")["status"]["phase"] == "Succeeded"; });
  }

  bool goesOn() const {
    const int saved = countIn("train.log", ": loss");
    return soon([&] { return countIn("train.log", ": loss") > saved; });
  }

  static bool isOn(const std::string& node) { return nodeOf("train", 0) == node || nodeOf("train", 1) == node; }

  // One process on each of two whole nodes, which leaves the machine time for the rest.
  const std::string twoNodes_ = "--device-type l4-8 --num-nodes 2 --env PET_NPROC_PER_NODE=1";
};

TEST_F(Training, TorchrunHasAProcessForEachGpu) {
  ASSERT_TRUE(succeeds(launch("train", "--device-type l4-2 --num-nodes 2", "torchrun train.py model.pt 5")));
  EXPECT_TRUE(completes("train"));
  EXPECT_TRUE(prints("starting at step 0, in 4 processes"));
}

TEST_F(Training, TorchrunRunsFromAFolderForAUserWithOnlyTheEditRole) {
  const ScratchFolder home;
  const RunResult result = muster(
      fmt::format("run --kubeconfig {} --image {} --env PATH={}/bin:/usr/bin --nodes 2 --gpus 2 --workdir {} --follow "
                  "-- torchrun train.py model.pt 5",
                  kubeconfigWithRole(cluster(), "edit", home), imageNamed("job"), trainingEnvironment(), shared()));
  EXPECT_TRUE(succeeds(result));
  EXPECT_TRUE(mentions(result.output, "[0] starting at step 0, in 4 processes"));
}

TEST_F(Training, JaxHasAProcessForEachPodEvenBesideOthersAndAcrossSlices) {
  writeFile(shared() + "/sum.py", R"(
import jax
jax.distributed.initialize()
from jax.experimental import multihost_utils
print("ranks", multihost_utils.process_allgather(jax.numpy.array(jax.process_index())).tolist(), flush=True)
)",
            0644);
  ASSERT_TRUE(succeeds(kubectl("cordon node-2 node-3")));
  const auto expectRanks = [&](const std::string& name, const std::string& ranks, int pods) {
    EXPECT_TRUE(completes(name));
    EXPECT_EQ(countIn(name + ".log", "ranks " + ranks), pods) << name;
  };
  for (const char* name : {"first", "second"})
    ASSERT_TRUE(succeeds(launch(name, "--device-type l4-1 --num-nodes 2", "python sum.py")));
  for (const char* name : {"first", "second"}) expectRanks(name, "[0, 1]", 2);

  // These nodes are smaller than any CPU type, so the pods lose their limit.
  ASSERT_TRUE(succeeds(kubectl("uncordon node-2 node-3")));
  const std::string file = shared() + "/manifest";
  ASSERT_TRUE(succeeds(launch("slices",
                              "--device-type n2-standard-32-2 --num-slices 2 --queue '' --skip-validation --dry-run "
                              "--output-manifest-file " +
                                  shellQuoted(file),
                              "python sum.py")));
  Value slices = manifest::parseYaml(readFile(file));
  Value& job = slices.at("spec").at("replicatedJobs").editItems()[0].at("template").at("spec");
  job.at("template").at("spec").at("containers").editItems()[0].erase("resources");
  cluster().apply(manifest::toYaml(slices));
  expectRanks("slices", "[0, 1, 2, 3]", 4);
}

TEST_F(Training, TorchrunRestartsAfterAWorkersCrashAndAReboot) {
  ASSERT_TRUE(succeeds(launch("train", twoNodes_ + " --max-restarts 2", "torchrun train.py model.pt 700")));
  ASSERT_TRUE(prints("step 100:"));
  const std::string crashed = nodeOf("train", 1);
  ASSERT_TRUE(succeeds(muster("workload exec train --rank 1 -- bash -c 'kill -KILL $(pgrep -f \"[-]u train.py\")'")));
  ASSERT_TRUE(prints("resuming at step"));
  EXPECT_EQ(nodeBlamedFor("train", 0), crashed);

  const std::string rebooted = nodeOf("train", 1);
  ASSERT_TRUE(succeeds(muster("fleet fail " + rebooted)));
  ASSERT_TRUE(succeeds(muster("fleet recover " + rebooted)));
  ASSERT_TRUE(prints("resuming at step", 2));
  EXPECT_EQ(nodeBlamedFor("train", 1), rebooted);
  EXPECT_TRUE(completes("train", 2));
  EXPECT_TRUE(prints("step 700:"));
}

// This comes early, since a claimant waits longer to evict on a cluster where much work has ended of late.
TEST_F(Training, TorchrunResumesAfterADrainAndAPreemption) {
  ASSERT_TRUE(succeeds(adapt()));
  ASSERT_TRUE(succeeds(launch("train", twoNodes_, "torchrun train.py model.pt 700")));
  ASSERT_TRUE(prints("step 100:"));
  ASSERT_TRUE(succeeds(muster("drain --timeout 2m " + nodeOf("train", 1))));
  ASSERT_TRUE(prints("resuming at step"));

  ASSERT_TRUE(succeeds(create("urgent", "--device-type l4-8 --num-nodes 2 --priority very-high", "true")));
  EXPECT_TRUE(completes("urgent"));
  ASSERT_TRUE(prints("resuming at step", 2));
  EXPECT_TRUE(completes("train"));
  EXPECT_TRUE(prints("saved a checkpoint", 2));
  EXPECT_TRUE(prints("step 700:"));
}

TEST_F(Training, HealsAfterAPowerCutAndAnUnhealthyGpu) {
  launchFragile(20);
  ASSERT_TRUE(prints("step 100:"));
  const std::string dead = nodeOf("train", 1);
  ASSERT_TRUE(succeeds(muster("fleet fail " + dead)));
  ASSERT_TRUE(prints("resuming at step"));
  EXPECT_FALSE(isOn(dead));
  ASSERT_TRUE(succeeds(muster("fleet recover " + dead)));

  const std::string ailing = nodeOf("train", 0);
  const std::string broken = local::RealNodes(cluster().processes()).logFolder(ailing) + "/../kubelet/broken-gpus";
  writeFile(broken, "3\n");
  EXPECT_TRUE(prints("resuming at step", 2));
  EXPECT_FALSE(isOn(ailing));
  std::filesystem::remove(broken);
  EXPECT_TRUE(goesOn());
  const std::string explained = muster("explain jobset/train").output;
  EXPECT_TRUE(explained.contains(dead + " was lost with that node") &&
              explained.contains(ailing + " has an accelerator that is unhealthy"))
      << explained;
}

TEST_F(Training, HealsWhenOneNodeCannotPull) {
  launchFragile(300, "30s");
  ASSERT_TRUE(prints("step 100:"));
  const std::string node = nodeOf("train", 1);
  startOnNode("break-pulls", node, "mv /node-etc/containerd/certs.d{,.off}");
  ASSERT_TRUE(hasRunOnNode("break-pulls"));
  // The job comes back to its nodes after a failure, except to the one where that began.
  ASSERT_TRUE(succeeds(muster("workload exec train --rank 0 -- bash -c 'kill -KILL $(pgrep -f \"[-]u train.py\")'")));
  EXPECT_TRUE(soon([] { return kubectl("events").output.contains("cannot pull its image"); }));
  EXPECT_TRUE(prints("resuming at step"));
  EXPECT_FALSE(isOn(node));
  startOnNode("mend-pulls", node, "mv /node-etc/containerd/certs.d{.off,}");
  EXPECT_TRUE(hasRunOnNode("mend-pulls"));
}

TEST_F(Training, LosesNothingToAMinuteOfSilenceOrAnOutageOfTheApiServer) {
  launchFragile(300);
  ASSERT_TRUE(prints("step 100:"));
  const std::string node = nodeOf("train", 1);
  const Value uid = podOf("train", 1)["metadata"]["uid"];
  const auto isReady = [&] {
    return dialect::isTrue(cluster().client().get(kube::resources::nodes().path({}, node)), "Ready");
  };
  startOnNode("silence", node, "k=$(pgrep -x kubelet); kill -STOP $k; sleep 115; kill -CONT $k");
  ASSERT_TRUE(soon([&] { return !isReady(); }));
  EXPECT_TRUE(muster("explain jobset/train").output.contains("muster gives that pod up in"));
  ASSERT_TRUE(soon(isReady));

  const std::vector<std::string> arguments = cluster().processes().argumentsOf("kube-apiserver");
  cluster().processes().stopProcess("kube-apiserver", 0);
  cluster().loop().runFor(70 * kSecond);
  cluster().processes().startProcess("kube-apiserver", arguments);
  ASSERT_TRUE(soon([] { return cluster().client().call(kube::Request::get("/readyz")).ok(); }));
  EXPECT_FALSE(cluster().eventually([&] { return podOf("train", 1)["metadata"]["uid"] != uid; }, kMinute));
  EXPECT_TRUE(goesOn());
  EXPECT_EQ(countIn("train.log", "resuming at step"), 0);
}

}  // namespace
}  // namespace muster::test
