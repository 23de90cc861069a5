#include "sim/replay.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "base/limits.h"
#include "base/strings.h"
#include "base/text.h"
#include "control/queue_index.h"
#include "dialect/jobset/job_set.h"
#include "dialect/kueue/names.h"
#include "sim/loader.h"
#include "sim/workload_specs.h"

namespace muster::sim {
namespace {

using control::Role;
using dialect::Attempt;
using manifest::Value;

// A Workload is admitted once, for the pods that run together. Those that follow them only keep it running.
std::vector<Attempt::PodBatch> firstWave(const Attempt& attempt) {
  const Time firstEnd = std::ranges::min_element(attempt.pods, {}, &Attempt::PodBatch::ended)->ended;
  std::vector<Attempt::PodBatch> wave = attempt.pods;
  if (std::erase_if(wave, [&](const Attempt::PodBatch& pods) { return pods.started > firstEnd; }) > 0) {
    for (Attempt::PodBatch& pods : wave) pods.ended = std::max(pods.started, attempt.ended);
  }
  return wave;
}

class Replay {
 public:
  Replay(Scenario& scenario, Time beginning) : scenario_(scenario), beginning_(beginning) {
    for (const NodePlan& plan : scenario.nodes) {
      for (const auto& [key, value] : plan.node.labels) nodeLabels_.emplace(key, value);
    }
    for (const ObjectPlan& plan : scenario.objects) {
      if (plan.kind == nullptr) continue;
      const Value& metadata = plan.object["metadata"];
      const std::string name(metadata["name"].text());
      if (plan.kind->role == Role::Queue || plan.kind->name == "ClusterQueue")
        queues_.insert(fmt::format("{}/{}", plan.kind->translator().name, name));
      if (plan.kind->name == "DeviceClass" && name.starts_with("gpu.")) gpuClass_ = name;
      if (plan.kind->role == Role::Owner || plan.kind->name == "PodGroup")
        names_.emplace(objectKey("", metadata["namespace"].text(), name), 1);
    }
  }

  void add(const Attempt& attempt) {
    if (attempt.pods.empty()) return;
    const dialect::Translator* translator = translatorFor(attempt);
    const std::string name = freeName(attempt, attempt.name.str(), "attempt-");
    if (translator == nullptr) {
      addGang(attempt, name, control::kindFor(Role::PodGroup), "");
    } else if (const control::Kind* podGroup = control::findKind(translator->dialect, Role::PodGroup)) {
      addGang(attempt, name, *podGroup, control::queueNameOf(attempt.queueId));
    } else {
      addQueuedJob(attempt, name);
    }
    const auto constrained = [](const Attempt::PodBatch& pods) { return pods.shape["otherConstraints"].boolean(); };
    if (attempt.hadTopology || std::ranges::any_of(attempt.pods, constrained)) ++simplified_;
  }

  void remark() {
    const auto listed = [](const std::set<std::string>& names) { return someOf({names.begin(), names.end()}); };
    std::vector<std::string>& remarks = scenario_.remarks;
    if (!lostQueues_.empty())
      remarks.push_back("note: replayed in the default queue, since the input lacks the queue " + listed(lostQueues_));
    if (!lostSelectors_.empty())
      remarks.push_back("warning: replayed without the nodeSelector that no node matches: " + listed(lostSelectors_));
    if (simplified_ > 0) {
      remarks.push_back(fmt::format(
          "warning: {} replayed without the affinity, topology, ports, volumes or devices that a log leaves out",
          counted(simplified_, "attempt")));
    }
  }

 private:
  // A queue of the same name stands in, whatever its dialect. Empty for the default queue.
  const dialect::Translator* translatorFor(const Attempt& attempt) {
    const std::string_view id = attempt.queueId.view();
    if (id.empty()) return nullptr;
    if (queues_.contains(std::string(id))) return dialect::translatorNamed(id.substr(0, id.find('/')));
    const std::string_view name = control::queueNameOf(attempt.queueId);
    for (const dialect::Translator& translator : dialect::translators()) {
      if (queues_.contains(fmt::format("{}/{}", translator.name, name))) return &translator;
    }
    lostQueues_.emplace(name);
    return nullptr;
  }

  std::string freeName(const Attempt& attempt, const std::string& wanted, std::string_view word) {
    const auto keyOf = [&](std::string_view name) { return objectKey("", attempt.namespaceName.view(), name); };
    std::string name = wanted;
    while (!names_.emplace(keyOf(name), 1).second)
      name = fmt::format("{}-{}{}", wanted, word, ++names_.at(keyOf(wanted)));
    return name;
  }

