#include "engine/workload/candidate.h"

#include <algorithm>

#include "engine/templates/stand_ins.h"

namespace muster::engine {

// Nobody else can tell that a candidate is there, so its coming and going leave the cluster's version alone.
Candidate::Candidate(Cluster& cluster, GangId workload, Assignment assignment, std::optional<model::Gang> layout)
    : cluster_(cluster), assignment_(std::move(assignment)) {
  if (!layout) return;
  const uint64_t version = cluster_.version;
  const std::vector<model::Template> templates = std::exchange(layout->templates, {});
  gang_ = cluster_.addGang(*layout);
  cluster_.gangs[gang_].candidateOf = workload;
  std::vector<PodId> members;
  for (const model::Template& each : templates) {
    model::Pod pod = standInFor(*layout, each);
    pod.gang = gang_;
    pod.created = cluster_.now;
    for (int index = 0; index < each.count; ++index) {
      pod.name = std::to_string(members.size());
      members.push_back(cluster_.addPod(pod));
    }
  }
  cluster_.effort += 10 * std::ssize(members);
  demand_ = cluster_.demandOf(std::move(members));
  cluster_.version = version;
}

Candidate::~Candidate() {
  if (gang_ == kNone) return;
  const uint64_t version = cluster_.version;
  const std::vector<PodId>& members = cluster_.gangs[gang_].pods;
  while (!members.empty()) cluster_.removePod(members.back());
  cluster_.removeGang(gang_);
  cluster_.version = version;
}

Proposal propose(GangId workload, std::shared_ptr<const Candidate> candidate) {
  const Demand* demand = candidate->demand().groups.empty() ? nullptr : &candidate->demand();
  return {.gang = workload, .demand = demand, .candidate = std::move(candidate)};
}

bool isInsideGuarantee(Cluster& cluster, GangId id, const Charge& charge, const Candidate* candidate,
                       OtherWork otherWork) {
  const bool alone = otherWork == OtherWork::Ignored;
  const GangRecord& gang = cluster.gangs[id];
  if (gang.queue == kNone || gang.queue == kDefaultQueue) return false;
  if (gang.workload) {
    const FlavorLedger& ledger = cluster.ledger;
    const bool counted = candidate == nullptr && !gang.workload->usageLifted;
    return std::ranges::all_of(
        candidate != nullptr ? candidate->assignment().usage : gang.workload->usage, [&](const Draw& draw) {
          const WideAmount others = ledger.used(gang.queue, draw.slot) - (counted ? draw.amount : 0);
          return draw.amount == 0 || draw.amount + (alone ? 0 : others) <= ledger.total(gang.queue, draw.slot);
        });
  }
  const std::vector<Account>& accounts = cluster.queues[gang.queue].accounts;
  for (Dim dim = 0; dim < std::ssize(charge); ++dim) {
    const double after = charge[dim] + (alone ? 0 : accounts[dim].used);
    if (charge[dim] > 0 && after > accounts[dim].quota + kQuotaSlack) return false;
  }
  return true;
}

}  // namespace muster::engine
