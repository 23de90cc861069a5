#pragma once

#include <memory>
#include <string>

#include "control/controller.h"

namespace muster::serve {

// Serves /healthz, /readyz and /metrics on a thread of its own. Its methods are for the thread that decides.
class Monitor {
 public:
  struct Status {
    // Every kind has been listed, and it is not stopping.
    bool ready = false;
    bool leading = false;
    size_t unsettledWrites = 0;
  };

  // Throws as parseEndpoint and HttpServer do.
  explicit Monitor(const std::string& address);
  Monitor(const Monitor&) = delete;
  Monitor& operator=(const Monitor&) = delete;
  ~Monitor();

  // Call it at least every few seconds: it is also the sign of life.
  void setStatus(const Status& status);
  // Takes a step of the controller, and times it.
  control::Step step(control::Controller& controller, Time now);
  void noteWrites(const std::vector<control::Write>& writes, Time now);
  void noteOutcome(control::WriteId id, control::WriteOutcome outcome);
  // Reads the queues and GPUs, if that is due.
  void sample(control::Controller& controller);

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

// From now on, each line of the log is a JSON object with time, level and message.
void logAsJson();

}  // namespace muster::serve
