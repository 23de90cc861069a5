// This part of Services writes: it keeps a service's Workloads, and assigns its pods to them.

#include <algorithm>

#include "base/error.h"
#include "control/admission/custodian.h"
#include "control/admission/services.h"
#include "control/admission/shrinking.h"
#include "dialect/core/fields.h"
#include "dialect/kueue/enqueue.h"
#include "dialect/kueue/names.h"
#include "dialect/kueue/service.h"
#include "dialect/kueue/slice.h"
#include "dialect/kueue/workload_spec.h"
#include "manifest/guarded_patch.h"

namespace muster::control::admission {

using manifest::Value;

// One look at a service. Its methods throw InputError.
class Services::ServicePass {
 public:
  ServicePass(Services& services, const std::string& key, const Service& service, Time now)
      : services_(services),
        key_(key),
        service_(service),
        ref_(service.object->ref()),
        kind_(*ref_.kind->job),
        object_(service.object->value()),
        now_(now) {}

  void run();

  std::vector<Chores::Action> writes;

 private:
  void mark();
  void dropUnwantedPods();
  void keepAllPods();
  void keepGroups();
  // The result is the Workload if pods may join it now. Otherwise it is null, and the writes bring that nearer.
  TrackedWorkload* keepWorkload(const Value& wanted, bool mayCreate);
  void resize(TrackedWorkload& tracked, const QuotaUsers& members, int wanted);
  void patch(const ObjectRef& ref, const Value& before, const Value& after, bool status = false) {
    if (after != before) writes.emplace_back(Patch{ref, manifest::guardedPatch(before, after), status});
  }
  Value wantedWorkload(std::optional<int> group, int count) const {
    return kueue::serviceWorkload(kind_, object_, group, count, services_.catalog_.config());
  }
  int replicas() const { return dialect::decodeCount(object_["spec"]["replicas"], "replicas", 1); }

