#include "engine/schedule/retries.h"

#include <algorithm>

namespace muster::engine {
namespace {

// These are in the units of Cluster::effort.
constexpr int64_t kEffortPerRetry = 60'000;
constexpr int64_t kEffortOfWaking = 100;
// A retry may decide something that calls for another.
constexpr int64_t kRetryEffortPerBatch = 3 * kEffortPerRetry;
constexpr int kMostRunsPerBatch = 24;

}  // namespace

void Retries::beginBatch() {
  isFirstCall_ = true;
  runsInBatch_ = 0;
  spentInBatch_ = 0;
  timerRang_ = parts_.starter.retryAt() <= cluster_.now;
  if (timerRang_) parts_.starter.setRetryAt(kNever);
}

// The round has every queue's first line, then every queue's second, and so on.
void Retries::listLines() {
  const QueueTree& queues = cluster_.queues;
  const auto lowestPriorityIn = [&](QueueId leaf) -> int64_t {
    return queues[leaf].preemptible.empty() ? std::numeric_limits<int64_t>::max()
                                            : queues[leaf].preemptible.begin()->first;
  };
  bool anyBorrower = false;
  int64_t lowestOfWorkloads = std::numeric_limits<int64_t>::max();
  for (QueueId leaf = kDefaultQueue; leaf < queues.end(); ++leaf) {
    anyBorrower |= queues.byFlavor(leaf) ? cluster_.ledger.borrowsAtAll(leaf) : queues.isAboveQuota(leaf);
    if (queues.byFlavor(leaf)) lowestOfWorkloads = std::min(lowestOfWorkloads, lowestPriorityIn(leaf));
  }
  std::vector<std::pair<int, uint64_t>> ranked;
  for (QueueId leaf = kDefaultQueue; leaf < queues.end(); ++leaf) {
    const bool mayReclaim = anyBorrower && cluster_.settings.reclaim && leaf != kDefaultQueue;
    const bool byPriorityAlone = !cluster_.settings.consolidate && !mayReclaim && !queues.byFlavor(leaf);
    const int64_t lowest =
        leaf == kDefaultQueue ? std::min(lowestPriorityIn(leaf), lowestOfWorkloads) : lowestPriorityIn(leaf);
    int rank = 0;
    for (const Line* line : parts_.waitList.of(leaf).claimants) {
      if (byPriorityAlone && line->head().priority() <= lowest && !cluster_.gangs[line->head().gang].spec.critical)
        break;
      ranked.emplace_back(rank++, line->signature);
    }
  }
  std::ranges::stable_sort(ranked, {}, &std::pair<int, uint64_t>::first);
  for (const auto& [rank, signature] : ranked) round_.push_back(signature);
  std::ranges::reverse(round_);
}

// A gang whose own pods are reserved is in no line.
bool Retries::retryReservers() {
  const uint64_t before = cluster_.version;
  for (const GangId id : std::set(parts_.holds.reservers())) {
    if (!parts_.holds.reservers().contains(id) || parts_.holds.of(id).front().candidate) continue;
    const Demand demand = cluster_.demandOf(parts_.holds.of(id).front().pods());
    const Goal goal{Goal::Aim::Everything};
    const Proposal proposal{id, &demand, goal, parts_.search.leastCharge(id, demand, goal)};
    QueuePolicy& policy = policies_.of(cluster_.gangs[id].queue);
    const auto footprint =
        cluster_.turnover.isSteady() ? footprintOf(cluster_, cluster_.gangs[id], demand, goal) : std::nullopt;
    const bool inside = footprint && isInsideGuarantee(cluster_, id, proposal.charge, nullptr, OtherWork::Counted);
    if (footprint) parts_.patience.beginTurn({id, demand.oldest, inside, /*firstInQueue=*/true}, *footprint);
    const Served served = policy.serveUntilSettled(id, [&] {
      if (parts_.patience.holdsBack()) return Served::NoRoom;
      const std::optional<Plan> plan = parts_.starter.planOnReservedRoom(proposal);
      return plan ? parts_.starter.carryOut(*plan) : policy.evictFor(proposal);
    });
    if (const std::optional<Time> next = parts_.patience.endTurn(served == Served::NoRoom))
      parts_.starter.setRetryAt(std::min(parts_.starter.retryAt(), *next));
  }
  return cluster_.version != before;
}

bool Retries::run() {
  if (!anyToRetry()) {
    parts_.starter.setRetryAt(kNever);
    round_.clear();
    throttle_.doneAtVersion = cluster_.version;
    return false;
  }
  const model::Decisions& decided = cluster_.decisions;
  const bool atStake = !decided.bindings.empty() || !decided.admissions.empty() || !decided.evictions.empty();
  const bool decidedMore = atStake && std::exchange(versionSeen_, cluster_.version) != cluster_.version;
  const bool timerRang = std::exchange(timerRang_, false);
  const bool byClock = std::exchange(isFirstCall_, false) &&
                       (round_.empty() ? throttle_.take(cluster_) : roundGoesOnAt_ <= cluster_.now);
  if (!(byClock || timerRang || decidedMore) || spentInBatch_ >= kRetryEffortPerBatch ||
      ++runsInBatch_ > kMostRunsPerBatch)
    return false;

  // The next batch would see what this one has done to the shares, and could then no longer take a start back.
  const std::vector<double> divided = cluster_.queues.whatIsDivided();
  policies_.fairShare.beginBatch();
  const bool triesAll = timerRang || divided != cluster_.queues.whatIsDivided();

  ++cluster_.surveyEpoch;
  bool any = false;
  if (round_.empty()) {
    listLines();
    any = retryReservers();
  } else if (timerRang) {
    // The next round takes it up.
    throttle_.doneAtVersion = 0;
  }
  roundGoesOnAt_ = cluster_.now + kRetryPeriod;
  int64_t spent = 0;
  for (; spent < kEffortPerRetry && !round_.empty(); round_.pop_back()) {
    Line* line = parts_.waitList.find(round_.back());
    if (line == nullptr || !line->mayEvict || (line->failedAtVersion == cluster_.version && !triesAll)) continue;
    const int64_t before = cluster_.effort;
    if (policies_.of(line->queue).mightEvict(*line)) {
      spent += line->effort + kEffortOfWaking;
      parts_.waitList.wake(*line);
      any = true;
    }
    spent += cluster_.effort - before + kEffortOfWaking / 4;
  }
  spentInBatch_ += spent;
  return any;
}

Time Retries::nextDecision() const {
  if (!anyToRetry()) return kNever;
  return std::min(parts_.starter.retryAt(), round_.empty() ? throttle_.next(cluster_) : roundGoesOnAt_);
}

}  // namespace muster::engine
