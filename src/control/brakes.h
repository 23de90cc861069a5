#pragma once

#include <deque>
#include <limits>

#include "control/outbox.h"
#include "control/timed_engine.h"

namespace muster::control {

// Values of Options::maxEvicted. The automatic limit is a quarter of the accelerators, and at least 64.
inline constexpr int64_t kAutomaticEvictionLimit = -1;
inline constexpr int64_t kNoEvictionLimit = std::numeric_limits<int64_t>::max();
inline constexpr Duration kEvictionWindow = 10 * kMinute;
// The ConfigMap of kube-system in which the brakes outlast a restart. Their events are about it.
inline constexpr std::string_view kBrakesMap = "muster-brakes";

enum class Pause { None, Evictions, All };

// What evictions have drawn on one allowance.
struct AllowanceUse {
  // This counts accelerators, within the window.
  int64_t evicted = 0;
  bool tripped = false;
  // This counts from the start of the program.
  int64_t trips = 0;
};

struct BrakeStatus {
  Pause pause = Pause::None;
  // Each allowance has this size.
  int64_t limit = kNoEvictionLimit;
  AllowanceUse general;
  // Work that takes back its stated guarantee draws on this instead, but only under the automatic limit.
  AllowanceUse guarantees;
  int64_t plansHeld = 0;
};

enum class BrakeAllowance { General, Guarantees };

int64_t evictionLimitOf(const Options& options);

// The operator's pause, and the limit on what evictions take within a sliding window.
class Brakes {
 public:
  Brakes(const Options& options, TimedEngine& engine, Outbox& outbox)
      : engine_(engine), outbox_(outbox), maxEvicted_(evictionLimitOf(options)) {}

  void setPause(Pause pause);
  Pause pause() const { return status_.pause; }
  // The last full pause ended then. This is 0 if there was none.
  Time resumedAt() const { return resumedAt_; }

  // Call this at the start of each step. The result says whether anything has changed.
  bool advance(Time now);
  // Call the first before the engine decides, and the second after.
  void apply();
  void count(const model::Decisions& decisions);
  // Call this for an eviction that was called off.
  void refund(const model::Eviction& eviction);
  // If this is true, the next step must run at once.
  bool changed() const { return changed_; }
  Time nextTimer() const { return window_.empty() ? kNever : window_.front().at + kEvictionWindow; }

  // This says what keeps a waiting gang back. The message is empty if the brakes do not.
  model::Explanation explainGang(model::GangId id) const;
  BrakeStatus status() const;
  // The event and the log say this when the allowance is used up.
  std::string describeTrip(BrakeAllowance allowance) const;

  // This saves what must outlast a restart, apart from the pause itself. The revision grows whenever that changes.
  void saveTo(manifest::Value& state) const;
  uint64_t revision() const { return revision_; }
  // This throws InputError.
  void restore(const manifest::Value& state);

 private:
  struct Toll {
    // This is rounded up to the second, which bounds the number of tolls.
    Time at = 0;
    int64_t accelerators = 0;
    BrakeAllowance allowance = BrakeAllowance::General;
  };

  int64_t currentLimit() const;
  BrakeAllowance allowanceFor(bool forGuarantee) const;
  AllowanceUse& useOf(BrakeAllowance allowance);
  void charge(BrakeAllowance allowance, int64_t accelerators);

  TimedEngine& engine_;
  Outbox& outbox_;
  int64_t maxEvicted_;
  BrakeStatus status_;
  std::deque<Toll> window_;
  Time now_ = 0;
  Time resumedAt_ = 0;
  bool resuming_ = false;
  bool changed_ = false;
  uint64_t revision_ = 0;
};

}  // namespace muster::control
