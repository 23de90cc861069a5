#include "sim/trainer.h"

#include <algorithm>

#include "base/error.h"
#include "dialect/jobs/job.h"
#include "dialect/jobset/job_set.h"
#include "dialect/kueue/enqueue.h"
#include "dialect/kueue/pod_additions.h"
#include "dialect/kueue/workload.h"
#include "dialect/kueue/workload_status.h"
#include "sim/scenario.h"

namespace muster::sim {
namespace {

using dialect::editAt;
using dialect::valueAt;
using manifest::Value;

// Lists of named items are merged by name, and other lists grow.
void mergeStrategically(Value& target, const Value& patch) {
  if (patch.isObject()) {
    for (const auto& [key, value] : patch.members()) mergeStrategically(target.at(key), value);
  } else if (patch.isArray() && target.isArray()) {
    for (const Value& item : patch.items()) {
      const auto same = std::ranges::find_if(target.editItems(), [&](const Value& it) {
        return it == item || (item.isObject() && !item["name"].isNull() && it["name"] == item["name"]);
      });
      same != target.editItems().end() ? mergeStrategically(*same, item) : void(target.push(item));
    }
  } else if (!patch.isNull()) {
    target = patch;
  }
}

void sizeTrainer(Value& jobSet, const Value& runtime, const Value& job) {
  const Value& policy = runtime["spec"]["mlPolicy"];
  const Value& trainer = job["spec"]["trainer"];
  const int64_t nodes = trainer["numNodes"].integer(policy["numNodes"].integer(1));
  const bool launcherIsNode = policy["mpi"]["runLauncherAsNode"].boolean();
  for (Value& replicated : editAt(jobSet, "spec.replicatedJobs").editItems()) {
    const bool isStep =
        replicated["template"]["metadata"]["labels"]["trainer.kubeflow.org/trainjob-ancestor-step"] == "trainer";
    const bool hasNodes = policy["mpi"].isNull() ? isStep : replicated["name"] == "node";
    if (!isStep && !hasNodes) continue;
    Value& spec = editAt(replicated, "template.spec");
    if (hasNodes) spec.at("parallelism") = std::max<int64_t>(nodes - (launcherIsNode ? 1 : 0), 1);
    if (hasNodes) spec.at("completions") = Value(spec["parallelism"]);
    if (!hasNodes && !launcherIsNode) continue;
    for (Value& container : editAt(spec, "template.spec.containers").editItems()) {
      if (container["name"] == "node") mergeStrategically(container.at("resources"), trainer["resourcesPerNode"]);
    }
  }
}

}  // namespace

bool isTrainingRuntime(const Value& object) {
  return object["apiVersion"].text().starts_with("trainer.kubeflow.org/") &&
         object["kind"].text().ends_with("TrainingRuntime");
}

Trainer::Trainer(Cluster& cluster, Store& store, const Webhook& webhook)
    : cluster_(cluster),
      store_(store),
      webhook_(webhook),
      trainJobKind_(*control::findKind("trainer.kubeflow.org/v1alpha1", "TrainJob")),
      jobSetKind_(*control::findKind(dialect::jobset::kApiVersion, "JobSet")) {}

void Trainer::observe(StoredObject& object) {
  StoredObject* job = object.kind == &trainJobKind_ ? &object : nullptr;
  if (object.kind == &jobSetKind_ && !object.gone) job = store_.ownerOf(object, trainJobKind_);
  if (job != nullptr) changed_[job->key] = job;
}

void Trainer::observeUnlisted(const Value& object) {
  if (!isTrainingRuntime(object)) return;
  const std::string_view kind = object["kind"].text();
  const std::string_view space = kind.starts_with("Cluster") ? "" : object["metadata"]["namespace"].text("default");
  runtimes_[objectKey(kind, space, object["metadata"]["name"].text())] = object;
  changed_.merge(lackingRuntime_);
}

const Value* Trainer::runtimeOf(const StoredObject& job) const {
  const Value& reference = job.value()["spec"]["runtimeRef"];
  const std::string_view kind = reference["kind"].text("ClusterTrainingRuntime");
  const auto found = runtimes_.find(
      objectKey(kind, kind.starts_with("Cluster") ? "" : job.namespaceName.view(), reference["name"].text()));
  return found == runtimes_.end() ? nullptr : &found->second;
}

void Trainer::settle() {
  while (!changed_.empty()) {
    StoredObject& job = *changed_.extract(changed_.begin()).mapped();
    if (!job.gone && !job.deleting() && !dialect::endOf(*trainJobKind_.job, job.value())) reconcile(job);
  }
}

void Trainer::reconcile(StoredObject& stored) {
  const Value job = stored.value();
  StoredObject* child = store_.find(jobSetKind_, stored.namespaceName.view(), stored.name);
  if (child != nullptr && store_.ownerOf(*child, trainJobKind_) != &stored) return;
  if (const auto end = child != nullptr ? dialect::endOf(*jobSetKind_.job, child->value()) : std::nullopt) {
    dialect::kueue::setCondition(stored.edit(), end->succeeded ? "Complete" : "Failed", true,
                                 {end->reason, end->message}, cluster_.now());
    return store_.commit(stored);
  }
  const bool suspended = job["spec"]["suspend"].boolean();
  if (child != nullptr && !suspended && !child->value()["spec"]["suspend"].boolean()) return;

  const Value* runtime = runtimeOf(stored);
  Value made;
  if (runtime != nullptr) {
    made = (*runtime)["spec"]["template"];
    sizeTrainer(made, *runtime, job);
  } else if (child != nullptr) {
    // A cluster's snapshot has the JobSet, and not the runtime.
    made.at("spec") = child->value()["spec"];
    for (Value& replicated : editAt(made, "spec.replicatedJobs").editItems())
      dialect::kueue::restore(editAt(replicated, "template.spec.template"), {});
  } else {
    lackingRuntime_[stored.key] = &stored;
    return;
  }
  for (const Value& patch : job["spec"]["runtimePatches"].items())
    mergeStrategically(made, valueAt(patch, "trainingRuntimeSpec.template"));
  made.at("apiVersion") = dialect::jobset::kApiVersion;
  made.at("kind") = "JobSet";
  made.at("spec").at("suspend") = suspended;
  Value& metadata = made.at("metadata");
  metadata.at("name") = stored.name;
  metadata.at("namespace") = stored.namespaceName.view();
  metadata.at("ownerReferences") = Value::array({Value::object({{"apiVersion", job["apiVersion"]},
                                                                {"kind", "TrainJob"},
                                                                {"name", stored.name},
                                                                {"uid", job["metadata"]["uid"]},
                                                                {"controller", true}})});
  if (const Value& runFor = job["metadata"]["annotations"][kRunForAnnotation]; !runFor.isNull())
    metadata.at("annotations").at(kRunForAnnotation) = runFor;
  webhook_.intercept(made);
  if (child == nullptr) return store_.commit(store_.add(jobSetKind_, std::move(made)));
  dialect::kueue::keepScheduler(made, child->value());
  if (made["spec"] == child->value()["spec"]) return;
  Value& edited = child->edit();
  edited.at("spec") = made["spec"];
  edited.at("metadata").at("generation") = edited["metadata"]["generation"].integer() + 1;
  store_.commit(*child);
}

}  // namespace muster::sim
