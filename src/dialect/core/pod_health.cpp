#include "dialect/core/pod_health.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "dialect/core/fields.h"

namespace muster::dialect {
namespace {

using manifest::Value;

constexpr std::array<std::string_view, 2> kStatusLists{"containerStatuses", "initContainerStatuses"};

bool usesDevices(const Value& container) {
  const Value& resources = container["resources"];
  return !resources["claims"].items().empty() ||
         std::ranges::any_of(resources["limits"].members(), model::isAccelerator, &manifest::Member::key);
}

// A sidecar that fails beside a worker that trains is no reason to stop anything.
bool isWorker(const Value& pod, std::string_view name) {
  const auto containers = pod["spec"]["containers"].items();
  const auto found = std::ranges::find(containers, name, [](const Value& it) { return it["name"].text(); });
  if (found == containers.end()) return false;
  return std::ranges::any_of(containers, usesDevices) ? usesDevices(*found) : found == containers.begin();
}

bool workersRun(const Value& pod) {
  const auto statuses = pod["status"]["containerStatuses"].items();
  return std::ranges::all_of(pod["spec"]["containers"].items(), [&](const Value& container) {
    if (!isWorker(pod, container["name"].text())) return true;
    const auto status = std::ranges::find(statuses, container["name"], [](const Value& it) { return it["name"]; });
    if (status == statuses.end()) return false;
    const Value& state = (*status)["state"];
    return !state["running"].isNull() ||
           (!state["terminated"].isNull() && state["terminated"]["exitCode"].integer() == 0);
  });
}

Trouble troubleIn(const Value& container) {
  const Value& state = container["state"];
  const std::string_view reason = state["waiting"]["reason"].text();
  if (reason == "CrashLoopBackOff" || state["terminated"]["exitCode"].integer() != 0) return Trouble::Crashing;
  if (reason.empty()) return Trouble::None;
  if (reason == "ContainerCreating" || reason == "PodInitializing") return Trouble::Creating;
  return reason.contains("Image") || reason == "RegistryUnavailable" ? Trouble::Pulling : Trouble::Configuring;
}

void readTrouble(const Value& pod, PodHealth& health) {
  const Value& status = pod["status"];
  bool waits = false;
  bool anyRuns = false;
  for (const std::string_view list : kStatusLists) {
    for (const Value& container : status[list].items()) {
      const Trouble trouble = troubleIn(container);
      anyRuns |= !container["state"]["running"].isNull();
      waits |= trouble == Trouble::Creating;
      if (trouble == Trouble::Creating || trouble <= health.trouble) continue;
      health.trouble = trouble;
      health.container = container["name"].text();
      health.reason = container["state"]["waiting"]["reason"].text();
    }
  }
  // Nothing tells how far an init container that runs has come.
  if (health.trouble == Trouble::None && waits && !anyRuns) health.trouble = Trouble::Creating;
  if (health.trouble == Trouble::None) return;
  health.lacksSandbox = findCondition(status["conditions"], "PodReadyToStartContainers")["status"].text() == "False";
  if (workersRun(pod)) health = {};
}

// A claim's device is left to its driver's taints, without which the next pod could get the same one.
bool hasBrokenDevice(const Value& container) {
  const auto isUnhealthy = [](const Value& device) { return device["health"] == "Unhealthy"; };
  return std::ranges::any_of(container["allocatedResourcesStatus"].items(), [&](const Value& resource) {
    return model::isAccelerator(resource["name"].text()) &&
           std::ranges::any_of(resource["resources"].items(), isUnhealthy);
  });
}

void readFailure(const Value& container, bool podFailed, PodHealth& health) {
  const bool isCurrent = !container["state"]["terminated"].isNull();
  const Value& stop = container[isCurrent ? "state" : "lastState"]["terminated"];
  if (stop["exitCode"].integer() == 0) return;
  const Time at = decodeTime(stop["finishedAt"], 0);
  if (!health.failedContainer.empty() && (podFailed ? at >= health.failedAt : at <= health.failedAt)) return;
  health.failedContainer = container["name"].text();
  health.failedAt = at;
  health.exitCode = static_cast<int>(stop["exitCode"].integer());
  health.hasLog = !container["containerID"].text().empty();
  health.logIsPrevious = !isCurrent;
}

}  // namespace

std::shared_ptr<const PodHealth> decodeHealth(const Value& pod) {
  const Value& status = pod["status"];
  const std::string_view phase = status["phase"].text();
  PodHealth health;
  if (phase == "Pending" || phase == "Running") readTrouble(pod, health);
  for (const std::string_view list : kStatusLists) {
    // A sidecar is killed when the rest has ended.
    const bool settled = phase == "Succeeded" || (phase == "Failed" && !health.failedContainer.empty());
    for (const Value& container : status[list].items()) {
      health.restarts = std::max(health.restarts, decodeCount(container["restartCount"], "restartCount", 0));
      if (!settled) readFailure(container, phase == "Failed", health);
    }
  }
  health.hasBrokenDevice =
      phase == "Running" && std::ranges::any_of(status["containerStatuses"].items(), hasBrokenDevice);
  health.failedInWork = !health.failedContainer.empty() && isWorker(pod, health.failedContainer.view());
  if (const Value& attempt = pod["metadata"]["annotations"][kInPlaceAttemptAnnotation]; !attempt.isNull())
    health.inPlaceAttempt = parseInteger(attempt.text()).value_or(-1);
  return health == PodHealth() ? nullptr : std::make_shared<const PodHealth>(std::move(health));
}

std::string describeTrouble(const PodHealth& health) {
  if (health.trouble == Trouble::Crashing)
    return fmt::format("keeps failing (container {}, exit code {})", health.container.view(), health.exitCode);
  const std::string_view words = health.trouble == Trouble::Pulling ? "cannot pull its image" : "cannot start";
  return health.reason.empty() ? std::string(words) : fmt::format("{} ({})", words, health.reason.view());
}

Time timeOfEvent(const Value& event) {
  Time time = 0;
  for (const Value* stamp : {&event["lastTimestamp"], &event["eventTime"], &event["series"]["lastObservedTime"]})
    time = std::max(time, parseTimestamp(stamp->text()).value_or(0));
  return time;
}

// Times are in whole seconds, and a pull that fails at once has both of its events in one. So a failure wins a tie.
StartReport readStartEvents(std::span<const Value> events) {
  using enum StartReport::Finding;
  constexpr std::array<std::string_view, 3> kProgress{"Pulling", "Pulled", "SuccessfulAttachVolume"};
  std::pair<Time, StartReport::Finding> latest{0, Nothing};
  std::string_view reason;
  for (const Value& event : events) {
    const std::string_view own = event["reason"].text();
    const bool fails =
        (own.starts_with("Failed") && own != "FailedScheduling" && own != "FailedToRetrieveImagePullSecret") ||
        own == "BackOff" || own == "NetworkNotReady";
    if (!fails && std::ranges::count(kProgress, own) == 0) continue;
    const std::pair found(timeOfEvent(event), fails ? Failure : Progress);
    if (found > latest) std::tie(latest, reason) = std::tie(found, own);
  }
  return {latest.second, latest.second == Failure ? fmt::format("{:.60}", reason) : ""};
}

}  // namespace muster::dialect
