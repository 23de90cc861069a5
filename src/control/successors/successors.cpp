#include "control/successors/successors.h"

#include <fmt/core.h>

#include <map>
#include <set>

#include "base/strings.h"
#include "base/text.h"
#include "control/pods.h"
#include "dialect/core/fields.h"
#include "dialect/core/job_annotations.h"
#include "dialect/kueue/names.h"

namespace muster::control {
namespace {

using dialect::kAfterAnnotation;
using dialect::kAfterProblemAnnotation;
using manifest::Value;

// The watch of one kind can lag behind that of another.
constexpr Duration kPredecessorLag = 5 * kSecond;
constexpr Duration kReleaseRetry = 10 * kSecond;

// The result is null unless that kind can succeed.
const Kind* finishingKind(std::string_view name) {
  for (const Kind& kind : kinds()) {
    const bool finishes = kind.role == Role::Pod || (kind.job != nullptr && !kind.job->succeeded.value.empty());
    if (finishes && lowerCase(kind.name) == lowerCase(name)) return &kind;
  }
  return nullptr;
}

class Successors final : public Reconciler {
 public:
  Successors(Context& context, QueuedJobs& admission) : context_(context), admission_(admission) {}

  void observe(const ObjectRef& ref, const Value& object, Time /*arrival*/) override {
    if (ref.kind->role != Role::Owner) return;
    const Value& metadata = object["metadata"];
    const Value& after = metadata["annotations"][kAfterAnnotation];
    if (after.isNull() && waiters_.empty()) return;
    const JobName name{ref.kind, ref.namespaceName, ref.name};
    if (awaited_.contains(name)) {
      const std::optional<dialect::JobEnd> end = dialect::endOf(*ref.kind->job, object);
      noteChange(name, ref.uid, end && end->succeeded);
    }
    if (after.isNull()) return drop(name);
    const dialect::JobKind& kind = *ref.kind->job;
    track(name, {.ref = ref,
                 .version = std::string(metadata["resourceVersion"].text()),
                 .after = std::string(after.text()),
                 .problem = std::string(metadata["annotations"][kAfterProblemAnnotation].text()),
                 .resumes = kind.canQueue() && dialect::isSuspended(kind, object) &&
                            !dialect::isSuspendedForEviction(object) &&
                            metadata["labels"][dialect::kueue::kQueueLabel].isNull()});
  }

  void observePod(const dialect::Pod& pod) override {
    const std::string_view after = dialect::annotationOf(pod, kAfterAnnotation);
    if (after.empty() && waiters_.empty()) return;
    const JobName name{podKind_, pod.namespaceName, pod.name};
    noteChange(name, pod.uid, pod.phase == dialect::PodPhase::Succeeded);
    if (after.empty()) return drop(name);
    track(name, {.ref = {podKind_, pod.namespaceName, pod.name, pod.uid},
                 .version = pod.resourceVersion,
                 .after = std::string(after),
                 .problem = std::string(dialect::annotationOf(pod, kAfterProblemAnnotation))});
  }

  void forget(const ObjectRef& ref) override {
    if (waiters_.empty()) return;
    noteChange({ref.kind, ref.namespaceName, ref.name}, {}, false);
    drop({ref.kind, ref.namespaceName, ref.name});
  }

  void forgetPod(const Symbol& namespaceName, std::string_view name) override {
    if (!waiters_.empty()) forget({podKind_, namespaceName, std::string(name)});
  }

  void peersChanged() override {
    for (const auto& [name, waiter] : waiters_) due_.emplace(0, name);
  }

  void prepare(Time now) override {
    now_ = now;
    while (!due_.empty() && due_.begin()->first <= now) {
      const JobName name = due_.extract(due_.begin()).value().second;
      const auto found = waiters_.find(name);
      if (found != waiters_.end() && context_.confinement.covers(found->second.ref.namespaceName))
        review(name, found->second);
    }
  }

  Time nextStep() const override { return due_.empty() ? kNever : due_.begin()->first; }

 private:
  using JobName = std::tuple<const Kind*, Symbol, std::string>;
  struct Waiter {
    ObjectRef ref;
    std::string version;
    std::string after;
    std::string problem;
    // It is suspended, and names no queue that would resume it.
    bool resumes = false;
    Time seen = kNever;
    bool writing = false;
    // These have the uids of the jobs that were seen to succeed, which may be gone by now.
    std::map<JobName, std::string> succeeded;
  };
  enum class Fate { Open, Succeeded, Failed, Missing };

  static JobName jobNameOf(const Waiter& waiter, const dialect::Predecessor& predecessor) {
    return {finishingKind(predecessor.kind), waiter.ref.namespaceName, predecessor.name};
  }

  void track(const JobName& name, Waiter waiter) {
    if (const auto known = waiters_.find(name); known != waiters_.end() && known->second.ref.uid == waiter.ref.uid) {
      waiter.seen = known->second.seen;
      waiter.writing = known->second.writing;
      waiter.succeeded = std::move(known->second.succeeded);
    }
    drop(name);
    for (const dialect::Predecessor& predecessor : dialect::decodePredecessors(waiter.after))
      awaited_[jobNameOf(waiter, predecessor)].insert(name);
    waiters_.emplace(name, std::move(waiter));
    due_.emplace(0, name);
  }

