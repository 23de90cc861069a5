#pragma once

#include "dialect/queue.h"

// Volcano's objects. The decoders throw InputError.
namespace muster::dialect::volcano {

// On a pod or its owner, the queue of an automatic group. On a namespace, the queue that stands for `default`.
inline constexpr std::string_view kQueueAnnotation = "scheduling.volcano.sh/queue-name";
inline constexpr std::string_view kDefaultQueue = "default";
// The top of every tree, which need not exist.
inline constexpr std::string_view kRootQueue = "root";

QueueName queueNamed(std::string_view name);
// `tier` is a number or a name; empty means the lowest.
TopologyRequest networkTopology(std::string_view mode, std::string_view tier);

GroupSpec decodePodGroup(const manifest::Value& object, Time arrival);
manifest::Value podGroupStatus(manifest::Value status, const GroupSpec& spec, const GroupFacts& facts, Time now);

QueueSpec decodeQueue(const manifest::Value& object, Time arrival);
manifest::Value queueStatus(manifest::Value status, const QueueFacts& facts, Time now);

}  // namespace muster::dialect::volcano
