// A job of a kind in the table.
#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/limits.h"
#include "dialect/core/fields.h"
#include "dialect/core/requests.h"
#include "dialect/jobs/ray.h"
#include "dialect/jobs/suspension.h"
#include "dialect/jobset/children.h"
#include "dialect/kueue/names.h"
#include "dialect/kueue/queued_job.h"
#include "dialect/kueue/slice.h"
#include "dialect/kueue/workload.h"
#include "dialect/kueue/workload_status.h"
#include "dialect/native/pod_group.h"

namespace muster::dialect::kueue {
namespace {

using manifest::Value;

int64_t countIndexes(const Value& list) {
  int64_t count = 0;
  for (const auto& [first, last] : decodeIndexRanges(list)) count += std::max<int64_t>(0, int64_t{last} - first + 1);
  return count;
}

// Equal templates may be spelt differently once a schema has had its say.
bool sameNeeds(const Value& one, const Value& other) {
  const Pod mine = decodePod(one);
  const Pod theirs = decodePod(other);
  return mine.spec->needs == theirs.spec->needs && mine.spec->annotations == theirs.spec->annotations;
}

bool requestsNoMore(const Value& podTemplate, const Value& paidFor) {
  const model::Resources paid = decodeRequests(paidFor);
  return std::ranges::all_of(decodeRequests(podTemplate), [&](const model::Amount& amount) {
    return amount.value <= model::amountOf(paid, amount.resource.view());
  });
}

// A job that runs already is taken as it is.
Value completed(const JobKind& kind, const Value& job) {
  return kind.grouping == Grouping::RayParent && isSuspended(kind, job) ? withSubmitterTemplate(job) : job;
}

class SuspendableJob final : public QueuedJob {
 public:
  SuspendableJob(const JobKind& kind, std::vector<Value> object, std::vector<Value> children)
      : QueuedJob(std::move(object)),
        kind_(kind),
        job_(completed(kind, objects()[0])),
        podSets_(podSetsOf(kind, job_)),
        children_(std::move(children)) {}

  Value podSets() const override {
    validateForQueue();
    Value list = Value::array();
    for (const JobPodSet& podSet : podSets_) {
      Value podTemplate = templateOf(podSet);
      restore(podTemplate, {});
      if (isJob() && !podTemplate["metadata"]["labels"].isNull()) {
        for (const auto* key : {"job-name", "controller-uid", "batch.kubernetes.io/controller-uid"}) {
          podTemplate.at("metadata").at("labels").erase(key);
        }
      }
      Value request = topologyRequestOf(podTemplate["metadata"]["annotations"]);
      if (!kind_.ranks.indexLabel.empty()) request.add("podIndexLabel", kind_.ranks.indexLabel);
      if (!kind_.ranks.jobIndexLabel.empty()) {
        request.add("subGroupIndexLabel", kind_.ranks.jobIndexLabel);
        request.add("subGroupCount", podSet.replicas);
      }
      Value& entry = list.push(Value::object({{"name", podSet.name}, {"count", firstCount(podSet)}}));
      entry.add("template", std::move(podTemplate));
      if (!request.isNull()) entry.add("topologyRequest", std::move(request));
      if (minimum() > 0) entry.add("minCount", std::min(minimum(), podSet.count));
    }
    return list;
  }

  // Once it has started, the Workload need only cover it: Kueue adds pods and containers that an operator will make.
  bool matches(const Value& workload) const override {
    const bool asWritten = !started() && !stopping();
    const bool anySize = resizes(workload) && holdsQuota(workload);
    if (asWritten && workload["spec"]["podSets"].items().size() != podSets_.size()) return false;
    return std::ranges::all_of(podSets_, [&](const JobPodSet& podSet) {
      const Value& asked = entryNamed(workload["spec"]["podSets"], podSet.name);
      const Value& granted = entryNamed(workload["status"]["admission"]["podSetAssignments"], podSet.name);
      const bool reduced = minimum() > 0 && granted["count"].integer(-1) == podSet.count;
      // Kueue counts the replicas as they are written.
      const bool stated = !asWritten && asked["count"].integer(1) == podSet.statedCount;
      const bool sameSize = asked["count"].integer(1) == (resizes(workload) ? firstCount(podSet) : podSet.count);
      if (asked.isNull() || !(sameSize || reduced || stated || anySize)) return false;
      if (!asWritten) return requestsNoMore(*podSet.podTemplate, asked["template"]);
      return asked["minCount"].integer() == std::min(minimum(), podSet.count) &&
             sameNeeds(templateOf(podSet), asked["template"]);
    });
  }

