#pragma once

#include <functional>
#include <string>

#include "control/writes.h"

namespace muster::serve {

// Work that must be done before some binds, such as handing over a shared GPU. The room stays taken meanwhile.
class BindHook {
 public:
  // Empty if the bind may go ahead; otherwise the pod's message.
  using Done = std::function<void(std::string refusal)>;

  virtual ~BindHook() = default;

  // Asked of every bind.
  virtual bool concerns(const control::Bind& bind) = 0;
  // Calls `done` once, at once or later.
  virtual void prepare(const control::Bind& bind, Done done) = 0;
  // A bind that was prepared did not happen.
  virtual void abandoned(const control::Bind& bind) = 0;
};

}  // namespace muster::serve
