#include "fleet/pod_status.h"

namespace muster::fleet {
namespace {

using manifest::Value;
using Role = PodOutline::Role;

void addCondition(Value& status, std::string_view type, bool holds, const std::string& time, Value reason = {}) {
  status.at("conditions")
      .push(Value::object({{"type", type},
                           {"status", holds ? "True" : "False"},
                           {"reason", std::move(reason)},
                           {"lastTransitionTime", time}}));
}

// Without an exit code, it runs.
void addContainer(Value& status, const PodOutline::Container& container, const std::string& started,
                  const std::string& finished, std::optional<int> exitCode) {
  Value state;
  Value& detail = state.at(exitCode ? "terminated" : "running");
  detail.add("startedAt", started);
  if (exitCode) {
    detail.add("finishedAt", finished);
    detail.add("exitCode", *exitCode);
    detail.add("reason", *exitCode == 0 ? "Completed" : "Error");
  }
  Value& entry = status.at(container.role == Role::Main ? "containerStatuses" : "initContainerStatuses")
                     .push(Value::object({{"name", container.name},
                                          {"image", container.image},
                                          {"ready", !exitCode || container.role == Role::Init},
                                          {"started", !exitCode},
                                          {"restartCount", 0}}));
  entry.add("state", std::move(state));
}

}  // namespace

Value runningStatus(const PodOutline& pod, Time started, Time now, std::string_view hostAddress,
                    std::string_view podAddress) {
  const std::string startText = formatTimestamp(started);
  const std::string nowText = formatTimestamp(now);
  Value status = Value::object({{"phase", "Running"}, {"startTime", startText}});
  for (const auto& [field, address] : {std::pair{"hostIP", hostAddress}, {"podIP", podAddress}}) {
    status.add(field, address);
    status.at(std::string(field) + "s").push(Value::object({{"ip", address}}));
  }
  for (const char* type : {"PodReadyToStartContainers", "Initialized"}) addCondition(status, type, true, startText);
  for (const char* type : {"ContainersReady", "Ready"}) addCondition(status, type, true, nowText);
  for (const std::string& gate : pod.readinessGates) addCondition(status, gate, true, nowText);
  for (const PodOutline::Container& container : pod.containers) {
    addContainer(status, container, startText, startText,
                 container.role == Role::Init ? std::optional(0) : std::nullopt);
  }
  return status;
}

Value endedStatus(const PodOutline& pod, Time started, Time now, int exitCode) {
  const std::string startText = formatTimestamp(started);
  const std::string nowText = formatTimestamp(now);
  Value status = Value::object({{"phase", exitCode == 0 ? "Succeeded" : "Failed"}});
  for (const char* type : {"ContainersReady", "Ready"}) {
    addCondition(status, type, false, nowText, exitCode == 0 ? "PodCompleted" : "PodFailed");
  }
  for (const PodOutline::Container& container : pod.containers) {
    addContainer(status, container, startText, container.role == Role::Init ? startText : nowText,
                 container.role == Role::Main ? exitCode : 0);
  }
  return status;
}

}  // namespace muster::fleet
