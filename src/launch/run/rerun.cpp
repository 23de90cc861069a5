#include "launch/run/rerun.h"

#include <algorithm>
#include <set>

#include "base/base64.h"
#include "base/error.h"
#include "base/strings.h"
#include "dialect/core/job_annotations.h"
#include "dialect/jobs/job.h"
#include "dialect/jobs/suspension.h"
#include "dialect/kueue/names.h"
#include "dialect/kueue/pod_additions.h"
#include "launch/cloud/names.h"
#include "launch/cloud/objects.h"
#include "launch/jobs/job_watch.h"
#include "launch/run/create.h"
#include "launch/run/manifest.h"
#include "launch/workload/job_set.h"

namespace muster::launch {
namespace {

using manifest::Value;

// Whether a label or an annotation records what became of a job, as opposed to what its user asked for.
bool isRecord(std::string_view key) {
  static const std::set<std::string_view> kAskedOfMuster{
      "array",          "checkpoint",    "checkpoint-every", "exit-code", "fail-after",    "gpu-share", "notify",
      "priority-class", "replace-after", "run-for",          "run-once",  "sitecustomize", "spares",    "start-up"};
  static const std::set<std::string_view> kRecords{"controller-uid",
                                                   "batch.kubernetes.io/controller-uid",
                                                   "batch.kubernetes.io/job-tracking",
                                                   "kubectl.kubernetes.io/last-applied-configuration",
                                                   dialect::kueue::kManagedLabel,
                                                   dialect::kueue::kPrebuiltWorkloadLabel,
                                                   dialect::kueue::kRoleHashAnnotation,
                                                   dialect::kueue::kStoppingAnnotation};
  constexpr std::string_view kOwnPrefix = "muster.dev/";
  return key.starts_with(kOwnPrefix) ? !kAskedOfMuster.contains(key.substr(kOwnPrefix.size())) : kRecords.contains(key);
}

void dropRecords(Value& object) {
  for (const char* field : {"labels", "annotations"}) {
    const Value marks = object["metadata"][field];
    for (const auto& [key, value] : marks.members()) {
      if (isRecord(key)) object.at("metadata").at(field).erase(key);
    }
  }
}

// Wherever one of these keys has the old name as its value, it gets the new one.
void renameUnder(Value& value, const std::set<std::string_view>& keys, const std::string& before,
                 const std::string& after) {
  if (value.isArray()) {
    for (Value& item : value.editItems()) renameUnder(item, keys, before, after);
  }
  if (!value.isObject()) return;
  const Value original = value;
  for (const auto& [key, member] : original.members()) {
    if (keys.contains(key) && member == before) value.at(key) = after;
    renameUnder(value.at(key), keys, before, after);
  }
}

void makePodNew(Value& pod, const Value& workload) {
  const std::span podSets = workload["spec"]["podSets"].items();
  const Value metadata = pod["metadata"];
  Value asked;
  if (podSets.size() == 1)
    asked = Value::object({{"metadata", metadata}, {"spec", podSets.front()["template"]["spec"]}});
  dialect::kueue::restore(pod, asked);
  dialect::kueue::removeGate(pod, dialect::kueue::kAdmissionGate);
  for (const char* field : {"nodeName", "priority", "overhead", "ephemeralContainers"}) pod.at("spec").erase(field);
}

// Admission has added a flavor's nodes to its templates, and may have made it smaller.
void undoAdmission(Value& copy, const dialect::JobKind& kind, const Value& workload) {
  const Value original = copy;
  for (const dialect::JobPodSet& podSet : dialect::podSetsOf(kind, original)) {
    const std::span podSets = workload["spec"]["podSets"].items();
    const auto asked = std::ranges::find(podSets, podSet.name, [](const Value& it) { return it["name"].text("main"); });
    if (asked == podSets.end() || !dialect::kueue::hasAdditions(*podSet.podTemplate)) continue;
    dialect::kueue::restore(dialect::editAt(copy, podSet.path), (*asked)["template"]);
    if (kind.grouping != dialect::Grouping::Job || (*asked)["minCount"].isNull()) continue;
    copy.at("spec").at("parallelism") = (*asked)["count"];
    if (copy["metadata"]["annotations"][dialect::kueue::kEqualCompletionsAnnotation] == "true")
      copy.at("spec").at("completions") = (*asked)["count"];
  }
}

Value firstWorkloadOf(kube::Client& client, const FoundJob& job) {
  const std::vector<Value> workloads = listWorkloadsOf(client, job);
  return workloads.empty() ? Value() : workloads.front();
}

bool isAtRest(kube::Client& client, const FoundJob& job) {
  if (endingOf(job)) return true;
  if (isGroupOfPods(job)) {
    return std::ranges::all_of(membersOf(client, job),
                               [](const FoundJob& member) { return endingOf(member).has_value(); });
  }
  const std::vector<Value> workloads = listWorkloadsOf(client, job);
  return !workloads.empty() && !workloads.back()["spec"]["active"].boolean(true);
}

// The copy still waits for those that have yet to succeed.
std::vector<std::string> stillAwaitedBy(kube::Client& client, const FoundJob& job) {
  std::vector<std::string> references;
  const std::string_view after = job.object["metadata"]["annotations"][dialect::kAfterAnnotation].text();
  for (const dialect::Predecessor& awaited : dialect::decodePredecessors(after)) {
    for (const FoundJob& earlier : searchJobs(client, job.space(), awaited.kind + "/" + awaited.name).jobs) {
      const std::optional<JobEnding> ending = endingOf(earlier);
      if (!ending || ending->how != JobEnding::How::Succeeded) references.push_back(earlier.reference());
    }
  }
  return references;
}

// Gives the copy Secrets of its own, so that it outlasts the original.
std::vector<Value> copyWorkdir(kube::Client& client, const FoundJob& job, FoundJob& copy) {
  const std::string_view listed = job.object["metadata"]["annotations"][kWorkdirAnnotation].text();
  if (listed.empty()) return {};
  const std::vector<std::string_view> names = split(listed, ',');
  std::string archive;
  for (const std::string_view name : names) {
    const std::optional<Value> secret = client.find(kube::Resource{"v1", "Secret", "secrets"}.path(job.space(), name));
    if (!secret) fail("the workdir of {} is gone: there is no Secret {}", job.name(), name);
    for (const auto& [key, data] : (*secret)["data"].members()) archive += decodeBase64(data.text()).value_or("");
  }
  std::vector<Value> secrets = secretsHolding(archive, job.space(), copy.name());
  for (size_t part = 0; part < std::min(names.size(), secrets.size()); ++part)
    renameUnder(copy.object.at("spec"), {"name"}, std::string(names[part]), objectName(secrets[part]));
  copy.object.at("metadata").at("annotations").at(kWorkdirAnnotation) = joined(secrets, ",", objectName);
  return secrets;
}

// A group is run again as a new group, of copies of its members.
FoundJob rerunGroup(kube::Client& client, const FoundJob& group, const std::string& name, bool dryRun) {
  const std::vector<FoundJob> members = membersOf(client, group);
  if (members.empty()) fail("{} has no pods left to copy", group.reference());
  std::vector<FoundJob> copies;
  // The webhook makes the Workload of a group of plain pods.
  if (group.resource.kind == "PodGroup") copies.push_back({group.resource, copyOfJob(group, {}, name)});
  for (const FoundJob& member : members) {
    if (!statesItsEnd(member))
      refuse("{} has the pods of {}, which cannot be run again", group.name(), member.reference());
    Value copy =
        copyOfJob(member, firstWorkloadOf(client, member), fmt::format("{}-{}", name, &member - members.data()));
    renameUnder(copy,
                {"pod-group-name", "scheduling.k8s.io/group-name", "scheduling.volcano.sh/group-name",
                 "scheduling.x-k8s.io/pod-group", "podGroupName", dialect::kueue::kGroupNameLabel},
                group.name(), name);
    copies.push_back({member.resource, std::move(copy)});
  }
  std::vector<FoundJob> made;
  try {
    for (const FoundJob& copy : copies) made.push_back(dryRun ? printJob(copy, {}) : createJob(client, copy, {}));
  } catch (const Error&) {
    for (const FoundJob& part : made) deleteJob(client, part);
    throw;
  }
  return {group.resource, copyOfJob(group, {}, name)};
}

}  // namespace

Value copyOfJob(const FoundJob& job, const Value& workload, const std::string& name) {
  Value copy = Value::object({{"apiVersion", job.resource.apiVersion}, {"kind", job.resource.kind}});
  copy.at("metadata") = Value::object({{"name", name}, {"namespace", job.space()}});
  for (const char* field : {"labels", "annotations"}) {
    if (!job.object["metadata"][field].isNull()) copy.at("metadata").at(field) = job.object["metadata"][field];
  }
  copy.at("spec") = job.object["spec"];
  dropRecords(copy);
  if (job.resource.kind == "Pod") makePodNew(copy, workload);
  const dialect::JobKind* kind = dialect::findJobKind(job.resource.apiVersion, job.resource.kind);
  if (kind == nullptr) return copy;

  undoAdmission(copy, *kind, workload);
  if (kind->canQueue())
    dialect::editAt(copy, kind->suspend) = !copy["metadata"]["labels"][dialect::kueue::kQueueLabel].isNull();
  if (kind->grouping == dialect::Grouping::Job) {
    copy.at("spec").erase("selector");
    copy.at("spec").erase("manualSelector");
    dropRecords(copy.at("spec").at("template"));
  }
  std::set<std::string_view> nameKeys(kind->nameLabels.begin(), kind->nameLabels.end());
  nameKeys.insert(kWorkloadNameLabel);
  // A JobSet makes the Service of its subdomain. A Job's is the user's own.
  if (kind->grouping == dialect::Grouping::JobSet) nameKeys.insert("subdomain");
  renameUnder(copy, nameKeys, job.name(), name);
  return copy;
}

FoundJob rerunJob(kube::Client& client, const RerunRequest& request) {
  if (!request.name.empty()) checkName("job", request.name, kLongestRunName);
  const FoundJob job = topOwnerOf(client, findJob(client, request.space, request.reference));
  if (!job.object["metadata"]["annotations"][kShellAnnotation].isNull())
    refuse("{} is a shell; start another with muster run -it", job.name());
  if (!statesItsEnd(job) && !isGroupOfPods(job))
    refuse("{} cannot be run again, since muster knows of no end to a {}", job.name(), job.resource.kind);
  if (request.name.empty() && !isAtRest(client, job))
    fail("{} has not ended, and a copy might write to the same files. To run one beside it, give --name", job.name());
  if (!request.name.empty()) requireFreeName(client, request.space, request.name);
  const std::string name = request.name.empty() ? freeName(client, request.space, job.name()) : request.name;
  if (isGroupOfPods(job)) {
    if (!request.after.empty()) refuse("--after cannot hold a {}", job.resource.kind);
    return rerunGroup(client, job, name, request.dryRun);
  }

  FoundJob copy{job.resource, copyOfJob(job, firstWorkloadOf(client, job), name)};
  const std::string after =
      afterAnnotationFor(client, request.space, request.after.empty() ? stillAwaitedBy(client, job) : request.after);
  if (!after.empty()) {
    copy.object.at("metadata").at("annotations").at(dialect::kAfterAnnotation) = after;
    if (const auto* kind = dialect::findQueueableKind(job.resource.apiVersion, job.resource.kind))
      dialect::editAt(copy.object, kind->suspend) = true;
  }
  std::vector<Value> secrets = copyWorkdir(client, job, copy);
  return request.dryRun ? printJob(copy, secrets) : createJob(client, copy, std::move(secrets));
}

}  // namespace muster::launch
