#pragma once

#include "manifest/value.h"
#include "model/decisions.h"

// What a Workload records of its evictions, so that the engine knows it again after a restart.
namespace muster::dialect::kueue {

// This holds the engine's keys of the gangs that have evicted it, with the queue and the priority that it had then.
inline constexpr std::string_view kEvictedByAnnotation = "muster.dev/evicted-by";

// This lists the flavors under which its pods were not ready in time, with the latest last.
inline constexpr std::string_view kFailedFlavorsAnnotation = "muster.dev/failed-flavors";

std::vector<Symbol> failedFlavorsOf(const manifest::Value& object);
// Adds the flavors of a Workload that is being evicted because its pods did not start.
void noteFailedFlavors(manifest::Value& object);

// This gives the first annotation's text, which is empty if there is nothing to record.
std::string encodeEvictedBy(const model::Workload& workload, const std::vector<std::string>& uids);
// The uids are left out if the annotation is damaged, or if the Workload has changed queue or risen in priority since.
model::GangHistory decodeHistory(const manifest::Value& object, const model::Workload& workload);

}  // namespace muster::dialect::kueue
