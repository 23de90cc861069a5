#pragma once

#include <vector>

#include "base/symbol.h"

namespace muster::model {

struct Label {
  Symbol key;
  Symbol value;

  bool operator==(const Label&) const = default;
};

using Labels = std::vector<Label>;

// Returns null if the key is absent.
const Symbol* findLabel(const Labels& labels, const Symbol& key);

struct Requirement {
  enum class Operator { In, NotIn, Exists, DoesNotExist, GreaterThan, LessThan };

  Symbol key;
  Operator op = Operator::In;
  std::vector<Symbol> values;

  // `value` is null where the key is absent.
  bool holdsFor(const Symbol* value) const;
};

// Every requirement must hold, so an empty selector matches everything.
using Selector = std::vector<Requirement>;

bool matches(const Selector& selector, const Labels& labels);
// This is what Kubernetes means by an absent label selector.
Selector selectNothing();

}  // namespace muster::model
