#include "launch/workload/job_set.h"

#include <algorithm>

#include "base/assets.h"
#include "base/error.h"
#include "base/sha1.h"
#include "base/shell.h"
#include "dialect/jobset/job_set.h"
#include "dialect/kueue/names.h"
#include "launch/cloud/objects.h"
#include "launch/workload/pod_template.h"
#include "manifest/json.h"

namespace muster::launch {
namespace {

using manifest::Value;

constexpr std::string_view kPathwaysHead = "pathways-head";

Value poolRequirement(std::string_view relation, std::string_view pool) {
  return Value::object({{"key", kNodePoolLabel}, {"operator", relation}, {"values", Value::array({pool})}});
}

void requireNodes(PodTemplate& pod, const Value& requirement) {
  Value& required = pod.spec().at("affinity").at("nodeAffinity").at("requiredDuringSchedulingIgnoredDuringExecution");
  required.at("nodeSelectorTerms").push(Value::object({{"matchExpressions", Value::array({requirement})}}));
}

Value failSetOn(std::string_view reason) {
  return Value::object({{"name", reason}, {"action", "FailJobSet"}, {"onJobFailureReasons", Value::array({reason})}});
}

class JobSetMaker {
 public:
  JobSetMaker(const WorkloadRequest& request, const Site& site, const std::string& image)
      : request_(request), device_(request.device), site_(site), image_(image) {}

  Value make() {
    set_ = Value::object({{"apiVersion", dialect::jobset::kApiVersion}, {"kind", "JobSet"}});
    set_.at("metadata") = Value::object({{"name", request_.name}, {"namespace", site_.space}});
    label(kWorkloadNameLabel, request_.name);
    spec() = Value::object({{"ttlSecondsAfterFinished", request_.keepSeconds}});
    spec().at("failurePolicy").at("maxRestarts") = request_.maxRestarts;
    if (!site_.queue.empty()) {
      label(dialect::kueue::kQueueLabel, site_.queue);
      if (request_.timeLimit > 0) label(dialect::kueue::kMaxExecutionLabel, std::to_string(limitSeconds()));
      // So that it waits for its turn even where no webhook suspends it.
      spec().at("suspend") = true;
    } else if (request_.timeLimit > 0) {
      spec().at("failurePolicy").at("rules").push(failSetOn("DeadlineExceeded"));
    }
    if (request_.pathways.enabled) {
      addPathwaysHead();
      addPathwaysWorkers();
    } else {
      addSliceJob();
    }
    return std::move(set_);
  }

 private:
  Value& spec() { return set_.at("spec"); }
  void label(std::string_view key, std::string_view text) { set_.at("metadata").at("labels").at(key) = text; }
  int64_t limitSeconds() const { return (request_.timeLimit + kSecond - 1) / kSecond; }
  std::string containerName() const { return device_.isGpu() ? "gpu-image" : request_.containerName; }

  PodTemplate podWith(const Value& container) const {
    Value value;
    value.at("metadata").at("labels").at(kWorkloadNameLabel) = request_.name;
    PodTemplate pod(std::move(value));
    Value& fields = pod.spec();
    if (site_.scheduler == kTopologyScheduler) {
      fields.at("schedulingGates")
          .push(Value::object({{"name", fmt::format("{}-{}", site_.scheduler, request_.name)}}));
    } else {
      fields.at("schedulerName") = site_.scheduler;
    }
    if (!site_.priority.empty()) fields.at("priorityClassName") = site_.priority;
    fields.at("restartPolicy") = "Never";
    fields.at("dnsPolicy") = "ClusterFirstWithHostNet";
    fields.at("terminationGracePeriodSeconds") = request_.graceSeconds;
    if (!request_.image.pullSecret.empty())
      fields.at("imagePullSecrets").push(Value::object({{"name", request_.image.pullSecret}}));
    fields.at("containers").push(container);
    return pod;
  }

  int jobs() const { return device_.isGpu() ? 1 : request_.slices; }
  int podsPerJob() const { return device_.isGpu() ? request_.nodes : device_.vmsPerSlice; }

