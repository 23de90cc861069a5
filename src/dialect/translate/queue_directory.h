#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/hash_map.h"
#include "dialect/queue.h"

namespace muster::dialect {

struct CheckedQueue {
  QueueSpec spec;
  // This is the queue's own problem, or one of its place in the tree. The engine has exactly the queues with none.
  std::string problem;
};

// Every dialect's queues, checked as one tree.
class QueueDirectory {
 public:
  // What a check found.
  struct Changes {
    // The engine must be given usable() again.
    bool queues = false;
    // Groups must look their queues up again.
    bool lookups = false;
    // These queues have a new problem.
    std::vector<const CheckedQueue*> broken;
  };

  void set(QueueSpec spec);
  void remove(const Symbol& id);
  // This replaces all the queues that admit workloads. Their owner has checked them.
  void setAdmitting(std::vector<model::Queue> queues);
  // A namespace may send the work of a default queue to another. The object is null for one that is gone.
  void setNamespace(const Symbol& name, const manifest::Value& object);
  bool changed() const { return changed_ || lookupsChanged_; }
  Changes check();
  std::vector<model::Queue> usable() const;

  // The id is empty for the default queue, and may be of a queue that does not exist.
  Symbol resolve(const QueueName& name, const Symbol& namespaceName) const;
  const CheckedQueue* find(const Symbol& id) const;
  // This says why no work can start in the queue, and is empty if some can.
  std::string obstacleOf(const Symbol& id) const;
  // This holds if the queue is open, and it and its ancestors have limits of at least that much.
  bool admits(const Symbol& id, const model::Resources& least) const;
  // The facts point into the states.
  HashMap<Symbol, QueueFacts> facts(const std::vector<model::QueueState>& states) const;

 private:
  std::string problemOf(const CheckedQueue& entry) const;

  std::map<Symbol, CheckedQueue> entries_;
  std::map<Symbol, CheckedQueue> admitting_;
  HashMap<Symbol, Symbol> namespaceDefaults_;
  bool changed_ = false;
  bool lookupsChanged_ = false;
};

// This is "team-a" for "kai/team-a", and "default" for the default queue.
std::string_view queueNameOf(const Symbol& id);

}  // namespace muster::dialect