  // Without the gate, nothing would hold back the pods that a larger size brings.
  bool resizes(const Value& workload) const override {
    const auto gated = [](const JobPodSet& podSet) { return hasGate(*podSet.podTemplate, kElasticGate); };
    return isElastic(kind_, job_) && isSlice(workload) && (!started() || std::ranges::all_of(podSets_, gated));
  }

  // An autoscaler writes to the RayCluster, and not to the job that made it.
  int wantedPods(std::string_view name) const override {
    const auto own = std::ranges::find(podSets_, name, &JobPodSet::name);
    if (own == podSets_.end()) return 0;
    if (children_.empty() || name == kRaySubmitter || !started()) return firstCount(*own);
    const JobKind& childKind = *findJobKind(kind_.group, kind_.childKind);
    int64_t count = 0;
    for (const Value& child : children_) {
      for (const JobPodSet& podSet : podSetsOf(childKind, child)) count += podSet.name == name ? podSet.count : 0;
    }
    return static_cast<int>(std::min<int64_t>(count, kMaxPods));
  }

  std::string_view priorityClass() const override {
    std::string_view name = kind_.priorityClass.empty() ? "" : valueAt(job_, kind_.priorityClass).text();
    for (const JobPodSet& podSet : podSets_) {
      if (name.empty()) name = (*podSet.podTemplate)["spec"]["priorityClassName"].text();
    }
    return name;
  }

  int64_t turns() const override {
    if (!isJob()) return 1;
    const int64_t width = std::max(jobWidth(job_["spec"]), 1);
    return std::max<int64_t>((job_["spec"]["completions"].integer() + width - 1) / width, 1);
  }

  void complete(model::Workload& workload) const override {
    workload.timeLimit = std::min(workload.timeLimit, timeLimitOf(kind_, job_));
    workload.neverEnds &= workload.timeLimit == kNever && !isJobSet();
    for (model::PodSet& podSet : workload.podSets) {
      addControllerLabels(podSet);
      addOrder(podSet, workload.podSets);
      podSet.shrinksTo = leastPods(podSet.name.view());
      if (podSet.name.view() == "worker") podSet.ranks.firstIndex = firstWorkerIndex(kind_, job_);
    }
    if (const Value& scheduling = job_["spec"]["scheduling"]; isJob() && !scheduling.isNull()) {
      const Symbol key = native::decodePolicy(scheduling, "minCount", 1).topologyKey;
      if (!key.empty()) workload.topology = {.levels = {key}, .required = 0};
    }
    if (!isJobSet() || workload.podSets.size() != podSets_.size()) return;
    for (size_t index = 0; index < podSets_.size(); ++index) {
      const Value& annotations = job_["spec"]["replicatedJobs"].items()[index]["template"]["metadata"]["annotations"];
      const auto stated = [&](std::string_view key) { return annotations[key].text(annotation(key)); };
      addExclusionClass(workload.podSets[index], *podSets_[index].podTemplate);
      // Under the node-selector strategy the user has labelled the nodes for each Job.
      if (!stated("alpha.jobset.sigs.k8s.io/node-selector").empty()) continue;
      workload.podSets[index].exclusiveLabel = stated("alpha.jobset.sigs.k8s.io/exclusive-topology");
    }
  }

  bool deleted() const override { return !job_["metadata"]["deletionTimestamp"].isNull(); }
  bool started() const override { return !isSuspended(kind_, job_); }
  bool traceable() const override {
    return !started() || std::ranges::all_of(podSets_, [](const JobPodSet& podSet) {
      return !(*podSet.podTemplate)["metadata"]["annotations"][kWorkloadAnnotation].isNull();
    });
  }

