#pragma once

#include "manifest/value.h"

namespace muster::dialect {

// What a stopped pod needs so that it does not fail its Job: nothing, the condition DisruptionTarget, or the loss of
// the label by which the Job selects it.
enum class Remedy { None, Condition, Unlabel };

// This reads a Job's spec.podFailurePolicy.
Remedy remedyFor(const manifest::Value& policy);

// These two read a Job's spec. The first holds for a sweep or a work queue, whose pods do not wait for each other.
bool hasSeparatePods(const manifest::Value& spec);
// This holds if the Job cannot afford that all of its pods fail for want of one.
bool failsWithItsPods(const manifest::Value& spec);

}  // namespace muster::dialect
