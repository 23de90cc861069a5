#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "manifest/value.h"

// The kinds of job that can wait in a queue, as a table of field paths. A path is names and list indices, joined by
// dots: "spec.replicatedJobs.0.template".
namespace muster::dialect::kueue {

// Where a kind keeps a pod set, or a list of them. The paths after the first start from there.
struct PodSetPaths {
  std::string_view at;
  // Its name, or the field that holds it.
  std::string_view name;
  std::string_view nameField;
  std::string_view podTemplate = "template";
  // Each counts as 1 where it is empty or absent.
  std::string_view replicas;
  std::string_view podsPerReplica;
  // Instead of podsPerReplica: each replica is a Job with this template, or is the Job itself if that is `at`.
  bool replicaIsJob = false;
};

// Holds when the field has that value. With no field, when the condition of that type is true.
struct StatusTest {
  std::string_view field;
  std::string_view value;
};

struct JobKind {
  std::string_view group;
  std::string_view name;
  std::string_view suspend = "spec.suspend";
  std::vector<PodSetPaths> podSets;
  // A priority class that stands before those of the pod templates.
  std::string_view priorityClass;
  // The pod label that gives a pod's rank.
  std::string_view indexLabel;
  StatusTest succeeded;
  StatusTest failed;
  // Empty for Job and JobSet, which count their ready pods.
  StatusTest ready;
  // A setting under which the job would run pods that its Workload does not cover.
  std::vector<StatusTest> unsupported;
};

std::span<const JobKind> jobKinds();
// By "group/version" or group, and kind. Null for any other, and for Pod.
const JobKind* findJobKind(std::string_view apiVersion, std::string_view name);

struct JobPodSet {
  std::string name;
  // Of the pod template, from the top of the job.
  std::string path;
  // Points into the job.
  const manifest::Value* podTemplate = nullptr;
  // Of pods, over all replicas.
  int count = 1;
  int replicas = 1;
};

// These throw InputError.
std::vector<JobPodSet> podSetsOf(const JobKind& kind, const manifest::Value& job);
bool isSuspended(const JobKind& kind, const manifest::Value& job);
bool holds(const StatusTest& test, const manifest::Value& job);

// Null where anything on the way is absent.
const manifest::Value& valueAt(const manifest::Value& root, std::string_view path);
// Adds the members that are absent. List items must exist.
manifest::Value& editAt(manifest::Value& root, std::string_view path);

}  // namespace muster::dialect::kueue
