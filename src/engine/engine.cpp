#include "engine/engine.h"

#include "engine/explain/adviser.h"
#include "engine/explain/node_demand.h"
#include "engine/explain/queue_states.h"
#include "engine/explain/workload_explainer.h"
#include "engine/fair_share/fair_share_policy.h"
#include "engine/schedule/drains.h"
#include "engine/schedule/invariants.h"
#include "engine/schedule/late_binds.h"
#include "engine/schedule/scheduler.h"
#include "engine/templates/exclusive.h"

namespace muster::engine {

struct Engine::Assembly {
  explicit Assembly(const model::Settings& settings) : cluster(settings) {}

  void prepare(model::Pod& pod) const {
    if (pod.gang == kNone) return;
    if (cluster.gangs[pod.gang].hasTopology) markExclusive(cluster.gangs[pod.gang].spec, pod);
    if (cluster.gangs[pod.gang].workload) workloads.adapt(pod);
  }

  void noteEnd(PodId id) {
    const PodRecord& pod = cluster.pods[id];
    if (pod.spec.state != model::PodState::Bound || pod.spec.standIn) return;
    cluster.evictionGraph.noteOutsideChange();
    const NodeState& node = cluster.nodes[pod.seat.node];
    const bool mayBeLost = !node.present || !node.spec.taints.empty() || node.spec.withheld != model::Withheld::No;
    if (mayBeLost && pod.spec.gang != kNone && !pod.shape->filter->allows(pod.seat.node))
      cluster.noteLostNode(pod.spec.gang, pod.spec.node);
    if (hasClock) cluster.turnover.noteEnd(pod.seat.node, pod.shape->size);
  }

  void setClock(Time now) {
    cluster.now = std::max(cluster.now, now);
    if (!hasClock) {
      cluster.firstDecision = cluster.now;
      supposeEarlierEnds();
    }
    hasClock = true;
    cluster.turnover.advance(cluster.now);
    if (cluster.turnover.isSteady())
      cluster.norms.refresh(cluster.gangs, cluster.pods, cluster.now, cluster.settings.patience);
  }

  // A restart must not set off every eviction that was put off. In a full cluster, each start has followed an end.
  void supposeEarlierEnds() {
    std::vector<std::pair<Time, PodId>> starts;
    for (PodId id{}; id < cluster.pods.end(); ++id) {
      const PodRecord& pod = cluster.pods[id];
      if (pod.seat.presence == Presence::Running && pod.spec.boundByMuster && pod.spec.started < cluster.now)
        starts.emplace_back(pod.spec.started, id);
    }
    std::ranges::sort(starts);
    for (const auto& [at, id] : starts)
      cluster.turnover.suppose(at, cluster.pods[id].seat.node, cluster.pods[id].shape->size);
  }

  // A question must not use up the next decision's effort, nor bring that decision forward.
  template <typename Ask>
  auto answer(const Ask& ask) {
    const Time retryAt = starter.retryAt();
    starter.beginBatch();
    auto result = ask();
    starter.setRetryAt(retryAt);
    return result;
  }

  Cluster cluster;
  Picker picker{cluster};
  GangSearch search{cluster, picker};
  Restarts restarts{cluster, search};
  StandIns standIns{cluster, picker, search, restarts};
  Workloads workloads{cluster, standIns};
  EvictionGate gate{cluster, workloads};
  Planner planner{cluster, picker, search, gate};
  Holds holds{cluster, picker, search};
  WaitList waitList{cluster, holds};
  Patience patience{cluster};
  Starter starter{cluster, picker, search, planner, gate, workloads, holds, patience};
  Mechanism mechanism{cluster, search, planner, workloads, waitList, holds, starter, patience};
  FairSharePolicy fairShare{mechanism};
  FlavorPolicy byFlavor{mechanism};
  Policies policies{cluster.queues, fairShare, byFlavor};
  ShortGangs shortGangs{cluster, gate, holds};
  LateBinds lateBinds{cluster, gate};
  Drains drains{cluster, gate};
  Spares spares{cluster, workloads, starter};
  Scheduler scheduler{mechanism, policies, standIns, shortGangs, spares, gate};
  Explainer explainer{mechanism, policies};
  WorkloadExplainer workloadExplainer{mechanism, byFlavor, explainer};
  // A brake has come off since the last decision.
  bool released = false;
  bool hasClock = false;
  int64_t accelerators = 0;
  uint64_t acceleratorsCountedAt = 0;
};

Engine::Engine(const model::Settings& settings) : parts_(std::make_unique<Assembly>(settings)) {}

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
  if (parts_->cluster.version != version) parts_->workloads.reshapeAll();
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
  if (parts_->cluster.pods[id].spec.boundByMuster) parts_->lateBinds.note(id, false);
  return id;
}

void Engine::updatePod(model::PodId id, model::Pod pod) {
  parts_->prepare(pod);
  const model::Pod& known = parts_->cluster.pods[id].spec;
  if (pod.boundByMuster && (!known.boundByMuster || known.node != pod.node)) parts_->lateBinds.note(id, true);
  if (pod.state != known.state) parts_->noteEnd(id);
  parts_->cluster.updatePod(id, std::move(pod));
}

