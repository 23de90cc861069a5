#pragma once

#include "model/decisions.h"

namespace muster::engine {

// Counts the accelerators that evictions take against an allowance.
class Brake {
 public:
  void set(const model::BrakeSettings& brakes) { brakes_ = brakes; }
  bool pausesAll() const { return brakes_.paused; }
  bool pausesEvictions() const { return brakes_.evictionsPaused; }
  // No further plan may begin.
  bool isOn() const { return brakes_.evictionsPaused || brakes_.evictionAllowance <= taken(); }
  void charge(const model::Resources& requests, int pods) { whole_ += model::acceleratorsIn(requests) * pods; }
  void chargeShare(int thousandths) { thousandths_ += thousandths; }
  // Ends a decision, and returns what it took.
  int64_t settle() {
    const int64_t total = taken();
    brakes_.evictionAllowance -= total;
    whole_ = thousandths_ = 0;
    return total;
  }
  // In this decision so far.
  int64_t taken() const { return whole_ + (thousandths_ + model::kWholeDevice - 1) / model::kWholeDevice; }

 private:
  model::BrakeSettings brakes_;
  int64_t whole_ = 0;
  int64_t thousandths_ = 0;
};

}  // namespace muster::engine
