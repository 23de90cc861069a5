#pragma once

#include "engine/schedule/holds.h"

namespace muster::engine {

// Watches gangs that run below their minimum, and releases those that stay so for too long.
class ShortGangs {
 public:
  ShortGangs(Cluster& cluster, const Holds& holds) : cluster_(cluster), holds_(holds) {}

  void review(GangId id);
  void restartClocks();
  // Marks one overdue gang's pods as leaving, for good.
  std::optional<model::Eviction> releaseNext();
  Time nextDeadline() const;
  std::vector<std::pair<GangId, Time>> stale() const;

 private:
  struct Short {
    Time deadline;
    model::EvictionCause cause;
  };

  bool isHalfBound(const GangRecord& gang) const;

  Cluster& cluster_;
  const Holds& holds_;
  std::map<GangId, Short> gangs_;
};

}  // namespace muster::engine
