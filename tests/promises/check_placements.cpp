// Promises 1 to 3: capacity, constraints and whole gangs.
#include <fmt/core.h>

#include <algorithm>

#include "promises/checker.h"

namespace muster::promises {
namespace {

void checkCapacity(Audit& audit, const PodLife& pod) {
  FreeRoom taken;
  for (const PodLife& other : audit.history.pods) {
    if (other.node != pod.node || other.bound > pod.bound || other.left <= pod.bound) continue;
    taken.gpus += other.gpus;
    taken.cpus += audit.world.jobs[other.job].roles[other.role].cpus;
  }
  const int gpus = audit.world.nodes[pod.node].gpus;
  if (taken.gpus <= gpus && taken.cpus <= kNodeCpus) return;
  audit.accuse(1, "a node is overcommitted", pod.bound,
               fmt::format("with {}, {} holds {} of {} GPUs and {} of {} CPUs", pod.name, nodeName(pod.node),
                           taken.gpus, gpus, taken.cpus, kNodeCpus));
}

std::string constraintBroken(const Moment& moment, const PodLife& pod) {
  const JobSpec& job = moment.world.jobs[pod.job];
  const JobState& state = moment.jobs[pod.job];
  const NodeSpec& node = moment.world.nodes[pod.node];
  const int pool = job.roles[pod.role].pool;
  if (job.flaw == JobSpec::Flaw::Unsupported) return "it has a field that muster cannot honour";
  if (!node.openAt(moment.at)) return "the node is closed";
  if (node.tainted && !job.tolerates) return "it does not tolerate the node's taint";
  if (pool != kAny && pool != node.pool) return "it selects another pool";
  const std::vector<int>& flavors = state.workload.flavors;
  if (!flavors.empty() && !job.resizes() && flavors[pod.role] != moment.flavorOf(pod))
    return "its Workload was granted another flavor";
  for (const PodLife* other : state.running) {
    if (other == &pod) continue;
    if (job.onePerNode && other->node == pod.node) return "its anti-affinity excludes " + other->name;
    if (job.oneRack && moment.world.nodes[other->node].rack != node.rack)
      return "it must share a rack with " + other->name;
  }
  return "";
}

void checkWholeGang(Audit& audit, const Moment& moment, int job) {
  const JobSpec& spec = audit.world.jobs[job];
  const JobState& state = moment.jobs[job];
  // Strays come and go by themselves, and nobody stops them with their job.
  if (state.running.empty() || spec.strays > 0 || spec.resizes()) return;
  const bool starts = std::ranges::all_of(state.running, [&](const PodLife* pod) { return pod->bound == moment.at; });
  for (int role = 0; role < std::ssize(spec.roles); ++role) {
    if (state.runningOf(role) + state.succeeded[role] >= spec.roles[role].minimum) continue;
    const bool lost = std::ranges::count(state.evicted, role, &PodLife::role) > 0;
    // Room is held for the pods that a JobSet or an admitted job has yet to make.
    const bool roomIsHeld = spec.form == JobSpec::Form::JobSet || !state.workload.flavors.empty();
    const bool yetToCome = roomIsHeld && std::ranges::count(state.pending, role, &PodLife::role) == 0;
    if (!lost && (!starts || yetToCome)) continue;
    audit.accuse(3, lost ? "an eviction leaves a part of a gang" : "a part of a gang starts", moment.at,
                 fmt::format("{} runs {} pods of role {}", describe(audit.world, job), state.runningOf(role), role));
  }
}

}  // namespace

void checkPlacements(Audit& audit) {
  for (const Moment& moment : audit.moments) {
    for (int job = 0; job < std::ssize(moment.jobs); ++job) {
      const JobState& state = moment.jobs[job];
      if (!state.bound.empty() || !state.evicted.empty()) checkWholeGang(audit, moment, job);
      for (const PodLife* pod : state.bound) {
        checkCapacity(audit, *pod);
        const std::string broken = constraintBroken(moment, *pod);
        if (broken.empty()) continue;
        audit.accuse(2, "a constraint is broken", moment.at,
                     fmt::format("{} of {} is bound to {}, but {}", pod->name, describe(audit.world, job),
                                 nodeName(pod->node), broken));
      }
    }
  }
}

}  // namespace muster::promises
