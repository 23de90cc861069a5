#pragma once

#include <utility>

namespace muster {

// Gives a variable another value for a while.
template <typename Value>
class Supposing {
 public:
  Supposing(Value& variable, Value value) : variable_(variable), real_(std::exchange(variable, std::move(value))) {}
  Supposing(const Supposing&) = delete;
  Supposing& operator=(const Supposing&) = delete;
  ~Supposing() { variable_ = std::move(real_); }

 private:
  Value& variable_;
  Value real_;
};

}  // namespace muster
