#pragma once

#include "control/outbox.h"
#include "control/records.h"
#include "control/timed_engine.h"

namespace muster::control {

struct QueueEntry {
  StatusHolder object;
  dialect::QueueSpec spec;
  // Its own, or one of its place in the tree. The engine has exactly the queues with none.
  std::string problem;
};

// Every dialect's queues, checked as one tree.
class QueueIndex {
 public:
  QueueIndex(TimedEngine& engine, Outbox& outbox) : engine_(engine), outbox_(outbox) {}

  void set(ObjectRef ref, dialect::QueueSpec spec, const manifest::Value& status);
  void remove(const Symbol& id);
  // Replaces all the queues that admit workloads. Their owner has checked them, and writes their status.
  void setAdmitting(std::vector<model::Queue> queues);
  void setNamespaceDefault(const Symbol& namespaceName, const Symbol& volcanoQueue);
  // Hands changes to the engine. Returns whether groups must look their queues up again.
  bool commit();
  bool changed() const { return changed_ || lookupsChanged_; }

  // The id that a name stands for. It is empty for the default queue, and may be of a queue that does not exist.
  Symbol resolve(const dialect::QueueName& name, const Symbol& namespaceName) const;
  const QueueEntry* find(const Symbol& id) const;
  // Whether the queue is open, and it and its ancestors have limits of at least that much.
  bool admits(const Symbol& id, const model::Resources& least) const;
  std::map<Symbol, QueueEntry>& entries() { return entries_; }

 private:
  std::string problemOf(const QueueEntry& entry) const;

  TimedEngine& engine_;
  Outbox& outbox_;
  std::map<Symbol, QueueEntry> entries_;
  std::map<Symbol, QueueEntry> admitting_;
  HashMap<Symbol, Symbol> namespaceDefaults_;
  bool changed_ = false;
  bool lookupsChanged_ = false;
};

// "team-a" for "kai/team-a"; "default" for the default queue.
std::string_view queueNameOf(const Symbol& id);

}  // namespace muster::control
