#include "launch/workload/job_parts.h"

#include "base/assets.h"
#include "base/error.h"
#include "base/sha1.h"
#include "dialect/jobset/job_set.h"
#include "dialect/kueue/names.h"

namespace muster::launch {
namespace {

using manifest::Value;

void failSetOn(Value& jobSet, std::string_view reason) {
  jobSet.at("spec")
      .at("failurePolicy")
      .at("rules")
      .push(
          Value::object({{"name", reason}, {"action", "FailJobSet"}, {"onJobFailureReasons", Value::array({reason})}}));
}

// The exit code of a pod that was told to stop says nothing: it counts as a lost pod, or not at all where muster
// stopped it. Any other code that is not listed is the program's own fault, which a restart would only repeat.
Value podFailureRules(const Value& containerName, const WorkloadRequest& request) {
  const Value disrupted = Value::array({Value::object({{"type", "DisruptionTarget"}, {"status", "True"}})});
  Value codes = Value::object({{"containerName", containerName}, {"operator", "NotIn"}});
  for (const int code : restartingCodes(request.restartCodes)) codes.at("values").push(code);
  return Value::array({Value::object({{"action", "Count"}, {"onPodConditions", disrupted}}),
                       Value::object({{"action", "FailJob"}, {"onExitCodes", codes}})});
}

}  // namespace

int64_t limitSecondsOf(const WorkloadRequest& request) { return (request.timeLimit + kSecond - 1) / kSecond; }

Value emptyJobSet(const WorkloadRequest& request, const Site& site) {
  Value set = Value::object({{"apiVersion", dialect::jobset::kApiVersion}, {"kind", "JobSet"}});
  set.at("metadata") = Value::object({{"name", request.name}, {"namespace", site.space}});
  set.at("spec") = Value::object({{"ttlSecondsAfterFinished", request.keepSeconds}});
  set.at("spec").at("failurePolicy").at("maxRestarts") = request.maxRestarts;
  if (!site.queue.empty()) {
    Value& labels = set.at("metadata").at("labels");
    labels.at(dialect::kueue::kQueueLabel) = site.queue;
    if (request.timeLimit > 0) labels.at(dialect::kueue::kMaxExecutionLabel) = std::to_string(limitSecondsOf(request));
    // So that it waits for its turn even where no webhook suspends it.
    set.at("spec").at("suspend") = true;
  } else if (request.timeLimit > 0) {
    failSetOn(set, "DeadlineExceeded");
  }
  return set;
}

PodTemplate podWith(const Value& container, const WorkloadRequest& request, const Site& site) {
  PodTemplate pod(Value::object({{"metadata", Value::object()}}));
  Value& fields = pod.spec();
  if (site.scheduler == kTopologyScheduler) {
    fields.at("schedulingGates").push(Value::object({{"name", fmt::format("{}-{}", site.scheduler, request.name)}}));
  } else {
    fields.at("schedulerName") = site.scheduler;
  }
  if (!site.priority.empty()) fields.at("priorityClassName") = site.priority;
  fields.at("restartPolicy") = "Never";
  fields.at("dnsPolicy") = "ClusterFirstWithHostNet";
  fields.at("terminationGracePeriodSeconds") = request.graceSeconds;
  if (!request.image.pullSecret.empty())
    fields.at("imagePullSecrets").push(Value::object({{"name", request.image.pullSecret}}));
  fields.at("containers").push(container);
  return pod;
}

void addRendezvous(PodTemplate& pod, int64_t pods, const WorkloadRequest& request, const Site& site) {
  constexpr int kTorchrunsOwnGraceSeconds = 30;
  pod.addPart("rendezvous");
  pod.annotate("muster.dev/sitecustomize", asset("launch/sitecustomize.py"));
  pod.setVariable("NNODES", std::to_string(pods));
  // A lone pod need not wait for its name to reach DNS.
  if (pods == 1) pod.setVariable("MASTER_ADDR", "localhost");
  if (request.graceSeconds > kTorchrunsOwnGraceSeconds)
    pod.setVariable("TORCH_ELASTIC_SHUTDOWN_TIMEOUT", std::to_string(request.graceSeconds));
  if (!pod.spec()["hostNetwork"].boolean()) return;
  // Other workloads may be on the node. These ports lie above the kubelet's, and below those of Services.
  const int port = 12000 + 2 * (std::stoi(sha1Hex(site.space + "/" + request.name).substr(0, 7), nullptr, 16) % 8000);
  pod.setVariable("MASTER_PORT", std::to_string(port));
  pod.setVariable("JAX_COORDINATOR_PORT", std::to_string(port + 1));
}

Value& addJob(Value& jobSet, ReplicatedJob job, const WorkloadRequest& request, const Site& site) {
  const std::string longest = fmt::format("{}-{}-{}-{}-xxxxx", request.name, job.name, job.replicas - 1, job.pods - 1);
  if (longest.size() > 63)
    refuse("pods such as {} would pass Kubernetes' 63 characters; shorten the workload's name by {}", longest,
           longest.size() - 63);
  for (const Variable& annotation : request.annotations) job.pod.annotate(annotation.name, annotation.value);
  Value spec = Value::object(
      {{"parallelism", job.pods}, {"completions", job.pods}, {"completionMode", "Indexed"}, {"backoffLimit", 0}});
  if (site.queue.empty() && request.timeLimit > 0) spec.at("activeDeadlineSeconds") = limitSecondsOf(request);
  spec.at("template") = job.pod.value();
  const Value entry =
      Value::object({{"name", job.name}, {"replicas", job.replicas}, {"template", Value::object({{"spec", spec}})}});
  return jobSet.at("spec").at("replicatedJobs").push(entry).at("template");
}

void addUsersJob(Value& jobSet, ReplicatedJob job, const WorkloadRequest& request, const Site& site) {
  const Value rules = podFailureRules(job.pod.container()["name"], request);
  failSetOn(jobSet, "PodFailurePolicy");
  addJob(jobSet, std::move(job), request, site).at("spec").at("podFailurePolicy").at("rules") = rules;
}

}  // namespace muster::launch
