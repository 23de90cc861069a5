#include "engine/preempt/evictor.h"

#include "base/mix.h"
#include "base/prefetch.h"
#include "engine/preempt/departures.h"

namespace muster::engine {
namespace {

// Above this many nodes a survey is too dear for each claimant to have its own.
constexpr int kOwnSurveyLimit = 1024;
constexpr size_t kMostSurveyedNodes = 1 << 21;

bool isPossible(const Loss& loss) { return loss.kind != Loss::Severity::Impossible; }

}  // namespace

void Evictor::actFor(Victims& victims) {
  victims_ = &victims;
  if (surveyedFor_ != victims.fingerprint()) {
    surveyedFor_ = victims.fingerprint();
    if (surveysOfEpoch_ != cluster_.surveyEpoch || cluster_.nodes.end() <= kOwnSurveyLimit ||
        surveyedNodes_ > kMostSurveyedNodes) {
      surveys_.clear();
      surveyedNodes_ = 0;
    }
    surveysOfEpoch_ = cluster_.surveyEpoch;
    prospects_.prepare(victims, cluster_.nodes.end() > kOwnSurveyLimit);
  }
  restart();
}

bool Evictor::cheaper(const PricedPod& left, const PricedPod& right) const {
  const model::Pod& one = cluster_.pods[left.pod].spec;
  const model::Pod& other = cluster_.pods[right.pod].spec;
  const auto rank = [](const Loss& loss, const model::Pod& pod) {
    return std::tuple(loss.kind, loss.queuePriority, loss.priority,
                      loss.kind == Loss::Severity::Surplus ? pod.taskPriority : 0, loss.work);
  };
  if (rank(left.loss, one) != rank(right.loss, other)) return rank(left.loss, one) < rank(right.loss, other);
  // The highest rank goes first.
  return one.name != other.name ? ranksBefore(other.name, one.name) : one.namespaceName < other.namespaceName;
}

// Returns what the node lacks of the request. If that is nothing that queues share, it returns all of the request.
DimSet Evictor::contended(const Room& room, const Request& request) const {
  DimSet lacking = 0;
  DimSet all = 0;
  const auto note = [&](Dim dim, int64_t) {
    const DimSet bit = dimBit(cluster_.queues.chargedAs(dim));
    all |= bit;
    if (dim != kPodsDim && room.lacks(request, dim)) lacking |= bit;
  };
  request.forEach(note);
  if (request.sharesGpus()) note(kGpuDim, 0);
  return lacking != 0 ? lacking : all;
}

bool Evictor::helps(const Room& room, const Request& request, PodId pod) const {
  const Request& theirs = cluster_.pods[pod].shape->request;
  if (theirs.fixed[kGpuDim] > 0 && room.lacks(request, kGpuDim)) return true;
  bool frees = theirs.sharesGpus() && room.lacks(request, kGpuDim);
  theirs.forEach([&](Dim dim, int64_t) { frees = frees || room.lacks(request, dim); });
  return frees;
}

void Evictor::listCandidates(NodeId node, DimSet contended) {
  candidates_.clear();
  // A survey waits on memory more than anything, so all of the node's records are asked for at once.
  for (const PodId pod : cluster_.nodes[node].pods) prefetchRecord(cluster_.pods[pod]);
  for (const PodId pod : cluster_.nodes[node].pods) {
    if (const GangId gang = cluster_.pods[pod].spec.gang; gang != kNone) prefetchRecord(cluster_.gangs[gang]);
  }
  for (const PodId pod : cluster_.nodes[node].pods) {
    if (const Loss loss = victims_->lossOf(pod, contended); isPossible(loss)) candidates_.push_back({loss, pod});
  }
}

// This is a quick test, by the queues of the node's pods.
bool Evictor::mightOpen(NodeId node, const Request& request) {
  if (victims_->grounds() == Grounds::Wait) return true;
  scratch_ = cluster_.nodes[node].room;
  for (const PodId id : cluster_.nodes[node].pods) {
    const PodRecord& pod = cluster_.pods[id];
    ++cluster_.effort;
    if (pod.seat.presence != Presence::Running || victims_->mayTakeFrom(pod.queue))
      scratch_.giveBack(pod.shape->request, pod.seat.devices);
  }
  return scratch_.fits(request);
}

// Returns what one more pod on the node would cost, going by its room alone.
Loss Evictor::survey(NodeId node, const Request& request) {
  Loss total;
  if (!cluster_.nodes[node].whole.fits(request) || !mightOpen(node, request)) return {Loss::Severity::Impossible};
  scratch_ = cluster_.nodes[node].room;
  for (const PodId id : cluster_.terminating.empty() ? std::span<const PodId>() : cluster_.nodes[node].pods) {
    const PodRecord& pod = cluster_.pods[id];
    if (isDeparting(cluster_, pod)) scratch_.giveBack(pod.shape->request, pod.seat.devices);
  }
  listCandidates(node, contended(scratch_, request));
  // Trials reorder a node's pods, so that order must not break a tie.
  std::ranges::sort(candidates_, {}, [](const PricedPod& it) { return std::tie(it.loss, it.pod); });
  GangId lastWholeGang = kNone;
  for (const auto& [loss, id] : candidates_) {
    if (scratch_.fits(request)) break;
    if (!helps(scratch_, request, id)) continue;
    const PodRecord& pod = cluster_.pods[id];
    scratch_.giveBack(pod.shape->request, pod.seat.devices);
    const bool whole = loss.kind >= Loss::Severity::WholeGang && victims_->grounds() != Grounds::Wait;
    if (!whole || lastWholeGang != pod.spec.gang) total += loss;
    if (whole) lastWholeGang = pod.spec.gang;
  }
  return scratch_.fits(request) ? total : Loss{Loss::Severity::Impossible};
}

// Takes pods off the node until it admits the probe. Changes nothing if it never does.
Loss Evictor::open(NodeId node, const Probe& probe, bool largestFirst) {
  const Room& room = cluster_.nodes[node].room;
  const Request& request = probe.request();
  Trial trial(cluster_);
  liftDeparting(cluster_, node);
  Loss total;
  const auto before = [&](const PricedPod& left, const PricedPod& right) {
    const double larger = cluster_.pods[left.pod].shape->size - cluster_.pods[right.pod].shape->size;
    return largestFirst && larger != 0 ? larger > 0 : cheaper(left, right);
  };
  Refusal listedFor = Refusal::None;
  for (Refusal refusal; (refusal = cluster_.refusal(probe, node)) != Refusal::None;) {
    if (listedFor != refusal) listCandidates(node, contended(room, request));
    listedFor = refusal;
    if (candidates_.empty() || refusal == Refusal::Affinity || refusal == Refusal::Spare)
      return {Loss::Severity::Impossible};
    // Earlier evictions can only have made a candidate dearer, or useless.
    const auto cheapest = std::ranges::min_element(candidates_, before);
    const bool useful = refusal != Refusal::Room || helps(room, request, cheapest->pod);
    const Loss loss =
        useful ? victims_->lossOf(cheapest->pod, contended(room, request)) : Loss{Loss::Severity::Impossible};
    if (isPossible(loss) && cheapest->loss != loss) {
      cheapest->loss = loss;
      continue;
    }
    if (isPossible(loss) && victims_->take(cheapest->pod)) total += loss;
    candidates_.erase(cheapest);
  }
  trial.keep();
  return total;
}

Evictor::Offers& Evictor::surveyFor(Pool& pool, const Probe& probe) {
  victims_->priceWithin(pool);
  const bool shared = cluster_.nodes.end() > kOwnSurveyLimit;
  const Request request = shared ? probe.request().coarsened() : probe.request();
  const auto [entry, added] = surveys_.try_emplace(
      {shared ? victims_->roughFingerprint() : 0, pool.serial(), request.fingerprint}, Survey(cluster_.nodes));
  Offers& offers = entry->second;
  if (added && pool.couldEverHold(request)) {
    std::vector<PricedNode> all;
    for (const NodeId node : prospects_.within(pool, request)) {
      if (cluster_.nodes[node].whole.fits(request)) all.push_back({survey(node, request), node});
    }
    surveyedNodes_ += all.size();
    offers.surveyed.fill(std::move(all));
  }
  if (offers.attempt != attempt_) {
    // Earlier claimants have used up the first nodes, which each later one would otherwise have to go through.
    if (offers.version != cluster_.version)
      offers.surveyed.reprice(offers.next, [&](NodeId node) { return survey(node, request); });
    offers.attempt = attempt_;
    offers.version = cluster_.version;
    offers.next = 0;
    offers.deferred.clear();
  }
  return offers;
}

NodeId Evictor::makeRoom(Pool& pool, const Probe& probe) {
  Offers& offers = surveyFor(pool, probe);
  Survey& surveyed = offers.surveyed;
  const auto dearer = [&](const PricedNode& left, const PricedNode& right) { return surveyed.cheaper(right, left); };
  const auto peek = [&]() -> const PricedNode* {
    const PricedNode* listed = surveyed.at(offers.next);
    return offers.deferred.empty() || (listed != nullptr && surveyed.cheaper(*listed, offers.deferred.front()))
               ? listed
               : offers.deferred.data();
  };
  while (const PricedNode* best = peek()) {
    const PricedNode offer = *best;
    if (best == offers.deferred.data()) {
      std::ranges::pop_heap(offers.deferred, dearer);
      offers.deferred.pop_back();
    } else {
      ++offers.next;
    }
    if (!isPossible(offer.loss) && !isPossible(survey(offer.node, probe.request()))) continue;
    Trial trial(cluster_);
    Loss loss = open(offer.node, probe, false);
    // A queue's excess or a budget may stretch to one large pod, but not to small ones first.
    if (!isPossible(loss)) loss = open(offer.node, probe, true);
    if (!isPossible(loss)) continue;
    const PricedNode* rival = peek();
    const bool wins = rival == nullptr || loss <= rival->loss;
    offers.deferred.push_back({loss, offer.node});
    std::ranges::push_heap(offers.deferred, dearer);
    if (wins && trial.keep()) return offer.node;
  }
  return kNone;
}

Loss Evictor::estimate(Pool& pool, const Probe& probe, int pods) {
  const int64_t missing = pods - pool.slots(probe.request(), pods);
  Loss total;
  if (missing <= 0) return total;
  int64_t counted = 0;
  Survey& surveyed = surveyFor(pool, probe).surveyed;
  for (size_t rank = 0; counted < missing; ++rank) {
    const PricedNode* offer = surveyed.at(rank);
    if (offer == nullptr || !isPossible(offer->loss)) break;
    if (offer->loss.kind == Loss::Severity::Nothing) continue;
    total += offer->loss;
    ++counted;
  }
  // On a busy cluster, one young job of a higher priority must not rule out a whole domain.
  if (cluster_.turnover.isSteady() && victims_->grounds() != Grounds::Wait) total.priority = 0;
  if (counted >= missing) return total;
  // Some nodes must then take several pods, at a price that the survey does not know.
  total.work = static_cast<int64_t>(std::min(1e18, static_cast<double>(total.work) * static_cast<double>(missing) /
                                                       std::max(1.0, static_cast<double>(counted))));
  if (counted == 0) total = {Loss::Severity::Impossible};
  return total;
}

bool Evictor::makeQuota(const Breach& breach) {
  // Only work that cannot be preempted counts against the quota, and a moved pod comes back.
  if (victims_->grounds() == Grounds::Consolidate || breach.ofFlavor ||
      (breach.ofQuota && victims_->grounds() != Grounds::Wait))
    return false;
  const DimSet dims = dimBit(breach.dim);
  const auto lowersUse = [&](const PodRecord& pod) {
    if (pod.spec.gang == kNone || !cluster_.nodes[pod.seat.node].spec.countsTowardsShares) return false;
    if (breach.ofQuota && cluster_.gangs[pod.spec.gang].spec.preemptible) return false;
    QueueId at = pod.queue;
    while (at != kNone && at != breach.queue) at = cluster_.queues[at].parent;
    bool charged = false;
    cluster_.queues.forEachCharge(pod.shape->request, 1, [&](Dim dim, double) { charged |= dim == breach.dim; });
    return at != kNone && charged;
  };
  const auto consider = [&](PodId id) {
    if (cluster_.pods[id].seat.presence != Presence::Running || !lowersUse(cluster_.pods[id])) return;
    if (const Loss loss = victims_->lossOf(id, dims); isPossible(loss)) quotaVictims_.push_back({loss, id});
  };
  const uint64_t listing = mix(attempt_, breach.queue, breach.dim, breach.ofQuota);
  if (quotaAttempt_ != listing) {
    quotaAttempt_ = listing;
    quotaVictims_.clear();
    const auto list = [&](const auto& self, QueueId queue) -> void {
      for (const QueueId child : cluster_.queues[queue].children) self(self, child);
      for (const auto& [priority, pods] : cluster_.queues[queue].preemptible) std::ranges::for_each(pods, consider);
    };
    if (victims_->grounds() != Grounds::Wait) list(list, breach.queue);
    for (PodId id{}; victims_->grounds() == Grounds::Wait && id < cluster_.pods.end(); ++id) consider(id);
    std::ranges::sort(quotaVictims_,
                      [&](const PricedPod& left, const PricedPod& right) { return cheaper(right, left); });
  }
  while (!quotaVictims_.empty()) {
    const PricedPod listed = quotaVictims_.back();
    quotaVictims_.pop_back();
    const PricedPod current{victims_->lossOf(listed.pod, dims), listed.pod};
    if (!isPossible(current.loss)) continue;
    if (current.loss > listed.loss) {
      // The gang's surplus is used up.
      const auto dearer = [&](const PricedPod& left, const PricedPod& right) { return cheaper(right, left); };
      quotaVictims_.insert(std::ranges::upper_bound(quotaVictims_, current, dearer), current);
    } else if (victims_->take(listed.pod)) {
      return true;
    }
  }
  return false;
}

void Evictor::takeAll(const Demand& demand) {
  std::vector<std::pair<PricedPod, DimSet>> all;
  for (NodeId node{}; node < cluster_.nodes.end(); ++node) {
    DimSet dims = 0;
    for (const MemberSet& group : demand.groups) dims |= contended(cluster_.nodes[node].room, group.shape->request);
    for (const PodId pod : cluster_.nodes[node].pods)
      all.emplace_back(PricedPod{victims_->lossOf(pod, dims), pod}, dims);
  }
  std::ranges::sort(all, [&](const auto& left, const auto& right) { return cheaper(left.first, right.first); });
  for (const auto& [candidate, dims] : all) {
    if (isPossible(victims_->lossOf(candidate.pod, dims))) victims_->take(candidate.pod);
  }
}

}  // namespace muster::engine
