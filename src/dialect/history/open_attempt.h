#pragma once

#include <functional>
#include <map>
#include <span>

#include "dialect/core/footprint.h"
#include "dialect/history/borrowing.h"
#include "dialect/history/progress.h"
#include "dialect/history/stop.h"
#include "dialect/translate/group_key.h"

namespace muster::dialect {

// This names a Job, and one of its completion indexes.
using JobIndex = std::pair<Symbol, int>;

using FailureDescriber = std::function<Attempt::FailedPod()>;

// This says how one pod's time on its node went.
struct Stay {
  std::shared_ptr<const PodSpec> spec;
  std::optional<JobIndex> index;
  int64_t claimedGpus = 0;
  Duration timeLimit = kNever;
  Accelerators held;
  Symbol model;
  Time arrived = 0;
  Time started = 0;
  // The pod failed or was told to stop then, for this reason.
  Time stopped = kNever;
  Stop stop;
  Time ended = 0;
};

// This is an attempt whose pods have not all left. It does not grow as pods come and are replaced.
class OpenAttempt {
 public:
  OpenAttempt(GroupKey key, Attempt described, uint64_t serial);

  const GroupKey& key() const { return key_; }
  uint64_t serial() const { return gpuLoan_.order.second; }
  const Attempt& record() const { return record_; }
  // This says whether a pod that was bound then is part of it, rather than of the next.
  bool takes(Time started) const { return placed_ > 0 || started <= record_.started || started < placedUntil_; }
  bool empty() const { return pods_ == 0; }

  void addHolder(ObjectRef holder);
  void join(const Stay& stay);
  // One of its pods no longer counts for its gang, or does again, because its eviction was refused.
  void unplace(Time at);
  void replace() { ++placed_; }
  void hold(const Accelerators& more, int sign, Borrowing& borrowing);
  // Call this for a pod whose bind came to nothing.
  void retract() { --pods_; }
  // `failed` is set if the pod failed by itself. To describe a pod takes a pass over its gang, so few are described.
  void leave(const Stay& stay, const FailureDescriber& failed);
  // The pod's node went down under it. If the attempt fails, that is why, whichever pod was seen to fail first.
  void noteNodeFailure(const FailureDescriber& lost);

  // From then on so many spare nodes are kept for it, each the size of that pod.
  void keepSpares(int count, const Stay& pod, Time at);
  bool keepsSpares() const { return spares_.more != Accelerators(); }

  // This adds to what takeProgress() will say.
  void meter(const HoldChange& change);
  // Nobody takes a standby's changes. A leader has counted the old ones, so only their sum matters.
  void foldChangesBefore(Time old);
  // Its record has changed since takeProgress().
  bool changed() const { return changed_; }
  // The result lacks the record.
  AttemptProgress takeProgress();
  // This gives the record as it would be if those pods, which still run, ended now.
  Attempt soFar(std::span<const Stay* const> running, Time now) const;

  // Call this once the attempt is empty and its loans are settled. The result is absent if no pod ever ran.
  std::optional<Attempt> finish();

 private:
  void addPods(const Stay& stay);
  void addModelTime(const Symbol& model, const Accelerators& held, Duration time);
  void changeSpares(const HoldChange& kept);

  GroupKey key_;
  Attempt record_;
  // There is one for each of the record's `pods`.
  std::vector<Stay> examples_;
  Borrowing::Loan gpuLoan_;
  Borrowing::Loan tpuLoan_;
  std::vector<HoldChange> changes_;
  size_t foldChangesAt_ = 4096;
  bool changed_ = true;
  // The spares have held this since its time, and had these seconds until then.
  HoldChange spares_;
  double spareGpuSeconds_ = 0;
  double spareTpuSeconds_ = 0;
  int pods_ = 0;
  int placed_ = 0;
  Time placedUntil_ = 0;
  Time firstStart_ = kNever;
  Time lastStart_ = 0;
  // This is the first thing to go wrong since a pod last joined. A gang that is refilled has got over it.
  Stop trouble_;
  Time troubleAt_ = kNever;
  bool troubleIsFailure_ = false;
  std::optional<Attempt::FailedPod> nodeFailure_;
  // No pod has taken these over since they failed, and a pod of another index cannot. Only a failure that
  // would have decided the outcome is described.
  std::map<JobIndex, std::optional<Attempt::FailedPod>> failedIndexes_;
};

}  // namespace muster::dialect
