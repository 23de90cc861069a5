#include "engine/admission_world.h"

#include <algorithm>

namespace muster::test {
namespace {

using Jobs = std::map<std::string, AdmissionWorld::Job>;
using model::PodState;

constexpr Duration kTimeToStop = 5 * kSecond;

int grantedPods(const model::Grant& grant) {
  int pods = 0;
  for (const model::PodSetGrant& podSet : grant.podSets) pods += podSet.count;
  return pods;
}

struct Balance {
  int64_t total = 0;
  int64_t kept = 0;
  int64_t used = 0;
  bool withinLimits = true;
};

// Kueue's rules for one flavor, from the leaves up.
Balance balanceOf(const std::vector<model::Queue>& queues, const Jobs& jobs, const Symbol& id, const Symbol& flavor) {
  Balance balance;
  for (const auto& [name, job] : jobs) {
    if (!job.spec.grant || job.spec.queue != id) continue;
    for (const model::PodSetGrant& podSet : job.spec.grant->podSets) {
      for (const model::FlavorCharge& charge : podSet.charges)
        balance.used += charge.flavor == flavor ? charge.amount : 0;
    }
  }
  for (const model::Queue& child : queues) {
    if (child.parent != id) continue;
    const Balance below = balanceOf(queues, jobs, child.id, flavor);
    balance.total += below.total - below.kept;
    balance.used += std::max<int64_t>(below.used - below.kept, 0);
    balance.withinLimits &= below.withinLimits;
  }
  const model::Queue& queue = *std::ranges::find(queues, id, &model::Queue::id);
  for (const model::FlavorQuota& quota : queue.admission->quotas) {
    if (quota.flavor != flavor) continue;
    balance.total += quota.nominal;
    if (quota.lendingLimit) balance.kept = std::max<int64_t>(balance.total - *quota.lendingLimit, 0);
    if (quota.borrowingLimit) balance.withinLimits &= balance.used <= balance.total + *quota.borrowingLimit;
  }
  if (queue.parent.empty()) balance.withinLimits &= balance.used <= balance.total;
  return balance;
}

}  // namespace

model::Queue cohort(const std::string& name, const std::string& parent) {
  return {.id = name, .name = name, .parent = parent, .family = "admitting", .admission = model::AdmissionRules()};
}

model::Queue flavorQueue(const std::string& name, const std::vector<std::pair<std::string, int>>& quotas,
                         const std::string& parent) {
  model::Queue queue = cohort(name, parent);
  queue.admission->groups.push_back({.resources = {model::kGpu}});
  for (const auto& [flavor, nominal] : quotas) {
    queue.admission->quotas.push_back({flavor, model::kGpu, nominal});
    queue.admission->groups[0].flavors.emplace_back(flavor);
  }
  return queue;
}

model::PodSet gpuPodSet(int count, int gpus, const std::string& name) {
  return {.name = name, .count = count, .charge = {{model::kGpu, gpus}}, .needs = model::intern(gpuNeeds(gpus))};
}

void AdmissionWorld::setNode(const model::Node& node) {
  state.nodes[node.name.str()] = node;
  engine.setNode(node);
}

void AdmissionWorld::removeNode(const std::string& name) {
  state.nodes.erase(name);
  engine.removeNode(name);
}

void AdmissionWorld::setQueues(const std::vector<model::Queue>& queues) {
  state.queues = queues;
  engine.setQueues(queues);
}

void AdmissionWorld::setFlavors(const std::vector<std::string>& names, const std::vector<Symbol>& levels) {
  std::vector<model::Flavor> flavors;
  flavors.reserve(names.size());
  for (const std::string& name : names)
    flavors.push_back(flavors_[name] = {.name = name, .nodeLabels = {{"flavor", name}}, .levels = levels});
  engine.setFlavors(flavors);
}

AdmissionWorld::Job& AdmissionWorld::submit(const std::string& name, const std::string& queue,
                                            std::vector<model::PodSet> podSets, int priority, Duration runFor) {
  Job& job = jobs[name];
  job.spec = {.namespaceName = "default",
              .name = name,
              .uid = std::to_string(1000 + jobs.size()),
              .arrival = jobs.size(),
              .queue = queue,
              .podSets = std::move(podSets),
              .priority = priority,
              .queued = now};
  job.runFor = runFor;
  job.id = engine.addWorkload(job.spec);
  return job;
}

AdmissionWorld::Job& AdmissionWorld::jobOf(model::GangId id) {
  return std::ranges::find(jobs, id, [](const auto& it) { return it.second.id; })->second;
}

void AdmissionWorld::makePod(Job& job) {
  int rank = job.made++;
  size_t index = 0;
  for (; rank >= job.spec.grant->podSets[index].count; ++index) rank -= job.spec.grant->podSets[index].count;
  const model::PodSet& podSet = job.spec.podSets[index];
  model::Needs needs = *podSet.needs;
  needs.nodes.selector = flavors_.at(job.spec.grant->podSets[index].charges.at(0).flavor).nodeLabels;
  model::Pod pod = pattern;
  pod.namespaceName = "default";
  pod.name = job.spec.name + "-" + std::to_string(job.made);
  pod.needs = model::intern(needs);
  pod.gang = job.id;
  const int jobSize = podSet.jobSize > 0 ? podSet.jobSize : podSet.count;
  pod.subgroup = engine.leafOf(job.id, podSet.name, rank / jobSize, rank % jobSize);
  pod.created = now;
  job.pods.push_back(engine.addPod(pod));
  // The checker is asked only about the node.
  state.gangs[pod.gang] = {};
  pod.subgroup = 0;
  state.pods[job.pods.back()] = pod;
}

void AdmissionWorld::terminate(Job& job) {
  for (const model::PodId id : std::exchange(job.pods, {})) {
    model::Pod& pod = state.pods.at(id);
    if (pod.state == PodState::Pending) {
      engine.removePod(id);
      state.pods.erase(id);
      continue;
    }
    pod.state = PodState::Terminating;
    pod.goneBy = now + pod.gracePeriod;
    model::Pod update = pod;
    update.subgroup = engine.pod(id).subgroup;
    engine.updatePod(id, update);
  }
  job.made = 0;
}

void AdmissionWorld::restart(Job& job) {
  terminate(job);
  job.nextAt = now + pattern.gracePeriod + kTimeToStop;
}

void AdmissionWorld::advance(Job& job) {
  job.nextAt = kNever;
  if (job.spec.evicting) {
    terminate(job);
    job.spec.grant.reset();
    job.spec.evicting = job.spec.started = false;
    engine.updateWorkload(job.id, job.spec);
  } else if (job.made < grantedPods(*job.spec.grant)) {
    makePod(job);
    const bool more = job.made < grantedPods(*job.spec.grant);
    job.nextAt = more ? now + job.stagger : std::min(now + job.runFor, kNever);
  } else {
    for (const model::PodId id : std::exchange(job.pods, {})) engine.removePod(id), state.pods.erase(id);
    engine.removeWorkload(std::exchange(job.id, model::kNone));
    job.spec.grant.reset();
    job.finished = true;
  }
}

void AdmissionWorld::checkPreemption(const Job& victim, const Job& claimant, const Jobs& before) {
  const model::AdmissionRules& rules =
      *std::ranges::find(state.queues, claimant.spec.queue, &model::Queue::id)->admission;
  const bool sameQueue = victim.spec.queue == claimant.spec.queue;
  const model::PreemptionPolicy policy = sameQueue ? rules.withinQueue : rules.reclaim;
  const bool lower = victim.spec.priority < claimant.spec.priority;
  const bool newer = victim.spec.priority == claimant.spec.priority && victim.spec.queued > claimant.spec.queued;
  const bool allowed = policy == model::PreemptionPolicy::Any || (policy != model::PreemptionPolicy::None && lower) ||
                       (policy == model::PreemptionPolicy::LowerOrNewerEqualPriority && newer);
  if (!allowed || !victim.spec.grant || victim.spec.evicting) faults.push_back(preemptions.back() + " is not allowed");
  const bool borrows = std::ranges::any_of(flavors_, [&](const auto& flavor) {
    const Balance balance = balanceOf(state.queues, before, victim.spec.queue, flavor.first);
    return balance.used > balance.total;
  });
  if (!sameQueue && !borrows) faults.push_back(preemptions.back() + " takes from a queue inside its quota");
}

void AdmissionWorld::checkQuota() {
  for (const model::Queue& queue : state.queues) {
    for (const auto& [name, flavor] : flavors_) {
      if (queue.parent.empty() && !balanceOf(state.queues, jobs, queue.id, name).withinLimits)
        faults.push_back("the tree of " + queue.name + " passes its quota of " + name.str());
    }
  }
}

void AdmissionWorld::decide() {
  const model::Decisions decisions = engine.decide(now);
  engine.checkInvariants();
  for (const model::Binding& binding : decisions.bindings) {
    const std::string fault = whyNotBindable(state, binding.pod, binding.node.str(), binding.gpus);
    model::Pod& pod = state.pods.at(binding.pod);
    if (!fault.empty()) faults.push_back(pod.name + ": " + fault);
    pod.state = PodState::Bound;
    pod.node = binding.node;
    log.push_back(std::to_string(now) + " bind " + pod.name + " " + pod.node.str());
  }
  for (const model::Admission& admission : decisions.admissions) {
    Job& job = jobOf(admission.workload);
    if (job.spec.grant) faults.push_back(job.spec.name + " is admitted twice");
    job.spec.grant = admission.grant;
    job.spec.started = true;
    job.admittedAt = job.nextAt = now;
    log.push_back(std::to_string(now) + " admit " + job.spec.name);
  }
  const Jobs before = decisions.evictions.empty() ? Jobs() : jobs;
  for (const model::Eviction& preemption : decisions.evictions) {
    if (!preemption.ofWorkload) continue;
    Job& victim = jobOf(preemption.gang);
    preemptions.push_back(victim.spec.name + ">" + jobOf(preemption.claimant).spec.name);
    log.push_back(std::to_string(now) + " preempt " + preemptions.back());
    checkPreemption(victim, jobOf(preemption.claimant), before);
    victim.spec.evicting = true;
    victim.nextAt = now + kTimeToStop;
  }
  for (const model::Admission& it : decisions.admissions) engine.updateWorkload(it.workload, jobOf(it.workload).spec);
  if (!decisions.admissions.empty()) checkQuota();
  if (!std::ranges::all_of(decisions.evictions, &model::Eviction::ofWorkload))
    faults.emplace_back("an admitted pod is evicted on its own");
}

bool AdmissionWorld::runFor(Duration duration) {
  const Time end = now + duration;
  for (int atThisInstant = 0; atThisInstant < 1000; ++atThisInstant) {
    std::erase_if(state.pods, [&](const auto& it) {
      const bool gone = it.second.state == PodState::Terminating && it.second.goneBy <= now;
      if (gone) engine.removePod(it.first);
      return gone;
    });
    for (auto& [name, job] : jobs) {
      while (job.nextAt <= now) advance(job);
    }
    decide();
    Time next = engine.nextDecision();
    for (const auto& [name, job] : jobs) next = std::min(next, job.nextAt);
    for (const auto& [id, pod] : state.pods) {
      if (pod.state == PodState::Terminating) next = std::min(next, pod.goneBy);
    }
    if (next <= now) continue;
    for (const auto& [name, job] : jobs) {
      const auto waits = [&](model::PodId id) { return state.pods.at(id).state == PodState::Pending; };
      if (expectsHeldRoom && !job.spec.evicting && std::ranges::any_of(job.pods, waits))
        faults.push_back(name + " has a pod without room");
    }
    now = std::min(next, end);
    atThisInstant = 0;
    if (next > end) return next == kNever;
  }
  faults.emplace_back("the engine never settles");
  return false;
}

std::string AdmissionWorld::admitted() const {
  std::string text;
  for (const auto& [name, job] : jobs) {
    if (!job.spec.grant) continue;
    const model::PodSetGrant& first = job.spec.grant->podSets[0];
    text += (text.empty() ? "" : " ") + name + ":" + first.charges.at(0).flavor.str();
    if (first.count < job.spec.podSets[0].count) text += "*" + std::to_string(first.count);
  }
  return text;
}

std::string AdmissionWorld::nodesOf(const Job& job) const {
  std::string text;
  for (const model::PodId id : job.pods) text += (text.empty() ? "" : " ") + state.pods.at(id).node.str();
  return text;
}

}  // namespace muster::test
