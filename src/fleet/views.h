#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/time.h"

// What a fake kubelet needs of pods and nodes, read in place from their protobuf. A view lasts as long as those bytes.
namespace muster::fleet {

struct NodeView {
  std::string_view name;
  std::string_view uid;
  std::string_view servedBy;
  std::string_view address;
  std::string_view hostname;
  std::string_view failAfter;
  int64_t kubeletPort = 0;
  bool fake = false;
  bool down = false;
  bool ready = false;
  bool hasCapacity = false;
};

NodeView viewNode(std::string_view message);

enum class Phase : uint8_t { Pending, Running, Ended };

struct PodView {
  std::string_view space;
  std::string_view name;
  std::string_view uid;
  std::string_view version;
  std::string_view node;
  std::string_view address;
  // Annotations.
  std::optional<std::string_view> runFor;
  std::optional<std::string_view> failAfter;
  std::optional<std::string_view> exitCode;
  std::optional<std::string_view> inPlaceAttempt;
  // This is from a label, and empty for a pod of no JobSet.
  std::string_view jobSetUid;
  // The encoded PodSpec, for outlineOf.
  std::string_view spec;
  Phase phase = Phase::Pending;
  // 0 if it has not started.
  Time startTime = 0;
  Duration deadline = kNever;
  bool ready = false;
  bool ownedByJob = false;
  bool hostNetwork = false;
  bool reservesGpu = false;
  bool deleting = false;
  bool graceIsOver = false;
  bool hasFinalizers = false;
};

PodView viewPod(std::string_view message);

// The parts of a spec that the status repeats.
struct PodOutline {
  enum class Role : uint8_t { Main, Init, Sidecar };
  struct Container {
    std::string name;
    std::string image;
    Role role = Role::Main;
  };

  std::vector<Container> containers;
  std::vector<std::string> readinessGates;
};

PodOutline outlineOf(std::string_view spec);

}  // namespace muster::fleet
