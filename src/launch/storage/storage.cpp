#include "launch/storage/storage.h"

#include <algorithm>

#include "base/error.h"
#include "base/strings.h"
#include "launch/cloud/drivers.h"
#include "launch/cloud/objects.h"
#include "report/table.h"

namespace muster::launch {
namespace {

using manifest::Value;

// xpk's schema has no field for it, and its claims are always in default.
constexpr std::string_view kNamespaceAnnotation = "muster.dev/claim-namespace";

Storage decodeStorage(const Value& record) {
  const Value& spec = record["spec"];
  const auto text = [&](std::string_view key) { return std::string(spec[key].text()); };
  return {.name = objectName(record),
          .type = text("type"),
          .cluster = text("cluster"),
          .autoMount = spec["auto_mount"].boolean(),
          .mountPoint = text("mount_point"),
          .readOnly = spec["readonly"].boolean(),
          .manifest = text("manifest"),
          .volume = text("pv"),
          .claim = text("pvc"),
          .space = std::string(record["metadata"]["annotations"][kNamespaceAnnotation].text("default"))};
}

std::vector<Storage> decodeStorages(const std::vector<Value>& records) {
  std::vector<Storage> storages;
  std::ranges::transform(records, std::back_inserter(storages), decodeStorage);
  std::ranges::sort(storages, {}, &Storage::name);
  return storages;
}

}  // namespace

kube::Resource storageRecords() { return {"xpk.x-k8s.io/v1", "Storage", "storages", false}; }
kube::Resource persistentVolumes() { return {"v1", "PersistentVolume", "persistentvolumes", false}; }
kube::Resource volumeClaims() { return {"v1", "PersistentVolumeClaim", "persistentvolumeclaims"}; }

Value recordOf(const Storage& storage) {
  Value record = Value::object({{"apiVersion", storageRecords().apiVersion}, {"kind", "Storage"}});
  record.at("metadata").at("name") = storage.name;
  if (storage.space != "default") record.at("metadata").at("annotations").at(kNamespaceAnnotation) = storage.space;
  record.at("spec") = Value::object({{"type", storage.type},
                                     {"cluster", storage.cluster},
                                     {"auto_mount", storage.autoMount},
                                     {"mount_point", storage.mountPoint},
                                     {"readonly", storage.readOnly},
                                     {"manifest", storage.manifest},
                                     {"pv", storage.volume},
                                     {"pvc", storage.claim}});
  return record;
}

std::vector<Storage> listStorages(kube::Client& client) {
  return decodeStorages(listServed(client, storageRecords().path()));
}

Storage storageNamed(const std::vector<Storage>& all, std::string_view name) {
  if (const auto found = std::ranges::find(all, name, &Storage::name); found != all.end()) return *found;
  fail("the cluster has no storage {}; it has {}", report::printable(name),
       all.empty() ? "none" : joined(all, ", ", &Storage::name));
}

std::vector<Storage> storagesToMount(kube::Client& client, const std::vector<std::string>& names,
                                     const std::string& space) {
  const bool served = client.resourceFor(storageRecords().apiVersion, "Storage").has_value();
  const auto records = served ? listIfAllowed(client, storageRecords().path()) : std::vector<Value>();
  if (!records && !names.empty()) fail("--storage needs the right to list storages.xpk.x-k8s.io");
  if (!records) tell("warning: you may not list storages.xpk.x-k8s.io, so nothing is mounted automatically");
  std::vector<Storage> storages = decodeStorages(records.value_or(std::vector<Value>()));
  for (const std::string& name : names) {
    const std::string home = storageNamed(storages, name).space;
    if (home != space) fail("storage {} is attached in namespace {}, and the workload is for {}", name, home, space);
  }
  std::erase_if(storages, [&](const Storage& storage) {
    return storage.space != space || (!storage.autoMount && std::ranges::count(names, storage.name) == 0);
  });
  for (Storage& storage : storages) {
    const kube::Response response = client.call(kube::Request::get(volumeClaims().path(space, storage.claim)));
    const Value claim = response.ok() ? response.value() : Value();
    if (response.notFound() || !claim["metadata"]["deletionTimestamp"].isNull())
      fail("storage {0} has lost its claim {1}; attach it again, or run `muster storage detach {0}`", storage.name,
           storage.claim);
    storage.oneNodeOnly = claim["spec"]["accessModes"] == Value::array({"ReadWriteOnce"});
  }
  return storages;
}

Value volumeBehind(kube::Client& client, const Storage& storage) {
  const Value claim = client.find(volumeClaims().path(storage.space, storage.claim)).value_or(Value());
  const std::string_view name = claim["spec"]["volumeName"].text(storage.volume);
  return name.empty() ? Value() : client.find(persistentVolumes().path("", name)).value_or(Value());
}

std::string volumeHandleOf(kube::Client& client, const Storage& storage) {
  return std::string(volumeBehind(client, storage)["spec"]["csi"]["volumeHandle"].text());
}

Arguments bucketGrantCommand(const Storage& storage, std::string_view volumeHandle, std::string_view project,
                             std::string_view projectNumber) {
  // A handle may be BUCKET:SUFFIX, to tell two volumes of one bucket apart.
  return {"gcloud",
          "storage",
          "buckets",
          "add-iam-policy-binding",
          fmt::format("gs://{}", split(volumeHandle, ':')[0]),
          memberFlag(project, projectNumber, storage.space, kWorkloadAccount),
          storage.readOnly ? "--role=roles/storage.objectViewer" : "--role=roles/storage.objectUser",
          "--condition=None"};
}

std::string storageTable(const std::vector<Storage>& storages) {
  report::Table table({"NAME", "TYPE", "AUTO MOUNT", "MOUNT POINT", "READONLY", "MANIFEST", "NAMESPACE"});
  for (const Storage& storage : storages) {
    table.add({storage.name, storage.type, storage.autoMount ? "true" : "false", storage.mountPoint,
               storage.readOnly ? "true" : "false", storage.manifest.empty() ? "<none>" : storage.manifest,
               storage.space});
  }
  return table.render();
}

Value storagesValue(const std::vector<Storage>& storages) {
  Value rows = Value::array();
  for (const Storage& storage : storages) {
    rows.push(Value::object({{"name", storage.name},
                             {"type", storage.type},
                             {"autoMount", storage.autoMount},
                             {"mountPoint", storage.mountPoint},
                             {"readOnly", storage.readOnly},
                             {"manifest", storage.manifest},
                             {"namespace", storage.space},
                             {"claim", storage.claim}}));
  }
  return Value::object({{"storages", rows}});
}

}  // namespace muster::launch
