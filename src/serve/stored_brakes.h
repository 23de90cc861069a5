#pragma once

#include "control/brakes.h"
#include "kube/client.h"

// The ConfigMap kube-system/muster-brakes. `muster pause` and `resume` write the order in it, and the leader its state.
namespace muster::serve {

struct PauseOrder {
  control::Pause pause = control::Pause::None;
  // When it was given. It is only ever compared, to tell one order from the next.
  std::string givenAt;

  bool operator==(const PauseOrder&) const = default;
};

std::string brakesPath();
// Of the ConfigMap, which may be null. A word that it does not know pauses everything.
PauseOrder orderIn(const manifest::Value& map);
// The last order that a leader has carried out.
PauseOrder obeyedIn(const manifest::Value& map);

kube::Request storeOrder(const PauseOrder& order);
kube::Request storeBrakeState(control::Controller& controller, const PauseOrder& obeyed);
// The window and the gangs' timers, but not the pause. What makes no sense is logged and left out.
void restoreBrakeState(const manifest::Value& map, control::Controller& controller);

}  // namespace muster::serve
