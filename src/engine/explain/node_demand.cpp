#include "engine/explain/node_demand.h"

#include <algorithm>
#include <list>
#include <map>
#include <set>

#include "engine/flavor/admission_search.h"
#include "engine/flavor/chooser.h"
#include "engine/schedule/order.h"

namespace muster::engine {
namespace {

// Later gangs get their turn as these start.
constexpr size_t kMostUnseenGangs = 100;
// A flavor whose pool cannot grow must not keep a workload from the next.
constexpr Duration kTurnOfAFlavor = 15 * kMinute;

class DemandSurvey {
 public:
  DemandSurvey(const Mechanism& mechanism, FlavorPolicy& policy)
      : parts_(mechanism), cluster_(mechanism.cluster), policy_(policy) {}

  model::NodeDemand run() && {
    std::vector<Order> waiting;
    for (GangId id{}; id < cluster_.gangs.end(); ++id) {
      const GangRecord& gang = cluster_.gangs[id];
      if (!gang.live || gang.candidateOf != kNone || gang.spec.keeper) continue;
      if (waitsForGrant(cluster_, gang) || (gang.pending > 0 && cluster_.mayPlace(gang)))
        waiting.push_back(orderOf(cluster_, id));
    }
    std::sort(waiting.begin(), waiting.end());
    for (const Order& order : waiting) {
      const auto holds = parts_.holds.of(order.gang);
      // Its victims are leaving.
      if (!holds.empty() && !holds.front().reserved) continue;
      order.asksForGrant ? addWorkload(order.gang) : addGang(order.gang);
    }
    addHeldNodes();
    return std::move(demand_);
  }

 private:
  void addWorkload(GangId id);
  void addGang(GangId id);
  bool charge(const GangRecord& gang, const Charge& more, bool keep);
  void describe(GangId owner, const GangRecord& gang, const std::vector<PodId>& members);
  void addHeldNodes();

