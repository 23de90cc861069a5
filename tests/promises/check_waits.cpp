// Promises 4, 7 and 9: no false "no", no starvation, and guarantees that are delivered.
#include <fmt/core.h>

#include <algorithm>

#include "promises/checker.h"

namespace muster::promises {
namespace {

constexpr Duration kReclaimBeginsWithin = 5 * kMinute;
// In a stream, a job has an hour to get a reservation, and two more for the nodes to empty.
constexpr Duration kStarvedAfter = 3 * kHour;
constexpr Duration kMayBeOvertakenFor = kHour;

std::string fitsFreeRoom(Audit& audit, const Moment& moment, int job) {
  if (moment.mayHoldRoom(job) || moment.mayWaitInOrder(job) || !moment.mayReserve(job).empty()) return "";
  audit.cover("waits searched for free room");
  return canStart(audit.world, moment.trialFor(job)) ? "fits in free room and quota that nobody can hold" : "";
}

// Says whether the job's queue is sure to be above its stated guarantee once the job's minimum runs.
bool mustBorrow(const Moment& moment, int job) {
  const JobSpec& spec = moment.world.jobs[job];
  if (spec.queue == kDefaultQueue) return true;
  int beyond = moment.waitsWhole(job) ? spec.minimumGpus() : 0;
  const std::vector<Allotment>& flavors = moment.world.queueOf(job).flavors;
  for (size_t flavor = 0; flavor < flavors.size(); ++flavor) {
    const int unused = flavors[flavor].guarantee - moment.used[spec.queue][flavor];
    beyond -= flavors.size() == 1 ? unused : std::max(unused, 0);
  }
  return beyond > 0;
}

// The job is next in a named queue, and only borrowers can have reservations.
bool onlyBorrowersAreInTheWay(const Moment& moment, int job) {
  const World& world = moment.world;
  const JobSpec& spec = world.jobs[job];
  if (spec.queue == kDefaultQueue || moment.mayHoldRoom(job) || moment.mayWaitInOrder(job)) return false;
  for (int other = 0; other < std::ssize(world.jobs); ++other) {
    const JobSpec& rival = world.jobs[other];
    if (other != job && rival.queue == spec.queue && rival.priority >= spec.priority && moment.lacksMinimum(other) &&
        (rival.priority > spec.priority || rival.arrives <= spec.arrives || !moment.waitsWhole(other))) {
      return false;
    }
  }
  return std::ranges::all_of(moment.mayReserve(job), [&](int other) {
    const JobSpec& holder = world.jobs[other];
    const bool outranks =
        holder.queue == kDefaultQueue && world.queueOf(job).family == Family::Kueue && holder.priority > spec.priority;
    return holder.queue != spec.queue && holder.strays == 0 && !outranks && mustBorrow(moment, other);
  });
}

Trial guaranteedTrial(const Moment& moment, int job) {
  Trial trial = moment.trialFor(job);
  trial.onlyInsideGuarantee = true;
  return trial;
}

std::string waitsForReservation(Audit& audit, const Moment& moment, int job) {
  if (!onlyBorrowersAreInTheWay(moment, job)) return "";
  const std::vector<int> holders = moment.mayReserve(job);
  if (holders.empty()) return "";
  audit.cover("waits beside a borrower's reservation");
  if (!canStart(audit.world, guaranteedTrial(moment, job))) return "";
  return "fits in free room inside its guarantee, where only borrowers such as " + jobName(holders[0]) + " can reserve";
}

// Tries every set of borrowers that the rules are sure to let a job evict.
class ReclaimSearch {
 public:
  ReclaimSearch(const Audit& audit, const Moment& moment, int job) : moment_(moment), job_(job) {
    const World& world = audit.world;
    const auto has = [&](const auto& matches) {
      return std::ranges::any_of(audit.history.pods,
                                 [&](const PodLife& pod) { return pod.stopped <= moment.at && matches(pod); });
    };
    const bool wasEvicted = has([&](const PodLife& pod) { return pod.job == job && pod.claimant != kAny; });
    for (int other = 0; other < std::ssize(world.jobs); ++other) {
      const JobSpec& spec = world.jobs[other];
      if (moment.jobs[other].running.empty() || spec.queue == world.jobs[job].queue) continue;
      if (spec.budget != kAny || spec.strays > 0 || !shieldAgainst(world, job, other).empty()) continue;
      // To evict one that has evicted others could close a cycle.
      if (wasEvicted && has([&](const PodLife& pod) { return pod.claimant == other; })) continue;
      candidates_.push_back(other);
    }
  }

  std::string findVictims() { return extend(guaranteedTrial(moment_, job_), 0, {}); }

 private:
  static constexpr size_t kMostVictims = 3;

  std::string extend(const Trial& trial, size_t first, const std::vector<int>& chosen) {
    for (size_t index = first; index < candidates_.size(); ++index) {
      std::vector<int> victims = chosen;
      victims.push_back(candidates_[index]);
      if (!eachBorrows(victims)) continue;
      // Every queue has CPUs to spare, so none is reclaimed from for the sake of those.
      Trial without = trial;
      for (const PodLife* pod : moment_.jobs[victims.back()].running) moment_.takeOutGpus(*pod, without);
      if (canStart(moment_.world, without)) return jobName(victims.back());
      const std::string rest = victims.size() < kMostVictims ? extend(without, index + 1, victims) : "";
      if (!rest.empty()) return jobName(victims.back()) + " and " + rest;
    }
    return "";
  }

