#include "control/admission/admission.h"

#include <fmt/core.h>

#include <algorithm>

#include "control/admission/bulletin.h"
#include "control/attachments.h"
#include "control/pods.h"
#include "dialect/kueue/names.h"

namespace muster::control {
namespace admission {
namespace {

using manifest::Value;

bool isWorkloadKind(const Kind& kind) { return kind.role == Role::Admission && kind.name == "Workload"; }

bool isJobKind(const Kind& kind) {
  return kind.role == Role::Pod || (kind.role == Role::Owner && kueue::findJobKind(kind.group, kind.name) != nullptr);
}

kueue::Cause wordsFor(model::EvictionCause cause) {
  switch (cause) {
    case model::EvictionCause::Reclaimed:
      return {"InCohortReclamation", "reclamation within the cohort"};
    case model::EvictionCause::ReclaimedWhileBorrowing:
      return {"InCohortReclaimWhileBorrowing", "reclamation within the cohort while borrowing"};
    case model::EvictionCause::FairSharing:
      return {"InCohortFairSharing", "Fair Sharing within the cohort"};
    case model::EvictionCause::Drained:
      return {"NodeDrain", "Requeued, since one of its nodes is being drained"};
    case model::EvictionCause::Outranked:
      return {"PodPriority", "the priority of its pods"};
    default:
      return {"InClusterQueue", "prioritization in the ClusterQueue"};
  }
}

class Admitter final : public Admission {
 public:
  explicit Admitter(Context& context) : desk_{context} {}

  void observe(const ObjectRef& ref, const Value& object, Time arrival) override {
    if (isWorkloadKind(*ref.kind)) return desk_.entries.setWorkload(ref, object, arrival);
    if (ref.kind->role == Role::Pod) {
      noteTopologyGate(ref, object, arrival);
      warnIfUngated(ref, object);
    }
    if (isJobKind(*ref.kind)) return desk_.entries.setJob(ref, object, arrival);
    queuesSeen_ |= ref.kind->group == kueue::kApiGroup;
    desk_.catalogue.observe(ref, object, arrival);
  }

  void forget(const ObjectRef& ref) override {
    if (isWorkloadKind(*ref.kind)) return desk_.entries.removeWorkload(ref);
    if (isJobKind(*ref.kind)) return desk_.entries.removeJob(ref, desk_.context.serves(*ref.kind));
    desk_.catalogue.forget(ref);
  }

  void forgetPod(const Symbol& namespaceName, std::string_view name) override {
    if (!gated_.empty()) gated_.erase({namespaceName, std::string(name)});
    if (desk_.entries.hasPods()) desk_.entries.removeJob({&kindFor(Role::Pod), namespaceName, std::string(name)});
  }

  void peersChanged() override {
    desk_.served = desk_.context.serves(*findKind(kueue::kApiVersion, "Workload"));
    desk_.entries.touch(Catalogue::Changes{.everywhere = true});
    queuesSeen_ = true;
  }

  void prepare(Time now) override {
    desk_.firstStep = std::min(desk_.firstStep, now);
    desk_.entries.listed = true;
    desk_.entries.touch(desk_.catalogue.commit());
    if (const Pause pause = desk_.context.brakes.pause();
        std::exchange(pause_, pause) != pause && desk_.catalogue.config().waitForPodsReady) {
      desk_.entries.touch(Catalogue::Changes{.everywhere = true});
    }
    if (volumesChanged()) {
      volumesVersion_ = desk_.context.pods.attachments().version();
      for (auto& [key, entry] : desk_.entries.all()) {
        if (entry.usesVolumes && entry.id != model::kNone) desk_.entries.touch(entry);
      }
    }
    bool changed = takeTurns(now);
    if (desk_.sender.mayReleaseCreates()) {
      desk_.sender.releaseCreates();
      takeTurns(now);
    }
    changed |= std::exchange(queuesSeen_, false) || pastUse_.next() <= now;
    if (changed) {
      pastUse_.update(now);
      bulletin_.noteChange(now);
    }
    if (desk_.acts()) openTopologyGates();
  }

  void conclude(const model::Decisions& decisions, Time /*now*/) override {
    for (const model::Admission& admission : decisions.admissions) {
      Entry& entry = *byId_.at(admission.workload);
      entry.grant = admission.grant;
      pastUse_.noteAdmission(entry);
      desk_.entries.touch(entry);
    }
    for (const model::Eviction& preemption : decisions.evictions) {
      if (!preemption.ofWorkload) continue;
      Entry& victim = *byId_.at(preemption.gang);
      kueue::Cause cause = wordsFor(preemption.cause);
      const Entry* claimant =
          preemption.claimant != model::kNone && desk_.context.engine.untimed().isWorkload(preemption.claimant)
              ? byId_.at(preemption.claimant)
              : nullptr;
      if (claimant != nullptr) {
        cause.message =
            fmt::format("Preempted to accommodate workload {}/{} of ClusterQueue {} due to {}",
                        claimant->namespaceName.view(), claimant->name, claimant->clusterQueue.view(), cause.message);
      } else if (preemption.cause != model::EvictionCause::Drained) {
        cause.message = preemption.message;
      }
      victim.preemption = std::move(cause);
      desk_.entries.touch(victim);
    }
  }

  Time nextStep() const override {
    const bool due = desk_.catalogue.changed() || queuesSeen_ || volumesChanged() || desk_.sender.mayReleaseCreates() ||
                     (!gated_.empty() && desk_.acts());
    return due ? 0 : std::min(desk_.entries.next(), pastUse_.next());
  }

