#pragma once

#include "control/admission/workload_index.h"

namespace muster::control::admission {

// Judges the pending pods that are in no Workload's gang. Anyone can write Kueue's labels and annotations on a pod, so
// they count for nothing unless an admitted Workload really pays for that pod.
class PodCheck {
 public:
  PodCheck(Context& context, const kueue::Catalog& catalog, WorkloadIndex& index)
      : context_(context), catalog_(catalog), index_(index) {}

  // The result is empty if the pod may be bound. If it is not, the pod is touched when the answer may have changed.
  std::string obstacleTo(const TrackedPod& record, bool needsQueue);
  // Call this when the Workload has changed state, or been linked or unlinked.
  void noteChange(const TrackedWorkload& tracked);
  void noteQueuesChanged() { wake(awaitingWorkloads_, {}); }
  void notePodEnded(const Symbol& namespaceName, std::string_view name);

 private:
  bool wouldBeQueued(const TrackedPod& record) const;
  bool hasAdmittedOwner(const TrackedPod& record) const;
  std::vector<TrackedPod*> podsOf(const TrackedWorkload& tracked) const;
  bool fitsInGrant(const TrackedPod& record, const TrackedWorkload& tracked) const;
  // An empty namespace stands for all.
  void wake(std::set<WorkloadKey>& pods, const Symbol& namespaceName);

  Context& context_;
  const kueue::Catalog& catalog_;
  WorkloadIndex& index_;
  // These name the pods that were turned down.
  std::set<WorkloadKey> awaitingWorkloads_;
  std::set<WorkloadKey> awaitingPods_;
};

}  // namespace muster::control::admission
