#pragma once

#include "manifest/value.h"

namespace muster::dialect {

// What a stopped pod needs so that it does not fail its Job: nothing, the condition DisruptionTarget, or the loss of
// the label by which the Job selects it.
enum class Remedy { None, Condition, Unlabel };

// This reads a Job's spec.podFailurePolicy.
Remedy remedyFor(const manifest::Value& policy);

}  // namespace muster::dialect
