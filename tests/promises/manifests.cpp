// Writes a world as the manifests that its users would apply.
#include <fmt/core.h>

#include "manifest/json.h"
#include "promises/world.h"

namespace muster::promises {
namespace {

using manifest::Value;

constexpr std::string_view kGpuResource = "nvidia.com/gpu";
constexpr std::string_view kKueueApi = "kueue.x-k8s.io/v1beta2";
// This many CPUs are no limit.
constexpr int kAmpleCpus = 10'000;

std::string inSeconds(Duration duration) { return fmt::format("{}s", duration / kSecond); }
std::string poolName(int pool) { return fmt::format("pool-{}", pool); }
std::string className(int priority) { return fmt::format("p{}", priority); }
std::string roleName(int role) { return fmt::format("r{}", role); }
Value& labelsOf(Value& object) { return object.at("metadata").at("labels"); }
Value& annotationsOf(Value& object) { return object.at("metadata").at("annotations"); }

Value objectOf(std::string_view apiVersion, std::string_view kind, std::string_view name, Time arrives = 0) {
  Value object = Value::object({{"apiVersion", apiVersion}, {"kind", kind}});
  object.at("metadata").at("name") = name;
  if (arrives > 0) annotationsOf(object).at("muster.dev/arrive-at") = inSeconds(arrives);
  return object;
}

Value nodeObject(const NodeSpec& node, int index, Time arrives) {
  Value object = objectOf("v1", "Node", nodeName(index), arrives);
  labelsOf(object) = Value::object({{"kubernetes.io/hostname", nodeName(index)},
                                    {"pool", poolName(node.pool)},
                                    {"rack", fmt::format("rack-{}", node.rack)}});
  object.at("status").at("allocatable") = Value::object({{"cpu", kNodeCpus}, {std::string(kGpuResource), node.gpus}});
  if (node.tainted) object.at("spec").at("taints").push(Value::object({{"key", "special"}, {"effect", "NoSchedule"}}));
  if (node.failsAfter != kNever) annotationsOf(object).at("muster.dev/fail-after") = inSeconds(node.failsAfter);
  if (node.openAt(arrives)) return object;
  if (node.mishap == NodeSpec::Mishap::Silence) {
    object.at("status").at("conditions").push(Value::object({{"type", "Ready"}, {"status", "Unknown"}}));
    return object;
  }
  object.at("spec").at("unschedulable") = true;
  if (node.mishap == NodeSpec::Mishap::Drain) annotationsOf(object).at("muster.dev/drain-by") = inSeconds(arrives);
  return object;
}

Value kaiQueueObject(std::string_view name, const Allotment& gpus, int weight) {
  const auto amounts = [&](int quota, int limit) {
    return Value::object({{"quota", quota}, {"limit", limit == kNoLimit ? -1 : limit}, {"overQuotaWeight", weight}});
  };
  Value object = objectOf("scheduling.run.ai/v2", "Queue", name);
  object.at("spec").at("resources") = Value::object({{"gpu", amounts(gpus.guarantee, gpus.limit)},
                                                     {"cpu", amounts(-1, kNoLimit)},
                                                     {"memory", amounts(-1, kNoLimit)}});
  return object;
}

Value volcanoQueueObject(const QueueSpec& queue) {
  Value object = objectOf("scheduling.volcano.sh/v1beta1", "Queue", queue.name);
  Value& spec = object.at("spec") = Value::object({{"weight", queue.weight}, {"reclaimable", queue.reclaimable}});
  const Allotment& gpus = queue.flavors[0];
  if (!queue.byWeight)
    spec.at("deserved") = Value::object({{std::string(kGpuResource), gpus.guarantee}, {"cpu", kAmpleCpus}});
  if (gpus.limit != kNoLimit) spec.at("capability").at(kGpuResource) = gpus.limit;
  return object;
}

Value clusterQueueObject(const QueueSpec& queue) {
  static constexpr std::array kReclaims{"Never", "LowerPriority", "Any"};
  Value group = Value::object({{"coveredResources", Value::array({"cpu", kGpuResource})}});
  for (int flavor = 0; flavor < std::ssize(queue.flavors); ++flavor) {
    const Allotment& allotment = queue.flavors[flavor];
    Value gpus = Value::object({{"name", kGpuResource}, {"nominalQuota", allotment.guarantee}});
    if (allotment.limit != kNoLimit) gpus.at("borrowingLimit") = allotment.limit - allotment.guarantee;
    if (allotment.lends != kNoLimit) gpus.at("lendingLimit") = allotment.lends;
    const Value cpus = Value::object({{"name", "cpu"}, {"nominalQuota", kAmpleCpus}});
    group.at("flavors").push(Value::object({{"name", poolName(flavor)}, {"resources", Value::array({cpus, gpus})}}));
  }
  Value object = objectOf(kKueueApi, "ClusterQueue", queue.name);
  Value& spec = object.at("spec");
  spec.at("namespaceSelector") = Value::object();
  spec.at("resourceGroups").push(group);
  spec.at("queueingStrategy") = queue.strict ? "StrictFIFO" : "BestEffortFIFO";
  spec.at("preemption") = Value::object({{"reclaimWithinCohort", kReclaims[static_cast<size_t>(queue.reclaim)]},
                                         {"withinClusterQueue", queue.preempts ? "LowerPriority" : "Never"}});
  if (queue.group != 0) spec.at("cohortName") = fmt::format("cohort-{}", queue.group);
  return object;
}

class Writer {
 public:
  explicit Writer(const World& world) : world_(world) {}

