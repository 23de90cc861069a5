#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/time.h"
#include "manifest/value.h"

// This folder uses no Symbol, so any thread may call it.
namespace muster::dialect::jobset {

inline constexpr std::string_view kApiVersion = "jobset.x-k8s.io/v1alpha2";
inline constexpr std::string_view kNameLabel = "jobset.sigs.k8s.io/jobset-name";
inline constexpr std::string_view kAttemptLabel = "jobset.sigs.k8s.io/restart-attempt";
inline constexpr std::string_view kJobAttemptLabel = "jobset.sigs.k8s.io/job-restart-attempt";
inline constexpr std::string_view kExclusiveAnnotation = "alpha.jobset.sigs.k8s.io/exclusive-topology";
inline constexpr std::string_view kNodeSelectorAnnotation = "alpha.jobset.sigs.k8s.io/node-selector";
inline constexpr std::string_view kNamespacedJobLabel = "alpha.jobset.sigs.k8s.io/namespaced-job";
inline constexpr int kMaxJobs = 100'000;

struct Dependency {
  // Of an earlier replicated job.
  int role = 0;
  // Otherwise its Jobs need only be ready.
  bool complete = false;
};

struct ReplicatedJob {
  std::string name;
  std::string group;
  int replicas = 1;
  // The number of its first Job, among all of the JobSet and among those of its group.
  int firstJob = 0;
  int firstInGroup = 0;
  int jobsInGroup = 0;
  int parallelism = 1;
  std::vector<Dependency> dependencies;
};

struct FailureRule {
  enum class Action { Fail, Restart, RestartUncounted, RestartJob, RestartJobUncounted };

  std::string name;
  Action action = Action::Restart;
  // Each matches anything when it is empty.
  std::vector<std::string> reasons;
  std::vector<std::string> messagePatterns;
  std::vector<int> roles;

  bool matches(int role, std::string_view reason, const std::string& message) const;
};

struct FailurePolicy {
  int maxRestarts = 0;
  // No Job is made again until all the old ones are gone.
  bool blocking = false;
  bool inPlace = false;
  std::vector<FailureRule> rules;

  bool restartsSingleJobs() const;
};

// A JobSet's spec, with the defaults applied. A role is an index into `roles`.
struct JobSet {
  std::string name;
  std::vector<ReplicatedJob> roles;
  int jobs = 0;
  bool suspended = false;
  bool startsInOrder = false;
  bool anySuccessSuffices = false;
  // Empty for all.
  std::vector<int> successRoles;
  std::optional<FailurePolicy> failurePolicy;
  std::string subdomain;
  bool hasHostNames = true;
  // Its host name, or empty.
  std::string coordinator;
  Duration timeToLive = kNever;
  // Another controller that spec.managedBy names, or empty.
  std::string foreignManager;
  // A setting that muster does not implement, naming the field; otherwise empty.
  std::string unsupported;

  bool restartsInPlace() const { return failurePolicy && failurePolicy->inPlace; }
  std::string jobName(int role, int index) const;
};

// This is the name in a rule.
std::string_view nameOf(FailureRule::Action action);
// Returns how often that Job alone has been made again, by a JobSet's status.
int jobAttemptOf(const manifest::Value& status, std::string_view role, int index);

// Throws InputError with a line.
JobSet decode(const manifest::Value& object);

}  // namespace muster::dialect::jobset
