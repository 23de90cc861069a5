// usage: growth_benchmark CASE NODES
// Gives the engine that many nodes and ten times the pods, and prints its CPU seconds and the bytes that it then holds.
#include <malloc.h>

#include <algorithm>
#include <ctime>
#include <functional>
#include <map>

#include "made_up_cluster.h"

namespace muster {
namespace {

using namespace made_up;

struct Input {
  int nodes = 0;
  std::vector<model::Queue> queues;
  Backlog backlog;
};

void changeNeeds(model::Pod& pod, const std::function<void(model::Needs&)>& change) {
  model::Needs needs = *pod.needs;
  change(needs);
  pod.needs = model::intern(std::move(needs));
}

// Every pod gets a rule about its own job. Lone pods belong to four services instead, which grow with the cluster.
void addRules(Input& input, const std::function<void(model::Needs&, const model::PodMatcher&)>& add) {
  std::shared_ptr<const model::Labels> labels;
  model::GangId labelled = model::kNone;
  for (model::Pod& pod : input.backlog.pods) {
    const bool lone = input.backlog.gangs[pod.gang].subgroups[0].minPods == 1;
    const Symbol app = lone ? fmt::format("service-{}", pod.gang % 4) : fmt::format("job-{}", pod.gang);
    if (std::exchange(labelled, pod.gang) != pod.gang)
      labels = std::make_shared<const model::Labels>(model::Labels{{"app", app}});
    pod.labels = labels;
    const model::PodMatcher peers{{{"app", model::Requirement::Operator::In, {app}}}, {pod.namespaceName}};
    changeNeeds(pod, [&](model::Needs& needs) { add(needs, peers); });
  }
}

void requireRacks(Input& input) {
  input.queues = teams(input.nodes * 8.0 / kQueueCount);
  std::vector<int> sizes(input.backlog.gangs.size());
  for (const model::Pod& pod : input.backlog.pods) ++sizes[pod.gang];
  for (int index = 0; model::Gang & gang : input.backlog.gangs) {
    gang.queue = teamName(1 + index % kQueueCount);
    gang.subgroups[0].topology = {.levels = {"rack"}, .required = sizes[index++] <= 16 ? 0 : -1, .preferred = 0};
  }
}

void forbidSharedHosts(Input& input) {
  addRules(input, [](model::Needs& needs, const model::PodMatcher& peers) {
    needs.antiAffinity = {{peers, "kubernetes.io/hostname"}};
  });
}

void spreadOverZonesAndHosts(Input& input) {
  addRules(input, [](model::Needs& needs, const model::PodMatcher& peers) {
    needs.spread = {{peers, "zone"}, {peers, "kubernetes.io/hostname"}};
  });
}

void selectHosts(Input& input) {
  // A stride that is prime to every power of ten, so that neighbours in line are far apart in memory.
  constexpr int64_t kStride = 7'919;
  for (int64_t index = 0; model::Pod & pod : input.backlog.pods) {
    changeNeeds(pod, [&](model::Needs& needs) {
      needs = needsOf(index < input.nodes * int64_t{8} ? 1 : 0, 8,
                      {{"kubernetes.io/hostname", nodeName(static_cast<int>(index * kStride % input.nodes))}});
    });
    ++index;
  }
}

void varyRequests(Input& input) {
  for (int64_t index = 0; model::Pod & pod : input.backlog.pods)
    changeNeeds(pod, [&](model::Needs& needs) { model::amountFor(needs.requests, model::kMemory) += ++index; });
}

// Half the teams hold every GPU, in gangs of four. The other half then ask for a quarter of them, in gangs of 1 to 16.
void fillAndReclaim(Input& input) {
  input.queues = teams(input.nodes * 8.0 / kQueueCount);
  Backlog& made = input.backlog = {};
  const model::SharedNeeds needs = model::intern(needsOf(1, 8));
  std::mt19937 random(3);
  const auto addGang = [&](int team, int count, const std::function<void(model::Pod&)>& shape) {
    const std::string name = fmt::format("job-{}", made.gangs.size());
    for (int rank = 0; rank < count; ++rank) {
      made.pods.push_back({.name = fmt::format("{}-{}", name, rank),
                           .needs = needs,
                           .gang = static_cast<model::GangId>(made.gangs.size())});
      shape(made.pods.back());
    }
    made.gangs.push_back({.name = name, .subgroups = {{.minPods = count}}, .queue = teamName(team)});
  };
  for (int index = 0; index < input.nodes * 2; ++index) {
    const auto started = static_cast<Time>(random() % kHour);
    addGang(2 + 2 * (index % (kQueueCount / 2)), 4, [&](model::Pod& pod) {
      pod.state = model::PodState::Bound;
      pod.node = nodeName(index / 2);
      pod.started = started;
    });
  }
  for (int index = 0; std::ssize(made.pods) < input.nodes * int64_t{10}; ++index)
    addGang(1 + 2 * (index % (kQueueCount / 2)), 1 << random() % 5, [](model::Pod&) {});
}

size_t heapBytes() {
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

// scripts/check-instructions counts what runs under this name.
[[gnu::noinline]] model::Decisions runEngine(engine::Engine& engine, const std::vector<model::Node>& nodes,
                                             Input& input) {
  engine.setQueues(input.queues);
  for (const model::Node& node : nodes) engine.setNode(node);
  input.backlog.moveInto(engine);
  return engine.decide(2 * kHour);
}

void measure(const std::function<void(Input&)>& prepare, int nodeCount) {
  const size_t before = heapBytes();
  engine::Engine engine({});
  double seconds = 0;
  size_t pending = 0;
  size_t placed = 0;
  {
    Input input{nodeCount, {}, mixedGangs(nodeCount * size_t{10})};
    prepare(input);
    std::vector<model::Node> nodes;
    nodes.reserve(nodeCount);
    for (int index = 0; index < nodeCount; ++index) nodes.push_back(nodeAt(index));
    pending = std::ranges::count(input.backlog.pods, model::PodState::Pending, &model::Pod::state);

    const std::clock_t start = std::clock();
    const model::Decisions decisions = runEngine(engine, nodes, input);
    seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
    placed = decisions.bindings.size() + decisions.nominations.size();
  }
  fmt::print(R"({{"seconds": {:.4f}, "bytes": {}, "pending": {}, "placed": {}}})"
             "\n",
             seconds, heapBytes() - before, pending, placed);
  // Tearing the engine down is no part of the work.
  std::fflush(stdout);
  std::_Exit(0);
}

}  // namespace
}  // namespace muster

int main(int count, char** arguments) {
  using namespace muster;
  const std::map<std::string_view, std::function<void(Input&)>> cases{{"plain", [](Input&) {}},
                                                                      {"racks", requireRacks},
                                                                      {"anti-affinity", forbidSharedHosts},
                                                                      {"spread", spreadOverZonesAndHosts},
                                                                      {"hostname", selectHosts},
                                                                      {"requests", varyRequests},
                                                                      {"reclaim", fillAndReclaim}};
  const auto chosen = count == 3 ? cases.find(arguments[1]) : cases.end();
  if (chosen == cases.end()) {
    fmt::print(stderr, "usage: growth_benchmark CASE NODES\n");
    return 2;
  }
  measure(chosen->second, std::stoi(arguments[2]));
}
