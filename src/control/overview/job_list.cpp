#include "control/overview/job_list.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/strings.h"
#include "base/text.h"
#include "control/pods.h"
#include "dialect/core/fields.h"
#include "dialect/core/gpu_model.h"
#include "dialect/core/job_annotations.h"
#include "dialect/kueue/catalog.h"

namespace muster::control {
namespace {

using JobPods = std::vector<const TrackedPod*>;
using JobState = JobSummary::State;

// Owner references can form a cycle.
constexpr int kMostOwnersAbove = 8;

const OwnerEntry* parentOf(const Context& context, const OwnerEntry& entry) {
  const dialect::OwnerReference& parent = entry.owner->parent;
  return parent.kind.empty() ? nullptr : context.owners.find(entry.key.namespaceName, parent);
}

double gpusOf(const model::Needs& needs) {
  const model::GpuShare& share = needs.gpuShare;
  const double part = share.thousandths > 0 ? static_cast<double>(share.thousandths) / model::kWholeDevice : 1;
  return static_cast<double>(model::acceleratorsIn(needs.requests)) + (share.devices * part);
}

Symbol modelIn(const model::Labels& labels) {
  const model::Label* found = dialect::findModel(labels);
  return found != nullptr ? found->value : Symbol();
}

Symbol modelAskedFor(const model::NodeFilter& filter) {
  if (Symbol named = modelIn(filter.selector); !named.empty() || !filter.required) return named;
  std::set<std::string_view> models;
  for (const model::NodeTerm& term : *filter.required) {
    const auto namesModels = [](const model::Requirement& it) {
      return it.op == model::Requirement::Operator::In && std::ranges::count(dialect::kModelLabels, it.key.view()) > 0;
    };
    const auto found = std::ranges::find_if(term.labels, namesModels);
    if (found == term.labels.end()) return {};
    for (const Symbol& value : found->values) models.insert(value.view());
  }
  return joined(models, "|");
}

class JobLister {
 public:
  JobLister(Controller& controller, Context& context, QueuedJobs& admission, const JobFilter& filter)
      : controller_(controller), context_(context), admission_(admission), filter_(filter) {}

  std::vector<JobSummary> run() && {
    context_.owners.forEach([this](const OwnerEntry& entry) { addOwner(entry); });
    context_.groups.forEach([this](const Group& group) { addPodGroup(group); });
    context_.pods.forEach([this](const TrackedPod& record) { addPlainPod(record); });
    std::ranges::sort(jobs_, [](const JobSummary& left, const JobSummary& right) {
      const auto keyOf = [](const JobSummary& job) { return std::pair(job.created, job.namespaceName.view()); };
      if (keyOf(left) != keyOf(right)) return keyOf(left) < keyOf(right);
      return left.name != right.name ? ranksBefore(left.name, right.name) : left.kind.view() < right.kind.view();
    });
    return std::move(jobs_);
  }

 private:
  bool wants(const Symbol& namespaceName, std::string_view name) const {
    return (filter_.namespaceName.empty() || filter_.namespaceName == namespaceName) &&
           (filter_.name.empty() || filter_.name == name);
  }
  bool wants(const Symbol& user) const { return filter_.user.empty() || filter_.user == user; }

  // A kind that muster does not watch is a job only where it makes pods itself.
  static bool isJob(const OwnerEntry& entry) {
    const dialect::Owner& owner = *entry.owner;
    if (!owner.parent.kind.empty() && dialect::kindOf(owner.parent).watched) return false;
    if (owner.kind->watched) return true;
    const auto isOwnPod = [&](const TrackedPod* record) { return record->owners.front() == &entry; };
    return !owner.kind->neverEvicted && std::ranges::any_of(entry.pods, isOwnPod);
  }

  // A CronJob's user is that of its Jobs.
  Symbol userOf(const OwnerEntry& entry) const {
    const OwnerEntry* top = &entry;
    for (int step = 0; step < kMostOwnersAbove && parentOf(context_, *top) != nullptr; ++step)
      top = parentOf(context_, *top);
    return dialect::valueOf(top->owner->annotations, dialect::kUserAnnotation);
  }

  void addOwner(const OwnerEntry& entry) {
    if (!entry.owner || entry.deleted || !wants(entry.key.namespaceName, entry.key.name.view()) || !isJob(entry))
      return;
    const dialect::Owner& owner = *entry.owner;
    JobPods pods;
    std::ranges::copy_if(entry.pods, std::back_inserter(pods), [](const TrackedPod* it) { return !it->removed(); });
    if (!owner.kind->canQueue() && std::ranges::none_of(pods, &TrackedPod::ours)) return;
    JobSummary job{.namespaceName = entry.key.namespaceName,
                   .name = entry.key.name.str(),
                   .uid = owner.self.uid.str(),
                   .kind = entry.key.kind,
                   .user = userOf(entry),
                   .gpus = static_cast<double>(owner.accelerators),
                   .created = owner.created};
    if (!wants(job.user)) return;
    describeWork(job, entry.ref(), std::move(pods), owner.annotations);
    if (owner.ended) {
      if (job.ended == kNever) job.ended = owner.endedAt;
      setState(job, owner.failure.empty() ? JobState::Succeeded : JobState::Failed, owner.failure.str());
    } else if (owner.deleting) {
      setState(job, JobState::Stopping, "it is being deleted");
    } else if (owner.suspendedForEviction || entry.suspending) {
      setState(job, JobState::Waiting, "it was evicted, and goes back in line once its pods have left");
    } else if (owner.suspended && !isQueued_ && job.after.empty()) {
      setState(job, JobState::Suspended, "");
    } else if (job.state == JobState::Succeeded && !owner.kind->succeeded.value.empty()) {
      setState(job, JobState::Running, "its pods have ended");
    } else if (job.state == JobState::Failed && owner.kind->watched) {
      setState(job, JobState::Starting, "its pods have ended, and have yet to be replaced");
    }
    jobs_.push_back(std::move(job));
  }

