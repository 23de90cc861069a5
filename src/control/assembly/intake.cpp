// Hands each kind of object to its dialect, and the result to the part that keeps it.
#include <algorithm>
#include <exception>

#include "base/error.h"
#include "control/assembly/parts.h"
#include "dialect/core/fields.h"
#include "dialect/core/node.h"
#include "dialect/coscheduling/pod_group.h"
#include "dialect/kai/kai.h"
#include "dialect/volcano/volcano.h"

namespace muster::control {
namespace {

ObjectRef refOf(const Kind& kind, const manifest::Value& object) {
  const manifest::Value& metadata = object["metadata"];
  ObjectRef ref{
      .kind = &kind, .name = std::string(metadata["name"].text()), .uid = std::string(metadata["uid"].text())};
  if (kind.namespaced)
    ref.namespaceName = metadata["namespace"].text().empty() ? "default" : metadata["namespace"].text();
  return ref;
}

}  // namespace

void Controller::Parts::setPod(dialect::Pod pod) {
  for (const auto& reconciler : reconcilers) reconciler->observePod(pod);
  pods.set(std::move(pod));
}

void Controller::Parts::setNode(model::Node node) {
  node.outside = !confinement.covers(node);
  node.countsTowardsShares &= !node.outside;
  nodesChanged |= topologies.setNode(std::move(node));
}

void Controller::Parts::removePod(const Symbol& namespaceName, std::string_view name) {
  for (const auto& reconciler : reconcilers) reconciler->forgetPod(namespaceName, name);
  pods.remove(namespaceName, name);
}

void Controller::Parts::read(const ObjectRef& ref, const manifest::Value& object, Time arrival) {
  const Kind& kind = *ref.kind;
  switch (kind.role) {
    case Role::Pod: {
      dialect::Pod pod = dialect::decodePod(object);
      if (object["metadata"]["creationTimestamp"].isNull()) pod.created = arrival;
      if (!pod.node.empty()) pod.started = std::max(pod.started, pod.created);
      return setPod(std::move(pod));
    }
    case Role::Node:
      return setNode(dialect::decodeNode(object));
    case Role::Namespace: {
      model::Labels labels = dialect::decodeLabels(object["metadata"]["labels"]);
      constexpr std::string_view kNameLabel = "kubernetes.io/metadata.name";
      if (dialect::valueOf(labels, kNameLabel).empty()) labels.push_back({kNameLabel, ref.name});
      engine->setNamespaceLabels(ref.name, labels);
      confinement.setNamespace(ref.name, labels);
      nodesChanged = true;
      return queues.setNamespaceDefault(ref.name,
                                        object["metadata"]["annotations"][dialect::volcano::kQueueAnnotation].text());
    }
    case Role::PriorityClass:
      return priorities.set(ref.name, dialect::decodePriorityClass(object));
    case Role::DisruptionBudget:
      return budgets.set(ref.namespaceName, ref.name, dialect::decodeDisruptionBudget(object));
    case Role::Owner: {
      const std::string apiVersion = fmt::format("{}/{}", kind.group, kind.version);
      return evictions.observe(
          owners.set(ref.namespaceName, dialect::decodeOwner(object, apiVersion, kind.name, arrival), false));
    }
    case Role::KaiPodGroup:
    case Role::VolcanoPodGroup:
    case Role::CoschedulingPodGroup:
      return readPodGroup(ref, object, arrival);
    case Role::KaiQueue:
      return queues.set(ref, dialect::kai::decodeQueue(object, arrival), object["status"]);
    case Role::VolcanoQueue:
      if (ref.name == dialect::volcano::kRootQueue) return;
      return queues.set(ref, dialect::volcano::decodeQueue(object, arrival), object["status"]);
    case Role::KaiTopology:
    case Role::KueueTopology:
      return topologies.setTopology(dialectOf(kind.role), ref.name, dialect::decodeTopology(object));
    case Role::HyperNode:
      return topologies.setHyperNode(object);
    case Role::Admission:
    case Role::Provisioning:
    case Role::Attachment:
      return;
  }
}

void Controller::Parts::readPodGroup(const ObjectRef& ref, const manifest::Value& object, Time arrival) {
  const Role role = ref.kind->role;
  auto* decode = dialect::kai::decodePodGroup;
  if (role == Role::VolcanoPodGroup) decode = dialect::volcano::decodePodGroup;
  if (role == Role::CoschedulingPodGroup) decode = dialect::coscheduling::decodePodGroup;
  Group& group = groups.define({dialectOf(role), ref.namespaceName, ref.name}, ref, decode(object, arrival), {});
  group.object->seen = object["status"];
  // Volcano's controller waits on the phase, so one that was overwritten is put back.
  if (role == Role::VolcanoPodGroup && group.object->sent &&
      (*group.object->sent)["phase"] != object["status"]["phase"]) {
    reporter.noteGroup(group, lastStep);
  }
}

// Each kind fails towards safety: its pods wait, its room stays taken and nothing is evicted.
void Controller::Parts::recordMalformed(const ObjectRef& ref, const manifest::Value& object, Time arrival,
                                        const std::string& problem) {
  const Kind& kind = *ref.kind;
  switch (kind.role) {
    case Role::Pod:
      return setPod(dialect::salvagePod(object, problem));
    case Role::Owner: {
      const std::string apiVersion = fmt::format("{}/{}", kind.group, kind.version);
      const std::string obstacle = fmt::format("{} {} is invalid: {}", kind.name, ref.name, problem);
      evictions.observe(
          owners.set(ref.namespaceName, dialect::decodeOwner(object, apiVersion, kind.name, arrival, obstacle), false));
      break;
    }
    case Role::KaiPodGroup:
    case Role::VolcanoPodGroup:
    case Role::CoschedulingPodGroup:
      groups.define({dialectOf(kind.role), ref.namespaceName, ref.name}, ref, std::nullopt, problem).object->seen =
          object["status"];
      break;
    case Role::KaiQueue:
    case Role::VolcanoQueue: {
      const model::Queue queue{.id = dialect::queueId(dialectOf(kind.role), ref.name), .name = ref.name};
      return queues.set(ref, {.queue = queue, .problem = problem}, object["status"]);
    }
    case Role::DisruptionBudget:
      budgets.set(ref.namespaceName, ref.name, dialect::DisruptionBudget{.boundsUnavailable = true});
      break;
    default:
      forget(kind, ref.namespaceName, ref.name);
  }
  if (std::exchange(malformed[{&kind, ref.namespaceName, ref.name}], problem) != problem) {
    outbox.event({ref, true, "Invalid", problem});
  }
}

void Controller::Parts::forget(const Kind& kind, const Symbol& namespaceName, std::string_view name) {
  switch (kind.role) {
    case Role::Pod:
      return removePod(namespaceName, name);
    case Role::Node:
      nodesChanged |= topologies.removeNode(name);
      return;
    case Role::Namespace:
      engine->setNamespaceLabels(name, {});
      confinement.removeNamespace(name);
      return queues.setNamespaceDefault(name, {});
    case Role::PriorityClass:
      return priorities.set(name, std::nullopt);
    case Role::DisruptionBudget:
      return budgets.set(namespaceName, name, std::nullopt);
    case Role::Owner:
      if (const auto entry = owners.remove({namespaceName, kind.group, kind.name, name})) evictions.observe(*entry);
      return;
    case Role::KaiPodGroup:
    case Role::VolcanoPodGroup:
    case Role::CoschedulingPodGroup:
      return groups.undefine({dialectOf(kind.role), namespaceName, std::string(name)});
    case Role::KaiQueue:
    case Role::VolcanoQueue:
      return queues.remove(dialect::queueId(dialectOf(kind.role), name));
    case Role::KaiTopology:
    case Role::KueueTopology:
      return topologies.setTopology(dialectOf(kind.role), name, std::nullopt);
    case Role::HyperNode:
      return topologies.removeHyperNode(name);
    case Role::Admission:
    case Role::Provisioning:
    case Role::Attachment:
      return;
  }
}

void Controller::apply(const Kind& kind, const manifest::Value& object, Time arrival) {
  const ObjectRef ref = refOf(kind, object);
  // One part's refusal must not keep the object from the others.
  std::exception_ptr refusal;
  std::string problem;
  const auto offer = [&](const auto& read) {
    try {
      read();
    } catch (const InputError& error) {
      if (refusal) return;
      refusal = std::current_exception();
      problem = error.what();
    }
  };
  offer([&] { parts_->read(ref, object, arrival); });
  if (kind.role != Role::Pod && kind.role != Role::Node) {
    for (const auto& reconciler : parts_->reconcilers) offer([&] { reconciler->observe(ref, object, arrival); });
  }
  if (kind.role == Role::Pod) offer([&] { parts_->admission->observe(ref, object, arrival); });
  if (kind.role == Role::Node) offer([&] { parts_->nodeCare->observe(ref, object, arrival); });
  if (refusal) {
    parts_->recordMalformed(ref, object, arrival, problem);
    std::rethrow_exception(refusal);
  }
  if (!parts_->malformed.empty()) parts_->malformed.erase({&kind, ref.namespaceName, ref.name});
}

void Controller::remove(const Kind& kind, std::string_view namespaceName, std::string_view name) {
  parts_->forget(kind, namespaceName, name);
  if (kind.role != Role::Pod && kind.role != Role::Node) {
    for (const auto& reconciler : parts_->reconcilers) reconciler->forget({&kind, namespaceName, std::string(name)});
  }
  if (!parts_->malformed.empty()) parts_->malformed.erase({&kind, namespaceName, std::string(name)});
}

void Controller::setPod(dialect::Pod pod) { parts_->setPod(std::move(pod)); }

void Controller::removePod(const Symbol& namespaceName, std::string_view name) {
  parts_->removePod(namespaceName, name);
}

void Controller::setNode(model::Node node) { parts_->setNode(std::move(node)); }

void Controller::removeNode(const Symbol& name) { parts_->nodesChanged |= parts_->topologies.removeNode(name); }

void Controller::setOwner(const manifest::Value& object, Time arrival) {
  const std::string_view space = object["metadata"]["namespace"].text();
  const auto set = [&](std::string_view problem) {
    parts_->owners.set(
        space.empty() ? "default" : space,
        dialect::decodeOwner(object, object["apiVersion"].text(), object["kind"].text(), arrival, problem),
        /*fetched=*/true);
  };
  try {
    set({});
  } catch (const InputError& error) {
    set(fmt::format("{} {} is invalid: {}", object["kind"].text(), object["metadata"]["name"].text(), error.what()));
    throw;
  }
}

}  // namespace muster::control
