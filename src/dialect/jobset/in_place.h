#pragma once

#include <map>
#include <optional>
#include <string>

#include "manifest/value.h"

// A JobSet that restarts in place keeps its pods. An agent in each announces an attempt, and the JobSet's status says
// which attempt may run and which must restart.
namespace muster::dialect::jobset {

inline constexpr std::string_view kUidLabel = "jobset.sigs.k8s.io/jobset-uid";
// On a JobSet, "2@5" says that muster has caused 2 of its restarts in place, the last of them to attempt 5.
inline constexpr std::string_view kUncountedAnnotation = "muster.dev/uncounted-restarts";

// This is what an agent reads from its JobSet.
struct Barrier {
  // Without this, workers start at once and are never restarted.
  bool applies = false;
  std::optional<int> current;
  std::optional<int> previous;

  // An agent that starts now announces this.
  int nextAttempt() const { return current ? *current + 1 : 0; }
  bool lets(int attempt) const { return !applies || attempt == current; }
  bool ends(int attempt) const { return applies && previous >= attempt; }
  bool operator==(const Barrier&) const = default;
};

// This throws InputError.
Barrier barrierOf(const manifest::Value& jobSet);

struct Rank {
  // This is absent until its agent has spoken, and once the pod has failed. It is negative if it is no count.
  std::optional<int> attempt;
  int containerRestarts = 0;

  bool operator==(const Rank&) const = default;
};

// The key is the pod's name.
using RankStates = std::map<std::string, Rank, std::less<>>;

struct Uncounted {
  int restarts = 0;
  int lastAttempt = -1;
};

// A value that makes no sense counts as none.
Uncounted uncountedOf(const manifest::Value& jobSet);
// This merge patch notes that the next attempt is muster's doing. It is null if that is noted, or none has run.
manifest::Value excuseNextAttempt(const manifest::Value& jobSet);

}  // namespace muster::dialect::jobset
