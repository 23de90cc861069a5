#include "control/admission/offer.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "control/attachments.h"
#include "control/owners.h"
#include "control/pods.h"
#include "dialect/core/fields.h"
#include "dialect/dra/drivers.h"
#include "dialect/kueue/enqueue.h"
#include "dialect/kueue/ownership.h"
#include "dialect/kueue/slice.h"
#include "dialect/kueue/workload_history.h"

namespace muster::control::admission {

std::string evictedByText(const engine::Engine& engine, model::GangId id) {
  return kueue::encodeEvictedBy(engine.workload(id), engine.history(id).evictedBy);
}

const model::Workload* WorkloadOffer::known() const {
  return tracked_.id == model::kNone ? nullptr : &context_.engine.untimed().workload(tracked_.id);
}

bool WorkloadOffer::willBindPods(const kueue::DecodedPodSets& decoded) const {
  if (in_.custodian == Custodian::OutsideSelector) return false;
  const std::vector<std::string>& names = context_.options.schedulerNames;
  const auto ours = [&](const auto& spec) {
    return names.empty() || std::ranges::count(names, spec->schedulerName.view()) > 0;
  };
  if (!std::ranges::all_of(decoded.specs, ours)) return false;
  if (job_ != nullptr) return job_->traceable();
  if (kueue::isOfService(workload_)) return true;
  if (tracked_.notes.jobGone) return tracked_.linked;
  if (tracked_.namedByPod || !context_.groups.podsNaming(tracked_.namespaceName, tracked_.name).empty()) return true;
  // Another controller's pods are sure to name their Workload only where Kueue's own placement would need that.
  return std::ranges::any_of(decoded.podSets, [](const model::PodSet& podSet) { return podSet.topology.stated(); });
}

void WorkloadOffer::addPodTraits(const kueue::DecodedPodSets& decoded) {
  described_.podPriority = std::numeric_limits<int>::min();
  for (size_t index = 0; index < decoded.specs.size(); ++index) {
    const dialect::PodSpec& spec = *decoded.specs[index];
    const dialect::PriorityClass priority = context_.priorities.of(spec);
    described_.podPriority = std::max(described_.podPriority, priority.value);
    described_.podsMayPreempt &= priority.mayPreempt;
    // No room is to be held where its volumes cannot go.
    if (!context_.pods.attachments().concerns(spec) || (!described_.placed && job_ == nullptr)) continue;
    tracked_.usesVolumes = true;
    model::SharedNeeds& needs = described_.podSets[index].needs;
    auto resolved = context_.pods.attachments().resolveTemplate(tracked_.namespaceName, spec, needs);
    if (!resolved.missingClaim.empty()) missingClaims_.emplace_back(index, std::move(resolved.missingClaim));
    if (!described_.placed) continue;
    const auto namesTopology = [](const model::PodSet& it) { return it.topology.stated(); };
    if (resolved.usesChannel && std::ranges::none_of(described_.podSets, namesTopology))
      described_.topology = {.levels = {dialect::dra::kCliqueLabel}, .preferred = 0};
    // Once it is admitted, the obstacle may be that its own pods use the claim.
    if (resolved.obstacle.empty() || !kueue::holdsQuota(workload_)) needs = std::move(resolved.needs);
  }
}

std::string WorkloadOffer::addDeviceCharges(const kueue::DecodedPodSets& decoded) {
  const kueue::Config& config = in_.catalog.config();
  for (size_t index = 0; index < decoded.specs.size(); ++index) {
    const dialect::PodSpec& spec = *decoded.specs[index];
    if (spec.claims.empty() && (spec.extendedUses.empty() || config.deviceClassMappings.empty())) continue;
    tracked_.usesVolumes = true;
    try {
      context_.pods.attachments().addQuotaCharge(tracked_.namespaceName, spec, config,
                                                 described_.podSets[index].charge);
    } catch (const InputError& error) {
      return fmt::format("pod set {}: {}", described_.podSets[index].name.view(), error.what());
    }
  }
  return {};
}

// Quota alone cannot tell which pods to evict, so under --admit-on=quota a Workload is only ever stopped whole.
void WorkloadOffer::settleSizes() {
  const bool ofService = kueue::isOfService(workload_);
  const bool inPlace = kueue::resizesInPlace(workload_);
  const bool resizes = inPlace && (job_ == nullptr || ofService || job_->resizes(workload_));
  const bool mayShed =
      resizes && described_.placed && (ofService || job_ != nullptr) && context_.options.settings.admission.onPlacement;
  const std::string_view least = workload_["metadata"]["annotations"][kueue::kMinParallelismAnnotation].text();
  if (!kueue::holdsQuota(workload_) || !mayShed) tracked_.shedTo.clear();
  for (size_t index = 0; index < described_.podSets.size(); ++index) {
    model::PodSet& podSet = described_.podSets[index];
    if (ofService) podSet.shrinksTo = std::max(dialect::parseInteger(least).value_or(1), 1);
    if (!mayShed) podSet.shrinksTo.reset();
    if (!inPlace) continue;
    podSet.count = kueue::sizeOf(workload_, podSet.name.view());
    if (resizes) podSet.reclaimable = 0;
    if (index < tracked_.shedTo.size()) podSet.shed = std::max(podSet.count - tracked_.shedTo[index], 0);
  }
  // It may have grown to more than its queue can now hold at once.
  if (!mayShed || ofService || kueue::holdsQuota(workload_)) return;
  if (job_->annotation(kueue::kMinParallelismAnnotation).empty() && !dialect::isTrue(workload_, kueue::kEvicted))
    return;
  const auto mayStartSmaller = [](const model::PodSet& it) {
    return it.shrinksTo && it.count > std::max(*it.shrinksTo, 1);
  };
  if (const auto found = std::ranges::find_if(described_.podSets, mayStartSmaller); found != described_.podSets.end())
    found->minCount = std::max(*found->shrinksTo, 1);
}

void WorkloadOffer::stayBeside(const TrackedWorkload& base) {
  const model::Workload& running = context_.engine.untimed().workload(base.id);
  if (!running.grant || running.podSets.size() != described_.podSets.size()) return;
  described_.extends = running.uid;
  if (tracked_.grows.empty()) return;
  const manifest::Value admission = base.workload->value()["status"]["admission"];
  for (model::PodSet& podSet : described_.podSets) {
    for (const auto& [resource, flavor] :
         kueue::entryNamed(admission["podSetAssignments"], podSet.name.view())["flavors"].members())
      podSet.flavors.emplace_back(flavor.text());
  }
}

// The engine knows it by the pods that it adds to the running slice, so that no quota or room counts twice.
void WorkloadOffer::describeGrowth() {
  const TrackedWorkload* base = index_.find({tracked_.namespaceName, tracked_.grows});
  if (base == nullptr || base->id == model::kNone || !context_.engine.untimed().workload(base->id).grant)
    refuse("it waits for Workload {}, which it is to replace", tracked_.grows);
  const model::Workload& running = context_.engine.untimed().workload(base->id);
  described_.name = running.name;
  described_.podSets = running.podSets;
  described_.topology = running.topology;
  described_.podPriority = running.podPriority;
  described_.podsMayPreempt = running.podsMayPreempt;
  described_.timeLimit = running.timeLimit;
  described_.neverEnds = running.neverEnds;
  described_.placed = running.placed;
  described_.shielded = running.shielded;
  for (model::PodSet& podSet : described_.podSets) {
    podSet.count = std::max(kueue::sizeOf(workload_, podSet.name.view()) - podSet.count, 0);
    podSet.shed = 0;
  }
  // Some of the pods are better than none.
  const auto grows = [](const model::PodSet& it) { return it.count > 1 && it.shrinksTo; };
  if (const auto found = std::ranges::find_if(described_.podSets, grows);
      found != described_.podSets.end() && !kueue::holdsQuota(workload_))
    found->minCount = 1;
  for (model::PodSet& podSet : described_.podSets) podSet.shrinksTo.reset();
  stayBeside(*base);
  if (kueue::holdsQuota(workload_)) return;
  if (running.evicting || !base->shedTo.empty()) tracked_.shortage.why = "its job is giving up pods";
  if (std::ranges::none_of(described_.podSets, &model::PodSet::count))
    tracked_.shortage.why = "its job needs no more pods";
}

void WorkloadOffer::readRecovery(const kueue::DecodedPodSets& decoded) {
  for (const auto& spec : decoded.specs) recovery_.add(spec->annotations);
  const manifest::Value& top = job_ != nullptr ? job_->objects()[0] : workload_;
  recovery_.add(dialect::decodeSchedulingAnnotations(top["metadata"]["annotations"]));
  if (described_.placed) described_.spares = recovery_.recovery().spares;
}

void WorkloadOffer::settleReclaimablePods() {
  if (job_ != nullptr && job_->resizes(workload_)) return;
  const model::Workload* before = known();
  const bool granted = before != nullptr && before->grant && before->podSets.size() == described_.podSets.size();
  for (size_t index = 0; index < described_.podSets.size(); ++index) {
    model::PodSet& podSet = described_.podSets[index];
    if (in_.custodian == Custodian::Kueue && job_ != nullptr && podSet.reclaimable > 0) {
      // Kueue keeps the quota, and never lowers this count. The pods of a job that restarts must still be bound.
      const int64_t left = kueue::entryNamed(job_->reclaimablePods(workload_), podSet.name.view())["count"].integer();
      podSet.reclaimable = static_cast<int>(std::min<int64_t>(podSet.reclaimable, left));
    } else if (in_.custodian == Custodian::Muster && granted &&
               podSet.reclaimable < before->podSets[index].reclaimable) {
      tracked_.chargeGrew = true;
      if (kueue::holdsQuota(workload_)) podSet.reclaimable = before->podSets[index].reclaimable;
    }
  }
}

void WorkloadOffer::checkAdmissible(const kueue::DecodedPodSets& decoded) const {
  if (described_.placed && !decoded.unplaceable.empty()) refuse("{}", decoded.unplaceable);
  if (described_.placed || (job_ != nullptr && job_->started())) return;
  if (const std::string why = kueue::whyTopologyIsLost(described_.podSets); !why.empty()) refuse("{}", why);
}

kueue::DecodedPodSets WorkloadOffer::decodePodSets() {
  const auto isMadeOfPods = [&] { return tracked_.firstMember().kind->role == Role::Pod; };
  const bool asks = job_ != nullptr ? !isMadeOfPods() : tracked_.linked;
  const bool mayAsk = in_.custodian == Custodian::Muster || tracked_.linked;
  const PodForecasts::Watcher watcher = asks && mayAsk ? tracked_.watcher : nullptr;
  const auto podOf = [&](const manifest::Value& podTemplate) {
    return forecasts_
        .emplace_back(
            context_.forecasts.foresee(tracked_.namespaceName, podTemplate, kueue::controllerOf(workload_), watcher))
        .pod;
  };
  kueue::DecodedPodSets decoded = kueue::decodePodSets(workload_, podOf, in_.catalog.config());
  // Another controller's template need not be a whole pod.
  for (PodForecasts::Forecast& forecast : forecasts_) {
    if (job_ == nullptr && watcher) forecast = {.pod = forecast.pod, .injected = forecast.injected};
  }
  return decoded;
}

// A sidecar that the cluster injects must not shut a job out of a queue that has no quota for its resources.
void WorkloadOffer::dropInjectedCharges(const model::AdmissionRules& rules) {
  for (size_t index = 0; index < forecasts_.size(); ++index) {
    for (const Symbol& resource : forecasts_[index].injected) {
      if (std::ranges::count(rules.quotas, resource, &model::FlavorQuota::resource) > 0) continue;
      std::erase_if(described_.podSets[index].charge, [&](const model::Amount& it) { return it.resource == resource; });
    }
  }
}

void WorkloadOffer::checkPodsCanBeMade(const kueue::DecodedPodSets& decoded) {
  constexpr std::string_view kRefused = "the API server would refuse its pods: ";
  for (const PodForecasts::Forecast& forecast : forecasts_) {
    if (forecast.verdict == dialect::TrialVerdict::Refused) refuse("{}{}", kRefused, forecast.why);
    if (forecast.verdict != dialect::TrialVerdict::Doubtful) continue;
    described_.reach = model::EvictionReach::Nowhere;
    tracked_.restraint = "it evicts nobody, since a dry run of its pods failed: " + forecast.why;
  }
  // A simulation of a live cluster cannot ask, so it goes by what serve was told.
  const manifest::Value& shown = dialect::conditionOf(workload_, kueue::kQuotaReserved);
  if (!context_.options.triesPods && shown["message"].text().starts_with(kRefused) &&
      shown["observedGeneration"] == workload_["metadata"]["generation"]) {
    refuse("{}", shown["message"].text());
  }
  // Another controller may make the claim once it is admitted, and so may an earlier stage.
  if (job_ == nullptr) return;
  for (const auto& [index, missing] : missingClaims_) {
    if (described_.podSets[index].after.empty()) refuse("{}", missing);
  }
  if (tracked_.underQuota && tracked_.firstMember().kind->role != Role::Pod) chargeToNamespace(decoded);
}

void WorkloadOffer::chargeToNamespace(const kueue::DecodedPodSets& decoded) {
  for (size_t index = 0; index < forecasts_.size(); ++index) {
    const model::PodSet& podSet = described_.podSets[index];
    if (!podSet.after.empty()) continue;
    dialect::QuotaCharge charge =
        dialect::quotaChargeOf(*decoded.specs[index], tracked_.namespaceName, forecasts_[index].pod);
    charge.pods = podSet.minCount > 0 ? podSet.minCount : podSet.count - podSet.reclaimable;
    tracked_.quotaCharges.push_back(std::move(charge));
  }
  tracked_.shortage = limits_.shortageOf(tracked_, described_.priority);
  if (!tracked_.shortage.evictionsMayEndIt || described_.reach == model::EvictionReach::Nowhere) return;
  described_.reach = model::EvictionReach::OwnNamespace;
  tracked_.restraint = "it evicts only in its own namespace, since " + tracked_.shortage.why;
}

// A service replaces an evicted pod with one that has another Workload, which must not start a circle of evictions
// anew. Anyone may write an owner's uid, so the namespace is a part of it.
std::string WorkloadOffer::lineage() const {
  const auto under = [&](const manifest::Value& owner) {
    return owner["uid"].text().empty() ? std::string()
                                       : fmt::format("{}/{}", tracked_.namespaceName.view(), owner["uid"].text());
  };
  if (kueue::isSlice(workload_)) return under(kueue::controllerOf(workload_));
  if (kueue::isOfService(workload_)) return under(kueue::serviceOwnerOf(workload_));
  if (job_ == nullptr) return known() != nullptr ? known()->lineage : "";
  if (job_->annotation(kueue::kParentAnnotation).empty()) return "";
  return under(kueue::controllerOf(job_->objects()[0]));
}

void WorkloadOffer::describe() {
  tracked_.underQuota = context_.forecasts.quotasIn(tracked_.namespaceName) != nullptr;
  tracked_.quotaCharges.clear();
  tracked_.shortage = {};
  tracked_.restraint.clear();
  tracked_.chargeGrew = false;
  tracked_.evictedBy.reset();
  if (workload_.isNull() || dialect::isTrue(workload_, kueue::kFinished) || tracked_.retirement) return;
  if (known() != nullptr) tracked_.evictedBy = evictedByText(context_.engine.untimed(), tracked_.id);
  const kueue::Config& config = in_.catalog.config();
  const manifest::Value& spec = workload_["spec"];
  const std::string_view queue = in_.catalog.clusterQueueBehind(tracked_.namespaceName, spec["queueName"].text());
  const bool holdsQuota = kueue::holdsQuota(workload_);
  described_ = {
      .namespaceName = tracked_.namespaceName,
      .name = job_ != nullptr && !job_->isGroup() ? tracked_.firstMember().name : tracked_.name,
      .uid = std::string(workload_["metadata"]["uid"].text()),
      .lineage = lineage(),
      .staysWithKin =
          kueue::resizesInPlace(workload_) || (job_ != nullptr && !job_->annotation(kueue::kExtendsAnnotation).empty()),
      .arrival = tracked_.serial,
      .queue = kueue::clusterQueueId(holdsQuota ? workload_["status"]["admission"]["clusterQueue"].text() : queue),
      .supersedes = tracked_.supersedes,
      .precedence = tracked_.precedence,
      .priority = static_cast<int>(spec["priority"].integer()),
      .queued = kueue::placeInLine(workload_, config, tracked_.created),
      .placed = false,
      .shielded = in_.custodian != Custodian::Muster};
  // These stand if the templates cannot be read, so that its quota still counts.
  described_.podSets = kueue::decodeBarePodSets(workload_);
  if (!tracked_.grows.empty()) return describeGrowth();
  kueue::DecodedPodSets decoded = decodePodSets();
  described_.failedFlavors = kueue::failedFlavorsOf(workload_);
  // Nobody would stop its job.
  described_.shielded |= job_ == nullptr && kueue::needsKueue(workload_, config);
  described_.placed = willBindPods(decoded);
  // Another scheduler may have put its pods on any node.
  described_.shielded |= !described_.placed && !context_.options.nodeSelector.empty();
  described_.podSets = std::move(decoded.podSets);
  addPodTraits(decoded);
  readRecovery(decoded);
  const std::string unchargeable = addDeviceCharges(decoded);
  settleReclaimablePods();
  const int64_t turns = job_ != nullptr ? job_->turns() : 1;
  const Duration allTurns = decoded.timeLimit < kNever / turns ? decoded.timeLimit * turns : kNever;
  described_.timeLimit = std::min(allTurns, kueue::executionTimeLeft(workload_));
  described_.neverEnds = decoded.restartAlways && described_.timeLimit == kNever;
  if (job_ != nullptr) job_->complete(described_);
  settleSizes();
  const std::string_view groupsLabel = workload_["metadata"]["annotations"][dialect::kExclusiveGroupAnnotation].text();
  if (!groupsLabel.empty()) described_.topology = {.levels = {groupsLabel}, .required = 0};
  if (const std::string_view beside = job_ != nullptr ? job_->annotation(kueue::kExtendsAnnotation) : "";
      !beside.empty()) {
    const TrackedWorkload* base = index_.find({tracked_.namespaceName, std::string(beside)});
    if (base != nullptr && base->id != model::kNone && base->workload) stayBeside(*base);
  }
  const kueue::ListedQueue* cluster = kueue::findByName(in_.catalog.clusterQueues, queue);
  if (cluster != nullptr && config.ignoreUndeclaredResources) kueue::dropUncovered(described_, cluster->spec.rules);
  if (cluster != nullptr) dropInjectedCharges(cluster->spec.rules);
  if (holdsQuota) return;
  if (!unchargeable.empty()) refuse("{}", unchargeable);
  checkAdmissible(decoded);
  if (in_.custodian == Custodian::Muster) checkPodsCanBeMade(decoded);
}

void WorkloadOffer::addGrant(const WorkloadMoves& moves) {
  described_.grant = kueue::decodeGrant(workload_);
  if (const TrackedWorkload* base =
          tracked_.grows.empty() ? nullptr : index_.find({tracked_.namespaceName, tracked_.grows}))
    described_.grant = kueue::grantBeyond(*described_.grant, kueue::decodeGrant(base->workload->value()));
  // The job has run since the first of its slices was admitted.
  if (known() != nullptr && known()->grant && kueue::resizesInPlace(workload_))
    described_.grant->since = known()->grant->since;
  if (known() != nullptr && known()->grant) kueue::keepDetail(*described_.grant, *known()->grant);
  described_.started = dialect::isTrue(workload_, kueue::kAdmitted);
  described_.evicting = moves.stopping;
  const auto& policy = in_.catalog.config().waitForPodsReady;
  if (!policy || !policy->blockAdmission || !described_.started || described_.evicting) return;
  described_.blocksOthers = job_ != nullptr ? !job_->started() || !job_->podsReady(workload_)
                                            : !dialect::isTrue(workload_, kueue::kPodsReady);
}

void WorkloadOffer::link() {
  const OwnerEntry* job = nullptr;
  if (job_ != nullptr && tracked_.firstMember().kind->role == Role::Owner) {
    const ObjectRef& ref = tracked_.firstMember();
    if (ref.kind->job->grouping == dialect::Grouping::Roles)
      job = context_.owners.find({ref.namespaceName, ref.kind->group, ref.kind->name, ref.name});
  }
  context_.groups.linkWorkload(tracked_.namespaceName, tracked_.linkedAs, tracked_.id,
                               job != nullptr && job->owner ? job : nullptr);
  // Now that muster places its pods, it is worth asking what they will be.
  if (tracked_.watcher && (job_ == nullptr || in_.custodian != Custodian::Muster)) (*tracked_.watcher)();
}

void WorkloadOffer::unlink() {
  if (tracked_.linked) context_.groups.unlinkWorkload(tracked_.namespaceName, tracked_.linkedAs);
  tracked_.linked = false;
}

void WorkloadOffer::submit(const WorkloadMoves& moves) {
  TimedEngine& engine = context_.engine;
  const bool over = workload_.isNull() || moves.state == WorkloadState::Finished || tracked_.retirement;
  const bool holdsQuota = !over && kueue::holdsQuota(workload_);
  const bool overruled = in_.custodian != Custodian::Muster && tracked_.writes.underWay == 0;
  if (over || holdsQuota || overruled || moves.dropsGrant) tracked_.grant.reset();
  // While its grant is being written, it stays as the engine left it.
  if (tracked_.grant) return;
  if (!holdsQuota || overruled || moves.state == WorkloadState::Evicting) tracked_.preemption.reset();
  if (!holdsQuota || moves.state == WorkloadState::Evicting) tracked_.losses.reset();
  if (over) {
    tracked_.watcher.reset();
    unlink();
    if (tracked_.id != model::kNone) engine->removeWorkload(tracked_.id);
    tracked_.id = model::kNone;
    return;
  }
  if (described_.podSets.empty()) return;

  if (holdsQuota) addGrant(moves);
  described_.waiting =
      moves.state == WorkloadState::Pending && in_.custodian == Custodian::Muster && in_.now >= tracked_.writes.retryAt;
  described_.waiting &= std::ranges::none_of(forecasts_, &PodForecasts::Forecast::awaited);
  described_.blocked = moves.state == WorkloadState::Blocked;
  described_.backInLine = kueue::backInLineAt(workload_);
  // The pods join the gang of the slice that has the job. Anyone may write the annotation, so no other is believed.
  const bool linked = described_.placed && tracked_.grows.empty();
  const bool hadJob = job_ != nullptr || tracked_.notes.jobGone;
  const std::string_view name = hadJob ? kueue::chainOf(workload_) : tracked_.name;
  if (!linked || name != tracked_.linkedAs) unlink();
  tracked_.linkedAs = name;
  if (tracked_.id == model::kNone) {
    tracked_.id = engine->addWorkload(described_);
    const model::GangHistory history = kueue::decodeHistory(workload_, described_);
    if (history != model::GangHistory()) engine->restoreHistory(tracked_.id, history);
  } else if (*known() != described_) {
    engine->updateWorkload(tracked_.id, described_);
  }
  // Once it has pods in its gang, they say it.
  if (recovery_.found() && (!linked || !tracked_.linked)) engine->setRecovery(tracked_.id, recovery_.recovery());
  if (linked && !tracked_.linked) link();
  tracked_.linked = linked;
}

}  // namespace muster::control::admission
