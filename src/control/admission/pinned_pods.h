#pragma once

#include "control/admission/workload_index.h"

namespace muster::control::admission {

// Kueue ties each pod under a topology to one node, with a selector that cannot be changed. One that still waits after
// a take-over would wait for ever if that node fails. This ends it, so that its owner makes another.
class PinnedPods {
 public:
  PinnedPods(Context& context, const kueue::Catalog& catalog, WorkloadIndex& index)
      : context_(context), catalog_(catalog), index_(index) {}

  void observePod(const dialect::Pod& pod);
  void forgetPod(const Symbol& namespaceName, std::string_view name);
  // Call this in each step. It costs nothing while no such pod waits.
  void endStranded(Time now);
  Time next() const { return next_; }

 private:
  struct Wait {
    Time strandedSince = kNever;
    // muster last tried to end this version of the pod.
    std::optional<std::string> triedVersion;
  };

  bool wasPinnedByKueue(const dialect::Pod& pod) const;
  bool isStranded(const dialect::Pod& pod) const;
  void end(const TrackedPod& record, Time now);

  Context& context_;
  const kueue::Catalog& catalog_;
  WorkloadIndex& index_;
  std::map<WorkloadKey, Wait> waiting_;
  Time next_ = kNever;
};

}  // namespace muster::control::admission
