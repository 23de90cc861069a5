#pragma once

#include "dialect/history/attempt.h"

namespace muster::dialect {

// This says why pods are stopped.
struct Stop {
  // The outcome is Running if nothing gives a reason.
  Attempt::Ending outcome = Attempt::Ending::Running;
  Symbol message;

  explicit operator bool() const { return outcome != Attempt::Ending::Running; }
};

// This reads the reason that a job or a Workload gives for stopping its pods.
Stop stopOf(const ObjectRef& ref, const manifest::Value& object);

}  // namespace muster::dialect
