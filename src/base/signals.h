#pragma once

#include "base/error.h"

namespace muster {

// From now on the first SIGTERM or SIGINT asks for a clean stop, and a second one ends the process.
void catchStopSignals();
bool stopRequested();
// Returns the number of the signal that asked for the stop.
int stopSignal();
// For a command that has noticed the request and now needs to wait again, to clean up.
void clearStopRequest();
// Readable while a stop is requested.
int stopDescriptor();

// Thrown by blocking calls when a stop is requested.
class Interrupted : public Error {
 public:
  Interrupted() : Error("interrupted") {}
};

}  // namespace muster
