#pragma once

#include <fmt/core.h>

#include <random>

#include "engine/engine.h"

// The nodes, queues and gangs on which the engine is measured alone.
namespace muster::made_up {

inline constexpr int kQueueCount = 1'000;
inline constexpr int64_t kGibibyte = int64_t{1} << 30;

inline Symbol nodeName(int index) { return fmt::format("node-{}", index); }
inline Symbol teamName(int index) { return fmt::format("team-{}", index); }

inline model::Node nodeAt(int index) {
  return {.name = nodeName(index),
          .labels = {{"kubernetes.io/hostname", nodeName(index)},
                     {"pool", index % 4 == 0 ? "a100" : "h100"},
                     {"rack", fmt::format("rack-{}", index / 32)},
                     {"zone", fmt::format("zone-{}", index / 32 % 4)}},
          .allocatable = {{"cpu", 96'000}, {"memory", 768 * kGibibyte}, {"pods", 110}, {model::kGpu, 8}}};
}

inline model::Needs needsOf(int gpus, int cpus, model::Labels selector = {}) {
  return {.requests = {{"cpu", cpus * 1000}, {"memory", cpus * 4 * kGibibyte}, {model::kGpu, gpus}},
          .nodes = {.selector = std::move(selector)}};
}

inline model::Queue gpuQueue(const Symbol& id, const Symbol& parent, double quota) {
  return {.id = id, .name = id.str(), .parent = parent, .allowances = {{model::kGpu, quota}}};
}

// Teams 1 to kQueueCount, in ten departments, with `quota` GPUs each.
inline std::vector<model::Queue> teams(double quota) {
  std::vector<model::Queue> queues;
  queues.reserve(10 + kQueueCount);
  const auto department = [](int index) { return fmt::format("department-{}", index % 10); };
  for (int index = 0; index < 10; ++index) queues.push_back(gpuQueue(department(index), {}, quota * kQueueCount / 10));
  for (int index = 1; index <= kQueueCount; ++index)
    queues.push_back(gpuQueue(teamName(index), department(index), quota));
  return queues;
}

// Gangs and their pods, for an engine that has no gang yet.
struct Backlog {
  std::vector<model::Gang> gangs;
  std::vector<model::Pod> pods;

  void moveInto(engine::Engine& engine) {
    for (model::Gang& gang : gangs) engine.addGang(std::move(gang));
    for (model::Pod& pod : pods) engine.addPod(std::move(pod));
  }
};

// Gangs of 1 to 128 workers in 13 shapes. Half have a launcher of another shape, and a quarter select a node pool.
inline Backlog mixedGangs(size_t podCount) {
  std::vector<model::SharedNeeds> workers;
  for (const model::Labels& selector : {model::Labels{}, model::Labels{{"pool", "h100"}}}) {
    for (const auto& [gpus, cpus] : {std::pair(0, 2), {0, 4}, {1, 4}, {1, 8}, {2, 16}, {8, 64}})
      workers.push_back(model::intern(needsOf(gpus, cpus, selector)));
  }
  const model::SharedNeeds share = model::intern({.requests = {{"cpu", 1000}}, .gpuShare = {1, 250}});
  const model::SharedNeeds launcher = model::intern(needsOf(0, 1));
  std::mt19937 random(1);
  std::discrete_distribution<int> shapes{30, 20, 18, 12, 4, 1, 15};
  std::discrete_distribution<int> doublings{40, 15, 15, 15, 8, 4, 2, 1};

  Backlog made;
  while (made.pods.size() < podCount) {
    const int shape = shapes(random);
    const model::SharedNeeds& needs = shape == 6 ? share : workers[shape + (random() % 4 == 0 ? 6 : 0)];
    const int count = std::min(1 << doublings(random), static_cast<int>(podCount - made.pods.size()));
    const bool led = count > 1 && random() % 2 == 0;
    model::Gang gang{.name = fmt::format("team/job-{}", made.gangs.size()), .subgroups = {{.minPods = count}}};
    if (led) gang.subgroups = {{}, {"launcher", 0, 1}, {"workers", 0, count - 1}};
    for (int rank = 0; rank < count; ++rank) {
      made.pods.push_back({.name = fmt::format("job-{}-{}", made.gangs.size(), rank),
                           .needs = led && rank == 0 ? launcher : needs,
                           .gang = static_cast<model::GangId>(made.gangs.size()),
                           .subgroup = led ? std::min(rank + 1, 2) : 0});
    }
    made.gangs.push_back(std::move(gang));
  }
  return made;
}

}  // namespace muster::made_up
