#pragma once

#include <string>

#include "launch/cloud/session.h"
#include "launch/storage/storage.h"

namespace muster::launch {

// On the objects that attaching made, with the storage's name.
inline constexpr std::string_view kStorageLabel = "muster.dev/storage";

// What the flags of `storage attach` and `storage create` ask for.
struct StorageRequest {
  // Its volume and its claim are left empty. So is its namespace, unless the user names one.
  Storage storage{.space = ""};
  // In GiB.
  int size = 0;
  std::string mountOptions;
  bool mountOptionsGiven = false;
  std::string bucket;
  bool prefetchMetadata = true;
  std::string instance;
  std::string share;
  std::string accessMode = "ReadWriteMany";
  std::string tier = "REGIONAL";
  bool legacyLustrePort = false;
};

// Turns on the driver, applies the volume and its claim, and then records them. A second run does what is missing.
void attachStorage(Session& session, StorageRequest request);
// Makes a Filestore instance, and attaches it.
void createStorage(Session& session, StorageRequest request);

}  // namespace muster::launch
