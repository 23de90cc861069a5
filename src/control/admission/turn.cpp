// Reads an entry's objects, and works out whether its job is queued and whether it may ask for quota.
#include "control/admission/turn.h"

#include <algorithm>

#include "base/error.h"
#include "control/outbox.h"
#include "control/owners.h"
#include "dialect/core/fields.h"
#include "dialect/kueue/enqueue.h"
#include "dialect/kueue/names.h"

namespace muster::control::admission {
namespace {

using kueue::Cause;
using manifest::Value;

std::string frameworkOf(const Kind& kind) {
  return kind.role == Role::Pod ? "pod" : kueue::frameworkOf(*kueue::findJobKind(kind.group, kind.name));
}

}  // namespace

void Turn::take() {
  entry_.hold = {};
  const auto orComplain = [&](const auto& part) {
    try {
      part();
    } catch (const InputError& error) {
      entry_.hold = {"Misconfigured", error.what()};
      complain(error.what());
    }
  };
  orComplain([&] { load(); });
  orComplain([&] { describe(); });
  orComplain([&] { findHold(); });
  if (desk_.actsIn(entry_.namespaceName) && desk_.sender.mayWrite(entry_, now_)) {
    orComplain([&] { write(); });
    desk_.sender.send(entry_, std::move(batch_), now_);
  }
  orComplain([&] { offer(); });
  orComplain([&] { summarise(); });
}

void Turn::complain(const std::string& problem, std::string_view reason) {
  if (std::exchange(entry_.lastProblem, problem) == problem || !desk_.actsIn(entry_.namespaceName)) return;
  if (!entry_.members.empty()) {
    desk_.context.outbox.problem(entry_.members.begin()->second.ref(), problem, reason);
  } else if (entry_.workload && entry_.malformed.empty()) {
    desk_.context.outbox.problem(entry_.workload->ref(), problem, reason);
  }
}

void Turn::load() {
  if (entry_.workload) {
    workload_ = entry_.workload->value();
    entry_.created = dialect::decodeTime(workload_["metadata"]["creationTimestamp"], 0);
  }
  entry_.queued = entry_.workload.has_value();
  if (entry_.members.empty()) return;

  std::vector<Value> objects;
  objects.reserve(entry_.members.size());
  for (const auto& [name, member] : entry_.members) objects.push_back(member.value());
  const auto createdAt = [](const Value& object) {
    return dialect::decodeTime(object["metadata"]["creationTimestamp"], 0);
  };
  // The Workloads of a backlog are all made at once, so the job's own age gives its place.
  for (const Value& object : objects) {
    entry_.created =
        &object == objects.data() && !entry_.workload ? createdAt(object) : std::min(entry_.created, createdAt(object));
  }
  const Kind& kind = *entry_.members.begin()->second.ref().kind;
  job_ = kind.role == Role::Pod
             ? kueue::podJob(std::move(objects))
             : kueue::suspendableJob(*kueue::findJobKind(kind.group, kind.name), std::move(objects[0]));

  const std::string refusal = whyNotQueued();
  entry_.queued |= refusal.empty();
  if (refusal.empty()) return;
  const bool labelled = !job_->label(kueue::kQueueLabel).empty();
  const bool ofQueuedParent = refusal == "parent";
  job_.reset();
  if (!labelled || ofQueuedParent) return desk_.entries.dropJob(entry_);
  complain(fmt::format("label {} has no effect: {}", kueue::kQueueLabel, refusal));
}

// Empty if it is queued, and "parent" if its owner is instead.
std::string Turn::whyNotQueued() {
  const ObjectRef& ref = entry_.members.begin()->second.ref();
  const kueue::Config& config = catalogue_.config();
  const Value& object = job_->objects()[0];
  if (!desk_.context.peers.kueue && !config.manages(frameworkOf(*ref.kind))) {
    return fmt::format("the Configuration's integrations.frameworks lacks {}", frameworkOf(*ref.kind));
  }
  // Work that has a Workload must be seen through, whatever has changed since.
  if (entry_.workload || ref.kind->role == Role::Pod) return {};
  if (!catalogue_.managesNamespace(entry_.namespaceName)) {
    return fmt::format("jobs in namespace {} are not queued", entry_.namespaceName.view());
  }
  const Value& owner = controllerOf(object);
  const std::string_view apiVersion = owner["apiVersion"].text();
  const std::string external = fmt::format(
      "{}.{}.{}", owner["kind"].text(), apiVersion.substr(apiVersion.find('/') + 1), dialect::apiGroupOf(apiVersion));
  if (std::ranges::count(config.externalFrameworks, external) > 0) return "parent";
  if (kueue::findJobKind(apiVersion, owner["kind"].text()) != nullptr) {
    const ObjectRef parent{findKind(apiVersion, owner["kind"].text()), entry_.namespaceName,
                           std::string(owner["name"].text())};
    return desk_.entries.findByJob(parent) != nullptr ? "parent"
                                                      : fmt::format("put it on {} {}", parent.kind->name, parent.name);
  }

  const std::string_view queue = job_->label(kueue::kQueueLabel);
  // It may have run since before the cluster had queues. Stopping it for a queue that is not there would help nobody.
  if (!queue.empty() && job_->started() && job_->hasActivePods() && !job_->traceable() &&
      entry_.created + kMinute < desk_.firstStep && catalogue_.localQueue(entry_.namespaceName, queue) == nullptr) {
    return fmt::format("it was running already, and LocalQueue {} doesn't exist", queue);
  }
  if (!queue.empty() || !job_->label(kueue::kPrebuiltWorkloadLabel).empty()) return {};
  const ListedLocalQueue* fallback = catalogue_.localQueue(entry_.namespaceName, kueue::kDefaultQueue);
  entry_.defaulted |= fallback != nullptr && entry_.created / kSecond >= fallback->created / kSecond &&
                      job_->annotation(kSuspendedAnnotation).empty() && !job_->hasActivePods() &&
                      desk_.actsIn(entry_.namespaceName);
  return entry_.defaulted || config.manageJobsWithoutQueueName ? "" : "it names no queue";
}

std::string_view Turn::queueOfJob() const {
  const std::string_view named = job_->label(kueue::kQueueLabel);
  return named.empty() && entry_.defaulted ? kueue::kDefaultQueue : named;
}

bool Turn::isPrebuilt() const { return !kueue::prebuiltNameOf(job_->objects()[0]).empty(); }

// Whether its owners are of a kind whose jobs muster queues.
bool Turn::ownedByKnownKind() const {
  const auto owners = workload_["metadata"]["ownerReferences"].items();
  return !owners.empty() && std::ranges::all_of(owners, [&](const Value& owner) {
    const Kind* kind = findKind(owner["apiVersion"].text(), owner["kind"].text());
    return kind != nullptr && (kind->role == Role::Pod || kueue::findJobKind(kind->group, kind->name) != nullptr) &&
           catalogue_.config().manages(frameworkOf(*kind));
  });
}

void Turn::findHold() {
  if (job_ && !entry_.conflict.empty()) {
    entry_.hold = {"Misconfigured", entry_.conflict};
    if (!job_->deleted() && !job_->outcome(workload_)) complain(entry_.conflict, "WorkloadNameConflict");
  }
  if (workload_.isNull() || kueue::holdsQuota(workload_)) return;
  const std::string_view gates = workload_["metadata"]["annotations"][kueue::kGatedByAnnotation].text();
  const Cause shown = kueue::causeOf(workload_, kueue::kQuotaReserved);
  const Cause queue = catalogue_.obstacleIn(entry_.namespaceName, workload_["spec"]["queueName"].text());
  std::string unsupported = kueue::unsupportedAnnotation(job_ ? job_->objects()[0] : workload_);
  if (!workload_["spec"]["preemptionGates"].items().empty()) unsupported = "spec.preemptionGates is not supported";

  Cause& hold = entry_.hold;
  if (!desk_.context.confinement.covers(entry_.namespaceName)) {
    hold = {"PendingEvaluation", "its namespace is outside --namespace-selector"};
  } else if (desk_.context.peers.kueue) {
    hold = {"PendingEvaluation",
            shown.message.empty() ? "its Workload has no quota, and no reason yet" : shown.message};
  } else if (!kueue::isActive(workload_) || dialect::isTrue(workload_, kueue::kDeactivationTarget)) {
    const Cause evicted = kueue::causeOf(workload_, kueue::kEvicted);
    hold = {"Deactivated", evicted.reason.starts_with("Deactivated") ? evicted.message : "The workload is deactivated"};
  } else if (isDeleted(workload_) || (job_ ? job_->deleted() : entry_.jobGone)) {
    hold = {"Misconfigured", "it is being deleted"};
  } else if (!job_ && ownedByKnownKind()) {
    hold = {"Misconfigured", "the job that owns it is not in this queue, or does not exist"};
  } else if (!entry_.malformed.empty() || !unsupported.empty()) {
    hold = {"Misconfigured", entry_.malformed.empty() ? unsupported : entry_.malformed};
  } else if (shown.reason == "OnHold") {
    hold = shown;
  } else if (!queue.reason.empty()) {
    hold = queue;
  } else if (!gates.empty()) {
    hold = {"AdmissionGated", fmt::format("Admission is gated by: {}", gates)};
  } else if (const Time at = kueue::requeueTime(workload_); !isDue(at)) {
    hold = {"PendingEvaluation", fmt::format("{}; back in line at {}",
                                             kueue::causeOf(workload_, kueue::kEvicted).message, formatTimestamp(at))};
  }
}

}  // namespace muster::control::admission
