#pragma once

#include "control/evictions.h"
#include "control/reporter.h"

namespace muster::control {

struct Controller::Parts {
  explicit Parts(const Options& options)
      : engine(options.settings, options.stopwatch),
        outbox(options.live),
        budgets(engine, options.live),
        pods(options, engine, agenda, outbox, priorities, owners, groups, budgets) {}

  void read(const ObjectRef& ref, const manifest::Value& object, Time arrival);
  void recordMalformed(const ObjectRef& ref, const manifest::Value& object, Time arrival, const std::string& problem);
  void readPodGroup(const ObjectRef& ref, const manifest::Value& object, Time arrival);
  void forget(const Kind& kind, const Symbol& namespaceName, std::string_view name);
  void decide(Time now);
  bool hasChanges() const {
    return nodesChanged || !agenda.empty() || groups.changed() || budgets.changed() || queues.changed() ||
           topologies.changed() || priorities.changed();
  }

  TimedEngine engine;
  Agenda agenda;
  Outbox outbox;
  Priorities priorities;
  Owners owners{agenda, outbox};
  QueueTree queues{engine, outbox};
  Topologies topologies{engine};
  Budgets budgets;
  Groups groups{engine, agenda, outbox, priorities, queues, topologies};
  Pods pods;
  Evictions evictions{agenda, outbox, owners, pods};
  Reporter reporter{engine, outbox, queues, groups, pods};

  bool nodesChanged = false;
  bool deciding = false;
  Time firstStep = kNever;
  Time lastStep = 0;
  // The last problem reported for each malformed object, by kind, namespace and name.
  std::map<std::tuple<const Kind*, Symbol, std::string>, std::string> malformed;
};

}  // namespace muster::control
