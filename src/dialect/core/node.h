#pragma once

#include "manifest/value.h"
#include "model/node.h"

namespace muster::dialect {

// "true" on a node keeps it and its pods out of every queue's share.
inline constexpr std::string_view kOutsideSharesAnnotation = "muster.dev/outside-shares";

// Throws InputError. `allocatable` defaults to `capacity`, and a node that states no pod count takes 110.
model::Node decodeNode(const manifest::Value& object);

}  // namespace muster::dialect
