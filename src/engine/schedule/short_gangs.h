#pragma once

#include "engine/schedule/holds.h"

namespace muster::engine {

// Says whether a short gang's first binds were never followed by the rest.
bool isHalfBound(const Cluster& cluster, const GangRecord& gang);

// Watches gangs and optional subgroups that run below their minimum, and releases those that stay so for too long.
class ShortGangs {
 public:
  ShortGangs(Cluster& cluster, EvictionGate& gate, Holds& holds) : cluster_(cluster), gate_(gate), holds_(holds) {}

  void review(GangId id);
  void restartClocks();
  // Releases one gang or subgroup that is overdue, and returns whether there was one.
  bool releaseNext();
  Time nextDeadline() const;
  std::vector<std::pair<GangId, Time>> stale() const;

 private:
  struct ShortGang {
    Time deadline;
    model::EvictionCause cause;
  };

  Cluster& cluster_;
  EvictionGate& gate_;
  Holds& holds_;
  std::map<GangId, ShortGang> gangs_;
};

}  // namespace muster::engine
