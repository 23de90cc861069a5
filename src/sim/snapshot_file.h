#pragma once

#include <string>
#include <string_view>

#include "base/time.h"
#include "manifest/value.h"

// What `check --save` writes: a List of a header and a cluster's objects, cut down to what bears on scheduling.
namespace muster::sim {

// Only the fields that assets/snapshot-fields.yaml names, so no environment, command or secret.
manifest::Value schedulingFields(const manifest::Value& object);

class SnapshotFile {
 public:
  void add(const manifest::Value& object);
  // `stored` holds serve's own ConfigMaps, by name. It comes back as the header's member of that name.
  std::string text(Time taken, manifest::Value stored) const;

 private:
  std::string items_;
};

bool holdsSnapshot(std::string_view text);
bool isSnapshotHeader(const manifest::Value& object);

}  // namespace muster::sim
