#pragma once

#include <optional>

#include "manifest/value.h"
#include "model/labels.h"

namespace muster::dialect {

struct PriorityClass {
  int value = 0;
  bool mayPreempt = true;
  bool globalDefault = false;

  bool operator==(const PriorityClass&) const = default;
};

PriorityClass decodePriorityClass(const manifest::Value& object);

struct DisruptionBudget {
  model::Selector selector;
  // The spec's bound: a count or a percentage, of pods that must stay or that may go.
  int bound = 0;
  bool isPercentage = false;
  bool boundsUnavailable = false;
  // From the status. Nothing is allowed while that lags behind the spec.
  int reportedAllowed = 0;
  int reportedDesiredHealthy = 0;

  // How many of that many pods must stay healthy, by the spec.
  int desiredHealthy(int expected) const;
};

DisruptionBudget decodeDisruptionBudget(const manifest::Value& object);

}  // namespace muster::dialect
