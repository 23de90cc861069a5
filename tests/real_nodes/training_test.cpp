#include "manifest/yaml.h"
#include "real_nodes/workloads.h"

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

  // One process on each of two whole nodes, which leaves the machine time for the rest.
  const std::string twoNodes_ = "--device-type l4-8 --num-nodes 2 --env PET_NPROC_PER_NODE=1";
};

TEST_F(Training, TorchrunHasAProcessForEachGpu) {
  ASSERT_TRUE(succeeds(launch("train", "--device-type l4-2 --num-nodes 2", "torchrun train.py model.pt 5")));
  EXPECT_TRUE(completes("train"));
  EXPECT_TRUE(prints("starting at step 0, in 4 processes"));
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

}  // namespace
}  // namespace muster::test
