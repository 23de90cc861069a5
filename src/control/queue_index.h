#pragma once

#include <map>

#include "control/outbox.h"
#include "control/records.h"
#include "control/timed_engine.h"
#include "dialect/translate/queue_directory.h"

namespace muster::control {

using dialect::queueNameOf;

// This keeps the engine's queues up to date, and knows the object behind each whose status the Reporter writes.
class QueueIndex {
 public:
  QueueIndex(TimedEngine& engine, Outbox& outbox) : engine_(engine), outbox_(outbox) {}

  void set(ObjectRef ref, dialect::QueueSpec spec, const manifest::Value& status);
  void remove(const Symbol& id);
  // This replaces all the queues that admit workloads. Their owner has checked them, and writes their status.
  void setAdmitting(std::vector<model::Queue> queues) { directory_.setAdmitting(std::move(queues)); }
  void setNamespace(const Symbol& name, const manifest::Value& object) { directory_.setNamespace(name, object); }
  // This hands changes to the engine, and returns whether groups must look their queues up again.
  bool commit();
  bool changed() const { return directory_.changed(); }

  const dialect::QueueDirectory& directory() const { return directory_; }
  std::map<Symbol, StatusHolder>& objects() { return objects_; }

 private:
  TimedEngine& engine_;
  Outbox& outbox_;
  dialect::QueueDirectory directory_;
  std::map<Symbol, StatusHolder> objects_;
};

}  // namespace muster::control
