#pragma once

#include <ranges>

#include "dialect/core/fields.h"
#include "dialect/owners/grouping.h"

namespace muster::dialect {

// A pod's labels and annotations, with its owners'. It looks at the top owner first, and at the pod last.
class Inherited {
 public:
  Inherited(const Pod& pod, OwnerChain owners) : pod_(pod), owners_(owners) {}

  std::string_view label(std::string_view key) const {
    const std::string_view value = ofOwners(&Owner::labels, key);
    return value.empty() ? labelOf(pod_, key) : value;
  }
  std::string_view annotation(std::string_view key) const {
    const std::string_view value = ofOwners(&Owner::annotations, key);
    return value.empty() ? annotationOf(pod_, key) : value;
  }

 private:
  std::string_view ofOwners(model::Labels Owner::* field, std::string_view key) const {
    for (const Owner* owner : owners_ | std::views::reverse) {
      if (const std::string_view value = valueOf(owner->*field, key); !value.empty()) return value;
    }
    return {};
  }

  const Pod& pod_;
  OwnerChain owners_;
};

}  // namespace muster::dialect
