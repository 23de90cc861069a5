#pragma once

#include <functional>

#include "control/admission/admission.h"

namespace muster::control {

// This says when waiting gangs start if nothing new arrives, and work ends only at its declared limit.
struct StartForecast {
  // The forecast begins at this time.
  Time from = 0;
  // A workload's start is its admission.
  HashMap<model::GangId, Time> starts;
  // If it was cut short, no other gang starts before this. Otherwise no other starts at all.
  std::optional<Time> cutAt;
  // These gangs reach their own deadline first, at this time.
  HashMap<model::GangId, Time> expiries;
  // These get quota, and then wait for admission checks.
  std::set<model::GangId> checked;
};

// This runs the engine on into the future, so the controller is of no use afterwards. It stops once the awaited gangs
// have started, or `outOfTime`, which may be null, says so.
StartForecast forecastStarts(Context& context, QueuedJobs& admission, Time now, std::set<model::GangId> awaited,
                             const std::function<bool()>& outOfTime);

}  // namespace muster::control
