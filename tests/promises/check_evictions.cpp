// Promise 5: no wasted eviction.
#include <fmt/core.h>

#include <algorithm>
#include <ranges>
#include <set>
#include <span>

#include "promises/checker.h"

namespace muster::promises {
namespace {

// The victims have 30 seconds to go.
constexpr Duration kClaimantStartsWithin = 2 * kMinute;
constexpr Duration kAtOnce = 10 * kSecond;

bool nodeChangesBetween(const World& world, Time from, Time to) {
  return std::ranges::any_of(world.nodes, [&](const NodeSpec& node) {
    return (node.closes > from && node.closes <= to) || (node.reopens > from && node.reopens <= to);
  });
}

// muster closes a node a few seconds after a pod has failed on it, and may find such pods again when it restarts.
bool nodeMayBeSkippedBetween(const Audit& audit, Time from, Time to) {
  constexpr Duration kBlameTakes = 10 * kSecond;
  const auto within = [&](Time time) { return time >= from - kBlameTakes && time <= to; };
  const bool restarts = std::ranges::any_of(audit.world.restarts, within);
  return std::ranges::any_of(audit.history.pods, [&](const PodLife& pod) {
    const bool failed = pod.node != kAny && pod.stopped - pod.bound == audit.world.nodes[pod.node].failsAfter;
    return failed && pod.stopped <= to && (restarts || within(pod.stopped));
  });
}

// Says whether anything that the scheduler did not cause happened after `from`, up to `to`.
bool worldChangesBetween(const Audit& audit, Time from, Time to) {
  const auto within = [&](Time time) { return time > from && time <= to; };
  const auto arrives = [&](const JobSpec& job) {
    return within(job.arrives) || within(job.straysArrive) || std::ranges::any_of(job.sizes | std::views::keys, within);
  };
  const auto ends = [&](const PodLife& pod) {
    return pod.node != kAny && pod.end != PodLife::End::Displaced && (within(pod.stopped) || within(pod.left));
  };
  return nodeChangesBetween(audit.world, from, to) || std::ranges::any_of(audit.world.jobs, arrives) ||
         std::ranges::any_of(audit.history.pods, ends);
}

// The pods that were displaced at this instant, by claimant.
std::map<int, PodList> victimsAt(const Moment& moment) {
  std::map<int, PodList> victims;
  for (const JobState& job : moment.jobs) {
    for (const PodLife* pod : job.evicted) {
      if (pod->end == PodLife::End::Displaced) victims[pod->claimant].push_back(pod);
    }
  }
  return victims;
}

// Says whether the job, which waited, could have evicted the claimant and started in the room that came free just now.
// It may have lost that room again within the instant.
bool couldTakeTheRoom(const Moment& moment, int job, int claimant) {
  if (job == claimant || !shieldAgainst(moment.world, job, claimant).empty()) return false;
  if (!moment.wants(job) && moment.jobs[job].bound.empty()) return false;
  Trial trial = moment.trialFor(job);
  trial.onlyInsideGuarantee = moment.world.jobs[job].priority <= moment.world.jobs[claimant].priority;
  bool anyStart = false;
  for (const JobState& state : moment.jobs) {
    for (const PodLife* pod : state.bound) moment.takeOut(*pod, trial);
    anyStart |= !state.bound.empty();
  }
  return anyStart && canStart(moment.world, trial);
}

// Says whether the job starts at this moment, and could have evicted the claimant.
bool startsAhead(const Moment& moment, int job, int claimant) {
  const JobState& state = moment.jobs[job];
  if (job == claimant || state.bound.empty()) return false;
  const JobSpec& spec = moment.world.jobs[job];
  const bool outranks = spec.priority > moment.world.jobs[claimant].priority;
  if (state.bound[0]->unqueued) return outranks;
  const int flavor = flavorOn(moment.world, spec.queue, state.bound[0]->node);
  return shieldAgainst(moment.world, job, claimant).empty() &&
         (outranks || insideGuarantee(moment.world, moment.used, spec.queue, flavor));
}

// A claimant may lose its room to work that could have evicted it, or wait for strays that nobody stops.
bool mayLoseItsRoom(const Moment& moment, int claimant, Time since) {
  if (moment.jobs[claimant].setBack >= since || !moment.jobs[claimant].evicted.empty()) return true;
  for (int job = 0; job < std::ssize(moment.jobs); ++job) {
    const JobState& state = moment.jobs[job];
    if (moment.world.jobs[job].strays > 0 && state.workload.stage == WorkloadStatus::Stage::Evicting) return true;
    if (startsAhead(moment, job, claimant) || (moment.at > since && couldTakeTheRoom(moment, job, claimant)))
      return true;
  }
  return false;
}

// Returns the moment at which the claimant starts, or null. `later` begins with the eviction.
const Moment* checkClaimantStarts(Audit& audit, std::span<const Moment> later, int claimant, const PodList& victims) {
  const Time at = later.front().at;
  const Time due = at + kClaimantStartsWithin;
  bool excused = due > audit.world.ends || nodeChangesBetween(audit.world, at, due);
  // A claimant that lacked only quota need not wait for its victims to go.
  excused |= !later.front().jobs[claimant].bound.empty();
  excused |= audit.world.jobs[claimant].strays > 0 || nodeMayBeSkippedBetween(audit, at, due);
  // Its owner may ask for another size meanwhile.
  excused |= std::ranges::any_of(audit.world.jobs[claimant].sizes | std::views::keys,
                                 [&](Time time) { return time > at && time <= due; });
  for (const Moment& moment : later) {
    if (moment.at > due) break;
    if (moment.at > at && !moment.jobs[claimant].bound.empty()) {
      audit.cover("claimants that start");
      return &moment;
    }
    excused |= mayLoseItsRoom(moment, claimant, at) || !moment.wants(claimant);
  }
  if (!excused) {
    audit.accuse(5, "the claimant does not start", at,
                 fmt::format("{} was evicted for {}, which binds nothing by {}", victims[0]->name,
                             describe(audit.world, claimant), formatDuration(due)));
  }
  return nullptr;
}

void checkNoneCouldBeSpared(Audit& audit, const Moment& moment, const Moment& start, int claimant,
                            const PodList& victims) {
  if (!moment.waitsWhole(claimant) || moment.heldRoomBefore(claimant) || !moment.mayReserve(claimant).empty()) return;
  const World& world = audit.world;
  const auto ofOwnQueue = [&](int job) { return world.jobs[job].queue == world.jobs[claimant].queue; };
  const auto ofOwnParent = [&](int job) { return hasParent(world.queueOf(job)) && hasParent(world.queueOf(claimant)); };
  // A victim may then be needed for the rival's sake.
  for (int rival = 0; rival < std::ssize(world.jobs); ++rival) {
    if (startsAhead(start, rival, claimant)) return;
  }
  std::set<int> jobs;
  for (const PodLife* pod : victims) jobs.insert(pod->job);
  audit.cover("plans searched for a spare victim");
  for (const int spared : jobs) {
    // The claimant may have to evict its own queue's work, or a sibling's, to be entitled to another's.
    if (ofOwnQueue(spared) && !std::ranges::all_of(jobs, ofOwnQueue)) continue;
    if (ofOwnParent(spared) && !std::ranges::all_of(jobs, ofOwnParent)) continue;
    // A workload may have had quota and room beyond its running pods.
    const bool whole = std::ssize(moment.jobs[spared].evicted) == world.jobs[spared].pods();
    if (world.queueOf(spared).family == Family::Kueue && !whole) continue;
    Trial trial = moment.trialFor(claimant);
    trial.withSurplus = true;
    trial.flavors = start.jobs[claimant].workload.flavors;
    for (const PodLife* pod : victims) {
      if (pod->job != spared) moment.takeOut(*pod, trial);
    }
    // A guarantee may have had its turn between the claimant's minimum and its surplus.
    for (int rival = 0; rival < std::ssize(world.jobs); ++rival) {
      for (const PodLife* pod : rival != claimant && moment.wants(rival) ? start.jobs[rival].bound : PodList()) {
        if (insideGuarantee(world, start.used, world.jobs[rival].queue, start.flavorOf(*pod)))
          trial.room[pod->node].gpus -= pod->gpus;
      }
    }
    if (!canStart(world, trial)) continue;
    audit.accuse(5, "a victim could have been spared", moment.at,
                 fmt::format("{} starts without evicting {}, one of {} victims", describe(world, claimant),
                             describe(world, spared), jobs.size()));
  }
}

// A start gives its disruption budget more to allow, which the scheduler learns only afterwards.
bool budgetGrewSince(const Audit& audit, Time since, Time at) {
  const auto budgetOf = [&](const PodLife& pod) { return audit.world.jobs[pod.job].budget; };
  return std::ranges::any_of(audit.history.pods, [&](const PodLife& victim) {
    if (victim.stopped != at || !victim.evicted() || budgetOf(victim) == kAny) return false;
    return std::ranges::any_of(audit.history.pods, [&](const PodLife& other) {
      return budgetOf(other) == budgetOf(victim) && other.bound >= since && other.bound <= at && other.stopped > at;
    });
  });
}

// A workload was not waiting at a moment when it was backing off, or at whose start or in whose course it had quota.
bool waitedForQuotaAt(const Audit& audit, int job, Time at) {
  using Stage = WorkloadStatus::Stage;
  const auto moment = std::ranges::find(audit.moments, at, &Moment::at);
  const Stage stage = moment->jobs[job].workload.stage;
  // One that resizes asks for more only once it has been given some.
  if (audit.world.jobs[job].resizes() && moment->frame.admitted.contains(job)) return false;
  if (stage == Stage::MayBackOff || stage == Stage::Admitted) return stage == Stage::Admitted;
  const bool hadQuota = moment != audit.moments.begin() && moment[-1].jobs[job].workload.stage == Stage::Admitted;
  return !hadQuota && !moment->frame.admitted.contains(job);
}

// Some things change by the clock: a failing node is tried again, kept room comes free, and a reservation falls due.
bool timerMayHaveRung(const Audit& audit, int claimant, Time from, Time to) {
  const auto says = [](const Moment& moment, int job, std::string_view text) {
    return moment.frame.answers.contains(job) && moment.frame.answers.at(job).message.contains(text);
  };
  auto moment = std::ranges::find(audit.moments, from, &Moment::at);
  if (from < to &&
      (says(*moment, claimant, "skipped for failing") || says(*moment, claimant, "gang that is restarting")))
    return true;
  for (const Moment& first = *moment; moment->at < to; ++moment) {
    for (int job = 0; job < std::ssize(first.jobs); ++job) {
      if (says(*moment, job, "room is reserved") && !says(first, job, "room is reserved")) return true;
    }
  }
  return false;
}

void checkNotJustStarted(Audit& audit, int claimant, const PodList& victims) {
  for (const PodLife* pod : victims) {
    if (pod->stopped - pod->bound > kAtOnce || worldChangesBetween(audit, pod->bound, pod->stopped)) continue;
    // A job makes its pods some time after a failure, or after its last ones have gone.
    const auto isNew = [&](const PodLife& other) {
      return (other.created > pod->bound && other.created <= pod->stopped && other.job != pod->job) ||
             (other.job == claimant && other.end == PodLife::End::GivenUp && other.left == pod->stopped) ||
             (other.job == claimant && other.left > pod->bound && other.left <= pod->stopped);
    };
    // A claimant that was running when the pod was bound was not waiting then.
    const auto ranThen = [&](const PodLife& other) {
      return other.job == claimant && other.evicted() && other.stopped >= pod->bound && other.stopped <= pod->stopped;
    };
    if (std::ranges::any_of(audit.history.pods, isNew) || std::ranges::any_of(audit.history.pods, ranThen)) continue;
    if (budgetGrewSince(audit, pod->bound, pod->stopped) ||
        timerMayHaveRung(audit, claimant, pod->bound, pod->stopped) || !waitedForQuotaAt(audit, claimant, pod->bound))
      continue;
    if (nodeMayBeSkippedBetween(audit, pod->bound, pod->stopped)) continue;
    return audit.accuse(
        5, "work is started and evicted at once", pod->stopped,
        fmt::format("{} of {} was bound at {}, while {} waited", pod->name, describe(audit.world, pod->job),
                    formatDuration(pod->bound), describe(audit.world, claimant)));
  }
}

void checkBudgets(Audit& audit, const Moment& moment) {
  for (int budget = 0; budget < std::ssize(audit.world.budgets); ++budget) {
    const PodLife* victim = nullptr;
    int running = 0;
    for (size_t job = 0; job < moment.jobs.size(); ++job) {
      if (audit.world.jobs[job].budget != budget) continue;
      running += static_cast<int>(moment.jobs[job].running.size());
      if (!moment.jobs[job].evicted.empty()) victim = moment.jobs[job].evicted[0];
      // A job's controller may stop more pods later in the same instant, which no budget can prevent.
      for (const PodLife* pod : moment.jobs[job].terminating) running += pod->stopped == moment.at && !pod->evicted();
    }
    if (victim == nullptr) continue;
    audit.cover("evictions under a budget");
    if (running >= audit.world.budgets[budget]) continue;
    audit.accuse(5, "a disruption budget is broken", moment.at,
                 fmt::format("budget-{} needs {} pods, and has {} after {} was evicted: {}", budget,
                             audit.world.budgets[budget], running, victim->name, victim->message));
  }
}

void checkGivenUp(Audit& audit, const PodLife& pod) {
  constexpr Duration kToleration = 5 * kMinute;
  const NodeSpec& node = audit.world.nodes[pod.node];
  // A node is found silent up to a minute after its death.
  const auto endedMeanwhile = [&](const PodLife& other) {
    return other.job == pod.job && other.end != PodLife::End::GivenUp && other.stopped <= pod.stopped &&
           other.left >= node.closes - kMinute;
  };
  // A gang's pods on other silent nodes go with the first.
  const auto goesFirst = [&](const PodLife& other) {
    return other.job == pod.job && other.end == PodLife::End::GivenUp && other.left == pod.left &&
           other.left >= audit.world.nodes[other.node].closes + kToleration;
  };
  audit.cover("pods given up");
  // A pod that was told to stop is given up when its grace period ends, which the history does not show.
  const bool silent = node.mishap == NodeSpec::Mishap::Silence && !node.openAt(pod.left);
  if (silent && (std::ranges::any_of(audit.history.pods, goesFirst) || pod.stopped < pod.left ||
                 std::ranges::any_of(audit.history.pods, endedMeanwhile)))
    return;
  audit.accuse(5, "a pod is given up too soon", pod.left, fmt::format("{} was on {}", pod.name, nodeName(pod.node)));
}

// Who has evicted whom since the world last changed. With nothing new to go by, a cycle could go on for ever.
class EvictionGraph {
 public:
  void add(Audit& audit, Time at, int claimant, int victim) {
    if (worldChangesBetween(audit, last_, at)) edges_.clear();
    last_ = at;
    if (!edges_.emplace(claimant, victim).second || !leads(victim, claimant, edges_.size())) return;
    audit.accuse(5, "evictions form a cycle", at,
                 fmt::format("{} evicts {}, which has evicted it, directly or not, with nothing new since",
                             describe(audit.world, claimant), describe(audit.world, victim)));
  }

