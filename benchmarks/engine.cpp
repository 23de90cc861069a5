// Times the engine alone, on made-up clusters of 10,000 nodes with 8 GPUs. Taking in the changes counts too.
#include "engine/engine.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <random>

#include "base/error.h"

namespace muster {
namespace {

constexpr int kNodeCount = 10'000;
constexpr int kQueueCount = 1'000;
constexpr int64_t kGibibyte = int64_t{1} << 30;

double secondsFor(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

model::Node nodeAt(int index) {
  const std::string name = fmt::format("node-{}", index);
  return {.name = name,
          .labels = {{"kubernetes.io/hostname", name}, {"pool", index % 4 == 0 ? "a100" : "h100"}},
          .allocatable = {{"cpu", 96'000}, {"memory", 768 * kGibibyte}, {"pods", 110}, {model::kGpu, 8}}};
}

model::SharedNeeds needsOf(int gpus, int cpus, model::Labels selector = {}, int64_t extraBytes = 0) {
  return model::intern(
      {.requests = {{"cpu", cpus * 1000}, {"memory", cpus * 4 * kGibibyte + extraBytes}, {model::kGpu, gpus}},
       .nodes = {.selector = std::move(selector)}});
}

// Gangs of 1 to 128 workers in 13 shapes. Half have a launcher of another shape, and a quarter select a node pool.
double placeMixedGangs() {
  constexpr size_t kPodCount = 100'000;
  std::vector<model::SharedNeeds> workers;
  for (const model::Labels& selector : {model::Labels{}, model::Labels{{"pool", "h100"}}}) {
    for (const auto& [gpus, cpus] : {std::pair(0, 2), {0, 4}, {1, 4}, {1, 8}, {2, 16}, {8, 64}})
      workers.push_back(needsOf(gpus, cpus, selector));
  }
  const model::SharedNeeds share = model::intern({.requests = {{"cpu", 1000}}, .gpuShare = {1, 250}});
  const model::SharedNeeds launcher = needsOf(0, 1);
  std::mt19937 random(1);
  std::discrete_distribution<int> shapes{30, 20, 18, 12, 4, 1, 15};
  std::discrete_distribution<int> doublings{40, 15, 15, 15, 8, 4, 2, 1};

  std::vector<model::Gang> gangs;
  std::vector<model::Pod> pods;
  while (pods.size() < kPodCount) {
    const int shape = shapes(random);
    const model::SharedNeeds& needs = shape == 6 ? share : workers[shape + (random() % 4 == 0 ? 6 : 0)];
    const int count = std::min(1 << doublings(random), static_cast<int>(kPodCount - pods.size()));
    const bool led = count > 1 && random() % 2 == 0;
    model::Gang gang{.name = fmt::format("team/job-{}", gangs.size()), .subgroups = {{.minPods = count}}};
    if (led) gang.subgroups = {{}, {"launcher", 0, 1}, {"workers", 0, count - 1}};
    for (int rank = 0; rank < count; ++rank) {
      pods.push_back({.name = fmt::format("job-{}-{}", gangs.size(), rank),
                      .needs = led && rank == 0 ? launcher : needs,
                      .gang = static_cast<model::GangId>(gangs.size()),
                      .subgroup = led ? std::min(rank + 1, 2) : 0});
    }
    gangs.push_back(std::move(gang));
  }
  std::vector<model::Node> nodes;
  nodes.reserve(kNodeCount);
  for (int index = 0; index < kNodeCount; ++index) nodes.push_back(nodeAt(index));

  engine::Engine engine({});
  return secondsFor([&] {
    for (const model::Node& node : nodes) engine.setNode(node);
    for (model::Gang& gang : gangs) engine.addGang(std::move(gang));
    for (model::Pod& pod : pods) engine.addPod(std::move(pod));
    if (const size_t bound = engine.decide(0).bindings.size(); bound != kPodCount)
      fail("only {} pods were bound", bound);
  });
}

Symbol queueAt(int index) { return fmt::format("team-{}", index); }

// Every GPU is taken by a one-GPU pod. Ten departments hold 100 teams each, whose quotas are `quota` GPUs; team 0, in
// a department of its own, runs nothing and has the rest.
std::vector<model::PodId> fillCluster(engine::Engine& engine, double quota, bool onePinnedPerNode) {
  const auto queue = [](const Symbol& id, const Symbol& parent, double gpus) {
    return model::Queue{.id = id, .name = id.str(), .parent = parent, .allowances = {{model::kGpu, gpus}}};
  };
  std::vector<model::Queue> queues{queue(queueAt(0), {}, kNodeCount * 8 - quota * kQueueCount)};
  for (int index = 0; index < 10; ++index)
    queues.push_back(queue(fmt::format("department-{}", index), {}, quota * 100));
  for (int index = 1; index <= kQueueCount; ++index)
    queues.push_back(queue(queueAt(index), fmt::format("department-{}", index % 10), quota));
  engine.setQueues(queues);

  std::mt19937 random(2);
  std::vector<model::PodId> pods;
  const model::SharedNeeds needs = needsOf(1, 8);
  for (int index = 0; index < kNodeCount * 8; ++index) {
    if (index % 8 == 0) engine.setNode(nodeAt(index / 8));
    const std::string name = fmt::format("job-{}", index);
    const model::GangId gang =
        engine.addGang({.name = name, .queue = queueAt(1 + static_cast<int>(random() % kQueueCount))});
    pods.push_back(engine.addPod({.name = name,
                                  .needs = needs,
                                  .gang = gang,
                                  .state = model::PodState::Bound,
                                  .node = fmt::format("node-{}", index / 8),
                                  .started = static_cast<Time>(random() % kHour),
                                  .evictable = !onePinnedPerNode || index % 8 != 7}));
  }
  engine.decide(kHour);
  return pods;
}

double reclaimForLargeGang() {
  constexpr int kMembers = 1'000;
  engine::Engine engine({});
  fillCluster(engine, 60, false);
  return secondsFor([&] {
    const model::GangId gang =
        engine.addGang({.name = "large", .subgroups = {{.minPods = kMembers}}, .queue = queueAt(0)});
    const model::SharedNeeds needs = needsOf(8, 64);
    for (int rank = 0; rank < kMembers; ++rank)
      engine.addPod({.name = fmt::format("large-{}", rank), .needs = needs, .gang = gang});
    const model::Decisions decisions = engine.decide(kHour + kMinute);
    if (decisions.nominations.size() != kMembers || decisions.evictions.size() != 8 * kMembers) {
      fail("{} pods got room from {} victims", decisions.nominations.size(), decisions.evictions.size());
    }
  });
}

// 100,000 whole-node pods wait across the queues, while one pod ends on each node in turn, 100 a second. Half the
// queues are above quota, so the others keep trying to reclaim, but one pod on each node cannot be evicted.
double finishBehindBacklog(bool distinctRequests) {
  constexpr int kWaiting = 100'000;
  engine::Engine engine({});
  const std::vector<model::PodId> running = fillCluster(engine, 80, true);
  Time now = kHour;
  for (int index = 0; index < kWaiting; ++index) {
    const std::string name = fmt::format("waiting-{}", index);
    const model::GangId gang =
        engine.addGang({.name = name, .queue = queueAt(1 + index % kQueueCount), .created = now});
    engine.addPod(
        {.name = name, .needs = needsOf(8, 64, {}, distinctRequests ? index : 0), .gang = gang, .created = now});
  }
  size_t decided = engine.decide(now).bindings.size();
  const double seconds = secondsFor([&] {
    for (int node = 0; node < kNodeCount; ++node) {
      const model::GangId gang = engine.pod(running[node * 8]).gang;
      engine.removePod(running[node * 8]);
      engine.removeGang(gang);
      const model::Decisions decisions = engine.decide(now += 10);
      decided += decisions.bindings.size() + decisions.evictions.size();
      if (engine.nextDecision() <= now) decided += engine.decide(now).evictions.size();
    }
  });
  if (decided > 0) fail("the backlog moved");
  return seconds / kNodeCount;
}

}  // namespace
}  // namespace muster

int main(int count, char** arguments) {
  struct Case {
    std::string_view name;
    std::string_view description;
    std::function<double()> run;
    double scale;
    std::string_view unit;
  };
  const std::vector<Case> cases{
      {"place", "100,000 pods in mixed gangs", muster::placeMixedGangs, 1e3, "ms"},
      {"reclaim", "a 1,000-pod gang reclaims 8,000 pods from 1,000 queues", muster::reclaimForLargeGang, 1e3, "ms"},
      {"finish", "one finish behind 100,000 like pods", [] { return muster::finishBehindBacklog(false); }, 1e6, "µs"},
      {"finish-distinct", "the same, each with another request", [] { return muster::finishBehindBacklog(true); }, 1e6,
       "µs"},
  };
  for (const Case& it : cases) {
    if (count > 1 && it.name != arguments[1]) continue;
    std::array<double, 5> results{};
    for (double& result : results) result = it.run() * it.scale;
    std::ranges::sort(results);
    fmt::print("{:<16} {:<56} {:7.1f} {} (median of 5; {:.1f} to {:.1f})\n", it.name, it.description, results[2],
               it.unit, results.front(), results.back());
  }
}
