// This hands each kind of object to its dialect, and the result to the part that keeps it.
#include <algorithm>
#include <exception>

#include "base/error.h"
#include "control/assembly/parts.h"
#include "dialect/core/fields.h"
#include "dialect/core/node.h"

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
      return queues.setNamespace(ref.name, object);
    }
    case Role::PriorityClass:
      return priorities.set(ref.name, dialect::decodePriorityClass(object));
    case Role::DisruptionBudget:
      return budgets.set(ref.namespaceName, ref.name, dialect::decodeDisruptionBudget(object));
    case Role::Owner:
      return readOwner(ref, object, arrival, {});
    case Role::PodGroup:
      return readPodGroup(ref, object, arrival);
    case Role::Queue:
      if (ref.name == kind.translator().rootQueue) return;
      return queues.set(ref, kind.translator().decodeQueue(object, arrival), object["status"]);
    case Role::Topology:
      return topologies.directory().set(kind.dialect, ref.name, object);
    case Role::Admission:
      if (kind.name == "ResourceQuota") priorities.setQuota(ref.namespaceName, ref.name, object);
      return;
    case Role::NativeGroup:
    case Role::Provisioning:
    case Role::Attachment:
      return;
  }
}

void Controller::Parts::readOwner(const ObjectRef& ref, const manifest::Value& object, Time arrival,
                                  std::string_view problem) {
  const std::string apiVersion = fmt::format("{}/{}", ref.kind->group, ref.kind->version);
  dialect::Owner owner = dialect::decodeOwner(object, apiVersion, ref.kind->name, arrival, problem);
  if (problem.empty() && owners.find(ref.namespaceName, owner.self) == nullptr) {
    if (auto succeeded = dialect::succeededPodsOf(owner.self, object)) pods.expectSuccesses(std::move(*succeeded));
  }
  evictions.observe(owners.set(ref.namespaceName, std::move(owner), /*fetched=*/false));
}

void Controller::Parts::readPodGroup(const ObjectRef& ref, const manifest::Value& object, Time arrival) {
  const dialect::Translator& translator = ref.kind->translator();
  Group& group = groups.define(ref, translator.decodePodGroup(object, arrival), {});
  group.object->seen = object["status"];
  groups.setAnnotations(group, dialect::decodeSchedulingAnnotations(object["metadata"]["annotations"]));
  // A phase that another controller waits on is put back if it was overwritten.
  const std::optional<manifest::Value>& sent = group.object->sent;
  if (translator.podsWaitForPhase && sent && (*sent)["phase"] != object["status"]["phase"]) {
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
    case Role::Owner:
      readOwner(ref, object, arrival, fmt::format("{} {} is invalid: {}", kind.name, ref.name, problem));
      break;
    case Role::PodGroup:
      groups.define(ref, std::nullopt, problem).object->seen = object["status"];
      break;
    case Role::Queue: {
      const model::Queue queue{.id = dialect::queueId(kind.dialect, ref.name), .name = ref.name};
      return queues.set(ref, {.queue = queue, .problem = problem}, object["status"]);
    }
    case Role::DisruptionBudget:
      budgets.set(ref.namespaceName, ref.name, dialect::DisruptionBudget{.boundsUnavailable = true});
      break;
    default:
      forget(kind, ref.namespaceName, ref.name);
  }
  std::string& reported = malformed[{&kind, ref.namespaceName, ref.name}];
  if (reported != problem) outbox.event({ref, /*warning=*/true, "Invalid", problem});
  reported = problem;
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
      return queues.setNamespace(name, {});
    case Role::PriorityClass:
      return priorities.set(name, std::nullopt);
    case Role::DisruptionBudget:
      return budgets.set(namespaceName, name, std::nullopt);
    case Role::Owner:
      if (const auto entry = owners.remove({namespaceName, kind.group, kind.name, name})) evictions.observe(*entry);
      return;
    case Role::PodGroup:
      return groups.undefine({kind.dialect, namespaceName, std::string(name)});
    case Role::Queue:
      return queues.remove(dialect::queueId(kind.dialect, name));
    case Role::Topology:
      return topologies.directory().remove(kind.dialect, name);
    case Role::Admission:
      if (kind.name == "ResourceQuota") priorities.setQuota(namespaceName, name, {});
      return;
    case Role::NativeGroup:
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
  if (kind.role == Role::Node) {
    offer([&] { parts_->nodeCare->observe(ref, object, arrival); });
    offer([&] { parts_->growth->observe(ref, object, arrival); });
  }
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
