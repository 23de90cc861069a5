#pragma once

#include <deque>
#include <functional>

#include "base/hash_map.h"
#include "control/controller.h"

namespace muster::control {

// Collects what the driver is to do, and routes each outcome back to whoever asked.
class Outbox {
 public:
  using OnOutcome = std::function<void(WriteOutcome outcome, std::string_view detail)>;

  void send(decltype(Write::action) action, OnOutcome onOutcome = {});
  void settle(WriteId id, WriteOutcome outcome, std::string_view detail);
  void want(OwnerRequest request) { next_.wantedOwners.push_back(std::move(request)); }
  void ask(PodTrial trial) { next_.trials.push_back(std::move(trial)); }
  void wantEvents(ObjectRef pod) { next_.wantedEvents.push_back(std::move(pod)); }
  void wantLog(LogRequest request) { next_.wantedLogs.push_back(std::move(request)); }
  // A problem goes to the driver, and also becomes an event on the object.
  void problem(const ObjectRef& object, std::string message, std::string_view reason = "Invalid");
  void event(Event event);
  // This is for events that come in floods: each is worded only when its turn comes.
  void eventLater(std::function<Event()> make);

  // Until somebody is there to take reports, events are dropped and no part works any out.
  void keepReports() { keepsReports_ = true; }
  bool keepsReports() const { return keepsReports_; }
  bool empty() const {
    return next_.writes.empty() && next_.problems.empty() && next_.wantedOwners.empty() && next_.trials.empty() &&
           next_.wantedEvents.empty() && next_.wantedLogs.empty();
  }
  Step take() { return std::exchange(next_, {}); }
  bool hasEvents() const { return !events_.empty(); }
  Event takeEvent();

 private:
  bool keepsReports_ = false;
  Step next_;
  WriteId lastId_ = 0;
  HashMap<WriteId, OnOutcome> unsettled_;
  std::deque<std::function<Event()>> events_;
};

}  // namespace muster::control