  bool hasActivePods() const override {
    const Value& status = job_["status"];
    const auto active = [](const Value& counts) { return counts["active"].integer() > 0; };
    // A cluster that has pods behind the elastic gate is not ready, though others run.
    const auto hasWorkers = [](const Value& cluster) {
      return cluster["status"]["availableWorkerReplicas"].integer() > 0;
    };
    if (kind_.grouping == Grouping::RayCluster || kind_.grouping == Grouping::RayParent)
      return holds(kind_.ready, job_) || hasWorkers(job_) || std::ranges::any_of(children_, hasWorkers);
    return active(status) || std::ranges::any_of(status["replicatedJobsStatus"].items(), active) ||
           std::ranges::any_of(status["replicaStatuses"].members(), active, &manifest::Member::value);
  }

  bool podsReady(const Value& workload) const override {
    // Pods that join later must not cost the others their place.
    if (resizes(workload) && (isTrue(workload, kPodsReady) || hasGrown(workload))) return true;
    if (!kind_.ready.value.empty()) return holds(kind_.ready, job_) || (resizes(workload) && lacksQuota(workload));
    if (isJobSet()) {
      const bool wasReady = isTrue(workload, kPodsReady);
      return std::ranges::all_of(std::views::iota(size_t{0}, podSets_.size()),
                                 [&](size_t role) { return unreadyJobs(role, wasReady) <= 0; });
    }
    const Value& status = job_["status"];
    const int64_t ended = status["succeeded"].integer() + countIndexes(status["failedIndexes"]) +
                          std::ssize(status["uncountedTerminatedPods"]["succeeded"].items());
    return status["ready"].integer() + ended >= (resizes(workload) ? sizeOf(workload, "main") : podSets_[0].count);
  }

  std::optional<Cause> outcome(const Value& /*workload*/) const override {
    const std::optional<JobEnd> end = endOf(kind_, job_);
    if (!end) return std::nullopt;
    return Cause{end->succeeded ? "Succeeded" : "Failed", end->message};
  }

  Value reclaimablePods(const Value& workload) const override {
    Value list;
    // Its Workload shrinks instead.
    if (resizes(workload)) return list;
    const Value& status = job_["status"];
    for (const JobPodSet& podSet : podSets_) {
      int64_t count = 0;
      if (isJob() && podSet.count > 1) {
        const int64_t ended = status["succeeded"].integer() + countIndexes(status["failedIndexes"]);
        const int64_t owed = std::max<int64_t>(0, job_["spec"]["completions"].integer(podSet.count) - ended);
        const Value& granted = entryNamed(workload["status"]["admission"]["podSetAssignments"], podSet.name);
        // A Job that may start with fewer pods than it owes does not know its size until it is admitted.
        const bool sizeOpen = granted.isNull() && minimum() > 0 && minimum() < owed;
        count = sizeOpen ? 0 : (minimum() > 0 ? granted["count"].integer(podSet.count) : podSet.count) - owed;
      }
      for (const Value& counts : status["replicatedJobsStatus"].items()) {
        if (counts["name"].text() != podSet.name || podSet.replicas == 0) continue;
        count = std::min<int64_t>(counts["succeeded"].integer(), podSet.replicas) * (podSet.count / podSet.replicas);
      }
      if (count > 0) list.push(Value::object({{"name", podSet.name}, {"count", count}}));
    }
    return list;
  }

  std::vector<JobEdit> start(const Value& workload, const std::vector<PodAdditions>& additions) const override {
    if (started()) return {};
    if (!annotation(kStoppingAnnotation).empty()) return stop(workload);
    Value after = job_;
    for (const JobPodSet& podSet : podSets_) {
      const auto added = std::ranges::find(additions, podSet.name, &PodAdditions::podSet);
      if (added == additions.end()) refuse("the admission has no pod set {}", podSet.name);
      addTo(editAt(after, podSet.path), added->fields);
      if (resizes(workload)) addGate(editAt(after, podSet.path), kElasticGate);
      if (added->count >= 0) resize(after, added->count);
    }
    if (after["spec"]["template"] != job_["spec"]["template"] && hasFrozenTemplate(kind_, job_)) return {thaw()};
    resume(kind_, after);
    return {{.after = std::move(after)}};
  }

