#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>

#include "base/symbol.h"
#include "base/time.h"
#include "manifest/value.h"

// These read what a kubelet says of a pod that does not simply run.
namespace muster::dialect {

// A later one says more about where the fault is: the peers of a rank that cannot start crash for want of it.
enum class Trouble : uint8_t { None, Crashing, Creating, Pulling, Configuring };

struct PodHealth {
  // This keeps the containers that do the pod's work from running.
  Trouble trouble = Trouble::None;
  Symbol container;
  Symbol reason;
  // The kubelet has yet to mount its volumes, or to set up its network.
  bool lacksSandbox = false;
  // Its kubelet says that a device which it was given is unhealthy.
  bool hasBrokenDevice = false;
  // No container has restarted more often.
  int restarts = 0;
  // This container was the last to fail and be restarted or, once the pod has failed, the first.
  Symbol failedContainer;
  Time failedAt = 0;
  int exitCode = 0;
  // That container does the pod's work.
  bool failedInWork = false;
  // A container runtime has that run's log, as the current one or as the one before.
  bool hasLog = false;
  bool logIsPrevious = false;
  // This is from the agent of a JobSet that restarts in place. It is negative if it is no count.
  std::optional<int> inPlaceAttempt;

  bool operator==(const PodHealth&) const = default;
};

inline constexpr std::string_view kInPlaceAttemptAnnotation = "jobset.sigs.k8s.io/in-place-restart-attempt";

// The result is null if there is nothing to say. This throws InputError.
std::shared_ptr<const PodHealth> decodeHealth(const manifest::Value& pod);
// "cannot pull its image (ErrImagePull)"
std::string describeTrouble(const PodHealth& health);

// What a pod's events say of its start.
struct StartReport {
  enum class Finding { Nothing, Progress, Failure };

  Finding finding = Finding::Nothing;
  // This is the reason of the failure's event, such as FailedMount.
  std::string reason;
};

// The time at which an Event last happened.
Time timeOfEvent(const manifest::Value& event);
StartReport readStartEvents(std::span<const manifest::Value> events);

}  // namespace muster::dialect
