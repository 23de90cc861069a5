#pragma once

#include <optional>
#include <string>
#include <vector>

#include "manifest/value.h"

// The rules for Kueue's objects that a CRD's schema does not state. These use no Symbol, so any thread may call them.
namespace muster::dialect::kueue {

struct Violation {
  int line = 0;
  // "spec.resourceGroups[0].flavors[1].name: spot is listed twice"
  std::string message;
};

// For an object of any of Kueue's kinds, after toV1beta2. `before` is what an update replaces, or null.
std::vector<Violation> violationsOf(const manifest::Value& object, const manifest::Value& before = {});
// Throws the first as InputError.
void validate(const manifest::Value& object);
std::vector<Violation> selectorViolations(const manifest::Value& labelSelector, const std::string& field);

// A quantity in whole units, not rounded: for weights and factors. Empty if it is no quantity.
std::optional<double> exactQuantity(const manifest::Value& quantity);

}  // namespace muster::dialect::kueue
