#include "control/admission/eligibility.h"

#include <fmt/core.h>

#include "dialect/kueue/enqueue.h"
#include "dialect/kueue/names.h"

namespace muster::control::admission {

Eligibility eligibilityOf(const TrackedWorkload& tracked, const LifecycleInput& input, const WorkloadIndex& index,
                          Time started) {
  const kueue::QueuedJob& job = *input.job;
  const kueue::Catalog& catalog = input.catalog;
  const Symbol& space = tracked.namespaceName;
  const Kind& kind = *tracked.firstMember().kind;
  const std::string framework = kueue::frameworkName(kind.group, kind.name);
  if (!catalog.config().manages(framework) && input.custodian != Custodian::Kueue) {
    return {.whyNot = fmt::format("the Configuration's integrations.frameworks lacks {}", framework)};
  }
  // Work that has a Workload must be seen through, whatever has changed since.
  if (tracked.workload || kind.role == Role::Pod) return {.queued = true};
  if (!catalog.managesNamespace(space))
    return {.whyNot = fmt::format("jobs in namespace {} are not queued", space.view())};
  const manifest::Value& owner = kueue::controllerOf(job.objects()[0]);
  if (kueue::isExternalFramework(owner, catalog.config())) return {};
  if (dialect::findQueueableKind(owner["apiVersion"].text(), owner["kind"].text()) != nullptr) {
    const ObjectRef parent{findKind(owner["apiVersion"].text(), owner["kind"].text()), space,
                           std::string(owner["name"].text())};
    if (index.findByJob(parent) != nullptr) return {};
    return {.whyNot = fmt::format("put it on {} {}", parent.kind->name, parent.name)};
  }

  const std::string_view queue = job.label(kueue::kQueueLabel);
  // It may have run since before the cluster had queues. Stopping it for a queue that is not there would help nobody.
  const bool ranBefore =
      job.started() && job.hasActivePods() && !job.traceable() && tracked.created + kMinute < started;
  if (!queue.empty() && ranBefore && catalog.localQueue(space, queue) == nullptr) {
    return {.whyNot = fmt::format("it was running already, and LocalQueue {} doesn't exist", queue)};
  }
  if (!queue.empty() || !job.label(kueue::kPrebuiltWorkloadLabel).empty()) return {.queued = true};
  const kueue::ListedLocalQueue* fallback = catalog.localQueue(space, kueue::kDefaultQueue);
  const bool cameAfterDefault = fallback != nullptr && tracked.created / kSecond >= fallback->created / kSecond;
  const bool hasRun = job.hasActivePods() || !job.annotation(kSuspendedAnnotation).empty();
  const bool defaulted = tracked.defaulted || (cameAfterDefault && !hasRun && input.custodian == Custodian::Muster);
  return {.queued = defaulted || catalog.config().manageJobsWithoutQueueName, .defaulted = defaulted};
}

}  // namespace muster::control::admission
