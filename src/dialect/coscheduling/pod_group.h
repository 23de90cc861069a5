#pragma once

#include "dialect/group.h"

// The PodGroup of scheduler-plugins.
namespace muster::dialect::coscheduling {

// Throws InputError.
GroupSpec decodePodGroup(const manifest::Value& object, Time arrival);
manifest::Value podGroupStatus(manifest::Value status, const GroupSpec& spec, const GroupFacts& facts, Time now);

}  // namespace muster::dialect::coscheduling
