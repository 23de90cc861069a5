#pragma once

#include <string_view>

namespace muster::launch {

// Whether a text that begins so is what inspectCluster wrote, in this release or an earlier one.
inline bool beginsAnInspection(std::string_view start) {
  return start.starts_with("==== gcloud's version ====\n") || start.starts_with("==== Kubernetes ====\n");
}

}  // namespace muster::launch
