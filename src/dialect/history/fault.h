#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/time.h"
#include "manifest/value.h"

namespace muster::dialect {

// On a job or a PodGroup, this lists its last faults, as JSON, oldest first.
inline constexpr std::string_view kFaultsAnnotation = "muster.dev/faults";

// A fault lasts from the loss of a member until the gang is whole again.
struct Fault {
  Time began = 0;
  // This is kNever while it lasts.
  Time ended = kNever;
  std::string pod;
  std::string node;
  // This reads on from the pod's name: "cannot pull its image".
  std::string cause;
  // The job takes this long to get back to where it was. It is absent unless the job says when it saves its work.
  std::optional<Duration> redone;

  bool operator==(const Fault&) const = default;
};

manifest::Value encodeFault(const Fault& fault);
// Users can edit the annotation, so what makes no sense is left out. So is what was copied from an older object.
std::vector<Fault> storedFaults(const manifest::Value& metadata);

// A FailureLog has the last lines of the first pod to fail in a job's latest fault.
inline constexpr std::string_view kFailureLogVersion = "muster.dev/v1alpha1";
std::string failureLogName(std::string_view jobKind, std::string_view jobName);

}  // namespace muster::dialect