  const Mechanism& parts_;
  Cluster& cluster_;
  FlavorPolicy& policy_;
  model::NodeDemand demand_;
  // The earlier work would have these.
  std::list<SupposedUsage> usage_;
  std::map<QueueId, Charge> charged_;
  std::set<uint64_t> withoutQuota_;
  std::set<QueueId> stoppedQueues_;
};

bool isOfALaterStage(const GangRecord& gang, int leaf) {
  for (int part = gang.parentOf(leaf); part != kNone; part = gang.parentOf(part)) {
    if (gang.parts[part].minChildren == 0) return true;
  }
  return false;
}

void DemandSurvey::addWorkload(GangId id) {
  const QueueId queue = cluster_.gangs[id].queue;
  if (demand_.unseen.size() >= kMostUnseenGangs || parts_.workloads.blocker() != kNone ||
      stoppedQueues_.contains(queue))
    return;
  const Line* line = parts_.waitList.lineOf(id);
  if (line == nullptr) return;
  std::vector<Assignment> choices;
  if (!withoutQuota_.contains(line->signature)) {
    FlavorChooser(parts_, id, fullCounts(cluster_.gangs[id].workload->spec))
        .search(QuotaFit::Fits, [&](const Assignment& assignment, bool complete) {
          if (complete) choices.push_back(assignment);
          return !complete;
        });
  }
  if (choices.empty()) {
    withoutQuota_.insert(line->signature);
    if (cluster_.queues[queue].spec.admission->strictOrder) stoppedQueues_.insert(queue);
    return;
  }
  const Duration waited = std::max<Duration>(0, cluster_.now - waitingSince(cluster_, id));
  const Assignment& chosen = choices[waited / kTurnOfAFlavor % std::ssize(choices)];
  const std::vector<KeptQuota> kept = policy_.keptFrom(queue);
  AdmissionSearch search(parts_, id, kept);
  const Proposal proposal = search.proposalFor(chosen);
  if (proposal.demand == nullptr || search.keeperAgainst(proposal, {}) != kNone) return;
  usage_.emplace_back(cluster_.ledger, queue, chosen.usage, 1);
  const GangRecord& candidate = cluster_.gangs[proposal.placedGang()];
  describe(id, candidate, candidate.pods);
}

// Says whether the gang's queue and each above it could bear that much more.
bool DemandSurvey::charge(const GangRecord& gang, const Charge& more, bool keep) {
  const auto withMore = [&](QueueId queue) {
    Charge sum = charged_[queue];
    sum.resize(std::max(sum.size(), more.size()));
    for (size_t dim = 0; dim < more.size(); ++dim) sum[dim] += more[dim];
    return sum;
  };
  for (QueueId at = gang.queue; at != kRootQueue; at = cluster_.queues[at].parent) {
    if (!cluster_.queues.allows(at, withMore(at), gang.spec.preemptible)) return false;
  }
  for (QueueId at = gang.queue; keep && at != kRootQueue; at = cluster_.queues[at].parent) charged_[at] = withMore(at);
  return true;
}

void DemandSurvey::addGang(GangId id) {
  const GangRecord& gang = cluster_.gangs[id];
  // A reservation is charged to its queue already.
  const bool limited = cluster_.queues.isNamedFairShare(gang.queue) && parts_.holds.of(id).empty();
  const Demand& demand = cluster_.demand(id);
  const bool mayStart = !limited || demand.groups.empty() || gang.satisfied() ||
                        charge(gang, parts_.search.leastCharge(id, demand, {}), /*keep=*/false);
  std::vector<PodId> allowed;
  for (const PodId member : gang.pods) {
    const PodRecord& pod = cluster_.pods[member];
    if (pod.spec.state != model::PodState::Pending || pod.leaf == kNone) continue;
    Charge own;
    if (limited) cluster_.queues.addTo(own, pod.shape->request, pod.thousandths);
    if (mayStart && (!limited || charge(gang, own, /*keep=*/true))) {
      allowed.push_back(member);
    } else if (!pod.spec.standIn) {
      demand_.overLimit.push_back(member);
    }
  }
  if (demand_.unseen.size() < kMostUnseenGangs) describe(id, gang, allowed);
}

void DemandSurvey::describe(GangId owner, const GangRecord& gang, const std::vector<PodId>& members) {
  // The pods that run have settled the domain.
  const bool choosesDomains = gang.running == 0 && std::ranges::any_of(gang.spec.subgroups, [](const auto& it) {
                                return it.topology.required >= 0;
                              });
  const GangRecord& asker = cluster_.gangs[owner];
  model::UnseenGang unseen{asker.workload ? asker.workload->spec.uid : std::string(asker.key()), asker.spec.name};
  std::map<std::pair<int, uint64_t>, model::WantedPods> sets;
  for (const PodId member : members) {
    const PodRecord& pod = cluster_.pods[member];
    if (pod.spec.standIn ? isOfALaterStage(gang, pod.leaf) : !choosesDomains) continue;
    // Only a pod of its own namespace can name a claim, and an autoscaler knows nothing of shares.
    if (!pod.spec.needs->claims.empty() || pod.spec.needs->gpuShare.devices > 0) return;
    if (!pod.spec.standIn) unseen.covered.push_back(member);
    model::WantedPods& set = sets[{pod.leaf, pod.shape->serial}];
    if (set.count++ > 0) continue;
    set = {1, pod.spec.namespaceName, pod.spec.labels, pod.spec.needs};
    for (int part = pod.leaf; choosesDomains && part != kNone; part = gang.parentOf(part)) {
      const model::TopologyConstraint& topology = gang.spec.subgroups[part].topology;
      if (topology.required >= 0) set.domains.push_back({topology.levels[topology.required], part, topology.exclusive});
    }
  }
  for (auto& [key, set] : sets) unseen.pods.push_back(std::move(set));
  if (!unseen.pods.empty()) demand_.unseen.push_back(std::move(unseen));
}

void DemandSurvey::addHeldNodes() {
  std::set<Symbol> names;
  for (PodId id{}; id < cluster_.pods.end(); ++id) {
    const PodRecord& pod = cluster_.pods[id];
    if (pod.serial != 0 && pod.seat.node != kNone && (pod.spec.standIn || isHeld(pod.seat.presence)))
      names.insert(cluster_.nodes[pod.seat.node].spec.name);
  }
  demand_.held.assign(names.begin(), names.end());
}

}  // namespace

model::NodeDemand surveyNodeDemand(const Mechanism& mechanism, FlavorPolicy& policy) {
  return DemandSurvey(mechanism, policy).run();
}

}  // namespace muster::engine
