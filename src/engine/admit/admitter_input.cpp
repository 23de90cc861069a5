// The part of Admitter that takes in changes from outside.
#include <algorithm>

#include "engine/admit/admitter.h"

namespace muster::engine {
namespace {

Usage usageOf(const model::Workload& workload, Ledger& ledger) {
  Usage usage;
  const std::vector<model::PodSetGrant>& granted = workload.grant->podSets;
  for (size_t index = 0; index < granted.size(); ++index) {
    const int count = std::max(granted[index].count, 1);
    const int active = index < workload.podSets.size() ? activePods(workload.podSets[index], granted[index]) : count;
    for (const model::FlavorCharge& charge : granted[index].charges)
      drawOn(usage, ledger.slotOf(charge.flavor, charge.resource)) += Quantity{charge.amount} * active / count;
  }
  return usage;
}

bool drawsAtLeast(const Usage& usage, const Usage& other) {
  return std::ranges::all_of(other, [&](const Draw& draw) {
    const auto found = std::ranges::find(usage, draw.slot, &Draw::slot);
    return found != usage.end() && found->amount >= draw.amount;
  });
}

}  // namespace

Admitter::Admitter(Cluster& cluster, GangSearch& search, Planner& planner, StandIns& standIns)
    : cluster_(cluster), search_(search), planner_(planner), standIns_(standIns), book_(cluster) {
  rebuild();
}

void Admitter::setFlavors(std::vector<model::Flavor> flavors) {
  book_.flavors.replace(std::move(flavors));
  rebuild();
}

// Claims are dropped too. Their victims are still leaving, so each is made again at no cost.
void Admitter::rebuild() {
  book_.ledger.reset();
  book_.holders.assign(cluster_.queues.end(), {});
  waiting_.clear();
  due_.clear();
  book_.claimants.clear();
  reservers_.clear();
  overdueAt_.clear();
  neverFitting_.clear();
  for (WorkloadId id{}; id < book_.workloads.end(); ++id) {
    WorkloadRecord& record = book_.workloads[id];
    if (!record.live) continue;
    record.claim.reset();
    record.reservation.reset();
    record.charged.clear();
    enter(id);
    reshape(id);
  }
}

void Admitter::charge(WorkloadId id, Usage usage) {
  WorkloadRecord& record = book_.workloads[id];
  record.charged = std::move(usage);
  book_.ledger.add(record.queue, record.charged, 1);
  book_.holders[record.queue].insert(id);
}

void Admitter::discharge(WorkloadId id) {
  WorkloadRecord& record = book_.workloads[id];
  if (record.queue == kNone) return;
  book_.ledger.add(record.queue, std::exchange(record.charged, {}), -1);
  book_.holders[record.queue].erase(id);
}

// Puts the workload, as its spec now is, in the ledger or in line.
void Admitter::enter(WorkloadId id) {
  ++version_;
  WorkloadRecord& record = book_.workloads[id];
  const model::Workload& spec = record.spec;
  record.queue = spec.queue.empty() ? kNone : cluster_.queues.find(spec.queue);
  if (record.queue != kNone &&
      (!cluster_.queues[record.queue].spec.admission || !cluster_.queues[record.queue].children.empty()))
    record.queue = kNone;
  if (spec.grant && spec.evicting) book_.evicting.insert(id);
  if (spec.grant && spec.blocksOthers) blocking_.insert(id);
  if (record.queue == kNone) return;
  if (spec.grant) {
    charge(id, usageOf(spec, book_.ledger));
  } else if (spec.waiting && cluster_.queues[record.queue].open) {
    waiting_.file(id);
    markDue(record.queue);
  }
}

void Admitter::withdraw(WorkloadId id) {
  ++version_;
  const WorkloadRecord& record = book_.workloads[id];
  if (record.claim) dropClaim(id);
  if (record.reservation) wakeTree(record.queue);
  dropReservation(id);
  // It may have stood in the way of others.
  if (waiting_.signatureOf(id) != 0) {
    const bool blocked = waiting_.isParked(id) && book_.rulesOf(record.queue).strictOrder;
    blocked ? wakeTree(record.queue) : markDue(record.queue);
  }
  waiting_.unfile(id);
  discharge(id);
  claimsDue_ |= book_.evicting.erase(id) > 0;
  claimsDue_ |= blocking_.erase(id) > 0;
}

void Admitter::dropClaim(WorkloadId id) {
  discharge(id);
  book_.workloads[id].claim.reset();
  std::erase(book_.claimants, id);
  wakeTree(book_.workloads[id].queue);
}

void Admitter::dropReservation(WorkloadId id) {
  WorkloadRecord& record = book_.workloads[id];
  if (!record.reservation) return;
  record.reservation.reset();
  reservers_.erase(record.queue);
  markDue(record.queue);
}

void Admitter::markDue(QueueId queue) { due_.insert(book_.ledger.topOf(queue)); }

void Admitter::wakeTree(QueueId queue) {
  if (queue == kNone) return;
  claimsDue_ = true;
  markDue(queue);
  forEachLeaf(book_.ledger.topOf(queue), [&](QueueId leaf) { waiting_.wake(leaf); });
}

// The gang keeps its subgroups after a grant ends, for the pods that are still leaving.
void Admitter::reshape(WorkloadId id) {
  WorkloadRecord& record = book_.workloads[id];
  const model::Workload& spec = record.spec;
  const model::Gang& known = cluster_.gangs[record.gang].spec;
  model::Gang gang = bareGang(spec);
  gang.subgroups = known.subgroups;
  if (spec.grant && spec.placed) {
    Layout layout = layOut(spec, *spec.grant, book_.flavors, !record.ownGrant);
    record.leaves = std::move(layout.leaves);
    gang = std::move(layout.gang);
    gang.frozen = spec.evicting || (!spec.started && judge_.isProvisioned(record, *spec.grant));
    if (gang.frozen) gang.templates.clear();
  }
  if (gang.subgroups != known.subgroups) reshaped_.push_back(id);
  acted_ |= gang.templates != known.templates;
  cluster_.updateGang(record.gang, std::move(gang));
}

WorkloadId Admitter::add(model::Workload spec) {
  const GangId id = cluster_.addGang(bareGang(spec));
  while (book_.workloads.end() <= id) book_.workloads.add();
  book_.workloads[id] = {.live = true, .spec = std::move(spec)};
  book_.workloads[id].gang = id;
  enter(id);
  reshape(id);
  return id;
}

void Admitter::update(WorkloadId id, model::Workload spec) {
  WorkloadRecord& record = book_.workloads[id];
  for (size_t index = 0; index < std::min(spec.podSets.size(), record.spec.podSets.size()); ++index) {
    auto& labels = spec.podSets[index].labels;
    const auto& known = record.spec.podSets[index].labels;
    if (labels && known && *labels == *known) labels = known;
  }
  if (spec == record.spec) return;
  // Its victims are gone for it, wherever it now stands in line.
  if (record.claim && !spec.grant && spec.waiting && spec.queue == record.spec.queue &&
      spec.podSets == record.spec.podSets && spec.placed == record.spec.placed) {
    record.spec = std::move(spec);
    return;
  }
  const QueueId formerQueue = record.queue;
  const Usage formerUsage = record.charged;
  const bool cheaperVictim = spec.priority < record.spec.priority || spec.evicting != record.spec.evicting;
  if (spec.priority > record.spec.priority || spec.queue != record.spec.queue) record.displacedBy.clear();
  withdraw(id);
  record.ownGrant &= spec.grant.has_value();
  record.spec = std::move(spec);
  enter(id);
  if (!formerUsage.empty() &&
      (cheaperVictim || formerQueue != record.queue || !drawsAtLeast(record.charged, formerUsage)))
    wakeTree(formerQueue);
  reshape(id);
}

void Admitter::remove(WorkloadId id) {
  WorkloadRecord& record = book_.workloads[id];
  const bool held = !record.charged.empty();
  withdraw(id);
  if (held) wakeTree(record.queue);
  record.spec.grant.reset();
  reshape(id);
  standIns_.dismiss(record.gang);
  orphans_.push_back(record.gang);
  std::erase(reshaped_, id);
  book_.displaced.erase(id);
  for (const WorkloadId other : book_.displaced) std::erase(book_.workloads[other].displacedBy, id);
  book_.workloads[id] = {};
}

void Admitter::sweepGangs() {
  std::erase_if(orphans_, [&](GangId gang) {
    const bool empty = cluster_.gangs[gang].pods.empty();
    if (empty) cluster_.removeGang(gang);
    return empty;
  });
}

void Admitter::note(const Changes& changes) {
  const bool anyNode = changes.layout || changes.permanentRoom || !changes.terms.empty();
  if (changes.layout) book_.flavors.noteLayoutChange();
  if (changes.layout || changes.permanentRoom) neverFitting_.clear();
  if (!anyNode && changes.freedNodes.empty() && !changes.evictionUndone) return;
  claimsDue_ = true;
  if (!waiting_.anyLackRoom()) return;
  const auto helps = [&](const WorkloadRecord& record) {
    if (anyNode || !reservers_.empty() || preempts(book_.rulesOf(record.queue))) return true;
    return std::ranges::any_of(record.spec.podSets, [&](const model::PodSet& podSet) {
      const Request request(*podSet.needs, cluster_.nodes.dimensions);
      return std::ranges::any_of(changes.freedNodes,
                                 [&](NodeId node) { return cluster_.nodes[node].room.fits(request); });
    });
  };
  for (const QueueId queue : waiting_.wakeForRoom(helps)) markDue(queue);
}

void Admitter::wakePreemptors() {
  for (QueueId queue{}; queue < cluster_.queues.end(); ++queue) {
    if (waiting_.all(queue).empty() || !preempts(book_.rulesOf(queue))) continue;
    waiting_.wake(queue);
    markDue(queue);
  }
}

int Admitter::leafOf(WorkloadId id, const Symbol& podSet, int job, int index) const {
  const WorkloadRecord& record = book_.workloads[id];
  const std::vector<model::PodSet>& podSets = record.spec.podSets;
  const auto named = podSets.size() == 1 ? podSets.begin() : std::ranges::find(podSets, podSet, &model::PodSet::name);
  if (named == podSets.end()) return kNone;
  if (named - podSets.begin() >= std::ssize(record.leaves)) return 0;
  const std::vector<Layout::Leaf>& leaves = record.leaves[named - podSets.begin()];
  const int jobSize = named->jobSize > 0 ? named->jobSize : std::max(named->count, 1);
  const int64_t firstRank = int64_t{std::max(job, 0)} * jobSize;
  auto leaf =
      std::ranges::upper_bound(leaves, firstRank + std::max(index, 0) % jobSize, {}, &Layout::Leaf::firstRank) - 1;
  if (index >= 0 || leaves.size() == 1) return leaf->subgroup;
  // Without a rank, the first leaf of its job that still lacks a pod.
  HashMap<int, int> members;
  for (const PodId member : cluster_.gangs[record.gang].pods) {
    const model::Pod& pod = cluster_.pods[member].spec;
    members[pod.subgroup] += static_cast<int>(!pod.standIn && pod.state != model::PodState::Terminating);
  }
  const auto inJob = [&](auto it) { return it != leaves.end() && (job < 0 || it->firstRank < firstRank + jobSize); };
  while (inJob(leaf + 1) && members[leaf->subgroup] >= leaf->size) ++leaf;
  return leaf->subgroup;
}

}  // namespace muster::engine
