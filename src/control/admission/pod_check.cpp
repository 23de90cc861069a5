#include "control/admission/pod_check.h"

#include <fmt/core.h>

#include <algorithm>

#include "control/pods.h"
#include "dialect/kueue/enqueue.h"
#include "dialect/kueue/names.h"

namespace muster::control::admission {
namespace {

// The pods of a linked Workload are in its gang, so it pays for no others.
bool paysOutsideGang(const TrackedWorkload* tracked) {
  return tracked != nullptr && tracked->state == WorkloadState::Admitted && !tracked->linked;
}

}  // namespace

// The webhook lets a pod that names a Workload pass, where it would put any other in a queue.
bool PodCheck::wouldBeQueued(const TrackedPod& record) const {
  const Symbol& space = record.pod.namespaceName;
  const kueue::Config& config = catalog_.config();
  if (!config.manageJobsWithoutQueueName && catalog_.localQueue(space, kueue::kDefaultQueue) == nullptr) return false;
  return config.manages("pod") && catalog_.managesNamespace(space) &&
         std::ranges::count(kueue::queueingOwnerKinds(config), record.pod.owner.kind.view()) == 0;
}

bool PodCheck::hasAdmittedOwner(const TrackedPod& record) const {
  return std::ranges::any_of(record.owners, [&](const OwnerEntry* entry) {
    if (!entry->owner) return false;
    const TrackedWorkload* tracked = index_.findByOwner(entry->owner->self.uid.view());
    return paysOutsideGang(tracked) && tracked->namespaceName == record.pod.namespaceName;
  });
}

// These are the pods that form its job, or else those that name it.
std::vector<TrackedPod*> PodCheck::podsOf(const TrackedWorkload& tracked) const {
  if (tracked.members.empty() || tracked.firstMember().kind->role != Role::Pod) {
    const auto& naming =
        context_.groups.podsNaming(tracked.namespaceName, tracked.linkedAs.empty() ? tracked.name : tracked.linkedAs);
    return {naming.begin(), naming.end()};
  }
  std::vector<TrackedPod*> pods;
  for (const auto& [name, member] : tracked.members) {
    if (TrackedPod* record = context_.pods.find(tracked.namespaceName, name)) pods.push_back(record);
  }
  return pods;
}

// The pods that have a node come first, and then the others in order of arrival.
bool PodCheck::fitsInGrant(const TrackedPod& record, const TrackedWorkload& tracked) const {
  const model::Workload& workload = context_.engine.untimed().workload(tracked.id);
  int64_t pods = 0;
  int64_t accelerators = 0;
  for (size_t index = 0; workload.grant && index < workload.podSets.size(); ++index) {
    const int count = std::max(0, workload.grant->podSets[index].count - workload.podSets[index].reclaimable);
    pods += count;
    accelerators += count * model::acceleratorsIn(workload.podSets[index].needs->requests);
  }
  for (const TrackedPod* other : podsOf(tracked)) {
    const Whereabouts whereabouts = other->currentWhereabouts();
    const bool earlier =
        whereabouts == Whereabouts::Waiting && !other->pod.spec->gated && other->serial <= record.serial;
    if (!earlier && whereabouts != Whereabouts::Placed && whereabouts != Whereabouts::Leaving) continue;
    --pods;
    accelerators -= model::acceleratorsIn(other->pod.spec->needs->requests);
  }
  return pods >= 0 && accelerators >= 0;
}

std::string PodCheck::obstacleTo(const TrackedPod& record, bool needsQueue) {
  const dialect::Pod& pod = record.pod;
  const TrackedWorkload* own =
      index_.hasPods() ? index_.findByJob({&kindFor(Role::Pod), pod.namespaceName, pod.name}) : nullptr;
  const bool isOwnToAdmit =
      own != nullptr && own->queued && custodianOf(context_, pod.namespaceName) == Custodian::Muster;
  if (paysOutsideGang(own)) {
    if ((!isOwnToAdmit && !needsQueue) || fitsInGrant(record, *own)) return {};
    awaitingPods_.emplace(pod.namespaceName, pod.name);
    return fmt::format("its Workload {} has no quota left for it", own->name);
  }
  // Someone has lifted its gate, as `muster uninstall` does.
  if (isOwnToAdmit) return fmt::format("it waits for its Workload {} to be admitted", own->name);
  const bool namesWorkload = !record.namedWorkload.empty();
  if (!needsQueue && !(namesWorkload && wouldBeQueued(record))) return {};
  if (hasAdmittedOwner(record)) return {};

  const TrackedWorkload* named = namesWorkload ? index_.find({pod.namespaceName, record.namedWorkload.str()}) : nullptr;
  std::string_view fault = "is not admitted";
  if (named == nullptr || !named->workload) {
    fault = "does not exist";
  } else if (named->state == WorkloadState::Finished) {
    fault = "has finished";
  } else if (!named->members.empty()) {
    fault = "is another job's, or is not admitted";
  } else if (paysOutsideGang(named)) {
    if (fitsInGrant(record, *named)) return {};
    fault = "has no quota left for it";
    awaitingPods_.emplace(pod.namespaceName, pod.name);
  }
  awaitingWorkloads_.emplace(pod.namespaceName, pod.name);
  const std::string ofWorkload = fmt::format("it names Workload {}, which {}", record.namedWorkload.view(), fault);
  if (!needsQueue) return ofWorkload + ", and every pod of its namespace needs quota";
  return fmt::format(
      "it asks for accelerators and is in no queue, which --require-queue forbids: {}",
      namesWorkload ? ofWorkload
                    : "name one with the label kueue.x-k8s.io/queue-name on its job, the label kai.scheduler/queue, "
                      "or spec.queue in its PodGroup");
}

void PodCheck::noteChange(const TrackedWorkload& tracked) {
  if (paysOutsideGang(&tracked)) wake(awaitingWorkloads_, tracked.namespaceName);
  // These may have been let through, or been told something that no longer holds. The engine judges those of a gang.
  if (tracked.linked && tracked.state == WorkloadState::Admitted) return;
  for (TrackedPod* record : podsOf(tracked)) {
    if (record->pod.node.empty()) context_.agenda.touch(*record);
  }
}

void PodCheck::notePodEnded(const Symbol& namespaceName, std::string_view name) {
  if (!awaitingWorkloads_.empty()) awaitingWorkloads_.erase({namespaceName, std::string(name)});
  if (!awaitingPods_.empty()) wake(awaitingPods_, namespaceName);
}

void PodCheck::wake(std::set<WorkloadKey>& pods, const Symbol& namespaceName) {
  auto at = namespaceName.empty() ? pods.begin() : pods.lower_bound({namespaceName, ""});
  for (; at != pods.end() && (namespaceName.empty() || at->first == namespaceName); at = pods.erase(at)) {
    if (TrackedPod* record = context_.pods.find(at->first, at->second)) context_.agenda.touch(*record);
  }
}

}  // namespace muster::control::admission
