#pragma once

#include <array>

#include "model/decisions.h"

namespace muster::engine {

// Counts the accelerators that evictions take against two allowances: the ordinary one, and that for guarantees.
class Brake {
 public:
  void set(const model::BrakeSettings& settings) {
    settings_ = settings;
    thousandths_ = {};
  }
  const model::BrakeSettings& settings() const { return settings_; }
  bool hasSecondAllowance() const { return settings_.guaranteeAllowance.has_value(); }
  // Says whether no further plan of that kind may begin.
  bool isOn() const { return settings_.evictionsPaused || settings_.evictionAllowance <= 0; }
  bool isOnForGuarantees() const {
    return settings_.evictionsPaused || settings_.guaranteeAllowance.value_or(settings_.evictionAllowance) <= 0;
  }
  // Returns the whole accelerators that this adds. Shares of a GPU are summed, and rounded up.
  int64_t charge(int64_t thousandths, bool forGuarantee) {
    const bool second = forGuarantee && hasSecondAllowance();
    int64_t& sum = thousandths_[second ? 1 : 0];
    const int64_t added = roundedUp(sum + thousandths) - roundedUp(sum);
    sum += thousandths;
    (second ? *settings_.guaranteeAllowance : settings_.evictionAllowance) -= added;
    return added;
  }
  void refund(int64_t accelerators, bool second) {
    (second ? *settings_.guaranteeAllowance : settings_.evictionAllowance) += accelerators;
  }
  void endBatch() { thousandths_ = {}; }

 private:
  static int64_t roundedUp(int64_t thousandths) {
    return (thousandths + model::kWholeDevice - 1) / model::kWholeDevice;
  }

  model::BrakeSettings settings_;
  std::array<int64_t, 2> thousandths_{};
};

}  // namespace muster::engine
