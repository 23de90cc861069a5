// Promise 6: limits and guarantees, with the design's rules for who may be a victim.
#include <fmt/core.h>

#include <algorithm>

#include "promises/checker.h"

namespace muster::promises {
namespace {

void checkLimits(Audit& audit, const Moment& moment, int job) {
  const int queue = audit.world.jobs[job].queue;
  for (const PodLife* pod : moment.jobs[job].bound) {
    const std::string passed = limitPassed(audit.world, moment.used, queue, moment.flavorOf(*pod));
    if (passed.empty()) continue;
    return audit.accuse(6, "a queue passes its limit", moment.at,
                        fmt::format("with {} of {}, {}", pod->name, describe(audit.world, job), passed));
  }
}

void checkAdmitted(Audit& audit, const Moment& moment, int job) {
  const JobState& state = moment.jobs[job];
  if (audit.world.queueOf(job).family != Family::Kueue || !state.workload.flavors.empty()) return;
  // A job that is evicted at once has lost its quota again, which promise 5 covers.
  if (!state.evicted.empty() || moment.frame.admitted.contains(job) ||
      std::ranges::all_of(state.bound, &PodLife::unqueued))
    return;
  audit.accuse(6, "a queued pod starts without quota", moment.at,
               fmt::format("{} of {} is bound, but its Workload has no admission", state.bound[0]->name,
                           describe(audit.world, job)));
}

// An unqueued pod of a higher priority may take even a ClusterQueue's guarantee.
bool isReclaim(const World& world, const PodLife& pod) {
  if (pod.end != PodLife::End::Displaced || pod.claimant == kAny) return false;
  const int taker = world.jobs[pod.claimant].queue;
  return taker != world.jobs[pod.job].queue && taker != kDefaultQueue;
}

// A workload that does not run just its own pods may be charged more than those that it loses.
bool isChargedForItsPodsAlone(const Moment& moment, int queue) {
  return std::ranges::all_of(moment.frame.workloads, [&](const auto& entry) {
    const JobSpec& job = moment.world.jobs[entry.first];
    if (job.queue != queue || entry.second.flavors.empty()) return true;
    return job.strays == 0 && std::ssize(moment.jobs[entry.first].running) == moment.jobs[entry.first].podsGranted();
  });
}

// Whichever victim went last, its queue must have been above its guarantee with that one still running.
void checkGuarantee(Audit& audit, const Moment& moment, int queue) {
  const World& world = audit.world;
  Trial without = moment.trialFor(0);
  const PodLife* example = nullptr;
  for (int job = 0; job < std::ssize(moment.jobs); ++job) {
    for (const PodLife* pod : moment.jobs[job].evicted) {
      if (world.jobs[job].queue != queue || !isReclaim(world, *pod)) continue;
      moment.takeOut(*pod, without);
      example = pod;
    }
  }
  // The queue was charged for a grant that came and went within the instant.
  const auto cameAndWent = [&](int job) {
    return world.jobs[job].queue == queue && (moment.jobs[job].running.empty() || world.jobs[job].resizes());
  };
  if (example == nullptr || moment.keepsRoomForFailedPods(queue) ||
      std::ranges::any_of(moment.frame.admitted, cameAndWent))
    return;
  audit.cover("reclaims checked against a guarantee");
  for (int flavor = 0; flavor < std::ssize(world.queues[queue].flavors); ++flavor) {
    int largest = 0;
    for (const JobState& job : moment.jobs) {
      int lost = 0;
      for (const PodLife* pod : job.evicted) {
        const bool counts = world.jobs[pod->job].queue == queue && isReclaim(world, *pod);
        if (counts && flavorOn(world, queue, pod->node) == flavor) lost += pod->gpus;
      }
      largest = std::max(largest, lost);
    }
    if (largest > 0 && without.load[queue][flavor] + largest > world.queues[queue].flavors[flavor].guarantee) return;
  }
  audit.accuse(6, "a queue inside its guarantee loses work", moment.at,
               fmt::format("{} loses {} to {}, and keeps {}+{} GPUs", describe(world, example->job), example->name,
                           describe(world, example->claimant), without.load[queue][0], without.load[queue][1]));
}

void checkShields(Audit& audit, const Moment& moment, int job) {
  for (const PodLife* pod : moment.jobs[job].evicted) {
    const std::string shield = pod->claimant != kAny ? shieldAgainst(audit.world, pod->claimant, job) : "";
    if (shield.empty()) continue;
    return audit.accuse(
        6, "work is evicted against its dialect's rules", moment.at,
        fmt::format("{} evicts {}, but {}", describe(audit.world, pod->claimant), describe(audit.world, job), shield));
  }
}

}  // namespace

void checkQuotas(Audit& audit) {
  const Moment* before = nullptr;
  for (const Moment& moment : audit.moments) {
    bool evicts = false;
    for (int job = 0; job < std::ssize(moment.jobs); ++job) {
      if (moment.jobs[job].bound.empty() && moment.jobs[job].evicted.empty()) continue;
      checkLimits(audit, moment, job);
      checkAdmitted(audit, moment, job);
      checkShields(audit, moment, job);
      evicts |= !moment.jobs[job].evicted.empty();
    }
    for (int queue = kDefaultQueue + 1; evicts && queue < std::ssize(audit.world.queues); ++queue) {
      if (before == nullptr || isChargedForItsPodsAlone(*before, queue)) checkGuarantee(audit, moment, queue);
    }
    before = &moment;
  }
}

}  // namespace muster::promises
