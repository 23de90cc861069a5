#pragma once

#include "kube/watch.h"
#include "serve/stored_brakes.h"

namespace muster::serve {

// Passes `muster pause` and `resume` to the controller, and keeps the state of its brakes in the cluster.
class BrakeKeeper {
 public:
  BrakeKeeper(kube::Client& client, control::Controller& controller, std::function<void()> onChange);

  // Reads what the last leader left. Decide nothing until ready().
  void lead();
  bool ready() const { return ready_; }
  // After each step, and ahead of its writes.
  void store();
  // No write of its own is under way.
  bool idle() const { return !storing_; }

 private:
  void takeOver();
  // The map is null if there is none. What is older than the last is dropped.
  void take(manifest::Value map, std::string_view version);
  void obey();
  void storeAfter(Duration delay);

  kube::Client& client_;
  control::Controller& controller_;
  std::function<void()> onChange_;
  bool ready_ = false;
  manifest::Value map_;
  uint64_t version_ = 0;
  bool inList_ = false;
  bool watchForbidden_ = false;
  bool warnedOfRead_ = false;

  PauseOrder order_;
  control::BrakeStatus logged_;
  // What the ConfigMap has, as far as it is known.
  PauseOrder storedOrder_;
  uint64_t storedBrakes_ = 0;
  uint64_t storedTimers_ = 0;
  bool storing_ = false;
  bool failing_ = false;
  // On the steady clock.
  Time storedAt_ = 0;
  kube::EventLoop::Timer timer_;
  std::unique_ptr<kube::Watch> watch_;
};

}  // namespace muster::serve
