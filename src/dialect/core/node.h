#pragma once

#include "manifest/value.h"
#include "model/node.h"

namespace muster::dialect {

// "true" on a node keeps it and its pods out of every queue's share.
inline constexpr std::string_view kOutsideSharesAnnotation = "muster.dev/outside-shares";
// On a cordoned node: the time at which its gangs are requeued, and "true" if short work may start there until then.
inline constexpr std::string_view kDrainByAnnotation = "muster.dev/drain-by";
inline constexpr std::string_view kBackfillAnnotation = "muster.dev/drain-backfill";
// serve writes these on a node that fails pods.
inline constexpr std::string_view kSkippedUntilAnnotation = "muster.dev/skipped-until";
inline constexpr std::string_view kSkippedBecauseAnnotation = "muster.dev/skipped-because";
// serve lists here the times of a node's latest faults, with commas between them.
inline constexpr std::string_view kFaultedAtAnnotation = "muster.dev/faulted-at";

// Throws InputError. `allocatable` defaults to `capacity`, and a node that states no pod count takes 110.
model::Node decodeNode(const manifest::Value& object);

}  // namespace muster::dialect
