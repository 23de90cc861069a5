#pragma once

#include <optional>
#include <string>
#include <vector>

#include "install/changes.h"

namespace muster::install {

struct FoundConfiguration {
  // Of its ConfigMap.
  std::string space;
  std::string name;
  std::string text;
  // This is the tag of Kueue's image, and is empty if its Deployment is gone.
  std::string release;
};

// The Configuration that Kueue's Deployment mounts, or that its release leaves. Empty too where it may not be read.
std::optional<FoundConfiguration> findKueueConfiguration(kube::Client& client);

// Saves what Kueue and JobSet have registered with the API server, then removes it or hands it to muster's webhook. A
// peer that runs is left alone, unless its id is listed. It can be run again after any failure.
// Returns Kueue's Configuration, or empty.
std::string takeOver(const Changes& changes, const std::vector<std::string>& whileRunning);

// Merges `metadata` into a CRD, and in the same request replaces its conversion, unless that is null.
kube::Request definitionPatch(const manifest::Value& definition, const manifest::Value& metadata,
                              const manifest::Value& conversion);

}  // namespace muster::install
