#include "engine/generator.h"

namespace muster::test {

Generator::Generator(unsigned seed) : random_(seed) { features = {oneIn(3), oneIn(3), oneIn(3), oneIn(2), oneIn(2)}; }

model::Node Generator::node(int index) {
  model::Node made =
      gpuNode("n" + std::to_string(index), between(0, 4), {{"rack", "r" + std::to_string(between(0, 1))}});
  made.allocatable[0].value = between(2, 8) * 1000;
  made.allocatable.push_back({"example.com/fpga", between(0, 2)});
  if (oneIn(8)) made.allocatable[1].value = between(1, 3);
  if (!oneIn(10)) made.labels.push_back({"zone", "z" + std::to_string(between(0, 1))});
  if (oneIn(10)) made.taints.push_back({.key = "special"});
  made.cordoned = oneIn(20);
  return made;
}

model::PodMatcher Generator::matcher() {
  using Operator = model::Requirement::Operator;
  return {{{"app", oneIn(6) ? Operator::NotIn : Operator::In, {std::to_string(between(0, 2))}}}, {"default"}};
}

model::Needs Generator::needs() {
  model::Needs made = gpuNeeds(between(0, 2), between(1, 3));
  if (features.shares && oneIn(2)) {
    made.requests.pop_back();
    made.gpuShare = {oneIn(4) ? 2 : 1, between(2, 7) * 100};
  }
  if (oneIn(10)) made.requests.push_back({"example.com/fpga", 1});
  if (oneIn(8)) made.nodes.selector.push_back({"zone", "z0"});
  if (oneIn(10)) made.nodes.required = {{{{{"rack", model::Requirement::Operator::In, {"r1"}}}}}};
  if (oneIn(4)) made.nodes.tolerations.push_back({.key = "special", .anyValue = true});
  if (oneIn(8)) made.nodes.preferred.push_back({10, {{{"rack", model::Requirement::Operator::In, {"r0"}}}}});
  if (!features.podRules) return made;
  if (oneIn(8)) made.hostPorts.push_back({.protocol = "TCP", .port = 80});
  if (oneIn(4)) made.antiAffinity.push_back({matcher(), topologyKey()});
  if (oneIn(5)) made.affinity.push_back({matcher(), topologyKey()});
  if (oneIn(5)) made.spread.push_back({matcher(), topologyKey()});
  if (oneIn(8)) made.preferredPods.push_back({matcher(), topologyKey(), between(-1, 1) * 10});
  return made;
}

std::vector<model::Queue> Generator::queues() {
  std::vector<model::Queue> made;
  for (const char* name : {"org", "a", "b", "c"}) {
    model::Queue queue = gpuQueue(name, between(0, 5), oneIn(3) ? between(2, 8) : model::kUnlimited, between(0, 3));
    if (oneIn(3)) queue.allowances.push_back({"cpu", between(0, 8) * 1000.0, model::kUnlimited, 1});
    queue.priority = oneIn(4) ? 1 : 0;
    if (oneIn(6)) queue.reclaimMinRuntime = 2 * kMinute;
    made.push_back(queue);
  }
  made[1].parent = made[2].parent = "org";
  return made;
}

model::TopologyConstraint Generator::topology() {
  if (!features.topology || oneIn(2)) return {};
  return {{"zone", "rack"}, between(-1, 1), between(-1, 1)};
}

std::vector<model::Subgroup> Generator::subgroups(int pods) {
  std::vector<model::Subgroup> tree{{.minPods = oneIn(2) ? pods : between(1, pods), .topology = topology()}};
  if (!features.subgroups || pods < 2 || oneIn(3)) return tree;
  if (!oneIn(3)) tree[0].minPods = 0;
  const int count = between(2, 4);
  for (int index = 1; index <= count; ++index) {
    tree.push_back({"s" + std::to_string(index), index > 2 ? between(0, 1) : 0, between(oneIn(6) ? 0 : 1, 2),
                    model::kAllChildren, topology()});
  }
  for (const model::Subgroup& child : std::vector(tree.begin() + 1, tree.end())) {
    if (child.parent > 0) tree[child.parent].minPods = 0;
    if (oneIn(4)) tree[child.parent].minChildren = 1;
  }
  return tree;
}

model::GangId Generator::submit(World& world, int mostPods, int priority, Duration runFor) {
  const int pods = between(1, mostPods);
  model::Gang gang{.name = "g" + std::to_string(gangsMade_++), .subgroups = subgroups(pods), .priority = priority};
  if (features.queues) gang.queue = std::vector<Symbol>{"", "a", "a", "b", "b", "c", "c"}[between(0, 6)];
  gang.preemptible = gang.queue.empty() || !oneIn(8);
  gang.mayPreempt = !oneIn(10);
  std::vector<int> leaves;
  for (int index = 0; index < std::ssize(gang.subgroups); ++index) {
    leaves.push_back(index);
    std::erase(leaves, gang.subgroups[index].parent);
  }
  model::Pod pod{.namespaceName = "default", .gang = world.addGang(gang), .recreated = true};
  if (runFor < kNever && oneIn(2)) pod.timeLimit = runFor;
  pod.neverEnds = runFor == kNever;
  const bool alike = oneIn(2);
  for (int rank = 0; rank < pods; ++rank) {
    if (rank == 0 || (!alike && oneIn(2))) {
      pod.needs = model::intern(needs());
      pod.labels = std::make_shared<const model::Labels>(model::Labels{{"app", std::to_string(between(0, 2))}});
    }
    pod.name = gang.name + "-" + std::to_string(rank);
    pod.subgroup = leaves[rank % leaves.size()];
    pod.budget = oneIn(12) ? model::BudgetId{0} : model::kNone;
    world.addPod(pod, runFor);
  }
  return pod.gang;
}

}  // namespace muster::test
