#include "control/stop_marks.h"

#include <algorithm>
#include <map>
#include <set>

#include "control/pods.h"
#include "dialect/core/fields.h"
#include "dialect/jobs/failure_policy.h"
#include "dialect/kueue/names.h"

namespace muster::control {
namespace {

using dialect::Remedy;
using manifest::Value;

class StopMarks final : public Reconciler {
 public:
  explicit StopMarks(Context& context) : context_(context) {}

  void observe(const ObjectRef& ref, const Value& object, Time /*arrival*/) override {
    if (ref.kind != jobKind_) return;
    const Value& spec = object["spec"];
    const Remedy remedy = dialect::remedyFor(spec["podFailurePolicy"]);
    const auto selector = spec["selector"]["matchLabels"].members();
    if (remedy == Remedy::None || selector.empty()) return forget(ref);
    const bool hasPods = object["status"]["active"].integer() + object["status"]["terminating"].integer() > 0;
    GuardedJob& job = jobs_[{ref.namespaceName, ref.name}];
    const bool wasStopping = job.stopping;
    job = {.remedy = remedy,
           .label = selector.front().key,
           .inJobSet = dialect::decodeController(object["metadata"]).kind.view() == "JobSet",
           .stopping = spec["suspend"].boolean() && hasPods};
    if (job.stopping && !wasStopping) newlyStopping_.emplace(ref.namespaceName, ref.name);
  }

  void forget(const ObjectRef& ref) override {
    if (ref.kind != jobKind_ || jobs_.empty()) return;
    jobs_.erase({ref.namespaceName, ref.name});
    newlyStopping_.erase({ref.namespaceName, ref.name});
  }

  void observePod(const dialect::Pod& pod) override {
    dropUnattached(pod.namespaceName, pod.name);
    if (pod.owner.kind.view() == "Job" && isAdmittedForAnotherScheduler(pod))
      unattached_[{pod.namespaceName, pod.owner.name}].insert(pod.name);
    if (awaited_.empty() || !pod.terminating()) return;
    if (auto found = awaited_.extract({pod.namespaceName, pod.name})) deleted_.insert(std::move(found));
  }

  void forgetPod(const Symbol& namespaceName, std::string_view name) override {
    dropUnattached(namespaceName, name);
    if (!awaited_.empty()) awaited_.erase({namespaceName, name});
  }

  void prepare(Time now) override {
    if (!newlyStopping_.empty()) {
      for (const auto& [serial, record] : podsOf(std::exchange(newlyStopping_, {}))) guardSuspended(*record, now);
    }
    for (const auto& [namespaceName, name] : std::exchange(deleted_, {})) {
      if (const TrackedPod* record = context_.pods.find(namespaceName, name.view())) unlabel(*record);
    }
  }

  // This is for pods that are evicted one by one, which sets the condition by itself.
  void conclude(const model::Decisions& decisions, Time /*now*/) override {
    for (const model::Eviction& eviction : decisions.evictions) {
      for (const model::PodId id : eviction.pods) {
        const TrackedPod& victim = context_.pods.byId(id);
        const GuardedJob* job = jobOf(victim.pod);
        if (job == nullptr || job->remedy != Remedy::Unlabel) continue;
        const bool suspended = std::ranges::any_of(victim.owners, &OwnerEntry::suspending);
        if (!suspended) awaited_.emplace(victim.pod.namespaceName, victim.pod.name);
      }
    }
  }

  Time nextStep() const override { return newlyStopping_.empty() && deleted_.empty() ? kNever : 0; }

 private:
  using Name = std::pair<Symbol, Symbol>;
  struct GuardedJob {
    Remedy remedy = Remedy::None;
    std::string label;
    bool inJobSet = false;
    // The Job is suspended, and still has pods.
    bool stopping = false;
  };

  const GuardedJob* jobOf(const dialect::Pod& pod) const {
    if (jobs_.empty() || pod.owner.kind.view() != "Job") return nullptr;
    const auto found = jobs_.find({pod.namespaceName, pod.owner.name});
    return found == jobs_.end() ? nullptr : &found->second;
  }

