#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "control/writes.h"
#include "dialect/core/pod.h"
#include "dialect/history/attempt.h"
#include "model/queue.h"

namespace muster::dialect {
struct AttemptProgress;
struct Notice;
namespace kueue {
struct Config;
}
}  // namespace muster::dialect

namespace muster::control {

using dialect::Attempt;

class Brakes;
class GangTimers;
class Overview;

struct Options {
  model::Settings settings;
  // The controller schedules the pods that name one of these. With no name, it schedules all.
  std::vector<std::string> schedulerNames;
  // This gives steady nanoseconds for engineSeconds(), and may be null.
  int64_t (*stopwatch)() = nullptr;
  // Null stands for Kueue's defaults.
  std::shared_ptr<const dialect::kueue::Config> kueue;
  // These label selectors, as kubectl takes them, choose the part of the cluster to act on. An empty one takes all.
  std::string nodeSelector;
  std::string namespaceSelector;
  // The eviction brake's limit is in accelerators, and automatic if unset. See control/brakes.h.
  std::optional<int64_t> maxEvicted;
  // Accelerator work in the default queue waits.
  bool requireQueue = false;
  // The actions in the settings are those of the Volcano that muster has replaced.
  bool followsVolcano = false;
  // The driver can ask the API server what it would make of a pod.
  bool triesPods = false;
  // The driver can read a pod's events and its log.
  bool readsPods = false;
  // A Job's pod on a silent node is ended this long before Kubernetes would delete it, which the Job would count.
  Duration headStart = 0;
  // The API server is known to let a pod tolerate the taints of the extended resources that it asks for.
  bool addsTolerations = false;
  // No more binds than this are unsettled at a time. The rest wait for moreWrites(), in far less memory.
  size_t mostBindsUnderWay = SIZE_MAX;
  // No more creations of Workloads than this are unsettled at a time. The rest go in order of priority.
  size_t mostCreatesUnderWay = SIZE_MAX;
  // This many of the latest queued jobs and Workloads are kept as they were read. The rest are packed.
  size_t mostObjectsUnpacked = 512;
  // A write that nothing waits for is put off for this long, and longer while other writes are under way.
  Duration choreDelay = 0;
  // This is told of each attempt as it ends. If it is null, none is tracked.
  std::function<void(const Attempt&)> onAttempt;
  // Of the attempts that are over when the controller first sees them, onAttempt normally hears only those that an
  // earlier leader may have missed. With this, it hears of all.
  bool allPastAttempts = false;
  // The driver calls takeProgress() from time to time. This needs onAttempt.
  bool keepsHistory = false;
  // This is told when a job that asks for notices starts, is evicted, fails or ends. It needs onAttempt.
  std::function<void(const dialect::Notice&)> onNotice;
};

// These other programs are active in the cluster. muster leaves their jobs to them, and only schedules the pods.
struct Peers {
  bool kueue = false;
  bool jobSet = false;
  // A cluster autoscaler runs.
  bool autoscaler = false;

  bool operator==(const Peers&) const = default;
};

struct Step {
  // Answer each with settle(). Until then, and until the object shows it, the controller counts it as done.
  std::vector<Write> writes;
  // Each is given once, when it arises.
  std::vector<Problem> problems;
  // Answer each with setOwner() or ownerUnreadable().
  std::vector<OwnerRequest> wantedOwners;
  // Answer each with answerTrial().
  std::vector<PodTrial> trials;
  // Answer each with answerEvents().
  std::vector<ObjectRef> wantedEvents;
  // These need no answer.
  std::vector<LogRequest> wantedLogs;
};

struct Membership {
  // This names the PodGroup, or the workload or pod that stands for one. Another scheduler's pod has none.
  std::string group;
  // This is the name that users know, and "default" for the default queue.
  std::string queue;
  // This is the id in QueueState.
  Symbol queueId;
};

// A job's place in Kueue's queues.
struct Queueing {
  enum class Stage { Waiting, Reserved, Admitted, Finished };

  Stage stage = Stage::Waiting;
  std::string workload;
  std::string localQueue;
  // This is empty while the LocalQueue leads nowhere.
  std::string clusterQueue;
  // This is the id in QueueState.
  Symbol queueId;
  // The job was granted these flavors.
  std::vector<std::string> flavors;
  int pods = 0;
  Time created = 0;
  // The kind is null for a Workload without a job.
  ObjectRef job;
  // This is the engine's id of the Workload, if it has one.
  model::GangId gang = model::kNone;
  // This says why the job is not admitted, or how it finished.
  model::Advice advice;
};

// A PodGroup whose pods are made only once its queue takes it, and whose queue does not.
struct UnacceptedGroup {
  Membership membership;
  int pods = 0;
  std::string reason;
};

// A pod is on a node that does not answer.
struct Silence {
  // This names both.
  std::string problem;
  // This says when muster gives the pod up, or else why it does not and what a person can do.
  std::string outlook;
};

// The controller turns objects and the time into writes. It does no I/O, and its work follows what changed.
// Give it every change of an instant, in any order, then call step().
class Controller {
 public:
  explicit Controller(const Options& options);
  Controller& operator=(Controller&& other) noexcept;
  ~Controller();

