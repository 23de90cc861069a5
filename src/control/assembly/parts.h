#pragma once

#include "control/admission/admission.h"
#include "control/attachments/coordinator.h"
#include "control/evictions.h"
#include "control/growth/growth.h"
#include "control/healing/healer.h"
#include "control/history/tracker.h"
#include "control/native_groups.h"
#include "control/pod_forecasts.h"
#include "control/reconciler.h"
#include "control/reporter.h"
#include "control/setbacks.h"

namespace muster::control {

struct Controller::Parts {
  explicit Parts(Options chosen);

  void read(const ObjectRef& ref, const manifest::Value& object, Time arrival);
  void recordMalformed(const ObjectRef& ref, const manifest::Value& object, Time arrival, const std::string& problem);
  void readOwner(const ObjectRef& ref, const manifest::Value& object, Time arrival, std::string_view problem);
  void readPodGroup(const ObjectRef& ref, const manifest::Value& object, Time arrival);
  void forget(const Kind& kind, const Symbol& namespaceName, std::string_view name);
  void setPod(dialect::Pod pod);
  void setNode(model::Node node);
  void removePod(const Symbol& namespaceName, std::string_view name);
  Time commitChanges(Time now, bool leading);
  void commitPods(Time now);
  void decide(Time now);
  Step takeStep();
  AttachmentHooks attachmentHooks();
  NativeGroups::Hooks nativeGroupHooks();
  Time nextDecision();
  bool hasChanges() const {
    return nodesChanged || !agenda.empty() || groups.changed() || budgets.changed() || queues.changed() ||
           topologies.changed() || priorities.changed() || confinement.changed() || brakes.changed() ||
           forecastRevision != forecasts.revision();
  }

  Options options;
  Peers peers;
  Confinement confinement{options};
  TimedEngine engine;
  Agenda agenda;
  Outbox outbox;
  dialect::Priorities priorities;
  Owners owners{agenda, outbox};
  QueueIndex queues{engine, outbox};
  Topologies topologies{engine};
  Budgets budgets{engine};
  Setbacks setbacks{engine, topologies};
  std::unique_ptr<Attachments> attachments = makeAttachments(engine, agenda, outbox, topologies, attachmentHooks());
  Brakes brakes{options, engine, outbox};
  dialect::Directories directories{priorities, queues.directory(), topologies.directory()};
  Groups::QuotaCheck quotaCheck = [this](const TrackedPod& pod, bool needsQueue) {
    return admission->obstacleTo(pod, needsQueue);
  };
  PodForecasts forecasts{options, outbox};
  Groups groups{options, engine, agenda, outbox, brakes, directories, *attachments, forecasts, quotaCheck};
  NativeGroups nativeGroups{engine, agenda, outbox, priorities, nativeGroupHooks()};
  Pods pods{options, confinement, engine,  agenda,       outbox,   priorities,
            owners,  groups,      budgets, *attachments, setbacks, nativeGroups};
  Evictions evictions{engine, agenda, outbox, owners, pods, brakes};
  Reporter reporter{engine, outbox,
                    queues, groups,
                    pods,   [this](const TrackedPod& record, Time now) { return growth->requestOf(record, now); }};
  Context context{options,    peers,  confinement, engine, outbox,   agenda, priorities, queues,
                  topologies, owners, groups,      pods,   setbacks, brakes, forecasts};
  std::unique_ptr<Reconciler> jobSets;
  std::unique_ptr<Reconciler> provisioning;
  std::unique_ptr<QueuedJobs> admission;
  std::unique_ptr<Reconciler> successors;
  std::unique_ptr<Reconciler> stopMarks;
  // This is null without Options::onAttempt.
  std::unique_ptr<AttemptTracker> attempts;
  std::unique_ptr<Reconciler> nodeCare;
  std::unique_ptr<Growth> growth;
  Healer healer{context, evictions};
  // These are all of the above, the attachments, the forecasts and the native groups, in the order in which they act.
  std::vector<Reconciler*> reconcilers;

  uint64_t forecastRevision = 0;
  bool nodesChanged = false;
  bool deciding = false;
  bool admissionReportsFirst = false;
  Time firstStep = kNever;
  Time lastStep = 0;
  // This holds the last problem reported for each malformed object, by kind, namespace and name.
  std::map<std::tuple<const Kind*, Symbol, std::string>, std::string> malformed;
};

}  // namespace muster::control