  // In whichever order they go, each victim's queue is above its guarantee when its turn comes.
  bool eachBorrows(const std::vector<int>& victims) const {
    const World& world = moment_.world;
    for (const int last : victims) {
      const int queue = world.jobs[last].queue;
      if (queue == kDefaultQueue) continue;
      Trial rest = moment_.trialFor(job_);
      rest.load = moment_.used;
      for (const int other : victims) {
        for (const PodLife* pod : other != last ? moment_.jobs[other].running : PodList()) moment_.takeOut(*pod, rest);
      }
      // An elastic gang gives up its surplus first, and what is left may be inside the guarantee.
      const JobSpec& spec = world.jobs[last];
      const int surplus = std::max(gpusOf(moment_.jobs[last].running) - spec.minimumGpus(), 0);
      for (const PodLife* pod : moment_.jobs[last].running) {
        const int flavor = flavorOn(world, queue, pod->node);
        Load load = rest.load;
        load[queue][flavor] -= surplus;
        if (!aboveGuarantee(world, load, queue, flavor, world.jobs[job_].queue)) return false;
      }
    }
    return true;
  }

  const Moment& moment_;
  int job_;
  std::vector<int> candidates_;
};

std::string couldReclaim(Audit& audit, const Moment& moment, int job) {
  const World& world = audit.world;
  if (world.queueOf(job).reclaim == QueueSpec::Reclaim::Never || !onlyBorrowersAreInTheWay(moment, job)) return "";
  Trial alone = guaranteedTrial(moment, job);
  if (canStart(world, alone)) return "";
  for (int queue = 0; queue < std::ssize(world.queues); ++queue) {
    if (queue != world.jobs[job].queue) alone.load[queue] = {};
  }
  if (!quotaAllows(world, alone)) return "";
  audit.cover("guarantees searched for borrowers");
  const std::string victims = ReclaimSearch(audit, moment, job).findVictims();
  return victims.empty() ? "" : "fits inside its guarantee once it evicts " + victims;
}

// The job could run if the cluster were empty, and all that starts meanwhile has no right to pass it.
bool isOnlyOvertaken(const Moment& moment, int job, bool mayHaveOldWork) {
  const World& world = moment.world;
  const JobSpec& spec = world.jobs[job];
  if (!moment.waitsWhole(job) || moment.mayWaitInOrder(job)) return false;
  Trial empty = moment.trialFor(job);
  for (int other = 0; other < std::ssize(world.jobs); ++other) {
    const JobSpec& rival = world.jobs[other];
    const JobState& state = moment.jobs[other];
    if (other == job || (state.running.empty() && !moment.wants(other))) continue;
    const bool small = rival.minimumGpus() < spec.minimumGpus() && rival.priority <= spec.priority;
    if (!small || (!mayHaveOldWork && rival.arrives <= spec.arrives)) return false;
    for (const PodLife* pod : state.running) {
      if (!mayHaveOldWork && moment.at - pod->bound > kMayBeOvertakenFor) return false;
      if (world.queueOf(other).flavors[flavorOn(world, rival.queue, pod->node)].guarantee > 0) return false;
      moment.takeOut(*pod, empty);
    }
  }
  return canStart(world, empty);
}

std::string isStarved(Audit& audit, const Moment& moment, int job) {
  const bool early = moment.at - audit.world.jobs[job].arrives < kMayBeOvertakenFor;
  if (!isOnlyOvertaken(moment, job, early)) return "";
  audit.cover("waits behind a stream");
  return "is passed only by smaller, later jobs of no higher priority and with no guarantee";
}

void checkHopelessTakeNoShare(Audit& audit) {
  const World& world = audit.world;
  for (const Moment& moment : audit.moments) {
    std::map<int, bool> allHopeless;
    for (int job = 0; job < std::ssize(world.jobs); ++job) {
      const JobState& state = moment.jobs[job];
      if (state.pending.empty() && state.running.empty() && state.terminating.empty()) continue;
      allHopeless.try_emplace(world.jobs[job].queue, true).first->second &= world.jobs[job].flaw != JobSpec::Flaw::None;
    }
    for (const auto& [queue, hopeless] : allHopeless) {
      const QueueSpec& spec = world.queues[queue];
      if (!hopeless || (spec.family != Family::Kai && spec.family != Family::Volcano)) continue;
      if (moment.mayHoldRoom(kAny) || moment.until - moment.at < kMinute) continue;
      audit.cover("queues with only hopeless work");
      if (moment.frame.queues[queue].fairShare <= spec.flavors[0].guarantee) continue;
      return audit.accuse(7, "work that can never fit takes a share", moment.at,
                          fmt::format("{} has no other work, a guarantee of {} GPUs and a share of {}", spec.name,
                                      spec.flavors[0].guarantee, moment.frame.queues[queue].fairShare));
    }
  }
}

}  // namespace

void checkWaits(Audit& audit) {
  audit.watch(4, "a gang that fits is not placed", kMinute, std::bind_front(fitsFreeRoom, std::ref(audit)));
  audit.watch(7, "a large job starves", kStarvedAfter, std::bind_front(isStarved, std::ref(audit)));
  checkHopelessTakeNoShare(audit);
  audit.watch(9, "a guarantee waits for a borrower's reservation", kMinute,
              std::bind_front(waitsForReservation, std::ref(audit)));
  audit.watch(9, "a guarantee is not taken back", kReclaimBeginsWithin, std::bind_front(couldReclaim, std::ref(audit)));
}

}  // namespace muster::promises
