#include "control/queue_index.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/limits.h"
#include "dialect/volcano/volcano.h"

namespace muster::control {

std::string_view queueNameOf(const Symbol& id) {
  return id.empty() ? "default" : id.view().substr(id.view().find('/') + 1);
}

void QueueIndex::set(ObjectRef ref, dialect::QueueSpec spec, const manifest::Value& status) {
  const auto [found, added] = entries_.try_emplace(spec.queue.id);
  QueueEntry& entry = found->second;
  if (!added && entry.object.ref.uid == ref.uid) {
    spec.queue.created = entry.spec.queue.created;
  } else {
    entry.object = {.ref = std::move(ref)};
  }
  entry.object.seen = status;
  if (!added && entry.spec == spec) return;
  changed_ = true;
  lookupsChanged_ |= added || entry.spec.nodes != spec.nodes;
  if (!spec.notice.empty() && spec.notice != entry.spec.notice) outbox_.problem(entry.object.ref, spec.notice);
  entry.spec = std::move(spec);
}

void QueueIndex::remove(const Symbol& id) {
  if (entries_.erase(id) > 0) changed_ = lookupsChanged_ = true;
}

void QueueIndex::setAdmitting(std::vector<model::Queue> queues) {
  if (queues.empty() && admitting_.empty()) return;
  changed_ = true;
  admitting_.clear();
  for (model::Queue& queue : queues) {
    QueueEntry& entry = admitting_[queue.id];
    entry.spec.queue = std::move(queue);
  }
}

void QueueIndex::setNamespaceDefault(const Symbol& namespaceName, const Symbol& volcanoQueue) {
  if (volcanoQueue.empty()) {
    lookupsChanged_ |= namespaceDefaults_.erase(namespaceName) > 0;
  } else {
    lookupsChanged_ |= std::exchange(namespaceDefaults_[namespaceName], volcanoQueue) != volcanoQueue;
  }
}

std::string QueueIndex::problemOf(const QueueEntry& entry) const {
  if (!entry.spec.problem.empty()) return entry.spec.problem;
  std::vector<const QueueEntry*> path{&entry};
  while (!path.back()->spec.queue.parent.empty()) {
    const Symbol& parentId = path.back()->spec.queue.parent;
    const std::string_view relation = path.size() == 1 ? "parent" : "ancestor";
    const QueueEntry* parent = find(parentId);
    if (parent == nullptr) return fmt::format("its {} queue \"{}\" does not exist", relation, queueNameOf(parentId));
    if (std::ranges::count(path, parent) > 0) {
      std::string cycle;
      for (const QueueEntry* step : path) cycle += step->spec.queue.name + " -> ";
      return fmt::format("its parents form a cycle: {}{}", cycle, queueNameOf(parentId));
    }
    if (!parent->spec.problem.empty())
      return fmt::format("its {} queue \"{}\" is invalid", relation, queueNameOf(parentId));
    path.push_back(parent);
    if (path.size() > kMaxTreeDepth) return fmt::format("it is more than {} queues deep", kMaxTreeDepth);
  }
  return {};
}

bool QueueIndex::commit() {
  if (std::exchange(changed_, false)) {
    std::vector<model::Queue> usable;
    for (auto& [id, entry] : entries_) {
      std::string problem = problemOf(entry);
      if (problem != entry.problem) {
        lookupsChanged_ = true;
        if (!problem.empty()) outbox_.problem(entry.object.ref, problem);
        entry.problem = std::move(problem);
      }
      if (entry.problem.empty()) usable.push_back(entry.spec.queue);
    }
    for (const auto& [id, entry] : admitting_) usable.push_back(entry.spec.queue);
    engine_->setQueues(usable);
  }
  return std::exchange(lookupsChanged_, false);
}

Symbol QueueIndex::resolve(const dialect::QueueName& name, const Symbol& namespaceName) const {
  if (name.dialect == dialect::Dialect::Volcano && name.name.view() == dialect::volcano::kDefaultQueue) {
    const auto redirect = namespaceDefaults_.find(namespaceName);
    if (redirect != namespaceDefaults_.end() && redirect->second != name.name) {
      return dialect::queueId(name.dialect, redirect->second.view());
    }
  }
  const Symbol id = dialect::queueId(name.dialect, name.name.view());
  return name.optional && !entries_.contains(id) ? Symbol() : id;
}

const QueueEntry* QueueIndex::find(const Symbol& id) const {
  for (const auto* entries : {&entries_, &admitting_}) {
    if (const auto found = entries->find(id); found != entries->end()) return &found->second;
  }
  return nullptr;
}

bool QueueIndex::admits(const Symbol& id, const model::Resources& least) const {
  if (id.empty()) return true;
  const QueueEntry* entry = find(id);
  if (entry == nullptr || !entry->problem.empty() || !entry->spec.queue.open) return false;
  for (const model::Allowance& allowance : entry->spec.queue.allowances) {
    if (static_cast<double>(model::amountOf(least, allowance.resource.view())) > allowance.limit) return false;
  }
  return admits(entry->spec.queue.parent, least);
}

}  // namespace muster::control
