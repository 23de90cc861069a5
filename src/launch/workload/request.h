#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/time.h"
#include "launch/cloud/record.h"
#include "launch/devices/catalogue.h"

namespace muster::launch {

// Not a scheduler's name: it asks for the gate that GKE's topology scheduler opens.
inline constexpr std::string_view kTopologyScheduler = "gke.io/topology-aware-auto";

struct Variable {
  std::string name;
  std::string value;

  bool operator==(const Variable&) const = default;
};

struct PathwaysRequest {
  bool enabled = false;
  bool headless = false;
  std::string serverImage;
  std::string proxyImage;
  std::string sidecarImage;
  std::string scratch = "gs://cloud-pathways-staging/tmp";
  // Each is split as a shell would.
  std::string serverArguments;
  std::string proxyArguments;
  std::string workerArguments;
  int elasticSlices = 0;
  int maxSliceRestarts = 1;
};

struct ImageRequest {
  // Used as it is. Without it, the script folder is laid over the base image.
  std::string image;
  std::string base = "python:3.10";
  std::string scriptFolder = ".";
  std::string registry;
  std::string pullSecret;
  // What --env-file named. It stays out of the image.
  std::string variablesFile;
};

// What the flags of `workload create` ask for.
struct WorkloadRequest {
  std::string name;
  std::string space;
  std::string command;
  Device device;
  int slices = 1;
  int nodes = 1;

  // Where these three are left alone, the cluster decides.
  std::string queue{kLocalQueue};
  std::string priority = "medium";
  std::string scheduler;
  bool queueGiven = false;
  bool priorityGiven = false;
  Capacity capacity = Capacity::Unknown;
  std::string reservation;

  std::string restartCodes;
  int maxRestarts = 0;
  int keepSeconds = 12 * 3600;
  int graceSeconds = 30;
  Duration timeLimit = 0;

  ImageRequest image;
  std::string containerName = "jax-tpu";
  // Later ones win.
  std::vector<Variable> environment;
  std::vector<Variable> annotations;
  std::vector<std::string> storages;
  std::string ramdisk;
  std::string dumpBucket;
  bool multiTierCheckpoints = false;
  bool debugLogs = false;
  bool stackTraces = false;
  bool tensorboard = false;
  std::string experiment;
  PathwaysRequest pathways;

  bool skipFitCheck = false;
  std::string manifestFile;
};

// Throws InputError for what cannot work on any cluster. Returns notes on flags that have no effect.
std::vector<std::string> checkRequest(const WorkloadRequest& request);

// The checks that `run` needs too. They throw InputError, and an empty name passes.
void checkCommonFlags(const WorkloadRequest& request);
void checkContainerText(std::string_view what, std::string_view text, int line = 0);
void checkObjectName(std::string_view flag, const std::string& text);
void checkImageReference(std::string_view flag, const std::string& text);
void checkTimeLimit(Duration limit);

// NAME=VALUE. `flag` is for the message.
Variable parseAssignment(std::string_view text, std::string_view flag);
// A line is NAME=VALUE, or a NAME to take from this process's environment.
std::vector<Variable> readEnvironmentFile(const std::string& path);
// The exit codes that restart a workload: 42, 127 to 255, and those of a list such as "1,10-20", or else 1.
// Ascending.
std::vector<int> restartingCodes(std::string_view list);

}  // namespace muster::launch
