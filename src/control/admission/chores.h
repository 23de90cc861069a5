#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "control/outbox.h"
#include "control/writes.h"

namespace muster::control::admission {

// Keeps the list of the services or elastic jobs to look at, by key, and sends the writes of each look together. None
// is looked at while its writes are under way, so a look always sees what the last one wrote.
class Chores {
 public:
  using Action = std::variant<Create, Patch, Delete>;

  explicit Chores(Outbox& outbox) : outbox_(outbox) {}

  void touch(const std::string& key) { touched_.insert(key); }
  void touchAt(Time time, const std::string& key);
  std::optional<std::string> take(Time now);
  // A refusal is told to the subject. It, or a repeat of writes that had no effect, starts a pause.
  void send(const std::string& key, const ObjectRef& subject, std::vector<Action> actions);
  void forget(const std::string& key);
  Time next() const;

 private:
  struct Pace {
    int underWay = 0;
    int failures = 0;
    size_t last = 0;
    Time retryAt = 0;
    Time wakeAt = kNever;
  };

  void pause(const std::string& key, Pace& pace);

  Outbox& outbox_;
  Time now_ = 0;
  std::map<std::string, Pace> pace_;
  std::set<std::string> touched_;
  std::set<std::pair<Time, std::string>> timers_;
};

}  // namespace muster::control::admission