  // What a pod's variables cannot say: a sum, and an addition to the image's own value.
  std::string setUpScript() const {
    if (device_.isTpu()) return "";
    std::string script = "export PYTHONPATH=/etc/muster/python${PYTHONPATH:+:$PYTHONPATH}\n";
    if (jobs() == 1) return script;
    script += fmt::format("export NODE_RANK=${{NODE_RANK-$((JOB_INDEX * {} + JOB_COMPLETION_INDEX))}}\n", podsPerJob());
    return script + "export PET_NODE_RANK=${PET_NODE_RANK-$NODE_RANK}\n";
  }

  Value userContainer() const {
    Value container = Value::object(
        {{"name", containerName()}, {"image", image_}, {"command", wrappedCommand(request_, setUpScript())}});
    if (site_.likeGke) container.at("securityContext").at("privileged") = true;
    return container;
  }

  // Last, so that the user's variables win.
  void addUserChoices(PodTemplate& pod) const {
    if (request_.debugLogs) {
      for (const char* name : {"TPU_STDERR_LOG_LEVEL", "TPU_MIN_LOG_LEVEL", "TF_CPP_MIN_LOG_LEVEL"})
        pod.setVariable(name, "0");
      pod.setVariable("TPU_VMODULE", "real_program_continuator=1");
    }
    if (!request_.dumpBucket.empty()) pod.setVariable("XLA_FLAGS", "--xla_dump_to=/tmp/xla_dump/");
    for (const Variable& variable : site_.environment) pod.setVariable(variable.name, variable.value);
    for (const Variable& variable : request_.environment) pod.setVariable(variable.name, variable.value);
    if (!request_.ramdisk.empty()) {
      const std::string driver =
          fmt::format("{}-checkpoint.csi.storage.gke.io", request_.multiTierCheckpoints ? "multitier" : "phase1");
      pod.mount(Value::object({{"name", "cache"}, {"csi", Value::object({{"driver", driver}})}}),
                "/" + request_.ramdisk.substr(request_.ramdisk.find_first_not_of('/')));
    }
    pod.mountStorage(site_.storages);
  }

  void placeOnDevice(PodTemplate& pod) const {
    pod.addPart(device_.kindName());
    if (device_.arm) pod.addPart("arm");
    // A node keeps a twentieth of its CPUs for its own daemons.
    pod.container().at("resources").at("limits").at(device_.resourceName()) =
        device_.kind == DeviceKind::Cpu ? Value(fmt::format("{}m", device_.chipsPerVm * 950))
                                        : Value(device_.chipsPerVm);
    Value labels = site_.likeGke ? device_.nodeLabels() : Value::object();
    for (const manifest::Member& extra : site_.nodeLabels.members()) labels.at(extra.key) = extra.value;
    if (!labels.members().empty()) pod.spec().at("nodeSelector") = labels;
  }

  // Returns the Job's template, which is valid until the next one is added.
  Value& addJob(std::string_view name, int replicas, int pods, PodTemplate pod) {
    const std::string longest = fmt::format("{}-{}-{}-{}-xxxxx", request_.name, name, replicas - 1, pods - 1);
    if (longest.size() > 63)
      refuse("pods such as {} would pass Kubernetes' 63 characters; shorten the workload's name by {}", longest,
             longest.size() - 63);
    for (const Variable& annotation : request_.annotations) pod.annotate(annotation.name, annotation.value);
    Value job = Value::object(
        {{"parallelism", pods}, {"completions", pods}, {"completionMode", "Indexed"}, {"backoffLimit", 0}});
    if (site_.queue.empty() && request_.timeLimit > 0) job.at("activeDeadlineSeconds") = limitSeconds();
    job.at("template") = pod.value();
    const Value entry =
        Value::object({{"name", name}, {"replicas", replicas}, {"template", Value::object({{"spec", job}})}});
    return spec().at("replicatedJobs").push(entry).at("template");
  }

