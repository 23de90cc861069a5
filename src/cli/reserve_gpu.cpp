#include <algorithm>

#include "base/log.h"
#include "base/process.h"
#include "base/signals.h"
#include "cli/cluster_flags.h"
#include "dialect/core/gpu_share.h"
#include "kube/client.h"
#include "serve/gpu_reservations.h"

namespace muster::cli {
namespace {

// The NVIDIA runtime puts nvidia-smi into a container that has a GPU, and lets it see that one only.
std::string ownGpu() {
  const RunResult listed =
      runProgram({"nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"}, {.timeout = kMinute});
  if (listed.exitCode != 0) fail("nvidia-smi failed: {}{}", listed.output, listed.errors);
  if (!listed.output.starts_with("GPU-") || std::ranges::count(listed.output, '\n') != 1) {
    fail("expected to see exactly one GPU, and nvidia-smi lists: {}", listed.output);
  }
  return listed.output.substr(0, listed.output.find('\n'));
}

int holdGpu(const ClusterFlags& cluster, const std::string& pod) {
  catchStopSignals();
  const std::string device = ownGpu();
  manifest::Value patch;
  patch.at("metadata").at("annotations").at(serve::kDeviceAnnotation) = device;
  kube::EventLoop loop;
  kube::Client client(loop, cluster.load());
  const std::string path = kube::resources::pods().path(dialect::kai::kReservationNamespace, pod);
  client.call(kube::Request::patch(path, patch)).check();
  log::info("holding {}", device);
  loop.run();
  return 0;
}

void addReserveGpu(Command root) {
  static ClusterFlags cluster;
  static std::string pod;
  Command command = root.subcommand("reserve-gpu", "What a GPU reservation pod runs: report its device, and wait");
  command.option("POD", pod, "The pod's own name").required();
  cluster.addTo(command);
  command.run([] { return holdGpu(cluster, pod); });
}

const Registration kReserveGpuRegistration(900, addReserveGpu);

}  // namespace
}  // namespace muster::cli