  void drop(const JobName& name) {
    const auto waiter = waiters_.extract(name);
    if (!waiter) return;
    for (const dialect::Predecessor& predecessor : dialect::decodePredecessors(waiter.mapped().after)) {
      const auto found = awaited_.find(jobNameOf(waiter.mapped(), predecessor));
      if (found != awaited_.end() && found->second.erase(name) > 0 && found->second.empty()) awaited_.erase(found);
    }
  }

  void noteChange(const JobName& job, const std::string& uid, bool succeeded) {
    const auto found = awaited_.find(job);
    if (found == awaited_.end()) return;
    for (const JobName& name : found->second) {
      if (succeeded) waiters_.at(name).succeeded[job] = uid;
      due_.emplace(0, name);
    }
  }

  Fate fateOf(const Waiter& waiter, const dialect::Predecessor& predecessor) const {
    const JobName job = jobNameOf(waiter, predecessor);
    const auto& [kind, namespaceName, name] = job;
    const auto isMeant = [&](std::string_view uid) { return predecessor.uid.empty() || predecessor.uid == uid; };
    if (const auto seen = waiter.succeeded.find(job); seen != waiter.succeeded.end() && isMeant(seen->second))
      return Fate::Succeeded;
    if (kind == podKind_) {
      const TrackedPod* record = context_.pods.find(namespaceName, name);
      if (record == nullptr || record->removed() || !isMeant(record->pod.uid)) return Fate::Missing;
      if (!record->pod.finished()) return Fate::Open;
      return record->pod.phase == dialect::PodPhase::Succeeded ? Fate::Succeeded : Fate::Failed;
    }
    const OwnerEntry* entry = context_.owners.find({namespaceName, kind->group, kind->name, name});
    if (entry == nullptr || !entry->owner || entry->deleted || !isMeant(entry->owner->self.uid.view()))
      return Fate::Missing;
    if (!entry->owner->ended) return Fate::Open;
    return entry->owner->failure.empty() ? Fate::Succeeded : Fate::Failed;
  }

  void review(const JobName& name, Waiter& waiter) {
    if (waiter.writing) return;
    waiter.seen = std::min(waiter.seen, now_);
    const std::vector<dialect::Predecessor> predecessors = dialect::decodePredecessors(waiter.after);
    std::vector<std::string> left;
    std::string problem;
    for (const dialect::Predecessor& predecessor : predecessors) {
      const bool named = finishingKind(predecessor.kind) != nullptr && !predecessor.name.empty();
      const Fate fate = named ? fateOf(waiter, predecessor) : Fate::Open;
      if (fate == Fate::Succeeded) continue;
      left.push_back(predecessor.entry);
      if (!named) {
        problem = fmt::format("it waits for \"{:.80}\", which is not the KIND/NAME of a job that ends", left.back());
      } else if (fate == Fate::Failed) {
        problem = fmt::format("it waits for {}, which has failed", predecessor.title());
      } else if (fate == Fate::Missing && now_ >= waiter.seen + kPredecessorLag) {
        problem = fmt::format("it waits for {}, which does not exist", predecessor.title());
      } else if (fate == Fate::Missing) {
        due_.emplace(waiter.seen + kPredecessorLag, name);
        if (problem.empty()) problem = waiter.problem;
      }
    }
    if (left.empty() || left.size() < predecessors.size() || problem != waiter.problem)
      rewrite(name, waiter, joined(left, ","), problem);
  }

  void rewrite(const JobName& name, Waiter& waiter, const std::string& after, const std::string& problem) {
    const ObjectRef& ref = waiter.ref;
    Value patch;
    if (!waiter.version.empty()) patch.at("metadata").at("resourceVersion") = waiter.version;
    patch.at("metadata").at("annotations") =
        Value::object({{std::string(kAfterAnnotation), after.empty() ? Value() : after},
                       {std::string(kAfterProblemAnnotation), problem.empty() ? Value() : problem}});
    if (after.empty() && waiter.resumes && !admission_.queueing(ref, /*withAdvice=*/false))
      dialect::resume(*ref.kind->job, patch);
    if (!problem.empty() && problem != waiter.problem)
      context_.outbox.event({ref, /*warning=*/true, "CannotStart", problem});
    waiter.writing = true;
    context_.outbox.send(Patch{ref, std::move(patch)}, [this, name](WriteOutcome outcome, std::string_view) {
      const auto found = waiters_.find(name);
      if (found == waiters_.end()) return;
      found->second.writing = false;
      due_.emplace(outcome == WriteOutcome::Refused ? now_ + kReleaseRetry : 0, name);
    });
  }

  Context& context_;
  QueuedJobs& admission_;
  const Kind* podKind_ = &kindFor(Role::Pod);
  std::map<JobName, Waiter> waiters_;
  // This has the waiters for each job.
  std::map<JobName, std::set<JobName>> awaited_;
  std::set<std::pair<Time, JobName>> due_;
  Time now_ = 0;
};

}  // namespace

std::unique_ptr<Reconciler> makeSuccessors(Context& context, QueuedJobs& admission) {
  return std::make_unique<Successors>(context, admission);
}

}  // namespace muster::control