  void addRendezvous(PodTemplate& pod) const {
    constexpr int kTorchrunsOwnGraceSeconds = 30;
    pod.addPart("rendezvous");
    pod.annotate("muster.dev/sitecustomize", asset("launch/sitecustomize.py"));
    if (jobs() == 1) pod.addPart("rank-in-one-job");
    const int64_t pods = int64_t{jobs()} * podsPerJob();
    pod.setVariable("NNODES", std::to_string(pods));
    // A lone pod need not wait for its name to reach DNS.
    if (pods == 1) pod.setVariable("MASTER_ADDR", "localhost");
    if (request_.graceSeconds > kTorchrunsOwnGraceSeconds)
      pod.setVariable("TORCH_ELASTIC_SHUTDOWN_TIMEOUT", std::to_string(request_.graceSeconds));
    if (!pod.spec()["hostNetwork"].boolean()) return;
    // Other workloads may be on the node. These ports lie above the kubelet's, and below those of Services.
    const int port =
        12000 + 2 * (std::stoi(sha1Hex(site_.space + "/" + request_.name).substr(0, 7), nullptr, 16) % 8000);
    pod.setVariable("MASTER_PORT", std::to_string(port));
    pod.setVariable("JAX_COORDINATOR_PORT", std::to_string(port + 1));
  }

  void equipGpuPod(PodTemplate& pod) const {
    pod.setVariable("GPUS_PER_NODE", std::to_string(device_.chipsPerVm));
    pod.setVariable("PET_NPROC_PER_NODE", std::to_string(device_.chipsPerVm));
    pod.setVariable("USE_GPUDIRECT", gpuDirectName(site_.likeGke ? device_.network : GpuNetwork::None));
    pod.setVariable("COMMAND", request_.command);
    if (site_.topologyAware)
      pod.annotate("kueue.x-k8s.io/podset-preferred-topology", "cloud.google.com/gce-topology-host");
    if (device_.network == GpuNetwork::None && !site_.gpuPool.empty() && site_.scheduler != kTopologyScheduler)
      requireNodes(pod, poolRequirement("In", site_.gpuPool));
  }

  void addSliceJob() {
    PodTemplate pod = podWith(userContainer());
    placeOnDevice(pod);
    if (device_.network != GpuNetwork::None && site_.likeGke) {
      pod.addFastNetwork(device_.network, site_.networks);
    } else {
      if (site_.likeGke) pod.addPart("host-network");
      pod.addPart("shared-memory");
    }
    if (!device_.isTpu()) addRendezvous(pod);
    if (device_.isGpu()) {
      equipGpuPod(pod);
    } else if (device_.kind == DeviceKind::Cpu) {
      pod.setVariable("PROCESSES_IN_JOB", std::to_string(device_.vmsPerSlice));
      pod.setVariable("JAX_PROCESS_COUNT", std::to_string(int64_t{device_.vmsPerSlice} * request_.slices));
      if (site_.likeGke) requireNodes(pod, poolRequirement("NotIn", "default-pool"));
    } else if (request_.stackTraces) {
      pod.addPart("stack-traces");
    }
    if (!device_.isGpu() && site_.likeGke)
      set_.at("metadata").at("annotations").at(dialect::jobset::kExclusiveAnnotation) = kNodePoolLabel;
    addUserChoices(pod);
    spec().at("failurePolicy").at("rules").push(failSetOn("PodFailurePolicy"));
    addJob("slice-job", jobs(), podsPerJob(), pod).at("spec").at("podFailurePolicy").at("rules") = podFailureRules();
  }

  // The exit code of a pod that was told to stop says nothing: it counts as a lost pod, or not at all where muster
  // stopped it. Any other code that is not listed is the program's own fault, which a restart would only repeat.
  Value podFailureRules() const {
    const Value disrupted = Value::array({Value::object({{"type", "DisruptionTarget"}, {"status", "True"}})});
    Value codes = Value::object({{"containerName", containerName()}, {"operator", "NotIn"}});
    for (const int code : restartingCodes(request_.restartCodes)) codes.at("values").push(code);
    return Value::array({Value::object({{"action", "Count"}, {"onPodConditions", disrupted}}),
                         Value::object({{"action", "FailJob"}, {"onExitCodes", codes}})});
  }

