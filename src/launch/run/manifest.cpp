#include "launch/run/manifest.h"

#include <algorithm>

#include "base/assets.h"
#include "base/error.h"
#include "base/strings.h"
#include "dialect/core/job_annotations.h"
#include "dialect/jobset/job_set.h"
#include "dialect/kueue/names.h"
#include "dialect/owners/shapes.h"
#include "dialect/volcano/volcano.h"
#include "launch/cloud/objects.h"
#include "launch/run/sky_task.h"
#include "launch/workload/job_parts.h"

namespace muster::launch {
namespace {

using manifest::Value;

// Each task that may start has a pod, even while it waits.
constexpr int kUsualTasksAtOnce = 100;

// The wrapper runs this first.
std::string setUpOfRun(const RunRequest& request) {
  std::string script(kPythonPathSetUp);
  if (!request.workdir.empty()) script += "cat /etc/muster/workdir/part-* | tar -xzof - || exit\n";
  if (!request.array.empty()) {
    script += fmt::format("indexes=({})\nexport MUSTER_ARRAY_INDEX=${{indexes[JOB_COMPLETION_INDEX]}}\n",
                          parseArray(request.array).braces);
  }
  return script;
}

std::string firstCommandOf(const RunRequest& request) {
  if (request.interactive) return withoutComments(asset("launch/await-shell.sh"));
  return request.fromSkyPilot ? skyPilotCommand(request) : request.common.command;
}

void askForResources(PodTemplate& pod, const RunRequest& request, const RunSite& site) {
  // A limit on CPUs would only slow a program down while others stand idle.
  if (!request.cpus.empty()) pod.container().at("resources").at("requests").at("cpu") = request.cpus;
  if (!request.memory.empty()) pod.container().at("resources").at("limits").at("memory") = request.memory;
  pod.setVariable("GPUS_PER_NODE", std::to_string(request.gpus.count));
  if (request.gpus.count == 0) {
    // NVIDIA's images would otherwise see every GPU of the node.
    pod.setVariable("NVIDIA_VISIBLE_DEVICES", "void");
    return;
  }
  pod.container().at("resources").at("limits").at(site.gpuResource) = request.gpus.count;
  pod.spec().at("tolerations").push(Value::object({{"key", site.gpuResource}, {"operator", "Exists"}}));
  pod.setVariable("PET_NPROC_PER_NODE", std::to_string(request.gpus.count));
}

void chooseNodes(PodTemplate& pod, const RunRequest& request, const RunSite& site) {
  constexpr std::string_view kRequired = "requiredDuringSchedulingIgnoredDuringExecution";
  if (site.models.size() == 1) {
    pod.spec().at("nodeSelector").at(site.models.front().label) = site.models.front().value;
  } else {
    for (const GpuModel& model : site.models) {
      const Value term =
          Value::object({{"key", model.label}, {"operator", "In"}, {"values", Value::array({model.value})}});
      pod.spec()
          .at("affinity")
          .at("nodeAffinity")
          .at(kRequired)
          .at("nodeSelectorTerms")
          .push(Value::object({{"matchExpressions", Value::array({term})}}));
    }
  }
  if (site.sameLabel.empty()) return;
  // Every scheduler honours this, and it needs no Topology object.
  Value together = Value::object({{"topologyKey", site.sameLabel}});
  together.at("labelSelector").at("matchLabels").at(dialect::jobset::kNameLabel) = request.common.name;
  pod.spec().at("affinity").at("podAffinity").at(kRequired).push(together);
}

void mountVolumes(PodTemplate& pod, const RunRequest& request, const RunSite& site) {
  if (!site.workdirSecrets.empty()) {
    pod.addPart("workdir");
    Value archive = Value::object({{"name", "workdir-archive"}});
    for (const std::string& name : site.workdirSecrets)
      archive.at("projected").at("sources").push(Value::object({{"secret", Value::object({{"name", name}})}}));
    pod.mount(archive, "/etc/muster/workdir", true);
  }
  for (size_t index = 0; index < request.volumes.size(); ++index) {
    const VolumeRequest& wanted = request.volumes[index];
    Value volume = Value::object({{"name", fmt::format("volume-{}", index)}});
    if (wanted.kind == "pvc") volume.at("persistentVolumeClaim").at("claimName") = wanted.name;
    if (wanted.kind == "secret") volume.at("secret").at("secretName") = wanted.name;
    if (wanted.kind == "configmap") volume.at("configMap").at("name") = wanted.name;
    pod.mount(volume, wanted.path, wanted.readOnly);
  }
}

PodTemplate podOfRun(const RunRequest& request, const RunSite& site) {
  const WorkloadRequest& common = request.common;
  const std::string command = firstCommandOf(request);
  checkContainerText("the command", command);
  const Value container = Value::object({{"name", common.containerName},
                                         {"image", common.image.image},
                                         {"command", underWrapper(setUpOfRun(request), command, "")}});
  PodTemplate pod = podWith(container, common, site);
  pod.addPart(request.array.empty() ? "run-as-jobset" : "run-as-array");
  pod.addPart("shared-memory");
  addRendezvous(pod, common.nodes, common, site);
  if (request.array.empty()) pod.addPart("rank-in-one-job");
  if (request.fromSkyPilot) pod.addPart("skypilot");
  if (site.restricted) pod.addPart("restricted");
  if (!site.kaiQueue.empty()) pod.label("kai.scheduler/queue", site.kaiQueue);
  if (!site.volcanoQueue.empty()) pod.annotate(dialect::volcano::kQueueAnnotation, site.volcanoQueue);
  askForResources(pod, request, site);
  chooseNodes(pod, request, site);
  mountVolumes(pod, request, site);
  for (const Variable& variable : common.environment) pod.setVariable(variable.name, variable.value);
  return pod;
}

// One Job holds the whole array. It is elastic, so a queue starts it with as few tasks as fit, adds more as room comes
// free, and takes back single tasks.
Value arrayJobOf(const RunRequest& request, const RunSite& site, PodTemplate pod) {
  const WorkloadRequest& common = request.common;
  const TaskArray array = parseArray(request.array);
  const int64_t atOnce =
      std::min<int64_t>(array.atOnce > 0 ? array.atOnce : kUsualTasksAtOnce, std::ssize(array.indexes));
  if (array.atOnce == 0 && atOnce < std::ssize(array.indexes))
    tell(fmt::format("note: at most {} tasks run at once; --array {}%N sets another limit", atOnce, request.array));
  if (common.timeLimit > 0) pod.spec().at("activeDeadlineSeconds") = limitSecondsOf(common);
  for (const Variable& annotation : common.annotations) pod.annotate(annotation.name, annotation.value);

  Value job = Value::object({{"apiVersion", "batch/v1"}, {"kind", "Job"}});
  job.at("metadata") = Value::object({{"name", common.name}, {"namespace", site.space}});
  job.at("metadata").at("annotations") = Value::object({{std::string(kArrayAnnotation), request.array}});
  // Where all its tasks may run at once, it would otherwise count as a gang.
  job.at("metadata").at("annotations").at(dialect::kBatchMinimum) = "1";
  job.at("spec") = Value::object({{"completionMode", "Indexed"},
                                  {"completions", array.indexes.size()},
                                  {"parallelism", atOnce},
                                  {"backoffLimitPerIndex", common.maxRestarts},
                                  {"podFailurePolicy", workloadPart("array-failure-policy")},
                                  {"ttlSecondsAfterFinished", common.keepSeconds},
                                  {"template", pod.value()}});
  if (site.queue.empty()) return job;
  job.at("metadata").at("labels").at(dialect::kueue::kQueueLabel) = site.queue;
  job.at("spec").at("suspend") = true;
  if (atOnce == 1) return job;
  job.at("metadata").at("annotations").at(dialect::kueue::kMinParallelismAnnotation) = "1";
  if (site.hasMuster) job.at("metadata").at("annotations").at(dialect::kueue::kElasticAnnotation) = "true";
  return job;
}

}  // namespace

FoundJob manifestOfRun(const RunRequest& request, const RunSite& site) {
  const WorkloadRequest& common = request.common;
  FoundJob job;
  if (request.array.empty()) {
    job = {jobSets(), emptyJobSet(common, site)};
    addUsersJob(job.object, {"node", 1, common.nodes, podOfRun(request, site)}, common, site);
  } else {
    job = {kube::resources::jobs(), arrayJobOf(request, site, podOfRun(request, site))};
  }
  Value& metadata = job.object.at("metadata");
  const auto annotate = [&](std::string_view key, const std::string& text) {
    if (!text.empty()) metadata.at("annotations").at(key) = text;
  };
  annotate(dialect::kAfterAnnotation, site.after);
  // Otherwise its time limit would run while it waits. The scheduler resumes it.
  if (!site.after.empty()) job.object.at("spec").at("suspend") = true;
  annotate(dialect::kNotifyAnnotation, request.notify);
  annotate(kWorkdirAnnotation, joined(site.workdirSecrets, ","));
  annotate(kShellAnnotation, request.interactive ? "true" : "");
  if (!site.workloadPriority.empty())
    metadata.at("labels").at(dialect::kueue::kPriorityClassLabel) = site.workloadPriority;
  return job;
}

}  // namespace muster::launch
