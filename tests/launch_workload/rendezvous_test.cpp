#include <filesystem>
#include <set>

#include "launch_workload/container.h"

namespace muster::test {
namespace {

manifest::Value jobSetRunning(const std::string& command, const std::string& flags) {
  return dry("workload create --workload w --docker-image i " + flags, {"--command", command}).object("JobSet");
}

const std::string kTorchrunFlags =
    "echo $PET_NNODES $PET_NODE_RANK ${PET_NPROC_PER_NODE-1} $PET_MASTER_ADDR:$PET_MASTER_PORT";

TEST(Rendezvous, TorchrunGetsTheSizeTheRankAndTheFirstPod) {
  const auto flagsOf = [](const std::string& flags, int job, int index) {
    return outputOf(containerOf(jobSetRunning(kTorchrunFlags, flags + " --env MASTER_PORT=7"), job, index));
  };
  EXPECT_EQ(flagsOf("--device-type l4-4 --num-nodes 3", 0, 2), "3 2 4 w-slice-job-0-0.w:7\n");
  EXPECT_EQ(flagsOf("--device-type l4-1", 0, 0), "1 0 1 localhost:7\n");
  EXPECT_EQ(flagsOf("--device-type n2-standard-32-2 --num-slices 3", 2, 1), "6 5 1 w-slice-job-0-0.w:7\n");
}

// Programs that were written for xpk look it up in DNS, or add the port themselves.
TEST(Rendezvous, JaxsCoordinatorAddressIsAHostAlone) {
  const manifest::Value jobSet = jobSetRunning("echo $JAX_COORDINATOR_ADDRESS", "--device-type l4-1 --num-nodes 2");
  EXPECT_EQ(outputOf(containerOf(jobSet)), "w-slice-job-0-0.w\n");
}

TEST(Rendezvous, TorchrunWaitsForItsWorkersThroughALongGracePeriod) {
  EXPECT_EQ(outputOf(asStarted({"--command", "echo $TORCH_ELASTIC_SHUTDOWN_TIMEOUT", "-tgps", "600"})), "600\n");
}

TEST(Rendezvous, WorkloadsOnTheHostsNetworkHavePortsOfTheirOwn) {
  const auto portsOf = [](const std::string& flags) {
    const std::string command = "echo $PET_MASTER_PORT $JAX_COORDINATOR_PORT";
    return shellWords(outputOf(containerOf(jobSetRunning(command, "--device-type l4-1 --num-nodes 2 " + flags))));
  };
  std::set<int> ports;
  for (const char* flags : {"", "--workload other", "--namespace other"}) {
    for (const std::string& port : portsOf(flags)) ports.insert(std::stoi(port));
  }
  EXPECT_EQ(ports.size(), 6);
}

// The suite Training runs the real JAX. Here a module in its place shows that the hook reaches it.
TEST(Rendezvous, JaxIsToldItsRankAndTheImagesOwnSitecustomizeStillRuns) {
  const ScratchFolder pod;
  const ScratchFolder image;
  const auto folderOf = [](const std::string& file) { return std::filesystem::path(file).parent_path().string(); };
  const std::string own = folderOf(image.write("sitecustomize.py", "print('own')"));
  std::filesystem::create_directories(own + "/jax/_src/clusters");
  image.write("jax/_src/clusters/k8s_cluster.py", R"(
class ClusterEnv:
    auto_detect_unset_distributed_params = staticmethod(lambda address: address)
class K8sCluster(ClusterEnv): pass)");
  const manifest::Value jobSet = jobSetRunning(
      "PYTHONPATH=${PYTHONPATH/#\\/etc\\/muster\\/python:/$MOUNT:} python3 -c 'from jax._src.clusters.k8s_cluster "
      "import K8sCluster as c; print(c.is_env_present(), c.get_process_count(), c.get_process_id(), "
      "c.auto_detect_unset_distributed_params(\"first\"))'",
      "--device-type n2-standard-32-2 --num-slices 3 --env JAX_COORDINATOR_PORT=7 --env PYTHONPATH=" + own);
  const manifest::Value hook = jobOf(jobSet)["template"]["metadata"]["annotations"]["muster.dev/sitecustomize"];
  Words container = containerOf(jobSet, 1, 1);
  container.insert(container.begin() + 1, "MOUNT=" + folderOf(pod.write("sitecustomize.py", std::string(hook.text()))));
  EXPECT_EQ(outputOf(container), "own\nTrue 6 3 first:7\n");
}

}  // namespace
}  // namespace muster::test
