#pragma once

#include "engine/engine.h"

namespace muster::control {

// Adds up the time spent in each call made through `->`.
class TimedEngine {
 public:
  using Stopwatch = int64_t (*)();

  class Call {
   public:
    explicit Call(TimedEngine& timed) : timed_(timed), began_(timed.read()) {}
    Call(const Call&) = delete;
    Call& operator=(const Call&) = delete;
    ~Call() { timed_.nanoseconds_ += timed_.read() - began_; }
    engine::Engine* operator->() const { return &timed_.engine_; }

   private:
    TimedEngine& timed_;
    int64_t began_;
  };

  TimedEngine(const model::Settings& settings, Stopwatch stopwatch) : engine_(settings), stopwatch_(stopwatch) {}

  Call operator->() { return Call(*this); }
  // Use this for questions, which are no part of deciding.
  engine::Engine& untimed() { return engine_; }
  double seconds() const { return static_cast<double>(nanoseconds_) / 1e9; }

 private:
  int64_t read() const { return stopwatch_ != nullptr ? stopwatch_() : 0; }

  engine::Engine engine_;
  Stopwatch stopwatch_;
  int64_t nanoseconds_ = 0;
};

}  // namespace muster::control
