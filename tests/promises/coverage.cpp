// Counts what a history did, so that the test can tell that its seeds reach every mechanism.
#include <algorithm>
#include <set>

#include "promises/checker.h"

namespace muster::promises {
namespace {

std::string kindOfEviction(const World& world, const PodLife& pod) {
  if (pod.end == PodLife::End::Drained) return "drained gangs";
  if (pod.end == PodLife::End::Released) return "released gangs";
  if (pod.claimant == kAny) return "evictions that name no claimant";
  const QueueSpec& taker = world.queueOf(pod.claimant);
  const QueueSpec& loser = world.queueOf(pod.job);
  if (&taker == &loser) return taker.family == Family::Kueue ? "preemptions in a ClusterQueue" : "other preemptions";
  if (taker.family == Family::Default) return "evictions by unqueued work";
  if (loser.family == Family::Default) return "evictions of unqueued work";
  if (taker.family != loser.family) return "reclaims across dialects";
  return taker.family == Family::Kueue ? "reclaims in a cohort" : "reclaims by fair share";
}

bool hasReservation(const Moment& moment) {
  return !moment.mayHoldRoom(kAny) && std::ranges::any_of(moment.frame.answers, [](const auto& entry) {
    return entry.second.kind == Answer::Kind::HeldRoom;
  });
}

void countStart(Audit& audit, const Moment& moment, int job) {
  const JobSpec& spec = audit.world.jobs[job];
  const JobState& state = moment.jobs[job];
  if (state.setBack >= 0) audit.cover("starts after a setback");
  if (gpusOf(state.running) > spec.minimumGpus() && spec.strays == 0) audit.cover("starts with surplus");
  if (std::ranges::count(state.workload.flavors, 1) > 0) audit.cover("starts in the second flavor");
  if (spec.declaresLimit && hasReservation(moment)) audit.cover("starts with a limit beside a reservation");
}

}  // namespace

void countCoverage(Audit& audit) {
  bool reserved = false;
  std::set<int> patient;
  for (const Moment& moment : audit.moments) {
    reserved = reserved || hasReservation(moment);
    for (const auto& [job, answer] : moment.frame.answers) {
      if (answer.message.contains("waits while room comes free")) patient.insert(job);
    }
    for (int job = 0; job < std::ssize(moment.jobs); ++job) {
      const JobState& state = moment.jobs[job];
      if (!state.bound.empty()) countStart(audit, moment, job);
      if (state.evicted.empty()) continue;
      audit.cover(kindOfEviction(audit.world, *state.evicted[0]));
      if (!state.running.empty()) audit.cover("evictions of surplus");
    }
  }
  audit.verdict.coverage["patient claimants"] += static_cast<int>(patient.size());
  if (reserved) audit.cover("histories with a reservation");
  for (const PodLife& pod : audit.history.pods) {
    if (pod.stray) audit.cover("strays");
    if (pod.node != kAny && pod.left == audit.world.nodes[pod.node].closes) audit.cover("pods lost with their node");
  }
  audit.verdict.coverage["restarts of the scheduler"] += static_cast<int>(audit.world.restarts.size());
}

}  // namespace muster::promises
