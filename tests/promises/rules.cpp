#include "promises/rules.h"

#include <fmt/core.h>

namespace muster::promises {
namespace {

struct GroupTotals {
  int used = 0;
  int guaranteed = 0;
};

// Sums a cohort, or the children of KAI's parent. Quota that a queue does not lend counts as used.
GroupTotals totalsOfGroup(const World& world, const Load& load, int queue, int flavor) {
  GroupTotals totals;
  for (size_t other = 0; other < world.queues.size(); ++other) {
    const QueueSpec& spec = world.queues[other];
    if (spec.family != world.queues[queue].family || spec.group != world.queues[queue].group) continue;
    const Allotment& allotment = spec.flavors[flavor];
    totals.used += std::max(load[other][flavor], allotment.guarantee - allotment.lends);
    totals.guaranteed += allotment.guarantee;
  }
  return totals;
}

std::string shieldAcrossQueues(const QueueSpec& from, const QueueSpec& to, int claimantPriority, int victimPriority) {
  const bool outranks = claimantPriority > victimPriority;
  if (from.family == Family::Default || to.family == Family::Default) {
    if (from.family == Family::Kueue || to.family == Family::Kueue)
      return outranks ? "" : "only a higher priority evicts between a ClusterQueue and unqueued work";
    if (from.family == Family::Default) return "unqueued work evicts nothing from KAI's and Volcano's queues";
    return victimPriority > claimantPriority ? "unqueued work of a higher priority is not reclaimed" : "";
  }
  if (!to.reclaimable) return "its queue is not reclaimable";
  if (from.reclaim == QueueSpec::Reclaim::Never) return "the claimant's queue never reclaims";
  if (from.reclaim == QueueSpec::Reclaim::LowerPriority && !outranks)
    return "the claimant's queue reclaims only from a lower priority";
  const bool bothKueue = from.family == Family::Kueue && to.family == Family::Kueue;
  return bothKueue && from.group != to.group ? "it is in another cohort" : "";
}

int podsWanted(const Trial& trial, const Role& role) { return trial.withSurplus ? role.count : role.minimum; }

// Lists each choice of a flavor for every role that quota allows.
std::vector<std::vector<int>> flavorChoices(const World& world, const Trial& trial) {
  const JobSpec& job = world.jobs[trial.job];
  const QueueSpec& queue = world.queues[job.queue];
  const bool mustStayInside =
      trial.onlyInsideGuarantee || (queue.family == Family::Kai && job.priority >= kNonPreemptible);
  std::vector<std::vector<int>> choices;
  for (int bits = 0; bits < (queue.flavors.size() == 1 ? 1 : 1 << job.roles.size()); ++bits) {
    Load load = trial.load;
    std::vector<int> flavors;
    for (const Role& role : job.roles) {
      flavors.push_back((bits >> flavors.size()) & 1);
      load[job.queue][flavors.back()] += podsWanted(trial, role) * role.gpus;
    }
    bool allowed = trial.flavors.empty() || trial.flavors == flavors;
    for (size_t role = 0; role < flavors.size(); ++role) {
      const int pool = job.roles[role].pool;
      allowed &= queue.flavors.size() == 1 || pool == kAny || pool == flavors[role];
      allowed &= limitPassed(world, load, job.queue, flavors[role]).empty();
      allowed &= !mustStayInside || insideGuarantee(world, load, job.queue, flavors[role]);
    }
    if (allowed) choices.push_back(flavors);
  }
  return choices;
}

struct Packing {
  const World& world;
  const JobSpec& job;
  Trial& trial;
  const std::vector<int>& flavors;
  int rack = kAny;

  bool suits(size_t role, int node) const {
    const Role& pod = job.roles[role];
    const NodeSpec& spec = world.nodes[node];
    return trial.room[node].gpus >= pod.gpus && trial.room[node].cpus >= pod.cpus && (job.tolerates || !spec.tainted) &&
           (pod.pool == kAny || pod.pool == spec.pool) && (rack == kAny || rack == spec.rack) &&
           flavorOn(world, job.queue, node) == flavors[role];
  }

