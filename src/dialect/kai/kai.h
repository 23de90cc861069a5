#pragma once

#include "dialect/queue.h"

// KAI Scheduler's objects. The decoders throw InputError.
namespace muster::dialect::kai {

inline constexpr std::string_view kNodePoolLabel = "kai.scheduler/node-pool";
inline constexpr std::string_view kSkipGroupingAnnotation = "kai.scheduler/skip-podgrouper";
// In a KAI queue: the priority of work with no class, and the lowest that is not preemptible.
inline constexpr int kDefaultPriority = 50;
inline constexpr int kNonPreemptiblePriority = 100;

QueueName queueNamed(std::string_view name);
// Work in a pool uses that pool's nodes; work in none, the nodes that are in none.
model::Requirement nodePoolRequirement(const Symbol& pool);
std::optional<bool> parsePreemptibility(std::string_view text);

GroupSpec decodePodGroup(const manifest::Value& object, Time arrival);
manifest::Value podGroupStatus(manifest::Value status, const GroupSpec& spec, const GroupFacts& facts, Time now);

QueueSpec decodeQueue(const manifest::Value& object, Time arrival);
manifest::Value queueStatus(manifest::Value status, const QueueFacts& facts, Time now);

}  // namespace muster::dialect::kai
