#pragma once

#include "promises/history.h"
#include "promises/rules.h"

namespace muster::promises {

using PodList = std::vector<const PodLife*>;

int gpusOf(const PodList& pods);

struct JobState {
  PodList pending;
  PodList running;
  PodList terminating;
  // The scheduler bound these, or evicted these, at this very instant.
  PodList bound;
  PodList evicted;
  // This counts by role, over all of the job's attempts.
  std::array<int, 2> succeeded{};
  // A pod last failed, or was stopped for another reason than a claimant, at this time.
  Time setBack = -kNever;
  WorkloadStatus workload;

  int runningOf(int role) const;
  int podsGranted() const { return workload.podsGranted[0] + workload.podsGranted[1]; }
  bool hasSucceeded() const { return succeeded[0] + succeeded[1] > 0; }
};

// The cluster at one frame, worked out from the pods' lives.
class Moment {
 public:
  Moment(const World& played, const History& history, size_t index);

  // A pod counts in the flavor of its node. A stray has no selector for that, and counts in its Workload's flavor.
  int flavorOf(const PodLife& pod) const;
  // The job has a pending pod or a waiting Workload.
  bool wants(int job) const;
  // The job could start some day, and wants pods for its minimum.
  bool lacksMinimum(int job) const;
  // The job is sure to wait for its whole minimum: nothing of it runs, is leaving or has succeeded.
  bool waitsWhole(int job) const;
  // These jobs may have a reservation, since they have waited long enough.
  std::vector<int> mayReserve(int except) const;
  // Room may be held for a claimant, a restart or an admitted workload, other than this job.
  bool mayHoldRoom(int except) const;
  // The same, but for pods that were evicted at this very instant.
  bool heldRoomBefore(int except) const;
  // The queue is charged for such room, though no pod runs there.
  bool keepsRoomForFailedPods(int queue) const;
  // A StrictFIFO queue of the job's cohort has another workload waiting.
  bool mayWaitInOrder(int job) const;
  // The trial counts terminating pods and whole grants, and leaves out nodes that are closed or may be skipped.
  Trial trialFor(int job) const { return {job, room_, charged}; }
  // Takes the pod's GPUs, and perhaps its CPUs, out of the trial.
  void takeOut(const PodLife& pod, Trial& trial) const;
  void takeOutGpus(const PodLife& pod, Trial& trial) const;

  const World& world;
  const Frame& frame;
  Time at;
  Time until;
  std::vector<JobState> jobs;
  // No queue can be charged less than the first, which counts running pods, or more than the second.
  Load used;
  Load charged;

 private:
  void add(const PodLife& pod);
  void chargeGrant(int job);
  bool saysItReserves(int job) const;
  bool holdsRoomOtherwise(int except, Time stoppedBefore) const;
  bool isUsable(int node) const;

  std::vector<FreeRoom> room_;
};

}  // namespace muster::promises
