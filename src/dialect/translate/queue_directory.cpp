#include "dialect/translate/queue_directory.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/limits.h"
#include "dialect/volcano/volcano.h"

namespace muster::dialect {

std::string_view queueNameOf(const Symbol& id) {
  return id.empty() ? "default" : id.view().substr(id.view().find('/') + 1);
}

void QueueDirectory::set(QueueSpec spec) {
  const auto [found, added] = entries_.try_emplace(spec.queue.id);
  CheckedQueue& entry = found->second;
  if (!added && entry.spec == spec) return;
  changed_ = true;
  lookupsChanged_ |= added || entry.spec.nodes != spec.nodes;
  entry.spec = std::move(spec);
}

void QueueDirectory::remove(const Symbol& id) {
  if (entries_.erase(id) > 0) changed_ = lookupsChanged_ = true;
}

void QueueDirectory::setAdmitting(std::vector<model::Queue> queues) {
  if (queues.empty() && admitting_.empty()) return;
  changed_ = true;
  admitting_.clear();
  for (model::Queue& queue : queues) {
    CheckedQueue& entry = admitting_[queue.id];
    entry.spec.queue = std::move(queue);
  }
}

void QueueDirectory::setNamespace(const Symbol& name, const manifest::Value& object) {
  const Symbol volcanoQueue = object["metadata"]["annotations"][volcano::kQueueAnnotation].text();
  if (volcanoQueue.empty()) {
    lookupsChanged_ |= namespaceDefaults_.erase(name) > 0;
  } else {
    lookupsChanged_ |= std::exchange(namespaceDefaults_[name], volcanoQueue) != volcanoQueue;
  }
}

std::string QueueDirectory::problemOf(const CheckedQueue& entry) const {
  if (!entry.spec.problem.empty()) return entry.spec.problem;
  std::vector<const CheckedQueue*> path{&entry};
  while (!path.back()->spec.queue.parent.empty()) {
    const Symbol& parentId = path.back()->spec.queue.parent;
    const std::string_view relation = path.size() == 1 ? "parent" : "ancestor";
    const CheckedQueue* parent = find(parentId);
    if (parent == nullptr) return fmt::format("its {} queue \"{}\" does not exist", relation, queueNameOf(parentId));
    if (std::ranges::count(path, parent) > 0) {
      std::string cycle;
      for (const CheckedQueue* step : path) cycle += step->spec.queue.name + " -> ";
      return fmt::format("its parents form a cycle: {}{}", cycle, queueNameOf(parentId));
    }
    if (!parent->spec.problem.empty())
      return fmt::format("its {} queue \"{}\" is invalid", relation, queueNameOf(parentId));
    path.push_back(parent);
    if (path.size() > kMaxTreeDepth) return fmt::format("it is more than {} queues deep", kMaxTreeDepth);
  }
  return {};
}

QueueDirectory::Changes QueueDirectory::check() {
  Changes changes{.queues = changed_, .lookups = lookupsChanged_};
  changed_ = lookupsChanged_ = false;
  if (!changes.queues) return changes;
  for (auto& [id, entry] : entries_) {
    std::string problem = problemOf(entry);
    if (problem == entry.problem) continue;
    changes.lookups = true;
    if (!problem.empty()) changes.broken.push_back(&entry);
    entry.problem = std::move(problem);
  }
  return changes;
}

std::vector<model::Queue> QueueDirectory::usable() const {
  std::vector<model::Queue> queues;
  for (const auto* entries : {&entries_, &admitting_}) {
    for (const auto& [id, entry] : *entries) {
      if (entry.problem.empty()) queues.push_back(entry.spec.queue);
    }
  }
  return queues;
}

Symbol QueueDirectory::resolve(const QueueName& name, const Symbol& namespaceName) const {
  if (name.dialect == Dialect::Volcano && name.name.view() == volcano::kDefaultQueue) {
    const auto redirect = namespaceDefaults_.find(namespaceName);
    if (redirect != namespaceDefaults_.end() && redirect->second != name.name) {
      return queueId(name.dialect, redirect->second.view());
    }
  }
  const Symbol id = queueId(name.dialect, name.name.view());
  return name.optional && !entries_.contains(id) ? Symbol() : id;
}

const CheckedQueue* QueueDirectory::find(const Symbol& id) const {
  for (const auto* entries : {&entries_, &admitting_}) {
    if (const auto found = entries->find(id); found != entries->end()) return &found->second;
  }
  return nullptr;
}

bool QueueDirectory::admits(const Symbol& id, const model::Resources& least) const {
  if (id.empty()) return true;
  const CheckedQueue* entry = find(id);
  if (entry == nullptr || !entry->problem.empty() || !entry->spec.queue.open) return false;
  for (const model::Allowance& allowance : entry->spec.queue.allowances) {
    if (static_cast<double>(model::amountOf(least, allowance.resource.view())) > allowance.limit) return false;
  }
  return admits(entry->spec.queue.parent, least);
}

std::string QueueDirectory::obstacleOf(const Symbol& id) const {
  if (id.empty()) return {};
  const CheckedQueue* queue = find(id);
  if (queue == nullptr) return fmt::format("queue \"{}\" does not exist", queueNameOf(id));
  return queue->problem.empty() ? "" : fmt::format("queue \"{}\" is invalid: {}", queueNameOf(id), queue->problem);
}

HashMap<Symbol, QueueFacts> QueueDirectory::facts(const std::vector<model::QueueState>& states) const {
  HashMap<Symbol, QueueFacts> all;
  for (const model::QueueState& state : states) all[state.id].state = &state;
  for (const auto& [id, entry] : entries_) {
    all[id].problem = entry.problem;
    all[entry.spec.queue.parent].children.push_back(entry.spec.queue.name);
  }
  return all;
}

}  // namespace muster::dialect