  std::vector<JobEdit> stop(const Value& workload) const override {
    if (!started() && !stopping()) return {};
    Value after = job_;
    suspend(kind_, after);
    if (isJob() && started()) {
      if (!workload.isNull() || stopping()) after.at("metadata").at("annotations").at(kStoppingAnnotation) = "true";
      return {{.after = std::move(after)}};
    }
    if (hasFrozenTemplate(kind_, job_)) return {thaw()};
    for (const JobPodSet& podSet : podSets_) {
      const Value& original = entryNamed(workload["spec"]["podSets"], podSet.name);
      const Value& granted = entryNamed(workload["status"]["admission"]["podSetAssignments"], podSet.name);
      // What admission did not set is the user's latest word.
      if (hasAdditions(*podSet.podTemplate)) restore(editAt(after, podSet.path), original["template"]);
      // An admission that somebody has cleared no longer shows by how much it shrank the job.
      const bool mayHaveShrunk = granted.isNull() && minimum() > 0 && podSet.count < original["count"].integer();
      if (granted["count"].integer(-1) == podSet.count || mayHaveShrunk)
        resize(after, static_cast<int>(original["count"].integer(1)));
    }
    if (!annotation(kStoppingAnnotation).empty()) after.at("metadata").at("annotations").erase(kStoppingAnnotation);
    return {{.after = std::move(after), .decisive = started()}};
  }

 private:
  bool isJob() const { return kind_.grouping == Grouping::Job; }
  bool isJobSet() const { return kind_.grouping == Grouping::JobSet; }

  Value templateOf(const JobPodSet& podSet) const {
    if (kind_.raySpec.empty() || &podSet != podSets_.data()) return *podSet.podTemplate;
    return withAutoscalerSidecar(withSubmitterSidecar(*podSet.podTemplate, job_), valueAt(job_, kind_.raySpec));
  }

  // An elastic Job asks for no more pods than it has yet to see end.
  int firstCount(const JobPodSet& podSet) const {
    if (!isJob() || !isElastic(kind_, job_) || job_["spec"]["completions"].isNull()) return podSet.count;
    const Value& status = job_["status"];
    // For a while after `completions` falls, `succeeded` still counts the indexes that have gone.
    const int64_t succeeded =
        status["completedIndexes"].isNull() ? status["succeeded"].integer() : countIndexes(status["completedIndexes"]);
    const int64_t ended = succeeded + countIndexes(status["failedIndexes"]);
    return static_cast<int>(std::clamp<int64_t>(job_["spec"]["completions"].integer() - ended, 0, podSet.count));
  }

  bool lacksQuota(const Value& workload) const {
    return std::ranges::any_of(podSets_,
                               [&](const JobPodSet& it) { return wantedPods(it.name) > sizeOf(workload, it.name); });
  }

  // This is absent for a pod set that cannot lose single pods, such as a head or replicas of several hosts.
  std::optional<int> leastPods(std::string_view name) const {
    const auto own = std::ranges::find(podSets_, name, &JobPodSet::name);
    if (own == podSets_.end() || !isElastic(kind_, job_)) return std::nullopt;
    if (isJob()) return std::max(statedMinimum(), 1);
    const std::string_view group = std::string_view(own->path).substr(0, own->path.rfind('.'));
    return valueAt(job_, group)["numOfHosts"].integer(1) > 1 ? std::nullopt : own->leastCount;
  }

  static void addExclusionClass(model::PodSet& podSet, const Value& podTemplate) {
    model::Labels labels = podSet.labels ? *podSet.labels : model::Labels();
    labels.push_back({model::kExclusionClassLabel, jobset::exclusionClassOf(podTemplate)});
    podSet.labels = std::make_shared<const model::Labels>(std::move(labels));
  }

  // So many Jobs of that role should be ready, and are not.
  int64_t unreadyJobs(size_t role, bool wasReady) const {
    const auto countsOf = [&](size_t index) -> const Value& {
      const Value& name = job_["spec"]["replicatedJobs"].items()[index]["name"];
      return entryNamed(job_["status"]["replicatedJobsStatus"], name.text());
    };
    const auto hasCompleted = [&](int it) { return countsOf(it)["succeeded"].integer() >= podSets_[it].replicas; };
    if (!std::ranges::all_of(podSets_[role].after, hasCompleted)) return 0;
    // A Job that has lost an index for good never counts as ready again.
    const bool mayLoseIndexes =
        !job_["spec"]["replicatedJobs"].items()[role]["template"]["spec"]["backoffLimitPerIndex"].isNull();
    const Value& counts = countsOf(role);
    const int64_t ready =
        std::max(counts["ready"].integer(), wasReady && mayLoseIndexes ? counts["active"].integer() : 0);
    return podSets_[role].replicas - ready - counts["succeeded"].integer();
  }

