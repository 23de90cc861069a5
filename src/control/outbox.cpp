#include "control/outbox.h"

namespace muster::control {

void Outbox::send(decltype(Write::action) action, OnOutcome onOutcome) {
  next_.writes.push_back({++lastId_, std::move(action)});
  if (onOutcome) unsettled_.emplace(lastId_, std::move(onOutcome));
}

void Outbox::settle(WriteId id, WriteOutcome outcome, std::string_view detail) {
  const auto found = unsettled_.find(id);
  if (found == unsettled_.end()) return;
  const OnOutcome onOutcome = std::move(found->second);
  unsettled_.erase(found);
  onOutcome(outcome, detail);
}

void Outbox::problem(const ObjectRef& object, std::string message, std::string_view reason) {
  event({object, /*warning=*/true, std::string(reason), message});
  next_.problems.push_back({object, std::move(message)});
}

void Outbox::event(Event event) {
  eventLater([event = std::move(event)] { return event; });
}

void Outbox::eventLater(std::function<Event()> make) {
  // When the API server cannot keep up, the oldest events are the ones to lose.
  constexpr size_t kMostEvents = 200'000;
  if (!keepsReports_) return;
  if (events_.size() == kMostEvents) events_.pop_front();
  events_.push_back(std::move(make));
}

Event Outbox::takeEvent() {
  Event event = events_.front()();
  events_.pop_front();
  return event;
}

}  // namespace muster::control
