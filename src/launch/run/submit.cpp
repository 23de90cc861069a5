#include "launch/run/submit.h"

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"
#include "dialect/jobs/job.h"
#include "launch/cloud/objects.h"
#include "launch/run/create.h"
#include "launch/run/manifest.h"
#include "launch/run/queue.h"

namespace muster::launch {
namespace {

using manifest::Value;

void checkVolumes(kube::Client& client, const std::string& space, const RunRequest& request) {
  for (const VolumeRequest& volume : request.volumes) {
    const std::string plural = volume.kind == "pvc" ? "persistentvolumeclaims" : volume.kind + "s";
    const kube::Response response =
        client.call(kube::Request::get(kube::Resource{"v1", "", plural}.path(space, volume.name)));
    if (response.notFound()) refuse("namespace {} has no {} {}", space, volume.kind, volume.name);
    if (!response.ok() || (request.common.nodes == 1 && request.array.empty())) continue;
    if (response.value()["spec"]["accessModes"] == Value::array({"ReadWriteOnce"}))
      tell(fmt::format("warning: {} is ReadWriteOnce, so pods on a second node may never start", volume.name));
  }
}

// Looks up all that needs a cluster. A dry run without one takes the names as they are typed.
void surveyCluster(kube::Client& client, RunRequest& request, ClusterOffer& offer, RunSite& site) {
  WorkloadRequest& common = request.common;
  if (request.array.empty() && !client.resourceFor(jobSets().apiVersion, "JobSet"))
    fail("the cluster does not know JobSets; install muster there with `muster install`, or JobSet itself");
  if (request.nameMayChange) {
    common.name = freeName(client, site.space, common.name);
  } else {
    requireFreeName(client, site.space, common.name);
  }
  offer.hasMuster = offer.hasMuster || showsMuster(client);
  if (request.gpus.count > 0 || !request.sameLabel.empty()) readNodes(client, offer);
  if (!common.priority.empty()) readPriorityClasses(client, offer);
  checkVolumes(client, site.space, request);
  site.after = afterAnnotationFor(client, site.space, request.after);
}

void chooseSchedulerOfRun(const RunRequest& request, const ClusterOffer& offer, RunSite& site) {
  const std::string& given = request.common.scheduler;
  site.hasMuster = offer.hasMuster || given == "muster";
  if (site.hasMuster) site.scheduler = "muster";
  if (!given.empty()) site.scheduler = given;
  if (site.hasMuster) return;
  if (!request.after.empty() || !request.notify.empty())
    fail(
        "--after and --notify need muster's scheduler, which does not answer. If it is only down, give --scheduler "
        "muster");
  if (!given.empty()) return;
  // default-scheduler would pay no heed to their queues.
  if (!site.kaiQueue.empty() || !site.volcanoQueue.empty())
    site.scheduler = site.kaiQueue.empty() ? "volcano" : "kai-scheduler";
  tell(fmt::format("note: muster's scheduler does not answer, so the pods name {}; --scheduler chooses",
                   site.scheduler));
}

RunSite siteOfRun(Session& session, RunRequest& request, ClusterOffer& offer) {
  RunSite site;
  site.space = namespaceOf(session, request.common.space);
  QueueChoice queue = parseQueue(request.queue.value_or(""));
  if (kube::Client* client = session.reader()) {
    queue = chooseQueue(*client, site.space, request.queue);
    surveyCluster(*client, request, offer, site);
  } else {
    if (!request.gpus.model.empty() || !request.after.empty())
      fail("this dry run cannot read the cluster, which a GPU model and --after need");
    tell("note: this dry run cannot read the cluster, so it checks no names");
    offer.hasMuster = true;
  }
  site.queue = queue.local;
  site.kaiQueue = queue.kai;
  site.volcanoQueue = queue.volcano;
  chooseSchedulerOfRun(request, offer, site);
  if (!request.gpus.model.empty()) site.models = modelsNamed(request.gpus.model, offer);
  if (site.models.size() > 1)
    tell("note: each node may have any of " + joined(site.models, ", ", &GpuModel::value) +
         "; a full name chooses one");
  const std::string shortage =
      shortageOfGpus(request.gpus.count, site.models.empty() ? offer.models.value_or(site.models) : site.models);
  if (!shortage.empty()) tell(shortage);
  site.gpuResource = site.models.empty() ? usualGpuResource(offer) : site.models.front().resource;
  if (!request.sameLabel.empty()) site.sameLabel = nodeLabelNamed(request.sameLabel, offer);
  if (const std::string& priority = request.common.priority; !priority.empty()) {
    const bool ofPods = kindOfPriority(priority, !site.queue.empty(), offer) == PriorityKind::OfPods;
    (ofPods ? site.priority : site.workloadPriority) = priority;
  }
  return site;
}

// The API server checks a pod only when a controller makes it, where nobody looks. A webhook may refuse this trial for
// having no owner, and a quota for being full today, so only the refusals that would last count.
std::string lastingRefusalOfPods(kube::Client& client, const FoundJob& job) {
  const dialect::JobKind& kind = *dialect::findJobKind(job.resource.apiVersion, job.resource.kind);
  Value pod = *dialect::podSetsOf(kind, job.object).front().podTemplate;
  pod.at("apiVersion") = "v1";
  pod.at("kind") = "Pod";
  pod.at("metadata").at("name") = job.name() + "-trial";
  const std::string path = kube::withQuery(kube::resources::pods().path(job.space()), "dryRun", "All");
  const kube::Response response = client.call(kube::Request::post(path, pod));
  for (const char* cause : {"is invalid", "violates PodSecurity", "no PriorityClass", "must specify", " usage per "}) {
    if (response.message.contains(cause)) return response.message;
  }
  return "";
}

}  // namespace

FoundJob submitRun(Session& session, RunRequest request, ClusterOffer offer, const std::string& archive) {
  RunSite site = siteOfRun(session, request, offer);
  std::vector<Value> secrets = secretsHolding(archive, site.space, request.common.name);
  std::ranges::transform(secrets, std::back_inserter(site.workdirSecrets), objectName);
  FoundJob job = manifestOfRun(request, site);
  std::string refusal = session.reader() == nullptr ? "" : lastingRefusalOfPods(session.client(), job);
  if (refusal.contains("violates PodSecurity \"restricted")) {
    tell("note: the namespace allows only restricted pods, so the job runs as user 1000");
    site.restricted = true;
    job = manifestOfRun(request, site);
    refusal = lastingRefusalOfPods(session.client(), job);
  }
  if (!refusal.empty()) refuse("the cluster would refuse the job's pods: {}", refusal);
  return session.dryRun() ? printJob(job, secrets) : createJob(session.client(), job, std::move(secrets));
}

}  // namespace muster::launch