  std::string write() {
    addNodes();
    addSettings();
    addQueues();
    for (int job = 0; job < std::ssize(world_.jobs); ++job) addJob(job);
    return text_;
  }

 private:
  using Form = JobSpec::Form;

  void add(const Value& object) { text_ += "---\n" + manifest::toJson(object) + "\n"; }

  void addNodes() {
    for (int index = 0; index < std::ssize(world_.nodes); ++index) {
      const NodeSpec& node = world_.nodes[index];
      add(nodeObject(node, index, 0));
      if (node.mishap == NodeSpec::Mishap::Loss) continue;
      if (node.closes != kNever) add(nodeObject(node, index, node.closes));
      if (node.reopens != kNever) add(nodeObject(node, index, node.reopens));
    }
  }

  void addSettings() {
    for (const int priority : kPriorities) {
      Value object = objectOf("scheduling.k8s.io/v1", "PriorityClass", className(priority));
      object.at("value") = priority;
      add(object);
    }
    Value topology = objectOf(kKueueApi, "Topology", "hall");
    for (const char* level : {"rack", "kubernetes.io/hostname"})
      topology.at("spec").at("levels").push(Value::object({{"nodeLabel", level}}));
    add(topology);
    for (int flavor = 0; flavor < world_.flavors; ++flavor) {
      Value object = objectOf(kKueueApi, "ResourceFlavor", poolName(flavor));
      if (world_.flavors > 1) object.at("spec").at("nodeLabels").at("pool") = poolName(flavor);
      if (world_.flavorsHaveTopology) object.at("spec").at("topologyName") = "hall";
      add(object);
    }
    for (size_t budget = 0; budget < world_.budgets.size(); ++budget) {
      Value object = objectOf("policy/v1", "PodDisruptionBudget", fmt::format("budget-{}", budget));
      object.at("spec").at("minAvailable") = world_.budgets[budget];
      object.at("spec").at("selector").at("matchLabels").at("budget") = std::to_string(budget);
      add(object);
    }
  }

  void addQueues() {
    Allotment parent{.limit = world_.parentLimit};
    for (const QueueSpec& queue : world_.queues) {
      if (queue.family == Family::Volcano) add(volcanoQueueObject(queue));
      if (queue.family == Family::Kai) {
        Value object = kaiQueueObject(queue.name, queue.flavors[0], queue.weight);
        if (queue.group != 0) object.at("spec").at("parentQueue") = "parent";
        if (queue.group != 0) parent.guarantee += queue.flavors[0].guarantee;
        add(object);
      }
      if (queue.family != Family::Kueue) continue;
      add(clusterQueueObject(queue));
      Value local = objectOf(kKueueApi, "LocalQueue", queue.name);
      local.at("spec").at("clusterQueue") = queue.name;
      add(local);
    }
    add(kaiQueueObject("parent", parent, 1));
  }

  Value podSpec(int job, const Role& role) const {
    const JobSpec& spec = world_.jobs[job];
    Value amounts = Value::object({{"cpu", std::to_string(role.cpus)}});
    if (role.gpus > 0) amounts.at(kGpuResource) = std::to_string(role.gpus);
    Value pod = Value::object(
        {{"schedulerName", "muster"}, {"restartPolicy", "Never"}, {"priorityClassName", className(spec.priority)}});
    const Value resources = Value::object({{"requests", amounts}, {"limits", amounts}});
    pod.at("containers").push(Value::object({{"name", "main"}, {"image", "work"}, {"resources", resources}}));
    if (role.pool != kAny) pod.at("nodeSelector").at("pool") = poolName(role.pool);
    if (spec.tolerates) pod.at("tolerations").push(Value::object({{"key", "special"}, {"operator", "Exists"}}));
    if (spec.declaresLimit) pod.at("activeDeadlineSeconds") = (role.runFor + kMinute) / kSecond;
    if (spec.flaw == JobSpec::Flaw::Unsupported) pod.at("workloadRef").at("name") = "other";
    if (spec.onePerNode) {
      Value term = Value::object({{"topologyKey", "kubernetes.io/hostname"}});
      term.at("labelSelector").at("matchLabels").at("job") = jobName(job);
      pod.at("affinity").at("podAntiAffinity").at("requiredDuringSchedulingIgnoredDuringExecution").push(term);
    }
    return pod;
  }

