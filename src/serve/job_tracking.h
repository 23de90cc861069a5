#pragma once

#include <string>

#include "manifest/value.h"

// The Job controller counts only the failures of pods that carry its finalizer, and itself takes that off the pods
// that it deletes.
namespace muster::serve {

inline constexpr std::string_view kJobTrackingFinalizer = "batch.kubernetes.io/job-tracking";

// A strategic patch that gives the pod that finalizer, or takes it away.
inline manifest::Value jobTrackingPatch(const std::string& uid, bool tracked) {
  manifest::Value patch;
  patch.at("metadata").at("uid") = uid;
  patch.at("metadata").at(tracked ? "finalizers" : "$deleteFromPrimitiveList/finalizers").push(kJobTrackingFinalizer);
  return patch;
}

}  // namespace muster::serve
