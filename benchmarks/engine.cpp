// Times the engine alone, on made-up clusters of 10,000 nodes with 8 GPUs. Taking in the changes counts too.
#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <random>

#include "base/error.h"
#include "made_up_cluster.h"

namespace muster {
namespace {

using namespace made_up;

constexpr int kNodeCount = 10'000;

double secondsFor(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double placeMixedGangs() {
  constexpr size_t kPodCount = 100'000;
  Backlog backlog = mixedGangs(kPodCount);
  std::vector<model::Node> nodes;
  nodes.reserve(kNodeCount);
  for (int index = 0; index < kNodeCount; ++index) nodes.push_back(nodeAt(index));

  engine::Engine engine({});
  return secondsFor([&] {
    for (const model::Node& node : nodes) engine.setNode(node);
    backlog.moveInto(engine);
    if (const size_t bound = engine.decide(0).bindings.size(); bound != kPodCount)
      fail("only {} pods were bound", bound);
  });
}

// Every GPU is taken by a one-GPU pod. Ten departments hold 100 teams each, whose quotas are `quota` GPUs; team 0, in
// a department of its own, runs nothing and has the rest.
std::vector<model::PodId> fillCluster(engine::Engine& engine, double quota, bool onePinnedPerNode) {
  std::vector<model::Queue> queues = teams(quota);
  queues.push_back(gpuQueue(teamName(0), {}, kNodeCount * 8 - quota * kQueueCount));
  engine.setQueues(queues);

  std::mt19937 random(2);
  std::vector<model::PodId> pods;
  const model::SharedNeeds needs = model::intern(needsOf(1, 8));
  for (int index = 0; index < kNodeCount * 8; ++index) {
    if (index % 8 == 0) engine.setNode(nodeAt(index / 8));
    const std::string name = fmt::format("job-{}", index);
    const model::GangId gang =
        engine.addGang({.name = name, .queue = teamName(1 + static_cast<int>(random() % kQueueCount))});
    pods.push_back(engine.addPod({.name = name,
                                  .needs = needs,
                                  .gang = gang,
                                  .state = model::PodState::Bound,
                                  .node = nodeName(index / 8),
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
        engine.addGang({.name = "large", .subgroups = {{.minPods = kMembers}}, .queue = teamName(0)});
    const model::SharedNeeds needs = model::intern(needsOf(8, 64));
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
        engine.addGang({.name = name, .queue = teamName(1 + index % kQueueCount), .created = now});
    model::Needs needs = needsOf(8, 64);
    model::amountFor(needs.requests, model::kMemory) += distinctRequests ? index : 0;
    engine.addPod({.name = name, .needs = model::intern(std::move(needs)), .gang = gang, .created = now});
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
