#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/time.h"
#include "manifest/value.h"

// Kueue's Configuration file. It holds no Symbol, so any thread may read a copy.
namespace muster::dialect::kueue {

struct WaitForPodsReady {
  // From admission.
  Duration timeout = 30 * kMinute;
  // From losing readiness. kNever if switched off.
  Duration recoveryTimeout = 30 * kMinute;
  bool blockAdmission = false;
  // Otherwise a workload that timed out keeps the place that its creation gave it.
  bool requeueByEvictionTime = true;
  std::optional<int> backoffLimitCount;
  Duration backoffBase = kMinute;
  Duration backoffMax = kHour;

  Duration pauseAfter(int64_t requeues) const {
    Duration pause = backoffBase;
    for (; requeues > 0 && pause > 0 && pause < backoffMax; --requeues) pause *= 2;
    return std::min(pause, backoffMax);
  }
};

struct FairSharingConfig {
  // The preemption strategies, which are tried in this order.
  bool lessThanOrEqualToFinalShare = true;
  bool lessThanInitialShare = true;
};

struct AdmissionFairSharingConfig {
  Duration usageHalfLife = 0;
  Duration usageSamplingInterval = 5 * kMinute;
  // A resource that is not listed weighs 1.
  std::map<std::string, double> resourceWeights;
};

struct ResourceTransformation {
  std::string input;
  // Otherwise the input is charged too.
  bool replace = false;
  // A resource whose amount multiplies the input's, or empty.
  std::string multiplyBy;
  // For each unit of the input, in whole units: cores, bytes, devices.
  std::map<std::string, double> outputs;
};

// A device costs what it draws on this counter, or what is asked of this capacity.
struct DeviceSource {
  bool isCounter = false;
  std::string name;
  std::string driver;
  // CEL, or empty.
  std::string selector;
};

// The devices of these classes are charged to the resource of that name: one each, unless there are sources.
struct DeviceClassMapping {
  std::string name;
  std::vector<std::string> classes;
  std::vector<DeviceSource> sources;
};

// A setting that muster does not act on.
struct ConfigNote {
  int line = 0;
  std::string message;
};

// As constructed, it is what holds without a file.
struct Config {
  std::optional<WaitForPodsReady> waitForPodsReady = WaitForPodsReady{};
  std::optional<FairSharingConfig> fairSharing;
  std::optional<AdmissionFairSharingConfig> admissionFairSharing;

  std::vector<std::string> excludeResourcePrefixes;
  std::vector<ResourceTransformation> transformations;
  std::vector<DeviceClassMapping> deviceClassMappings;
  // A resource that the ClusterQueue does not cover is left uncharged, and does not block admission.
  bool ignoreUndeclaredResources = false;

  bool manageJobsWithoutQueueName = false;
  // A label selector over namespaces. Jobs elsewhere are left alone, even if they name a queue.
  manifest::Value managedNamespaces = allNamespacesBut("kueue-system");
  // "batch/job", "jobset.x-k8s.io/jobset", "pod"... Empty stands for every kind that muster knows.
  std::vector<std::string> frameworks;
  // "Kind.version.group": kinds whose own controller makes their Workloads.
  std::vector<std::string> externalFrameworks;
  // From a job to its Workload.
  std::vector<std::string> labelKeysToCopy;

  // How long a Workload is kept.
  Duration keepFinished = kNever;
  Duration keepDeactivated = kNever;

  // To be shown as "FILE:LINE: MESSAGE".
  std::vector<ConfigNote> notes;
  // The Configuration itself, to store and to decode again. Null without a file.
  manifest::Value source;

  // This holds unless the Configuration says how long to wait for pods, or not to time them at all.
  bool leavesReadinessToMuster() const { return waitForPodsReady && source["waitForPodsReady"].isNull(); }
  bool manages(std::string_view framework) const;
  // The pods of services queue as plain pods do, so any service's framework implies "pod".
  bool managesPods() const;
  // And but kube-system.
  static manifest::Value allNamespacesBut(std::string_view own);
};

// Both throw InputError with a line. The text holds a Configuration, v1beta1 or v1beta2, or the ConfigMap around one,
// perhaps among other objects.
Config parseConfig(std::string_view text);
Config decodeConfig(const manifest::Value& configuration);
// Spells out what the absent settings meant in that release of Kueue, such as "v0.17.2", where muster's defaults
// differ.
std::string withDefaultsOf(std::string_view release, const std::string& text);

}  // namespace muster::dialect::kueue
