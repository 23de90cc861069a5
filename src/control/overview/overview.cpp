#include "control/overview/overview.h"

#include <algorithm>
#include <deque>

#include "control/pods.h"
#include "dialect/core/gpu_model.h"
#include "dialect/kueue/catalog.h"
#include "dialect/kueue/names.h"

namespace muster::control {

std::vector<ObjectRef> Overview::jobsNamed(const Symbol& namespaceName, const std::string& name) const {
  std::vector<ObjectRef> handles;
  for (JobSummary& job : jobs({.namespaceName = namespaceName, .name = name})) {
    if (job.handle.kind != nullptr) handles.push_back(std::move(job.handle));
  }
  return handles;
}

std::vector<ObjectRef> Overview::partsAround(const ObjectRef& object) const {
  const Symbol& namespaceName = object.namespaceName;
  std::deque<ObjectRef> parts;
  std::set<std::pair<const Kind*, std::string>> listed;
  const auto add = [&](ObjectRef ref) {
    if (ref.kind != nullptr && listed.emplace(ref.kind, ref.name).second) parts.push_back(std::move(ref));
  };
  const Kind* workloadKind = findKind(dialect::kueue::kApiVersion, "Workload");
  std::set<const OwnerEntry*> jobs;
  const auto addJobAbove = [&](const OwnerEntry* entry) {
    if (entry == nullptr || !entry->owner || !jobs.insert(&jobAbove(context_, *entry)).second) return;
    const OwnerEntry& job = jobAbove(context_, *entry);
    add(job.ref());
    for (const TrackedPod* record : job.pods) {
      if (!record->removed()) add(record->ref());
    }
    context_.owners.forEach([&](const OwnerEntry& other) {
      const bool isChild = other.owner && !other.deleted && !other.owner->parent.kind.empty();
      if (isChild && &jobAbove(context_, other) == &job) add(other.ref());
    });
  };
  add(object);
  for (size_t next = 0; next < parts.size();) {
    const ObjectRef& part = parts[next++];
    if (const std::optional<Queueing> place = admission_.queueing(part, /*withAdvice=*/false)) {
      if (!place->workload.empty()) add({workloadKind, namespaceName, place->workload});
      add(place->job);
    }
    if (part.kind->role == Role::Owner) {
      addJobAbove(context_.owners.find({namespaceName, part.kind->group, part.kind->name, part.name}));
    } else if (part.kind->role == Role::Pod) {
      const TrackedPod* record = context_.pods.find(namespaceName, part.name);
      if (record != nullptr && !record->owners.empty()) addJobAbove(record->owners.front());
      if (record != nullptr && record->group != nullptr && record->group->object) add(record->group->object->ref);
    } else if (part.kind->role == Role::PodGroup || part.kind->role == Role::NativeGroup) {
      for (std::string& pod : controller_.podsOf(*part.kind, namespaceName, part.name))
        add({&kindFor(Role::Pod), namespaceName, std::move(pod)});
    }
  }
  return {parts.begin(), parts.end()};
}

model::GangId Overview::gangOf(const Symbol& namespaceName, std::string_view pod) const {
  const TrackedPod* record = context_.pods.find(namespaceName, pod);
  const bool offered =
      record != nullptr && record->ours && record->group != nullptr && Pods::ownObstacle(*record).message.empty();
  return offered ? record->group->id : model::kNone;
}

std::vector<model::QueueState> Overview::queuesOf(const Symbol& namespaceName) const {
  std::set<Symbol> ids;
  const dialect::kueue::Catalog& catalog = admission_.catalog();
  if (const auto space = catalog.namespaces.find(namespaceName); space != catalog.namespaces.end()) {
    for (const auto& [name, queue] : space->second.localQueues)
      ids.insert(dialect::kueue::clusterQueueId(catalog.clusterQueueBehind(namespaceName, name)));
  }
  context_.groups.forEach([&](const Group& group) {
    if (group.key.namespaceName == namespaceName) ids.insert(group.queue);
  });
  std::vector<model::QueueState> queues = controller_.queues();
  std::erase_if(queues, [&](const model::QueueState& queue) { return !ids.contains(queue.id); });
  for (model::QueueState& queue : queues) {
    queue.parent = {};
    queue.depth = 0;
  }
  return queues;
}

bool Overview::isNamespace(const Symbol& name) const { return admission_.catalog().namespaces.contains(name); }

std::vector<ModelOffer> Overview::models() const {
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, ModelOffer> offers;
  for (const auto& [name, node] : context_.topologies.nodes()) {
    const model::Label* named = dialect::findModel(node.labels);
    const model::Label label = named != nullptr ? *named : model::Label();
    for (const model::Amount& amount : node.allocatable) {
      if (amount.value == 0 || !model::isAccelerator(amount.resource.view())) continue;
      ModelOffer& offer = offers[{label.value.view(), label.key.view(), amount.resource.view()}];
      offer = {label, amount.resource, offer.nodes + 1, std::max(offer.mostPerNode, amount.value)};
    }
  }
  std::vector<ModelOffer> sorted;
  sorted.reserve(offers.size());
  for (const auto& [key, offer] : offers) sorted.push_back(offer);
  return sorted;
}

std::set<std::string> Overview::nodeLabelKeys() const {
  std::set<std::string> keys;
  for (const auto& [name, node] : context_.topologies.nodes()) {
    for (const model::Label& label : node.labels) keys.insert(label.key.str());
  }
  return keys;
}

std::vector<std::string> Overview::podPriorityClasses() const { return context_.priorities.names(); }

std::vector<std::string> Overview::workloadPriorityClasses() const {
  std::vector<std::string> names;
  for (const auto& [name, listed] : admission_.catalog().priorityClasses) names.push_back(name);
  return names;
}

}  // namespace muster::control
