#include <fmt/core.h>
#include <gtest/gtest.h>
#include <malloc.h>

#include <array>
#include <map>

#include "control/controller.h"
#include "manifest/yaml.h"
#include "support/seeds.h"

namespace muster::control {
namespace {

// Gangs come and go as they do under serve, each with names, labels and requests that no earlier one had.
class Turnover {
 public:
  static constexpr int kGangs = 25;
  static constexpr int kGangSize = 8;

  Turnover() {
    controller_.keepReports();
    manifest::Value node = manifest::parseYaml("status: {allocatable: {cpu: 64, memory: 1Ti, nvidia.com/gpu: 8}}");
    // One gang of each wave finds no room.
    for (int index = 1; index < kGangs; ++index) {
      node.at("metadata").at("name") = fmt::format("node-{}", index);
      controller_.apply(kindFor(Role::Node), node);
    }
  }

  // Returns how many pods were bound.
  int playWave() {
    std::map<std::string, manifest::Value> pods;
    std::vector<std::string> groups;
    for (int gang = 0; gang < kGangs; ++gang) {
      const std::string& group = groups.emplace_back(fmt::format("job-{}", ++serial_));
      controller_.apply(
          *findKind("scheduling.x-k8s.io/v1alpha1", "PodGroup"),
          manifest::parseYaml(fmt::format(
              "{{metadata: {{name: {0}, namespace: a, uid: {0}}}, spec: {{minMember: {1}}}}}", group, kGangSize)),
          now_);
      manifest::Value pod = manifest::parseYaml(fmt::format(R"(
metadata: {{namespace: a, labels: {{scheduling.x-k8s.io/pod-group: {0}}}}}
spec:
  tolerations: [{{key: {0}, operator: Exists}}]
  containers: [{{name: main, resources: {{limits: {{memory: {1}Ki, nvidia.com/gpu: 1}}}}}}])",
                                                            group, serial_));
      for (int rank = 0; rank < kGangSize; ++rank) {
        const std::string name = fmt::format("{}-{}", group, rank);
        pod.at("metadata").at("name") = name;
        pod.at("metadata").at("uid") = name;
        controller_.apply(kindFor(Role::Pod), pods[name] = pod, now_);
      }
    }
    int bound = 0;
    for (const Write& write : step()) {
      const Bind& bind = std::get<Bind>(write.action);
      controller_.settle(write.id, WriteOutcome::Done);
      pods[bind.pod.name].at("spec").at("nodeName") = bind.node.view();
      controller_.apply(kindFor(Role::Pod), pods[bind.pod.name], now_);
      ++bound;
    }
    step();
    for (const auto& [name, pod] : pods) controller_.remove(kindFor(Role::Pod), "a", name);
    for (const std::string& group : groups)
      controller_.remove(*findKind("scheduling.x-k8s.io/v1alpha1", "PodGroup"), "a", group);
    step();
    return bound;
  }

 private:
  std::vector<Write> step() {
    Step next = controller_.step(now_ += 10 * kSecond);
    controller_.takeReports(now_, 10'000);
    return std::move(next.writes);
  }

  Controller controller_{control::Options()};
  Time now_ = 0;
  int serial_ = 0;
};

// MUSTER_SEED_FACTOR=5 makes it 200,000 pods.
TEST(Memory, IsFlatWhilePodsComeAndGo) {
  const auto heap = [] { return mallinfo2().uordblks + mallinfo2().hblkhd; };
  if (heap() == 0) GTEST_SKIP() << "a sanitizer has the heap";
  Turnover turnover;
  const unsigned waves = test::seedCount(100);
  // Caches fill and are swept, so the peaks of two halves are compared.
  std::array<size_t, 2> peaks{};
  for (unsigned wave = 0; wave < 2 * waves; ++wave) {
    ASSERT_EQ(turnover.playWave(), (Turnover::kGangs - 1) * Turnover::kGangSize);
    peaks[wave / waves] = std::max(peaks[wave / waves], heap());
  }
  const size_t pods = size_t{waves} * Turnover::kGangs * Turnover::kGangSize;
  fmt::print("the heap peaked at {} KiB over {} pods, and at {} KiB over as many more\n", peaks[0] >> 10, pods,
             peaks[1] >> 10);
  EXPECT_LT(peaks[1], peaks[0] + 2 * pods);
}

}  // namespace
}  // namespace muster::control
