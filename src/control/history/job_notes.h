#pragma once

#include <tuple>

#include "control/history/attempt.h"
#include "control/outbox.h"

namespace muster::control::history {

// Why pods are stopped.
struct Stop {
  // Running for no reason.
  Attempt::Outcome outcome = Attempt::Outcome::Running;
  Symbol message;

  explicit operator bool() const { return outcome != Attempt::Outcome::Running; }
};

// What jobs, PodGroups and Workloads say about attempts, and the attempts that are kept on them. An object with nothing
// to say has no note.
class JobNotes {
 public:
  // Of a Workload's latest admission.
  struct Admitted {
    Symbol queueId;
    Symbol flavors;
    int priority = 0;
    Time created = 0;
    // When muster first saw the Workload.
    Time seen = 0;
  };
  struct Note {
    Stop stop;
    bool deleting = false;
    Admitted admitted;
    // As kAttemptsAnnotation has them.
    std::vector<Attempt> stored;
    std::vector<Attempt> unsent;
    bool writing = false;
  };

  explicit JobNotes(Outbox& outbox) : outbox_(outbox) {}

  void observe(const ObjectRef& ref, const manifest::Value& object, Time arrival);
  void forget(const ObjectRef& ref) { notes_.erase(keyOf(ref)); }
  // Null if there is none. The uid plays no part.
  const Note* find(const ObjectRef& ref) const;
  // Adds it to the object's annotation, unless it is there.
  void keep(const ObjectRef& holder, const Attempt& attempt);

 private:
  using Key = std::tuple<const Kind*, Symbol, Symbol>;

  static Key keyOf(const ObjectRef& ref) { return {ref.kind, ref.namespaceName, ref.name}; }
  void write(const ObjectRef& holder, Note& note);

  Outbox& outbox_;
  HashMap<Key, Note> notes_;
};

}  // namespace muster::control::history
