#pragma once

#include <map>
#include <set>

#include "promises/world.h"

// What could be seen from outside while a world was played.
namespace muster::promises {

// A pod is pending from `created`, runs from `bound`, is terminating from `stopped`, and is off its node from `left`.
struct PodLife {
  // The scheduler evicts a pod for a claimant, for a drain, or to release a short gang. Others stop it too.
  // One that it gives up on a silent node was lost already, so that is no eviction.
  enum class End { None, Succeeded, Displaced, Drained, Released, GivenUp, Other };

  std::string name;
  int job = 0;
  int role = 0;
  int gpus = 0;
  // Only an annotation ties a stray to its Workload.
  bool stray = false;
  // A stray whose Workload has no quota names no queue, so muster may run it as unqueued work.
  bool unqueued = false;
  int node = kAny;
  Time created = 0;
  Time bound = kNever;
  Time stopped = kNever;
  Time left = kNever;
  End end = End::None;
  // The eviction's message names this job, if any.
  int claimant = kAny;
  std::string message;

  bool evicted() const { return end == End::Displaced || end == End::Drained || end == End::Released; }
};

// A Kueue Workload's status.
struct WorkloadStatus {
  // A workload is idle while it is finished or deactivated, or does not exist. After a timeout it may be backing off.
  enum class Stage { Idle, MayBackOff, Waiting, Admitted, Evicting };

  Stage stage = Stage::Idle;
  // These are the flavors of its roles, while it has quota.
  std::vector<int> flavors;
  // A job that resizes may have several Workloads. They have quota for this many pods in each flavor.
  std::array<int, 2> podsGranted{};
  // One of them waits, whatever the others do.
  bool partWaits = false;

  bool wantsQuota() const { return stage == Stage::MayBackOff || stage == Stage::Waiting || partWaits; }
};

// What muster says about a job that waits.
struct Answer {
  enum class Kind { None, Quota, Room, HeldRoom, Other };

  Kind kind = Kind::None;
  std::string message;
};

// What muster says about a queue, in GPUs over all flavors.
struct QueueReport {
  double used = 0;
  double fairShare = 0;
  int pendingGangs = 0;
};

// The state once everything of one instant has happened. It lasts until the next frame.
struct Frame {
  Time at = 0;
  // These two are by job.
  std::map<int, WorkloadStatus> workloads;
  std::map<int, Answer> answers;
  std::vector<QueueReport> queues;
  // These jobs were admitted at this instant, though they may have lost their quota again by its end.
  std::set<int> admitted;
};

struct History {
  std::vector<PodLife> pods;
  std::vector<Frame> frames;
  // Each holds a line for every admission, bind, eviction and end: of this run, and of a second one that was asked
  // no questions.
  std::vector<std::string> events;
  std::vector<std::string> eventsAgain;
};

// Plays the world's manifests, which are in that file. Throws if the engine finds one of its invariants broken.
History play(const World& world, const std::string& file);

}  // namespace muster::promises
