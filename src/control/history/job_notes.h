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
    // Pods know a later slice by this name.
    std::string chain;
    // These are as kAttemptsAnnotation has them.
    std::vector<Attempt> stored;
    std::vector<Attempt> unsent;
    bool writing = false;
  };

  explicit JobNotes(Outbox& outbox) : outbox_(outbox) {}

  void observe(const ObjectRef& ref, const manifest::Value& object, Time arrival);
  void forget(const ObjectRef& ref);
  // The result is null if there is none. The uid plays no part.
  const Note* find(const ObjectRef& ref) const;
  // The same for the Workload that pods know by this name, which for an elastic job is its latest slice.
  const Note* findWorkload(ObjectRef ref) const;
  // This adds the attempt to the object's annotation, unless it is there.
  void keep(const ObjectRef& holder, const Attempt& attempt);

 private:
  using NoteKey = std::tuple<const Kind*, Symbol, Symbol>;

  static NoteKey keyOf(const ObjectRef& ref) { return {ref.kind, ref.namespaceName, ref.name}; }
  void noteSlice(const ObjectRef& ref, const manifest::Value& workload, Note& note);
  void write(const ObjectRef& holder, Note& note);

  Outbox& outbox_;
  HashMap<NoteKey, Note> notes_;
  // An elastic job's pods name its first slice. This gives the one that has taken its place, and the one before that.
  HashMap<NoteKey, std::pair<std::string, std::string>> successors_;
};

}  // namespace muster::control::history
