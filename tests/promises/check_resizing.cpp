// Promises 3 to 6 for services and elastic jobs, whose pods do not all come and go together.
#include <fmt/core.h>

#include <algorithm>

#include "promises/checker.h"

namespace muster::promises {
namespace {

using Form = JobSpec::Form;

void checkWithinGrant(Audit& audit, const Moment& moment, int job) {
  const JobState& state = moment.jobs[job];
  std::array<int, 2> running{};
  for (const PodLife* pod : state.running) ++running[moment.flavorOf(*pod)];
  for (const PodLife* pod : state.bound) {
    const int flavor = moment.flavorOf(*pod);
    if (pod->stopped == moment.at || running[flavor] <= state.workload.podsGranted[flavor]) continue;
    return audit.accuse(
        6, "more pods run than have quota", moment.at,
        fmt::format("with {}, {} runs {} pods in flavor {}, and has quota for {}", pod->name,
                    describe(audit.world, job), running[flavor], flavor, state.workload.podsGranted[flavor]));
  }
}

// A group's pods are named JOB-GROUP and JOB-GROUP-1.
void checkWholeGroups(Audit& audit, const Moment& moment, int job) {
  const JobState& state = moment.jobs[job];
  const auto groupOf = [&](const PodLife* pod) { return std::stoi(pod->name.substr(jobName(job).size() + 1)); };
  for (const PodLife* lost : state.evicted) {
    // A group that is released for want of a node may start again in that instant.
    const auto isLeftBehind = [&](const PodLife* pod) {
      return groupOf(pod) == groupOf(lost) && (pod->bound < moment.at || lost->claimant != kAny);
    };
    if (std::ranges::none_of(state.running, isLeftBehind)) continue;
    return audit.accuse(3, "an eviction leaves a part of a group", moment.at,
                        fmt::format("{} loses {} alone", describe(audit.world, job), lost->name));
  }
}

// When its size changes, it loses only the pods that it no longer wants.
void checkNothingRestarts(Audit& audit, const Moment& before, const Moment& moment, int job) {
  const JobSpec& spec = audit.world.jobs[job];
  const JobState& state = moment.jobs[job];
  if (!spec.sizes.contains(moment.at) || before.jobs[job].running.empty() || !state.evicted.empty()) return;
  const auto kept = std::ranges::count_if(before.jobs[job].running, [&](const PodLife* pod) {
    return pod->stopped > moment.at || audit.world.nodes[pod->node].failsAfter == moment.at - pod->bound;
  });
  const int dropped = std::max(spec.sizeAt(before.at) - spec.sizeAt(moment.at), 0);
  audit.cover(dropped > 0 ? "running jobs that shrink" : "running jobs that ask to grow");
  if (kept >= std::ssize(before.jobs[job].running) - dropped) return;
  audit.accuse(
      5, "a change of size stops pods that are still wanted", moment.at,
      fmt::format("{} keeps {} of {} pods", describe(audit.world, job), kept, before.jobs[job].running.size()));
}

// Says whether it runs, wants more, and one more replica would fit in room and quota that nobody can hold.
bool couldGrow(Audit& audit, const Moment& moment, int job) {
  const JobSpec& spec = audit.world.jobs[job];
  const JobState& state = moment.jobs[job];
  if (state.running.empty() || std::ssize(state.running) >= spec.sizeAt(moment.at) || spec.oneRack) return false;
  if (moment.mayHoldRoom(job) || moment.mayWaitInOrder(job) || !moment.mayReserve(job).empty()) return false;
  if (state.setBack >= 0 || audit.world.queueOf(job).strict) return false;
  // A StatefulSet that has lost its first pods waits for all of them together.
  const auto isFirst = [](const PodLife* pod) { return pod->name.ends_with("-0"); };
  if (spec.form == Form::StatefulSet && std::ranges::none_of(state.running, isFirst)) return false;
  audit.cover("growths searched for free room");
  Trial trial = moment.trialFor(job);
  if (spec.form == Form::ElasticJob || spec.form == Form::StatefulSet)
    trial.flavors = {moment.flavorOf(*state.running[0])};
  return canStart(audit.world, trial);
}

void checkGrowth(Audit& audit, int job) {
  Time since = kNever;
  for (const Moment& moment : audit.moments) {
    since = couldGrow(audit, moment, job) ? std::min(since, moment.at) : kNever;
    if (moment.until - since <= kMinute) continue;
    const auto answer = moment.frame.answers.find(job);
    return audit.accuse(
        4, "growth that fits is not placed", since,
        fmt::format("{} runs {} pods; muster says \"{}\"", describe(audit.world, job), moment.jobs[job].running.size(),
                    answer != moment.frame.answers.end() ? answer->second.message : ""));
  }
}

// It gives back the quota of pods that it no longer wants.
void checkQuotaIsReturned(Audit& audit, int job) {
  constexpr Duration kReturnedWithin = 2 * kMinute;
  Time since = kNever;
  for (const Moment& moment : audit.moments) {
    const JobState& state = moment.jobs[job];
    const int granted = state.podsGranted();
    // A StatefulSet's pod on a silent node cannot end, and may still use its GPUs.
    const auto isStuck = [&](const PodLife* pod) {
      const NodeSpec& node = audit.world.nodes[pod->node];
      return audit.world.jobs[job].form == Form::StatefulSet && node.mishap == NodeSpec::Mishap::Silence &&
             !node.openAt(moment.at);
    };
    const auto stuck =
        std::ranges::count_if(state.running, isStuck) + std::ranges::count_if(state.terminating, isStuck);
    since = granted > audit.world.jobs[job].sizeAt(moment.at) + stuck ? std::min(since, moment.at) : kNever;
    if (moment.until - since <= kReturnedWithin) continue;
    return audit.accuse(6, "quota outlasts the pods that it was for", since,
                        fmt::format("{} has quota for {} pods", describe(audit.world, job), granted));
  }
}

void checkResizingOf(Audit& audit, int job) {
  const Moment* before = nullptr;
  for (const Moment& moment : audit.moments) {
    const JobState& state = moment.jobs[job];
    checkWithinGrant(audit, moment, job);
    if (audit.world.jobs[job].form == Form::LeaderWorkerSet) checkWholeGroups(audit, moment, job);
    if (before != nullptr) checkNothingRestarts(audit, *before, moment, job);
    if (!state.bound.empty() && state.running.size() > state.bound.size()) audit.cover("growths");
    if (!state.evicted.empty() && !state.running.empty())
      audit.cover("evictions of a part of a service or elastic job");
    before = &moment;
  }
  checkGrowth(audit, job);
  checkQuotaIsReturned(audit, job);
}

}  // namespace

void checkResizing(Audit& audit) {
  for (int job = 0; job < std::ssize(audit.world.jobs); ++job) {
    if (audit.world.jobs[job].resizes()) checkResizingOf(audit, job);
  }
}

}  // namespace muster::promises
