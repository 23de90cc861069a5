#pragma once

#include "control/healing/silent_nodes.h"
#include "dialect/history/fault.h"

namespace muster::control {

// Notes on each job when it lost a member and when it was whole again, and has the log of the first to fail kept.
// It does nothing without Options::onAttempt.
class FaultLog {
 public:
  FaultLog(Context& context, const SilentNodes& silent) : context_(context), silent_(silent) {}

  void observe(const ObjectRef& ref, const manifest::Value& object);
  void forget(const ObjectRef& ref);

  // Further losses before the gang is whole are a part of the same fault.
  void begin(const Casualties& casualties, Time now);
  // One of the pod's containers has failed by itself. A failure that `isFirst` came before those known so far.
  void noteFailure(TrackedPod& record, bool isFirst, Time now);
  // Ends the faults of the gangs that are whole again, and writes what has changed.
  void advance(Time now);
  Time next() const { return next_; }

 private:
  using HolderKey = std::tuple<const Kind*, Symbol, std::string>;
  struct JobFaults {
    ObjectRef holder;
    std::vector<dialect::Fault> faults;
    // The last fault was noted then. Only a start after that ends it.
    Time notedAt = 0;
    Time evidenceAt = -kNever;
    bool unsent = false;
    bool writing = false;

    bool lasts() const { return !faults.empty() && faults.back().ended == kNever; }
  };

  static HolderKey keyOf(const ObjectRef& ref) { return {ref.kind, ref.namespaceName, ref.name}; }
  // The result is null if nothing above the pod can hold a note.
  JobFaults* entryFor(const TrackedPod& record);
  // The result is null while the job has no pods.
  const Group* groupOf(const ObjectRef& holder) const;
  bool isWhole(const JobFaults& job, Time now) const;
  void write(JobFaults& job);

  Context& context_;
  const SilentNodes& silent_;
  std::map<HolderKey, JobFaults> jobs_;
  // These have a fault that lasts, or something to write.
  std::set<HolderKey> open_;
  Time next_ = kNever;
};

}  // namespace muster::control