  // Turns the object into a pod of that role, or a template for one.
  Value asPod(Value object, int job, int role) const {
    const JobSpec& spec = world_.jobs[job];
    object.at("spec") = podSpec(job, spec.roles[role]);
    annotationsOf(object).at("muster.dev/run-for") = inSeconds(spec.roles[role].runFor);
    labelsOf(object).at("job") = jobName(job);
    if (spec.budget != kAny) labelsOf(object).at("budget") = std::to_string(spec.budget);
    if (spec.oneRack) annotationsOf(object).at("kueue.x-k8s.io/podset-required-topology") = "rack";
    if (spec.form == Form::KaiGroup) {
      annotationsOf(object).at("pod-group-name") = jobName(job);
      if (spec.roles.size() > 1) labelsOf(object).at("kai.scheduler/subgroup-name") = roleName(role);
    } else if (spec.form == Form::VolcanoGroup) {
      annotationsOf(object).at("scheduling.k8s.io/group-name") = jobName(job);
      annotationsOf(object).at("volcano.sh/task-spec") = roleName(role);
    } else if (spec.form == Form::CoschedulingGroup) {
      labelsOf(object).at("scheduling.x-k8s.io/pod-group") = jobName(job);
    }
    return object;
  }

  // Turns the object into a Job of that role, or a template for one.
  Value asJob(Value object, int job, int role) const {
    const Role& spec = world_.jobs[job].roles[role];
    object.at("spec") = Value::object({{"parallelism", spec.count},
                                       {"completions", spec.count},
                                       {"completionMode", spec.minimum == spec.count ? "Indexed" : "NonIndexed"},
                                       {"backoffLimit", world_.jobs[job].form == Form::JobSet ? 0 : 6},
                                       {"template", asPod({}, job, role)}});
    return object;
  }

  void addQueued(Value object, int job) {
    const QueueSpec& queue = world_.queueOf(job);
    const JobSpec& spec = world_.jobs[job];
    if (queue.family == Family::Kai) labelsOf(object).at("kai.scheduler/queue") = queue.name;
    if (queue.family == Family::Volcano) annotationsOf(object).at("scheduling.volcano.sh/queue-name") = queue.name;
    if (queue.family == Family::Kueue) labelsOf(object).at("kueue.x-k8s.io/queue-name") = queue.name;
    if (queue.family == Family::Kueue && spec.declaresLimit && spec.strays == 0) {
      const Duration longest = std::max(spec.roles.front().runFor, spec.roles.back().runFor);
      labelsOf(object).at("kueue.x-k8s.io/max-exec-time-seconds") = std::to_string((longest + kMinute) / kSecond);
    }
    add(object);
  }

  void addJob(int job) {
    const JobSpec& spec = world_.jobs[job];
    for (const auto& [at, size] : spec.sizes) addQueued(resizedObject(job, at, size), job);
    if (spec.resizes()) return;
    switch (spec.form) {
      case Form::Pod:
        return addQueued(asPod(objectOf("v1", "Pod", jobName(job), spec.arrives), job, 0), job);
      case Form::Job:
        return addPlainJob(job);
      case Form::JobSet:
        return addJobSet(job);
      case Form::BareWorkload:
        return addWorkload(job);
      case Form::DaemonPod:
        return addDaemonPod(job);
      default:
        return addGroup(job);
    }
  }

  // A service or an elastic job, as its owner applies it at that time.
  Value resizedObject(int job, Time at, int size) const {
    const JobSpec& spec = world_.jobs[job];
    if (spec.form == Form::ElasticJob) {
      Value object = asJob(objectOf("batch/v1", "Job", jobName(job), at), job, 0);
      annotationsOf(object).at("kueue.x-k8s.io/elastic-job") = "true";
      object.at("spec").at("parallelism") = size;
      return object;
    }
    Value pods = asPod({}, job, 0);
    pods.at("spec").at("restartPolicy") = "Always";
    const bool grouped = spec.form == Form::LeaderWorkerSet;
    Value object =
        grouped ? objectOf("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", jobName(job), at)
                : objectOf("apps/v1", spec.form == Form::Deployment ? "Deployment" : "StatefulSet", jobName(job), at);
    object.at("spec").at("replicas") = size / spec.podsPerReplica();
    if (grouped) {
      object.at("spec").at("leaderWorkerTemplate") =
          Value::object({{"size", spec.podsPerReplica()}, {"workerTemplate", pods}});
    } else {
      object.at("spec").at("template") = pods;
    }
    return object;
  }

