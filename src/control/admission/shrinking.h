#pragma once

#include <algorithm>
#include <string_view>

#include "control/admission/workload_index.h"
#include "control/pods.h"

namespace muster::control::admission {

// The pods that use the quota of one pod set of a Workload that shrinks in place.
class QuotaUsers {
 public:
  // The pod has not ended, and is not being deleted as far as the API server has said.
  void add(Pods& pods, const Symbol& namespaceName, std::string_view name) {
    const TrackedPod* record = pods.find(namespaceName, name);
    ++all_;
    evicted_ += record != nullptr && record->evictionAssumed ? 1 : 0;
  }
  int count() const { return all_; }

  // So many pods may run, of the `size` that have quota. A pod whose eviction was refused gets its place back.
  int limit(TrackedWorkload& tracked, size_t podSet, int size) const {
    if (podSet >= tracked.shedTo.size()) return size;
    return tracked.shedTo[podSet] = std::min(size, std::max(tracked.shedTo[podSet], all_ - evicted_));
  }
  // Quota goes back only once its pods are on their way out.
  int nextSize(int size, int wanted) const { return std::min(size, std::max(wanted, all_)); }

 private:
  int all_ = 0;
  int evicted_ = 0;
};

// Nothing tells admission that an eviction was refused, so it looks this often while one is under way.
inline constexpr Duration kSheddingLook = kSecond;

}  // namespace muster::control::admission