  bool isAdmittedForAnotherScheduler(const dialect::Pod& pod) const {
    const std::vector<std::string>& names = context_.options.schedulerNames;
    return !names.empty() && std::ranges::count(names, pod.spec->schedulerName.view()) == 0 &&
           !dialect::annotationOf(pod, dialect::kueue::kWorkloadAnnotation).empty();
  }

  // Returns the pods by serial.
  std::map<uint64_t, const TrackedPod*> podsOf(const std::set<Name>& jobs) const {
    std::map<uint64_t, const TrackedPod*> pods;
    const auto add = [&](const TrackedPod* record) {
      if (record != nullptr && !record->removed() && jobs.contains({record->pod.namespaceName, record->pod.owner.name}))
        pods.emplace(record->serial, record);
    };
    for (const auto& [namespaceName, name] : jobs) {
      if (const OwnerEntry* owner = context_.owners.find({namespaceName, jobKind_->group, jobKind_->name, name}))
        std::ranges::for_each(owner->pods, add);
      if (const auto found = unattached_.find({namespaceName, name}); found != unattached_.end()) {
        for (const std::string& pod : found->second) add(context_.pods.find(namespaceName, pod));
      }
    }
    // A pod that has just come is not on its owner's list yet.
    for (const PodHandle& record : context_.agenda.sorted()) add(record.get());
    return pods;
  }

  void dropUnattached(const Symbol& namespaceName, std::string_view name) {
    const TrackedPod* record = unattached_.empty() ? nullptr : context_.pods.find(namespaceName, name);
    if (record == nullptr) return;
    const auto found = unattached_.find({namespaceName, record->pod.owner.name});
    if (found == unattached_.end()) return;
    found->second.erase(record->pod.name);
    if (found->second.empty()) unattached_.erase(found);
  }

  void guardSuspended(const TrackedPod& record, Time now) {
    const dialect::Pod& pod = record.pod;
    const GuardedJob* job = jobOf(pod);
    const bool admittedHere =
        !context_.peers.kueue && !dialect::annotationOf(pod, dialect::kueue::kWorkloadAnnotation).empty();
    if (job == nullptr || !(record.ours || admittedHere) || (pod.finished() && !pod.terminating())) return;
    if (job->remedy == Remedy::Condition) return markDisrupted(record, now);
    // muster makes such a Job again if it fails. Meanwhile the Job keeps its pods, so no rank runs twice.
    if (job->inJobSet && !context_.peers.jobSet) return;
    const bool deleted = pod.terminating() && !record.evictionAssumed;
    (deleted ? deleted_ : awaited_).emplace(pod.namespaceName, pod.name);
  }

  void markDisrupted(const TrackedPod& record, Time now) {
    Value patch;
    patch.at("status")
        .at("conditions")
        .push(Value::object({{"type", "DisruptionTarget"},
                             {"status", "True"},
                             {"reason", "JobSuspended"},
                             {"message", "its Job was suspended"},
                             {"lastTransitionTime", formatTimestamp(now)}}));
    context_.outbox.send(Patch{.object = record.ref(), .patch = std::move(patch), .status = true, .strategic = true});
  }

  // Any sooner, and a crash of muster could leave the pod running with no owner.
  void unlabel(const TrackedPod& record) {
    const GuardedJob* job = jobOf(record.pod);
    if (job == nullptr) return;
    Value patch;
    patch.at("metadata").at("labels").at(job->label) = Value();
    context_.outbox.send(Patch{record.ref(), std::move(patch)});
  }

  Context& context_;
  const Kind* jobKind_ = findKind("batch/v1", "Job");
  // These Jobs have a policy with a rule that fails them.
  std::map<Name, GuardedJob> jobs_;
  std::set<Name> newlyStopping_;
  // These are the queued pods of other schedulers, by Job. Their owners keep no list of them.
  std::map<Name, std::set<std::string>> unattached_;
  // These hold the pods to unlabel, before and after their deletion has begun.
  std::set<Name> awaited_;
  std::set<Name> deleted_;
};

}  // namespace

std::unique_ptr<Reconciler> makeStopMarks(Context& context) { return std::make_unique<StopMarks>(context); }

}  // namespace muster::control
