#pragma once

#include <string>
#include <vector>

#include "kube/client.h"
#include "launch/cloud/session.h"

namespace muster::launch {

// Workloads that mount storage run as this ServiceAccount.
inline constexpr std::string_view kWorkloadAccount = "xpk-sa";

// A volume that workloads can mount by name: a Storage object, as xpk keeps them.
struct Storage {
  std::string name;
  std::string type;
  std::string cluster;
  bool autoMount = false;
  std::string mountPoint;
  bool readOnly = false;
  std::string manifest;
  // The PersistentVolume; empty if the claim has one made for it.
  std::string volume;
  std::string claim;
  // The claim's, and so that of the workloads that can mount it.
  std::string space = "default";
  // Its claim can be mounted on one node at a time. Only storagesToMount() finds that out.
  bool oneNodeOnly = false;

  bool operator==(const Storage&) const = default;
};

kube::Resource storageRecords();
kube::Resource persistentVolumes();
kube::Resource volumeClaims();

manifest::Value recordOf(const Storage& storage);
// By name.
std::vector<Storage> listStorages(kube::Client& client);
// Throws Error, with the names that there are.
Storage storageNamed(const std::vector<Storage>& all, std::string_view name);
// The named ones, and all of the namespace that mount themselves. Throws Error if one cannot be mounted there.
std::vector<Storage> storagesToMount(kube::Client& client, const std::vector<std::string>& names,
                                     const std::string& space);
// The PersistentVolume behind it, or null.
manifest::Value volumeBehind(kube::Client& client, const Storage& storage);
// What that volume's driver knows it by: a bucket, or a share's path. Empty without a volume.
std::string volumeHandleOf(kube::Client& client, const Storage& storage);
// Lets the workloads' account read the bucket of a gcsfuse volume, and write unless the storage is read-only.
Arguments bucketGrantCommand(const Storage& storage, std::string_view volumeHandle, std::string_view project,
                             std::string_view projectNumber);

std::string storageTable(const std::vector<Storage>& storages);
manifest::Value storagesValue(const std::vector<Storage>& storages);

}  // namespace muster::launch
