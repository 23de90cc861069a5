#include "dialect/kueue/eligibility.h"

#include <fmt/core.h>

#include "dialect/jobs/suspension.h"
#include "dialect/kueue/enqueue.h"
#include "dialect/kueue/names.h"
#include "dialect/kueue/ownership.h"

namespace muster::dialect::kueue {

Eligibility eligibilityOf(const QueuedJob& job, const JobCircumstances& circumstances, const Catalog& catalog) {
  const manifest::Value& object = job.objects()[0];
  const JobKind* kind = findQueueableKind(object["apiVersion"].text(), object["kind"].text());
  const std::string framework = kind != nullptr ? frameworkOf(*kind) : "pod";
  const bool managed = kind != nullptr ? catalog.config().manages(framework) : catalog.config().managesPods();
  if (!managed && !circumstances.besideKueue) {
    return {.whyNot = fmt::format("the Configuration's integrations.frameworks lacks {}", framework)};
  }
  // Work that has a Workload must be seen through, whatever has changed since.
  if (circumstances.hasWorkload || kind == nullptr) return {.queued = true};
  const Symbol space = object["metadata"]["namespace"].text();
  if (!catalog.managesNamespace(space))
    return {.whyNot = fmt::format("jobs in namespace {} are not queued", space.view())};
  const manifest::Value& owner = controllerOf(object);
  if (isExternalFramework(owner, catalog.config()) || circumstances.parentIsQueued) return {};
  if (findQueueableKind(owner["apiVersion"].text(), owner["kind"].text()) != nullptr) {
    return {.whyNot = fmt::format("put it on {} {}", owner["kind"].text(), owner["name"].text())};
  }

  if (runsElsewhere(*kind, object))
    return {.whyNot = fmt::format("with {}, it makes no cluster", kind->runsElsewhereWith)};
  if (!canBeSuspended(*kind, object) && job.started()) return {.whyNot = whyNotSuspendable(*kind)};
  const std::string_view queue = job.label(kQueueLabel);
  // The job may have run since before the cluster had queues. Stopping it for a missing queue would help nobody.
  const bool ranBefore = circumstances.foundAtStart && job.started() && job.hasActivePods() && !job.traceable();
  if (!queue.empty() && ranBefore && catalog.localQueue(space, queue) == nullptr) {
    return {.whyNot = fmt::format("it was running already, and LocalQueue {} doesn't exist", queue)};
  }
  if (!queue.empty() || !job.label(kPrebuiltWorkloadLabel).empty()) return {.queued = true};
  const ListedLocalQueue* fallback = catalog.localQueue(space, kDefaultQueue);
  const bool cameAfterDefault = fallback != nullptr && circumstances.created / kSecond >= fallback->created / kSecond;
  const bool hasRun = job.hasActivePods() || isSuspendedForEviction(object);
  const bool defaulted = circumstances.defaulted || (circumstances.mayBeDefaulted && cameAfterDefault && !hasRun);
  return {.queued = defaulted || catalog.config().manageJobsWithoutQueueName, .defaulted = defaulted};
}

}  // namespace muster::dialect::kueue
