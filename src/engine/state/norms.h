#pragma once

#include "engine/state/records.h"

namespace muster::engine {

// Jobs of the same GPUs differ in size a little, by their CPUs and memory.
inline constexpr double kClearlyLarger = 1.2;

// A priority or a size means little by itself. This tells what one amounts to among the gangs that run.
class Norms {
 public:
  enum class Tier { Low, Ordinary, Urgent };

  // Counts again if the last count is that old.
  void refresh(const Slots<GangRecord, GangId>& gangs, const Slots<PodRecord, PodId>& pods, Time now, Duration period);
  // Urgent work outranks most of what runs, or is outranked by nothing. Most of what runs outranks low work.
  Tier tierOf(int priority) const {
    if (priority > median_ || priority >= top_) return Tier::Urgent;
    return priority < median_ ? Tier::Low : Tier::Ordinary;
  }
  // Lost work, and a wait for a reservation, count this many times.
  int weightOf(int priority) const { return 1 << static_cast<int>(tierOf(priority)); }
  // The size is in the units of Shape::size.
  bool isLarge(double size) const { return size > largestUsual_; }
  // Says whether so much work is more than nearly any gang would lose. It is in size times milliseconds.
  bool isDear(double work) const { return work > dearestUsual_; }
  // Says whether nearly all urgent gangs, running or not, have waited for less than two periods.
  bool urgentWorkIsPrompt() const { return urgentWorkIsPrompt_; }

 private:
  void countLateWork(const Slots<GangRecord, GangId>& gangs, const Slots<PodRecord, PodId>& pods, Duration period);

  int median_ = 0;
  int top_ = 0;
  double largestUsual_ = 0;
  double dearestUsual_ = 0;
  bool urgentWorkIsPrompt_ = true;
  Time countedAt_ = -kNever;
};

}  // namespace muster::engine