  bool idle() const override { return nextStep() > 0 && desk_.entries.idle(); }

  void addReports(Time now, size_t limit, std::vector<Report>& reports) override {
    bulletin_.addReports(now, limit, reports);
  }
  Time nextReport() const override { return bulletin_.next(); }
  std::map<std::string, int64_t> evictions() const override { return desk_.sender.evictions(); }

  std::optional<Queueing> queueing(const ObjectRef& object, bool withAdvice) override {
    const Entry* entry = isWorkloadKind(*object.kind) ? desk_.entries.find({object.namespaceName, object.name})
                                                      : desk_.entries.findByJob(object);
    if (entry == nullptr || !entry->queued) return std::nullopt;
    Queueing place{.stage = entry->stage,
                   .workload = entry->workload ? entry->name : "",
                   .localQueue = entry->localQueue.str(),
                   .clusterQueue = entry->clusterQueue.str(),
                   .created = entry->created};
    if (desk_.catalogue.clusterQueues.contains(place.clusterQueue))
      place.queueId = kueue::clusterQueueId(place.clusterQueue);
    const WaitingReason reason = waitingReasonOf(desk_, *entry);
    place.advice.explanation = {.blocker = reason.blocker, .message = reason.cause.message};
    if (place.stage == Queueing::Stage::Finished) {
      place.advice.explanation.message =
          reason.cause.reason + (reason.cause.message.empty() ? "" : ": ") + reason.cause.message;
    }
    if (entry->id != model::kNone) addFromEngine(*entry, withAdvice, place);
    return place;
  }

 private:
  bool volumesChanged() const { return volumesUsed_ && desk_.context.pods.attachments().version() != volumesVersion_; }

  bool takeTurns(Time now) {
    bool any = false;
    while (Entry* entry = desk_.entries.take(now)) {
      any = true;
      Turn(desk_, *entry, now).take();
      if (entry->id != model::kNone) byId_[entry->id] = entry;
      volumesUsed_ |= entry->usesVolumes;
      bulletin_.noteTurn(*entry, now);
      desk_.entries.eraseIfUnused(*entry);
    }
    return any;
  }

  void addFromEngine(const Entry& entry, bool withAdvice, Queueing& place) {
    engine::Engine& engine = desk_.context.engine.untimed();
    const model::Workload& workload = engine.workload(entry.id);
    for (const model::PodSet& podSet : workload.podSets) place.pods += podSet.count - podSet.reclaimable;
    place.advice.explanation.podsNeeded = place.pods;
    for (size_t index = 0; workload.grant && index < workload.grant->podSets.size(); ++index) {
      for (const model::FlavorCharge& charge : workload.grant->podSets[index].charges) {
        if (std::ranges::count(place.flavors, charge.flavor.view()) == 0) place.flavors.push_back(charge.flavor.str());
      }
    }
    if (!withAdvice || !workload.waiting || workload.grant) return;
    model::Advice advice = engine.advise(entry.id);
    advice.explanation = std::move(place.advice.explanation);
    place.advice = std::move(advice);
  }

  // A gate cannot be added to a pod that exists.
  void warnIfUngated(const ObjectRef& ref, const Value& pod) {
    const Value& labels = pod["metadata"]["labels"];
    if (labels[kueue::kQueueLabel].isNull() || !labels[kueue::kManagedLabel].isNull() ||
        !desk_.actsIn(ref.namespaceName))
      return;
    const bool isNew = pod["status"]["conditions"].items().empty() && pod["spec"]["nodeName"].text().empty();
    if (!isNew || kueue::hasGate(pod, kueue::kAdmissionGate) || !controllerOf(pod).isNull()) return;
    desk_.context.outbox.problem(
        ref, fmt::format(
                 "label {} has no effect: the pod was created without the scheduling gate {}, which the webhook adds",
                 kueue::kQueueLabel, kueue::kAdmissionGate));
  }

  // A job that Kueue admitted has this gate in its template. The engine keeps such pods within their topology itself.
  void noteTopologyGate(const ObjectRef& ref, const Value& pod, Time arrival) {
    if (!gated_.empty()) gated_.erase({ref.namespaceName, ref.name});
    if (!kueue::hasGate(pod, kueue::kTopologyGate) || kueue::hasGate(pod, kueue::kAdmissionGate)) return;
    gated_.emplace(Entries::Key(ref.namespaceName, ref.name), StoredObject(ref, pod, arrival));
  }

  void openTopologyGates() {
    for (const auto& [key, stored] : std::exchange(gated_, {})) {
      const Value before = stored.value();
      const Entry* entry = desk_.entries.find(
          {key.first, std::string(before["metadata"]["annotations"][kueue::kWorkloadAnnotation].text())});
      if (entry == nullptr || !entry->linked) continue;
      Value after = before;
      kueue::removeGate(after, kueue::kTopologyGate);
      desk_.context.outbox.send(Patch{stored.ref(), guardedPatch(before, after)});
    }
  }

  Desk desk_;
  PastUse pastUse_{desk_};
  Bulletin bulletin_{desk_, pastUse_};
  // An id that the engine has taken back may linger here, but no decision names one.
  HashMap<model::GangId, Entry*> byId_;
  std::map<Entries::Key, StoredObject> gated_;
  Pause pause_ = Pause::None;
  bool queuesSeen_ = false;
  bool volumesUsed_ = false;
  uint64_t volumesVersion_ = 0;
};

}  // namespace
}  // namespace admission

std::unique_ptr<Admission> makeAdmission(Context& context) { return std::make_unique<admission::Admitter>(context); }

}  // namespace muster::control
