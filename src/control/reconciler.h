#pragma once

#include <optional>
#include <set>

#include "control/confinement.h"
#include "dialect/core/priorities.h"

namespace muster::control {

class Agenda;
class Groups;
class Outbox;
class Owners;
class PodForecasts;
class Pods;
class QueueIndex;
class Setbacks;
class TimedEngine;
class Topologies;

// The controller's parts outlive every reconciler.
struct Context {
  const Options& options;
  const Peers& peers;
  const Confinement& confinement;
  TimedEngine& engine;
  Outbox& outbox;
  Agenda& agenda;
  dialect::Priorities& priorities;
  QueueIndex& queues;
  Topologies& topologies;
  Owners& owners;
  Groups& groups;
  Pods& pods;
  Setbacks& setbacks;
  const Brakes& brakes;
  PodForecasts& forecasts;
  std::set<const Kind*> served;

  // Returns whether the cluster has that kind. A change is announced by peersChanged().
  bool serves(const Kind& kind) const { return served.contains(&kind); }
};

// A reconciler runs one lifecycle. It notes changes as they come, and writes only in prepare() and conclude().
class Reconciler {
 public:
  virtual ~Reconciler() = default;

  // This sees every object but pods and nodes. For a malformed one, record that and then throw InputError.
  virtual void observe(const ObjectRef& ref, const manifest::Value& object, Time arrival) = 0;
  // The uid is empty.
  virtual void forget(const ObjectRef& ref) = 0;
  // A pod came or changed. Keep this cheap: it is called for every pod of the cluster.
  virtual void observePod(const dialect::Pod& /*pod*/) {}
  virtual void forgetPod(const Symbol& /*namespaceName*/, std::string_view /*name*/) {}
  virtual void peersChanged() {}

  // This runs in each step, before queues and pods reach the engine.
  virtual void prepare(Time now) = 0;
  virtual void conclude(const model::Decisions& /*decisions*/, Time /*now*/) {}
  // Returns when prepare() should next run: any past time if there are changes, kNever at rest.
  virtual Time nextStep() const = 0;
  // See Controller::idle().
  virtual bool idle() const { return nextStep() == kNever; }
};

}  // namespace muster::control
