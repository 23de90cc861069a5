#pragma once

#include "control/admission/admission.h"
#include "control/evictions.h"
#include "control/reconciler.h"
#include "control/reporter.h"

namespace muster::control {

class AttemptTracker;

struct Controller::Parts {
  explicit Parts(Options chosen);

  void read(const ObjectRef& ref, const manifest::Value& object, Time arrival);
  void recordMalformed(const ObjectRef& ref, const manifest::Value& object, Time arrival, const std::string& problem);
  void readPodGroup(const ObjectRef& ref, const manifest::Value& object, Time arrival);
  void forget(const Kind& kind, const Symbol& namespaceName, std::string_view name);
  void setPod(dialect::Pod pod);
  void setNode(model::Node node);
  void removePod(const Symbol& namespaceName, std::string_view name);
  Time commitChanges(Time now, bool leading);
  void commitPods(Time now);
  void decide(Time now);
  Step takeStep();
  bool hasChanges() const {
    return nodesChanged || !agenda.empty() || groups.changed() || budgets.changed() || queues.changed() ||
           topologies.changed() || priorities.changed() || confinement.changed() || brakes.changed();
  }

  Options options;
  Peers peers;
  Confinement confinement{options};
  TimedEngine engine;
  Agenda agenda;
  Outbox outbox;
  Priorities priorities;
  Owners owners{agenda, outbox};
  QueueIndex queues{engine, outbox};
  Topologies topologies{engine};
  Budgets budgets;
  Brakes brakes{options, engine, outbox};
  Groups groups{options, engine, agenda, outbox, brakes, priorities, queues, topologies};
  Pods pods;
  Evictions evictions{agenda, outbox, owners, pods, brakes};
  Reporter reporter{engine, outbox, queues, groups, pods};
  Context context{options, peers,      confinement, engine, outbox, agenda, priorities,
                  queues,  topologies, owners,      groups, pods,   brakes};
  std::vector<std::unique_ptr<Reconciler>> reconcilers;
  // Among them.
  Admission* admission = nullptr;
  Reconciler* nodeCare = nullptr;
  AttemptTracker* attempts = nullptr;

  bool nodesChanged = false;
  bool deciding = false;
  bool admissionReportsFirst = false;
  Time firstStep = kNever;
  Time lastStep = 0;
  // The last problem reported for each malformed object, by kind, namespace and name.
  std::map<std::tuple<const Kind*, Symbol, std::string>, std::string> malformed;
};

}  // namespace muster::control
