#include "engine/world.h"

#include <fmt/core.h>

#include <algorithm>

namespace muster::test {

using model::PodState;

model::Node gpuNode(const std::string& name, int gpus, model::Labels labels) {
  labels.push_back({"kubernetes.io/hostname", name});
  return {
      .name = name, .labels = std::move(labels), .allocatable = {{"cpu", 64'000}, {"pods", 110}, {model::kGpu, gpus}}};
}

model::Needs gpuNeeds(int gpus, int cpus) { return {.requests = {{"cpu", cpus * 1000}, {model::kGpu, gpus}}}; }

model::Queue gpuQueue(const std::string& name, double quota, double limit, double weight) {
  return {.id = name, .name = name, .family = "test", .allowances = {{model::kGpu, quota, limit, weight}}};
}

void World::setNode(const model::Node& node) {
  state.nodes[node.name.str()] = node;
  engine.setNode(node);
}

void World::removeNode(const std::string& name) {
  state.nodes.erase(name);
  engine.removeNode(name);
  for (const auto& [id, pod] : std::map(state.pods)) {
    if (pod.node.view() != name || pod.state == PodState::Succeeded) continue;
    state.pods[id].state = PodState::Terminating;
    state.pods[id].goneBy = now;
  }
  endDuePods();
}

void World::setQueues(const std::vector<model::Queue>& queues) {
  state.queues = queues;
  engine.setQueues(queues);
}

void World::setBudget(model::BudgetId id, int allowed) {
  budgets_[id] = allowed;
  engine.setBudget(id, allowed);
}

model::GangId World::addGang(model::Gang gang) {
  gang.created = now;
  const model::GangId id = engine.addGang(gang);
  state.gangs[id] = std::move(gang);
  return id;
}

model::PodId World::addPod(model::Pod pod, Duration runFor) {
  if (pod.created == 0) pod.created = now;
  const model::PodId id = engine.addPod(pod);
  state.pods[id] = std::move(pod);
  runFor_[id] = runFor;
  return id;
}

void World::removePod(model::PodId id) {
  engine.removePod(id);
  state.pods.erase(id);
  nominated.erase(id);
}

model::GangId World::submit(model::Gang gang, int pods, const model::Needs& needs, model::Pod pattern,
                            Duration runFor) {
  if (gang.subgroups[0].minPods == 1) gang.subgroups[0].minPods = pods;
  pattern.gang = addGang(gang);
  pattern.needs = model::intern(needs);
  for (int rank = 0; rank < pods; ++rank) {
    pattern.name = fmt::format("{}-{}", gang.name, rank);
    addPod(pattern, runFor);
  }
  return pattern.gang;
}

void World::decide() {
  const model::Decisions decisions = engine.decide(now);
  engine.checkInvariants();
  for (const auto& [pod, node] : decisions.nominations) {
    log.push_back(fmt::format("{} hold {} {}", now, state.pods.at(pod).name, node.view()));
    nominated[pod] = node;
    if (node.empty()) nominated.erase(pod);
  }
  for (const model::Binding& binding : decisions.bindings) applyBinding(binding, decisions);
  for (const model::Binding& binding : decisions.bindings) {
    if (!isInWholeSubgroups(state, binding.pod))
      faults.push_back(state.pods.at(binding.pod).name + " started without its gang");
  }
  const Snapshot before = decisions.evictions.empty() ? Snapshot() : state;
  for (const model::Eviction& eviction : decisions.evictions) applyEviction(eviction, before);
}

void World::applyBinding(const model::Binding& binding, const model::Decisions& batch) {
  const auto& [id, node, gpus] = binding;
  model::Pod& pod = state.pods.at(id);
  log.push_back(fmt::format("{} bind {} {}", now, pod.name, node.view()));
  std::string why = whyNotBindable(state, id, node.str(), gpus);
  // Spread counts no terminating pod, and the batch's first evictions may have come before this bind.
  Snapshot later = why == "spread" ? state : Snapshot();
  for (auto eviction = batch.evictions.begin(); why == "spread" && eviction != batch.evictions.end(); ++eviction) {
    for (const model::PodId victim : eviction->pods) later.pods.at(victim).state = PodState::Terminating;
    why = whyNotBindable(later, id, node.str(), gpus);
  }
  if (!why.empty()) faults.push_back(log.back() + ": " + why);
  pod.state = PodState::Bound;
  pod.node = node;
  pod.started = now;
  if (pod.needs->gpuShare.devices > 0) pod.gpus = gpus;
  nominated.erase(id);
}

void World::applyEviction(const model::Eviction& eviction, const Snapshot& before) {
  evictions.push_back(eviction);
  std::vector<model::PodId> wereWhole = podsOf(eviction.gang);
  std::erase_if(wereWhole, [&](model::PodId id) { return !isInWholeSubgroups(state, id); });
  for (const model::PodId id : eviction.pods) {
    model::Pod& pod = state.pods.at(id);
    log.push_back(fmt::format("{} evict {}: {}", now, pod.name, eviction.message));
    if (pod.state != PodState::Bound || pod.gang != eviction.gang || !pod.evictable)
      faults.push_back(log.back() + ": no victim");
    if (pod.budget != model::kNone && --budgets_[pod.budget] < 0) faults.push_back(log.back() + ": over its budget");
    pod.state = PodState::Terminating;
    pod.goneBy = now + pod.gracePeriod;
  }
  for (const model::PodId id : wereWhole) {
    if (state.pods.at(id).state == PodState::Bound && !isInWholeSubgroups(state, id))
      faults.push_back(log.back() + ": broke its gang");
  }
  if (eviction.claimant != model::kNone) checkGrounds(eviction, before);
}

void World::checkGrounds(const model::Eviction& eviction, const Snapshot& before) {
  const model::Gang& victim = state.gangs.at(eviction.gang);
  const model::Gang& claimant = state.gangs.at(eviction.claimant);
  if (!victim.preemptible || !claimant.mayPreempt) faults.push_back(log.back() + ": not allowed");
  if (eviction.cause == model::EvictionCause::Preempted &&
      (victim.queue != claimant.queue || victim.priority >= claimant.priority)) {
    faults.push_back(log.back() + ": not outranked");
  }
  if (victim.queue == claimant.queue || victim.queue.empty()) return;
  const model::Queue& queue = *std::ranges::find(state.queues, victim.queue, &model::Queue::id);

  const auto isOver = [&](const model::Allowance& it) {
    return usedBy(before, queue.id, it.resource, false) > it.quota;
  };
  if (std::ranges::none_of(queue.allowances, isOver)) faults.push_back(log.back() + ": inside its guarantee");
}

Time World::nextEnd() const {
  Time next = kNever;
  for (const auto& [id, pod] : state.pods) {
    if (pod.state == PodState::Terminating) next = std::min(next, pod.goneBy);
    if (pod.state == PodState::Bound) next = std::min(next, pod.started + runFor_.at(id));
  }
  return next;
}

void World::endDuePods() {
  for (auto [id, pod] : std::map(state.pods)) {
    if (pod.state == PodState::Bound && pod.started + runFor_[id] <= now) {
      pod.state = state.pods[id].state = PodState::Succeeded;
      engine.updatePod(id, pod);
    } else if (pod.state == PodState::Terminating && pod.goneBy <= now) {
      removePod(id);
      std::tie(pod.state, pod.node, pod.gpus, pod.created) =
          std::tuple(PodState::Pending, Symbol(), std::vector<int>(), now);
      if (pod.recreated) addPod(pod, runFor_[id]);
    }
  }
}

bool World::runFor(Duration duration) {
  const Time end = now + duration;
  decide();
  for (int steps = 0; steps < 100'000; ++steps) {
    const Time next = std::min(nextEnd(), engine.nextDecision());
    if (next > end) {
      now = end;
      return next >= kNever;
    }
    now = std::max(now, next);
    endDuePods();
    decide();
  }
  faults.emplace_back("time stands still");
  return false;
}

std::vector<model::PodId> World::podsOf(model::GangId gang, PodState wanted) const {
  std::vector<model::PodId> found;
  for (const auto& [id, pod] : state.pods) {
    if (pod.gang == gang && pod.state == wanted) found.push_back(id);
  }
  std::ranges::sort(found, {},
                    [&](model::PodId id) { return std::pair(state.pods.at(id).name.size(), state.pods.at(id).name); });
  return found;
}

std::string World::nodesOf(model::GangId gang) const {
  std::string nodes;
  for (const model::PodId id : podsOf(gang)) nodes += (nodes.empty() ? "" : " ") + state.pods.at(id).node.str();
  return nodes;
}

}  // namespace muster::test