  Services& services_;
  const std::string& key_;
  const Service& service_;
  const ObjectRef& ref_;
  const dialect::JobKind& kind_;
  const Value object_;
  Time now_;
};

void Services::ServicePass::run() {
  const kueue::Catalog& catalog = services_.catalog_;
  if (kueue::isDeleted(object_)) return;
  if (!kueue::isMarked(kind_, object_)) {
    const std::string framework = kueue::frameworkOf(kind_);
    if (!catalog.config().manages(framework))
      refuse("label {} has no effect: the Configuration's integrations.frameworks lacks {}", kueue::kQueueLabel,
             framework);
    if (!catalog.managesNamespace(ref_.namespaceName))
      refuse("label {} has no effect: services in namespace {} are not queued", kueue::kQueueLabel,
             ref_.namespaceName.view());
    return mark();
  }
  if (kind_.serviceUnit == dialect::ServiceUnit::AllPods) {
    dropUnwantedPods();
    if (writes.empty()) keepAllPods();
  }
  if (kind_.serviceUnit == dialect::ServiceUnit::Group) keepGroups();
}

// The webhook has not seen it. New templates replace every pod, so that is left to the owner of one that serves.
void Services::ServicePass::mark() {
  if (object_["status"]["readyReplicas"].integer() > 0) {
    refuse("label {} has no effect until its pod template next changes, since its pods were running already",
           kueue::kQueueLabel);
  }
  const std::string_view queue = object_["metadata"]["labels"][kueue::kQueueLabel].text();
  if (services_.catalog_.localQueue(ref_.namespaceName, queue) == nullptr)
    refuse("label {} has no effect: LocalQueue {} doesn't exist", kueue::kQueueLabel, queue);
  Value after = object_;
  kueue::markTemplates(kind_, after, /*claimPods=*/false);
  patch(ref_, object_, after);
}

TrackedWorkload* Services::ServicePass::keepWorkload(const Value& wanted, bool mayCreate) {
  const kueue::Catalog& catalog = services_.catalog_;
  const auto job = kueue::serviceAsJob(kind_, object_);
  const std::string_view queue = job->label(kueue::kQueueLabel);
  const std::string name(wanted["metadata"]["name"].text());
  TrackedWorkload* tracked = services_.index_.find({ref_.namespaceName, name});
  if (tracked == nullptr || !tracked->workload) {
    if (!mayCreate || catalog.isTerminating(ref_.namespaceName)) return nullptr;
    Value made = wanted;
    if (!queue.empty()) made.at("spec").add("queueName", queue);
    kueue::setPriority(made.at("spec"), *job, catalog, services_.context_.priorities);
    writes.emplace_back(Create{{&workloadKind(), ref_.namespaceName, name}, std::move(made)});
    return nullptr;
  }
  if (!service_.workloads.contains(name)) refuse("Workload {} exists already, and was not made for it", name);
  const Value before = tracked->workload->value();
  if (kueue::isDeleted(before) || tracked->grant) return nullptr;
  if (tracked->state == WorkloadState::Finished) {
    writes.emplace_back(Delete{tracked->workload->ref()});
    return nullptr;
  }
  Value after = before;
  kueue::followJob(after, *job, queue, catalog, services_.context_.priorities);
  const Value& podSets = wanted["spec"]["podSets"];
  if (!kueue::holdsQuota(before) && mayCreate &&
      (!kueue::paysForTheSame(kind_, before, wanted) ||
       kueue::sizeOf(before, "main") != kueue::sizeOf(wanted, "main"))) {
    after.at("spec").at("podSets") = podSets;
  }
  patch(tracked->workload->ref(), before, after);
  return after == before ? tracked : nullptr;
}

// A Workload with no pods is on hold: it has no quota, and is not in line.
void Services::ServicePass::resize(TrackedWorkload& tracked, const QuotaUsers& members, int wanted) {
  const Value before = tracked.workload->value();
  Value after = before;
  const int size = kueue::sizeOf(before, "main");
  const bool onHold = kueue::causeOf(before, kueue::kQuotaReserved).reason == "OnHold";
  if (wanted == 0 && members.count() == 0) {
    if (!onHold) kueue::releaseQuota(after, {"OnHold", "Workload is on hold, since it has no pods to run"}, now_);
  } else if (onHold) {
    kueue::releaseQuota(after, {"PendingEvaluation", "Workload is no longer on hold"}, now_);
  } else if (const int next = members.nextSize(size, wanted); next != size && kueue::holdsQuota(before)) {
    kueue::setCounts(after, {next});
  }
  patch(tracked.workload->ref(), before, after, after["spec"] == before["spec"]);
}

// An ordered StatefulSet does not scale down past a pod that is not ready while another is not ready either.
void Services::ServicePass::dropUnwantedPods() {
  if (object_["spec"]["podManagementPolicy"] == "Parallel") return;
  const int64_t end = object_["spec"]["ordinals"]["start"].integer() + replicas();
  for (const auto& [name, replica] : service_.replicas) {
    const std::optional<int> ordinal = dialect::parseInteger(std::string_view(name).substr(name.rfind('-') + 1));
    if (replica.gated && ordinal && *ordinal >= end) writes.emplace_back(Delete{replica.ref});
  }
}

// The pods that it has when it is admitted start together. Those that come later, or cost more, queue one by one.
void Services::ServicePass::keepAllPods() {
  QuotaUsers members;
  int alone = 0;
  for (const auto& [name, replica] : service_.replicas) {
    if (!replica.workload.empty()) members.add(services_.context_.pods, ref_.namespaceName, name);
    alone += replica.workload.empty() && !replica.unassigned ? 1 : 0;
  }
  const int count = std::max(replicas() - alone, 0);
  Value wanted = wantedWorkload(std::nullopt, count);
  // A second Workload would take the quota again for pods that run under one from an older Kueue.
  if (const std::string older = kueue::workloadNameWithoutUid(kind_, object_);
      service_.workloads.contains(older) &&
      !service_.workloads.contains(std::string(wanted["metadata"]["name"].text())))
    wanted.at("metadata").at("name") = older;
  TrackedWorkload* tracked = keepWorkload(wanted, count > 0);
  const bool lacksWorkload = count == 0 && service_.workloads.empty();
  if (tracked == nullptr && !lacksWorkload) return;

  const Value workload = tracked != nullptr ? tracked->workload->value() : wanted;
  const int size = count == 0 ? members.count() : kueue::sizeOf(workload, "main");
  int limit = size;
  if (tracked != nullptr) {
    const std::vector<int> shedBefore = tracked->shedTo;
    limit = members.limit(*tracked, 0, size);
    if (limit == size) tracked->shedTo.clear();
    if (tracked->shedTo != shedBefore) services_.index_.touch(*tracked);
    if (!tracked->shedTo.empty()) services_.chores_.touchAt(now_ + kSheddingLook, key_);
    resize(*tracked, members, std::min(count, limit));
    // Its size is about to change.
    if (!writes.empty() || tracked->state == WorkloadState::Evicting || tracked->preemption) return;
  }
  int places = kueue::paysForTheSame(kind_, workload, wanted) ? std::min(count, limit) - members.count() : 0;
  for (const auto& [name, replica] : service_.replicas) {
    if (!replica.unassigned) continue;
    const Value pod = replica.unassigned->value();
    const bool joins = kueue::covers(workload, pod) && places-- > 0;
    patch(
        replica.ref, pod,
        joins ? kueue::asMember(pod, workload) : kueue::asAddition(pod, object_, workload["metadata"]["name"].text()));
  }
}

// A rollout's surge adds groups beyond the replicas.
void Services::ServicePass::keepGroups() {
  constexpr int kMostGroups = 10'000;
  if (replicas() > kMostGroups) refuse("a queued {} may have at most {} replicas", kind_.name, kMostGroups);
  std::map<int, std::vector<const Replica*>> groups;
  for (int group = 0; group < replicas(); ++group) groups.try_emplace(group);
  for (const auto& [name, replica] : service_.replicas) {
    if (replica.group) groups[*replica.group].push_back(&replica);
  }
  std::set<std::string> unneeded = service_.workloads;
  Value wanted = wantedWorkload(0, 0);
  for (const auto& [group, pods] : groups) {
    const std::string name = kueue::serviceWorkloadName(kind_, object_, group);
    wanted.at("metadata").at("name") = name;
    unneeded.erase(name);
    const TrackedWorkload* tracked = keepWorkload(wanted, true);
    if (tracked == nullptr || std::ranges::none_of(pods, [](const Replica* it) { return it->unassigned.has_value(); }))
      continue;
    const Value workload = tracked->workload->value();
    // The group is being made anew from other templates, so it queues again.
    if (!kueue::paysForTheSame(kind_, workload, wanted) && std::ranges::all_of(pods, &Replica::gated)) {
      unneeded.insert(name);
      continue;
    }
    for (const Replica* replica : pods) {
      const Value pod = replica->unassigned ? replica->unassigned->value() : Value();
      if (!pod.isNull() && kueue::covers(workload, pod)) patch(replica->ref, pod, kueue::asMember(pod, workload));
    }
  }
  for (const std::string& name : unneeded) {
    const TrackedWorkload* tracked = services_.index_.find({ref_.namespaceName, name});
    if (tracked != nullptr && tracked->workload && !kueue::isDeleted(tracked->workload->value()))
      writes.emplace_back(Delete{tracked->workload->ref()});
  }
}

void Services::reconcile(const std::string& key, Service& service, Time now) {
  ServicePass pass(*this, key, service, now);
  std::string problem;
  try {
    pass.run();
  } catch (const InputError& error) {
    problem = error.what();
  }
  if (!problem.empty() && problem != service.lastProblem) context_.outbox.problem(service.object->ref(), problem);
  service.lastProblem = problem;
  chores_.send(key, service.object->ref(), std::move(pass.writes));
}

}  // namespace muster::control::admission
