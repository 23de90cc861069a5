#include "real_nodes/support.h"

#include <filesystem>

#include "base/certificates.h"
#include "local/real_nodes.h"

namespace muster::test {
namespace {

std::unique_ptr<LiveCluster> suitesCluster;

}  // namespace

std::string obstacleHere() { return local::obstacleToRealNodes(ScratchFolder().path()); }

std::string trainingEnvironment() {
  const char* folder = std::getenv("MUSTER_TRAINING_ENV");
  return folder != nullptr ? folder : "";
}

std::string imageNamed(std::string_view name) { return fmt::format("{}/{}", local::kRegistry, name); }

local::ClusterOptions OnRealNodes::options() const {
  local::ClusterOptions options{.fleet = {.gpus = 8}, .realNodes = 3};
  if (!trainingEnvironment().empty()) options.sharedFolder = std::filesystem::path(trainingEnvironment()).parent_path();
  return options;
}

void OnRealNodes::SetUp() {
  if (const std::string obstacle = obstacleHere(); !obstacle.empty()) GTEST_SKIP() << obstacle;
  if (!suitesCluster) suitesCluster = std::make_unique<LiveCluster>(options());
  shared_ = fmt::format("{}/test-{}", cluster().processes().sharedFolder(options()), randomHex(4));
  std::filesystem::create_directory(shared_);
  std::filesystem::permissions(shared_, std::filesystem::perms::all);
}

void OnRealNodes::TearDown() {
  if (shared_.empty()) return;
  if (HasFailure()) {
    fmt::print(
        stderr, "{}{}{}", cluster().kubectl({"get", "nodes,jobsets,pods", "-A", "-o", "wide"}).output,
        cluster().kubectl({"events", "--types=Warning", "-A"}).output,
        cluster().kubectl({"logs", "-n", "kube-system", "-l", "app.kubernetes.io/name=muster", "--tail=30"}).output);
  }
  // A pod that is still stopping may write to it.
  std::error_code busy;
  std::filesystem::remove_all(shared_, busy);
}

void OnRealNodes::TearDownTestSuite() { suitesCluster.reset(); }

LiveCluster& OnRealNodes::cluster() { return *suitesCluster; }

}  // namespace muster::test