  // A Workload that was made by hand may list the pod sets in another order.
  void addOrder(model::PodSet& podSet, const std::vector<model::PodSet>& all) const {
    const auto own = std::ranges::find(podSets_, podSet.name.view(), &JobPodSet::name);
    if (own == podSets_.end()) return;
    for (const int earlier : own->after) {
      const auto found = std::ranges::find(all, Symbol(podSets_[earlier].name), &model::PodSet::name);
      if (found != all.end()) podSet.after.push_back(static_cast<int>(found - all.begin()));
    }
  }

  // Rules between a job's own pods often select them by these.
  void addControllerLabels(model::PodSet& podSet) const {
    const model::Needs& needs = *podSet.needs;
    if (needs.affinity.empty() && needs.antiAffinity.empty() && needs.spread.empty()) return;
    model::Labels labels = podSet.labels ? *podSet.labels : model::Labels();
    const auto add = [&](std::string_view key, std::string_view value) {
      if (valueOf(labels, key).empty()) labels.push_back({key, value});
    };
    for (const std::string_view key : kind_.nameLabels) add(key, job_["metadata"]["name"].text());
    if (!kind_.podSetLabel.empty()) add(kind_.podSetLabel, podSet.name.view());
    std::ranges::sort(labels, {}, &model::Label::key);
    podSet.labels = std::make_shared<const model::Labels>(std::move(labels));
  }

  // Its templates have yet to be restored.
  bool stopping() const {
    return !annotation(kStoppingAnnotation).empty() ||
           std::ranges::any_of(podSets_, [](const JobPodSet& podSet) { return hasAdditions(*podSet.podTemplate); });
  }

  JobEdit thaw() const {
    JobEdit edit{.way = JobEdit::Way::PatchStatus, .after = job_, .decisive = false};
    thawTemplate(edit.after);
    return edit;
  }

  // 0 unless admission may lower its parallelism.
  int minimum() const { return isElastic(kind_, job_) ? 0 : statedMinimum(); }

  int statedMinimum() const {
    return isJob() ? std::max(0, parseInteger(annotation(kMinParallelismAnnotation)).value_or(0)) : 0;
  }

  void resize(Value& job, int pods) const {
    if (minimum() == 0 || pods == podSets_[0].count) return;
    job.at("spec").at("parallelism") = pods;
    if (annotation(kEqualCompletionsAnnotation) == "true") job.at("spec").at("completions") = pods;
  }

  void validateForQueue() const {
    const Value& least = job_["metadata"]["annotations"][kMinParallelismAnnotation];
    if (!least.isNull() && statedMinimum() == 0) {
      refuseAt(least.line(), "annotation {} must be a whole number from 1 up, on a Job", kMinParallelismAnnotation);
    }
    checkElasticity(kind_, job_);
    if (const Value& scheduling = job_["spec"]["scheduling"]; isJob() && !scheduling.isNull()) {
      const std::string obstacle = native::decodePolicy(scheduling, "minCount", 1).obstacle;
      if (!obstacle.empty()) refuseAt(scheduling.line(), "{}", obstacle);
    }
  }

  const JobKind& kind_;
  Value job_;
  std::vector<JobPodSet> podSets_;
  std::vector<Value> children_;
};

}  // namespace

std::unique_ptr<QueuedJob> suspendableJob(const JobKind& kind, Value object, std::vector<Value> children) {
  if (kind.runsAsJobSet()) return trainJob(kind, std::move(object), children.empty() ? Value() : children[0]);
  std::vector<Value> objects;
  objects.push_back(std::move(object));
  return std::make_unique<SuspendableJob>(kind, std::move(objects), std::move(children));
}

}  // namespace muster::dialect::kueue