  Value pathwaysContainer(std::string_view part, const std::string& image, Arguments arguments,
                          const std::string& custom) const {
    Value container = workloadPart(part);
    if (!image.empty()) container.at("image") = image;
    arguments.insert(arguments.begin(), "--gcs_scratch_location=" + request_.pathways.scratch);
    std::ranges::move(shellWords(custom), std::back_inserter(arguments));
    for (const std::string& argument : arguments) container.at("args").push(unexpandable(argument));
    return container;
  }

  void addPathwaysHead() {
    const PathwaysRequest& pathways = request_.pathways;
    Arguments elastic;
    if (pathways.elasticSlices > 0) elastic.push_back(fmt::format("--num_elastic_slices={}", pathways.elasticSlices));
    Value proxy = pathwaysContainer("pathways-proxy", pathways.proxyImage, elastic, pathways.proxyArguments);
    Value manager =
        pathwaysContainer("pathways-rm", pathways.serverImage,
                          {"--node_type=resource_manager", fmt::format("--instance_count={}", request_.slices),
                           fmt::format("--instance_type={}:{}", device_.pathwaysName, device_.topology)},
                          pathways.serverArguments);
    PodTemplate pod = podWith(pathways.headless ? proxy : userContainer());
    pod.addPart("host-network");
    pod.spec().at("nodeSelector").at(kNodePoolLabel) = kPathwaysPool;
    if (pathways.headless) {
      pod.spec().at("containers").push(manager);
    } else {
      proxy.at("restartPolicy") = "Always";
      manager.at("restartPolicy") = "Always";
      pod.spec().at("initContainers") = Value::array({proxy, manager});
      pod.addPart("pathways-client");
      pod.addPart("shared-tmp");
      addUserChoices(pod);
      spec().at("successPolicy") =
          Value::object({{"operator", "All"}, {"targetReplicatedJobs", Value::array({kPathwaysHead})}});
    }
    addJob(kPathwaysHead, 1, 1, pod).at("metadata").at("annotations").at(dialect::jobset::kExclusiveAnnotation) =
        "kubernetes.io/hostname";
    spec().at("coordinator").at("replicatedJob") = kPathwaysHead;
    spec().at("network") = Value::object({{"enableDNSHostnames", true}, {"publishNotReadyAddresses", true}});
    spec().at("failurePolicy").at("restartStrategy") = "Recreate";
    spec().at("startupPolicy").at("startupPolicyOrder") = "InOrder";
  }

  void addPathwaysWorkers() {
    const PathwaysRequest& pathways = request_.pathways;
    PodTemplate pod = podWith(pathwaysContainer("pathways-worker", pathways.serverImage, {}, pathways.workerArguments));
    pod.spec().at("restartPolicy") = "OnFailure";
    placeOnDevice(pod);
    pod.addPart("host-network");
    pod.addPart("shared-tmp");
    if (!pathways.sidecarImage.empty())
      pod.spec().at("initContainers").push(workloadPart("colocated-python-sidecar")).at("image") =
          pathways.sidecarImage;
    Value& job = addJob("worker", request_.slices, device_.vmsPerSlice, pod);
    job.at("spec").at("backoffLimit") =
        int64_t{device_.vmsPerSlice} * (pathways.elasticSlices > 0 ? pathways.maxSliceRestarts : 4);
    job.at("metadata").at("annotations").at(dialect::jobset::kExclusiveAnnotation) = kNodePoolLabel;
  }

  const WorkloadRequest& request_;
  const Device& device_;
  const Site& site_;
  const std::string& image_;
  Value set_;
};

}  // namespace

Value jobSetFor(const WorkloadRequest& request, const Site& site, const std::string& image) {
  return JobSetMaker(request, site, image).make();
}

}  // namespace muster::launch
