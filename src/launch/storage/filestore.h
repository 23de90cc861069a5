#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "launch/cloud/session.h"

namespace muster::launch {

struct Filestore {
  std::string project;
  // A zone or a region.
  std::string location;
  std::string name;
  std::string tier;
  std::string network;
  std::string share;
  int64_t gibibytes = 0;
  // Only an instance that is ready has one.
  std::string address;

  // projects/P/locations/L/instances/NAME.
  std::string path() const;
  // Whether a PersistentVolume's handle, in either of its spellings, names a share of this instance.
  bool holds(std::string_view volumeHandle) const;
};

// In the session's zone or its region. Empty if it is in neither, and in a dry run.
std::optional<Filestore> findFilestore(Session& session, const std::string& name);
// One that was just made, now with its address. A dry run gives back what it is given.
Filestore describeFilestore(Session& session, const Filestore& instance);
// The zone for the zonal tiers, else the region.
std::string filestoreLocation(Session& session, std::string_view tier);
// The instance's name in a volume handle; empty if it is no Filestore's.
std::string filestoreInHandle(std::string_view volumeHandle);

Arguments createCommand(const Filestore& instance);
Arguments deleteCommand(const Filestore& instance);

}  // namespace muster::launch