  // Its creation time is its place in line.
  Value headOf(const control::Kind& kind, const Attempt& attempt, std::string_view name) const {
    Value metadata = Value::object({{"name", name}});
    if (kind.namespaced) metadata.add("namespace", attempt.namespaceName.view());
    metadata.add("creationTimestamp", formatMicroTimestamp(scenario_.origin + attempt.submitted - beginning_));
    return Value::object({{"apiVersion", fmt::format("{}/{}", kind.group, kind.version)},
                          {"kind", kind.name},
                          {"metadata", std::move(metadata)}});
  }

  void push(const control::Kind& kind, Value object, Time arrival) {
    if (std::optional<WorkloadPlan> workload = decodeWorkload(object)) {
      workload->arrival = arrival - beginning_;
      scenario_.workloads.push_back(std::move(*workload));
    }
    scenario_.objects.push_back({arrival - beginning_, &kind, std::move(object)});
  }

  // Makes it, with these fields, if no earlier attempt has.
  std::string shared(const control::Kind& kind, const Attempt& attempt, std::string_view what, const Value& fields) {
    std::string name = fmt::format("replayed-{}", what);
    if (!made_.insert(objectKey(kind.name, kind.namespaced ? attempt.namespaceName.view() : "", name)).second)
      return name;
    Value object = headOf(kind, attempt, name);
    object.at("metadata").erase("creationTimestamp");
    for (const auto& [key, value] : fields.members()) object.add(key, value);
    push(kind, std::move(object), beginning_);
    return name;
  }

  std::string priorityClassOf(const Attempt& attempt) {
    return shared(control::kindFor(Role::PriorityClass), attempt, std::to_string(attempt.priority),
                  Value::object({{"value", attempt.priority}}));
  }

  void addClaimedGpus(const Attempt& attempt, int64_t count, Value& resources, Value& spec) {
    if (gpuClass_.empty()) {
      resources.at(model::kGpu) = count;
      return;
    }
    Value fields;
    fields.at("spec")
        .at("spec")
        .at("devices")
        .at("requests")
        .push(Value::object(
            {{"name", "gpus"}, {"exactly", Value::object({{"deviceClassName", gpuClass_}, {"count", count}})}}));
    const std::string name = shared(*control::findKind("resource.k8s.io/v1", "ResourceClaimTemplate"), attempt,
                                    std::to_string(count), fields);
    spec.at("resourceClaims").push(Value::object({{"name", "gpus"}, {"resourceClaimTemplateName", name}}));
  }

  Value jobSpec(const Attempt& attempt, const Attempt::PodBatch& pods) {
    const Value& shape = pods.shape;
    const Duration ran = pods.ended - pods.started;
    pods_ += pods.count;
    if (pods_ > kMaxPods) refuse("the log makes more than {} pods", kMaxPods);
    Value annotations = shape["gpuShare"];
    annotations.at(kRunForAnnotation) = fmt::format("{}ms", ran);
    // What it went on to do is another attempt.
    if (attempt.outcome == Attempt::Ending::Evicted) annotations.at(kRunOnceAnnotation) = "true";
    Value spec = Value::object({{"schedulerName", "muster"},
                                {"restartPolicy", "Never"},
                                {"priorityClassName", priorityClassOf(attempt)},
                                {"terminationGracePeriodSeconds", shape["gracePeriodSeconds"]}});
    if (!shape["limitSeconds"].isNull())
      spec.add("activeDeadlineSeconds", std::max(shape["limitSeconds"].integer(), (ran + kSecond - 1) / kSecond));
    for (const auto& [key, value] : shape["nodeSelector"].members()) {
      if (nodeLabels_.contains({key, value.text()})) {
        spec.at("nodeSelector").add(key, value);
      } else {
        lostSelectors_.insert(fmt::format("{}={}", key, value.text()));
      }
    }
    for (const Value& key : shape["tolerates"].items())
      spec.at("tolerations").push(Value::object({{"key", key}, {"operator", "Exists"}}));
    Value resources = shape["requests"];
    if (const int64_t claimed = shape["claimedGpus"].integer(); claimed > 0)
      addClaimedGpus(attempt, claimed, resources, spec);
    spec.at("containers").push(Value::object({{"name", "main"}})).at("resources").add("limits", std::move(resources));
    Value job = Value::object({{"parallelism", pods.count}, {"completions", pods.count}});
    job.at("template").at("metadata").add("annotations", std::move(annotations));
    job.at("template").add("spec", std::move(spec));
    return job;
  }

