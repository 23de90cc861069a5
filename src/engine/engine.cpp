#include "engine/engine.h"

#include "engine/explain/adviser.h"
#include "engine/explain/queue_states.h"

namespace muster::engine {

struct Engine::Parts {
  explicit Parts(const model::Settings& settings) : cluster(settings) {}

  Cluster cluster;
  Picker picker{cluster};
  GangSearch search{cluster, picker};
  Planner planner{cluster, picker, search};
  Scheduler scheduler{cluster, picker, search, planner};
  Explainer explainer{cluster, search, scheduler.holds()};
};

Engine::Engine(const model::Settings& settings) : parts_(std::make_unique<Parts>(settings)) {}

Engine::~Engine() = default;

void Engine::setNode(const model::Node& node) { parts_->cluster.setNode(node.name, &node); }

void Engine::removeNode(const Symbol& name) { parts_->cluster.setNode(name, nullptr); }

void Engine::setNamespaceLabels(const Symbol& name, const model::Labels& labels) {
  parts_->cluster.setNamespaceLabels(name, labels);
}

void Engine::setQueues(const std::vector<model::Queue>& queues) { parts_->cluster.setQueues(queues); }

model::GangId Engine::addGang(model::Gang gang) { return parts_->cluster.addGang(std::move(gang)); }

void Engine::updateGang(model::GangId id, model::Gang gang) { parts_->cluster.updateGang(id, std::move(gang)); }

void Engine::removeGang(model::GangId id) { parts_->cluster.removeGang(id); }

model::PodId Engine::addPod(model::Pod pod) {
  const PodId id = parts_->cluster.addPod(std::move(pod));
  parts_->picker.scorer().observe(parts_->cluster.pods[id].shape->request);
  return id;
}

void Engine::updatePod(model::PodId id, model::Pod pod) { parts_->cluster.updatePod(id, std::move(pod)); }

void Engine::removePod(model::PodId id) { parts_->cluster.removePod(id); }

const model::Pod& Engine::pod(model::PodId id) const { return parts_->cluster.pods[id].spec; }

void Engine::setBudget(model::BudgetId id, int allowed) { parts_->cluster.setBudget(id, allowed); }

model::Decisions Engine::decide(Time now) { return parts_->scheduler.decide(now); }

void Engine::catchUp(Time now) { parts_->scheduler.catchUp(now); }

Time Engine::nextDecision() const { return parts_->scheduler.nextDecision(); }

model::Explanation Engine::explain(model::GangId id) { return parts_->explainer.explain(id); }

model::Advice Engine::advise(model::GangId id) {
  const model::Explanation explanation = explain(id);
  model::Advice advice = Adviser(parts_->cluster, parts_->search, parts_->scheduler, id).advise(explanation);
  parts_->planner.takeRetryTime();
  return advice;
}

std::vector<Symbol> Engine::feasibleNodes(model::PodId id) {
  Cluster& cluster = parts_->cluster;
  const Probe probe = cluster.probe(id);
  std::vector<Symbol> names;
  probe.shape->filter->pool().forEachClass(probe.request(), [&](std::span<const NodeId> alike) {
    for (const NodeId node : alike) {
      if (cluster.refusal(probe, node) == Refusal::None) names.push_back(cluster.nodes[node].spec.name);
    }
    return true;
  });
  std::ranges::sort(names);
  return names;
}

std::vector<model::QueueState> Engine::queues() { return queueStates(parts_->cluster); }

model::UsageHistory Engine::usageHistory() const { return parts_->cluster.queues.history(); }

void Engine::restoreUsageHistory(const model::UsageHistory& history) { parts_->cluster.queues.restore(history); }

}  // namespace muster::engine