  void addPodGroup(const Group& group) {
    if (!group.object || !wants(group.key.namespaceName, group.key.name)) return;
    const ObjectRef& ref = group.object->ref;
    JobPods pods;
    for (const PodHandle& member : group.members) {
      if (member->owners.empty() && !member->removed()) pods.push_back(member.get());
    }
    const std::optional<UnacceptedGroup> unaccepted =
        controller_.unacceptedGroup(*ref.kind, ref.namespaceName, ref.name);
    if (pods.empty() && !unaccepted) return;
    std::ranges::sort(pods, {}, &TrackedPod::serial);
    JobSummary job{.namespaceName = ref.namespaceName,
                   .name = ref.name,
                   .uid = ref.uid,
                   .kind = ref.kind->name,
                   .user = pods.empty() ? "" : dialect::annotationOf(pods[0]->pod, dialect::kUserAnnotation),
                   .queue = queueNameOf(group.queue),
                   .queueId = group.queue,
                   .created = group.spec->created};
    if (!wants(job.user)) return;
    describeWork(job, ref, std::move(pods), {});
    if (unaccepted) setWait(job, {.blocker = model::Blocker::Queue, .message = unaccepted->reason}, model::kNone);
    jobs_.push_back(std::move(job));
  }

  void addPlainPod(const TrackedPod& record) {
    const dialect::Pod& pod = record.pod;
    if (!record.ours || record.removed() || !pod.owner.kind.empty() || !wants(pod.namespaceName, pod.name)) return;
    if (record.group != nullptr && record.group->object) return;
    JobSummary job{.namespaceName = pod.namespaceName,
                   .name = pod.name,
                   .uid = pod.uid,
                   .kind = "Pod",
                   .user = dialect::annotationOf(pod, dialect::kUserAnnotation),
                   .created = pod.created};
    if (!wants(job.user)) return;
    describeWork(job, record.ref(), {&record}, pod.spec->annotations);
    if (pod.terminating() && !pod.finished()) setState(job, JobState::Stopping, "it is being deleted");
    jobs_.push_back(std::move(job));
  }

  static void setState(JobSummary& job, JobState state, std::string message) {
    job.state = state;
    job.message = std::move(message);
    job.gang = model::kNone;
    job.place = 0;
    job.blocker = model::Blocker::None;
    if (state != JobState::Waiting) job.after.clear();
  }

  void setWait(JobSummary& job, model::Explanation why, model::GangId gang) {
    setState(job, JobState::Waiting, std::move(why.message));
    job.blocker = why.blocker;
    job.gang = gang;
    if (gang != model::kNone && gang < std::ssize(places_)) job.place = places_[gang];
  }

  void describeWork(JobSummary& job, const ObjectRef& ref, JobPods pods, const model::Labels& annotations) {
    std::ranges::sort(pods, {}, &TrackedPod::serial);
    std::optional<Queueing> place = ref.kind != nullptr ? admission_.queueing(ref, false) : std::nullopt;
    // Each pod of a service stands in line by itself, or with its group.
    const auto waiting = std::ranges::find(pods, Whereabouts::Waiting, &TrackedPod::currentWhereabouts);
    if (!place && !pods.empty())
      place = admission_.queueing((waiting != pods.end() ? *waiting : pods[0])->ref(), false);
    isQueued_ = place.has_value();
    job.handle = ref.kind != nullptr || pods.empty() ? ref : (waiting != pods.end() ? *waiting : pods[0])->ref();
    describePods(job, pods);
    if (place) describeQueueing(job, *place, ref.kind != nullptr && ref.kind->role != Role::Pod);
    const std::string_view after = dialect::valueOf(annotations, dialect::kAfterAnnotation);
    if (after.empty() || job.state == JobState::Running || job.hasEnded()) return;
    const std::string_view problem = dialect::valueOf(annotations, dialect::kAfterProblemAnnotation);
    setWait(job, {.blocker = model::Blocker::Constraint, .message = dialect::waitForPredecessors(after, problem)},
            model::kNone);
    if (problem.empty()) job.after = joined(dialect::decodePredecessors(after), ",", &dialect::Predecessor::name);
  }

