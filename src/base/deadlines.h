#pragma once

#include <set>

#include "base/time.h"

namespace muster {

// Holds subjects until they fall due.
template <typename Subject>
class Deadlines {
 public:
  void add(Time time, const Subject& item) { due_.emplace(time, item); }
  void cancel(Time time, const Subject& item) { due_.erase({time, item}); }
  Time next() const { return due_.empty() ? kNever : due_.begin()->first; }
  Subject takeNext() { return due_.extract(due_.begin()).value().second; }
  void moveDue(Time now, std::set<Subject>& into) {
    while (next() <= now) into.insert(takeNext());
  }

 private:
  std::set<std::pair<Time, Subject>> due_;
};

}  // namespace muster