  void addPlainJob(int job) {
    const JobSpec& spec = world_.jobs[job];
    const Role& role = spec.roles[0];
    Value object = asJob(objectOf("batch/v1", "Job", jobName(job), spec.arrives), job, 0);
    if (role.minimum > 1 && role.minimum < role.count)
      annotationsOf(object).at("kai.scheduler/batch-min-member") = std::to_string(role.minimum);
    if (spec.strays > 0) {
      addWorkload(job);
      labelsOf(object).at("kueue.x-k8s.io/prebuilt-workload-name") = jobName(job);
    }
    addQueued(object, job);
  }

  void addJobSet(int job) {
    const JobSpec& spec = world_.jobs[job];
    Value object = objectOf("jobset.x-k8s.io/v1alpha2", "JobSet", jobName(job), spec.arrives);
    object.at("spec").at("failurePolicy").at("maxRestarts") = 3;
    for (int role = 0; role < std::ssize(spec.roles); ++role) {
      const Value entry =
          Value::object({{"name", roleName(role)}, {"replicas", 1}, {"template", asJob({}, job, role)}});
      object.at("spec").at("replicatedJobs").push(entry);
    }
    addQueued(object, job);
  }

  void addGroup(int job) {
    const JobSpec& spec = world_.jobs[job];
    std::string_view api = "scheduling.x-k8s.io/v1alpha1";
    if (spec.form == Form::KaiGroup) api = "scheduling.run.ai/v2alpha2";
    if (spec.form == Form::VolcanoGroup) api = "scheduling.volcano.sh/v1beta1";
    Value object = objectOf(api, "PodGroup", jobName(job), spec.arrives);
    Value& group = object.at("spec");
    int minimum = 0;
    for (int role = 0; role < std::ssize(spec.roles); ++role) {
      const int least = spec.roles[role].minimum;
      minimum += least;
      if (spec.form == Form::VolcanoGroup) group.at("minTaskMember").at(roleName(role)) = least;
      if (spec.form == Form::KaiGroup && spec.roles.size() > 1)
        group.at("subGroups").push(Value::object({{"name", roleName(role)}, {"minMember", least}}));
      add(asJob(objectOf("batch/v1", "Job", jobName(job) + "-" + roleName(role), spec.arrives), job, role));
    }
    group.at("minMember") = minimum;
    if (spec.form != Form::CoschedulingGroup) group.at("priorityClassName") = className(spec.priority);
    if (spec.queue != kDefaultQueue) group.at("queue") = world_.queueOf(job).name;
    add(object);
  }

  // Adds a Workload, its strays, and its own pods if it has no job to make them.
  void addWorkload(int job) {
    const JobSpec& spec = world_.jobs[job];
    const Role& role = spec.roles[0];
    Value podSet = Value::object({{"name", "main"}, {"count", role.count}, {"template", asPod({}, job, 0)}});
    // muster places another controller's Workload only if it asks for a topology.
    if (spec.form == Form::BareWorkload && world_.flavorsHaveTopology)
      podSet.at("topologyRequest").at("unconstrained") = true;
    Value workload = objectOf(kKueueApi, "Workload", jobName(job), spec.arrives);
    workload.at("spec") = Value::object(
        {{"queueName", world_.queueOf(job).name}, {"priority", spec.priority}, {"podSets", Value::array({podSet})}});
    add(workload);
    const auto addPod = [&](const std::string& suffix, Time arrives, int gpus) {
      Value pod = asPod(objectOf("v1", "Pod", jobName(job) + suffix, arrives), job, 0);
      pod.at("spec") = podSpec(job, {.gpus = gpus, .cpus = role.cpus, .pool = role.pool, .runFor = role.runFor});
      labelsOf(pod).at("kueue.x-k8s.io/podset") = "main";
      annotationsOf(pod).at("kueue.x-k8s.io/workload") = jobName(job);
      add(pod);
    };
    for (int pod = 0; pod < spec.strays; ++pod) addPod(fmt::format("-stray{}", pod), spec.straysArrive, spec.strayGpus);
    for (int pod = 0; spec.form == Form::BareWorkload && pod < role.count; ++pod)
      addPod(fmt::format("-{}", pod), spec.arrives + 5 * kSecond, role.gpus);
  }

  void addDaemonPod(int job) {
    Value pod = asPod(objectOf("v1", "Pod", jobName(job)), job, 0);
    pod.at("spec").at("nodeName") = nodeName(0);
    const Value owner =
        Value::object({{"apiVersion", "apps/v1"}, {"kind", "DaemonSet"}, {"name", "agent"}, {"controller", true}});
    pod.at("metadata").at("ownerReferences").push(owner);
    add(pod);
  }

  const World& world_;
  std::string text_;
};

}  // namespace

std::string manifestsOf(const World& world) { return Writer(world).write(); }

}  // namespace muster::promises
