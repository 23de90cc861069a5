#pragma once

#include <deque>

#include "engine/fit/filter.h"
#include "model/decisions.h"

namespace muster::engine {

// Measures how fast room has lately come free without any eviction.
class Turnover {
 public:
  explicit Turnover(const model::Settings& settings) : settings_(settings) {}

  // The end counts from the next call of advance(). The size is that of the pod's shape.
  void noteEnd(NodeId node, double size);
  // This is for an end that nobody saw. The calls must come in order of time, and before any other.
  void suppose(Time at, NodeId node, double size);
  void advance(Time now);

  // Says whether work has ended at enough different times, anywhere, to go by.
  bool isSteady() const;
  // This is in size a second, on the filter's nodes. It is 0 unless they have a steady turnover of their own.
  double rateOn(Filter& filter);

 private:
  struct End {
    Time at;
    NodeId node;
    double size;
  };

  int64_t periodOf(Time time) const;
  void notePeriod(Time at);

  const model::Settings& settings_;
  Time now_ = 0;
  // The oldest comes first in both. The second has one time from each period in which something ended.
  std::deque<End> ends_;
  std::deque<Time> periods_;
  // These hold for the present period. The key is a pool's serial.
  HashMap<uint64_t, double> rates_;
};

}  // namespace muster::engine
