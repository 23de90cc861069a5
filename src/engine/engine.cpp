#include "engine/engine.h"

#include "engine/admit/admitter.h"
#include "engine/explain/adviser.h"
#include "engine/explain/queue_states.h"
#include "engine/schedule/drains.h"
#include "engine/templates/exclusive.h"

namespace muster::engine {

struct Engine::Parts : Scheduler::Neighbour {
  explicit Parts(const model::Settings& settings) : cluster(settings) { scheduler.setNeighbour(*this); }

  void note(const Changes& changes) override {
    standIns.note(changes);
    admitter.note(changes);
  }
  bool reserves() const override { return admitter.reserves(); }
  void liftReservations() override { admitter.liftReservations(); }

  void prepare(model::Pod& pod) const {
    if (pod.gang != kNone && cluster.gangs[pod.gang].hasTopology) markExclusive(cluster.gangs[pod.gang].spec, pod);
  }

  Cluster cluster;
  Picker picker{cluster};
  GangSearch search{cluster, picker};
  Planner planner{cluster, picker, search};
  Scheduler scheduler{cluster, picker, search, planner};
  Explainer explainer{cluster, search, scheduler.holds()};
  Restarts restarts{cluster, search};
  StandIns standIns{cluster, picker, search, restarts};
  Admitter admitter{cluster, search, planner, standIns};
  Drains drains{cluster, admitter};
  // A brake has come off since the last decision.
  bool released = false;
  int64_t accelerators = 0;
  uint64_t acceleratorsCountedAt = 0;
};

Engine::Engine(const model::Settings& settings) : parts_(std::make_unique<Parts>(settings)) {}

Engine::~Engine() = default;

void Engine::setNode(const model::Node& node) { parts_->drains.setNode(node.name, &node); }

void Engine::removeNode(const Symbol& name) { parts_->drains.setNode(name, nullptr); }

void Engine::setDevice(model::DeviceId id, const model::Device* device) { parts_->cluster.setDevice(id, device); }

void Engine::setAttachLimits(const Symbol& node, model::Resources limits) {
  parts_->cluster.setAttachLimits(node, std::move(limits));
}

model::GpuCounts Engine::gpuCounts() { return parts_->picker.scorer().countGpus(); }

void Engine::setNamespaceLabels(const Symbol& name, const model::Labels& labels) {
  parts_->cluster.setNamespaceLabels(name, labels);
}

void Engine::setQueues(const std::vector<model::Queue>& queues) {
  const uint64_t version = parts_->cluster.version;
  parts_->cluster.setQueues(queues);
  if (parts_->cluster.version != version) parts_->admitter.rebuild();
}

model::GangId Engine::addGang(model::Gang gang) { return parts_->cluster.addGang(std::move(gang)); }

void Engine::updateGang(model::GangId id, model::Gang gang) { parts_->cluster.updateGang(id, std::move(gang)); }

void Engine::removeGang(model::GangId id) {
  parts_->restarts.stopKeeping(id);
  parts_->standIns.dismiss(id);
  parts_->cluster.removeGang(id);
}

const model::Gang& Engine::gang(model::GangId id) const { return parts_->cluster.gangs[id].spec; }

model::PodId Engine::addPod(model::Pod pod) {
  parts_->prepare(pod);
  const PodId id = parts_->cluster.addPod(std::move(pod));
  parts_->picker.scorer().observe(parts_->cluster.pods[id].shape->request);
  if (parts_->cluster.pods[id].spec.boundByMuster) parts_->scheduler.lateBinds().note(id, false);
  return id;
}

void Engine::updatePod(model::PodId id, model::Pod pod) {
  parts_->prepare(pod);
  const model::Pod& known = parts_->cluster.pods[id].spec;
  if (pod.boundByMuster && (!known.boundByMuster || known.node != pod.node))
    parts_->scheduler.lateBinds().note(id, true);
  parts_->cluster.updatePod(id, std::move(pod));
}

void Engine::removePod(model::PodId id) { parts_->restarts.removePod(id); }

void Engine::avoidNodeOf(model::PodId id, Time now) { parts_->restarts.avoidNodeOf(id, now); }

void Engine::keepNodesOf(model::PodId id, Time now) { parts_->restarts.keepNodesOf(id, now); }

void Engine::stopAvoiding(model::PodId id, const Symbol& node) { parts_->restarts.stopAvoiding(id, node); }

void Engine::stopKeeping(model::GangId id) { parts_->restarts.stopKeeping(id); }

const model::Pod& Engine::pod(model::PodId id) const { return parts_->cluster.pods[id].spec; }

void Engine::setFlavors(std::vector<model::Flavor> flavors) { parts_->admitter.setFlavors(std::move(flavors)); }

model::GangId Engine::addWorkload(model::Workload workload) { return parts_->admitter.add(std::move(workload)); }

void Engine::updateWorkload(model::GangId id, model::Workload workload) {
  parts_->admitter.update(id, std::move(workload));
}

void Engine::removeWorkload(model::GangId id) { parts_->admitter.remove(id); }

const model::Workload& Engine::workload(model::GangId id) const { return parts_->admitter[id].spec; }

bool Engine::isWorkload(model::GangId id) const { return parts_->admitter.has(id); }

int Engine::leafOf(model::GangId id, const Symbol& podSet, int job, int index) const {
  return parts_->admitter.leafOf(id, podSet, job, index);
}

std::vector<model::GangId> Engine::takeReshapedWorkloads() { return parts_->admitter.takeReshaped(); }

void Engine::setBudget(model::BudgetId id, int allowed) {
  if (allowed > parts_->cluster.budget(id)) parts_->admitter.wakePreemptors();
  parts_->cluster.setBudget(id, allowed);
}

void Engine::setBrakes(const model::BrakeSettings& brakes) {
  Parts& parts = *parts_;
  const Brake before = parts.cluster.brake;
  parts.cluster.brake.set(brakes);
  parts.released |= (before.pausesAll() && !brakes.paused) || (before.pausesEvictions() && !brakes.evictionsPaused);
  if (!before.isOn() || parts.cluster.brake.isOn()) return;
  parts.released = true;
  parts.scheduler.wakeHeldClaims();
  parts.admitter.wakePreemptors();
}

bool Engine::heldByBrake(model::GangId id) const {
  return parts_->cluster.brake.isOn() && (parts_->scheduler.heldByBrake(id) || parts_->admitter.heldByBrake(id));
}

void Engine::checkInvariants() {}

model::GangHistory Engine::history(model::GangId id) const {
  return {parts_->cluster.gangs[id].lastEvicted, parts_->cluster.gangs[id].shortSince};
}

int Engine::plansHeld() const {
  return parts_->cluster.brake.isOn() ? parts_->scheduler.plansHeld() + parts_->admitter.plansHeld() : 0;
}

int64_t Engine::accelerators() {
  const Nodes& nodes = parts_->cluster.nodes;
  if (std::exchange(parts_->acceleratorsCountedAt, nodes.specChanges().end()) != nodes.specChanges().end()) {
    parts_->accelerators = 0;
    for (NodeId id{}; id < nodes.end(); ++id) {
      if (nodes[id].spec.countsTowardsShares)
        parts_->accelerators += model::acceleratorsIn(countedOnce(nodes[id].spec.allocatable));
    }
  }
  return parts_->accelerators;
}

std::vector<std::pair<model::GangId, Time>> Engine::staleGangs() const {
  return parts_->scheduler.shortGangs().stale();
}

void Engine::restoreHistory(model::GangId id, const model::GangHistory& history) {
  const auto& [lastEvicted, shortSince, evictions, evictedBy] = history;
  GangRecord& gang = parts_->cluster.gangs[id];
  gang.lastEvicted = std::max(gang.lastEvicted, lastEvicted);
  if (shortSince) gang.shortSince = shortSince;
  gang.shortSinceRestored |= shortSince.has_value();
  parts_->cluster.noteGangChange(id);
}

model::Decisions Engine::decide(Time now) {
  Parts& parts = *parts_;
  if (parts.cluster.brake.pausesAll()) return catchUp(now), model::Decisions();
  parts.released = false;
  parts.cluster.now = std::max(parts.cluster.now, now);
  parts.admitter.sweepGangs();
  model::Decisions drained = parts.drains.decide();
  parts.standIns.note(parts.cluster.changes);
  parts.standIns.syncAll();
  parts.restarts.review();
  // Admitted work is made whole before more is admitted.
  model::Decisions decisions = parts.scheduler.decide(now);
  parts.restarts.amend(decisions);
  parts.standIns.amend(decisions);
  parts.admitter.decide(decisions);
  parts.standIns.amend(decisions);
  std::ranges::move(drained.evictions, std::back_inserter(decisions.evictions));
  parts.cluster.brake.settle();
  return decisions;
}

void Engine::catchUp(Time now) {
  parts_->admitter.sweepGangs();
  parts_->scheduler.catchUp(now);
}

Time Engine::nextDecision() const {
  if (parts_->cluster.brake.pausesAll()) return kNever;
  if (parts_->released || parts_->standIns.due()) return parts_->cluster.now;
  return std::min({parts_->scheduler.nextDecision(), parts_->admitter.nextDecision(), parts_->drains.nextDecision(),
                   parts_->restarts.nextDecision()});
}

model::Explanation Engine::explain(model::GangId id) {
  if (!parts_->admitter.has(id) || parts_->admitter[id].spec.grant) return parts_->explainer.explain(id);
  using enum model::Blocker;
  constexpr std::array kBlockers{None, Queue, Constraint, Quota, Quota, Capacity, HeldRoom, Queue, Queue};
  const Wait wait = parts_->admitter.explain(id, parts_->scheduler.holds());
  return {kBlockers[static_cast<size_t>(wait.reason)], wait.message, 0, 0, wait.reason, wait.flavors};
}

model::Advice Engine::advise(model::GangId id) {
  const model::Explanation explanation = explain(id);
  if (parts_->admitter.has(id) && !parts_->admitter[id].spec.grant) {
    model::Advice advice{explanation};
    for (const GangId ahead : parts_->admitter.ahead(id, SIZE_MAX)) {
      if (++advice.aheadCount <= 5) advice.ahead.push_back(gang(ahead).name);
    }
    return advice;
  }
  model::Advice advice = Adviser(parts_->cluster, parts_->search, parts_->scheduler, id).advise(explanation);
  parts_->planner.takeRetryTime();
  return advice;
}

model::QuotaState Engine::quotaState(const Symbol& queue) { return parts_->admitter.quotaState(queue); }

std::vector<Symbol> Engine::feasibleNodes(model::PodId id) {
  Cluster& cluster = parts_->cluster;
  const Probe probe = cluster.probe(id);
  std::vector<Symbol> names;
  probe.shape->filter->pool().forEachClass(probe.request(), [&](const NodeList& alike) {
    return alike.forEach([&](NodeId node) {
      if (cluster.refusal(probe, node) == Refusal::None) names.push_back(cluster.nodes[node].spec.name);
      return true;
    });
  });
  std::ranges::sort(names);
  return names;
}

std::vector<model::QueueState> Engine::queues() {
  std::vector<model::QueueState> states = queueStates(parts_->cluster);
  parts_->admitter.describe(states);
  return states;
}

model::UsageHistory Engine::usageHistory() const { return parts_->cluster.queues.history(); }

void Engine::restoreUsageHistory(const model::UsageHistory& history) { parts_->cluster.queues.restore(history); }

}  // namespace muster::engine
