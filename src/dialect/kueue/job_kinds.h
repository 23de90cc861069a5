#pragma once

#include <ranges>
#include <string_view>

#include "dialect/jobs/job.h"

// These see only the kinds of job that can wait in a ClusterQueue.
namespace muster::dialect::kueue {

using dialect::holds;
using dialect::isSuspended;
using dialect::JobKind;
using dialect::JobPodSet;
using dialect::podSetsOf;

inline auto jobKinds() { return dialect::jobKinds() | std::views::filter(&JobKind::canQueue); }

// The result is null for any other kind, and for Pod.
inline const JobKind* findJobKind(std::string_view apiVersion, std::string_view name) {
  const JobKind* kind = dialect::findJobKind(apiVersion, name);
  return kind != nullptr && kind->canQueue() ? kind : nullptr;
}

}  // namespace muster::dialect::kueue
