// This part of Services keeps track of the objects, and frees rollouts.

#include "control/admission/services.h"

#include <algorithm>

#include "control/admission/custodian.h"
#include "control/timed_engine.h"
#include "dialect/core/fields.h"
#include "dialect/kueue/names.h"
#include "dialect/kueue/service.h"

namespace muster::control::admission {
namespace {

using manifest::Value;

constexpr std::string_view kGroupRevisionLabel = "leaderworkerset.sigs.k8s.io/template-revision-hash";
constexpr std::string_view kReplicaRevisionLabel = "pod-template-hash";

std::string serviceKey(std::string_view kind, const Symbol& namespaceName, std::string_view name) {
  return fmt::format("{}/{}/{}", kind, namespaceName.view(), name);
}

std::string serviceKeyOfPod(const Symbol& namespaceName, const Value& pod) {
  const Value& labels = pod["metadata"]["labels"];
  if (const Value& set = labels[dialect::kLeaderWorkerSetLabel]; !set.isNull())
    return serviceKey("LeaderWorkerSet", namespaceName, set.text());
  const Value& owner = kueue::controllerOf(pod);
  const std::string_view name = owner["name"].text();
  if (owner["kind"].text() != "ReplicaSet") return serviceKey(owner["kind"].text(), namespaceName, name);
  return serviceKey("Deployment", namespaceName, name.substr(0, name.rfind('-')));
}

}  // namespace

Services::Service& Services::touch(const std::string& key) {
  chores_.touch(key);
  return services_[key];
}

void Services::observe(const ObjectRef& ref, const Value& object, Time arrival) {
  const dialect::JobKind& kind = *ref.kind->job;
  const bool holdsRevision =
      kind.name == "ReplicaSet" ||
      (kind.name == "StatefulSet" && !object["metadata"]["labels"][dialect::kLeaderWorkerSetLabel].isNull());
  if (!holdsRevision && !kind.isService()) return;
  forget(ref);
  const Value& metadata = object["metadata"];
  if (!holdsRevision) {
    if (metadata["labels"][kueue::kQueueLabel].isNull() && !kueue::isMarked(kind, object)) return;
    touch(serviceKey(kind.name, ref.namespaceName, ref.name)).object.emplace(ref, object, arrival, recent_);
    return;
  }
  const Value& owner = kueue::controllerOf(object);
  const Value& ofPods = object["spec"]["template"]["metadata"];
  if (ofPods["annotations"][kueue::kParentAnnotation].isNull() || owner.isNull() || owner["kind"].text() == "Pod")
    return;
  const std::string key = serviceKey(owner["kind"].text(), ref.namespaceName, owner["name"].text());
  serviceOfRevision_[serviceKey(kind.name, ref.namespaceName, ref.name)] = key;
  touch(key).revisions[ref.name] = {
      dialect::parseInteger(metadata["annotations"]["deployment.kubernetes.io/revision"].text()).value_or(0),
      std::string(ofPods["labels"][kGroupRevisionLabel].text(ofPods["labels"][kReplicaRevisionLabel].text()))};
}

void Services::forget(const ObjectRef& ref) {
  if (services_.empty()) return;
  const std::string key = serviceKey(ref.kind->name, ref.namespaceName, ref.name);
  if (services_.contains(key)) touch(key).object.reset();
  if (const auto known = serviceOfRevision_.extract(key); !known.empty())
    touch(known.mapped()).revisions.erase(ref.name);
}

void Services::observeWorkload(const ObjectRef& ref, const Value& workload) {
  forgetWorkload(ref);
  const Value& owner = kueue::serviceOwnerOf(workload);
  if (owner.isNull()) return;
  const std::string key = serviceKey(owner["kind"].text(), ref.namespaceName, owner["name"].text());
  serviceOfWorkload_[{ref.namespaceName, ref.name}] = key;
  touch(key).workloads.insert(ref.name);
}

void Services::forgetWorkload(const ObjectRef& ref) {
  if (serviceOfWorkload_.empty()) return;
  if (const auto known = serviceOfWorkload_.extract({ref.namespaceName, ref.name}); !known.empty())
    touch(known.mapped()).workloads.erase(ref.name);
}

void Services::noteLook(const TrackedWorkload& tracked) {
  if (serviceOfWorkload_.empty()) return;
  if (const auto known = serviceOfWorkload_.find(tracked.key()); known != serviceOfWorkload_.end())
    touch(known->second);
}

void Services::observePod(const ObjectRef& ref, const Value& pod, Time arrival) {
  const Value& metadata = pod["metadata"];
  if (metadata["annotations"][kueue::kParentAnnotation].isNull()) return;
  const std::string_view phase = pod["status"]["phase"].text();
  if (kueue::isDeleted(pod) || phase == "Succeeded" || phase == "Failed") return forgetPod(ref.namespaceName, ref.name);
  const std::string key = serviceKeyOfPod(ref.namespaceName, pod);
  if (const auto known = serviceOfPod_.find({ref.namespaceName, ref.name});
      known != serviceOfPod_.end() && known->second != key)
    forgetPod(ref.namespaceName, ref.name);
  serviceOfPod_[{ref.namespaceName, ref.name}] = key;
  const Value& labels = metadata["labels"];
  Replica replica{.ref = ref,
                  .workload = std::string(kueue::groupNameOf(pod)),
                  .group = dialect::parseInteger(labels[dialect::kGroupIndexLabel].text()),
                  .revision = std::string(labels[kGroupRevisionLabel].text(labels[kReplicaRevisionLabel].text())),
                  .gated = kueue::hasGate(pod, kueue::kAdmissionGate),
                  .ready = dialect::isTrue(pod, "Ready")};
  if (kueue::awaitsItsService(pod)) replica.unassigned.emplace(ref, pod, arrival, recent_);
  Service& service = touch(key);
  Replica& known = service.replicas[ref.name];
  service.progressed |= known.ref.uid != ref.uid || known.gated != replica.gated || known.ready != replica.ready;
  known = std::move(replica);
}

void Services::forgetPod(const Symbol& namespaceName, std::string_view name) {
  if (serviceOfPod_.empty()) return;
  const auto known = serviceOfPod_.extract({namespaceName, std::string(name)});
  if (known.empty()) return;
  Service& service = touch(known.mapped());
  service.replicas.erase(known.key().second);
  service.progressed = true;
}

void Services::touchAll() {
  for (const auto& [key, service] : services_) chores_.touch(key);
}

void Services::reconcile(Time now) {
  while (const std::optional<std::string> key = chores_.take(now)) {
    Service& service = services_[*key];
    if (std::exchange(service.progressed, false)) service.lastProgress = now;
    if (service.object && custodianOf(context_, service.object->ref().namespaceName) == Custodian::Muster) {
      reconcile(*key, service, now);
      freeRollout(*key, service, now);
    }
    if (service.object || !service.replicas.empty() || !service.workloads.empty() || !service.revisions.empty())
      continue;
    services_.erase(*key);
    chores_.forget(*key);
  }
}

// A rollout makes a new replica before it removes an old one. If nothing has moved for a while, and every new replica
// that runs is ready, the next one may take an old one's place. So a version that never gets ready costs one replica.
void Services::freeRollout(const std::string& key, Service& service, Time now) {
  constexpr Duration kRolloutPatience = 30 * kSecond;
  const Symbol& space = service.object->ref().namespaceName;
  const auto newest = std::ranges::max_element(service.revisions | std::views::values).base();
  TrackedWorkload* claimant = nullptr;
  std::vector<std::string> older;
  // A LeaderWorkerSet keeps its surge groups until all the others are ready, so they too make way in the end.
  std::vector<std::string> surge;
  bool claimantIsSurge = false;
  const Value spec = service.object->value()["spec"];
  bool newOnesAreReady = newest != service.revisions.end();
  for (const auto& [name, replica] : service.replicas) {
    TrackedWorkload* tracked = newOnesAreReady ? index_.findByJob(replica.ref) : nullptr;
    if (tracked == nullptr || !tracked->workload) continue;
    const bool isSurge = replica.group && *replica.group >= spec["replicas"].integer(1);
    if (replica.revision != newest->second.second) {
      if (tracked->state == WorkloadState::Admitted) older.push_back(tracked->workload->ref().uid);
    } else if (tracked->state != WorkloadState::Pending) {
      newOnesAreReady = replica.ready;
      if (isSurge && tracked->state == WorkloadState::Admitted) surge.push_back(tracked->workload->ref().uid);
    } else if (claimant == nullptr ||
               std::pair(isSurge, tracked->serial) < std::pair(claimantIsSurge, claimant->serial)) {
      claimant = tracked;
      claimantIsSurge = isSurge;
    }
  }
  if (older.empty() && !claimantIsSurge) older = std::move(surge);
  const bool stuck = newOnesAreReady && claimant != nullptr && !older.empty() && !spec["paused"].boolean();
  const Time due = service.lastProgress + kRolloutPatience;
  if (stuck && now < due) chores_.touchAt(due, key);
  // One that has claimed keeps its claim, since its own victim's leaving counts as progress.
  if (!stuck || (now < due && claimant->name != service.claimant)) claimant = nullptr;
  const auto tell = [&](TrackedWorkload* tracked, std::vector<std::string> uids) {
    if (tracked == nullptr || tracked->supersedes == uids) return;
    tracked->supersedes = std::move(uids);
    index_.touch(*tracked);
  };
  const std::string name = claimant != nullptr ? claimant->name : "";
  if (name != service.claimant) tell(index_.find({space, service.claimant}), {});
  service.claimant = name;
  if (now >= due) tell(claimant, std::move(older));
}

}  // namespace muster::control::admission
