#pragma once

#include <tuple>

#include "control/outbox.h"
#include "dialect/history/stop.h"
#include "dialect/kueue/admitted.h"

namespace muster::control::history {

using dialect::Stop;

// This keeps what jobs, PodGroups and Workloads say about attempts, and the attempts that are stored on them. An object
// with nothing to say has no note.
class JobNotes {
 public:
  struct Note {
    Stop stop;
    bool deleting = false;
    // A Workload has these: its latest admission, and when muster first saw it.
    dialect::kueue::Admitted admitted;
    Time seen = 0;
    // These are as kAttemptsAnnotation has them.
    std::vector<Attempt> stored;
    std::vector<Attempt> unsent;
    bool writing = false;
  };

  explicit JobNotes(Outbox& outbox) : outbox_(outbox) {}

  void observe(const ObjectRef& ref, const manifest::Value& object, Time arrival);
  void forget(const ObjectRef& ref) { notes_.erase(keyOf(ref)); }
  // The result is null if there is none. The uid plays no part.
  const Note* find(const ObjectRef& ref) const;
  // This adds the attempt to the object's annotation, unless it is there.
  void keep(const ObjectRef& holder, const Attempt& attempt);

 private:
  using NoteKey = std::tuple<const Kind*, Symbol, Symbol>;

  static NoteKey keyOf(const ObjectRef& ref) { return {ref.kind, ref.namespaceName, ref.name}; }
  void write(const ObjectRef& holder, Note& note);

  Outbox& outbox_;
  HashMap<NoteKey, Note> notes_;
};

}  // namespace muster::control::history