  // A role's pods are alike, so they take nodes in ascending order.
  bool place(size_t role, int placed, int firstNode) {
    if (role == job.roles.size()) return true;
    const Role& pod = job.roles[role];
    if (placed == podsWanted(trial, pod)) return place(role + 1, 0, 0);
    for (int node = firstNode; node < std::ssize(world.nodes); ++node) {
      if (!suits(role, node)) continue;
      const FreeRoom before = trial.room[node];
      trial.room[node] = {before.gpus - pod.gpus, before.cpus - pod.cpus};
      const bool fits = place(role, placed + 1, job.onePerNode ? node + 1 : node);
      trial.room[node] = before;
      if (fits) return true;
    }
    return false;
  }
};

}  // namespace

int flavorOn(const World& world, int queue, int node) {
  return world.queues[queue].flavors.size() == 1 ? 0 : world.nodes[node].pool;
}

std::string limitPassed(const World& world, const Load& load, int queue, int flavor) {
  const QueueSpec& spec = world.queues[queue];
  const bool cannotBorrow = spec.family == Family::Kueue && spec.group == 0;
  const int limit = cannotBorrow ? spec.flavors[flavor].guarantee : spec.flavors[flavor].limit;
  if (load[queue][flavor] > limit)
    return fmt::format("{} has {} GPUs of flavor {}, and a limit of {}", spec.name, load[queue][flavor], flavor, limit);
  if (spec.group == 0) return "";
  const GroupTotals totals = totalsOfGroup(world, load, queue, flavor);
  const int groupLimit = hasParent(spec) ? world.parentLimit : totals.guaranteed;
  if (totals.used <= groupLimit) return "";
  return fmt::format("the parent or cohort of {} has or withholds {} GPUs of flavor {}, and a limit of {}", spec.name,
                     totals.used, flavor, groupLimit);
}

bool insideGuarantee(const World& world, const Load& load, int queue, int flavor) {
  const QueueSpec& spec = world.queues[queue];
  if (load[queue][flavor] > spec.flavors[flavor].guarantee) return false;
  const GroupTotals totals = totalsOfGroup(world, load, queue, flavor);
  return !hasParent(spec) || totals.used <= totals.guaranteed;
}

bool aboveGuarantee(const World& world, const Load& load, int queue, int flavor, int other) {
  const QueueSpec& spec = world.queues[queue];
  if (spec.byWeight || load[queue][flavor] <= spec.flavors[flavor].guarantee) return false;
  const GroupTotals totals = totalsOfGroup(world, load, queue, flavor);
  return !hasParent(spec) || hasParent(world.queues[other]) || totals.used > totals.guaranteed;
}

std::string shieldAgainst(const World& world, int claimant, int victim) {
  const JobSpec& taker = world.jobs[claimant];
  const JobSpec& loser = world.jobs[victim];
  const QueueSpec& queue = world.queues[loser.queue];
  if (loser.form == JobSpec::Form::DaemonPod) return "it is a DaemonSet's pod";
  if (queue.family == Family::Kai && loser.priority >= kNonPreemptible) return "it is not preemptible";
  if (taker.queue != loser.queue)
    return shieldAcrossQueues(world.queues[taker.queue], queue, taker.priority, loser.priority);
  if (!queue.preempts) return "its queue does not preempt";
  return taker.priority > loser.priority ? "" : "its priority is not lower";
}

bool quotaAllows(const World& world, const Trial& trial) { return !flavorChoices(world, trial).empty(); }

bool canStart(const World& world, Trial trial) {
  const JobSpec& job = world.jobs[trial.job];
  if (job.flaw != JobSpec::Flaw::None) return false;
  for (const std::vector<int>& flavors : flavorChoices(world, trial)) {
    for (const int rack : job.oneRack ? std::vector{0, 1} : std::vector{kAny}) {
      if (Packing{world, job, trial, flavors, rack}.place(0, 0, 0)) return true;
    }
  }
  return false;
}

bool fitsEmptyCluster(const World& world, int job) {
  Trial trial{.job = job, .load = Load(world.queues.size())};
  for (const NodeSpec& node : world.nodes) trial.room.push_back({node.gpus, kNodeCpus});
  return canStart(world, trial);
}

}  // namespace muster::promises