  // Adds or replaces an object. One without a creationTimestamp counts as created at `arrival`.
  // A malformed one throws InputError with its line, after being recorded as unusable: the caller may carry on.
  void apply(const Kind& kind, const manifest::Value& object, Time arrival = 0);
  void remove(const Kind& kind, std::string_view namespaceName, std::string_view name);

  // These do the same for objects that are decoded already.
  void setPod(dialect::Pod pod);
  void removePod(const Symbol& namespaceName, std::string_view name);
  void setNode(model::Node node);
  void removeNode(const Symbol& name);

  // Adds an owner of a kind that kinds() does not list. The object needs apiVersion and kind.
  void setOwner(const manifest::Value& object, Time arrival = 0);
  void ownerUnreadable(const OwnerRequest& request);
  bool awaitsOwner(const OwnerRequest& request) const;

  // The status is that of HTTP, and 0 without a reply. The pod is null unless the server accepted it.
  void answerTrial(uint64_t id, int status, const manifest::Value& pod, std::string_view message);
  // The list is empty if the pod's events cannot be read.
  void answerEvents(const ObjectRef& pod, std::span<const manifest::Value> events);
  void setPeers(const Peers& peers);
  // Says whether the cluster has that kind. A job that names a queue is left alone until there are Workloads.
  void setServed(const Kind& kind, bool served);

  Brakes& brakes();
  GangTimers& gangTimers();
  Overview overview();

  Step step(Time now);
  // Runs the part of step() that comes before the engine decides.
  Step reconcile(Time now);
  // Digests the changes so far, so that a standby's first step() is quick. The result holds no writes.
  Step catchUp(Time now);
  void settle(WriteId id, WriteOutcome outcome, std::string_view detail = {});
  // Returns what has become ready since the last step, without deciding again.
  Step moreWrites();
  // Counts the binds that are decided, and wait for others to be settled.
  size_t unsentBinds() const;
  // Returns when step() should next run if nothing changes. That may be in the past, and is kNever once at rest.
  Time nextStep() const;
  // Returns whether the steps to come are all routine, which could go on for ever: samples of past use, or a write that
  // keeps failing.
  bool idle() const;

  // Reports cost nothing, and there are none, until this is called.
  void keepReports();
  // Returns up to about `limit` reports, the latest word on each object. They are worked out only when taken.
  std::vector<Report> takeReports(Time now, size_t limit);
  // Returns when takeReports() next has something, or kNever.
  Time nextReport() const;
  // The report did not arrive. It comes again later, if it still holds.
  void reportFailed(const Report& report);

  // These describe the state as of the last step(). An unknown pod gives empty answers.
  Membership membership(const Symbol& namespaceName, std::string_view pod) const;
  model::Explanation explain(const Symbol& namespaceName, std::string_view pod);
  model::Advice advise(const Symbol& namespaceName, std::string_view pod);
  // This is absent unless the pod is on a silent node.
  std::optional<Silence> silenceOf(const Symbol& namespaceName, std::string_view pod) const;
  // Returns the nodes that are kept for the pod's gang.
  std::vector<Symbol> sparesOf(const Symbol& namespaceName, std::string_view pod) const;
  // Returns, in order of name, every node that could take this pending pod now, its gang aside.
  std::vector<Symbol> feasibleNodes(const Symbol& namespaceName, std::string_view pod);
  std::optional<UnacceptedGroup> unacceptedGroup(const Kind& kind, const Symbol& namespaceName,
                                                 std::string_view name) const;
  // Returns the names, in order, of the pods of a PodGroup or beneath a workload.
  std::vector<std::string> podsOf(const Kind& kind, const Symbol& namespaceName, std::string_view name) const;
  // These return null for an unknown name. The result is valid until the next change.
  const dialect::Pod* findPod(const Symbol& namespaceName, std::string_view name) const;
  const model::Node* findNode(const Symbol& name) const;
  std::vector<model::QueueState> queues();
  model::GpuCounts gpuCounts();
  // Counts the GPUs that the pod has through claims. A shared claim counts for one of its pods.
  int64_t claimedGpus(const Symbol& namespaceName, std::string_view pod) const;
  // This takes a job, a plain pod or a Workload, and is absent for one in no queue of Kueue's. Advice costs a pass over
  // its queue.
  std::optional<Queueing> queueing(const Kind& kind, const Symbol& namespaceName, std::string_view name,
                                   bool withAdvice = false);
  // Says in short why the object awaits admission. The message is empty if it does not.
  model::Explanation explainWaiting(const Kind& kind, const Symbol& namespaceName, std::string_view name);
  // Counts the evicted Workloads by reason.
  std::map<std::string, int64_t> workloadEvictions() const;
  // This is empty without Options::onAttempt, and costs a pass over all pods.
  std::vector<Attempt> runningAttempts();
  // Returns the attempts that have ended since the last call, and then all that run on accelerators. It needs
  // Options::keepsHistory.
  std::vector<dialect::AttemptProgress> takeProgress(Time now);
  // Returns the wall time spent inside the engine on changes and decisions.
  double engineSeconds() const;
  // Throws std::logic_error if the engine's accounts disagree with a recount. Tests call this.
  void checkInvariants();

  // Past use must be kept across a restart. Restoring throws InputError.
  manifest::Value usageHistory() const;
  void restoreUsageHistory(const manifest::Value& stored);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace muster::control
