#pragma once

#include "dialect/owners/grouping.h"
#include "model/node.h"
#include "model/recovery.h"

// What a job says, and what its kind implies, about losing a member.
namespace muster::dialect {

// Gathers muster's annotations on a pod, on the objects above it and on its PodGroup. A later one wins, except that
// nothing overrules `never` or a later checkpoint.
class RecoveryReader {
 public:
  explicit RecoveryReader(const model::Recovery& earlier = {}) : recovery_(earlier) {}

  void add(const model::Labels& annotations);

  // Says whether any of the annotations was there.
  bool found() const { return found_; }
  const model::Recovery& recovery() const { return recovery_; }
  // This names a value that was left out, or is empty.
  const std::string& notice() const { return notice_; }

 private:
  // The result says what the value should have been, or is empty if it was read.
  std::string_view read(std::string_view key, std::string_view text);

  model::Recovery recovery_;
  std::string notice_;
  bool found_ = false;
};

bool statesRecovery(const model::Labels& annotations);

// Returns when Kubernetes deletes the pod for that node's NoExecute taints, or kNever. No taint counts from before
// `since`.
Time toleratedUntil(const PodSpec& spec, const model::Node& node, Time since);

// How a job's pods depend on each other.
enum class Cohesion {
  // Each does its own work.
  Separate,
  // They start together. Later, the rest are of use without one of them.
  AtStart,
  Always,
};

Cohesion cohesionOf(OwnerChain owners);
// This holds if the pod's controller would fail once the pod's peers have failed for want of it.
bool mustRestartWhole(OwnerChain owners);
// A StatefulSet promises that no two pods have one name and one disk.
bool mustNeverRunTwice(const Pod& pod);
bool forbidsForcedDeletion(const Pod& pod);

}  // namespace muster::dialect
