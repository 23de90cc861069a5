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

struct BrakeStatus {
  Pause pause = Pause::None;
  // In accelerators, within the window.
  int64_t evicted = 0;
  int64_t limit = kNoEvictionLimit;
  bool tripped = false;
  // How often it has tripped since this program started.
  int64_t trips = 0;
  int64_t plansHeld = 0;
};

int64_t evictionLimitOf(const Options& options);

// The operator's pause, and the limit on what evictions take within a sliding window.
class Brakes {
 public:
  Brakes(const Options& options, TimedEngine& engine, Outbox& outbox)
      : engine_(engine), outbox_(outbox), maxEvicted_(evictionLimitOf(options)) {}

  void setPause(Pause pause);
  Pause pause() const { return status_.pause; }
  // When the last full pause ended; 0 if there was none.
  Time resumedAt() const { return resumedAt_; }

  // At the start of each step. Returns whether anything has changed.
  bool advance(Time now);
  // Before and after the engine decides.
  void apply();
  void count(const model::Decisions& decisions);
  // For an eviction that was called off.
  void refund(int64_t accelerators);
  // Whether the next step must run at once.
  bool changed() const { return changed_; }
  Time nextTimer() const { return window_.empty() ? kNever : window_.front().at + kEvictionWindow; }

  // What keeps a waiting gang or workload back. The message is empty if the brakes do not.
  model::Explanation explainGang(model::GangId id) const;
  BrakeStatus status() const;
  // What the event says, while it is tripped.
  std::string describeTrip() const;

  // What must outlast a restart, apart from the pause itself. The revision grows whenever that changes.
  void saveTo(manifest::Value& state) const;
  uint64_t revision() const { return revision_; }
  // Throws InputError.
  void restore(const manifest::Value& state);

 private:
  struct Toll {
    // Rounded up to the second, which bounds their number.
    Time at = 0;
    int64_t accelerators = 0;
  };

  int64_t currentLimit() const;
  model::Explanation explain(bool planHeld) const;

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
