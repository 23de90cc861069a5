#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "launch/ranks/array.h"
#include "launch/workload/request.h"

namespace muster::launch {

inline constexpr size_t kLongestRunName = 40;
inline constexpr int kMostRunNodes = 100'000;

struct GpuRequest {
  // As the user typed it. It is empty for any model.
  std::string model;
  int count = 0;
};

struct VolumeRequest {
  // This is "pvc", "secret" or "configmap".
  std::string kind;
  std::string name;
  std::string path;
  bool readOnly = false;
};

// What the flags of `run`, and a SkyPilot task, ask for.
struct RunRequest {
  RunRequest();

  // It has no device or queue here, and `command` is a line for bash.
  WorkloadRequest common;
  // A name that the user did not type gets a number if it is taken.
  bool nameMayChange = true;
  // As the user typed it, if they did.
  std::optional<std::string> queue;
  GpuRequest gpus;
  // These two are Kubernetes' quantities, or empty.
  std::string cpus;
  std::string memory;
  std::vector<VolumeRequest> volumes;
  std::string sameLabel;
  std::string workdir;
  // As the user typed it.
  std::string array;
  std::vector<std::string> after;
  std::string notify;
  // The pods wait for a shell, and the command runs in that.
  bool interactive = false;
  bool fromSkyPilot = false;
  std::string setup;
};

// These throw InputError. `what` names the flag or the field.
GpuRequest parseGpus(std::string_view text, std::string_view what);
std::string parseCpus(std::string_view text, std::string_view what);
std::string parseMemory(std::string_view text, std::string_view what);
VolumeRequest parseVolume(std::string_view text);
// NAME=VALUE, or a NAME to take from this process's environment.
Variable parseVariable(std::string_view text);

// One word is a line for bash. Several are a program and its arguments, which bash leaves as they are.
std::string commandLineOf(const std::vector<std::string>& words);
// The nearest thing to this text that can be a job's name.
std::string jobNameFrom(std::string_view text);
// The name of the script or the program, with a random ending.
std::string jobNameFor(const std::string& commandLine);

// Throws InputError for what cannot work on any cluster.
void checkRunRequest(const RunRequest& request);

}  // namespace muster::launch