void Engine::removePod(model::PodId id) {
  parts_->noteEnd(id);
  parts_->restarts.removePod(id);
}

void Engine::avoidNodeOf(model::PodId id, Time now) { parts_->restarts.avoidNodeOf(id, now); }

void Engine::keepNodesOf(model::PodId id, Time now) { parts_->restarts.keepNodesOf(id, now); }

void Engine::stopAvoiding(model::PodId id, const Symbol& node) { parts_->restarts.stopAvoiding(id, node); }

void Engine::stopKeeping(model::GangId id) { parts_->restarts.stopKeeping(id); }

void Engine::setRecovery(model::GangId id, const model::Recovery& recovery) {
  auto& known = parts_->cluster.gangs[id].recovery;
  if (!known || *known != recovery) known = std::make_unique<const model::Recovery>(recovery);
}

bool Engine::release(model::Eviction eviction, Time now) {
  parts_->setClock(now);
  std::vector<PodId> pods = std::exchange(eviction.pods, {});
  if (pods.empty()) pods = runningPods(parts_->cluster, eviction.gang);
  if (!eviction.ofWorkload) std::erase_if(pods, [&](PodId id) { return pod(id).standIn; });
  return parts_->gate.release(std::move(eviction), pods);
}

std::vector<model::PodId> Engine::podsOn(const Symbol& node) const {
  const Cluster& cluster = parts_->cluster;
  const NodeId id = cluster.nodes.find(node);
  std::vector<PodId> pods = id == kNone ? std::vector<PodId>() : cluster.nodes[id].pods;
  std::erase_if(pods, [&](PodId it) { return pod(it).standIn || isHeld(cluster.pods[it].seat.presence); });
  std::ranges::sort(pods);
  return pods;
}

std::vector<std::pair<model::GangId, model::GangHistory>> Engine::healing() const {
  std::map<GangId, model::GangHistory> found;
  for (auto& [id, nodes] : parts_->spares.all()) found[id].spares = std::move(nodes);
  for (const auto& [id, lost] : parts_->cluster.lostNodes) found[id].lostNodes = lost.nodes;
  return {found.begin(), found.end()};
}

const model::Pod& Engine::pod(model::PodId id) const { return parts_->cluster.pods[id].spec; }

void Engine::setFlavors(std::vector<model::Flavor> flavors) { parts_->workloads.setFlavors(std::move(flavors)); }

model::GangId Engine::addWorkload(model::Workload workload) { return parts_->workloads.add(std::move(workload)); }

void Engine::updateWorkload(model::GangId id, model::Workload workload) {
  // A finished job's Workload may be stopped before its pods are seen to end.
  if (workload.evicting && !this->workload(id).evicting) {
    for (const PodId member : parts_->cluster.gangs[id].pods) parts_->noteEnd(member);
  }
  parts_->workloads.update(id, std::move(workload));
}

void Engine::removeWorkload(model::GangId id) { parts_->workloads.remove(id); }

const model::Workload& Engine::workload(model::GangId id) const { return parts_->cluster.gangs[id].workload->spec; }

bool Engine::isWorkload(model::GangId id) const { return parts_->cluster.gangs[id].workload != nullptr; }

int Engine::leafOf(model::GangId id, const Symbol& podSet, int job, int index) const {
  return parts_->workloads.leafOf(id, podSet, job, index);
}

std::vector<model::GangId> Engine::takeReshapedWorkloads() { return parts_->workloads.takeReshaped(); }

void Engine::setBudget(model::BudgetId id, int allowed) { parts_->cluster.setBudget(id, allowed); }

void Engine::setBrakes(const model::BrakeSettings& brakes) {
  Brake& brake = parts_->cluster.brake;
  const Brake before = brake;
  brake.set(brakes);
  const bool opened = (before.isOn() && !brake.isOn()) || (before.isOnForGuarantees() && !brake.isOnForGuarantees());
  const bool resumed =
      (before.settings().paused && !brakes.paused) || (before.settings().evictionsPaused && !brakes.evictionsPaused);
  parts_->released |= opened || resumed;
  if (opened) parts_->scheduler.wakeHeldPlans();
}

bool Engine::heldByBrake(model::GangId id) const { return parts_->waitList.isHeldByBrake(id); }

int Engine::plansHeld() const { return parts_->waitList.countHeldByBrake(); }

int64_t Engine::accelerators() {
  const Nodes& nodes = parts_->cluster.nodes;
  if (parts_->acceleratorsCountedAt != nodes.specChanges().end()) {
    parts_->acceleratorsCountedAt = nodes.specChanges().end();
    parts_->accelerators = 0;
    for (NodeId id{}; id < nodes.end(); ++id) {
      if (nodes[id].spec.countsTowardsShares)
        parts_->accelerators += model::acceleratorsIn(countedOnce(nodes[id].spec.allocatable));
    }
  }
  return parts_->accelerators;
}

std::vector<std::pair<model::GangId, Time>> Engine::staleGangs() const { return parts_->shortGangs.stale(); }

