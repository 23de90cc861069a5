#include "launch/workload/job_set.h"

#include <algorithm>

#include "base/shell.h"
#include "dialect/jobset/job_set.h"
#include "launch/cloud/objects.h"
#include "launch/workload/job_parts.h"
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

class JobSetMaker {
 public:
  JobSetMaker(const WorkloadRequest& request, const Site& site, const std::string& image)
      : request_(request), device_(request.device), site_(site), image_(image) {}

  Value make() {
    set_ = emptyJobSet(request_, site_);
    set_.at("metadata").at("labels").at(kWorkloadNameLabel) = request_.name;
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
  std::string containerName() const { return device_.isGpu() ? "gpu-image" : request_.containerName; }

  PodTemplate labelledPod(const Value& container) const {
    PodTemplate pod = podWith(container, request_, site_);
    pod.label(kWorkloadNameLabel, request_.name);
    return pod;
  }

  int jobs() const { return device_.isGpu() ? 1 : request_.slices; }
  int podsPerJob() const { return device_.isGpu() ? request_.nodes : device_.vmsPerSlice; }

  // What a pod's variables cannot say: a sum, and an addition to the image's own value.
  std::string setUpScript() const {
    if (device_.isTpu()) return "";
    std::string script(kPythonPathSetUp);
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
    PodTemplate pod = labelledPod(userContainer());
    placeOnDevice(pod);
    if (device_.network != GpuNetwork::None && site_.likeGke) {
      pod.addFastNetwork(device_.network, site_.networks);
    } else {
      if (site_.likeGke) pod.addPart("host-network");
      pod.addPart("shared-memory");
    }
    if (!device_.isTpu()) {
      addRendezvous(pod, int64_t{jobs()} * podsPerJob(), request_, site_);
      if (jobs() == 1) pod.addPart("rank-in-one-job");
    }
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
    addUsersJob(set_, {"slice-job", jobs(), podsPerJob(), pod}, request_, site_);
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
    PodTemplate pod = labelledPod(pathways.headless ? proxy : userContainer());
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
    Value& job = addJob(set_, {kPathwaysHead, 1, 1, pod}, request_, site_);
    job.at("metadata").at("annotations").at(dialect::jobset::kExclusiveAnnotation) = "kubernetes.io/hostname";
    spec().at("coordinator").at("replicatedJob") = kPathwaysHead;
    spec().at("network") = Value::object({{"enableDNSHostnames", true}, {"publishNotReadyAddresses", true}});
    spec().at("failurePolicy").at("restartStrategy") = "Recreate";
    spec().at("startupPolicy").at("startupPolicyOrder") = "InOrder";
  }

  void addPathwaysWorkers() {
    const PathwaysRequest& pathways = request_.pathways;
    PodTemplate pod =
        labelledPod(pathwaysContainer("pathways-worker", pathways.serverImage, {}, pathways.workerArguments));
    pod.spec().at("restartPolicy") = "OnFailure";
    placeOnDevice(pod);
    pod.addPart("host-network");
    pod.addPart("shared-tmp");
    if (!pathways.sidecarImage.empty())
      pod.spec().at("initContainers").push(workloadPart("colocated-python-sidecar")).at("image") =
          pathways.sidecarImage;
    Value& job = addJob(set_, {"worker", request_.slices, device_.vmsPerSlice, pod}, request_, site_);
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
