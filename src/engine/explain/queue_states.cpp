#include "engine/explain/queue_states.h"

#include <cmath>

namespace muster::engine {
namespace {

std::vector<model::QueueAmounts> amountsOf(Cluster& cluster, QueueId queue) {
  std::vector<model::QueueAmounts> amounts;
  const std::vector<Account>& accounts = cluster.queues.withShares(queue);
  for (Dim dim = 0; dim < std::ssize(accounts); ++dim) {
    const Account& account = accounts[dim];
    const bool limited = !std::isinf(account.limit);
    const bool matters = limited || account.demand > 0 || (account.quota > 0 && !std::isinf(account.quota));
    if (!matters || (dim == kPodsDim && !limited)) continue;
    const auto amount = [&](double charge) { return QueueTree::toAmount(dim, std::max(charge, 0.0)); };
    amounts.push_back({cluster.nodes.dimensions.name(dim), amount(account.quota), amount(account.limit),
                       amount(account.share), amount(account.used), amount(account.chargedNonPreemptible)});
  }
  return amounts;
}

}  // namespace

std::vector<model::QueueState> queueStates(Cluster& cluster) {
  QueueTree& tree = cluster.queues;
  tree.beginBatch(cluster.now);
  std::vector<model::QueueState> states(tree.end());
  std::vector<Charge> backlog(tree.end());
  for (GangId id{}; id < cluster.gangs.end(); ++id) {
    const GangRecord& gang = cluster.gangs[id];
    if (!gang.live || gang.queue == kNone) continue;
    for (QueueId at = gang.queue; at != kRootQueue; at = tree[at].parent) {
      model::QueueState& state = states[at];
      state.runningPods += gang.running;
      for (const PodId member : gang.spec.templates.empty() ? std::span<const PodId>() : gang.pods) {
        const model::Pod& pod = cluster.pods[member].spec;
        state.runningPods -= static_cast<int>(pod.standIn && pod.state == model::PodState::Bound);
      }
      state.pendingPods += gang.pending;
      state.pendingGangs += static_cast<int>(gang.pending > 0);
      for (const PodId member : gang.pending > 0 ? gang.pods : std::span<const PodId>()) {
        const PodRecord& pod = cluster.pods[member];
        if (pod.spec.state != model::PodState::Pending) continue;
        state.longestWait = std::max(state.longestWait, cluster.now - pod.spec.created);
        tree.addTo(backlog[at], pod.shape->request, pod.thousandths);
      }
    }
  }

  std::vector<model::QueueState> ordered;
  const auto visit = [&](const auto& self, QueueId parent) -> void {
    std::vector<QueueId> children = tree[parent].children;
    std::ranges::sort(children, {}, [&](QueueId id) { return std::tie(tree[id].spec.name, tree[id].spec.id); });
    for (const QueueId id : children) {
      model::QueueState& state = ordered.emplace_back(std::move(states[id]));
      state.id = tree[id].spec.id;
      state.name = tree[id].spec.name;
      state.parent = tree[id].spec.parent;
      state.depth = tree[id].depth - 1;
      state.open = tree[id].open;
      state.amounts = amountsOf(cluster, id);
      for (model::QueueAmounts& amounts : state.amounts) {
        const Dim dim = cluster.nodes.dimensions.of(amounts.resource);
        if (dim < std::ssize(backlog[id])) amounts.pending = QueueTree::toAmount(dim, backlog[id][dim]);
      }
      self(self, id);
    }
  };
  visit(visit, kRootQueue);
  return ordered;
}

}  // namespace muster::engine
