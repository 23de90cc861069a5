#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "base/time.h"

// A cluster and its work, as a seed makes them. Quotas are in GPUs, and a flavor is the pool of the same number.
namespace muster::promises {

inline constexpr int kAny = -1;
inline constexpr int kNoLimit = 1000;
inline constexpr int kDefaultQueue = 0;
inline constexpr int kNodeCpus = 32;
// No node is in this pool.
inline constexpr int kMissingPool = 9;
// KAI evicts no work of this priority or more.
inline constexpr int kNonPreemptible = 100;
inline constexpr std::array kPriorities{10, 50, 90, 125};

struct NodeSpec {
  // A silent node stops being ready and keeps its pods. A lost one is deleted with them, for good.
  enum class Mishap { None, Cordon, Drain, Silence, Loss };

  int pool = 0;
  int rack = 0;
  int gpus = 8;
  bool tainted = false;
  // Each pod that starts here fails after this long.
  Duration failsAfter = kNever;
  Mishap mishap = Mishap::None;
  Time closes = kNever;
  Time reopens = kNever;

  bool openAt(Time time) const { return time < closes || time >= reopens; }
};

enum class Family { Default, Kai, Volcano, Kueue };

struct Allotment {
  int guarantee = 0;
  int limit = kNoLimit;
  // A ClusterQueue lends no more than this to its cohort.
  int lends = kNoLimit;
};

struct QueueSpec {
  enum class Reclaim { Never, LowerPriority, Any };

  std::string name = "default";
  Family family = Family::Default;
  // Only a ClusterQueue in a world of two flavors has a second one.
  std::vector<Allotment> flavors{Allotment()};
  // This is a ClusterQueue's cohort, or a KAI queue's parent. It is 0 for none.
  int group = 0;
  Reclaim reclaim = Reclaim::Any;
  bool preempts = true;
  bool reclaimable = true;
  bool strict = false;
  // A Volcano queue without `deserved` is guaranteed its share by weight, which the checker does not work out.
  bool byWeight = false;
  int weight = 1;
};

inline bool hasParent(const QueueSpec& queue) { return queue.family == Family::Kai && queue.group != 0; }

struct Role {
  int count = 1;
  int minimum = 1;
  int gpus = 1;
  int cpus = 1;
  int pool = kAny;
  Duration runFor = 10 * kMinute;
};

struct JobSpec {
  // A BareWorkload is a Kueue Workload and its pods, with no job.
  enum class Form {
    Pod,
    Job,
    JobSet,
    KaiGroup,
    VolcanoGroup,
    CoschedulingGroup,
    BareWorkload,
    DaemonPod,
    Deployment,
    StatefulSet,
    LeaderWorkerSet,
    ElasticJob
  };
  // These can never start, for a selector, a pod's size or a field that muster cannot honour.
  enum class Flaw { None, NoSuchPool, TooLarge, Unsupported };

  Form form = Form::Job;
  int queue = kDefaultQueue;
  int priority = 50;
  Time arrives = 0;
  std::vector<Role> roles;
  Flaw flaw = Flaw::None;
  // It fits the nodes and the limits of an empty cluster.
  bool couldEverStart = true;
  bool declaresLimit = false;
  bool tolerates = false;
  bool onePerNode = false;
  bool oneRack = false;
  int budget = kAny;
  // This many more pods name its Workload. Each asks for `strayGpus`, which may be more than the template does.
  int strays = 0;
  int strayGpus = 0;
  Time straysArrive = 0;
  // A service or an elastic job wants this many pods from each time on. Its one role has the largest count, and a
  // minimum of one replica.
  std::map<Time, int> sizes;

  bool resizes() const { return !sizes.empty(); }
  int sizeAt(Time time) const;
  // This many of its pods come and go together.
  int podsPerReplica() const { return form == Form::LeaderWorkerSet ? 2 : 1; }
  int pods() const;
  int minimumGpus() const;
};

struct World {
  std::vector<NodeSpec> nodes;
  std::vector<QueueSpec> queues{QueueSpec()};
  std::vector<JobSpec> jobs;
  // Each disruption budget's minAvailable.
  std::vector<int> budgets;
  int flavors = 1;
  bool flavorsHaveTopology = false;
  // The KAI queues' parent has this limit, and the sum of their quotas.
  int parentLimit = kNoLimit;
  // The scheduler restarts at these times.
  std::vector<Time> restarts;
  Time ends = 5 * kHour;

  const QueueSpec& queueOf(int job) const { return queues[jobs[job].queue]; }
};

// Every object of a job has a name that holds this one.
std::string jobName(int job);
std::string nodeName(int node);
// An example is "j003 (Job in kai-1, priority 50, 2 of 3 pods with 4 GPUs)".
std::string describe(const World& world, int job);

World generate(unsigned seed);
// The mix of that seed, with services and elastic jobs that change their sizes.
World generateWithResizing(unsigned seed);
// These are all that `muster simulate -f` needs, except for restarts of the scheduler and lost nodes.
std::string manifestsOf(const World& world);

}  // namespace muster::promises
