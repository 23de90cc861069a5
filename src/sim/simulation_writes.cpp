// Applies the controller's writes in memory.
#include "base/error.h"
#include "dialect/core/fields.h"
#include "dialect/core/node.h"
#include "sim/autoscaler/provisioner.h"
#include "sim/simulation.h"
#include "sim/workload_specs.h"

namespace muster::sim {
namespace {

Store::Answer doneIfThere(const SimPod* pod) {
  return {pod != nullptr ? control::WriteOutcome::Done : control::WriteOutcome::Obsolete};
}

}  // namespace

bool Simulation::carryOut(control::Step step) {
  const bool acts = !step.writes.empty() || !step.wantedOwners.empty();
  while (true) {
    const bool bindsFollow = controller_.unsentBinds() > 0;
    for (const control::Problem& problem : step.problems) report(problem);
    for (const control::OwnerRequest& request : step.wantedOwners) answer(request);
    for (const control::Write& write : step.writes) {
      const Store::Answer reply = std::visit([this](const auto& action) { return carryOut(action); }, write.action);
      controller_.settle(write.id, reply.outcome, reply.detail);
    }
    if (!bindsFollow) break;
    step = controller_.moreWrites();
  }
  settle();
  return acts;
}

Store::Answer Simulation::carryOut(const control::Bind& bind) {
  SimPod* pod = cluster_.find(bind.pod.namespaceName, bind.pod.name);
  if (pod != nullptr) cluster_.bind(*pod, bind);
  return doneIfThere(pod);
}

Store::Answer Simulation::carryOut(const control::Nominate& nominate) {
  SimPod* pod = cluster_.find(nominate.pod.namespaceName, nominate.pod.name);
  if (pod != nullptr) cluster_.nominate(*pod, nominate.node);
  return doneIfThere(pod);
}

Store::Answer Simulation::carryOut(const control::Evict& evict) {
  SimPod* pod = cluster_.find(evict.pod.namespaceName, evict.pod.name);
  const Cause why{std::string(model::nameOf(evict.cause)), evict.message};
  if (pod != nullptr && evict.abandoned) workloads_.abandon(*pod, why, !evict.uncounted);
  if (pod != nullptr && !evict.abandoned) workloads_.evict(*pod, why, !evict.uncounted);
  return doneIfThere(pod);
}

Store::Answer Simulation::carryOut(const control::Suspend& suspend) {
  const control::ObjectRef& ref = suspend.workload;
  if (const StoredObject* object = store_.find(*ref.kind, ref.namespaceName.view(), ref.name))
    workloads_.noteSuspension(*object, {std::string(model::nameOf(suspend.cause)), suspend.message});
  return carryOut(control::Patch{ref, dialect::suspensionForEviction(*ref.kind->job, suspend.message)});
}

Store::Answer Simulation::carryOut(const control::Resume& resume) {
  return carryOut(control::Patch{resume.workload,
                                 dialect::resumptionAfterEviction(*resume.workload.kind->job, resume.leftToQueue)});
}

Store::Answer Simulation::carryOut(const control::Create& create) {
  const control::ObjectRef& ref = create.object;
  const bool isJob = ref.kind->group == "batch";
  try {
    if (isJob) decodeWorkload(create.body);
  } catch (const InputError& error) {
    return {control::WriteOutcome::Refused, error.what()};
  }
  Store::Answer answer = store_.carryOut(create);
  if (isJob && answer.outcome == control::WriteOutcome::Done)
    workloads_.follow(*store_.find(*ref.kind, ref.namespaceName.view(), ref.name), true);
  return answer;
}

Store::Answer Simulation::carryOut(const control::Patch& patch) {
  const control::ObjectRef& ref = patch.object;
  StoredObject* object = store_.find(*ref.kind, ref.namespaceName.view(), ref.name);
  SimPod* pod = ref.kind->role == control::Role::Pod ? cluster_.find(ref.namespaceName, ref.name) : nullptr;
  if (pod != nullptr && patch.status &&
      std::ranges::count(patch.patch["status"].members(), "extendedResourceClaimStatus", &manifest::Member::key) > 0) {
    model::Labels& names = pod->pod.editRest().claimNames;
    std::erase_if(names, [](const model::Label& it) { return it.key.view() == dialect::kExtendedClaimUse; });
    const std::string_view claim = patch.patch["status"]["extendedResourceClaimStatus"]["resourceClaimName"].text();
    if (!claim.empty()) names.push_back({dialect::kExtendedClaimUse, claim});
    cluster_.publish(*pod);
    return {};
  }
  if (pod != nullptr && object == nullptr)
    return {control::WriteOutcome::Refused, "a simulation patches only pods that are queued or gated"};
  const bool awaitedAdmission =
      object != nullptr && ref.kind->name == "Workload" && !dialect::isTrue(object->value(), "Admitted");
  Store::Answer answer = store_.carryOut(patch);
  if (answer.outcome != control::WriteOutcome::Done || object == nullptr || object->gone) return answer;
  if (pod != nullptr) cluster_.reread(*pod);
  if (ref.kind->job != nullptr && !ref.kind->custom && !patch.status) workloads_.follow(*object, false);
  if (awaitedAdmission && dialect::isTrue(object->value(), "Admitted")) {
    constexpr int64_t kManyRequeues = 8;
    const manifest::Value& workload = object->value();
    if (workload["status"]["requeueState"]["count"].integer() >= kManyRequeues) neverReady_ = object;
    const auto owners = workload["metadata"]["ownerReferences"].items();
    cluster_.record({.at = cluster_.now(),
                     .type = Event::Type::Admit,
                     .reason = "Admitted",
                     .namespaceName = ref.namespaceName,
                     .workload = owners.size() == 1 ? owners[0]["name"].text() : std::string_view(ref.name),
                     .queue = workload["status"]["admission"]["clusterQueue"].text()});
  }
  return answer;
}

Store::Answer Simulation::carryOut(const control::Delete& removal) {
  const control::ObjectRef& ref = removal.object;
  SimPod* pod = ref.kind->role == control::Role::Pod ? cluster_.find(ref.namespaceName, ref.name) : nullptr;
  if (pod == nullptr) return store_.carryOut(removal);
  if (pod->live()) {
    workloads_.evict(*pod, pod->object != nullptr ? workloads_.whyStopped(*pod->object) : Cause{"Deleted"}, true);
  } else {
    pod->deletedAtEnd = true;
    cluster_.remove(*pod, 0);
  }
  return {};
}

bool Simulation::provision() {
  if (!provisioner_ || provisioner_->nextStep() > cluster_.now()) return false;
  const control::Kind* request = control::findKind("autoscaling.x-k8s.io/v1", "ProvisioningRequest");
  Provisioner::Step step = provisioner_->step(cluster_.now());
  for (const manifest::Value& node : step.newNodes) cluster_.setNode(dialect::decodeNode(node));
  for (const Symbol& node : step.removedNodes) cluster_.removeNode(node);
  for (Provisioner::Answer& answer : step.answers)
    store_.carryOut(control::Patch{{request, answer.namespaceName, answer.name}, std::move(answer.patch), true});
  return true;
}

}  // namespace muster::sim
