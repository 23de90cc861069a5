#include "launch/storage/attach.h"

#include <re2/re2.h>

#include <algorithm>

#include "base/assets.h"
#include "base/error.h"
#include "base/shell.h"
#include "base/strings.h"
#include "launch/cloud/drivers.h"
#include "launch/cloud/names.h"
#include "launch/cloud/objects.h"
#include "launch/storage/filestore.h"
#include "manifest/reader.h"
#include "manifest/yaml.h"

namespace muster::launch {
namespace {

using manifest::Value;

Value namedObject(std::string_view apiVersion, std::string_view kind, const std::string& name) {
  return Value::object({{"apiVersion", apiVersion}, {"kind", kind}, {"metadata", Value::object({{"name", name}})}});
}

// A PersistentVolume, and the claim that binds to it.
std::vector<Value> volumeAndClaim(const StorageRequest& request, const std::string& storageClass, int64_t gibibytes,
                                  const Value& driver) {
  const Storage& storage = request.storage;
  const Value size = Value::object({{"storage", fmt::format("{}Gi", gibibytes)}});
  const Value modes = Value::array({request.accessMode});
  Value volume = namedObject("v1", "PersistentVolume", storage.volume);
  volume.at("spec") = Value::object({{"accessModes", modes},
                                     {"capacity", size},
                                     {"storageClassName", storageClass},
                                     {"persistentVolumeReclaimPolicy", "Retain"},
                                     {"csi", driver}});
  for (const std::string_view option : split(request.mountOptions, ',')) {
    if (!trimmed(option).empty()) volume.at("spec").at("mountOptions").push(trimmed(option));
  }
  Value claim = namedObject("v1", "PersistentVolumeClaim", storage.claim);
  claim.at("metadata").at("namespace") = storage.space;
  claim.at("spec") = Value::object({{"accessModes", modes},
                                    {"resources", Value::object({{"requests", size}})},
                                    {"storageClassName", storageClass},
                                    {"volumeName", storage.volume}});
  return {volume, claim};
}

std::vector<Value> bucketObjects(const StorageRequest& request) {
  Value driver = Value::object({{"driver", "gcsfuse.csi.storage.gke.io"}, {"volumeHandle", request.bucket}});
  driver.at("volumeAttributes").at("gcsfuseLoggingSeverity") = "warning";
  if (request.prefetchMetadata) driver.at("volumeAttributes").at("gcsfuseMetadataPrefetchOnMount") = "true";
  return volumeAndClaim(request, "example-storage-class", request.size, driver);
}

std::vector<Value> filestoreObjects(const StorageRequest& request, const Filestore& instance) {
  constexpr std::string_view kDriver = "filestore.csi.storage.gke.io";
  if (instance.address.empty()) fail("Filestore instance {} is not ready; attach it once it is", instance.name);
  if (!request.share.empty() && request.share != instance.share)
    fail("the share of Filestore instance {} is {}, not {}", instance.name, instance.share, request.share);
  Value storageClass = namedObject("storage.k8s.io/v1", "StorageClass", request.storage.name + "-sc");
  storageClass.at("provisioner") = kDriver;
  storageClass.at("volumeBindingMode") = "Immediate";
  storageClass.at("allowVolumeExpansion") = true;
  storageClass.at("parameters") =
      Value::object({{"tier", instance.tier},
                     {"network", fmt::format("projects/{}/global/networks/{}", instance.project, instance.network)}});
  std::vector<Value> objects = volumeAndClaim(
      request, objectName(storageClass), instance.gibibytes,
      Value::object({{"driver", kDriver},
                     {"volumeHandle", fmt::format("{}/volumes/{}", instance.path(), instance.share)},
                     {"volumeAttributes", Value::object({{"ip", instance.address}, {"volume", instance.share}})}}));
  objects.insert(objects.begin(), storageClass);
  return objects;
}

// Also takes the names of the volume and the claim from it.
std::vector<Value> readVolumeManifest(Storage& storage, bool namespaceGiven) {
  std::vector<Value> objects;
  manifest::readObjects(storage.manifest, [&](Value object, const std::string& /*file*/) {
    const std::string kind(object["kind"].text());
    const bool isClaim = kind == "PersistentVolumeClaim";
    if (!isClaim && kind != "PersistentVolume" && kind != "StorageClass")
      refuseAt(object.line(), "expected a PersistentVolume, a PersistentVolumeClaim or a StorageClass, found a {}",
               kind);
    if (objectName(object).empty()) refuseAt(object.line(), "the {} has no metadata.name", kind);
    if (kind != "StorageClass") {
      std::string& name = isClaim ? storage.claim : storage.volume;
      if (!name.empty()) refuseAt(object.line(), "a second {}; attach each under a name of its own", kind);
      name = objectName(object);
    }
    if (isClaim) {
      const std::string own(object["metadata"]["namespace"].text(storage.space));
      if (namespaceGiven && own != storage.space)
        refuseAt(object.line(), "the claim is for namespace {}, and -n says {}", own, storage.space);
      storage.space = own;
      object.at("metadata").at("namespace") = own;
    }
    // What `kubectl get` adds would tie the object to its earlier life.
    for (const char* field : {"uid", "resourceVersion", "creationTimestamp", "managedFields"})
      object.at("metadata").erase(field);
    if (object["spec"]["claimRef"].isObject()) object.at("spec").at("claimRef").erase("uid");
    object.erase("status");
    objects.push_back(std::move(object));
  });
  if (storage.claim.empty()) refuse("{} holds no PersistentVolumeClaim", storage.manifest);
  return objects;
}

void checkStorageRequest(StorageRequest& request) {
  Storage& storage = request.storage;
  checkName("storage", storage.name, 59);
  if (!storage.mountPoint.starts_with('/') || storage.mountPoint == "/" || storage.mountPoint.contains(':') ||
      !isUtf8(storage.mountPoint))
    refuse("--mount-point must be an absolute path with no colon, such as /data; not {}",
           shellQuoted(storage.mountPoint));
  const bool isBucket = storage.type == "gcsfuse";
  if (storage.manifest.empty() && !isBucket && storage.type != "gcpfilestore")
    refuse("--type {} needs --manifest, with a PersistentVolume and its claim", storage.type);
  if (storage.manifest.empty() && isBucket && request.size == 0) refuse("--type gcsfuse needs --size, or --manifest");
  if (!storage.manifest.empty() && (request.mountOptionsGiven || !request.bucket.empty()))
    tell("note: --bucket and --mount-options have no effect with --manifest");
  if (isBucket && !request.mountOptionsGiven) request.mountOptions = "implicit-dirs";
  request.bucket = bareBucket(request.bucket);
  if (!request.bucket.empty() && !RE2::FullMatch(request.bucket, "[a-z0-9][-_.a-z0-9]*|_"))
    refuse("--bucket must be a bucket's name, not {}", shellQuoted(request.bucket));
  if (request.bucket.empty()) request.bucket = storage.name;
  if (request.instance.empty()) request.instance = storage.name;
  checkName("instance", request.instance, 63);
  if (!RE2::FullMatch(request.share, R"(|[[:alpha:]]\w*)"))
    refuse("--vol must start with a letter, and have only letters, digits and _; not {}", shellQuoted(request.share));
}

// Checks the request against the cluster, before anything changes. Returns the objects of its manifest.
std::vector<Value> prepareStorage(Session& session, StorageRequest& request) {
  checkStorageRequest(request);
  Storage& storage = request.storage;
  const bool namespaceGiven = !storage.space.empty();
  storage.space = namespaceOf(session, storage.space);
  storage.cluster = session.cluster();
  std::vector<Value> objects;
  if (storage.manifest.empty()) {
    storage.volume = storage.name + "-pv";
    storage.claim = storage.name + "-pvc";
  } else {
    objects = readVolumeManifest(storage, namespaceGiven);
  }
  kube::Client* client = session.reader();
  if (client == nullptr) return objects;
  for (Storage other : listStorages(*client)) {
    // A cluster has many names, and a file many paths.
    other.cluster = storage.cluster;
    other.manifest = storage.manifest;
    if (other == storage) continue;
    if (other.name == storage.name)
      fail("storage {0} is attached already, with other settings; run `muster storage detach {0}` first", storage.name);
    const bool sameClaim = other.space == storage.space && other.claim == storage.claim;
    if (sameClaim || (!storage.volume.empty() && other.volume == storage.volume))
      fail("{} belongs to storage {}", sameClaim ? storage.claim : storage.volume, other.name);
    if (other.space == storage.space && other.mountPoint == storage.mountPoint && other.autoMount && storage.autoMount)
      fail("storage {} is mounted at {} in every workload already", other.name, storage.mountPoint);
  }
  const Value claim = client->find(volumeClaims().path(storage.space, storage.claim)).value_or(Value());
  if (!claim["metadata"]["deletionTimestamp"].isNull() ||
      !volumeBehind(*client, storage)["metadata"]["deletionTimestamp"].isNull())
    fail("claim {} or its volume is still being deleted; attach again once the pods that use it are gone",
         storage.claim);
  return objects;
}

void planDriver(Session& session, const StorageRequest& request, const Value& described, Plan& plan) {
  if (session.isGke())
    planFeatures(session, described, {.drivers = {request.storage.type}, .legacyLustrePort = request.legacyLustrePort},
                 plan);
}

// The record comes last, so that no workload mounts what is not there.
void planObjects(Session& session, const Storage& storage, std::vector<Value> objects, Plan& plan) {
  kube::Client* client = session.reader();
  // A class that is there already may serve others, so it is neither changed nor, later, removed.
  std::erase_if(objects, [&](const Value& object) {
    return client != nullptr && object["kind"].text() == "StorageClass" && client->find(client->pathOf(object));
  });
  for (Value& object : objects) object.at("metadata").at("labels").at(kStorageLabel) = storage.name;
  plan.add({.title = fmt::format("Apply the volume of {} and its claim", storage.name), .objects = std::move(objects)});
  if (client == nullptr || !client->resourceFor(storageRecords().apiVersion, "Storage"))
    plan.add({.title = "Define the kind Storage", .objects = {manifest::parseYaml(asset("launch/storage-crd.yaml"))}});
  if (client == nullptr || !client->find(storageRecords().path("", storage.name)))
    plan.add({.title = "Record storage " + storage.name, .objects = {recordOf(storage)}});
}

Filestore plannedFilestore(Session& session, const StorageRequest& request, const Value& cluster) {
  return {.project = session.project(),
          .location = filestoreLocation(session, request.tier),
          .name = request.instance,
          .tier = request.tier,
          .network = std::string(cluster["network"].text("default")),
          .share = request.share.empty() ? "default" : request.share,
          .gibibytes = request.size > 0 ? request.size : 1024,
          .address = "INSTANCE-ADDRESS"};
}

Filestore requireFilestore(Session& session, const StorageRequest& request, const Value& cluster) {
  if (const std::optional<Filestore> instance = findFilestore(session, request.instance)) return *instance;
  if (!session.dryRun())
    fail("there is no Filestore instance {} in {} or {}; `muster storage create` makes one", request.instance,
         session.zone(), session.region());
  tell("note: a dry run does not ask Filestore, so what it shows of the instance is a guess");
  return plannedFilestore(session, request, cluster);
}

}  // namespace

void attachStorage(Session& session, StorageRequest request) {
  std::vector<Value> objects = prepareStorage(session, request);
  const Value cluster = session.isGke() ? describeGkeCluster(session) : Value();
  if (objects.empty()) {
    objects = request.storage.type == "gcsfuse"
                  ? bucketObjects(request)
                  : filestoreObjects(request, requireFilestore(session, request, cluster));
  }
  Plan plan(session);
  planDriver(session, request, cluster, plan);
  planObjects(session, request.storage, std::move(objects), plan);
  plan.carryOut();
}

void createStorage(Session& session, StorageRequest request) {
  constexpr std::string_view kToAttach =
      "run the same command with `attach` for `create`, with --auto-mount and without --tier";
  std::vector<Value> objects = prepareStorage(session, request);
  if (!session.isGke() && session.reader() != nullptr)
    refuse(
        "a Filestore instance is made in the network of a GKE cluster; name one with --cluster, or attach other "
        "storage");
  if (findFilestore(session, request.instance))
    fail("Filestore instance {} exists already; to use it, {}", request.instance, kToAttach);
  const Value cluster = session.isGke() ? describeGkeCluster(session) : Value();
  Plan plan(session);
  planDriver(session, request, cluster, plan);
  const Filestore instance = plannedFilestore(session, request, cluster);
  plan.add({.title = "Create Filestore instance " + request.instance, .command = createCommand(instance)});
  plan.carryOut();
  if (objects.empty()) objects = filestoreObjects(request, describeFilestore(session, instance));
  planObjects(session, request.storage, std::move(objects), plan);
  plan.carryOut(fmt::format("The instance exists. To continue, {}.", kToAttach));
}

}  // namespace muster::launch
