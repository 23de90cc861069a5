#pragma once

#include "dialect/history/attempt.h"

namespace muster::dialect {

// This is news of a job that carries kNotifyAnnotation.
struct Notice {
  // Requested only says that the job names a destination, which may have to be refused.
  enum class Type { Requested, Started, Evicted, Succeeded, Failed, Deleted };

  Type type = Type::Requested;
  Time at = 0;
  // This is as the user wrote it, and may hold a secret.
  std::string url;
  Symbol apiVersion;
  Symbol kind;
  Symbol namespaceName;
  Symbol name;
  Symbol uid;
  Symbol user;
  // This is empty until the job has run.
  Symbol queue;
  std::string reason;
  std::optional<Attempt::FailedPod> firstFailure;
};

}  // namespace muster::dialect
