#pragma once

#include <limits>

#include "model/needs.h"

namespace muster::engine {

// Counts the accelerators that evictions take against an allowance.
class Brake {
 public:
  void allow(int64_t accelerators) { allowance_ = accelerators; }
  // No further plan may begin.
  bool isOn() const { return allowance_ <= taken(); }
  void charge(const model::Resources& requests, int pods) { whole_ += model::acceleratorsIn(requests) * pods; }
  void chargeShare(int thousandths) { thousandths_ += thousandths; }
  // Ends a decision, and returns what it took.
  int64_t settle() {
    const int64_t total = taken();
    allowance_ -= total;
    whole_ = thousandths_ = 0;
    return total;
  }

 private:
  int64_t taken() const { return whole_ + (thousandths_ + model::kWholeDevice - 1) / model::kWholeDevice; }

  int64_t allowance_ = std::numeric_limits<int64_t>::max();
  int64_t whole_ = 0;
  int64_t thousandths_ = 0;
};

}  // namespace muster::engine
