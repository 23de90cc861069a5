#pragma once

#include "control/reconciler.h"
#include "dialect/history/progress.h"

namespace muster::control {

// This follows pods onto nodes and off them, and tells Options::onAttempt of each attempt that ends. All that it needs
// is on the pods, so it carries on after a restart, and it keeps nothing for a running pod that has no accelerator
// and asks for no notices.
class AttemptTracker : public Reconciler {
 public:
  // Call these on either side of Pods::commit, in a standby too.
  virtual void beforeCommit(Time now) = 0;
  virtual void afterCommit() = 0;
  // The attempts are in order of their starts.
  virtual std::vector<Attempt> running() = 0;
  // See Controller::takeProgress().
  virtual std::vector<dialect::AttemptProgress> takeProgress(Time now) = 0;
};

std::unique_ptr<AttemptTracker> makeAttemptTracker(Context& context);

}  // namespace muster::control