model::GangHistory Engine::history(model::GangId id) const {
  const GangRecord& gang = parts_->cluster.gangs[id];
  return {gang.lastEvicted, gang.shortSince, gang.evictions, parts_->cluster.evictionGraph.evictorsOf(gang.key())};
}

void Engine::restoreHistory(model::GangId id, const model::GangHistory& history) {
  GangRecord& gang = parts_->cluster.gangs[id];
  gang.lastEvicted = std::max(gang.lastEvicted, history.lastEvicted);
  gang.evictions = std::max(gang.evictions, history.evictions);
  if (history.shortSince) gang.shortSince = history.shortSince;
  gang.shortSinceRestored |= history.shortSince.has_value();
  for (const std::string& key : history.evictedBy) parts_->cluster.evictionGraph.add(gang.key(), key, -kNever, true);
  for (const Symbol& node : history.lostNodes) parts_->cluster.noteLostNode(id, node);
  if (!history.spares.empty()) parts_->spares.restore(id, history.spares);
  parts_->cluster.noteGangChange(id);
}

std::string_view Engine::keyOf(model::GangId id) const { return parts_->cluster.gangs[id].key(); }

void Engine::restoreEviction(std::string_view victim, std::string_view claimant, Time at) {
  parts_->cluster.evictionGraph.add(victim, claimant, at);
}

model::Decisions Engine::decide(Time now) {
  Assembly& parts = *parts_;
  Cluster& cluster = parts.cluster;
  if (cluster.brake.settings().paused) {
    catchUp(now);
    return {};
  }
  parts.released = false;
  parts.setClock(now);
  ++cluster.batch;
  ++cluster.surveyEpoch;
  parts.picker.scorer().refresh();
  parts.drains.decide();
  parts.lateBinds.release();
  parts.gate.evictLeftovers();
  parts.workloads.handOverRoom();
  parts.standIns.note(cluster.changes);
  parts.standIns.syncAll();
  parts.restarts.review();
  parts.scheduler.decide();
  parts.workloads.sweep();
  cluster.shapes.sweep();
  cluster.brake.endBatch();
  ++cluster.batch;
  ++cluster.surveyEpoch;
  return std::exchange(cluster.decisions, {});
}

void Engine::catchUp(Time now) {
  Assembly& parts = *parts_;
  parts.setClock(now);
  parts.scheduler.absorbChanges();
  // A gang that looks short is being bound by the leader.
  parts.shortGangs.restartClocks();
  parts.lateBinds.forgetHarmless();
  parts.workloads.sweep();
  parts.cluster.shapes.sweep();
}

Time Engine::nextDecision() const {
  if (parts_->cluster.brake.settings().paused) return kNever;
  if (parts_->released) return parts_->cluster.now;
  const Time leftovers =
      parts_->cluster.brake.settings().evictionsPaused ? kNever : parts_->workloads.nextOverdueStop();
  return std::min({leftovers, parts_->standIns.nextDecision(), parts_->scheduler.nextDecision(),
                   parts_->drains.nextDecision(), parts_->restarts.nextDecision()});
}

model::Explanation Engine::explain(model::GangId id) {
  Assembly& parts = *parts_;
  const bool lacksGrant = isWorkload(id) && !workload(id).grant;
  return parts.answer([&] { return lacksGrant ? parts.workloadExplainer.explain(id) : parts.explainer.explain(id); });
}

model::NodeDemand Engine::nodeDemand() {
  Assembly& parts = *parts_;
  return parts.answer([&] { return surveyNodeDemand(parts.mechanism, parts.byFlavor); });
}

model::Advice Engine::advise(model::GangId id) {
  Assembly& parts = *parts_;
  if (isWorkload(id) && !workload(id).grant) return parts.answer([&] { return parts.workloadExplainer.advise(id); });
  const model::Explanation explanation = explain(id);
  QueuePolicy& policy = parts.policies.of(parts.cluster.gangs[id].queue);
  // A gang whose pods are reserved is advised as if they were not.
  const bool reserves = parts.holds.reservers().contains(id);
  const Demand demand = reserves ? parts.cluster.demandOf(parts.holds.of(id).front().pods()) : parts.cluster.demand(id);
  const Trial trial(parts.cluster);
  if (reserves) parts.holds.lift(id);
  return parts.answer([&] { return Adviser(parts.mechanism, policy, {id, &demand}).advise(explanation); });
}

std::vector<int> Engine::placesInLine() const { return engine::placesInLine(parts_->cluster); }

model::QuotaState Engine::quotaState(const Symbol& queue) { return engine::quotaState(parts_->cluster, queue); }

void Engine::checkInvariants() { engine::checkInvariants(parts_->mechanism); }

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
  parts_->fairShare.beginBatch();
  return queueStates(parts_->mechanism);
}

model::UsageHistory Engine::usageHistory() const { return parts_->cluster.queues.history(); }

void Engine::restoreUsageHistory(const model::UsageHistory& history) { parts_->cluster.queues.restore(history); }

}  // namespace muster::engine