 private:
  bool leads(int from, int to, size_t steps) const {
    if (from == to) return true;
    return steps > 0 && std::ranges::any_of(edges_, [&](const auto& edge) {
             return edge.first == from && leads(edge.second, to, steps - 1);
           });
  }

  std::set<std::pair<int, int>> edges_;
  Time last_ = 0;
};

}  // namespace

void checkEvictions(Audit& audit) {
  for (const PodLife& pod : audit.history.pods) {
    if (pod.end == PodLife::End::GivenUp) checkGivenUp(audit, pod);
  }
  EvictionGraph graph;
  for (size_t index = 0; index < audit.moments.size(); ++index) {
    const Moment& moment = audit.moments[index];
    checkBudgets(audit, moment);
    const std::map<int, PodList> plans = victimsAt(moment);
    for (const auto& [claimant, victims] : plans) {
      if (claimant == kAny) continue;
      checkNotJustStarted(audit, claimant, victims);
      for (const PodLife* pod : victims) graph.add(audit, moment.at, claimant, pod->job);
      const Moment* start = checkClaimantStarts(audit, std::span(audit.moments).subspan(index), claimant, victims);
      if (start != nullptr && plans.size() == 1) checkNoneCouldBeSpared(audit, moment, *start, claimant, victims);
    }
  }
}

}  // namespace muster::promises
