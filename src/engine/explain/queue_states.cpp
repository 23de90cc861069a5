#include "engine/explain/queue_states.h"

#include <algorithm>
#include <cmath>

#include "engine/flavor/chooser.h"

namespace muster::engine {
namespace {

// What waits in a queue and beneath it.
struct Backlog {
  Charge charge;
  Usage usage;
};

std::vector<model::QueueAmounts> amountsByShare(Cluster& cluster, QueueId queue, const Charge& backlog) {
  std::vector<model::QueueAmounts> amounts;
  const std::vector<Account>& accounts = cluster.queues.withShares(queue);
  for (Dim dim = 0; dim < std::ssize(accounts); ++dim) {
    const Account& account = accounts[dim];
    const double pending = dim < std::ssize(backlog) ? backlog[dim] : 0;
    const bool limited = !std::isinf(account.limit);
    const bool matters =
        limited || account.demand > 0 || pending > 0 || (account.quota > 0 && !std::isinf(account.quota));
    if (!matters || (dim == kPodsDim && !limited)) continue;
    const auto amount = [&](double charge) { return QueueTree::toAmount(dim, std::max(charge, 0.0)); };
    amounts.push_back({cluster.nodes.dimensions.name(dim), amount(account.quota), amount(account.limit),
                       amount(account.share), amount(account.used), amount(account.chargedNonPreemptible),
                       amount(pending)});
  }
  return amounts;
}

double nominalBeneath(const Cluster& cluster, QueueId queue, Slot slot) {
  double sum = 0;
  for (const model::FlavorQuota& quota : cluster.queues[queue].spec.admission->quotas) {
    if (quota.flavor == cluster.ledger.flavorOf(slot) && quota.resource == cluster.ledger.resourceOf(slot))
      sum += static_cast<double>(quota.nominal);
  }
  for (const QueueId child : cluster.queues[queue].children) sum += nominalBeneath(cluster, child, slot);
  return sum;
}

// A cohort shows all that its queues have and use, lent or not.
std::vector<model::QueueAmounts> amountsByFlavor(const Cluster& cluster, QueueId queue, Usage backlog) {
  const FlavorLedger& ledger = cluster.ledger;
  const model::AdmissionRules& rules = *cluster.queues[queue].spec.admission;
  std::vector<model::QueueAmounts> all;
  for (Slot slot = 0; slot < ledger.slots(); ++slot) {
    model::QueueAmounts amounts{.resource = ledger.resourceOf(slot), .flavor = ledger.flavorOf(slot)};
    amounts.quota = amounts.fairShare = nominalBeneath(cluster, queue, slot);
    amounts.limit = std::max(static_cast<double>(ledger.ceiling(queue, slot)), amounts.quota);
    amounts.pending = static_cast<double>(drawOn(backlog, slot));
    ledger.forEachLeaf(queue, [&](QueueId leaf) { amounts.used += static_cast<double>(ledger.used(leaf, slot)); });
    const bool listed = std::ranges::any_of(
        rules.quotas, [&](const auto& it) { return it.flavor == amounts.flavor && it.resource == amounts.resource; });
    if (listed || amounts.quota > 0 || amounts.used > 0 || amounts.pending > 0) all.push_back(std::move(amounts));
  }
  std::ranges::sort(all, {}, [](const auto& it) { return std::pair(it.resource.view(), it.flavor.view()); });
  return all;
}

void countWorkload(const Mechanism& parts, GangId id, std::map<uint64_t, Usage>& bySignature, model::QueueState& state,
                   Backlog& backlog) {
  const model::Workload& workload = parts.cluster.gangs[id].workload->spec;
  const auto [known, added] = bySignature.try_emplace(signatureOfWorkload(parts.cluster, id));
  if (added) known->second = FlavorChooser(parts, id, fullCounts(workload)).firstSuitable().usage;
  for (const Draw& draw : known->second) drawOn(backlog.usage, draw.slot) += draw.amount;
  ++state.pendingGangs;
  for (const model::PodSet& podSet : workload.podSets) state.pendingPods += podSet.count - podSet.reclaimable;
  state.longestWait = std::max(state.longestWait, parts.cluster.now - std::max(workload.queued, workload.backInLine));
}

void countPods(Cluster& cluster, const GangRecord& gang, model::QueueState& state, Backlog& backlog) {
  // An admitted workload's stand-ins wait for nothing until its pods come.
  int pending = 0;
  // Its wait for admission counts too.
  const bool neverRan = gang.workload && !gang.hasStarted() && gang.evictions == 0;
  for (const PodId member : gang.pods) {
    const PodRecord& pod = cluster.pods[member];
    state.runningPods +=
        static_cast<int>(!pod.spec.standIn && (pod.spec.state == model::PodState::Bound || pod.spec.awaitsStop));
    if (pod.spec.state != model::PodState::Pending || (pod.spec.standIn && gang.workload)) continue;
    if (gang.workload && !gang.workload->spec.grant) continue;
    ++pending;
    state.longestWait = std::max(state.longestWait, cluster.now - (neverRan ? gang.spec.created : pod.spec.created));
    cluster.queues.addTo(backlog.charge, pod.shape->request, pod.thousandths);
  }
  state.pendingPods += pending;
  state.pendingGangs += static_cast<int>(pending > 0);
}

// What is only nominated is not in use yet.
void liftNominations(Cluster& cluster) {
  for (const GangId id : cluster.nominatedWorkloads) cluster.liftUsage(id);
}

}  // namespace

std::vector<model::QueueState> queueStates(const Mechanism& mechanism) {
  Cluster& cluster = mechanism.cluster;
  QueueTree& tree = cluster.queues;
  const Trial trial(cluster);
  liftNominations(cluster);
  std::vector<model::QueueState> states(tree.end());
  std::vector<Backlog> backlogs(tree.end());
  std::map<uint64_t, Usage> bySignature;
  for (GangId id{}; id < cluster.gangs.end(); ++id) {
    const GangRecord& gang = cluster.gangs[id];
    if (!gang.live || gang.queue == kNone || gang.candidateOf != kNone) continue;
    const bool lacksGrant = gang.asksForGrant() || (gang.workload && gang.workload->spec.blocked);
    for (QueueId at = gang.queue; at != kRootQueue; at = tree[at].parent) {
      countPods(cluster, gang, states[at], backlogs[at]);
      if (lacksGrant && tree.byFlavor(at)) countWorkload(mechanism, id, bySignature, states[at], backlogs[at]);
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
      state.amounts = tree.byFlavor(id) ? amountsByFlavor(cluster, id, backlogs[id].usage)
                                        : amountsByShare(cluster, id, backlogs[id].charge);
      self(self, id);
    }
  };
  visit(visit, kRootQueue);
  return ordered;
}

model::QuotaState quotaState(Cluster& cluster, const Symbol& name) {
  const QueueId queue = cluster.queues.find(name);
  if (!cluster.queues.byFlavor(queue)) return {};
  FlavorLedger& ledger = cluster.ledger;
  const Trial trial(cluster);
  liftNominations(cluster);
  model::QuotaState state;
  for (const model::FlavorQuota& quota : cluster.queues[queue].spec.admission->quotas) {
    const Slot slot = ledger.slotOf(quota.flavor, quota.resource);
    const WideAmount used = ledger.used(queue, slot);
    const WideAmount borrowed = ledger.parentOf(queue) == kNone ? 0 : used - ledger.total(queue, slot);
    state.uses.push_back({quota.flavor, quota.resource, narrowed(used), narrowed(std::max<WideAmount>(borrowed, 0))});
  }
  const BorrowedShare share = ledger.share(queue);
  state.weightedShare = share.weightless ? std::numeric_limits<int64_t>::max()
                                         : narrowed(static_cast<WideAmount>(std::ceil(std::min(share.weighted, 1e30))));
  return state;
}

}  // namespace muster::engine
