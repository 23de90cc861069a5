// This part of Workloads takes in changes from outside.
#include "engine/workload/workloads.h"

#include <algorithm>

namespace muster::engine {
namespace {

// A job's controller gets this long to delete its pods, and the watch to show that.
constexpr Duration kStopPatience = 30 * kSecond;

// `podsOf` says how many pods of each granted pod set count.
template <typename Count>
Usage usageOf(const model::Workload& workload, FlavorLedger& ledger, const Count& podsOf) {
  Usage usage;
  const std::vector<model::PodSetGrant>& granted = workload.grant->podSets;
  for (size_t index = 0; index < granted.size(); ++index) {
    const int count = std::max(granted[index].count, 1);
    const int active = index < workload.podSets.size() ? podsOf(workload.podSets[index], granted[index]) : count;
    for (const model::FlavorCharge& charge : granted[index].charges)
      drawOn(usage, ledger.slotOf(charge.flavor, charge.resource)) += WideAmount{charge.amount} * active / count;
  }
  return usage;
}

bool drawsAtLeast(const Usage& usage, const Usage& other) {
  return std::ranges::all_of(other, [&](const Draw& draw) {
    const auto found = std::ranges::find(usage, draw.slot, &Draw::slot);
    return found != usage.end() && found->amount >= draw.amount;
  });
}

bool awaitsStop(const Cluster& cluster, GangId id) {
  return std::ranges::any_of(cluster.gangs[id].pods, [&](PodId pod) { return cluster.pods[pod].spec.awaitsStop; });
}

// Pod sets compare their labels by address.
void shareEqualLabels(model::Workload& spec, const model::Workload& known) {
  for (size_t index = 0; index < std::min(spec.podSets.size(), known.podSets.size()); ++index) {
    auto& labels = spec.podSets[index].labels;
    if (labels && known.podSets[index].labels && *labels == *known.podSets[index].labels)
      labels = known.podSets[index].labels;
  }
}

}  // namespace

void Workloads::setFlavors(std::vector<model::Flavor> flavors) {
  flavors_.replace(std::move(flavors));
  // Any choice of flavors may now come out differently.
  cluster_.changes.queues = true;
  reshapeAll();
}

void Workloads::reshapeAll() {
  for (GangId id{}; id < cluster_.gangs.end(); ++id) {
    if (cluster_.gangs[id].workload) reshape(id);
  }
  for (GangId id{}; id < cluster_.gangs.end(); ++id) {
    if (cluster_.gangs[id].live) cluster_.noteGangChange(id);
  }
}

GangId Workloads::add(model::Workload spec) {
  const GangId id = cluster_.addGang(bareGang(spec));
  GangRecord& gang = cluster_.gangs[id];
  // Another leader's reservations are not on record, so one that waited long enough for one is taken to have had it.
  const Duration waited = spec.grant ? spec.grant->since - spec.queued : 0;
  const model::Settings& settings = cluster_.settings;
  if (spec.grant && settings.reserve && settings.admission.onPlacement && waited >= settings.reserveAfter)
    gang.shieldFor(spec.grant->since, spec.queued);
  gang.workload = std::make_unique<WorkloadRecord>(WorkloadRecord{.spec = std::move(spec)});
  byKey_[std::string(gang.key())].push_back(id);
  refresh(id);
  return id;
}

void Workloads::update(GangId id, model::Workload spec) {
  const model::Workload& known = cluster_.gangs[id].workload->spec;
  shareEqualLabels(spec, known);
  for (size_t index = 0; spec.podSets.size() == known.podSets.size() && index < spec.podSets.size(); ++index)
    spec.podSets[index].neighbourhood = known.podSets[index].neighbourhood;
  if (spec != known) replace(id, std::move(spec));
}

void Workloads::replace(GangId id, model::Workload spec) {
  GangRecord& gang = cluster_.gangs[id];
  WorkloadRecord& record = *gang.workload;
  const model::Workload& known = record.spec;
  if (spec.priority > known.priority || spec.queue != known.queue) cluster_.evictionGraph.forget(gang.key());
  if (const std::string& key = GangRecord::keyOf(spec); key != gang.key()) {
    dropKey(id);
    byKey_[key].push_back(id);
  }
  // Room that is held for it stays so, wherever it now stands in line.
  const bool asksTheSame = record.asksForGrant() && spec.waiting && !spec.grant && spec.queue == known.queue &&
                           spec.podSets == known.podSets && spec.placed == known.placed && spec.reach == known.reach &&
                           spec.topology == known.topology;
  if (asksTheSame) {
    record.spec = std::move(spec);
    return reshape(id);
  }
  if (record.asksForGrant()) cluster_.changes.endedHolds.push_back(id);
  const QueueId formerQueue = gang.queue;
  const Usage formerUsage = record.usage;
  const bool cheaperVictim = spec.priority < known.priority || spec.evicting != known.evicting;
  if (!spec.grant) record.admittedInBatch = 0;
  // A gang that grows is short for a while, and must not pass for one that never started.
  gang.hasRun |= spec.uid != known.uid && spec.grant && known.grant && gang.running > 0;
  record.spec = std::move(spec);
  refresh(id);
  const bool eases = cheaperVictim || formerQueue != gang.queue || !drawsAtLeast(record.usage, formerUsage);
  if (eases && !formerUsage.empty() && formerQueue != kNone) cluster_.changes.easedQueues.push_back(formerQueue);
}

void Workloads::remove(GangId id) {
  GangRecord& gang = cluster_.gangs[id];
  noteHandover(id);
  model::Workload ended = gang.workload->spec;
  ended.grant.reset();
  ended.waiting = false;
  update(id, std::move(ended));
  standIns_.dismiss(id);
  dropKey(id);
  stopsDueAt_.erase(id);
  tiedToKin_.erase(id);
  gang.workload.reset();
  orphans_.push_back(id);
  std::erase(reshaped_, id);
}

void Workloads::sweep() {
  handovers_.clear();
  kinMayHaveMoved_ = true;
  std::erase_if(orphans_, [&](GangId id) {
    const bool empty = cluster_.gangs[id].pods.empty();
    if (empty) cluster_.removeGang(id);
    return empty;
  });
}

void Workloads::dropKey(GangId id) {
  const auto found = byKey_.find(cluster_.gangs[id].key());
  std::erase(found->second, id);
  if (!found->second.empty()) return;
  cluster_.evictionGraph.forget(found->first);
  byKey_.erase(found);
}

std::span<const GangId> Workloads::withKey(std::string_view key) const {
  const auto found = byKey_.find(key);
  return found == byKey_.end() ? std::span<const GangId>() : found->second;
}

// Brings the ledger, the gang and its members into line with the workload's spec.
void Workloads::refresh(GangId id) {
  WorkloadRecord& record = *cluster_.gangs[id].workload;
  const model::Workload& spec = record.spec;
  if (spec.grant && spec.blocksOthers) {
    blockers_.insert(id);
  } else if (blockers_.erase(id) > 0) {
    cluster_.changes.unblocked = true;
  }
  const auto hasTopology = [](const model::PodSet& it) { return it.topology.stated() || !it.exclusiveLabel.empty(); };
  if (spec.staysWithKin && (!spec.topology.levels.empty() || std::ranges::any_of(spec.podSets, hasTopology))) {
    tiedToKin_.insert(id);
  } else {
    tiedToKin_.erase(id);
  }
  if (spec.grant && spec.evicting) record.stoppedAt = record.stoppedAt.value_or(cluster_.now);
  if (spec.grant && !spec.evicting) record.stoppedAt.reset();
  // The usage must leave the old queue before the gang does.
  if (spec.queue != cluster_.gangs[id].spec.queue) cluster_.setUsage(id, {});
  reshape(id);
  const auto mayShrink = [](const model::PodSet& it) { return it.shrinksTo.has_value(); };
  record.elastic = spec.grant && std::ranges::any_of(spec.podSets, mayShrink);
  record.shedUsage.clear();
  if (record.elastic && std::ranges::any_of(spec.podSets, &model::PodSet::shed))
    record.shedUsage = usageOf(spec, cluster_.ledger, [](const model::PodSet& it, const auto&) { return it.shed; });
  Usage usage = spec.grant ? usageOf(spec, cluster_.ledger, activePods) : Usage();
  for (const Draw& draw : spec.grant ? record.spareUsage : std::span<const Draw>())
    drawOn(usage, draw.slot) += draw.amount;
  cluster_.setUsage(id, std::move(usage));
  if (!spec.grant && !spec.shielded && awaitsStop(cluster_, id)) {
    stopsDueAt_.try_emplace(id, std::max(cluster_.now, record.stoppedAt.value_or(0) + kStopPatience));
  } else {
    stopsDueAt_.erase(id);
  }
}

std::optional<Time> Workloads::stopDueAt(GangId id) const {
  const auto found = stopsDueAt_.find(id);
  return found != stopsDueAt_.end() && awaitsStop(cluster_, id) ? std::optional(found->second) : std::nullopt;
}

std::vector<GangId> Workloads::takeOverdueStops() {
  std::vector<GangId> overdue;
  for (const auto& [id, dueAt] : stopsDueAt_) {
    if (dueAt <= cluster_.now) overdue.push_back(id);
  }
  for (const GangId id : overdue) {
    if (stopDueAt(id)) {
      // Their grace begins now, and the evictions take a moment to show.
      cluster_.gangs[id].workload->stoppedAt = cluster_.now;
      cluster_.gangs[id].restsUntil = cluster_.now + kRest;
      adaptMembers(id);
    }
    stopsDueAt_.erase(id);
  }
  return overdue;
}

Time Workloads::nextOverdueStop() const {
  Time next = kNever;
  for (const auto& [id, dueAt] : stopsDueAt_) next = std::min(next, dueAt);
  return next;
}

// The gang keeps its subgroups after a grant ends, for the pods that are still leaving.
void Workloads::reshape(GangId id) {
  WorkloadRecord& record = *cluster_.gangs[id].workload;
  const model::Workload& spec = record.spec;
  const model::Gang& known = cluster_.gangs[id].spec;
  model::Gang gang = bareGang(spec);
  gang.subgroups = known.subgroups;
  if (spec.grant && spec.placed) {
    const bool foundInCluster = record.admittedInBatch == 0;
    Layout layout = layOut(spec, *spec.grant, flavors_, foundInCluster);
    record.leaves = std::move(layout.leaves);
    gang = std::move(layout.gang);
    gang.frozen = spec.evicting || (!spec.started && isProvisioned(id, *spec.grant));
    if (gang.frozen) gang.templates.clear();
  }
  if (gang.subgroups != known.subgroups || gang.frozen != known.frozen) reshaped_.push_back(id);
  cluster_.updateGang(id, std::move(gang));
  cluster_.noteGangChange(id);
  adaptMembers(id);
}

void Workloads::adaptMembers(GangId id) {
  for (const PodId member : std::vector(cluster_.gangs[id].pods)) {
    if (cluster_.pods[member].spec.standIn) continue;
    model::Pod pod = cluster_.pods[member].spec;
    if (pod.awaitsStop) {
      pod.state = model::PodState::Bound;
      pod.awaitsStop = false;
    }
    adapt(pod);
    if (pod != cluster_.pods[member].spec) cluster_.updatePod(member, std::move(pod));
  }
}

void Workloads::adapt(model::Pod& pod) const {
  const WorkloadRecord& record = *cluster_.gangs[pod.gang].workload;
  if (record.stoppedAt && pod.state == model::PodState::Bound) {
    pod.state = model::PodState::Terminating;
    pod.goneBy = *record.stoppedAt + pod.gracePeriod;
    pod.awaitsStop = true;
  }
  const size_t index = record.podSetOf(pod.subgroup);
  if (pod.state != model::PodState::Pending || !record.spec.grant || index >= record.spec.grant->podSets.size()) return;
  // A job's controller adds these labels, but any pod can name a workload.
  model::Labels missing = flavors_.labelsUnder(record.spec.grant->podSets[index]);
  std::ranges::copy(record.spec.podSets[index].neighbourhood.required, std::back_inserter(missing));
  std::erase_if(missing,
                [&](const model::Label& label) { return std::ranges::count(pod.needs->nodes.selector, label) > 0; });
  if (missing.empty()) return;
  model::Needs needs = *pod.needs;
  // The pod would otherwise be tied to nodes that it cannot use. Only a kubelet could let it stay under NoExecute.
  for (model::Toleration toleration : flavors_.tolerationsUnder(record.spec.grant->podSets[index])) {
    if (toleration.effect == model::TaintEffect::NoExecute) continue;
    toleration.effect = model::TaintEffect::NoSchedule;
    needs.nodes.tolerations.push_back(std::move(toleration));
  }
  needs.nodes.selector.insert(needs.nodes.selector.end(), missing.begin(), missing.end());
  pod.needs = model::intern(std::move(needs));
}

int Workloads::leafOf(GangId id, const Symbol& podSet, int job, int index) const {
  const WorkloadRecord& record = *cluster_.gangs[id].workload;
  const std::vector<model::PodSet>& podSets = record.spec.podSets;
  const auto named = podSets.size() == 1 ? podSets.begin() : std::ranges::find(podSets, podSet, &model::PodSet::name);
  if (named == podSets.end()) return kNone;
  if (named - podSets.begin() >= std::ssize(record.leaves)) return 0;
  const std::vector<RankRange>& leaves = record.leaves[named - podSets.begin()];
  const int jobSize = named->jobSize > 0 ? named->jobSize : std::max(named->count, 1);
  const int64_t firstRank = int64_t{std::max(job, 0)} * jobSize;
  auto leaf = std::ranges::upper_bound(leaves, firstRank + std::max(index, 0) % jobSize, {}, &RankRange::firstRank) - 1;
  if (index >= 0 || leaves.size() == 1) return leaf->subgroup;

  // A pod without a rank gets the first leaf of its job that still lacks one.
  HashMap<int, int> members;
  for (const PodId member : cluster_.gangs[id].pods) {
    const model::Pod& pod = cluster_.pods[member].spec;
    members[pod.subgroup] += static_cast<int>(!pod.standIn && pod.state != model::PodState::Terminating);
  }
  const auto inJob = [&](auto it) { return it != leaves.end() && (job < 0 || it->firstRank < firstRank + jobSize); };
  while (inJob(leaf + 1) && members[leaf->subgroup] >= leaf->size) ++leaf;
  return leaf->subgroup;
}

}  // namespace muster::engine
