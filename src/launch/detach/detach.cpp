#include "launch/detach/detach.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/strings.h"
#include "dialect/jobset/job_set.h"
#include "launch/cloud/names.h"
#include "launch/cloud/objects.h"
#include "launch/cloud/plan.h"
#include "launch/storage/attach.h"
#include "launch/storage/filestore.h"
#include "launch/workload/listing.h"
#include "manifest/json.h"

namespace muster::launch {
namespace {

using manifest::Value;

bool mountsClaim(const Value& pod, const Storage& storage) {
  return std::ranges::any_of(pod["spec"]["volumes"].items(), [&](const Value& volume) {
    return volume["persistentVolumeClaim"]["claimName"].text() == storage.claim;
  });
}

// A job that is suspended, or waits in a queue, has no pods to show what it will mount.
void addWaitingUsers(kube::Client& client, const Storage& storage, std::set<std::string>& users) {
  const auto readable = [&](const kube::Resource& kind) {
    return listIfAllowed(client, kind.path(storage.space)).value_or(std::vector<Value>());
  };
  for (const Value& job : readable(kube::resources::jobs())) {
    const bool ended = !trueCondition(job, "Complete").isNull() || !trueCondition(job, "Failed").isNull();
    const bool ofJobSet = !job["metadata"]["labels"][dialect::jobset::kNameLabel].isNull();
    if (!ended && !ofJobSet && mountsClaim(job["spec"]["template"], storage)) users.insert(objectName(job));
  }
  const std::optional<kube::Resource> workloads = kueueResource(client, "Workload");
  if (!workloads) return;
  for (const Value& workload : readable(*workloads)) {
    const WorkloadRow row = rowOfWorkload(workload);
    if (row.kind == "JobSet" || !trueCondition(workload, "Finished").isNull()) continue;
    for (const Value& podSet : workload["spec"]["podSets"].items()) {
      if (mountsClaim(podSet["template"], storage)) users.insert(row.name);
    }
  }
}

// The unfinished pods and workloads that mount it. A workload's pods go by its name.
std::vector<std::string> usersOf(kube::Client& client, const Storage& storage) {
  std::set<std::string> users;
  const std::string livePods = kube::withQuery(kube::resources::pods().path(storage.space), "fieldSelector",
                                               "status.phase!=Succeeded,status.phase!=Failed");
  client.forEach(livePods, [&](const Value& pod) {
    if (mountsClaim(pod, storage))
      users.emplace(pod["metadata"]["labels"][dialect::jobset::kNameLabel].text(objectName(pod)));
  });
  for (const Value& set : listServed(client, jobSets().path(storage.space))) {
    if (!trueCondition(set, "Completed").isNull() || !trueCondition(set, "Failed").isNull()) continue;
    for (const Value& job : set["spec"]["replicatedJobs"].items()) {
      if (mountsClaim(job["template"]["spec"]["template"], storage)) users.insert(objectName(set));
    }
  }
  addWaitingUsers(client, storage, users);
  return {users.begin(), users.end()};
}

Step removal(Session& session, const kube::Resource& kind, const std::string& space, const std::string& name) {
  Arguments command{"kubectl", "delete", kind.plural, name, "--ignore-not-found", "--wait=false"};
  if (!space.empty()) command.push_back("--namespace=" + space);
  return {.title = fmt::format("Delete {} {}", kind.kind, name),
          .action = [&session, path = kind.path(space, name)] { session.client().remove(path); },
          .equivalent = command};
}

// Kubernetes keeps a claim for as long as any pod names it, even one that ended hours ago.
void releaseFromEndedPods(kube::Client& client, const Storage& storage) {
  if (!usersOf(client, storage).empty()) return;
  Value patch;
  patch.at("metadata").at("$deleteFromPrimitiveList/finalizers").push("kubernetes.io/pvc-protection");
  const kube::Response response = client.call(
      kube::Request::patch(volumeClaims().path(storage.space, storage.claim), patch, kube::kStrategicPatch));
  if (!response.notFound()) response.check();
}

void planClassRemoval(Session& session, kube::Client& client, const Storage& storage, Plan& plan) {
  const kube::Resource classes{"storage.k8s.io/v1", "StorageClass", "storageclasses", false};
  for (const Value& storageClass : client.list(classes.path())) {
    const std::string name = objectName(storageClass);
    const bool ours = storageClass["metadata"]["labels"][kStorageLabel].text() == storage.name ||
                      (storage.type == "gcpfilestore" && name == storage.name + "-sc");
    const auto alsoUses = [&](const Value& claim) {
      const bool own = objectName(claim) == storage.claim && claim["metadata"]["namespace"].text() == storage.space;
      return !own && claim["spec"]["storageClassName"].text() == name;
    };
    if (ours && std::ranges::none_of(client.list(volumeClaims().path()), alsoUses))
      plan.add(removal(session, classes, "", name));
  }
}

// The record goes last, so that a run that was cut short can be repeated.
void planDetach(Session& session, const Storage& storage, Plan& plan) {
  kube::Client* client = session.reader();
  const Value volume = client == nullptr ? Value() : volumeBehind(*client, storage);
  if (volume["spec"]["persistentVolumeReclaimPolicy"].text("Retain") != "Retain") {
    const Value patch = Value::object({{"spec", Value::object({{"persistentVolumeReclaimPolicy", "Retain"}})}});
    const std::string name = objectName(volume);
    plan.add({.title = "Keep the data of volume " + name,
              .action = [=] { client->call(kube::Request::patch(persistentVolumes().path("", name), patch)).check(); },
              .equivalent = {"kubectl", "patch", "pv", name, "--patch=" + manifest::toJson(patch)}});
  }
  Step claim = removal(session, volumeClaims(), storage.space, storage.claim);
  claim.action = [client, storage, removeClaim = claim.action] {
    removeClaim();
    releaseFromEndedPods(*client, storage);
  };
  const std::vector<std::string> users = client == nullptr ? std::vector<std::string>() : usersOf(*client, storage);
  if (!users.empty())
    claim.destroys = fmt::format("storage {}, which is in use by {}", storage.name, joined(users, ", "));
  plan.add(std::move(claim));
  // A volume that was made for the claim stays, since nothing else tells where its data is.
  if (!storage.volume.empty()) plan.add(removal(session, persistentVolumes(), "", storage.volume));
  if (client != nullptr) planClassRemoval(session, *client, storage, plan);
  plan.add(removal(session, storageRecords(), "", storage.name));
}

Storage assumedStorage(const std::string& name) {
  tell("note: this dry run cannot read the cluster, so it assumes the usual names");
  return {.name = name, .volume = name + "-pv", .claim = name + "-pvc"};
}

// `handle` is that of the storage with this name, if there is one. Where the name could mean two instances, it fails.
Filestore instanceMeant(Session& session, const std::string& name, const std::string& handle) {
  const std::string behind = filestoreInHandle(handle);
  const std::string meant = behind.empty() ? name : behind;
  const std::optional<Filestore> instance = findFilestore(session, meant);
  if (session.dryRun()) return {.project = session.project(), .location = session.region(), .name = meant};
  if (meant != name && findFilestore(session, name))
    fail(
        "{0} is both a Filestore instance and a storage on instance {1}. Name {1} to delete that one, or detach {0} "
        "first",
        name, meant);
  if (!instance) fail("there is no Filestore instance {} in {} or {}", meant, session.zone(), session.region());
  if (!handle.empty() && !instance->holds(handle))
    fail("storage {} is on {}, and --project and --zone lead to {}", name, handle, instance->path());
  return *instance;
}

}  // namespace

void detachStorage(Session& session, const std::string& name) {
  kube::Client* client = session.reader();
  Plan plan(session);
  planDetach(session, client == nullptr ? assumedStorage(name) : storageNamed(listStorages(*client), name), plan);
  plan.carryOut();
}

void deleteStorage(Session& session, const std::string& name) {
  checkName("storage", name, 63);
  kube::Client* client = session.reader();
  const std::vector<Storage> storages = client == nullptr ? std::vector<Storage>() : listStorages(*client);
  const auto named = std::ranges::find(storages, name, &Storage::name);
  if (named != storages.end() && named->type != "gcpfilestore")
    fail("only Filestore can be deleted, and {0} is {1}; `muster storage detach {0}` removes it and keeps its data",
         name, named->type);
  const Filestore instance =
      instanceMeant(session, name, named == storages.end() ? "" : volumeHandleOf(*client, *named));

  Plan plan(session);
  if (client == nullptr) planDetach(session, assumedStorage(name), plan);
  for (const Storage& storage : storages) {
    if (storage.name == name || instance.holds(volumeHandleOf(*client, storage))) planDetach(session, storage, plan);
  }
  plan.add({.title = "Delete Filestore instance " + instance.name,
            .command = deleteCommand(instance),
            .destroys = fmt::format("Filestore instance {}, and all its data", instance.path())});
  plan.carryOut(fmt::format("Run `muster storage delete {}` with the same flags to continue.", instance.name));
}

}  // namespace muster::launch
