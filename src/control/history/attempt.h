#pragma once

#include <optional>
#include <string>
#include <vector>

#include "control/writes.h"

namespace muster::control {

// On a job or a PodGroup: its last attempts that did not simply succeed, as a JSON list, oldest first.
inline constexpr std::string_view kAttemptsAnnotation = "muster.dev/attempts";
// A log message is this, and then the record.
inline constexpr std::string_view kAttemptLogPrefix = "attempt ";

// The stretch from a gang's first bind until its last pod has left its node.
struct Attempt {
  enum class Outcome { Running, Succeeded, Failed, Evicted, Suspended, Deleted };

  struct Failure {
    std::string pod;
    Symbol node;
    std::optional<int> rank;
    std::optional<int> exitCode;
    Symbol reason;
  };
  // GPUs, or TPU chips.
  struct Use {
    double most = 0;
    double seconds = 0;
    // The part of that which was above its queue's quota.
    double borrowedSeconds = 0;
  };
  // Pods that asked for the same, at much the same times.
  struct Pods {
    int count = 0;
    Time arrived = 0;
    Time started = 0;
    Time ended = 0;
    // As describeShape gives it.
    manifest::Value shape;
  };

  Symbol namespaceName;
  Symbol kind;
  Symbol name;
  // As in QueueState.
  Symbol queueId;
  Symbol flavor;
  int priority = 0;
  bool preemptible = true;
  // The fewest pods that it starts with.
  int minimum = 1;
  // Its place in line.
  Time submitted = 0;
  Time started = 0;
  Time ended = 0;
  Outcome outcome = Outcome::Running;
  Symbol message;
  std::optional<Failure> firstFailure;
  Use gpus;
  Use tpus;
  std::vector<Pods> pods;
  // It had topology constraints, which the record leaves out.
  bool hadTopology = false;
  // It ended before this replica led, so another may have logged it too.
  bool recovered = false;
  // Where it is kept. Not in the record.
  std::vector<ObjectRef> holders;

  // Whether two records of one job are of the same attempt, although their writers saw different parts of it.
  bool overlaps(const Attempt& other) const {
    return started == other.started || (started < other.ended && other.started < ended);
  }
};

std::string_view nameOf(Attempt::Outcome outcome);

// When it ran and how it ended: an entry of kAttemptsAnnotation.
manifest::Value encodeEnding(const Attempt& attempt);
// The whole record, after kAttemptLogPrefix.
std::string logMessage(const Attempt& attempt);
// Throws InputError.
Attempt decodeRecord(const manifest::Value& record);

// Its users can edit the annotation, so what makes no sense is left out. So is what was copied from an older object.
std::vector<Attempt> storedAttempts(const manifest::Value& metadata);

}  // namespace muster::control
