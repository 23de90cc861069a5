#pragma once

#include "dialect/owners/operated.h"
#include "sim/scenario.h"

// Reads workloads with the defaults of the API server and of their webhooks. Faults are thrown as InputError.
namespace muster::sim {

// Empty for a kind that the simulation has no stand-in for. The object has its name and namespace.
std::optional<WorkloadPlan> decodeWorkload(const manifest::Value& object, bool keepsTemplate = false);
WorkloadPlan decodeOperatedPods(const manifest::Value& job, const dialect::OperatedPods& pods);
bool isDaemonSet(const manifest::Value& object);
// The result is for no node yet.
PodPlan decodeDaemonPod(const manifest::Value& daemonSet);
// This is like objectKey, for a kind that the store does not keep. It tells a Volcano Job from a Job.
std::string unlistedKeyOf(const manifest::Value& object);

// How many pods it makes if nothing fails. Its Jobs come during the run, from the controller.
size_t checkJobSet(const manifest::Value& object);

// Whether an object of any other kind would make pods, or asks for accelerators.
bool isForeignWorkload(const manifest::Value& object);

std::optional<Duration> durationAnnotation(const manifest::Value& object, std::string_view key);
// Adds what the pod, or an object above it, says of checkpoints and of its start.
void addRecovery(PodPlan& plan, const manifest::Value& object);

// How many pods the workload makes if nothing fails.
size_t expectedPods(const WorkloadPlan& workload);

}  // namespace muster::sim