  // A PodGroup, and a Job for each kind of its pods.
  void addGang(const Attempt& attempt, const std::string& name, const control::Kind& kind, std::string_view queue) {
    int64_t count = 0;
    Time first = kNever;
    for (const Attempt::PodBatch& pods : attempt.pods) {
      const ptrdiff_t part = &pods - attempt.pods.data() + 1;
      Value job =
          headOf(jobKind_, attempt, part == 1 ? name : freeName(attempt, fmt::format("{}-part-{}", name, part), ""));
      job.add("spec", jobSpec(attempt, pods))
          .at("template")
          .at("metadata")
          .at("annotations")
          .add(std::string(kind.translator().groupAnnotation), name);
      push(jobKind_, std::move(job), pods.arrived);
      count += pods.count;
      first = std::min(first, pods.arrived);
    }
    Value group = headOf(kind, attempt, name);
    Value& spec = group.add("spec", Value::object({{"minMember", std::min<int64_t>(attempt.minimum, count)},
                                                   {"queue", queue},
                                                   {"priorityClassName", priorityClassOf(attempt)}}));
    if (const std::string_view field = kind.translator().preemptibilityField; !field.empty())
      spec.add(std::string(field), attempt.preemptible ? "preemptible" : "non-preemptible");
    push(kind, std::move(group), first);
  }

  void addQueuedJob(const Attempt& attempt, const std::string& name) {
    const std::vector<Attempt::PodBatch> wave = firstWave(attempt);
    const control::Kind& kind =
        wave.size() == 1 ? jobKind_ : *control::findKind(dialect::jobset::kApiVersion, "JobSet");
    Value job = headOf(kind, attempt, name);
    Value fields;
    const std::string_view queue = control::queueNameOf(attempt.queueId);
    fields.at("spec").add("clusterQueue", queue);
    job.at("metadata").at("labels").at(dialect::kueue::kQueueLabel) =
        shared(*control::findKind(dialect::kueue::kApiVersion, "LocalQueue"), attempt, queue, fields);
    Value spec = wave.size() == 1 ? jobSpec(attempt, wave[0]) : Value();
    for (size_t index = 0; wave.size() > 1 && index < wave.size(); ++index) {
      Value& role = spec.at("replicatedJobs").push(Value::object({{"name", fmt::format("part-{}", index + 1)}}));
      role.at("template").add("spec", jobSpec(attempt, wave[index])).add("completionMode", "Indexed");
    }
    spec.add("suspend", true);
    job.add("spec", std::move(spec));
    // Each attempt of a Workload has the Workload's own arrival.
    Time& lastEnd = lastEnds_[objectKey(attempt.kind.view(), attempt.namespaceName.view(), attempt.name.view())];
    push(kind, std::move(job), std::max(wave[0].arrived, std::min(lastEnd, attempt.started)));
    lastEnd = attempt.ended;
  }

  Scenario& scenario_;
  Time beginning_;
  const control::Kind& jobKind_ = *control::findKind("batch/v1", "Job");
  std::set<std::pair<Symbol, Symbol>> nodeLabels_;
  std::set<std::string> queues_;
  std::string gpuClass_;
  // How many have been named after each.
  TextMap<int> names_;
  std::set<std::string> made_;
  TextMap<Time> lastEnds_;
  size_t pods_ = 0;

  std::set<std::string> lostQueues_;
  std::set<std::string> lostSelectors_;
  int64_t simplified_ = 0;
};

}  // namespace

bool outlastsWork(const Value& object) {
  const control::Kind* kind = control::findKind(object["apiVersion"].text(), object["kind"].text());
  return kind != nullptr && (!kind->namespaced || kind->name == "LocalQueue");
}

void cutOffBefore(Time beginning, std::vector<Attempt>& attempts) {
  for (Attempt& attempt : attempts) {
    std::erase_if(attempt.pods, [&](const Attempt::PodBatch& pods) { return pods.ended < beginning; });
    for (Time* time : {&attempt.submitted, &attempt.started}) *time = std::max(*time, beginning);
    for (Attempt::PodBatch& pods : attempt.pods) {
      for (Time* time : {&pods.arrived, &pods.started}) *time = std::max(*time, beginning);
    }
  }
}

void addReplay(const std::vector<Attempt>& attempts, Scenario& scenario) {
  if (attempts.empty()) return;
  Replay replay(scenario, std::ranges::min_element(attempts, {}, &Attempt::submitted)->submitted);
  for (const Attempt& attempt : attempts) {
    try {
      replay.add(attempt);
    } catch (const InputError& error) {
      refuse("cannot replay {}/{}, which started at {}: {}", attempt.namespaceName.view(), attempt.name.view(),
             formatTimestamp(attempt.started), error.what());
    }
  }
  replay.remark();
}

}  // namespace muster::sim
