#pragma once

#include "control/reconciler.h"

namespace muster::control {

// Kueue's objects, and the life of each queued job. It also observes pods as objects, since it must patch those that
// wait in a queue. The methods are those of Controller.
class Admission : public Reconciler {
 public:
  // Until there are about `limit`.
  virtual void addReports(Time now, size_t limit, std::vector<Report>& reports) = 0;
  virtual Time nextReport() const = 0;
  virtual std::optional<Queueing> queueing(const ObjectRef& object, bool withAdvice) = 0;
  virtual std::map<std::string, int64_t> evictions() const = 0;
};

std::unique_ptr<Admission> makeAdmission(Context& context);

}  // namespace muster::control
