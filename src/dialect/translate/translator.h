#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "dialect/queue.h"

// This folder is the dialects' one interface. It turns their objects into the model, and decisions into their status.
// Other layers pass a Dialect around, and never ask which one it is.
namespace muster::dialect {

// This says how one dialect reads and writes its objects. A function is null where the dialect lacks that kind.
struct Translator {
  Dialect dialect = Dialect::Core;
  // Stored state and the ids of queues have this name.
  std::string_view name;

  // The decoders throw InputError. The others take the object's status, and return what it should be.
  GroupSpec (*decodePodGroup)(const manifest::Value& object, Time arrival) = nullptr;
  manifest::Value (*podGroupStatus)(manifest::Value status, const GroupSpec& spec, const GroupFacts& facts,
                                    Time now) = nullptr;
  QueueSpec (*decodeQueue)(const manifest::Value& object, Time arrival) = nullptr;
  manifest::Value (*queueStatus)(manifest::Value status, const QueueFacts& facts, Time now) = nullptr;

  // A pod joins a PodGroup by this annotation. It is empty where a label does that.
  std::string_view groupAnnotation;
  // This field of a PodGroup's spec says whether it may be evicted.
  std::string_view preemptibilityField;
  // A Queue of this name is the top of every tree, and its object is not read.
  std::string_view rootQueue;
  bool podGroupHasStatusSubresource = true;
  // Another controller makes the pods only once the PodGroup's phase says that its queue has admitted it.
  bool podsWaitForPhase = false;
  // Within a gang, the pods of higher priority start first and are evicted last.
  bool ordersPodsByPriority = false;
};

std::span<const Translator> translators();
const Translator& translatorOf(Dialect dialect);
// The result is null for an unknown name.
const Translator* translatorNamed(std::string_view name);

// This merge patch gives `wanted`, whichever of the other two the server holds.
manifest::Value patchTowards(const manifest::Value& wanted, const manifest::Value& seen, const manifest::Value& sent);

}  // namespace muster::dialect
