// Tells the engine of a Workload: its status, plus the decisions that the status has yet to show.
#include <algorithm>

#include "base/error.h"
#include "control/admission/turn.h"
#include "control/attachments.h"
#include "control/pods.h"
#include "control/priorities.h"
#include "dialect/core/fields.h"
#include "dialect/kueue/names.h"

namespace muster::control::admission {
namespace {

using manifest::Value;

// The engine's own record of a grant is finer than the status: milliseconds, and domains.
void keepDetail(model::Grant& read, const model::Grant& known) {
  const auto alike = [](const model::PodSetGrant& one, const model::PodSetGrant& other) {
    return one.count == other.count && std::ranges::is_permutation(one.charges, other.charges);
  };
  if (!std::ranges::equal(read.podSets, known.podSets, alike)) return;
  read.since = known.since;
  for (size_t index = 0; index < read.podSets.size(); ++index) {
    read.podSets[index].charges = known.podSets[index].charges;
    read.podSets[index].levels = known.podSets[index].levels;
    read.podSets[index].domains = known.podSets[index].domains;
  }
}

void dropUncovered(model::Workload& workload, const model::AdmissionRules& rules) {
  for (model::PodSet& podSet : workload.podSets) {
    std::erase_if(podSet.charge, [&](const model::Amount& amount) {
      return std::ranges::count(rules.quotas, amount.resource, &model::FlavorQuota::resource) == 0;
    });
  }
}

}  // namespace

bool Turn::willBindPods(const kueue::DecodedPodSets& decoded) const {
  if (!desk_.context.confinement.covers(entry_.namespaceName)) return false;
  const std::vector<std::string>& names = desk_.context.options.schedulerNames;
  const auto ours = [&](const auto& spec) {
    return names.empty() || std::ranges::count(names, spec->schedulerName.view()) > 0;
  };
  if (!std::ranges::all_of(decoded.specs, ours)) return false;
  if (job_) return job_->traceable();
  if (entry_.jobGone) return entry_.linked;
  // Another controller's pods are sure to name their Workload only where Kueue's own placement would need that.
  return std::ranges::any_of(decoded.podSets, [](const model::PodSet& podSet) { return podSet.topology.stated(); });
}

Time Turn::placeInLine() const {
  const auto& policy = catalogue_.config().waitForPodsReady;
  const std::string reason =
      dialect::isTrue(workload_, kueue::kEvicted) ? kueue::causeOf(workload_, kueue::kEvicted).reason : "";
  const bool toTheBack =
      reason == "AdmissionCheck" || (reason == "PodsReadyTimeout" && policy && policy->requeueByEvictionTime);
  return toTheBack ? kueue::changedAt(workload_, kueue::kEvicted) : entry_.created;
}

// So that room is not held where its volumes cannot go.
void Turn::addVolumeNeeds(const kueue::DecodedPodSets& decoded) {
  for (size_t index = 0; index < decoded.specs.size(); ++index) {
    if (!decoded.specs[index]->usesAttachments()) continue;
    entry_.usesVolumes = true;
    model::SharedNeeds& needs = described_.podSets[index].needs;
    auto resolved =
        desk_.context.pods.attachments().resolveTemplate(entry_.namespaceName, *decoded.specs[index], needs);
    // Once it is admitted, the obstacle may be that its own pods use the claim.
    if (resolved.obstacle.empty() || !kueue::holdsQuota(workload_)) needs = std::move(resolved.needs);
  }
}

void Turn::describe() {
  if (workload_.isNull() || dialect::isTrue(workload_, kueue::kFinished)) return;
  const Value& spec = workload_["spec"];
  const ListedLocalQueue* local = catalogue_.localQueue(entry_.namespaceName, spec["queueName"].text());
  const std::string_view queue = local == nullptr ? std::string_view() : local->spec.clusterQueue;
  const bool holdsQuota = kueue::holdsQuota(workload_);
  described_ = {
      .namespaceName = entry_.namespaceName,
      .name = job_ && !job_->isGroup() ? entry_.members.begin()->first : entry_.name,
      .uid = std::string(workload_["metadata"]["uid"].text()),
      .arrival = entry_.serial,
      .queue = kueue::clusterQueueId(holdsQuota ? workload_["status"]["admission"]["clusterQueue"].text() : queue),
      .precedence = entry_.precedence,
      .priority = static_cast<int>(spec["priority"].integer()),
      .queued = placeInLine(),
      .placed = false};
  described_.shielded = !desk_.actsIn(entry_.namespaceName);
  // These stand if the templates cannot be read, so that its quota still counts.
  for (const Value& podSet : spec["podSets"].items()) {
    described_.podSets.push_back({.name = podSet["name"].text("main"),
                                  .count = dialect::decodeCount(podSet["count"], "count", 1),
                                  .needs = model::intern({})});
  }
  kueue::DecodedPodSets decoded =
      kueue::decodePodSets(workload_, catalogue_.templateDefaults(entry_.namespaceName), catalogue_.config());
  described_.placed = willBindPods(decoded);
  // Another scheduler may have put its pods on any node.
  described_.shielded |= !described_.placed && !desk_.context.options.nodeSelector.empty();
  described_.podSets = std::move(decoded.podSets);
  if (described_.placed) addVolumeNeeds(decoded);
  described_.podPriority = std::numeric_limits<int>::min();
  for (const auto& podSpec : decoded.specs) {
    const dialect::PriorityClass priority = desk_.context.priorities.of(*podSpec);
    described_.podPriority = std::max(described_.podPriority, priority.value);
    described_.podsMayPreempt &= priority.mayPreempt;
  }
  const Duration spent =
      dialect::decodeSeconds(workload_["status"]["accumulatedPastExecutionTimeSeconds"], "the time spent", 0);
  const Duration limit =
      dialect::decodeSeconds(spec["maximumExecutionTimeSeconds"], "maximumExecutionTimeSeconds", kNever);
  described_.timeLimit = std::min(decoded.timeLimit, limit == kNever ? kNever : std::max<Duration>(0, limit - spent));
  described_.neverEnds = decoded.restartAlways && described_.timeLimit == kNever;
  if (job_) job_->complete(described_);
  const ListedQueue* cluster = findByName(catalogue_.clusterQueues, queue);
  if (cluster != nullptr && catalogue_.config().ignoreUndeclaredResources)
    dropUncovered(described_, cluster->spec.rules);
  if (holdsQuota) return;

  if (!decoded.inadmissible.empty()) refuse("{}", decoded.inadmissible);
  if (described_.placed && !decoded.unplaceable.empty()) refuse("{}", decoded.unplaceable);
  const auto unkept = [&](const model::PodSet& podSet) {
    return !described_.placed && (!podSet.topology.required.empty() || !podSet.topology.slices.empty());
  };
  const bool suspended = !job_ || !job_->started();
  if (const auto found = std::ranges::find_if(described_.podSets, unkept);
      found != described_.podSets.end() && suspended) {
    refuse("pod set {} requires a topology, which muster keeps only for pods that it binds: set schedulerName: muster",
           found->name.view());
  }
}

void Turn::withdraw() {
  entry_.grant.reset();
  entry_.preemption.reset();
  if (std::exchange(entry_.linked, false)) desk_.context.groups.unlinkWorkload(entry_.namespaceName, entry_.name);
  if (entry_.id != model::kNone) desk_.context.engine->removeWorkload(std::exchange(entry_.id, model::kNone));
}

void Turn::offer() {
  if (workload_.isNull() || dialect::isTrue(workload_, kueue::kFinished)) return withdraw();
  if (described_.podSets.empty()) return;
  TimedEngine& engine = desk_.context.engine;
  const model::Workload* known = entry_.id == model::kNone ? nullptr : &engine.untimed().workload(entry_.id);
  const bool evicted = dialect::isTrue(workload_, kueue::kEvicted);
  const bool ended = job_ && job_->outcome(workload_);
  if (desk_.context.peers.kueue && entry_.writes == 0) entry_.grant.reset();
  if (kueue::holdsQuota(workload_)) {
    entry_.grant.reset();
    if (evicted || desk_.context.peers.kueue) entry_.preemption.reset();
    described_.grant = kueue::decodeGrant(workload_);
    if (known != nullptr && known->grant) keepDetail(*described_.grant, *known->grant);
    described_.started = dialect::isTrue(workload_, kueue::kAdmitted);
    described_.evicting = evicted || ended || entry_.preemption || isDeleted(workload_) ||
                          !kueue::isActive(workload_) || dialect::isTrue(workload_, kueue::kDeactivationTarget) ||
                          (job_ ? job_->deleted() : entry_.jobGone);
    const auto& policy = catalogue_.config().waitForPodsReady;
    const bool ready = job_ ? job_->started() && job_->podsReady() : dialect::isTrue(workload_, kueue::kPodsReady);
    described_.blocksOthers = policy && policy->blockAdmission && described_.started && !ready && !described_.evicting;
  } else if (entry_.grant && known != nullptr) {
    // Its status is being written, and until that is settled it stays as the engine left it.
    return;
  } else {
    entry_.preemption.reset();
  }
  described_.waiting = !described_.grant && entry_.hold.reason.empty() && !ended && now_ >= entry_.retryAt &&
                       desk_.actsIn(entry_.namespaceName);

  if (entry_.linked && !described_.placed) desk_.context.groups.unlinkWorkload(entry_.namespaceName, entry_.name);
  if (known == nullptr) {
    entry_.id = engine->addWorkload(described_);
  } else if (*known != described_) {
    engine->updateWorkload(entry_.id, described_);
  }
  if (!std::exchange(entry_.linked, described_.placed) && described_.placed) {
    desk_.context.groups.linkWorkload(entry_.namespaceName, entry_.name, entry_.id);
  }
}

void Turn::summarise() {
  using enum Queueing::Stage;
  if (entry_.grant) return;
  const bool holdsQuota = kueue::holdsQuota(workload_);
  const bool evicted = dialect::isTrue(workload_, kueue::kEvicted);
  entry_.stage = !holdsQuota ? Waiting : dialect::isTrue(workload_, kueue::kAdmitted) ? Admitted : Reserved;
  entry_.active = kueue::isActive(workload_);
  entry_.generation = workload_["metadata"]["generation"].integer();
  entry_.shown = holdsQuota ? kueue::Cause() : kueue::causeOf(workload_, kueue::kQuotaReserved);
  entry_.localQueue = workload_.isNull() && job_ ? queueOfJob() : workload_["spec"]["queueName"].text();
  const ListedLocalQueue* local = catalogue_.localQueue(entry_.namespaceName, entry_.localQueue.view());
  entry_.clusterQueue = workload_["status"]["admission"]["clusterQueue"].text(
      local == nullptr ? std::string_view() : local->spec.clusterQueue);
  if (dialect::isTrue(workload_, kueue::kFinished)) {
    entry_.stage = Finished;
    entry_.hold = kueue::causeOf(workload_, kueue::kFinished);
  } else if (holdsQuota && evicted) {
    entry_.hold = kueue::causeOf(workload_, kueue::kEvicted);
  } else if (entry_.stage == Reserved) {
    entry_.hold = {"UnsatisfiedAdmissionChecks",
                   "it has quota, and waits for " + kueue::describeChecksIn(workload_, "Pending")};
  } else if (entry_.hold.reason.empty() && now_ < entry_.retryAt) {
    entry_.hold = {"Misconfigured", entry_.lastProblem};
  }
}

}  // namespace muster::control::admission
