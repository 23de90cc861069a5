#pragma once

#include <algorithm>

#include "base/time.h"

namespace muster::model {

// What a job says about losing a member and starting again.
struct Recovery {
  // A member on a silent node is given up after this long, if Kubernetes does not do that sooner.
  Duration replaceAfter = kNever;
  // Without this, muster stops nothing of the job to heal it.
  bool heals = true;
  int spares = 0;
  // The job saves its work each time that it has worked for this long.
  Duration checkpointEvery = kNever;
  // The job last saved its work then. This is 0 if it does not say.
  Time checkpointedAt = 0;
  // After a start, the job does no work for this long.
  Duration startUp = 0;

  // Returns how much work a run of that length has saved at its regular checkpoints.
  Duration savedIn(Duration run) const {
    return std::max<Duration>(run - startUp, 0) / checkpointEvery * checkpointEvery;
  }
  // Returns how long a run that is stopped now would take to get back to where it is.
  Duration lossAt(Time started, Time now) const {
    if (checkpointedAt > 0 && checkpointedAt > started) return now - std::min(checkpointedAt, now) + startUp;
    const Duration run = std::max<Duration>(now - started, 0);
    return run - savedIn(run);
  }

  bool operator==(const Recovery&) const = default;
};

}  // namespace muster::model
