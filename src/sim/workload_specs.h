#pragma once

#include "sim/scenario.h"

// Reads workloads with the defaults of the API server and of their webhooks. Faults are thrown as InputError.
namespace muster::sim {

// Empty for a kind that the simulation has no stand-in for. The object has its name and namespace.
std::optional<WorkloadPlan> decodeWorkload(const manifest::Value& object);

// How many pods it makes if nothing fails. Its Jobs come during the run, from the controller.
size_t checkJobSet(const manifest::Value& object);

// Whether an object of any other kind would make pods. Refuses what its own webhook would.
bool checkForeignWorkload(const manifest::Value& object);

std::optional<Duration> durationAnnotation(const manifest::Value& object, std::string_view key);

// How many pods the workload makes if nothing fails.
size_t expectedPods(const WorkloadPlan& workload);

}  // namespace muster::sim
