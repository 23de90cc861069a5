#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/time.h"
#include "dialect/translate/kinds.h"
#include "manifest/value.h"

namespace muster::dialect {

// On a job or a PodGroup, this lists its last attempts that did not simply succeed, as JSON, oldest first.
inline constexpr std::string_view kAttemptsAnnotation = "muster.dev/attempts";
// A log message is this, and then the record.
inline constexpr std::string_view kAttemptLogPrefix = "attempt ";

// An attempt is the stretch from a gang's first bind until its last pod has left its node.
struct Attempt {
  enum class Ending { Running, Succeeded, Failed, Evicted, Suspended, Deleted };

  struct FailedPod {
    std::string pod;
    Symbol node;
    std::optional<int> rank;
    std::optional<int> exitCode;
    Symbol reason;
  };
  // This counts GPUs, or TPU chips.
  struct DeviceTime {
    double most = 0;
    double seconds = 0;
    // This part of that was above its queue's quota.
    double borrowedSeconds = 0;
  };
  // These pods asked for the same, at much the same times.
  struct PodBatch {
    int count = 0;
    Time arrived = 0;
    Time started = 0;
    Time ended = 0;
    // This is as describeShape gives it.
    manifest::Value shape;
  };

  // A user submitted this. It may have many gangs, as a sweep does.
  struct SubmittedJob {
    Symbol kind;
    Symbol name;
    Symbol uid;
  };
  // The attempt had so many seconds of GPUs or TPU chips of this model. The name is empty if its nodes state none.
  struct ModelTime {
    Symbol model;
    double seconds = 0;
  };

  // These name the gang.
  Symbol namespaceName;
  Symbol kind;
  Symbol name;
  SubmittedJob job;
  Symbol user;
  // This is as in QueueState.
  Symbol queueId;
  Symbol flavor;
  int priority = 0;
  bool preemptible = true;
  // The gang starts with at least so many pods.
  int minimum = 1;
  // This is the gang's place in line.
  Time submitted = 0;
  Time started = 0;
  // While the attempt runs, its figures go up to this time.
  Time ended = 0;
  Ending outcome = Ending::Running;
  Symbol message;
  std::optional<FailedPod> firstFailure;
  DeviceTime gpus;
  DeviceTime tpus;
  std::vector<ModelTime> models;
  std::vector<PodBatch> pods;
  // The gang had topology constraints, which the record leaves out.
  bool hadTopology = false;
  // The attempt ended before this replica led, so another may have logged it too.
  bool recovered = false;
  // The attempt is stored on these objects. They are not in the record.
  std::vector<ObjectRef> holders;

  // This says whether two records of one job are of the same attempt, although their writers saw different parts of it.
  bool overlaps(const Attempt& other) const {
    return started == other.started || (started < other.ended && other.started < ended);
  }
};

std::string_view nameOf(Attempt::Ending outcome);

// This entry of kAttemptsAnnotation says when the attempt ran and how it ended.
manifest::Value encodeEnding(const Attempt& attempt);
manifest::Value encodeRecord(const Attempt& attempt);
// This is the whole record, after kAttemptLogPrefix.
std::string logMessage(const Attempt& attempt);
// This throws InputError.
Attempt decodeRecord(const manifest::Value& record);

// Users can edit the annotation, so what makes no sense is left out. So is what was copied from an older object.
std::vector<Attempt> storedAttempts(const manifest::Value& metadata);

}  // namespace muster::dialect