  void describeQueueing(JobSummary& job, const Queueing& place, bool isWhole) {
    job.queue = place.localQueue;
    job.queueId = place.queueId;
    if (place.stage < Queueing::Stage::Admitted && job.state != JobState::Running)
      setWait(job, place.advice.explanation, place.stage == Queueing::Stage::Waiting ? place.gang : model::kNone);
    if (place.gang == model::kNone) return;
    double gpus = 0;
    for (const model::PodSet& podSet : context_.engine.untimed().workload(place.gang).podSets) {
      gpus += gpusOf(*podSet.needs) * podSet.count;
      if (job.model.empty() && gpus > 0) job.model = modelAskedFor(podSet.needs->nodes);
    }
    if (isWhole && job.gpus == 0) job.gpus = gpus;
    for (const std::string& name : place.flavors) {
      const auto* flavor = dialect::kueue::findByName(admission_.catalog().flavors, name);
      if (flavor != nullptr && job.model.empty() && gpus > 0) job.model = modelIn(flavor->spec.nodeLabels);
    }
  }

  void describeSize(JobSummary& job, const JobPods& pods) const {
    double gpus = 0;
    for (const TrackedPod* record : pods) {
      const dialect::Pod& pod = record->pod;
      const bool known = record->id != model::kNone;
      const double own = gpusOf(known ? *context_.engine.untimed().pod(record->id).needs : *pod.spec->needs);
      if (!pod.finished() && !pod.terminating()) gpus += own;
      if (pod.finished() && pods.size() == 1 && job.gpus == 0) gpus = own;
      if (record->ours && record->group != nullptr) {
        job.queue = queueNameOf(record->group->queue);
        job.queueId = record->group->queue;
      }
      if (own == 0 || !job.model.empty()) continue;
      const model::Node* node = context_.topologies.findNode(pod.node);
      job.model = node != nullptr ? modelIn(node->labels) : modelAskedFor(pod.spec->needs->nodes);
    }
    if (gpus > 0) job.gpus = gpus;
  }

  void describePods(JobSummary& job, const JobPods& pods) {
    describeSize(job, pods);
    const auto count = [&](Whereabouts it) { return std::ranges::count(pods, it, &TrackedPod::currentWhereabouts); };
    const int64_t waiting = count(Whereabouts::Waiting);
    const int64_t placed = count(Whereabouts::Placed);
    bool runs = false;
    Time lastEnd = 0;
    for (const TrackedPod* record : pods) {
      const dialect::Pod& pod = record->pod;
      const bool isPlaced = record->currentWhereabouts() == Whereabouts::Placed;
      runs |= isPlaced && pod.phase == dialect::PodPhase::Running;
      const bool counts = isPlaced || pod.phase == dialect::PodPhase::Succeeded || placed + waiting == 0;
      if (counts && !pod.node.empty()) job.started = std::min(job.started, pod.started);
      if (pod.end) lastEnd = std::max(lastEnd, pod.end->at);
    }
    if (placed > 0) {
      const std::string rest = fmt::format("{} of {} without a node", waiting, counted(placed + waiting, "pod"));
      return setState(job, runs ? JobState::Running : JobState::Starting, waiting > 0 ? rest : "");
    }
    if (waiting > 0) {
      const TrackedPod& first = **std::ranges::find(pods, Whereabouts::Waiting, &TrackedPod::currentWhereabouts);
      const bool inLine = first.ours && first.group != nullptr && Pods::ownObstacle(first).message.empty();
      return setWait(job, controller_.explain(job.namespaceName, first.pod.name),
                     inLine ? first.group->id : model::kNone);
    }
    if (lastEnd > 0) job.ended = lastEnd;
    if (count(Whereabouts::Leaving) > 0) return setState(job, JobState::Stopping, "its pods are leaving");
    if (pods.empty()) return setState(job, JobState::Starting, "it has no pods yet");
    const auto failed = std::ranges::find(pods, dialect::PodPhase::Failed, [](auto* it) { return it->pod.phase; });
    if (failed == pods.end()) return setState(job, JobState::Succeeded, "");
    const dialect::PodEnd* end = (*failed)->pod.end.get();
    const bool exited = end != nullptr && end->exitCode;
    setState(job, JobState::Failed, exited ? fmt::format("exit code {}", *end->exitCode) : "a pod failed");
  }

  Controller& controller_;
  Context& context_;
  QueuedJobs& admission_;
  const JobFilter& filter_;
  std::vector<int> places_ = context_.engine.untimed().placesInLine();
  std::vector<JobSummary> jobs_;
  // This is of the job that was described last.
  bool isQueued_ = false;
};

}  // namespace

const OwnerEntry& jobAbove(const Context& context, const OwnerEntry& entry) {
  const OwnerEntry* top = &entry;
  for (int step = 0; step < kMostOwnersAbove; ++step) {
    const OwnerEntry* parent = parentOf(context, *top);
    if (parent == nullptr || !parent->owner->kind->watched) break;
    top = parent;
  }
  return *top;
}

std::vector<JobSummary> listJobs(Controller& controller, Context& context, QueuedJobs& admission,
                                 const JobFilter& filter) {
  return JobLister(controller, context, admission, filter).run();
}

}  // namespace muster::control
