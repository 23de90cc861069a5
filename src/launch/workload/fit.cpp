#include "launch/workload/fit.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "dialect/kueue/names.h"
#include "launch/cloud/objects.h"
#include "sim/inquiry.h"
#include "sim/snapshot.h"

namespace muster::launch {
namespace {

using manifest::Value;
using enum Fit::Verdict;

// What shapes a cluster, as opposed to the work in it.
bool shapesCluster(const control::Kind& kind) {
  static const std::set<std::string_view> kNames{
      "Node",         "Namespace",    "PriorityClass",    "ResourceFlavor",
      "ClusterQueue", "Cohort",       "LocalQueue",       "WorkloadPriorityClass",
      "LimitRange",   "RuntimeClass", "PersistentVolume", "PersistentVolumeClaim",
      "StorageClass"};
  return kNames.contains(kind.name) ||
         (kind.role == control::Role::Topology && kind.group == dialect::kueue::kApiGroup);
}

void keepItems(Value& parent, std::string_view list, const std::function<bool(const Value&)>& wanted) {
  Value kept = Value::array();
  for (const Value& item : parent[list].items()) {
    if (wanted(item)) kept.push(item);
  }
  parent.at(list) = std::move(kept);
}

// Takes out what passes by itself. Returns whether the object had an admission check, which may bring nodes.
bool makeHealthy(Value& object) {
  const std::string kind(object["kind"].text());
  if (!object["spec"].isObject()) return false;
  if (kind == "Node" && object["status"].isObject()) object.at("status").erase("conditions");
  Value& spec = object.at("spec");
  if (kind == "Node") {
    spec.erase("unschedulable");
    keepItems(spec, "taints", [](const Value& taint) {
      const std::string_view key = taint["key"].text();
      return !key.starts_with("node.kubernetes.io/") && !key.starts_with("muster.dev/") &&
             !key.ends_with("ClusterAutoscaler");
    });
  }
  const bool checked =
      !spec["admissionChecks"].items().empty() || !spec["admissionChecksStrategy"]["admissionChecks"].items().empty();
  for (const char* field : {"stopPolicy", "admissionChecks", "admissionChecksStrategy"}) spec.erase(field);
  return checked;
}

// Takes out what would end its pods or hold them back, and claims that are yet to be bound.
void makeTimeless(Value& jobSet, const std::set<std::string>& boundClaims) {
  jobSet.at("metadata").at("labels").erase(dialect::kueue::kMaxExecutionLabel);
  for (Value& job : jobSet.at("spec").at("replicatedJobs").editItems()) {
    job.at("template").at("spec").erase("activeDeadlineSeconds");
    Value& pod = job.at("template").at("spec").at("template");
    if (pod["metadata"]["annotations"].isObject()) pod.at("metadata").at("annotations").erase(sim::kRunForAnnotation);
    pod.at("spec").erase("schedulingGates");
    keepItems(pod.at("spec"), "volumes", [&](const Value& volume) {
      return boundClaims.contains(std::string(volume["persistentVolumeClaim"]["claimName"].text()));
    });
  }
}

struct Rehearsal {
  bool admitted = false;
  // Empty if all its pods ran.
  std::string obstacle;
};

Rehearsal runAlone(const std::vector<Value>& objects, const Value& jobSet, bool quotaOnly) {
  sim::Loader loader({});
  for (const Value& object : objects) loader.addLive(object);
  loader.addLive(jobSet);
  loader.setLiveTime(wallClock());
  control::Options options;
  options.settings.admission.onPlacement = !quotaOnly;
  sim::Simulation simulation(loader.finish(), options);
  simulation.run(kMinute);

  sim::Target target = sim::parseTarget("jobset/" + objectName(jobSet));
  target.namespaceName = jobSet["metadata"]["namespace"].text();
  const auto place = simulation.controller().queueing(*target.kinds[0], Symbol(target.namespaceName), target.name);
  if (place && place->stage == control::Queueing::Stage::Waiting) return {false, place->advice.explanation.message};
  const sim::Answer answer = sim::lookUp(simulation, target);
  if (!answer.waitingPod.empty())
    return {true, simulation.controller().explain(answer.object.namespaceName, answer.waitingPod).message};
  if (answer.runningPods == 0) refuse("the rehearsal ran no pod{}{}", answer.detail.empty() ? "" : ": ", answer.detail);
  return {.admitted = true};
}

// One that is managed for the user shows only by its status. In doubt there is one, so that nothing is refused wrongly.
bool mayAutoscale(kube::Client& client) {
  const std::string status = kube::resources::configMaps().path("kube-system", "cluster-autoscaler-status");
  return !client.call(kube::Request::get(status)).notFound() ||
         client.call(kube::Request::get("/apis/karpenter.sh")).ok();
}

}  // namespace

Fit rehearse(std::vector<Value> objects, Value jobSet, bool elastic) try {
  std::set<std::string> boundClaims;
  for (Value& object : objects) {
    elastic |= makeHealthy(object);
    if (object["kind"].text() == "PersistentVolumeClaim" && object["status"]["phase"].text() == "Bound")
      boundClaims.insert(objectName(object));
  }
  makeTimeless(jobSet, boundClaims);
  const bool queued = !jobSet["metadata"]["labels"][dialect::kueue::kQueueLabel].isNull();

  const Rehearsal today = runAlone(objects, jobSet, false);
  if (today.admitted && today.obstacle.empty()) return {};
  // The engine admits what has no nodes only on a flavor that autoscales.
  if (today.admitted) return {queued || elastic ? OnceGrown : Never, today.obstacle};
  if (!elastic) return {Never, today.obstacle};

  // Today's nodes say nothing about tomorrow's, nor about their topology.
  for (Value& object : objects) {
    if (object["kind"].text() == "ResourceFlavor" && object["spec"].isObject()) object.at("spec").erase("topologyName");
  }
  for (Value& job : jobSet.at("spec").at("replicatedJobs").editItems())
    job.at("template").at("spec").at("template").at("metadata").erase("annotations");
  const Rehearsal grown = runAlone(objects, jobSet, true);
  return grown.admitted ? Fit{OnceGrown, today.obstacle} : Fit{Never, grown.obstacle};
} catch (const InputError& error) {
  return {Unknown, error.what()};
}

Fit checkFit(kube::Client& client, const Value& jobSet, bool elastic) {
  std::vector<Value> objects;
  for (const control::Kind& kind : control::kinds()) {
    const std::optional<kube::Resource> resource =
        shapesCluster(kind) ? sim::servedResource(client, kind) : std::nullopt;
    if (!resource) continue;
    std::optional<std::vector<Value>> listed =
        listIfAllowed(client, resource->path(jobSet["metadata"]["namespace"].text()));
    if (!listed) return {Unknown, fmt::format("you may not list {}", kind.plural)};
    std::ranges::move(*listed, std::back_inserter(objects));
  }
  return rehearse(std::move(objects), jobSet, elastic || mayAutoscale(client));
}

}  // namespace muster::launch
