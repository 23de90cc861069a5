#pragma once

#include <string>
#include <vector>

#include "install/changes.h"

namespace muster::install {

// A pod that waits for quota.
struct GatedPod {
  std::string space;
  std::string name;
  // Otherwise it names muster as its scheduler.
  bool wouldStart = false;
};

struct UninstallOptions {
  // Only gives back what a take-over saved. muster stays, for the pods that name it.
  bool keepScheduler = false;
  // Kueue and JobSet are not coming back: what was saved is dropped.
  bool noRestore = false;
  // For muster's pods to end.
  Duration timeout = 2 * kMinute;
  // Asked before anything is changed, if there are pods that would lose their gates. It throws Error to say no.
  std::function<void(const std::vector<GatedPod>& pods)> confirm;
};

// An unfinished pod, or something that makes pods, which names muster as its scheduler.
struct Dependent {
  std::string space;
  // "job/train"
  std::string name;
  std::string state;
};

// Whether muster's Deployment is there, and was not installed by Helm as this release.
bool isInstalledOtherwise(kube::Client& client, std::string_view helmRelease);

// Keeps every CRD and every user's object. It can be run again after any failure. Throws Error.
std::vector<Dependent> uninstall(const Changes& changes, const UninstallOptions& options);

}  // namespace muster::install
